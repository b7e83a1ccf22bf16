"""From a probability of default to a decision."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lendkern.json_types import JsonObject
from lendkern.model.report import Report
from lendkern.model.spec import ColumnName, Shape

Verdict = Literal["approve", "refer", "decline"]
# How a policy decided before it had these fields. Its decisions are replayed that way.
_AS_RELEASED = {
    "strict_warnings": False,
    "ignore_constant_columns": False,
    "strict_reasons": False,
    "min_reason_points": 0,
}


class MergedReason(Shape):
    """One reason in place of several columns' own. Its points are their sum."""

    code: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    columns: list[ColumnName] = Field(min_length=1, max_length=2000)
    text: str = Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")


class Policy(Shape):
    """Without cut-offs, they follow the book that the scoring version was trained on."""

    approve_below: float | None = Field(None, ge=0, le=1)
    decline_from: float | None = Field(None, ge=0, le=1)
    refer_on_warning: bool = True
    strict_warnings: bool = True
    ignore_constant_columns: bool = True
    exempt_columns: list[str] = Field(default_factory=list)
    strict_reasons: bool = True
    min_reason_points: float = Field(1, ge=0)
    merged_reasons: list[MergedReason] = Field(default_factory=list)
    wording: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def stored(cls, rules: JsonObject) -> Self:
        return cls.model_validate(_AS_RELEASED | rules)

    @model_validator(mode="after")
    def _cutoffs_are_ordered(self) -> Self:
        if (self.approve_below is None) != (self.decline_from is None):
            raise ValueError("approve_below and decline_from go together")
        if (self.approve_below or 0) > (self.decline_from or 0):
            raise ValueError(
                f"approve_below ({self.approve_below:.4g}) is above "
                f"decline_from ({self.decline_from:.4g})"
            )
        return self

    def cutoffs(self, default_rate: float) -> tuple[float, float]:
        """By default: approve below the book's default rate, and decline from twice its odds."""
        if self.approve_below is None or self.decline_from is None:
            return default_rate, 2 * default_rate / (1 + default_rate)
        return self.approve_below, self.decline_from


def cutoff_for_approval_rate(report: Report, rate: float) -> float:
    """The cut-off that came nearest to this approval rate on the validation rows."""
    return min(report.cutoffs, key=lambda cutoff: abs(cutoff.approval_rate - rate)).pd


def cutoff_from_costs(loss: float, gain: float) -> float:
    """The `pd` at which a loan breaks even: pd·loss = (1 − pd)·gain."""
    return gain / (gain + loss)
