"""Labelled decisions: those with an outcome, which a retraining can learn from."""

from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import sqlalchemy as sa

from lendkern.db.database import Connection
from lendkern.db.decisions import WITH_BODIES, Filter
from lendkern.db.outcomes import STANDING
from lendkern.db.tables import decision_bodies, decisions, exclusions, outcomes


class LabelledDecision(NamedTuple):
    id: str
    decided_at: str
    customer_id: str | None
    request: str
    pd: float
    bad: bool
    date: str | None  # the outcome's


def loans(tx: Connection, model: str) -> Iterator[LabelledDecision]:
    """Oldest first."""
    query = _loans(model).order_by(decisions.c.id)
    return map(LabelledDecision._make, tx.execute(query, execution_options={"yield_per": 5_000}))


def last_seen(tx: Connection, model: str) -> date | None:
    """The latest day on which a loan was seen good; None if any good one has no date."""
    seen = outcomes.c.date
    query = sa.select(sa.func.max(seen), sa.func.count() - sa.func.count(seen))
    query = query.select_from(decisions.join(outcomes, STANDING))
    latest, undated = tx.execute(query.where(*_usable(model), ~outcomes.c.bad)).one()
    return None if undated or latest is None else date.fromisoformat(latest)


def any_loan(tx: Connection, model: str) -> bool:
    return tx.execute(_loans(model).limit(1)).first() is not None


def count_without_outcome(tx: Connection, model: str) -> tuple[int, int]:
    """All such decisions, and the approvals among them."""
    query = sa.select(sa.func.count(), sa.func.count().filter(decisions.c.decision == "approve"))
    every, approved = tx.execute(query.where(*_usable(model), ~sa.exists().where(STANDING))).one()
    return every, approved


def _loans(model: str) -> sa.Select[Any]:
    columns = (*decisions.c["id", "decided_at"], *decision_bodies.c["customer_id", "request"])
    query = sa.select(*columns, decisions.c.pd, *outcomes.c["bad", "date"]).select_from(
        WITH_BODIES.join(outcomes, STANDING)
    )
    return query.where(*_usable(model))


def _usable(model: str) -> list[sa.ColumnElement[bool]]:
    """Neither a trial nor erased; an erasure takes the bins away with the request."""
    excluded = sa.exists().where(exclusions.c.customer_hash == decisions.c.customer_hash)
    real = Filter(model=model, trial=False).conditions()
    return [*real, decisions.c.bins.is_not(None), ~excluded]
