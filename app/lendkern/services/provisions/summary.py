"""What a valuation is asked for, and the totals and assumptions that it reports."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from lendkern.data.schema import WarningMessage
from lendkern.datasets.running_loans import LoanFileOptions
from lendkern.economics.provisions import (
    STAGE_2_AFTER_DAYS,
    STAGE_3_AFTER_DAYS,
    ProvisionRules,
    Scenario,
)
from lendkern.model.model import Model
from lendkern.validation.html.report_page import page_template


class ProvisionOptions(ProvisionRules, LoanFileOptions):
    """The day of a valuation, the lender's rules, and how to read the file."""


class ProvisionTotals(BaseModel):
    label: str
    loans: int
    balance: float
    ecl_12m: float
    ecl_lifetime: float
    provision: float
    coverage: float | None = Field(description="The provision as a share of the balance.")


class ScenarioTotal(Scenario):
    provision: float = Field(description="If this scenario had all the weight.")


class ProvisionSummary(BaseModel):
    """A valuation. The same model file, policy, file and options give the same figures again."""

    model: str
    version: int
    model_digest: str
    policy_version: int = Field(description="It gives the grades, and no figure depends on it.")
    software: str
    file_name: str | None
    file_digest: str = Field(description="The SHA-256 of the file of loans.")
    options: ProvisionOptions
    rows: int = Field(description="Each is in `total`, or counted in `not_valued`.")
    not_valued: dict[str, int] = Field(description="By status: repaid, written_off or excluded.")
    total: ProvisionTotals
    by_stage: list[ProvisionTotals]
    by_grade: list[ProvisionTotals] = Field(description="By the `pd` at application.")
    by_vintage: list[ProvisionTotals]
    scenarios: list[ScenarioTotal]
    assumptions: list[str]
    warnings: list[WarningMessage]


def assumptions(model: Model, options: ProvisionOptions) -> Iterator[str]:
    """Say in sentences what a valuation's figures rest on."""
    money = model.report.money
    assert money is not None
    yield "Every loan is an instalment loan with level monthly payments and a fixed rate."
    yield (
        "The chance of default is the model's for the values at application, given that the loan "
        "is still open at its age. It knows nothing of the loan's conduct since, nor of links."
    )
    source = "as given in training"
    if money.defaults is not None:
        source = f"as on {money.defaults:,} past defaults"
    yield f"A default loses {money.lgd:.1%} of its balance, {source}."
    yield (
        f"Stage 2 starts after {STAGE_2_AFTER_DAYS} days past due and stage 3 after "
        f"{STAGE_3_AFTER_DAYS}, unless the file gives a later stage. In stage 3 default is certain."
    )
    yield {
        "staged": "The provision is the next 12 months' loss in stage 1, and else the lifetime's.",
        "lifetime": "The provision is the lifetime loss in every stage.",
    }[options.basis]
    yield (
        "Losses are discounted monthly at each loan's own rate, from the month of default."
        if options.discount
        else "Losses are not discounted."
    )
    for band in sorted(options.arrears, key=lambda band: band.from_days):
        yield (
            f"From {band.from_days} days past due, the chance of default within 12 months is at "
            f"least {band.pd:.1%}."
        )


def summary_page(summary: ProvisionSummary) -> str:
    """Render a valuation's summary as a self-contained HTML page."""
    return page_template("provision.html").render(summary=summary)
