"""One field's value, checked and turned into its number in the feature matrix."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import and_
from typing import Any

from lendkern import values
from lendkern.data.schema import UNSEEN, Feature
from lendkern.errors import excerpt


class FieldReader:
    def __init__(self, feature: Feature, decimal: str | None = None) -> None:
        self.feature, self._decimal = feature, decimal
        self._is_numeric = feature.kind == "numeric"
        self._is_bounded = (feature.min, feature.max) != (None, None)
        self.is_free = self._is_numeric and not self._is_bounded  # any finite number will do
        self.spellings = {level: float(place) for place, level in enumerate(feature.levels)}
        keyed = {values.category_key(level): place for level, place in self.spellings.items()}
        self._keys = values.FLAG_WORDS if feature.kind == "flag" else keyed

    def read(self, value: str | float | bool | None) -> float:
        """Raises ValueError with words that follow the field's name."""
        if isinstance(value, str) and value in self.spellings:
            return self.spellings[value]
        if value is None:
            number = math.nan
        elif self._is_numeric:
            number = self._number(value)
            if self._is_bounded:
                for outside, problem in range_problems(self.feature, number):
                    if outside:
                        raise ValueError(problem)
        else:
            number = self.level(value)
        if self.feature.required and math.isnan(number):
            raise ValueError("is required")
        return number

    def read_or_nan(self, value: str | float | bool | None) -> float:
        """For a recorded value, which may be from before the field had its kind."""
        try:
            return self.read(value)
        except ValueError:
            return math.nan

    def _number(self, value: str | float) -> float:
        if not isinstance(value, str):
            if abs(value) > 1e308:
                raise ValueError("must be a finite number")
            return float(value)
        if values.category_key(value) in values.EMPTY_NUMBER_WORDS:
            return math.nan
        point, comma = values.parse_number(value)
        if math.isnan(point) and math.isnan(comma):
            raise ValueError(f"{excerpt(value, 40)!r} is not a number")
        if math.isnan(point) or math.isnan(comma):
            return comma if math.isnan(point) else point
        if point != comma and ("," in value or self._decimal == ","):
            raise ValueError(
                f"{excerpt(value, 40)!r} is {point:g} or {comma:g}; send a JSON number"
            )
        return point

    def level(self, value: str | float | bool) -> float:
        """A category's or a flag's number in X."""
        key = values.category_key(value)
        if key in self._keys:
            return self._keys[key]
        if key in empty_words(self.feature.kind, declared=False):
            return math.nan
        if self.feature.kind == "flag" and not self.feature.inferred:
            raise ValueError(f"{excerpt(value, 40)!r} is neither true nor false")
        return UNSEEN


def empty_words(kind: str, declared: bool) -> frozenset[str]:
    """A declared category keeps its text, so that "NA" can be a region."""
    if kind in ("numeric", "flag"):
        return values.EMPTY_NUMBER_WORDS
    return frozenset([""]) if declared else values.EMPTY_WORDS


def range_problems(feature: Feature, numbers: Any) -> Iterator[tuple[Any, str]]:
    """For `min` and `max`: whether a number, or each of an array, is beyond it, and the words."""
    is_quantity = reduce(and_, (numbers != code for code in feature.special), True)
    if feature.min is not None:
        yield is_quantity & (numbers < feature.min), f"is below its minimum, {feature.min:g}"
    if feature.max is not None:
        yield is_quantity & (numbers > feature.max), f"is above its maximum, {feature.max:g}"
