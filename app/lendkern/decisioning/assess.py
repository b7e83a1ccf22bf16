"""Compute a decision's output fields: probability, points, verdict and reasons."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lendkern.arrays import Floats, Ints
from lendkern.data.fields import Fields
from lendkern.data.loan_times import LONGEST_AGE
from lendkern.data.schema import LINKS
from lendkern.decisioning.conditions import MONEY_RESULTS
from lendkern.decisioning.outputs import FIELD_NAMES
from lendkern.decisioning.policy import Policy
from lendkern.decisioning.reasons import MAX_REASONS, find_reasons
from lendkern.decisioning.strategy import REFER, PolicyResult, Strategy
from lendkern.decisioning.warnings import link_warning
from lendkern.decisioning.wording import general_reason
from lendkern.json_types import JsonObject
from lendkern.model.model import Model
from lendkern.model.points import points_per_log_odds, score_from_log_odds

Columns = dict[str, list[Any]]  # by field of `Assessment`: one value an applicant


def assess(
    strategy: Strategy,
    fields: Fields,
    link_margins: Floats,
    lost_links: Sequence[list[int]],
    with_curve: bool = False,
) -> list[JsonObject]:
    """Decide on each applicant and explain why, as JSON in the shape of `Assessment`."""
    columns = explained_columns(strategy, fields, link_margins, lost_links)
    if with_curve:
        columns |= curve_columns(strategy.model, fields.X, np.array(columns["margin"]))
    names = [name for name in FIELD_NAMES if name in columns]
    rows = zip(*[columns[name] for name in names], strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def verdict_columns(strategy: Strategy, result: PolicyResult) -> Columns:
    """Give the fields that need no contributions, and so cost little."""
    policy, count = strategy.policy, len(result.pd)
    fired_rows = np.flatnonzero(result.fired.any(axis=0)).tolist() if policy.rules else []
    codes = np.array([rule.code for rule in policy.rules], object)
    return {
        "decision": result.verdicts(),
        "pd": result.pd.tolist(),
        **{
            name: [None] * count if count and math.isnan(pds[0]) else pds.tolist()
            for name, pds in result.horizon_pds.items()
        },
        "score": result.score.tolist(),
        "warnings": _lists(count, result.warnings()),
        "rules": _lists(count, {row: codes[result.fired[:, row]].tolist() for row in fired_rows}),
        "segment": _chosen([segment.name for segment in policy.segments], result.segment),
        "grade": _chosen([grade.name for grade in policy.grades], result.grade),
        "terms": _chosen([grade.terms for grade in policy.grades], result.grade),
        **_money_columns(result),
    }


def _money_columns(result: PolicyResult) -> Columns:
    if result.offers is None or (quotes := result.offers.quotes) is None:
        return {}
    columns: Columns = {
        name: [None if math.isnan(value) else value for value in getattr(quotes, name).tolist()]
        for name in MONEY_RESULTS
    }
    offers = zip(result.offered_rates().tolist(), quotes.installment.round(2).tolist(), strict=True)
    columns["offer"] = [
        None if math.isnan(rate) else {"rate": rate, "installment": installment}
        for rate, installment in offers
    ]
    return columns


def curve_columns(model: Model, X: Floats, margins: Floats) -> Columns:
    """Give a timed model's curves, each to the end of its loan or of what the book supports."""
    if (structure := model.term_structure) is None:
        return {}
    lengths = structure.lengths[structure.rows_of(X)].clip(
        max=structure.supported_months or LONGEST_AGE
    )
    curves = model.cumulative_incidence(X, margins, np.arange(1, lengths.max(initial=0) + 1))
    return {"pd_curve": [c[:n] for c, n in zip(curves.tolist(), lengths.tolist(), strict=True)]}


def explained_columns(
    strategy: Strategy, fields: Fields, link_margins: Floats, lost_links: Sequence[list[int]] = ()
) -> Columns:
    """Give every field, with contributions and reasons.

    `link_margins` is what each applicant's links add to the margin, and `lost_links` holds the
    positions of their links that have no effect.
    """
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
    result = strategy.evaluate(fields, margins)
    columns = verdict_columns(strategy, result)

    warnings = columns["warnings"]
    for row, positions in enumerate(lost_links):
        if positions:
            warnings[row] = warnings[row] + [link_warning(model, policy, n) for n in positions]
    reasons = _lists(len(fields), {})
    # Where only a rule stands in the way, what cost the most points is no reason.
    if rows := np.flatnonzero(result.by_model).tolist():
        causes = [result.causes.get(row, []) for row in rows]
        evidence = fields.take(rows), unlinked[rows], points[rows], causes
        for row, by_model in zip(rows, find_reasons(model, policy, *evidence), strict=True):
            reasons[row] = by_model
    if policy.has_strategy or result.offers:
        _put_rules_first(reasons, result, policy)
    return columns | {
        "margin": margins.tolist(),
        "base_score": [base] * len(fields),
        "contributions": [dict(zip(names, row, strict=True)) for row in points.tolist()],
        "reasons": reasons,
    }


def _put_rules_first(reasons: list[list[Any]], result: PolicyResult, policy: Policy) -> None:
    """Start the reasons with the rules that fired or could not be evaluated, and the loan's."""
    referred: defaultdict[int, list[str]] = defaultdict(list)
    for code, is_referred in result.offers.referrals.items() if result.offers else ():
        for row in np.flatnonzero(is_referred & (result.verdict == REFER)).tolist():
            referred[row].append(code)
    fired_rows = np.flatnonzero(result.fired.any(axis=0)).tolist()
    for row in {*fired_rows, *result.evaluation_errors, *referred}:
        fired = [policy.rules[index] for index in np.flatnonzero(result.fired[:, row]).tolist()]
        declines_first = sorted(fired, key=lambda rule: rule.action != "decline")
        by_rule = [general_reason(rule.code, 0.0, policy, rule.text) for rule in declines_first]
        codes = (code for code in referred[row] if all(rule.code != code for rule in fired))
        by_rule += [general_reason(code, 0.0, policy) for code in codes]
        if row in result.evaluation_errors and result.verdict[row] == REFER:
            by_rule.append(general_reason("rule_not_evaluated", 0.0, policy))
        reasons[row] = [*by_rule, *reasons[row]][: max(MAX_REASONS, len(by_rule))]


def _lists(count: int, by_row: Mapping[int, list[Any]]) -> list[list[Any]]:
    """Make a column of lists. The other rows share one empty list, so never add to it."""
    column: list[list[Any]] = [[]] * count
    for row, entries in by_row.items():
        column[row] = entries
    return column


def _chosen(options: list[Any], indices: Ints) -> list[Any]:
    """Pick one of the options for each row, or None where its index is −1."""
    if not options:
        return [None] * len(indices)
    return list(map([*options, None].__getitem__, indices.tolist()))
