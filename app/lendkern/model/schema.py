"""The columns of a model, and how their values stand in a feature matrix.

A feature matrix `X` is float64, one row a customer and one column for each of `Schema.scored`:

    numeric       the number, special codes included as they are
    categorical   the index into `Feature.levels`, or UNSEEN
    flag          0 or 1

NaN means "not supplied" in every kind.
"""

from datetime import date
from functools import cached_property
from typing import Literal

from pydantic import Field

from lendkern.model.spec import FeatureSpec, Kind, Shape

UNSEEN = -1.0
LINKS = "links"  # the name of the links' contribution
_GRAVEST = (
    *("mostly_bad", "outcome_not_found", "blank_outcomes", "several_outcomes", "immature_outcomes"),
    *("too_small_to_validate", "no_better_than_chance", "possible_leak", "repeated_rows"),
    "latest_rate_differs",
)
SCORED_KINDS = ("numeric", "categorical", "flag")


class Notice(Shape):
    """A warning that goes with a version or a decision."""

    code: str
    feature: str | None = None
    message: str


def by_gravity(warning: Notice) -> int:
    """A sort key that puts first the warnings which mean that a model's figures are wrong."""
    return _GRAVEST.index(warning.code) if warning.code in _GRAVEST else len(_GRAVEST)


class Reading(Shape):
    """How a table was read, and what was left out."""

    format: str = "rows"
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header_row: int | None = Field(None, description="The header's line; 0 where there is none.")
    decimal: str | None = Field(None, description="The decimal mark, where the table shows one.")
    as_of: date | None = Field(None, description="The day on which loans' ages were taken.")
    skipped: dict[str, int] = Field({}, description="Rows left out, counted by cause.")


class OutcomeCount(Shape):
    """How one value of the outcome column was counted."""

    value: str | None = Field(description="Null for a blank.")
    rows: int
    counted_as: Literal["bad", "good", "excluded"]


class Feature(FeatureSpec):
    """A column as training found it."""

    name: str
    kind: Kind
    inferred: bool = Field(False, description="The kind was inferred, not declared.")
    levels: tuple[str, ...] = Field((), description="The categories seen in training.")
    low: float | None = Field(None, description="The least number seen in training.")
    high: float | None = Field(None, description="The greatest number seen in training.")


class Schema(Shape):
    features: tuple[Feature, ...]
    role_columns: tuple[str, ...] = Field(
        (), description="The outcome, id, weight and date columns, as the file spells them."
    )

    @cached_property
    def scored(self) -> tuple[Feature, ...]:
        """The d columns of X, in order."""
        return tuple(feature for feature in self.features if feature.kind in SCORED_KINDS)

    @cached_property
    def place(self) -> dict[str, int]:
        """Each scored column's place in `X`."""
        return {feature.name: column for column, feature in enumerate(self.scored)}
