"""One column of a loan table: its kind, inferred unless declared, and its values."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from lendkern.errors import Fault, InvalidInput
from lendkern.model.applicant import FieldReader, empty_words, range_problems
from lendkern.model.arrays import Floats, Texts
from lendkern.model.schema import UNSEEN, Feature
from lendkern.model.spec import FeatureSpec, Kind
from lendkern.model.values import value_text
from lendkern.tables.columns import Distinct, NumberReader, ParsedNumbers
from lendkern.tables.dates import looks_like_dates
from lendkern.tables.table import Table

MIN_ROWS_FOR_IDS = 20
LARGEST_VALUE = 1e50

_ID_WORDS = {"id", "uuid", "key", "ref", "reference", "no", "nr", "number", "index", "unnamed"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postal", "plz"}


@dataclass(frozen=True)
class Column:
    feature: Feature
    values: Floats | None = None  # where it is scored
    texts: Texts | None = None  # where it is audited
    left_out: str | None = None  # why, where that was inferred


def read_column(
    table: Table, own: str, name: str, spec: FeatureSpec, numbers: NumberReader, spare: bool
) -> Column:
    """`own` is the table's spelling of `name`. `spare` says that other columns can be scored."""
    entries = table.columns[own]
    asks_for_numbers = spec.special or spec.monotonic or (spec.min, spec.max) != (None, None)
    implied: Kind | None = "categorical" if spec.order else "numeric" if asks_for_numbers else None
    kind, why, parsed = spec.kind or implied, None, None
    if kind is None:
        parsed = ParsedNumbers.of(entries)
        kind, why = _infer(name, entries, parsed, spare)
    feature = Feature(**(spec.model_dump() | {"kind": kind}), name=name, inferred=spec.kind is None)
    _check_options(feature)
    if kind == "ignore":
        return Column(feature, left_out=why)
    if kind == "numeric":
        values, unread = numbers.read(own, parsed)
        remedy = "; correct it, or declare the column categorical" * feature.inferred
        table.refuse("not_a_number", own, unread, "{} is not a number like the others" + remedy)
        _check_range(table, own, feature, values)
    elif kind == "flag":
        values, unread = Distinct.of(entries).flags()
        table.refuse("not_a_flag", own, unread, "{} is neither true nor false")
    elif kind == "categorical" and spec.order:
        feature = feature.model_copy(update={"levels": tuple(map(value_text, spec.order))})
        values = Distinct.of(entries).map(FieldReader(feature).level).astype(float)
        table.refuse("not_in_order", own, values == UNSEEN, "{} is not in the column's order")
    else:
        declared = spec.kind == "categorical"
        values, levels = Distinct.of(entries).categories(empty_words(kind, declared))
        if kind == "audit":
            places = np.nan_to_num(values, nan=-1).astype(int)
            return Column(feature, texts=np.array([*levels, None], object)[places])
        feature = feature.model_copy(update={"levels": levels})
    if feature.required:
        table.refuse("value_required", own, np.isnan(values), "is required, and is empty")
    return Column(with_range(feature, values), values)


def with_range(feature: Feature, values: Floats) -> Feature:
    if feature.kind != "numeric":
        return feature
    real = values[~np.isnan(values) & ~np.isin(values, feature.special)]
    low, high = (float(real.min()), float(real.max())) if len(real) else (None, None)
    return feature.model_copy(update={"low": low, "high": high})


def _infer(
    name: str, entries: pl.Series, parsed: ParsedNumbers, spare: bool
) -> tuple[Kind, str | None]:
    """The kind, and for a column that is left out, why."""
    filled, words = entries.filter(pl.Series(~parsed.empty)), name_words(name)
    distinct = filled.n_unique()
    if not len(filled):
        return "ignore", "is empty in every row"
    if distinct <= 24:
        flags, unread = Distinct.of(entries).flags()
        if not unread.any() and {0, 1} <= set(np.unique(flags)):
            return "flag", None
    if looks_like_dates(filled):
        return "ignore", "holds dates"
    many = len(filled) >= MIN_ROWS_FOR_IDS and distinct >= 0.95 * len(filled)
    if not parsed.is_mostly_numbers:
        return ("ignore", "looks like an id") if many else ("categorical", None)
    numbers = parsed.point[~parsed.empty]
    is_padded = entries.dtype == pl.String and filled.str.contains(r"^0\d+$").any()
    if many and (numbers % 1 == 0).all():
        counts_up = np.ptp(numbers) == len(numbers) - 1 and not 1 < numbers.min() < 1000
        if words & _ID_WORDS or (counts_up and spare):
            return "ignore", "looks like an id"
    is_short_code = is_padded and not many and 5 * distinct <= max(len(filled), 50)
    return "categorical" if is_short_code or words & _CODE_WORDS else "numeric", None


def _check_options(feature: Feature) -> None:
    options = ["special", "min", "max"] if feature.kind in ("categorical", "flag") else []
    options += ["order"] * (feature.kind in ("numeric", "flag"))
    faults = [
        Fault(f"features.{feature.name}.{option}", f"does not apply to a {feature.kind} column")
        for option in options
        if getattr(feature, option) not in (None, ())
    ]
    if feature.kind == "categorical" and feature.monotonic and not feature.order:
        why = "does not apply to a categorical column, unless `order` lists its levels"
        faults.append(Fault(f"features.{feature.name}.monotonic", why))
    if faults:
        raise InvalidInput.of("invalid_spec", faults)


def _check_range(table: Table, own: str, feature: Feature, values: Floats) -> None:
    low = -LARGEST_VALUE if feature.min is None else feature.min
    high = LARGEST_VALUE if feature.max is None else feature.max
    bounded = feature.model_copy(update={"min": low, "max": high})
    for outside, problem in range_problems(bounded, values):
        table.refuse("out_of_range", own, outside, "{} " + problem)


def name_words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
