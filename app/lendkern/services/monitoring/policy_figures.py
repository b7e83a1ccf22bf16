"""Grades and rules in figures, in service."""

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
    predicted: float | None = Field(description="The mean `pd` of those with an outcome.")
    actual: float | None


class LiveRule(BaseModel):
    code: str
    decisions: int = Field(description="Those under a policy that had the rule.")
    fired: int
    rate: float


def in_service(tx: Connection, traffic: Traffic) -> tuple[list[LiveGrade], list[LiveRule]]:
    """Grades and rules of one name are one, whatever the policy's version."""
    policies = {r.version: Policy.stored(r.rules) for r in registry.policies_of(tx, traffic.model)}
    if not any(policy.has_strategy for policy in policies.values()):
        return [], []
    grades = [
        LiveGrade(
            **vars(own),
            name=own.grade,
            actual=own.defaults / own.outcomes if own.outcomes else None,
        )
        for own in strategy.by_grade(tx, traffic)
    ]
    under, fired = Counter[str](), Counter[str]()
    for own in strategy.by_rules(tx, traffic):
        rules = policies[own.policy_version].rules if own.policy_version in policies else []
        under.update({rule.code: own.decisions for rule in rules})
        fired.update(dict.fromkeys((own.rules or "").split(), own.decisions))
    return grades, [
        LiveRule(code=code, decisions=count, fired=fired[code], rate=fired[code] / count)
        for code, count in under.items()
    ]
