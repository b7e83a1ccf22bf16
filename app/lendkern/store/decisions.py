"""The record of decisions and of people's overrides."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

import sqlalchemy as sa

from lendkern.store.clock import id_floor, stamp
from lendkern.store.database import Connection, Row, rows
from lendkern.store.tables import decision_bodies, decisions, overrides

_ROWS_A_STATEMENT = 128
WITH_BODIES = decisions.join(decision_bodies, decision_bodies.c.decision_id == decisions.c.id)


def id_hash(given: str | None) -> str | None:
    """What an index holds in place of a caller's id, which stands only in `decision_bodies`."""
    return None if given is None else hashlib.sha256(given.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Filter:
    """Which decisions are meant; None leaves a question open. `until` is exclusive."""

    id: str | None = None
    model: str | None = None
    version: int | None = None
    application_id: str | None = None
    customer_id: str | None = None
    decision: str | None = None
    trial: bool | None = None
    overridden: bool | None = None
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        names = ("id", "version", "decision", "trial")
        found = [decisions.c[n] == getattr(self, n) for n in names if getattr(self, n) is not None]
        if self.application_id is not None:
            found.append(decisions.c.application_hash == id_hash(self.application_id))
        if self.customer_id is not None:
            found.append(decisions.c.customer_hash == id_hash(self.customer_id))
        if self.model is not None:
            # Joining "" to the name keeps SQLite off the model's index where a better one serves.
            selective = self.application_id is not None or self.customer_id is not None
            found.append((decisions.c.model + "" if selective else decisions.c.model) == self.model)
        if self.since is not None:
            found.append(decisions.c.id >= id_floor(self.since))
        if self.until is not None:
            found.append(decisions.c.id < id_floor(self.until))
        if self.overridden is not None:
            overridden = sa.exists().where(overrides.c.decision_id == decisions.c.id)
            found.append(overridden if self.overridden else ~overridden)
        return found


def add(tx: Connection, heads: list[Row], bodies: list[Row]) -> None:
    """Within each list, all rows have the same keys in the same order."""
    _insert(tx, decisions, heads)
    _insert(tx, decision_bodies, bodies)


def answered(tx: Connection, retry_keys: Collection[str], low: int, high: int) -> list[Row]:
    """Earlier replies under these idempotency keys, for rows `low` to `high` of their requests."""
    columns = decisions.c["retry_key", "retry_row", "fingerprint"]
    query = sa.select(*columns, decision_bodies.c.reply).select_from(WITH_BODIES)
    wanted = (decisions.c.retry_key.in_(retry_keys), decisions.c.retry_row.between(low, high))
    return rows(tx, query.where(*wanted))


def fingerprint_under(tx: Connection, retry_key: str) -> str | None:
    """That of the request which an idempotency key was first used for."""
    query = sa.select(decisions.c.fingerprint).where(decisions.c.retry_key == retry_key).limit(1)
    return next(iter(tx.scalars(query)), None)


def page(tx: Connection, which: Filter, before: str | None, limit: int) -> list[Row]:
    """Newest first, each with its request, its reply and its overrides."""
    bodies = decision_bodies.c["customer_id", "request", "reply"]
    query: sa.Select[Any] = sa.select(decisions, *bodies)
    query = query.select_from(WITH_BODIES).where(*which.conditions())
    if before is not None:
        query = query.where(decisions.c.id < before)
    found = rows(tx, query.order_by(decisions.c.id.desc()).limit(limit))
    by_id = {row["id"]: {**row, "overrides": []} for row in found}
    changes = sa.select(overrides).where(overrides.c.decision_id.in_(by_id))
    for override in rows(tx, changes.order_by(overrides.c.id)):
        by_id[override["decision_id"]]["overrides"].append(override)
    return list(by_id.values())


def add_override(tx: Connection, override: Row) -> None:
    tx.execute(overrides.insert(), {"at": stamp(), **override})


def _insert(tx: Connection, table: sa.Table, new: list[Row]) -> None:
    """Many rows a statement: at each one the driver gives up the GIL, then waits for it."""
    if tx.dialect.name != "sqlite":
        tx.execute(table.insert(), new)
        return
    # The transaction is rolled back on any error, so OR FAIL only spares SQLite a journal.
    head = f"INSERT OR FAIL INTO {table.name} ({', '.join(new[0])}) VALUES "
    marks = f"({','.join('?' * len(new[0]))})"
    for start in range(0, len(new), _ROWS_A_STATEMENT):
        part = new[start : start + _ROWS_A_STATEMENT]
        values = tuple(chain.from_iterable(row.values() for row in part))
        tx.exec_driver_sql(head + ",".join([marks] * len(part)), values)
