"""An applicant's fields, checked and turned into a row of the feature matrix."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import and_
from typing import Any

from lendkern.errors import Fault, InvalidInput, excerpt
from lendkern.json_types import JsonObject
from lendkern.model import values
from lendkern.model.schema import UNSEEN, Feature, Schema


class ApplicantReader:
    def __init__(self, schema: Schema, max_value_length: int, decimal: str | None = None) -> None:
        """`decimal` is the training file's mark; after a comma, the text "1.234" is ambiguous."""
        self._fields = [FieldReader(feature, decimal) for feature in schema.scored]
        self._longest = max_value_length
        unscored = [*schema.role_columns, *(feature.name for feature in schema.features)]
        self._places = dict.fromkeys(unscored, -1) | schema.place
        self._places_by_key = {values.name_key(name): n for name, n in self._places.items()}

    def knows(self, name: str) -> bool:
        """Whether `read` accepts a field of this name, scored or not."""
        return values.name_key(name[: self._longest]) in self._places_by_key

    def read(self, applicant: Mapping[str, Any]) -> list[float]:
        """One row of X, (d,)."""
        row = [math.nan] * len(self._fields)
        given: set[int] = set()
        faults = []
        for name, value in applicant.items():
            place = self._places.get(name)
            if place is None:
                place = self._places_by_key.get(values.name_key(name[: self._longest]))
            try:
                if place is None:
                    raise ValueError("the model has no such field")
                if place in given:
                    raise ValueError("is given twice")
                if place >= 0:
                    given.add(place)
                if type(value) is str:
                    if len(value) > self._longest:
                        raise ValueError(f"is longer than {self._longest:,} characters")
                elif type(value) in (list, dict):
                    raise ValueError("must be a single value")
                if place >= 0:
                    row[place] = self._fields[place].read(value)
            except ValueError as error:
                faults.append(Fault(excerpt(name), str(error)))
        if len(given) < len(row):
            absent = (field for place, field in enumerate(self._fields) if place not in given)
            faults += [
                Fault(f.feature.name, "is missing; send null if not supplied") for f in absent
            ]
        if faults:
            raise InvalidInput.of("invalid_applicant", faults)
        return row


class FieldReader:
    def __init__(self, feature: Feature, decimal: str | None = None) -> None:
        self.feature, self._decimal = feature, decimal
        self._is_numeric = feature.kind == "numeric"
        self._is_bounded = (feature.min, feature.max) != (None, None)
        self._spellings = {level: float(place) for place, level in enumerate(feature.levels)}
        keyed = {values.category_key(level): place for level, place in self._spellings.items()}
        self._keys = values.FLAG_WORDS if feature.kind == "flag" else keyed

    def read(self, value: str | float | bool | None) -> float:
        """Raises ValueError with words that follow the field's name."""
        if isinstance(value, str) and value in self._spellings:
            return self._spellings[value]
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


def applicant_json_schema(schema: Schema) -> JsonObject:
    """The JSON Schema of what `ApplicantReader.read` accepts."""
    unscored = [*(feature.name for feature in schema.features), *schema.role_columns]
    ignored = {"description": "Accepted, and not scored."}
    scored = {feature.name: _field_schema(feature) for feature in schema.scored}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": scored | {name: ignored for name in unscored if name not in scored},
        "required": list(scored),
        "additionalProperties": False,
    }


def _field_schema(feature: Feature) -> JsonObject:
    types = {"numeric": ["number"], "flag": ["boolean", "integer", "string"]}
    allowed = types.get(feature.kind, ["string", "number", "boolean"])
    field: JsonObject = {"type": allowed + ["null"] * (not feature.required)}
    field["x-kind"] = feature.kind
    if feature.levels:
        field["examples"] = list(feature.levels)
    limits = {"minimum": feature.min, "maximum": feature.max}
    bounds = {word: limit for word, limit in limits.items() if limit is not None}
    if feature.special:
        field["x-special"] = list(feature.special)
        bounds = bounds and {"anyOf": [bounds, {"enum": list(feature.special)}]}  # type: ignore[dict-item]
    return field | bounds
