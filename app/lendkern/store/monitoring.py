"""Sums over many decisions. The database does the work, and nothing large comes back at once."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from lendkern.model.arrays import Bools, Floats
from lendkern.store.clock import time_of
from lendkern.store.database import Connection, fetch
from lendkern.store.decisions import Filter
from lendkern.store.outcomes import STANDING
from lendkern.store.tables import decisions, outcomes, overrides

CHUNK_BYTES = 500_000
CHUNK_ROWS = 50_000
PD_STEPS = 2**62  # as text, SQLite would round a fraction to 15 digits
BAD = outcomes.c.bad.cast(sa.Integer)


@dataclass(frozen=True)
class Traffic:
    """The real decisions, trials aside, of some versions of a model. `until` is exclusive."""

    model: str
    versions: Collection[int]
    since: datetime | None = None
    until: datetime | None = None

    def conditions(self, tx: Connection) -> list[sa.ColumnElement[bool]]:
        # SQLite reads the table in order faster than through the model's index.
        model = decisions.c.model + "" if tx.dialect.name == "sqlite" else decisions.c.model
        period = Filter(trial=False, since=self.since, until=self.until).conditions()
        return [model == self.model, decisions.c.version.in_(self.versions), *period]


@dataclass(frozen=True)
class DayCounts:
    day: date
    decisions: int
    approve: int
    refer: int
    decline: int
    overridden: int


def by_day(tx: Connection, traffic: Traffic) -> list[DayCounts]:
    """Each day's number of `decisions`, of each verdict, and of those `overridden`.

    A day is a range of ids, which spares SQLite the sort that GROUP BY would take.
    """
    counts = {v: decisions.c.decision == v for v in ("approve", "refer", "decline")}
    counts["overridden"] = sa.exists().where(overrides.c.decision_id == decisions.c.id)
    sums = sa.select(sa.func.count().label("decisions")).add_columns(
        *(sa.func.count().filter(condition).label(name) for name, condition in counts.items())
    )
    earliest = sa.select(decisions.c.id).order_by(decisions.c.id).limit(1)
    days = []
    while found := tx.scalar(earliest.where(*traffic.conditions(tx))):
        day = time_of(found).date()
        end = datetime.combine(day + timedelta(days=1), time(), UTC)
        that_day = replace(traffic, until=min(end, traffic.until or end))
        days += fetch(tx, partial(DayCounts, day), sums.where(*that_day.conditions(tx)))
        traffic = replace(traffic, since=end)
    return days


def bins(tx: Connection, traffic: Traffic, width: int) -> Iterator[bytes]:
    """The decisions' bins, `width` bytes each, laid end to end in chunks."""
    own = decisions.c.bins
    in_hex = sa.func.hex(own) if tx.dialect.name == "sqlite" else sa.func.encode(own, "hex")
    query = sa.select(in_hex.label("text")).where(own.is_not(None))
    return map(bytes.fromhex, _joined(tx, traffic, query, CHUNK_BYTES // width))


class Judged(NamedTuple):
    """One entry for each decision that has an outcome."""

    pd: Floats
    score: Floats
    month: Floats  # as YYYYMM
    bad: Bools


def judged(tx: Connection, traffic: Traffic) -> Judged:
    month = sa.func.replace(sa.func.substr(decisions.c.decided_at, 1, 7), "-", "").cast(sa.Integer)
    wanted = [(decisions.c.pd, PD_STEPS), (decisions.c.score, 2**20), (month, 1), (BAD, 1)]
    pd, score, months, bad = numbers(tx, traffic, decisions.join(outcomes, STANDING), wanted)
    return Judged(pd, score, months, bad > 0)


def count_judged(tx: Connection, traffic: Traffic) -> int:
    query = sa.select(sa.func.count()).select_from(decisions.join(outcomes, STANDING))
    return tx.scalar(query.where(*traffic.conditions(tx))) or 0


def numbers(
    tx: Connection, traffic: Traffic, source: sa.Join, wanted: Sequence[tuple[Any, int]]
) -> Floats:
    """A row for each of the `wanted` columns, which travel as so many whole steps a unit."""
    cells = [(column * steps).cast(sa.BigInteger).cast(sa.Text) for column, steps in wanted]
    query = sa.select(reduce(lambda a, b: a + " " + b, cells).label("text")).select_from(source)
    found = array("d")
    for text in _joined(tx, traffic, query, CHUNK_ROWS):
        chunk = np.fromstring(text, np.int64, sep=" ").reshape(-1, len(wanted))
        found.frombytes((chunk / [steps for _, steps in wanted]).tobytes())
    return np.frombuffer(found).reshape(-1, len(wanted)).T


def _joined(tx: Connection, traffic: Traffic, query: sa.Select[Any], limit: int) -> Iterator[str]:
    """The `text` of `limit` decisions at a time, as one string.

    Fetched a row at a time, they would keep Python's lock from the threads that decide.
    """
    query = query.add_columns(decisions.c.id).order_by(decisions.c.id).limit(limit)
    after = ""
    while True:
        # Of two lower bounds SQLite seeks to the first, so the one that moves must lead.
        chunk = query.where(decisions.c.id > after, *traffic.conditions(tx)).subquery()
        joined = sa.select(sa.func.max(chunk.c.id), sa.func.aggregate_strings(chunk.c.text, " "))
        after, text = tx.execute(joined).one()
        if after is None:
            return
        yield text
