"""The table of a decision's output fields.

The reply, the V2 outputs, the columns of CSV and Parquet files, the export of the record and
erasure all derive from `Assessment`. To add a field, list it there and compute it in assess.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_origin

from pydantic import BaseModel, Field
from pydantic_core import to_json

from lendkern.data.schema import WarningMessage
from lendkern.decisioning.policy import Verdict
from lendkern.decisioning.strategy import Strategy
from lendkern.json_types import JsonObject


@dataclass(frozen=True)
class Output:
    """How a field appears in tables and in V2. A field without this is given in JSON alone."""

    as_text: Callable[[Any], str] | None = None  # for its cell, unless it is a number
    only_if: Callable[[Strategy], bool] | None = None  # the models and policies that have it
    on_request: bool = False

    def cells(self, values: list[Any]) -> list[Any]:
        """Turn the field's values into a table's cells. An empty value gives an empty cell."""
        if (as_text := self.as_text) is None:
            return values
        return [as_text(value) if value else None for value in values]


PERSONAL = "personal"  # marks a field that tells of the applicant's values, which erasure empties


def joined(field: str) -> Callable[[list[Any]], str]:
    """Make a function that lists one field of several records in a cell."""
    return lambda records: "; ".join([dict(record)[field] for record in records])


def _json_text(value: Any) -> str:
    return to_json(value).decode()


def _has_strategy(strategy: Strategy) -> bool:
    return strategy.policy.has_strategy


def _is_timed(strategy: Strategy) -> bool:
    return strategy.model.term_structure is not None


class Reason(BaseModel):
    code: str
    feature: str | None
    text: str
    points: float


class Assessment(BaseModel):
    """What a model and a policy say of one applicant."""

    decision: Annotated[Verdict, Output(str)]
    pd: Annotated[float, Output()] = Field(
        description="The calibrated probability of default, over the version's `horizon`."
    )
    score: Annotated[float, Output()]
    margin: float = Field(description="The SVM's value, positive for good.")
    base_score: float
    contributions: Annotated[dict[str, float], PERSONAL] = Field(
        description="Points a column; with `base_score` they add up to `score`."
    )
    reasons: Annotated[list[Reason], Output(joined("text")), PERSONAL]
    warnings: Annotated[list[WarningMessage], Output(joined("message")), PERSONAL]
    rules: Annotated[list[str], Output("; ".join, _has_strategy), PERSONAL] = Field(
        [], description="The codes of the policy's rules that fired."
    )
    segment: Annotated[str | None, Output(str, _has_strategy), PERSONAL] = Field(
        None, description="The segment whose cut-offs applied."
    )
    grade: Annotated[str | None, Output(str, _has_strategy)] = None
    terms: Annotated[JsonObject | None, Output(_json_text, _has_strategy)] = Field(
        None, description="The grade's."
    )
    pd_12m: Annotated[float | None, Output(None, _is_timed)] = Field(
        None, description="A timed model's chance of default within twelve months."
    )
    pd_lifetime: Annotated[float | None, Output(None, _is_timed)] = Field(
        None, description="The same over the loan's life; null if the book was too young for it."
    )
    pd_curve: Annotated[list[float], Output(_json_text, _is_timed, on_request=True), PERSONAL] = (
        Field([], description="With `curve`: the chance of default by the end of months 1, 2, ...")
    )


FIELD_NAMES = tuple(Assessment.model_fields)
OUTPUTS = {
    name: mark
    for name, field in Assessment.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Output)
}
TIMED_OUTPUTS = tuple(name for name, output in OUTPUTS.items() if output.only_if is _is_timed)
# Each personal field, and the empty value that erasure leaves in it.
ERASED_FIELDS: JsonObject = {
    name: kind() if (kind := get_origin(field.annotation)) in (list, dict) else None
    for name, field in Assessment.model_fields.items()
    if PERSONAL in field.metadata
}


def outputs_under(strategy: Strategy, requested: bool = False) -> list[str]:
    """List a model's and a policy's outputs; with `requested`, also those given on request."""
    return [
        name
        for name, output in OUTPUTS.items()
        if (output.only_if is None or output.only_if(strategy)) and requested >= output.on_request
    ]
