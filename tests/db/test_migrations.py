import multiprocessing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from lendkern.db.database import Database
from lendkern.db.migrations import migrate
from lendkern.db.tables import metadata
from lendkern.errors import ConflictError


def differences(database):
    with database.read() as tx:
        return compare_metadata(MigrationContext.configure(tx), metadata)


def test_the_migrations_build_the_tables_that_the_code_uses(database):
    assert differences(database) == []


def test_a_later_releases_database_is_refused(database):
    with database.write() as tx:
        tx.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConflictError, match="later release"):
        migrate(database)


def start_with_the_others(settings, barrier):
    database = Database(settings)
    barrier.wait(120)
    migrate(database)


@pytest.mark.slow
def test_processes_that_start_together_all_migrate(settings):
    context = multiprocessing.get_context("spawn")
    arguments = (settings, context.Barrier(3))
    starters = [context.Process(target=start_with_the_others, args=arguments) for _ in range(3)]
    for starter in starters:
        starter.start()
    for starter in starters:
        starter.join()
    assert [starter.exitcode for starter in starters] == [0, 0, 0]
    assert differences(Database(settings)) == []
