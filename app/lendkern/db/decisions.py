"""The record of decisions and of people's overrides."""

import hashlib
from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

import sqlalchemy as sa

from lendkern.db.clock import id_floor
from lendkern.db.database import Connection, fetch
from lendkern.db.tables import decision_bodies, decisions, overrides
from lendkern.decisioning.wording import Reason

_ROWS_A_STATEMENT = 128
WITH_BODIES = decisions.join(decision_bodies, decision_bodies.c.decision_id == decisions.c.id)


def id_hash(given: str | None) -> str | None:
    """What an index holds in place of a caller's id, which stands only in `decision_bodies`."""
    return None if given is None else hashlib.sha256(given.encode()).hexdigest()[:32]


class DecisionRow(NamedTuple):
    """What monitoring and look-ups need of a decision."""

    id: str
    decided_at: str
    model: str
    version: int
    policy_version: int
    alias: str | None
    trial: bool
    application_hash: str | None
    customer_hash: str | None
    decision: str
    pd: float
    score: float
    bins: bytes | None
    key_id: str
    retry_key: str | None
    retry_row: int | None
    fingerprint: str | None
    fallback: str | None = None
    grade: str | None = None
    rules: str | None = None


class DecisionPayload(NamedTuple):
    """The request and the reply, as JSON text."""

    decision_id: str
    customer_id: str | None
    request: str | None
    reply: str


@dataclass(frozen=True)
class OverrideRow:
    decision_id: str
    at: str
    decision: str
    by: str
    reason: str
    key_id: str
    reasons: list[Reason] | None = None
    retry_key: str | None = None
    fingerprint: str | None = None
    person: str | None = None


@dataclass(frozen=True)
class LoggedDecision:
    head: DecisionRow
    body: DecisionPayload
    overrides: list[OverrideRow]


@dataclass(frozen=True)
class EarlierReply:
    retry_key: str
    retry_row: int
    fingerprint: str
    reply: str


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
    erased: bool | None = None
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
        if self.erased is not None:
            body = decision_bodies.alias()
            erased = sa.exists().where(
                body.c.decision_id == decisions.c.id, body.c.request.is_(None)
            )
            found.append(erased if self.erased else ~erased)
        return found


def add(tx: Connection, heads: list[DecisionRow], bodies: list[DecisionPayload]) -> None:
    _insert(tx, decisions, heads)
    _insert(tx, decision_bodies, bodies)


def answered(
    tx: Connection, retry_keys: Collection[str], low: int, high: int
) -> list[EarlierReply]:
    """Earlier replies under these idempotency keys, for rows `low` to `high` of their requests."""
    columns = decisions.c["retry_key", "retry_row", "fingerprint"]
    query = sa.select(*columns, decision_bodies.c.reply).select_from(WITH_BODIES)
    wanted = (decisions.c.retry_key.in_(retry_keys), decisions.c.retry_row.between(low, high))
    return fetch(tx, EarlierReply, query.where(*wanted))


def fingerprint_under(tx: Connection, retry_key: str) -> str | None:
    """That of the request which an idempotency key was first used for."""
    query = sa.select(decisions.c.fingerprint).where(decisions.c.retry_key == retry_key).limit(1)
    return next(iter(tx.scalars(query)), None)


def count(tx: Connection, which: Filter) -> int:
    query = sa.select(sa.func.count()).select_from(decisions).where(*which.conditions())
    return int(tx.scalar(query) or 0)


def page(
    tx: Connection, which: Filter, cursor: str | None, limit: int, oldest_first: bool = False
) -> list[LoggedDecision]:
    """Those that follow the decision `cursor`."""
    place = decisions.c.id
    query: sa.Select[Any] = sa.select(
        *decisions.c[DecisionRow._fields], *decision_bodies.c[DecisionPayload._fields]
    )
    query = query.select_from(WITH_BODIES).where(*which.conditions())
    if cursor is not None:
        query = query.where(place > cursor if oldest_first else place < cursor)
    split = len(DecisionRow._fields)
    found = {
        row.id: LoggedDecision(DecisionRow(*row[:split]), DecisionPayload(*row[split:]), [])
        for row in tx.execute(query.order_by(place if oldest_first else place.desc()).limit(limit))
    }
    changes = sa.select(*(column for column in overrides.c if column.name != "id"))
    changes = changes.where(overrides.c.decision_id.in_(found)).order_by(overrides.c.id)
    for override in fetch(tx, OverrideRow, changes):
        found[override.decision_id].overrides.append(override)
    return list(found.values())


def add_override(tx: Connection, override: OverrideRow) -> None:
    tx.execute(overrides.insert(), asdict(override))


def count_overrides(tx: Connection, decision_id: str) -> int:
    return tx.scalar(sa.select(sa.func.count()).where(overrides.c.decision_id == decision_id)) or 0


def override_under(tx: Connection, retry_key: str) -> str | None:
    """The fingerprint of the override that an idempotency key was used for."""
    query = sa.select(overrides.c.fingerprint).where(overrides.c.retry_key == retry_key)
    fingerprint: str | None = tx.scalar(query)
    return fingerprint


def _insert(
    tx: Connection, table: sa.Table, new: list[DecisionRow] | list[DecisionPayload]
) -> None:
    """Many rows a statement: at each one the driver gives up the GIL, then waits for it."""
    if tx.dialect.name != "sqlite":
        tx.execute(table.insert(), [row._asdict() for row in new])
        return
    # The transaction is rolled back on any error, so OR FAIL only spares SQLite a journal.
    head = f"INSERT OR FAIL INTO {table.name} ({', '.join(new[0]._fields)}) VALUES "
    marks = f"({','.join('?' * len(new[0]))})"
    for start in range(0, len(new), _ROWS_A_STATEMENT):
        part = new[start : start + _ROWS_A_STATEMENT]
        tx.exec_driver_sql(head + ",".join([marks] * len(part)), tuple(chain.from_iterable(part)))
