"""Warn where an applicant is unlike the training loans, and say whether that calls for referral."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from lendkern.arrays import Floats
from lendkern.data.schema import LINKS, WarningMessage
from lendkern.decisioning.policy import Policy
from lendkern.model.coverage import OutOfDomain
from lendkern.model.model import Model
from lendkern.values import name_key

_UNSEEN = ("unseen_category", "has a value that no training loan had.", "Check its spelling.")
# For each kind of violation: the warning's code, the problem and the remedy.
_TEXTS: dict[OutOfDomain, tuple[str, str, str]] = {
    "category": _UNSEEN,
    "level": _UNSEEN,
    "far": ("out_of_range", "is far outside the range of the training loans.", "Check its unit."),
    "negative": (
        "out_of_range",
        "is negative, which it was in no training loan.",
        "Check whether it is an error code.",
    ),
    "empty": ("unseen_empty", "is empty, which it was in no training loan.", "Obtain the value."),
    "special": ("unseen_special", "has a code that no training loan had.", "Check the code."),
}
_NEXT_STEP = "Then score again, or have a person decide."
# These are signs of a broken feed, so a decline is no more to be trusted than an approval.
_BROKEN_FEED = ("empty", "negative", "special")


@dataclass(frozen=True)
class DomainViolation:
    """A value unlike any in training, with its warning and the verdicts that it makes referrals.

    `column` is None for an applicant with no value at all.
    """

    column: int | None
    kind: OutOfDomain
    warning: WarningMessage
    refers_approval: bool
    refers_decline: bool


def find_violations(model: Model, policy: Policy, X: Floats) -> dict[int, list[DomainViolation]]:
    """Find the values in X, (n, d), that are unlike any in training, by row and in column order."""
    coverage, features = model.coverage, model.columns.scored
    by_row: defaultdict[int, list[DomainViolation]] = defaultdict(list)
    for row, column, kind in coverage.gaps(X):
        if policy.retired.ignore_constant_columns and coverage.is_constant[column]:
            continue
        if not policy.retired.strict_warnings and kind not in ("category", "far"):
            if kind != "negative" or not coverage.is_far(column, X[row, column]):
                continue
            kind = "far"
        name, (code, fact, advice) = features[column].name, _TEXTS[kind]
        message = (
            f"{name} {fact} {advice} {_NEXT_STEP}"
            if policy.retired.strict_warnings
            else f"{name} {fact}"
        )
        refers = policy.refer_on_warning and name_key(name) not in map(
            name_key, policy.exempt_columns
        )
        warning = WarningMessage(code=code, feature=name, message=message)
        by_row[row].append(
            DomainViolation(column, kind, warning, refers, refers and kind in _BROKEN_FEED)
        )
    if policy.retired.strict_warnings and 0 < coverage.blank_share * model.report.rows < 1:
        message = f"No value at all was supplied. Obtain the applicant's values. {_NEXT_STEP}"
        warning, refers = (
            WarningMessage(code="unseen_empty", message=message),
            policy.refer_on_warning,
        )
        for row in np.flatnonzero(np.isnan(X[:, coverage.tells_of_applicant]).all(axis=1)).tolist():
            by_row[row].append(DomainViolation(None, "empty", warning, refers, refers))
    return by_row


def link_warning(model: Model, policy: Policy, index: int) -> WarningMessage:
    """Warn that an applicant's link has no effect. `index` counts their links from 0."""
    cause, advice = "is to a customer unknown to", " Check the id, or retrain with that customer."
    if model.predictor.link_kernel is None:
        cause, advice = "cannot be used by", " Train with links, or stop sending them."
    message = f"Link {index + 1} {cause} this model, and has no effect."
    return WarningMessage(
        code="unknown_link",
        feature=LINKS,
        message=message + advice * policy.retired.strict_warnings,
    )
