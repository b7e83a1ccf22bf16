"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from lendkern.errors import InvalidInput, Unavailable, missing_extra
from lendkern.settings import Settings

Connection = sa.Connection
Record = TypeVar("Record")

SQLITE_FILE = "lendkern.db"
PATIENCE_SECONDS = 5

_ENGINE_OPTIONS = {
    "hide_parameters": True,
    "pool_size": 8,
    "max_overflow": 16,
    "pool_use_lifo": True,  # the connection that wrote last still has its pages cached
}
# A server that vanishes without closing its connections is given up within seconds, not the
# quarter of an hour that TCP would take. The URL may override each of these.
_POSTGRES_OPTIONS = {
    "application_name": "lendkern",
    "connect_timeout": str(PATIENCE_SECONDS),
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}


class Duplicate(Exception):
    """A unique key was taken already."""


class Database:
    def __init__(self, settings: Settings) -> None:
        address = _address(settings)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(address) if self.is_sqlite else _postgres_engine(address)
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

    def probe(self, tx: Connection) -> None:
        """A write that changes nothing, but fails on a standby or on SQLite's full disk."""
        nothing = "PRAGMA user_version = 0" if self.is_sqlite else "DELETE FROM keys WHERE false"
        tx.exec_driver_sql(nothing)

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


def fetch(tx: Connection, record: Callable[..., Record], query: sa.Executable) -> list[Record]:
    """The query's rows, each as a `record` whose fields are the query's columns."""
    return [record(**row) for row in tx.execute(query).mappings()]


def fetch_one(tx: Connection, record: Callable[..., Record], query: sa.Executable) -> Record | None:
    return next(iter(fetch(tx, record, query)), None)


def _address(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.home / SQLITE_FILE))
    with suppress(ArgumentError, ValueError):  # their messages may quote the password
        address = sa.make_url(settings.database_url.get_secret_value())
        if address.get_backend_name() in ("postgresql", "postgres"):
            return address
        if address.drivername == "sqlite" and address.database not in (None, "", ":memory:"):
            return address
    detail = "LENDKERN_DATABASE_URL must look like postgresql://user:password@host:5432/database."
    raise InvalidInput("invalid_settings", detail)


def _postgres_engine(address: sa.URL) -> sa.Engine:
    address = address.set(
        drivername="postgresql+psycopg", query=_POSTGRES_OPTIONS | {**address.query}
    )
    try:
        return sa.create_engine(address, pool_pre_ping=True, **_ENGINE_OPTIONS)
    except ImportError as error:
        raise missing_extra("LENDKERN_DATABASE_URL", "postgres") from error


def _sqlite_engine(address: sa.URL) -> sa.Engine:
    options = {"timeout": PATIENCE_SECONDS, "isolation_level": None}
    engine = sa.create_engine(address, connect_args=options, **_ENGINE_OPTIONS)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # A decision fills just over half of the default page. Only a new file takes this size.
        connection.execute("PRAGMA page_size=8192")
        _use_wal(connection)
        for pragma in ("synchronous=FULL", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    """Of two processes that switch a new file at once, SQLite fails one without waiting."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except IntegrityError as error:
        raise Duplicate from error
    except DataError as error:
        detail = "A value is out of the database's range, or holds a NUL character."
        raise InvalidInput("invalid_value", detail) from error
    except PoolTimeout as error:
        raise _unavailable("every connection is in use") from error
    except DBAPIError as error:
        # Later lines of a driver's message may quote the statement's values.
        raise _unavailable(str(error.orig).partition("\n")[0]) from error


def _unavailable(cause: str) -> Unavailable:
    return Unavailable("database_unavailable", f"The database cannot be used: {cause}.")
