"""Outcome maturity: whether loans have had time to default, and reported outcomes are unbiased."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
from numpy.typing import NDArray

from lendkern.arrays import Bools, Floats
from lendkern.data.schema import WarningMessage
from lendkern.survival.vintage_curves import Days

USUAL_WINDOW_MONTHS = 12  # where the spec gives none
MANY_YOUNG = 0.1
EXPECTED_DEFAULTS = 5  # with fewer, none at all may be luck
ENOUGH_DEFAULTS = 10  # with fewer and no good loan, reporting may have only just begun
_WAIT = "once it has had the time to default"


def last_mature_day(as_of: np.datetime64, window_months: int) -> np.datetime64:
    """Find the last day on which a loan can have begun and be mature at `as_of`.

    It is `window_months` calendar months earlier, or that month's last day if the month is shorter.
    """
    month = as_of.astype("datetime64[M]")
    earlier = month - np.timedelta64(window_months, "M")
    last = (earlier + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
    same = earlier.astype("datetime64[D]") + (as_of - month.astype("datetime64[D]"))
    return np.datetime64(min(same, last), "D")


def is_mature(dates: NDArray[np.datetime64], as_of: np.datetime64, window_months: int) -> Bools:
    """Tell which loans are at least `window_months` old. A loan with no date is not mature."""
    return np.asarray(dates <= last_mature_day(as_of, window_months))


def maturity_cutoff(
    now: datetime, window_months: int | None, last_seen: date | None = None
) -> datetime:
    """Find the moment from which decisions are too young to have a final outcome.

    Without `window_months`, the usual window applies. Loans age only up to `last_seen`, the latest
    day on which any was seen good.
    """
    as_of = min(now.date(), last_seen or date.max)
    last = last_mature_day(np.datetime64(as_of), window_months or USUAL_WINDOW_MONTHS)
    return datetime.combine(date.fromisoformat(str(last)) + timedelta(days=1), time(), UTC)


def count_censored_early(decided: Days, seen: Days, window_months: int | None) -> int:
    """Count the good loans that were last seen before their outcome window ended.

    `seen` is NaT where it is unknown. A month's leeway allows for monthly reporting.
    """
    if window_months is None:
        return 0
    return int(np.sum(seen - decided < np.timedelta64(int(30.4 * (window_months - 1)), "D")))


@dataclass(frozen=True)
class MaturityCheck:
    """Checks a lender's reported outcomes for immaturity and for one-sided reporting."""

    bad: Bools
    pd: Floats
    young: int  # how many of them are younger than the window, or than the usual one
    unreported: int  # approved decisions without an outcome
    window_months: int | None
    cut_short: int = 0  # good loans that were last seen before the window ended

    @property
    def is_one_sided(self) -> bool:
        """Whether only defaults or only good loans are reported, beyond what chance explains."""
        if self.bad.all():
            return len(self.bad) >= ENOUGH_DEFAULTS
        return not self.bad.any() and self.pd.sum() >= EXPECTED_DEFAULTS

    def warnings(self) -> list[WarningMessage]:
        """Return the `immature_outcomes` warning with its likeliest cause, or no warning."""
        cause = self._diagnose() if len(self.bad) else None
        return [] if cause is None else [WarningMessage(code="immature_outcomes", message=cause)]

    def _diagnose(self) -> str | None:
        count, actual, predicted = len(self.bad), self.bad.mean(), self.pd.mean()
        rates = f"{actual:.1%} defaulted, where {predicted:.1%} were expected"
        z = (self.bad.sum() - self.pd.sum()) / math.sqrt(self.pd @ (1 - self.pd) + 1e-9)
        if self.bad.all():
            return (
                f"Every reported outcome ({count:,}) is a default, so the default rate of 100% "
                f"means nothing. Report each good loan too, with bad: false, {_WAIT}."
            )
        if self.is_one_sided:
            return (
                f"None of the {count:,} reported outcomes is a default, where {self.pd.sum():.0f} "
                f"were expected. Report the defaults too, and a good loan only {_WAIT}."
            )
        tripled_odds = actual * (1 - predicted) >= 3 * predicted * (1 - actual)
        if z >= 4 and tripled_odds and self.unreported >= count / 4:
            return (
                f"Of {count:,} reported loans {rates}, and {self.unreported:,} approved loans have "
                "no outcome. Defaults seem to be reported ahead of good loans. Report each good "
                f"loan too, {_WAIT}, before you rely on these figures."
            )
        if self.window_months is not None and self.young >= MANY_YOUNG * count:
            return (
                f"{self.young:,} of the {count:,} reported loans are younger than the window of "
                f"{self.window_months} months, so their outcomes may still change. Judge the "
                "model on older decisions, or wait."
            )
        if self.cut_short >= MANY_YOUNG * count:
            return (
                f"{self.cut_short:,} of the {count:,} reported loans were last seen good before "
                f"the window of {self.window_months} months ended. They count as good, so the "
                "default rate may be too low. Report them again; date one that was repaid today."
            )
        if z <= -3 and actual <= predicted / 2 and self.young >= count / 2:
            return (
                f"Of {count:,} reported loans {rates}, and {self.young:,} are under "
                f"{USUAL_WINDOW_MONTHS} months old. Report a good loan only {_WAIT}, and train "
                "with window_months to say how long that is."
            )
        return None
