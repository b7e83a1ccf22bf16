"""Handing open referrals out, so that two reviewers do not work the same one."""

from dataclasses import replace
from datetime import timedelta

from pydantic import BaseModel, Field

from lendkern.db import claims, decisions
from lendkern.db.clock import now, stamp
from lendkern.db.database import Database
from lendkern.db.decisions import DecisionFilter
from lendkern.json_types import FrozenModel
from lendkern.services.common.names import Label

HELD_FOR = timedelta(minutes=15)


class ClaimRequest(FrozenModel):
    reviewer: Label = Field(description="Any text that no colleague uses.", examples=["desk-7"])
    model: Label | None = Field(None, description="Only this model's referrals.")
    decision_id: Label | None = Field(None, description="Only this referral.")


class Claim(BaseModel):
    decision_id: str | None = Field(description="Null if no open referral is free.")
    held_by_others: int = Field(description="The open matches that colleagues have claimed.")


def claim(database: Database, request: ClaimRequest) -> Claim:
    which = DecisionFilter(
        id=request.decision_id,
        model=request.model,
        decision="refer",
        overridden=False,
        trial=False,
        erased=False,
    )
    reviewer = request.reviewer
    while True:
        # The search may be long, so it stays out of the transaction that decisions wait for.
        with database.read(slow=which.id is None) as tx:
            found = claims.oldest_free(tx, which, reviewer)
            held = claims.count_held(tx, which, reviewer)
        with database.write(lock="claims") as tx:
            claims.release(tx, reviewer)
            if found is None:
                return Claim(decision_id=None, held_by_others=held)
            is_still_open = decisions.count(tx, replace(which, id=found))
            if is_still_open and claims.take(tx, found, reviewer, stamp(now() + HELD_FOR)):
                return Claim(decision_id=found, held_by_others=held)
