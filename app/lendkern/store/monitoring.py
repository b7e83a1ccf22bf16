"""Sums over many decisions. The database does the work, and nothing large comes back at once."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from lendkern.store.database import Connection, Row, rows
from lendkern.store.decisions import Filter
from lendkern.store.outcomes import STANDING
from lendkern.store.tables import decisions, outcomes, overrides

CHUNK_BYTES = 500_000
CHUNK_ROWS = 20_000

# Literal, since PostgreSQL groups only by an expression that it can see to be the selected one.
_DAY = sa.func.substr(decisions.c.decided_at, sa.literal_column("1"), sa.literal_column("10"))


@dataclass(frozen=True)
class Traffic:
    """The real decisions, trials aside, of some versions of a model. `until` is exclusive."""

    model: str
    versions: Collection[int]
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        which = Filter(model=self.model, trial=False, since=self.since, until=self.until)
        return [*which.conditions(), decisions.c.version.in_(self.versions)]


def by_day(tx: Connection, traffic: Traffic) -> list[Row]:
    """Each day's number of `decisions`, of each verdict, and of those `overridden`."""
    verdicts = (
        sa.func.count().filter(decisions.c.decision == verdict).label(verdict)
        for verdict in ("approve", "refer", "decline")
    )
    query = sa.select(_DAY.label("day"), sa.func.count().label("decisions"), *verdicts)
    days = rows(tx, query.where(*traffic.conditions()).group_by(_DAY).order_by(_DAY))
    changed = decisions.c.id.in_(sa.select(overrides.c.decision_id))
    query = sa.select(_DAY, sa.func.count()).where(*traffic.conditions(), changed).group_by(_DAY)
    overridden = {row[0]: row[1] for row in tx.execute(query)}
    return [day | {"overridden": overridden.get(day["day"], 0)} for day in days]


def bins(tx: Connection, traffic: Traffic, width: int) -> Iterator[bytes]:
    """The decisions' bins, `width` bytes each, laid end to end in chunks."""
    on_sqlite, after = tx.dialect.name == "sqlite", ""
    wanted = sa.select(*decisions.c["id", "bins"]).where(decisions.c.bins.is_not(None))
    wanted = wanted.order_by(decisions.c.id).limit(CHUNK_BYTES // width)
    while True:
        # Of two lower bounds SQLite seeks to the first, so the one that moves must lead.
        chunk = wanted.where(decisions.c.id > after, *traffic.conditions()).subquery()
        if on_sqlite:
            joined: Any = sa.func.group_concat(sa.func.hex(chunk.c.bins), "")
        else:
            joined = sa.func.string_agg(chunk.c.bins, b"")
        after, found = tx.execute(sa.select(sa.func.max(chunk.c.id), joined)).one()
        if after is None:
            return
        yield bytes.fromhex(found) if on_sqlite else found


def judged(tx: Connection, traffic: Traffic) -> Iterator[Sequence[Any]]:
    """Chunks of (pd, score, month as YYYYMM, bad), for the decisions that have an outcome."""
    month = sa.func.replace(sa.func.substr(decisions.c.decided_at, 1, 7), "-", "")
    columns = (*decisions.c["pd", "score"], month.cast(sa.Integer), outcomes.c.bad.cast(sa.Integer))
    query = sa.select(*columns).join_from(decisions, outcomes, STANDING)
    return chunks(tx, query.where(*traffic.conditions()))


def chunks(tx: Connection, query: sa.Executable) -> Iterator[Sequence[Any]]:
    return tx.execute(query, execution_options={"yield_per": CHUNK_ROWS}).partitions()
