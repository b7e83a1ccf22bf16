"""Sums over many decisions. The database does the work, and nothing large comes back at once."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from lendkern.arrays import Bools, Floats
from lendkern.db.clock import id_floor, time_of
from lendkern.db.database import Connection, fetch
from lendkern.db.decisions import Filter
from lendkern.db.outcomes import STANDING
from lendkern.db.tables import decision_bodies, decisions, outcomes, overrides

CHUNK_BYTES = 500_000
CHUNK_ROWS = 50_000
CHUNK_REQUESTS = 1_000
PD_STEPS = 2**62  # as text, SQLite would round a fraction to 15 digits
BAD = outcomes.c.bad.cast(sa.Integer)


@dataclass(frozen=True)
class Traffic:
    """The real decisions, trials aside, of some versions of a model. `until` is exclusive."""

    model: str
    versions: Collection[int]
    since: datetime | None = None
    until: datetime | None = None
    policy_version: int | None = None

    def conditions(self, tx: Connection) -> list[sa.ColumnElement[bool]]:
        # SQLite reads the table in order faster than through the model's index.
        model = decisions.c.model + "" if tx.dialect.name == "sqlite" else decisions.c.model
        period = Filter(trial=False, since=self.since, until=self.until).conditions()
        found = [model == self.model, decisions.c.version.in_(self.versions), *period]
        if self.policy_version is not None:
            found.append(decisions.c.policy_version == self.policy_version)
        return found

    def within(self, first: date, last: date) -> "Traffic":
        """Its part that falls on these days, in UTC."""
        start, end = (datetime.combine(d, time(), UTC) for d in (first, last + timedelta(days=1)))
        return replace(
            self, since=max(start, self.since or start), until=min(end, self.until or end)
        )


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
        that_day = traffic.within(day, day)
        days += fetch(tx, partial(DayCounts, day), sums.where(*that_day.conditions(tx)))
        traffic = replace(traffic, since=that_day.until)
    return days


def bins(tx: Connection, traffic: Traffic, width: int) -> Iterator[bytes]:
    """The decisions' bins, `width` bytes each, laid end to end in chunks."""
    own = decisions.c.bins
    in_hex = sa.func.hex(own) if tx.dialect.name == "sqlite" else sa.func.encode(own, "hex")
    query = sa.select(in_hex.label("text")).where(own.is_not(None))
    return map(bytes.fromhex, _joined(tx, traffic, query, CHUNK_BYTES // width))


def as_decided(tx: Connection, traffic: Traffic) -> Iterator[str]:
    """JSON lists of `[verdict, latest override or "", request or null]`, a chunk at a time."""
    latest = sa.select(overrides.c.decision).where(overrides.c.decision_id == decisions.c.id)
    override = latest.order_by(overrides.c.id.desc()).limit(1).scalar_subquery()
    # Joined instead, PostgreSQL may merge from the first of the bodies for every chunk.
    body = sa.select(decision_bodies.c.request)
    request = body.where(decision_bodies.c.decision_id == decisions.c.id).scalar_subquery()
    verdicts = '["' + decisions.c.decision + '","' + sa.func.coalesce(override, "") + '",'
    query = sa.select((verdicts + sa.func.coalesce(request, "null") + "]").label("text"))
    return (f"[{text}]" for text in _joined(tx, traffic, query, CHUNK_REQUESTS, ","))


class Judged(NamedTuple):
    """One entry for each decision that has an outcome."""

    pd: Floats
    score: Floats
    decided: Floats  # as YYYYMMDD
    dated: Floats  # the outcome's date likewise, or 0
    bad: Bools
    approved: Bools  # by the policy, whatever a person then said

    @property
    def month(self) -> Floats:
        """Of the decision, as YYYYMM."""
        return self.decided // 100

    def days(self, rows: Bools) -> tuple[NDArray[np.datetime64], NDArray[np.datetime64]]:
        """Of these rows' decisions, and of their outcomes or NaT."""
        return _as_days(self.decided[rows]), _as_days(self.dated[rows])

    def count_from(self, day: date) -> int:
        return int(np.sum(self.decided >= int(f"{day:%Y%m%d}")))

    def last_seen(self) -> date | None:
        """The latest day on which a loan was seen good; None if any good one has no date."""
        seen = self.dated[~self.bad]
        return date.fromisoformat(f"{seen.max():08.0f}") if len(seen) and seen.all() else None


def judged(tx: Connection, traffic: Traffic) -> Judged:
    flags = BAD + sa.case((decisions.c.decision == "approve", 2), else_=0)
    wanted = [(decisions.c.pd, PD_STEPS), (decisions.c.score, 2**20), (flags, 1)]
    wanted += [(_digits(day), 1) for day in (decisions.c.decided_at, outcomes.c.date)]
    pd, score, both, decided, dated = numbers(
        tx, traffic, decisions.join(outcomes, STANDING), wanted
    )
    return Judged(pd, score, decided, dated, both % 2 > 0, both >= 2)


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


def _digits(day: sa.ColumnElement[str]) -> sa.ColumnElement[int]:
    """A date, or a time's date, as YYYYMMDD; 0 for none."""
    return sa.func.coalesce(
        sa.func.replace(sa.func.substr(day, 1, 10), "-", "").cast(sa.Integer), 0
    )


def _as_days(digits: Floats) -> NDArray[np.datetime64]:
    whole = digits.astype(np.int64)
    months = ((whole // 10_000 - 1970) * 12 + whole // 100 % 100 - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (whole % 100 - 1).astype("timedelta64[D]")
    return np.where(whole > 0, days, np.datetime64("NaT", "D"))


def _joined(
    tx: Connection, traffic: Traffic, query: sa.Select[Any], limit: int, between: str = " "
) -> Iterator[str]:
    """The `text` of `limit` decisions at a time, as one string.

    Fetched a row at a time, they would keep Python's lock from the threads that decide.
    """
    query = query.add_columns(decisions.c.id).order_by(decisions.c.id).limit(limit)
    after = id_floor(traffic.since) if traffic.since else ""
    while True:
        # Of two lower bounds SQLite seeks to the first, so the one that moves must lead.
        chunk = query.where(decisions.c.id > after, *traffic.conditions(tx)).subquery()
        joined = sa.select(
            sa.func.max(chunk.c.id), sa.func.aggregate_strings(chunk.c.text, between)
        )
        after, text = tx.execute(joined).one()
        if after is None:
            return
        yield text
