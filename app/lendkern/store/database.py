"""Connections and transactions, on SQLite or PostgreSQL."""

import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from lendkern.errors import Unavailable
from lendkern.settings import Settings

Connection = sa.Connection
Row = dict[str, Any]

SQLITE_FILE = "lendkern.db"
PATIENCE_SECONDS = 5


class Duplicate(Exception):
    """A unique key was taken already."""


class Database:
    def __init__(self, settings: Settings) -> None:
        url = settings.database_url
        self.engine = _engine(url.get_secret_value() if url else None, settings.home)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite makes a waiting writer sleep and poll, so this process's writers queue here.
        self._writer = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with _translated(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends.

        Transactions that name the same `lock` run one at a time, across all processes.
        """
        with self._turn(), _translated(), self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif lock is not None:
                number = sa.literal(zlib.crc32(lock.encode()), sa.BigInteger)
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))
            yield connection

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self.is_sqlite:
            yield
            return
        if not self._writer.acquire(timeout=PATIENCE_SECONDS):
            raise _unavailable("it is busy")
        try:
            yield
        finally:
            self._writer.release()


def rows(connection: Connection, query: sa.Executable) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]


def first(connection: Connection, query: sa.Executable) -> Row | None:
    return next(iter(rows(connection, query)), None)


def _engine(url: str | None, home: Path) -> sa.Engine:
    address = sa.make_url(url) if url else sa.URL.create("sqlite", database=str(home / SQLITE_FILE))
    common: dict[str, Any] = {"hide_parameters": True, "pool_size": 8, "max_overflow": 16}
    if address.get_backend_name() != "sqlite":
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={"connect_timeout": PATIENCE_SECONDS},
            **common,
        )
    engine = sa.create_engine(
        address, connect_args={"timeout": PATIENCE_SECONDS, "isolation_level": None}, **common
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except IntegrityError as error:
        raise Duplicate from error
    except PoolTimeout as error:
        raise _unavailable("every connection is in use") from error
    except DBAPIError as error:
        # Later lines of a driver's message may quote the statement's values.
        raise _unavailable(str(error.orig).partition("\n")[0]) from error


def _unavailable(cause: str) -> Unavailable:
    return Unavailable("database_unavailable", f"The database cannot be used: {cause}.")
