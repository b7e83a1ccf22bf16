"""API keys."""

import sqlalchemy as sa

from lendkern.store.clock import stamp
from lendkern.store.database import Connection, Row, rows
from lendkern.store.tables import keys


def add(tx: Connection, key: Row) -> None:
    tx.execute(keys.insert(), key)


def every(tx: Connection) -> list[Row]:
    return rows(tx, sa.select(keys).order_by(keys.c.created_at))


def revoke(tx: Connection, key_id: str) -> None:
    tx.execute(keys.update().where(keys.c.id == key_id).values(revoked_at=stamp()))
