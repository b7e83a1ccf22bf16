"""The parts of a validation report that say over what period `pd` holds, and how well."""

from typing import Literal, Self

from pydantic import Field

from lendkern.data.spec import Spec
from lendkern.json_types import FrozenModel


class Horizon(FrozenModel):
    """The period over which `pd` is a probability of default."""

    basis: Literal["term", "window", "as_labelled"] = Field(
        "as_labelled",
        description="`term`: the loan's life. `window`: its first `months`. `as_labelled`: "
        "whatever period the outcome column stands for.",
    )
    months: int | None = None

    @classmethod
    def of(cls, spec: Spec) -> Self:
        if not spec.is_timed:
            return cls()
        return cls(basis="window" if spec.window_months else "term", months=spec.window_months)

    def in_words(self) -> str:
        """Complete the sentence "pd is the probability of …"."""
        if self.basis == "window":
            return f"default within {self.months} month{'s' * (self.months != 1)}"
        if self.basis == "term":
            return "default over the loan's whole life"
        return "default as the outcome column defines it"


class HorizonFigures(FrozenModel):
    """How well the chance of default by one age is predicted, weighted for censoring."""

    months: int
    out_of_time: bool = Field(description="Otherwise the loans were held out across all dates.")
    loans: int = Field(description="The held-out loans that have reached this age, or would have.")
    defaults: int
    auc: float
    brier: float
    predicted: float = Field(description="The mean chance of default by this age.")
    observed: float


class CurveComparison(FrozenModel):
    """A group of held-out loans: the chance of default by the end of months 1, 2, ..."""

    label: str
    loans: int
    defaults: int
    predicted: list[float] = Field(
        description="Each month's rise is the mean of the loans that are old enough for it."
    )
    observed: list[float] = Field(description="By Aalen-Johansen, while enough loans are that old.")
    extrapolated_from: int | None = Field(
        description="The first month of `predicted` that lies beyond the book's history."
    )


class TimeToDefault(FrozenModel):
    """What a timed model's report adds."""

    running: int
    repaid: int
    timing: Literal["recorded", "inferred"] = Field(
        description="`inferred`: the book has no `end`, so the vintages' ages stand in for it."
    )
    supported_months: int | None = Field(
        description="The longest horizon, where the book is too young for a lifetime figure."
    )
    ranked_at: int | None = Field(
        description="The report's AUC, Gini, KS, Brier score and ROC curve are those of default "
        "within so many months, weighted for censoring. Null if too few held-out loans are that "
        "old; they are then estimates at the horizon of `pd`."
    )
    horizons: list[HorizonFigures]
    by_term: list[CurveComparison]
    by_risk: list[CurveComparison] = Field(description="By fifths of `pd`, the safest first.")
    by_vintage: list[CurveComparison]
