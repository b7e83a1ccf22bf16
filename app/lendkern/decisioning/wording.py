"""Reason codes and their texts."""

import math
from functools import lru_cache
from typing import TypedDict

from lendkern.data.schema import LINKS, UNSEEN, Feature, Schema
from lendkern.decisioning.policy import Policy
from lendkern.values import number_text

MANUAL = "manual."  # the prefix of a lender's own codes, for overrides

_TEXTS = {
    "not_supplied": "{name} was not supplied",
    "too_low": "{name} is too low",
    "too_high": "{name} is too high",
    "higher_risk": "{name} is in a range with higher risk",
    "special": "{name} has the special code {value}",
    "out_of_range": "{name} is far outside the range of past loans",
    "category": "{name} is {value}",
    "unseen_category": "{name} is a category not seen in past loans",
    "yes": "{name}: yes",
    "no": "{name}: no",
}
_KINDS = {
    "numeric": ("not_supplied", "too_low", "too_high", "higher_risk", "special", "out_of_range"),
    "categorical": ("not_supplied", "category", "unseen_category"),
    "flag": ("not_supplied", "yes", "no", "unseen_category"),
}
GENERAL = {
    LINKS: "Links to other customers point to higher risk",
    "overall_risk": "The overall risk of default is above the limit for approval",
    "no_values": "No information about the applicant was supplied",
    "rule_not_evaluated": "The information that a lending rule needs is incomplete",
}
# Unlike the general codes, a rule may have one of these too.
LOAN_REFERRALS = {
    "over_limit": "The amount is above the limit for this level of risk",
    "unusual_terms": "The rate or the term of the loan is unlike that of past loans",
}
_NEGATIVE = "{name} is negative, unlike in any past loan"


class ReasonJson(TypedDict):
    code: str
    feature: str | None
    text: str
    points: float


def reason_catalogue(schema: Schema, policy: Policy) -> dict[str, str]:
    """List every reason code with its text in force. `{value}` stands for the applicant's value."""
    by_column = {
        f"{feature.name}.{kind}": _fill_in_name(_TEXTS[kind], feature.name)
        for feature in schema.scored
        for kind in _KINDS[feature.kind]
        if kind != "special" or feature.special
    }
    merged = {reason.code: reason.text for reason in policy.merged_reasons}
    rules = {rule.code: rule.text for rule in policy.rules}
    return (
        GENERAL
        | (LOAN_REFERRALS if schema.amount else {})
        | by_column
        | merged
        | rules
        | policy.wording
    )


def general_reason(code: str, points: float, policy: Policy, text: str | None = None) -> ReasonJson:
    """Build a reason that concerns no single column."""
    text = policy.wording.get(code) or text or GENERAL.get(code) or LOAN_REFERRALS[code]
    return ReasonJson(code=code, feature=LINKS if code == LINKS else None, text=text, points=points)


def column_reason(
    feature: Feature, kind: str, value: float, points: float, policy: Policy
) -> ReasonJson:
    """Build the reason of this `kind` for one column. `value` is encoded as in X."""
    code = f"{feature.name}.{kind}"
    is_negative = kind == "out_of_range" and value < 0 <= (feature.low or 0)
    built_in = _NEGATIVE if is_negative and policy.retired.strict_warnings else _TEXTS[kind]
    text = policy.wording.get(code) or _fill_in_name(built_in, feature.name)
    if "{value}" in text and (policy.retired.strict_reasons or kind in ("category", "special")):
        text = text.replace("{value}", _format_value(feature, value))
    return ReasonJson(code=code, feature=feature.name, text=text, points=points)


def reason_kind(feature: Feature, value: float) -> str | None:
    """Name the kind of reason for a value; None for a number, whose direction the model tells."""
    if math.isnan(value):
        return "not_supplied"
    if feature.kind == "numeric":
        return "special" if value in feature.special else None
    if value == UNSEEN:
        return "unseen_category"
    return "category" if feature.kind == "categorical" else "yes" if value else "no"


@lru_cache(maxsize=4096)
def _fill_in_name(text: str, name: str) -> str:
    words = name.replace("_", " ").strip()
    return text.replace("{name}", words[:1].upper() + words[1:])


def _format_value(feature: Feature, value: float) -> str:
    if math.isnan(value):
        return "not supplied"
    if feature.kind == "numeric":
        return number_text(value)
    if value == UNSEEN:
        return "a new value"
    return feature.levels[int(value)] if feature.kind == "categorical" else "yes" if value else "no"
