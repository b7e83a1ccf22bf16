"""Removal of data from the decision log: one customer's, or whatever is past retention."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from lendkern.db import tables
from lendkern.db.clock import id_floor
from lendkern.db.database import Connection
from lendkern.db.decisions import WITH_PAYLOADS, DecisionFilter, id_hash
from lendkern.db.tables import (
    decision_bodies,
    decisions,
    erasure_marks,
    exclusions,
    holds,
    jobs,
    overrides,
)

ERASED = "[erased]"

_PERSONAL = (
    *("application_hash", "customer_hash", "bins", "rules", "term", "amount", "rate"),
    *("retry_key", "retry_row", "fingerprint"),
)
_TOMBSTONES = (
    sa.select(*erasure_marks.c, jobs.c.finished_at)
    .join_from(erasure_marks, jobs, erasure_marks.c.job_id == jobs.c.id)
    .where(jobs.c.finished_at.is_(None) | (jobs.c.finished_at >= sa.bindparam("since")))
)


@dataclass(frozen=True)
class ErasureTombstone:
    """The trace of an erasure, by which requests received before its end are erased too."""

    job_id: str
    digest: str
    finished_at: str | None

    def covers(self, customer: str, received: str) -> bool:
        """Tell whether this erasure applies to a customer's request that came at `received`."""
        in_flight = self.finished_at is None or received <= self.finished_at
        return in_flight and self.digest == id_hash(self.job_id + customer)


def add_tombstone(tx: Connection, job_id: str, customer: str) -> None:
    """Add a tombstone. Once it commits, every decision has either committed or will see it."""
    if tx.dialect.name == "postgresql":  # decisions queue behind this wait, so it is short
        tx.exec_driver_sql("SET LOCAL lock_timeout = '1s'")
        tx.exec_driver_sql("LOCK TABLE decisions IN SHARE MODE")
    tx.execute(erasure_marks.delete().where(erasure_marks.c.job_id == job_id))
    tx.execute(erasure_marks.insert().values(job_id=job_id, digest=id_hash(job_id + customer)))


def tombstones_since(tx: Connection, since: str) -> list[ErasureTombstone]:
    """Return the tombstones of the erasures that had not ended by `since`."""
    return [ErasureTombstone(**row._asdict()) for row in tx.execute(_TOMBSTONES, {"since": since})]


def old_tombstones(tx: Connection, before: str) -> list[str]:
    """Return the job ids of the tombstones whose erasures ended before `before`."""
    ended = sa.select(jobs.c.id).where(
        jobs.c.id == erasure_marks.c.job_id, jobs.c.finished_at < before
    )
    return list(tx.scalars(sa.select(erasure_marks.c.job_id).where(ended.exists())))


def drop_tombstones(tx: Connection, job_ids: list[str]) -> None:
    tx.execute(erasure_marks.delete().where(erasure_marks.c.job_id.in_(job_ids)))


def replies_to(tx: Connection, customer: str, limit: int) -> dict[str, str]:
    """Return the oldest replies to a customer, by decision id."""
    query = sa.select(decisions.c.id, decision_bodies.c.reply).select_from(WITH_PAYLOADS)
    query = query.where(*DecisionFilter(customer_id=customer).conditions())
    return dict(tx.execute(query.order_by(decisions.c.id).limit(limit)).all())


def anonymise(tx: Connection, decision_id: str, reply: str) -> None:
    """Remove from a decision everything that says who applied, or with what values."""
    decision_row = decisions.update().where(decisions.c.id == decision_id)
    tx.execute(decision_row.values(dict.fromkeys(_PERSONAL)))
    shadows = tables.shadow_scores
    tx.execute(shadows.update().where(shadows.c.decision_id == decision_id).values(term=None))
    outcomes = tables.outcomes
    tx.execute(outcomes.update().where(outcomes.c.decision_id == decision_id).values(loss=None))
    update_payload(tx, decision_id, customer_id=None, request=None, reply=reply)
    tx.execute(tables.claims.delete().where(tables.claims.c.decision_id == decision_id))
    texts = overrides.update().where(overrides.c.decision_id == decision_id)
    tx.execute(texts.values(reason=ERASED, reasons=None, retry_key=None, fingerprint=None))


def update_payload(tx: Connection, decision_id: str, **values: str | None) -> None:
    update = decision_bodies.update().where(decision_bodies.c.decision_id == decision_id)
    tx.execute(update.values(values))


def linking_requests(tx: Connection, text: str) -> dict[str, str]:
    """Return, by decision id, the requests that have links and contain `text`.

    This reads every request in the log.
    """
    request = decision_bodies.c.request
    conditions = (request.contains(part, autoescape=True) for part in (text, '"links"'))
    return dict(
        tx.execute(sa.select(decision_bodies.c.decision_id, request).where(*conditions)).all()
    )


def redact_texts(tx: Connection, text: str, redact: Callable[[Any], Any]) -> None:
    """Pass the free texts that may quote `text` through `redact`."""
    for table, column, suspect in (
        (overrides, "reason", overrides.c.reason.contains(text, autoescape=True)),
        (overrides, "by", overrides.c.by.contains(text, autoescape=True)),
        (jobs, "error", jobs.c.status == "failed"),
    ):
        for key, value in tx.execute(sa.select(*table.c["id", column]).where(suspect)).all():
            if (clean := redact(value)) != value:
                tx.execute(table.update().where(table.c.id == key).values({column: clean}))


def set_excluded(tx: Connection, customer: str, excluded: bool) -> None:
    """Exclude a customer's decisions from retraining, or allow them again."""
    tx.execute(exclusions.delete().where(exclusions.c.customer_hash == id_hash(customer)))
    if excluded:
        tx.execute(exclusions.insert().values(customer_hash=id_hash(customer)))


def count_with_inputs(tx: Connection, model: str, version: int) -> int:
    """Count a version's decisions that have not been erased."""
    which = DecisionFilter(model=model, version=version).conditions()
    return tx.scalar(sa.select(sa.func.count(decisions.c.bins)).where(*which)) or 0


def expired_ids(tx: Connection, before: datetime, limit: int) -> list[str]:
    """Return the ids of the oldest decisions made before `before` that no legal hold covers."""
    held = sa.exists().where(holds.c.customer_hash == decisions.c.customer_hash)
    query = sa.select(decisions.c.id).where(decisions.c.id < id_floor(before), ~held)
    return list(tx.scalars(query.order_by(decisions.c.id).limit(limit)))


def purge(tx: Connection, ids: list[str]) -> None:
    """Delete decisions, with every row that refers to them."""
    for table in (decision_bodies, overrides, tables.outcomes, tables.shadow_scores, tables.claims):
        tx.execute(table.delete().where(table.c.decision_id.in_(ids)))
    tx.execute(decisions.delete().where(decisions.c.id.in_(ids)))
