from contextlib import closing

import pytest

from lendkern.settings import Settings
from lendkern.store.database import Database
from lendkern.store.migrations import migrate


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    return Settings(home=tmp_path, database_url=url)


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        migrate(database)
        yield database
