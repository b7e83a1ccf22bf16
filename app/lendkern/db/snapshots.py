"""A SQLite database as it stood at one instant, and its rows copied into another database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from lendkern.db.database import Connection, Database
from lendkern.db.tables import metadata, versions
from lendkern.errors import UnavailableError

CHUNK_ROWS = 2_000


@contextmanager
def frozen(database: Database) -> Iterator[Connection]:
    """A view of SQLite that no later commit changes. Writers are not held up."""
    with database.read() as tx:
        tx.exec_driver_sql("BEGIN")
        yield tx


def version_files(tx: Connection) -> set[str]:
    files = versions.c["model_file", "book_file", "base_file"]
    query = sa.select(*files).where(versions.c.retired_at.is_(None))
    return {key for row in tx.execute(query) for key in row if key is not None}


def model_digests(tx: Connection) -> dict[str, str]:
    """By the key of each model file that is in use."""
    query = sa.select(*versions.c["model_file", "digest"]).where(versions.c.retired_at.is_(None))
    return dict(tx.execute(query).all())


def save(tx: Connection, path: Path) -> None:
    """Write what a `frozen` view sees to a new database file."""
    source = tx.connection.driver_connection
    assert source is not None
    try:
        with closing(sqlite3.connect(path)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise UnavailableError(
            "backup_failed", f"The database cannot be copied: {error}."
        ) from error


def is_empty(tx: Connection) -> bool:
    return not any(
        tx.scalar(sa.select(table.select().exists())) for table in metadata.sorted_tables
    )


def copy_rows(source: Connection, target: Connection) -> None:
    """Both databases must have this release's tables."""
    for table in metadata.sorted_tables:
        insert = sa.table(table.name, *map(_keeping_null, table.c)).insert()
        for chunk in source.execute(table.select()).mappings().partitions(CHUNK_ROWS):
            target.execute(insert, [dict(row) for row in chunk])
        counter = table.autoincrement_column
        if counter is not None and target.dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))


def _keeping_null(column: sa.ColumnElement[object]) -> sa.ColumnClause[object]:
    """By default an empty JSON column would be written back as the JSON value null."""
    is_json = isinstance(column.type, sa.JSON)
    return sa.column(column.name, sa.JSON(none_as_null=True) if is_json else column.type)
