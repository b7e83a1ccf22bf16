"""What a decision says: probability, points, verdict and reasons."""

from typing import TypedDict

import numpy as np

from lendkern.credit.points import points_per_log_odds, score_of
from lendkern.credit.policy import Policy, Verdict
from lendkern.credit.reasons import find_reasons
from lendkern.credit.warnings import Finding, find_gaps, link_warning
from lendkern.credit.wording import Reason
from lendkern.model.arrays import Floats
from lendkern.model.model import Model
from lendkern.model.schema import LINKS, Notice


class Assessment(TypedDict):
    decision: Verdict
    pd: float
    score: float
    margin: float
    base_score: float
    contributions: dict[str, float]
    reasons: list[Reason]
    warnings: list[Notice]


def assess(
    model: Model, policy: Policy, X: Floats, link_margins: Floats, lost_links: list[list[int]]
) -> list[Assessment]:
    """For each row of `X`, with its links' margin and the places of those that have no effect."""
    predictor, calibration, scaling = model.predictor, model.calibration, model.spec.scaling
    unlinked, shapley = predictor.explain(X)
    names = list(model.columns.place)
    if predictor.link_kernel is not None:
        names.append(LINKS)
        shapley = np.column_stack([shapley, link_margins])
    margins = unlinked + link_margins
    points = shapley * (calibration.slope * points_per_log_odds(scaling))
    base, *scores = score_of(
        scaling, calibration.log_odds(np.append(predictor.base, margins))
    ).tolist()
    approve_below, decline_from = policy.cutoffs(model.default_rate)
    gaps = find_gaps(model, policy, X)

    results: list[Assessment] = []
    refused: dict[int, list[Finding]] = {}
    columns = (calibration.pd(margins).tolist(), scores, margins.tolist(), points.tolist())
    for row, (pd, score, margin, contributions) in enumerate(zip(*columns, strict=True)):
        decision: Verdict = (
            "approve" if pd < approve_below else "refer" if pd < decline_from else "decline"
        )
        findings = gaps.get(row, [])
        if causes := findings and _causes_of_referral(findings, decision, policy):
            decision = "refer"
        if decision != "approve":
            refused[row] = causes
        warnings = [finding.notice for finding in findings]
        warnings += [link_warning(model, policy, place) for place in lost_links[row]]
        results.append(
            {
                "decision": decision,
                "pd": pd,
                "score": score,
                "margin": margin,
                "base_score": base,
                "contributions": dict(zip(names, contributions, strict=True)),
                "reasons": [],
                "warnings": warnings,
            }
        )
    if rows := list(refused):
        evidence = X[rows], unlinked[rows], points[rows], list(refused.values())
        for row, reasons in zip(rows, find_reasons(model, policy, *evidence), strict=True):
            results[row]["reasons"] = reasons
    return results


def _causes_of_referral(findings: list[Finding], by_pd: Verdict, policy: Policy) -> list[Finding]:
    if by_pd == "decline":
        return [finding for finding in findings if finding.refers_decline]
    if by_pd == "refer" and not policy.strict_warnings:
        return []
    return [finding for finding in findings if finding.refers_approval]
