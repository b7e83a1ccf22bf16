"""What a decision says: probability, points, verdict and reasons."""

from typing import TypedDict

import numpy as np

from lendkern.arrays import Floats
from lendkern.data.fields import Fields
from lendkern.data.schema import LINKS, WarningMessage
from lendkern.decisioning.policy import Policy, Verdict
from lendkern.decisioning.reasons import MAX_REASONS, find_reasons
from lendkern.decisioning.strategy import REFER, PolicyResult, Strategy
from lendkern.decisioning.warnings import link_warning
from lendkern.decisioning.wording import Reason, general_reason
from lendkern.json_types import JsonObject
from lendkern.model.points import points_per_log_odds, score_from_log_odds


class Assessment(TypedDict):
    decision: Verdict
    pd: float
    score: float
    margin: float
    base_score: float
    contributions: dict[str, float]
    reasons: list[Reason]
    warnings: list[WarningMessage]
    rules: list[str]
    segment: str | None
    grade: str | None
    terms: JsonObject | None


def assess(
    strategy: Strategy, fields: Fields, link_margins: Floats, lost_links: list[list[int]]
) -> list[Assessment]:
    """For each applicant, with their links' margin and the places of those that have no effect."""
    model, policy = strategy.model, strategy.policy
    predictor, calibration, scaling = model.predictor, model.calibration, model.spec.scaling
    unlinked, shapley = predictor.explain(fields.X)
    names = list(model.columns.column_index)
    if predictor.link_kernel is not None:
        names.append(LINKS)
        shapley = np.column_stack([shapley, link_margins])
    margins = unlinked + link_margins
    points = shapley * (calibration.slope * points_per_log_odds(scaling))
    base = float(score_from_log_odds(scaling, calibration.log_odds(np.array([predictor.base])))[0])
    ruling = strategy.evaluate(fields, margins)
    figures = (own.tolist() for own in (ruling.pd, ruling.score, margins, points))
    results: list[Assessment] = [
        {
            "decision": decision,
            "pd": pd,
            "score": score,
            "margin": margin,
            "base_score": base,
            "contributions": dict(zip(names, contributions, strict=True)),
            "reasons": [],
            "warnings": [],
            "rules": [],
            "segment": None,
            "grade": None,
            "terms": None,
        }
        for decision, pd, score, margin, contributions in zip(
            ruling.verdicts(), *figures, strict=True
        )
    ]
    for row, warnings in ruling.warnings().items():
        results[row]["warnings"] = warnings
    for row, places in enumerate(lost_links):
        if places:
            results[row]["warnings"] += [link_warning(model, policy, place) for place in places]
    # Where only a rule stands in the way, what cost the most points is no reason.
    if rows := np.flatnonzero(ruling.by_model).tolist():
        causes = [ruling.causes.get(row, []) for row in rows]
        evidence = fields.take(rows), unlinked[rows], points[rows], causes
        for row, reasons in zip(rows, find_reasons(model, policy, *evidence), strict=True):
            results[row]["reasons"] = reasons
    if policy.has_strategy:
        _add_strategy(results, ruling, policy)
    return results


def _add_strategy(results: list[Assessment], ruling: PolicyResult, policy: Policy) -> None:
    places = zip(results, ruling.segment.tolist(), ruling.grade.tolist(), strict=True)
    for result, segment, grade in places:
        if segment >= 0:
            result["segment"] = policy.segments[segment].name
        if grade >= 0:
            result["grade"], result["terms"] = policy.grades[grade].name, policy.grades[grade].terms
    for row in {*np.flatnonzero(ruling.fired.any(axis=0)).tolist(), *ruling.evaluation_errors}:
        result = results[row]
        fired = [policy.rules[place] for place in np.flatnonzero(ruling.fired[:, row]).tolist()]
        declines_first = sorted(fired, key=lambda rule: rule.action != "decline")
        reasons = [general_reason(rule.code, 0.0, policy, rule.text) for rule in declines_first]
        if row in ruling.evaluation_errors and ruling.verdict[row] == REFER:
            reasons.append(general_reason("rule_not_evaluated", 0.0, policy))
        result["rules"] = [rule.code for rule in fired]
        result["reasons"] = [*reasons, *result["reasons"]][: max(MAX_REASONS, len(reasons))]
