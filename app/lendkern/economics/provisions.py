"""Provisions: the stage and the expected credit loss of loans that are still running."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from lendkern.arrays import Floats, Ints, chunks
from lendkern.economics.cash_flows import CHUNK_LOANS, LoanCurves
from lendkern.economics.schedule import balance_share, monthly_growth, payments_before_default
from lendkern.json_types import FrozenModel

STAGE_2_AFTER_DAYS, STAGE_3_AFTER_DAYS = 30, 90
DAYS_A_MONTH = 30


class Scenario(FrozenModel):
    name: str = Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]+$")
    weight: float = Field(ge=0, le=1)
    odds: float = Field(1, ge=1e-3, le=1e3, description="Multiplies the odds of default.")


class ArrearsBand(FrozenModel):
    from_days: int = Field(ge=1, le=100_000)
    pd: float = Field(ge=0, le=1, description="The least chance of default of a loan that late.")


class ProvisionRules(FrozenModel):
    """How expected losses become a provision."""

    basis: Literal["staged", "lifetime"] = Field(
        "staged", description="`staged`: 12 months' loss in stage 1, and lifetime otherwise."
    )
    discount: bool = Field(True, description="At each loan's own rate.")
    scenarios: list[Scenario] = Field([Scenario(name="base", weight=1)], max_length=20)
    arrears: list[ArrearsBand] = Field(
        [], max_length=20, description="Needed if any loan is 31 to 90 days late."
    )

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        total = sum(scenario.weight for scenario in self.scenarios)
        if not math.isclose(total, 1, abs_tol=1e-6):
            raise ValueError(f"the weights of the scenarios add up to {total:g}, not to 1 (100%)")
        if len({scenario.name for scenario in self.scenarios}) < len(self.scenarios):
            raise ValueError("two scenarios have one name")
        for band, later in pairwise(sorted(self.arrears, key=lambda band: band.from_days)):
            if later.from_days == band.from_days or later.pd < band.pd:
                raise ValueError("in arrears, each from_days stands once, and pd must not fall")
        return self

    def least_pd(self, days_past_due: Floats) -> Floats:
        """Look up each loan's least chance of default; NaN where no band covers it."""
        least = np.full(len(days_past_due), np.nan)
        for band in self.arrears:
            least = np.where(days_past_due >= band.from_days, np.fmax(least, band.pd), least)
        return least


@dataclass(frozen=True)
class RunningLoans:
    """Loans on the day of the valuation."""

    risk: Floats  # the log-odds of the `pd` at application
    term: Ints
    amount: Floats
    rate: Floats
    age: Ints
    days_past_due: Floats
    least_stage: Ints  # the lender's own
    balance: Floats | None  # without it, the schedule's

    def take(self, rows: slice) -> "RunningLoans":
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})


class Provisions(NamedTuple):
    """Each loan's figures, weighted over the scenarios."""

    stage: Ints
    balance: Floats
    ecl_12m: Floats
    ecl_lifetime: Floats
    provision: Floats
    by_scenario: Floats  # (scenarios, n): the provision under each


def stage_by_arrears(days_past_due: Floats) -> Ints:
    return np.asarray(
        1 + (days_past_due > STAGE_2_AFTER_DAYS) + (days_past_due > STAGE_3_AFTER_DAYS)
    )


def provide(curves: LoanCurves, loans: RunningLoans, rules: ProvisionRules) -> Provisions:
    """Stage each loan, and compute its losses given that it is still open at its age."""
    stage = np.maximum(stage_by_arrears(loans.days_past_due), loans.least_stage)
    balance, ecl = np.empty(len(stage)), np.empty((2, len(rules.scenarios), len(stage)))
    for part in chunks(len(stage), CHUNK_LOANS):
        balance[part], ecl[..., part] = _expected_losses(curves, loans.take(part), rules)
    ecl = np.minimum(np.where(stage == 3, curves.losses.lgd * balance, ecl), balance)
    by_scenario = np.where((stage == 1) & (rules.basis == "staged"), ecl[0], ecl[1])
    weights = np.array([[scenario.weight] for scenario in rules.scenarios])
    within_year, lifetime, provision = ((weights * loss).sum(0) for loss in (*ecl, by_scenario))
    return Provisions(stage, balance, within_year, lifetime, provision, by_scenario)


def _expected_losses(
    curves: LoanCurves, loans: RunningLoans, rules: ProvisionRules
) -> tuple[Floats, Floats]:
    """Return the balances, and the 12-month and lifetime losses, (2, scenarios, n)."""
    losses, rate, term = curves.losses, loans.rate, loans.term
    age = np.minimum(loans.age, term - 1)  # a loan past its term still owes its last payment
    rows = curves.structure.rows(term)
    ahead = np.arange(max((curves.structure.lengths[rows] - age).max(), 12) + 1)
    months = age[:, None] + ahead
    defaulted = curves.defaulted_by(loans.risk[:, None], rows[:, None], months)
    coming = defaulted[:, 1:] - defaulted[:, :1]
    to_be_repaid = (1 - defaulted[:, -1]) * (1 - losses.repaid[rows, age])
    is_open = np.maximum(coming[:, -1] + to_be_repaid, 1e-300)[:, None]

    missed = np.ceil(loans.days_past_due / DAYS_A_MONTH)
    paid = np.where(missed > 0, np.minimum(loans.age, term) - missed, age).clip(0)
    owed_now = balance_share(rate, term, paid)
    at_default = payments_before_default(months[:, 1:], term[:, None], losses.missed_payments)
    owed = balance_share(rate[:, None], term[:, None], at_default)
    if loans.balance is None:
        balance, exposure = loans.amount * owed_now, loans.amount[:, None] * owed
    else:  # a real balance holds the payments that were missed, so no exposure is greater
        balance = loans.balance
        exposure = balance[:, None] * np.minimum(owed / owed_now[:, None], 1)
    if rules.discount:
        exposure *= np.exp(-monthly_growth(rate)[:, None] * ahead[1:])

    least_pd = np.nan_to_num(rules.least_pd(loans.days_past_due))
    ecl = np.empty((2, len(rules.scenarios), len(age)))
    for index, scenario in enumerate(rules.scenarios):
        chance = scenario.odds * coming / (is_open + (scenario.odds - 1) * coming)
        lost = np.diff(chance, prepend=0) * exposure
        # A late loan defaults at once with the chance that lifts its next year to the least.
        at_once = (least_pd - chance[:, 11]).clip(0) / np.maximum(1 - chance[:, 11], 1e-12)
        within_year = lost[:, :12].sum(axis=1)
        by_curve = np.array([within_year, within_year + lost[:, 12:].sum(axis=1)])
        ecl[:, index] = losses.lgd * (at_once * balance + (1 - at_once) * by_curve)
    return balance, ecl
