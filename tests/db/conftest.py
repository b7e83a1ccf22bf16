from contextlib import closing

import pytest

from lendkern.db.database import Database
from lendkern.db.migrations import migrate
from lendkern.settings import Settings


@pytest.fixture
def settings(new_database, tmp_path):
    return Settings(home=tmp_path, **new_database())


@pytest.fixture
def database(settings):
    with closing(Database(settings)) as database:
        migrate(database)
        yield database
