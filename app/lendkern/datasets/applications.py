"""Tables of applicants and of outcomes, as the requests that JSON would have brought."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lendkern.errors import Fault, InvalidInput, excerpt
from lendkern.json_types import JsonObject
from lendkern.model.applicant import FieldReader
from lendkern.model.arrays import Floats
from lendkern.model.schema import Schema
from lendkern.model.spec import Spec
from lendkern.model.values import name_key
from lendkern.tables.columns import Distinct, NumberReader
from lendkern.tables.table import Table

_LABELS = ("application_id", "customer_id")


@dataclass(frozen=True, slots=True)
class FileRow:
    line: int
    request: JsonObject  # as a caller would send it, and as yet unchecked
    faults: list[Fault]  # if there are any, the request must not be scored


def applications_from_table(
    table: Table, schema: Schema, spec: Spec, decimal: str | None = None
) -> Iterator[FileRow]:
    """One score request a row. Wrong columns refuse the whole file."""
    entries, faults = applicant_columns(table, schema, decimal)
    sources = {
        "application_id": table.find("application_id"),
        "customer_id": table.find("customer_id") or (spec.id and table.find(spec.id)),
    }
    labels = {label: Distinct.of(table.columns[own]).ids() for label, own in sources.items() if own}

    def request(row: int) -> JsonObject:
        applicant = {name: values[row] for name, values in entries.items()}
        return {label: ids[row] for label, ids in labels.items()} | {"applicant": applicant}

    lines = enumerate(table.lines.tolist())
    return (FileRow(line, request(row), faults.get(line, [])) for row, line in lines)


def applicant_columns(
    table: Table, schema: Schema, decimal: str | None
) -> tuple[dict[str, list[Any]], dict[int, list[Fault]]]:
    """JSON values under the model's own names, and by line the cells that have none."""
    features = {name_key(feature.name): feature for feature in schema.features}
    accepted = features.keys() | set(map(name_key, [*schema.role_columns, *_LABELS]))
    wrong = [
        Fault(f.name, "the column is missing") for f in schema.scored if not table.find(f.name)
    ]
    unknown = [own for own in table.columns if name_key(own) not in accepted]
    wrong += [Fault(excerpt(own), "the model has no such column") for own in unknown]
    if wrong:
        raise InvalidInput.of("invalid_columns", wrong)
    numbers = NumberReader(table, decimal)
    faults = {line: [Fault(None, why, line)] for line, why in table.broken.items()}
    entries = {}
    for own, column in table.columns.items():
        feature = features.get(name_key(own))
        if feature is not None and feature.kind == "numeric":
            values, unread = numbers.read(own)
            entries[feature.name] = np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
            for row in np.flatnonzero(unread).tolist():
                line, why = int(table.lines[row]), f"{excerpt(column[row], 40)!r} is not a number"
                faults.setdefault(line, []).append(Fault(feature.name, why, line))
        elif feature is not None:
            entries[feature.name] = Distinct.of(column).map(lambda text: text or None).tolist()
    return entries, faults


def outcomes_from_table(table: Table) -> list[JsonObject]:
    """`decision_id` or `application_id`, and `bad`. Rows whose `bad` is empty are not yet known."""
    own = table.require("bad", "file")
    sources = {label: table.find(label) for label in ("decision_id", "application_id")}
    if not any(sources.values()):
        table.require("decision_id", "file")
    table.require_whole()
    bad, unread = Distinct.of(table.columns[own]).flags()
    table.refuse("not_a_flag", own, unread, "{} is neither true nor false")
    ids = {label: Distinct.of(table.columns[name]).ids() for label, name in sources.items() if name}
    outcomes = []
    for row in np.flatnonzero(~np.isnan(bad)).tolist():
        label = next((label for label in ids if ids[label][row] is not None), None)
        if label is None:
            raise InvalidInput.of(
                "invalid_request", [Fault(None, "has no id", int(table.lines[row]))]
            )
        outcomes.append({label: ids[label][row], "bad": bool(bad[row])})
    return outcomes


def feature_matrix(table: Table, schema: Schema) -> Floats:
    """The rows that the service would make of the same values, a column at a time."""
    numbers = NumberReader(table, None)
    X = np.empty((len(table), len(schema.scored)))
    for column, feature in enumerate(schema.scored):
        own, reader = table.require(feature.name, "X"), FieldReader(feature)
        try:
            if feature.kind != "numeric":
                X[:, column] = Distinct.of(table.columns[own]).map(reader.read)
                continue
            X[:, column], unread = numbers.read(own)
            table.refuse("not_a_number", own, unread, "{} is not a finite number")
            if feature.required or (feature.min, feature.max) != (None, None):
                for value in np.unique(X[:, column]).tolist():
                    reader.read(value)
        except InvalidInput:
            raise
        except ValueError as error:
            raise InvalidInput("invalid_applicant", f"{own}: {error}") from error
    return X
