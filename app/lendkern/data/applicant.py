"""An applicant's fields, checked and turned into a row of the feature matrix."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from lendkern import values
from lendkern.data.field_reader import FieldReader
from lendkern.data.fields import Fields, sent_in
from lendkern.data.schema import Feature, Schema
from lendkern.errors import FieldError, InvalidInputError, excerpt
from lendkern.json_types import JsonObject

_DERIVED = "is derived from other fields, so leave it out"


class ApplicantReader:
    def __init__(self, schema: Schema, max_value_length: int, decimal: str | None = None) -> None:
        """`decimal` is the training file's mark; after a comma, the text "1.234" is ambiguous."""
        self._schema, self._decimal, self._longest = schema, decimal, max_value_length
        # Places beyond X's columns are those of the unscored fields that something reads.
        self._fields = [
            FieldReader(feature, decimal) for feature in schema.readable_fields.values()
        ]
        places = {name: place for place, name in enumerate(schema.readable_fields)}
        self._needed = {places[name] for name in schema.needed_fields}
        unscored = [*schema.role_columns, *(feature.name for feature in schema.features)]
        self._places = dict.fromkeys(unscored, -1) | places
        for name in schema.derived:
            del self._places[name]
        self._places_by_key = {values.name_key(name): n for name, n in self._places.items()}

    def knows(self, name: str) -> bool:
        """Whether `read` accepts a field of this name, scored or not."""
        return values.name_key(name[: self._longest]) in self._places_by_key

    def read(self, applicant: Mapping[str, Any]) -> list[float]:
        """One row of X, (d,)."""
        row = self.read_sent(applicant)
        if not self._schema.derived:
            return row
        fields = Fields(self._schema, np.array([row]), sent_in([applicant]), self._decimal)
        fields.derive()
        return list(fields.X[0].tolist())

    def read_sent(self, applicant: Mapping[str, Any]) -> list[float]:
        """The same, with the derived columns left empty."""
        row = [math.nan] * len(self._fields)
        given: set[int] = set()
        faults = []
        for name, value in applicant.items():
            place = self._places.get(name)
            if place is not None and place >= 0 and place not in given:
                # Nearly every value is an ordinary number, or a category as training spelt it.
                field, kind = self._fields[place], type(value)
                if kind is str and value in field.spellings and len(value) <= self._longest:
                    row[place] = field.spellings[value]
                    given.add(place)
                    continue
                if (kind is float or kind is int) and field.is_free and -1e300 < value < 1e300:
                    row[place] = float(value)
                    given.add(place)
                    continue
            if place is None:
                place = self._places_by_key.get(values.name_key(name[: self._longest]))
            try:
                if place is None:
                    is_derived = values.name_key(name) in map(values.name_key, self._schema.derived)
                    raise ValueError(_DERIVED if is_derived else "the model has no such field")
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
                faults.append(FieldError(excerpt(name), str(error)))
        if not given >= self._needed:
            absent = (self._fields[place] for place in sorted(self._needed - given))
            faults += [
                FieldError(f.feature.name, "is missing; send null if not supplied") for f in absent
            ]
        if faults:
            raise InvalidInputError.of("invalid_applicant", faults)
        return row[: len(self._schema.scored)]


def applicant_json_schema(schema: Schema) -> JsonObject:
    """The JSON Schema of what `ApplicantReader.read` accepts."""
    unscored = [*(feature.name for feature in schema.features), *schema.role_columns]
    ignored = {"description": "Accepted, and not scored."}
    read = {feature.name: _field_schema(feature) for feature in schema.sent_fields}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": read
        | {name: ignored for name in unscored if name not in schema.readable_fields},
        "required": list(schema.needed_fields),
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
