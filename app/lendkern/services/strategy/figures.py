"""Grades and rules in figures: on a version's own loans, and in service."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from lendkern.credit.policy import Policy
from lendkern.credit.strategy import Strategy
from lendkern.model.book import Book
from lendkern.model.report import GradeFigures, PolicyFigures, Report, RuleFigures
from lendkern.services.registry.cache import find_policy
from lendkern.services.registry.versions import describe
from lendkern.services.service import Service
from lendkern.store import registry, strategy
from lendkern.store.database import Connection
from lendkern.store.monitoring import Traffic

SAMPLE_ROWS = 100_000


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


def report_under(service: Service, name: str, version: int | None, policy: int | None) -> Report:
    """The validation report, with the figures of a policy if one is named."""
    row = service.cache.row(name, version)
    report = describe(row).report
    if policy is None:
        return report
    with service.database.read() as tx:
        asked = Policy.stored(find_policy(tx, name, policy).rules)
    rules: list[RuleFigures] = []
    if asked.rules:
        decider = service.cache.under(service.cache.load(row), asked)
        rules += _rules(decider.strategy, service.cache.book(row))
    figures = PolicyFigures(version=policy, grades=list(_grades(report, asked)), rules=rules)
    return report.model_copy(update={"policy": figures})


def _grades(report: Report, policy: Policy) -> Iterator[GradeFigures]:
    """Between two of the report's cut-offs, loans are taken to lie evenly."""
    cuts, shares, bads = np.array(
        [(c.pd, c.approval_rate, c.approved_bad) for c in report.cutoffs]
    ).T
    if len(cuts) > 3:  # the first and the last stand at 0 and 1, far from any loan
        cuts[0], cuts[-1] = max(2 * cuts[1] - cuts[2], 0), min(2 * cuts[-2] - cuts[-3], 1)
    expected = np.append(0, (np.diff(shares) * (cuts[1:] + cuts[:-1]) / 2).cumsum())
    bounds = [0, *(grade.below for grade in policy.grades)]
    sums = (np.diff(np.interp(bounds, cuts, own)).tolist() for own in (shares, expected, bads))
    for grade, share, predicted, bad in zip(policy.grades, *sums, strict=True):
        rates = (predicted / share, bad / share) if share > 0 else (None, None)
        yield GradeFigures(name=grade.name, share=share, predicted=rates[0], actual=rates[1])


def _rules(own: Strategy, book: Book | None) -> Iterator[RuleFigures]:
    unknown = {"fired": None, "not_evaluated": None, "default_rate": None}
    if book is None:
        yield from (RuleFigures(code=rule.code, **unknown) for rule in own.policy.rules)
        return
    loans = book.take(np.arange(0, len(book), len(book) // SAMPLE_ROWS + 1))

    def sent(name: str) -> Sequence[Any]:
        return list(loans.audit[name].tolist()) if name in loans.audit else [None] * len(loans)

    ruling = own.judge(own.fields(loans.X, sent), own.model.predictor.margin(loans.X))
    absent = own.model.columns.readable.keys() - loans.schema.place.keys() - loans.audit.keys()
    weight = loans.weight / loans.weight.sum()
    found = zip(own.policy.rules, own.conditions.rules, ruling.fired, ruling.demands, strict=True)
    for rule, expression, fired, demands in found:
        share = float(weight @ fired)
        figures = {
            "fired": share,
            "not_evaluated": weight @ ((demands > 0) & ~fired),
            "default_rate": weight @ (fired & loans.bad) / share if share else None,
        }
        yield RuleFigures(
            code=rule.code, **(unknown if absent & expression.reads.keys() else figures)
        )
