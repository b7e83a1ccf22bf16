from contextlib import closing

import pytest

from lendkern.settings import Settings
from lendkern.store.database import Database
from lendkern.store.migrations import migrate


@pytest.fixture
def settings(new_database, tmp_path):
    return Settings(home=tmp_path, **new_database())


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        migrate(database)
        yield database
