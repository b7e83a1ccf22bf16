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

Findings = dict[int, list[Finding]]

_VERDICTS = np.array(["approve", "refer", "decline"], object)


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
    pds = calibration.pd(margins)
    verdicts, findings, causes = judge(model, policy, X, pds)
    columns = (verdicts, pds.tolist(), scores, margins.tolist(), points.tolist())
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
        }
        for decision, pd, score, margin, contributions in zip(*columns, strict=True)
    ]
    for row, found in findings.items():
        results[row]["warnings"] = [finding.notice for finding in found]
    for row, places in enumerate(lost_links):
        if places:
            results[row]["warnings"] += [link_warning(model, policy, place) for place in places]
    if rows := [row for row, verdict in enumerate(verdicts) if verdict != "approve"]:
        evidence = X[rows], unlinked[rows], points[rows], [causes.get(row, []) for row in rows]
        for row, reasons in zip(rows, find_reasons(model, policy, *evidence), strict=True):
            results[row]["reasons"] = reasons
    return results


def judge(
    model: Model, policy: Policy, X: Floats, pd: Floats
) -> tuple[list[Verdict], Findings, Findings]:
    """Each row's verdict; and by row its warnings, and those of them that made it a referral."""
    verdicts: list[Verdict] = _VERDICTS[
        np.searchsorted(policy.cutoffs(model.default_rate), pd, side="right")
    ].tolist()
    findings, causes = find_gaps(model, policy, X), {}
    for row, found in findings.items():
        if referring := _causes_of_referral(found, verdicts[row], policy):
            verdicts[row], causes[row] = "refer", referring
    return verdicts, findings, causes


def _causes_of_referral(findings: list[Finding], by_pd: Verdict, policy: Policy) -> list[Finding]:
    if by_pd == "decline":
        return [finding for finding in findings if finding.refers_decline]
    if by_pd == "refer" and not policy.strict_warnings:
        return []
    return [finding for finding in findings if finding.refers_approval]
