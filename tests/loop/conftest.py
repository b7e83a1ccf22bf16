import pytest

from tests.harness import Server
from tests.loop.traffic import train


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def new_database(request):
    """Makes the settings for an empty database of each kind in turn."""
    if request.param == "sqlite":
        return dict
    postgres = request.getfixturevalue("postgres")
    return lambda: {"database_url": postgres.new_database()}


@pytest.fixture(scope="session")
def server(new_database, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("loop") / "home", **new_database()) as running:
        yield running


@pytest.fixture
def model(server, name):
    train(server, name)
    return name
