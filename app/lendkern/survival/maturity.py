"""Outcome maturity: whether loans have had time to default, and reported outcomes are unbiased."""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
from numpy.typing import NDArray

from lendkern.arrays import Bools, Floats
from lendkern.data.loan_times import Days
from lendkern.data.schema import WarningMessage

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

    @property
    def defaults_run_ahead(self) -> bool:
        """Whether the odds of default are three times those expected, with many unreported."""
        actual, predicted = self.bad.mean(), self.pd.mean()
        tripled_odds = actual * (1 - predicted) >= 3 * predicted * (1 - actual)
        return bool(self._z >= 4 and tripled_odds and self.unreported >= len(self.bad) / 4)

    @property
    def _z(self) -> float:
        return float(self.bad.sum() - self.pd.sum()) / math.sqrt(self.pd @ (1 - self.pd) + 1e-9)

    def warnings(self) -> list[WarningMessage]:
        """Return the `immature_outcomes` warning with its likeliest cause, or no warning."""
        cause = self._diagnose() if len(self.bad) else None
        return [] if cause is None else [WarningMessage(code="immature_outcomes", message=cause)]

    def _diagnose(self) -> str | None:
        count, actual, predicted = len(self.bad), self.bad.mean(), self.pd.mean()
        rates = f"{actual:.1%} defaulted, where {predicted:.1%} were expected"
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
        if self.defaults_run_ahead:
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
                "default rate may be too low. Report them again, as running or repaid."
            )
        if self._z <= -3 and actual <= predicted / 2 and self.young >= count / 2:
            return (
                f"Of {count:,} reported loans {rates}, and {self.young:,} are under "
                f"{USUAL_WINDOW_MONTHS} months old. Report a good loan only {_WAIT}, and train "
                "with window_months to say how long that is."
            )
        return None


def timed_outcome_warnings(
    bad: Bools, predicted: Floats, unreported: int, unobserved: int
) -> list[WarningMessage]:
    """Warn of one-sided reporting to a timed version, for which no loan is too young.

    `predicted` is by each loan's age. `unobserved` counts loans that are old enough, and left out.
    """
    check, count = MaturityCheck(bad, predicted, 0, unreported, None), len(bad)
    advice = "Report every loan each month, the running ones too, with the day."
    if unobserved > MANY_YOUNG * count:
        cause = (
            f"{unobserved:,} reported loans are left out, since the loans of their month were not "
            f"seen running a month or more after their decision. {advice}"
        )
    elif count and bad.all():
        cause = f"All {count:,} loans that count are defaults, so the rate means nothing. {advice}"
    elif count and check.is_one_sided:
        cause = (
            f"None of the {count:,} reported loans is a default, where {predicted.sum():.0f} were "
            "expected by their ages. Check that defaults are reported too."
        )
    elif count and check.defaults_run_ahead:
        cause = (
            f"Defaults are far above those expected, and {unreported:,} approved loans have no "
            f"outcome. If those are running, the default rate is too high. {advice}"
        )
    else:
        return []
    return [WarningMessage(code="immature_outcomes", message=cause)]
