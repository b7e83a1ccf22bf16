"""From a probability of default to a decision."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lendkern.model.report import Report
from lendkern.model.schema import UNKNOWN_LINK, Notice
from lendkern.model.spec import Shape

Verdict = Literal["approve", "refer", "decline"]


class Policy(Shape):
    """Without cut-offs, they follow the book that the scoring version was trained on."""

    approve_below: float | None = Field(None, ge=0, le=1)
    decline_from: float | None = Field(None, ge=0, le=1)
    refer_on_warning: bool = True
    wording: dict[str, str] = Field(default_factory=dict)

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

    def referring(self, warnings: list[Notice]) -> list[Notice]:
        """The warnings that turn an approval into a referral."""
        return [w for w in warnings if self.refer_on_warning and w.code != UNKNOWN_LINK]


def cutoff_for_approval_rate(report: Report, rate: float) -> float:
    """The cut-off that came nearest to this approval rate on the validation rows."""
    return min(report.cutoffs, key=lambda cutoff: abs(cutoff.approval_rate - rate)).pd


def cutoff_from_costs(loss: float, gain: float) -> float:
    """The `pd` at which a loan breaks even: pd·loss = (1 − pd)·gain."""
    return gain / (gain + loss)
