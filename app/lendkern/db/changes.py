"""Queries for the second-approver setting, and for the changes that wait for approval."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa

from lendkern.db.clock import stamp
from lendkern.db.database import Connection, fetch, fetch_one
from lendkern.db.tables import changes, second_approver
from lendkern.json_types import JsonObject

_IS_PENDING = changes.c.status == "pending"


@dataclass(frozen=True)
class SettingRow:
    since: str
    ways_in: JsonObject


@dataclass(frozen=True)
class ChangeRow:
    id: str
    kind: str
    model: str | None
    request: JsonObject
    basis: str
    differences: list[JsonObject]
    status: str
    proposed_at: str
    proposed_by: str | None
    key_id: str
    key_name: str
    decided_at: str | None = None
    decided_by: str | None = None
    reason: str | None = None
    warnings: list[JsonObject] = field(default_factory=list)


def setting(tx: Connection) -> SettingRow | None:
    """Return the second-approver setting, or None while it is off."""
    return fetch_one(tx, SettingRow, sa.select(second_approver))


def turn_on(tx: Connection, ways_in: JsonObject) -> None:
    tx.execute(second_approver.insert().values(since=stamp(), ways_in=ways_in))


def turn_off(tx: Connection) -> None:
    tx.execute(second_approver.delete())


def set_ways_in(tx: Connection, ways_in: JsonObject) -> None:
    tx.execute(second_approver.update().values(ways_in=ways_in))


def add(tx: Connection, change: ChangeRow) -> None:
    tx.execute(changes.insert(), asdict(change))


def one(tx: Connection, change_id: str) -> ChangeRow | None:
    return fetch_one(tx, ChangeRow, sa.select(changes).where(changes.c.id == change_id))


def latest(
    tx: Connection,
    status: str | None = None,
    model: str | None = None,
    before: str | None = None,
    limit: int | None = None,
) -> list[ChangeRow]:
    query = sa.select(changes).order_by(changes.c.id.desc()).limit(limit)
    if status is not None:
        query = query.where(changes.c.status == status)
    if model is not None:
        query = query.where(changes.c.model == model)
    if before is not None:
        query = query.where(changes.c.id < before)
    return fetch(tx, ChangeRow, query)


def adopt(tx: Connection, change_id: str, person: str) -> bool:
    """Make `person` the proposer of a pending change that has none, and tell if that worked."""
    open_to_it = (changes.c.id == change_id, _IS_PENDING, changes.c.proposed_by.is_(None))
    return tx.execute(changes.update().where(*open_to_it).values(proposed_by=person)).rowcount > 0


def close(
    tx: Connection, change_id: str, status: str, person: str | None, reason: str | None = None
) -> bool:
    """Give a pending change its final status, or return False if it was closed already."""
    values = {"status": status, "decided_at": stamp(), "decided_by": person, "reason": reason}
    update = changes.update().where(changes.c.id == change_id, _IS_PENDING).values(**values)
    return tx.execute(update).rowcount > 0


@contextmanager
def dry_run(tx: Connection) -> Iterator[None]:
    """Undo the block's writes when it ends, and let the transaction go on."""
    savepoint = tx.begin_nested()
    yield
    savepoint.rollback()
