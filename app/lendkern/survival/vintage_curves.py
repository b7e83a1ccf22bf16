"""Cumulative default curves by month of decision, from dated outcomes (Kaplan and Meier)."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from pydantic import BaseModel, Field

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.loan_times import UNKNOWN_LIFE, Days, LoanTimes
from lendkern.data.schema import WarningMessage
from lendkern.metrics.intervals import wilson_interval
from lendkern.survival.reported import LEEWAY_DAYS

MANY_LEFT_OUT = 0.1


class CurvePoint(BaseModel):
    """A vintage's cumulative default rate at one age."""

    months: int = Field(description="Calendar months since each loan's decision.")
    observed: int = Field(description="Loans that are known not to have defaulted by that age.")
    defaults: int = Field(description="Up to that age.")
    default_rate: float = Field(description="Cumulative, with loans censored where last seen.")
    interval: tuple[float, float] = Field(description="95%.")
    expected: float | None = Field(
        None, description="A timed version's mean chance of default by that age."
    )


class VintageCurve(BaseModel):
    """The cumulative default curve of the loans that were decided in one month."""

    month: str = Field(description="Of the decision, in UTC.", examples=["2030-01"])
    loans: int = Field(description="Those with a dated outcome, of which the curve is made.")
    defaults: int = Field(description="Among `loans`, at any age.")
    undated: int = Field(description="Left out: outcomes without a date.")
    undated_defaults: int
    misdated: int = Field(description="Left out: outcomes dated before their decision.")
    without_outcome: int = Field(description="Left out: the policy's approvals that have none.")
    expected: float | None = Field(description="The mean `pd` of `loans`.")
    at_window: CurvePoint | None = Field(
        description="To hold against `expected`. Null until the curve reaches `window_months`."
    )
    curve: list[CurvePoint] = Field(description="It ends where no good loan has been seen.")


def vintage_curve(
    decided: Days, dated: Days, bad: Bools, pd: Floats, without_outcome: int, window: int | None
) -> VintageCurve:
    """Build the default curve of one month's loans that have an outcome.

    `dated` is the day of each outcome, or NaT where it has none.
    """
    month, undated = decided[0].astype("datetime64[M]"), np.isnat(dated)
    is_usable = dated >= decided - np.timedelta64(LEEWAY_DAYS, "D")
    points = list(
        kaplan_meier(decided[is_usable], np.maximum(dated, decided)[is_usable], bad[is_usable])
    )
    return VintageCurve(
        month=str(month),
        loans=is_usable.sum(),
        defaults=bad[is_usable].sum(),
        undated=undated.sum(),
        undated_defaults=bad[undated].sum(),
        misdated=(~is_usable & ~undated).sum(),
        without_outcome=without_outcome,
        expected=pd[is_usable].mean() if is_usable.any() else None,
        at_window=next((point for point in points if point.months == window), None),
        curve=points,
    )


def kaplan_meier(decided: Days, dated: Days, bad: Bools) -> Iterator[CurvePoint]:
    """Estimate the cumulative default rate at each month of age, by Kaplan and Meier's method.

    Defaults are often reported sooner than good loans, and would then stand alone at the curve's
    end. So a default after the last day on which any loan was seen good is censored on that day.
    """
    if bad.all():
        return
    last_seen = dated[~bad].max()
    ages = (np.minimum(dated, last_seen) - decided).astype(np.int64)
    begun = ages >= 0
    ages, defaulted, good = ages[begun], (bad & (dated <= last_seen))[begun], ~bad[begun]
    size = ages[good].max() + 1
    # By day of age. Within `size` a good loan is always at risk, so nothing divides by zero.
    at_risk = np.bincount(ages)[::-1].cumsum()[::-1][:size]
    defaults = np.bincount(ages[defaulted], minlength=size)[:size]
    month = decided[0].astype("datetime64[M]")
    for months in count(1):
        end = (month + np.timedelta64(months, "M")).astype("datetime64[D]")
        days = int((end - month.astype("datetime64[D]")).astype(np.int64))
        if days >= size:
            return
        yield _curve_point(months, at_risk[: days + 1], defaults[: days + 1])


def incidence_curve(bad: Bools, times: LoanTimes) -> Iterator[CurvePoint]:
    """Estimate the cumulative incidence of default by month, with repayment as a competing end.

    A repaid loan stays in the count, as one that cannot default, up to the age that it would have
    had (Fine and Gray's risk set). Many undated defaults allow no curve; a few count at their age.
    """
    is_undated = bad & (times.life == UNKNOWN_LIFE)
    if bad.all() or is_undated.sum() > MANY_LEFT_OUT * bad.sum():
        return
    exits = np.where(bad & ~is_undated, times.life, times.age)
    at_risk = np.bincount(exits)[::-1].cumsum()[::-1]
    defaults = np.bincount(exits[bad], minlength=len(at_risk))
    for months in range(1, times.age[~bad].max() + 1):
        yield _curve_point(months, at_risk[: months + 1], defaults[: months + 1])


def _curve_point(months: int, at_risk: Ints, defaults: Ints) -> CurvePoint:
    """Compute the cumulative default rate and its interval, from the counts up to one age.

    The interval is Wilson's, for the number of uncensored loans that would give Greenwood's
    variance. That variance cannot see loans that were censored after the latest default, so for the
    upper end the number shrinks in proportion to them.
    """
    survivors = at_risk - defaults
    rate = 1 - float(np.prod(survivors / at_risk))
    if defaults.any():
        effective_size = rate / (1 - rate) / float(np.sum(defaults / at_risk / survivors))
        reduced_size = effective_size * survivors[-1] / survivors[np.flatnonzero(defaults)[-1]]
    else:
        effective_size = reduced_size = float(survivors[-1])
    return CurvePoint(
        months=months,
        observed=survivors[-1],
        defaults=defaults.sum(),
        default_rate=rate,
        interval=(wilson_interval(rate, effective_size)[0], wilson_interval(rate, reduced_size)[1]),
    )


def vintage_warnings(
    vintages: Sequence[VintageCurve], timed: bool = False
) -> Iterator[WarningMessage]:
    """Warn of curves that leave out so many loans that they may mislead."""
    drawn = [vintage for vintage in vintages if vintage.curve]
    lacking = [v.month for v in vintages if v.loans and v.undated_defaults and not v.curve]
    if timed and lacking:
        message = (
            f"There is no curve for {_format_months(lacking)}, since many defaults have no date. "
            "Send them again with their dates."
        )
        yield WarningMessage(code="undated_outcomes", message=message)
    if months := [v.month for v in drawn if v.undated + v.misdated > MANY_LEFT_OUT * v.loans]:
        message = (
            f"The curves of {_format_months(months)} leave out many outcomes that have no date, "
            "or one before the decision. They are too high if those are mostly good loans, and "
            "too low if they are mostly defaults. Send them again with their dates."
        )
        yield WarningMessage(code="undated_outcomes", message=message)
    if months := [v.month for v in drawn if v.without_outcome > v.loans]:
        message = (
            f"The curves of {_format_months(months)} rest on fewer loans than there are approvals "
            "without an outcome. They are too high if good loans go unreported."
        )
        yield WarningMessage(code="unreported_loans", message=message)


def _format_months(months: list[str]) -> str:
    more = f" and {len(months) - 3} more" if len(months) > 3 else ""
    return ", ".join(months[:3]) + more
