"""Data quality warnings, for columns that were read without error but may be misunderstood."""

from collections.abc import Iterator

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.schema import Feature, WarningMessage
from lendkern.datasets.features import FeatureColumn, name_words

MIN_CODES, ROWS_A_CODE = 8, 20
LARGEST_SAMPLE = 100_000
MANY_NEW_LEVELS = 0.02
_PROTECTED_WORDS = {
    *("sex", "gender", "male", "female", "marital", "married", "marriage", "age", "birth", "dob"),
    *("birthdate", "race", "ethnicity", "ethnic", "nationality", "citizenship", "citizen"),
    *("foreign", "religion", "religious", "disability", "disabled", "pregnant"),
}
_PROTECTED_LEVELS = {"male", "female", "married", "divorced", "widowed"}
_NOT_A_PERSON = {"account", "credit", "loan", "car", "vehicle", "property", "company", "firm"}
_CODED_WORDS = {
    *("branch", "office", "store", "outlet", "dealer", "broker", "agent", "merchant", "channel"),
    *("industry", "sector", "occupation", "profession", "employer", "sic", "naics", "nace", "mcc"),
    *("region", "state", "county", "district", "province", "country", "city", "territory"),
    *("product", "purpose", "type", "category", "segment", "code", "cd", "id"),
}
_QUANTITY_WORDS = {
    *("count", "cnt", "num", "n", "of", "total", "per", "in", "at", "to", "with", "since"),
    *("years", "months", "days", "age", "distance", "size", "amount", "income", "price", "value"),
    *("score", "rate", "rating", "rank", "risk", "index", "population", "visits", "tenure"),
    *("limit", "balance", "fee", "term", "employees", "growth"),
}


def column_warnings(column: FeatureColumn, bad: Bools | None) -> Iterator[WarningMessage]:
    """Yield the warnings for one column. `bad` is None while the outcome is still unknown."""
    feature, name = column.feature, column.feature.name
    if column.left_out:
        message = f"{name} {column.left_out}, and is left out. Declare its kind to score it."
        yield WarningMessage(code="left_out", feature=name, message=message)
    if column.values is None:
        return
    if column.taken_as_empty:
        message = (
            f"{name} has {column.taken_as_empty.upper()} among similar codes, and it is read as "
            "not supplied. If it is a value, declare the column categorical."
        )
        yield WarningMessage(code="taken_as_empty", feature=name, message=message)
    if protected := _protected_warning(feature):
        yield protected
    declared = (
        not feature.inferred or feature.monotonic or (feature.min, feature.max) != (None, None)
    )
    if (
        feature.kind == "numeric"
        and not declared
        and (sign := _code_evidence(feature, column.values, bad))
    ):
        yield WarningMessage(
            code="looks_like_code",
            feature=name,
            message=f"{name} is scored as a quantity, but {sign}. If it is a code, declare it "
            "categorical; if not, declare it numeric.",
        )
    if feature.kind == "categorical" and (share := _share_of_new_levels(column.values)):
        yield WarningMessage(
            code="many_rare_levels",
            feature=name,
            message=f"{name} has so many rare values that about {share:.0%} of applicants will "
            "bring a new one, and be referred. Group its values, or list it under the policy's "
            "exempt_columns.",
        )


def _code_evidence(feature: Feature, values: Floats, bad: Bools | None) -> str | None:
    """Say why a numeric column looks like a code and not a quantity, or return None."""
    if (feature.low or 0) < 0:
        return None
    step = len(values) // LARGEST_SAMPLE + 1
    values, bad = values[::step], None if bad is None else bad[::step]
    real = ~np.isnan(values) & ~np.isin(values, feature.special)
    numbers = values[real]
    if (numbers % 1).any():
        return None
    codes, code_index, rows = np.unique(numbers, return_inverse=True, return_counts=True)
    words = name_words(feature.name)
    if len(codes) > 2 and words & _CODED_WORDS and not words & _QUANTITY_WORDS:
        return "its name and its whole numbers suggest a code"
    if not MIN_CODES <= len(codes) <= len(numbers) / 10:
        return None
    one_width = codes[0] >= 1000 and len(str(int(codes[0]))) == len(str(int(codes[-1])))
    scattered = np.median(np.diff(codes)) > 20 and rows[codes % 5 == 0].sum() < rows.sum() / 2
    if one_width and scattered and len(np.unique(np.diff(codes))) > len(codes) / 2:
        return "it holds a few scattered numbers of one length"
    if bad is not None and _is_jagged(
        np.bincount(code_index[bad[real]], minlength=len(rows)), rows
    ):
        return "its default rate jumps up and down from one number to the next"
    return None


def _is_jagged(defaults: Ints, rows: Ints) -> bool:
    """Test whether the numbers' default rates differ beyond chance, regardless of their order."""
    defaults, rows = defaults[rows >= ROWS_A_CODE], rows[rows >= ROWS_A_CODE]
    if len(rows) < MIN_CODES or not 0 < (rate := defaults.sum() / rows.sum()) < 1:
        return False
    variances = rate * (1 - rate) / rows
    rates, steps = defaults / rows, len(rows) - 1
    # Both are about 1 by chance. Under a trend only `spread` grows; with codes both do.
    spread = np.sum((rates - rate) ** 2 / variances) / steps
    jumps = np.mean(np.diff(rates) ** 2 / (variances[1:] + variances[:-1]))
    return bool(jumps >= 2 + 6 * np.sqrt(3 / steps) and jumps >= 0.7 * spread)


def _share_of_new_levels(values: Floats) -> float | None:
    """Estimate the share of applicants who will bring a new level; None if it is small.

    This is the Good-Turing estimate: the share of rows that are alone in their level.
    """
    alone = int((np.bincount(values[values >= 0].astype(int)) == 1).sum())
    return alone / len(values) if alone >= max(10, MANY_NEW_LEVELS * len(values)) else None


def _protected_warning(feature: Feature) -> WarningMessage | None:
    words = name_words(feature.name)
    by_name = words & _PROTECTED_WORDS - ({"age"} if words & _NOT_A_PERSON else set())
    by_level = {level.casefold() for level in feature.levels} & _PROTECTED_LEVELS
    if not (feature.protected or by_name or by_level):
        return None
    verb = "is marked as" if feature.protected else "looks like"
    return WarningMessage(
        code="protected_column",
        feature=feature.name,
        message=f"{feature.name} {verb} a protected attribute, and is scored. "
        "Check your rules; kind audit reports on it without scoring it.",
    )
