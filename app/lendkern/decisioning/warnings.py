"""A decision's warnings: where the model cannot speak for an applicant, and what follows."""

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
# Each gap's code, what is so, and what to do.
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
_THEN = "Then score again, or have a person decide."
# These are signs of a broken feed, so a decline is no more to be trusted than an approval.
_BROKEN_FEED = ("empty", "negative", "special")


@dataclass(frozen=True)
class DomainViolation:
    """`column` is None for an applicant with no value at all."""

    column: int | None
    gap: OutOfDomain
    notice: WarningMessage
    refers_approval: bool
    refers_decline: bool


def find_gaps(model: Model, policy: Policy, X: Floats) -> dict[int, list[DomainViolation]]:
    """By row of X (n, d), for the rows that have any, in the order of their columns."""
    coverage, features = model.coverage, model.columns.scored
    found: defaultdict[int, list[DomainViolation]] = defaultdict(list)
    for row, column, gap in coverage.gaps(X):
        if policy.retired.ignore_constant_columns and coverage.is_constant[column]:
            continue
        if not policy.retired.strict_warnings and gap not in ("category", "far"):
            if gap != "negative" or not coverage.is_far(column, X[row, column]):
                continue
            gap = "far"
        name, (code, fact, advice) = features[column].name, _TEXTS[gap]
        message = (
            f"{name} {fact} {advice} {_THEN}"
            if policy.retired.strict_warnings
            else f"{name} {fact}"
        )
        refers = policy.refer_on_warning and name_key(name) not in map(
            name_key, policy.exempt_columns
        )
        notice = WarningMessage(code=code, feature=name, message=message)
        found[row].append(
            DomainViolation(column, gap, notice, refers, refers and gap in _BROKEN_FEED)
        )
    if policy.retired.strict_warnings and 0 < coverage.blank_share * model.report.rows < 1:
        message = f"No value at all was supplied. Obtain the applicant's values. {_THEN}"
        notice, refers = (
            WarningMessage(code="unseen_empty", message=message),
            policy.refer_on_warning,
        )
        for row in np.flatnonzero(np.isnan(X[:, ~coverage.is_constant]).all(axis=1)).tolist():
            found[row].append(DomainViolation(None, "empty", notice, refers, refers))
    return found


def link_warning(model: Model, policy: Policy, place: int) -> WarningMessage:
    """For the link at `place`, from 0, which has no effect."""
    cause, advice = "is to a customer unknown to", " Check the id, or retrain with that customer."
    if model.predictor.link_kernel is None:
        cause, advice = "cannot be used by", " Train with links, or stop sending them."
    message = f"Link {place + 1} {cause} this model, and has no effect."
    return WarningMessage(
        code="unknown_link",
        feature=LINKS,
        message=message + advice * policy.retired.strict_warnings,
    )
