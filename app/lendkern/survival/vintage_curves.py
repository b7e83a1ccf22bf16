"""Cumulative default curves by month of decision, from dated outcomes (Kaplan and Meier)."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.schema import WarningMessage
from lendkern.metrics.intervals import wilson_interval

Days = NDArray[np.datetime64]

LEEWAY_DAYS = 1  # the lender's day and the day in UTC may differ
MANY_LEFT_OUT = 0.1


class CurvePoint(BaseModel):
    months: int = Field(description="Calendar months since each loan's decision.")
    observed: int = Field(description="Loans that are known to have been still good at that age.")
    defaults: int = Field(description="Up to that age.")
    default_rate: float = Field(description="Cumulative, with loans censored where last seen.")
    interval: tuple[float, float] = Field(description="95%.")


class VintageCurve(BaseModel):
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
    """For one month's loans that have an outcome. `dated` is NaT where that has no date."""
    month, undated = decided[0].astype("datetime64[M]"), np.isnat(dated)
    kept = dated >= decided - np.timedelta64(LEEWAY_DAYS, "D")
    points = list(kaplan_meier(decided[kept], np.maximum(dated, decided)[kept], bad[kept]))
    return VintageCurve(
        month=str(month),
        loans=kept.sum(),
        defaults=bad[kept].sum(),
        undated=undated.sum(),
        undated_defaults=bad[undated].sum(),
        misdated=(~kept & ~undated).sum(),
        without_outcome=without_outcome,
        expected=pd[kept].mean() if kept.any() else None,
        at_window=next((point for point in points if point.months == window), None),
        curve=points,
    )


def kaplan_meier(decided: Days, dated: Days, bad: Bools) -> Iterator[CurvePoint]:
    """Defaults are often reported sooner than good loans, and would then stand alone at the
    curve's end. So one after the last day on which any loan was seen good is censored on that day.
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
        yield _point(months, at_risk[: days + 1], defaults[: days + 1])


def _point(months: int, at_risk: Ints, defaults: Ints) -> CurvePoint:
    """Wilson's interval, for as many loans as would have Greenwood's variance with no censoring.

    That variance cannot see loans that left after the latest default, so the upper end shrinks
    the number in proportion to them.
    """
    left = at_risk - defaults
    rate = 1 - float(np.prod(left / at_risk))
    if defaults.any():
        worth = rate / (1 - rate) / float(np.sum(defaults / at_risk / left))
        fewer = worth * left[-1] / left[np.flatnonzero(defaults)[-1]]
    else:
        worth = fewer = float(left[-1])
    return CurvePoint(
        months=months,
        observed=left[-1],
        defaults=defaults.sum(),
        default_rate=rate,
        interval=(wilson_interval(rate, worth)[0], wilson_interval(rate, fewer)[1]),
    )


def vintage_warnings(vintages: Sequence[VintageCurve]) -> Iterator[WarningMessage]:
    """Of curves that leave out so many loans that they may mislead."""
    drawn = [own for own in vintages if own.curve]
    if months := [v.month for v in drawn if v.undated + v.misdated > MANY_LEFT_OUT * v.loans]:
        message = (
            f"The curves of {_listed(months)} leave out many outcomes that have no date, or one "
            "before the decision. They are too high if those are mostly good loans, and too low "
            "if they are mostly defaults. Send them again with their dates."
        )
        yield WarningMessage(code="undated_outcomes", message=message)
    if months := [v.month for v in drawn if v.without_outcome > v.loans]:
        message = (
            f"The curves of {_listed(months)} rest on fewer loans than there are approvals "
            "without an outcome. They are too high if good loans go unreported."
        )
        yield WarningMessage(code="unreported_loans", message=message)


def _listed(months: list[str]) -> str:
    more = f" and {len(months) - 3} more" if len(months) > 3 else ""
    return ", ".join(months[:3]) + more
