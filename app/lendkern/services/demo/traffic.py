"""Four months of made-up decisions for the demo, with a drift, overrides and outcomes."""

from datetime import timedelta

from pydantic_core import from_json

from lendkern.errors import LendkernError
from lendkern.services.admin.events import Actor
from lendkern.services.demo.book import later_applications
from lendkern.services.monitoring.outcomes import Outcome, record_outcomes
from lendkern.services.scoring.applications import Application
from lendkern.services.scoring.decide import Ask, decide
from lendkern.services.service import Service
from lendkern.store import decisions
from lendkern.store.clock import now, stamp

DAYS = 120
A_DAY = 20
SHIFT_DAYS_AGO = 90  # from then on, some kinds of loan are riskier than the book knows
DRIFT_DAYS_AGO = 60  # and from then on, stated incomes are 80% higher
OUTCOME_AFTER_DAYS = 14

_OVERRIDE = {"decision": "approve", "by": "demo", "reason": "A made-up review of the referral"}


def add_traffic(service: Service, name: str, actor: Actor) -> None:
    """Approved loans get an outcome, and so does a referral a day that a person approves."""
    lineup, today = service.catalog.lineup(name), now()
    outcomes, overrides = [], []
    for age in range(DAYS, 0, -1):
        at = today - timedelta(days=age)
        income_factor = 1.8 if age <= DRIFT_DAYS_AGO else 1.0
        made_up = later_applications(A_DAY, age, income_factor, float(age <= SHIFT_DAYS_AGO))
        asks = [Ask(lineup, Application(**request), actor) for request, _ in made_up]
        reviewed = False
        for answer, (_, bad) in zip(decide(service, asks, at), made_up, strict=True):
            if isinstance(answer, LendkernError):
                raise answer
            reply = from_json(answer)
            granted = reply["decision"] == "approve"
            if reply["decision"] == "refer" and not reviewed:
                granted = reviewed = True
                overrides.append({"decision_id": reply["decision_id"], "at": stamp(at)})
            if granted and age > OUTCOME_AFTER_DAYS:
                outcomes.append(Outcome(decision_id=reply["decision_id"], bad=bad))
    with service.database.write() as tx:
        for override in overrides:
            decisions.add_override(tx, {**override, **_OVERRIDE, "key_id": actor.key_id})
    record_outcomes(service, outcomes, name, actor)
