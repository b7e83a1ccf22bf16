import pytest

from tests.harness import Server


@pytest.fixture
def database_url(postgres):
    return postgres.new_database()


@pytest.fixture
def replica(home, database_url):
    """Makes servers that share one PostgreSQL database and one folder."""

    def make(*flags, **settings):
        return Server(home, *flags, database_url=database_url, **settings)

    return make
