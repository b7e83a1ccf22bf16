"""How a policy's grades and rules do on real decisions."""

from collections import Counter

from pydantic import BaseModel, Field

from lendkern.db import registry, strategy
from lendkern.db.database import Connection
from lendkern.db.monitoring import Traffic
from lendkern.decisioning.policy import Policy


class LiveGrade(BaseModel):
    name: str
    decisions: int
    outcomes: int
    defaults: int
    predicted: float | None = Field(description="Of `predicted_event`, among `outcomes`.")
    actual: float | None


class LiveRule(BaseModel):
    code: str
    decisions: int = Field(description="Those under a policy that had the rule.")
    fired: int
    rate: float


def live_policy_figures(tx: Connection, traffic: Traffic) -> tuple[list[LiveGrade], list[LiveRule]]:
    """Count the decisions by grade and by rule.

    Grades and rules of one name are one, whatever the policy's version.
    """
    policies = {r.version: Policy.stored(r.rules) for r in registry.policies_of(tx, traffic.model)}
    if not any(policy.has_strategy for policy in policies.values()):
        return [], []
    grades = [
        LiveGrade(
            **vars(counts),
            name=counts.grade,
            actual=counts.defaults / counts.outcomes if counts.outcomes else None,
        )
        for counts in strategy.by_grade(tx, traffic)
    ]
    exposed, fired = Counter[str](), Counter[str]()
    for counts in strategy.by_rules(tx, traffic):
        rules = policies[counts.policy_version].rules if counts.policy_version in policies else []
        exposed.update({rule.code: counts.decisions for rule in rules})
        fired.update(dict.fromkeys((counts.rules or "").split(), counts.decisions))
    return grades, [
        LiveRule(code=code, decisions=count, fired=fired[code], rate=fired[code] / count)
        for code, count in exposed.items()
    ]
