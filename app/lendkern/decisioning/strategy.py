"""From margins to verdicts: cut-offs by segment, warnings, rules and grades."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.fields import Fields, Sent
from lendkern.data.schema import WarningMessage
from lendkern.decisioning.conditions import PD, SCORE, Conditions
from lendkern.decisioning.policy import Policy, Verdict
from lendkern.decisioning.warnings import DomainViolation, find_gaps
from lendkern.model.expressions import Expression
from lendkern.model.model import Model
from lendkern.model.points import score_from_log_odds

APPROVE, REFER, DECLINE = range(3)
VERDICTS = np.array(["approve", "refer", "decline"], object)

Findings = dict[int, list[DomainViolation]]


@dataclass(frozen=True)
class PolicyResult:
    """For n applicants. Of APPROVE, REFER and DECLINE, the greater is the stricter."""

    pd: Floats
    score: Floats
    verdict: Ints
    by_model: Ints  # by the cut-offs and the warnings
    without_rules: Ints  # that, or a referral where the segment is in doubt
    demands: Ints  # (rules, n): the least verdict that each rule allows
    fired: Bools  # (rules, n)
    segment: Ints  # its place in the policy, or −1
    grade: Ints  # the same
    findings: Findings  # by row
    causes: Findings  # those of them that made a referral
    evaluation_errors: dict[
        int, list[WarningMessage]
    ]  # by row: the conditions that could not be evaluated

    def verdicts(self) -> list[Verdict]:
        return cast(list[Verdict], VERDICTS[self.verdict].tolist())

    def warnings(self) -> dict[int, list[WarningMessage]]:
        found = {row: [finding.notice for finding in own] for row, own in self.findings.items()}
        return found | {
            row: found.get(row, []) + own for row, own in self.evaluation_errors.items()
        }


class Strategy:
    """A version under a policy. `model` takes the policy's inputs too."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.policy, self.conditions = policy, Conditions(model.columns, policy)
        self.model = model.model_copy(update={"columns": self.conditions.schema})
        own = [(segment.approve_below, segment.decline_from) for segment in policy.segments]
        self._cutoffs = np.array([*own, policy.cutoffs(model.default_rate)])
        self._actions = np.array([REFER + (r.action == "decline") for r in policy.rules], int)
        self._bounds = np.array([grade.below for grade in policy.grades])

    def fields(self, X: Floats, sent: Sent) -> Fields:
        return Fields(self.model.columns, X, sent, self.model.report.reading.decimal)

    def evaluate(self, fields: Fields, margins: Floats) -> PolicyResult:
        model, policy, count = self.model, self.policy, len(fields)
        pd = model.calibration.pd(margins)
        score = score_from_log_odds(model.spec.scaling, model.calibration.log_odds(margins))
        for name, values in ((PD, pd), (SCORE, score)):
            fields.known["code", name] = fields.known["quantity", name] = values
        evaluation_errors: dict[int, list[WarningMessage]] = {}

        segment = np.full(count, -1)
        for place, expression in enumerate(self.conditions.segments):
            holds, label = fields.evaluate(expression.tree), policy.segments[place].name
            _doubt(
                evaluation_errors,
                np.isnan(holds) & (segment < 0),
                f"segment {label}",
                expression,
                fields,
            )
            segment[(holds == 1) & (segment < 0)] = place
        by_model = (pd[:, None] >= self._cutoffs[segment]).sum(axis=1)
        findings, causes = find_gaps(model, policy, fields.X), {}
        for row, found in findings.items():
            if referring := _causes_of_referral(found, by_model[row], policy):
                by_model[row], causes[row] = REFER, referring
        verdict = without_rules = by_model.copy()
        if evaluation_errors:
            verdict[list(evaluation_errors)] = verdict[list(evaluation_errors)].clip(REFER)

        holds = np.empty((len(policy.rules), count))
        for place, expression in enumerate(self.conditions.rules):
            holds[place] = fields.evaluate(expression.tree)
        fired, unknown = holds == 1, np.isnan(holds)
        demands = fired * self._actions[:, None] + unknown * REFER
        if policy.rules:
            verdict = np.maximum(verdict, demands.max(axis=0))
            for place in np.flatnonzero(unknown.any(axis=1)).tolist():
                label, expression = policy.rules[place].code, self.conditions.rules[place]
                _doubt(evaluation_errors, unknown[place], f"rule {label}", expression, fields)
        grade = self._bounds.searchsorted(pd, side="right")
        grade[grade == len(self._bounds)] = -1
        verdicts, notes = (verdict, by_model, without_rules), (findings, causes, evaluation_errors)
        return PolicyResult(pd, score, *verdicts, demands, fired, segment, grade, *notes)


def _causes_of_referral(
    findings: list[DomainViolation], by_pd: int, policy: Policy
) -> list[DomainViolation]:
    if by_pd == DECLINE:
        return [finding for finding in findings if finding.refers_decline]
    if by_pd == REFER and not policy.strict_warnings:
        return []
    return [finding for finding in findings if finding.refers_approval]


def _doubt(
    evaluation_errors: dict[int, list[WarningMessage]],
    rows: Bools,
    what: str,
    expression: Expression,
    fields: Fields,
) -> None:
    if not rows.any():
        return
    names, notices = list(expression.reads), dict[str | None, WarningMessage]()
    nulls = np.array([fields.is_null(name) for name in names]).reshape(-1, len(rows))
    for row in np.flatnonzero(rows).tolist():
        name = names[nulls[:, row].argmax()] if nulls[:, row].any() else None
        if name not in notices:
            cause = f"{name} is not supplied" if name else "it divides by zero, or meets a code"
            message = f"The {what} cannot be evaluated: {cause}. Have a person decide."
            notices[name] = WarningMessage(code="rule_not_evaluated", feature=name, message=message)
        evaluation_errors.setdefault(row, []).append(notices[name])
