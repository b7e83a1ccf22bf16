"""The job queue. A worker holds a job by a lease, which it renews while it lives.

A claim raises `attempts`, and every later write names that attempt, so a worker that lost its
lease, or whose job was cancelled, can change nothing.
"""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from lendkern.store.clock import now, stamp
from lendkern.store.database import Connection, Row, first, rows
from lendkern.store.tables import jobs

OPEN = ("queued", "running")
ERASURE = "erase"
_COUNT_OPEN = sa.select(sa.func.count()).where(jobs.c.status.in_(OPEN))
_WAITING = {"status": "queued", "progress": 0, "stage": "Waiting"}


def add(tx: Connection, job: Row) -> None:
    fresh = {**_WAITING, "attempts": 0, "crashes": 0}
    tx.execute(jobs.insert(), {**job, **fresh, "created_at": stamp()})


def get(tx: Connection, job_id: str) -> Row | None:
    return first(tx, sa.select(jobs).where(jobs.c.id == job_id))


def latest(tx: Connection, limit: int, kind: str | None = None) -> list[Row]:
    query = sa.select(jobs).order_by(jobs.c.id.desc()).limit(limit)
    return rows(tx, query if kind is None else query.where(jobs.c.kind == kind))


def open_ids(tx: Connection) -> set[str]:
    return set(tx.scalars(sa.select(jobs.c.id).where(jobs.c.status.in_(OPEN))))


def count_open(tx: Connection) -> int:
    return tx.scalar(_COUNT_OPEN) or 0


def any_claimable(tx: Connection) -> bool:
    """Asked ten times a second beside scoring, so an empty queue must cost little."""
    return count_open(tx) > 0 and first(tx, _claimable()) is not None


def claim(tx: Connection, lease_seconds: float) -> Row | None:
    """Take the oldest job that waits, or whose worker stopped renewing its lease."""
    found = first(tx, _claimable().with_for_update(skip_locked=True))
    if found is None:
        return None
    taken = {"status": "running", "attempts": jobs.c.attempts + 1, **lease(lease_seconds)}
    taken["crashes"] = jobs.c.crashes + int(found["status"] == "running")
    tx.execute(jobs.update().where(jobs.c.id == found["id"]).values(taken))
    return get(tx, found["id"])


def release(tx: Connection, job: Row, crashed: bool) -> None:
    """Put a held job back. An orderly stop is no crash, so deployments cannot wear a job out."""
    update_held(tx, job, **_WAITING, crashes=jobs.c.crashes + int(crashed))


def lease(seconds: float) -> Row:
    return {"lease_until": stamp(now() + timedelta(seconds=seconds))}


def ended(status: str) -> Row:
    """The values that close a job. Its payload goes, since it may name a customer."""
    return {"status": status, "stage": status.capitalize(), "finished_at": stamp(), "payload": {}}


def update_held(tx: Connection, job: Row, **values: Any) -> bool:
    """Change a job if this attempt still holds it."""
    held = (jobs.c.id == job["id"], jobs.c.attempts == job["attempts"], jobs.c.status == "running")
    return tx.execute(jobs.update().where(*held).values(values)).rowcount == 1


def cancel(tx: Connection, job_id: str) -> bool:
    """An erasure that has begun must be finished."""
    may_stop = sa.or_(jobs.c.kind != ERASURE, jobs.c.attempts == 0)
    still_open = (jobs.c.id == job_id, jobs.c.status.in_(OPEN), may_stop)
    return tx.execute(jobs.update().where(*still_open).values(ended("cancelled"))).rowcount == 1


def _claimable() -> sa.Select[Any, Any]:
    abandoned = sa.and_(jobs.c.status == "running", jobs.c.lease_until < stamp())
    waiting = sa.or_(jobs.c.status == "queued", abandoned)
    query = sa.select(jobs.c.id, jobs.c.status).where(waiting, ~_must_wait())
    return query.order_by(jobs.c.id).limit(1)


def _must_wait() -> sa.Exists:
    """An erasure runs alone and in its turn, so no fit can carry the customer past it."""
    other = jobs.alias("other")
    at_work = sa.and_(other.c.status == "running", other.c.lease_until >= stamp())
    return sa.exists().where(
        other.c.status.in_(OPEN),
        sa.or_(other.c.kind == ERASURE, jobs.c.kind == ERASURE),
        sa.or_(other.c.id < jobs.c.id, at_work),
    )
