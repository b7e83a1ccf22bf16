"""The log of who changed what."""

import sqlalchemy as sa

from lendkern.store.clock import stamp
from lendkern.store.database import Connection, Row, rows
from lendkern.store.tables import events


def add(tx: Connection, event: Row) -> None:
    tx.execute(events.insert(), {**event, "at": stamp()})


def latest(tx: Connection, model: str | None, before: int | None, limit: int) -> list[Row]:
    query = sa.select(events).order_by(events.c.id.desc()).limit(limit)
    if model is not None:
        query = query.where(events.c.model == model)
    if before is not None:
        query = query.where(events.c.id < before)
    return rows(tx, query)
