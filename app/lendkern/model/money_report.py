"""The parts of a validation report that are in money."""

from pydantic import Field

from lendkern.json_types import FrozenModel


class MoneyFigures(FrozenModel):
    """Sums over a group of loans at their own rates.

    `predicted` and `realised` figures run to each loan's present age, and `expected` ones to its
    end. Realised interest is the schedule's, for the months in which a loan paid.
    """

    label: str
    loans: int
    amount: float
    predicted_loss: float
    realised_loss: float
    defaults_without_loss: int = Field(
        description="Defaults whose loss is not known. They count at `lgd` of their balance."
    )
    predicted_interest: float
    realised_interest: float
    expected_loss: float
    expected_interest: float
    expected_profit: float = Field(description="After the policy's funding and cost, if any.")


class ProfitAtCutoff(MoneyFigures):
    """The loans whose `pd` is below a cut-off."""

    pd: float
    approval_rate: float


class LossRate(FrozenModel):
    """The loss given default, and what it rests on."""

    lgd: float = Field(description="The share of the scheduled balance at default that is lost.")
    defaults: int | None = Field(None, description="It was learned from these; null if given.")
    recovery_months: int = Field(
        0, description="Defaults more recent than this are left out, as still being recovered."
    )
    recent_lgd: float | None = Field(None, description="That of the defaults which are left out.")


class MoneyReport(LossRate):
    """Loss, interest and profit, on loans held out across all dates."""

    has_rates: bool = Field(description="Without `loan.rate`, interest and profit are not known.")
    total: MoneyFigures
    by_vintage: list[MoneyFigures]
    by_grade: list[MoneyFigures] = Field(
        description="By the policy's grades, or else by fifths of `pd`; the safest first."
    )
    cutoffs: list[ProfitAtCutoff]
