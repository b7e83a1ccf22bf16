"""Turn the outcomes that a lender reports after go-live into loan times.

Defaults and repayments are often reported sooner than running loans, or instead of them, and would
then stand alone at the greatest ages. So each vintage is observed only up to the day on which its
running loans were seen, and a loan that ended later counts as running on that day.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.loan_times import DUE_DAY_LEEWAY, UNKNOWN_LIFE, Days, LoanTimes

LEEWAY_DAYS = 1  # the lender's day and the day in UTC may differ
MOST_LOST = 0.1  # the share of a vintage that may have dropped out of the reports


class ReportedLoans(NamedTuple):
    """Reported loans as they stood on the last day on which their vintage was observed."""

    times: LoanTimes
    bad: Bools  # defaulted within its age
    observed: Bools  # for a whole month at least; the others must be left out


def reported_times(
    decided: Days, dated: Days, recorded: Days, status: NDArray[np.str_], term: Ints
) -> ReportedLoans:
    """Find each reported loan's age and life, from the days of its decision and of its outcome.

    `dated` is the day of default or repayment, or the day on which the loan was seen running. Where
    it is NaT, a running loan still ran at the latest report, and an ended one has `UNKNOWN_LIFE`.
    `recorded` is the day the outcome came in. `term` is `LONGEST_TERM` where there is none.

    Ages are whole months, so it does not matter when in a month defaults are declared. If most
    endings are undated, none can be put before or after a day, and ages are rounded instead.
    """
    if not len(decided):
        return ReportedLoans(LoanTimes(term, term, term > 0, term), term > 0, term > 0)
    running, undated = status == "running", np.isnat(dated)
    latest = latest_report(dated, recorded)
    day = np.where(undated, latest, dated)
    is_misdated = is_before_decision(decided, dated)
    has_matured = whole_months(decided, latest) >= term
    until = _observed_until(decided, day, running & ~is_misdated, has_matured, latest)
    if undated[~running].sum() > (~running).sum() / 2:
        until = until + np.timedelta64(15, "D")
    age = _due_days_passed(decided, until).clip(0)
    first_day = decided + np.timedelta64(DUE_DAY_LEEWAY + 1, "D")
    life = np.where(undated, UNKNOWN_LIFE, (whole_months(first_day, day) + 1).clip(0))
    running = running | (life > age)
    bad = (status == "defaulted") & ~running
    return ReportedLoans(LoanTimes.of(age, life, running, term), bad, (age > 0) & ~is_misdated)


def latest_report(dated: Days, recorded: Days) -> np.datetime64:
    """Find the last day that any outcome speaks of. An undated one speaks of the day it came in."""
    return np.datetime64(np.where(np.isnat(dated), recorded, dated).max(), "D")


def age_matched_weights(bad: Bools, age: Ints) -> Floats:
    """Weigh the good loans so that they have the same ages as the defaults.

    An age at which only one outcome occurs gets no weight.
    """
    defaults, goods = np.bincount(age, bad)[age], np.bincount(age, ~bad)[age]
    return np.where(bad, goods > 0, defaults / np.maximum(goods, 1))


def is_before_decision(decided: Days, dated: Days) -> Bools:
    return np.asarray(dated < decided - np.timedelta64(LEEWAY_DAYS, "D"))


def whole_months(start: Days, day: Days | np.datetime64) -> Ints:
    """Count the calendar months that have passed in full from each start to a day."""
    first, last = start.astype("datetime64[M]"), day.astype("datetime64[M]")
    return np.asarray((last - first).astype(np.int64) - (day - last < start - first))


def _due_days_passed(start: Days, day: Days) -> Ints:
    """Count whole months, where a short month's last day stands for the due days that it lacks."""
    first, last = start.astype("datetime64[M]"), day.astype("datetime64[M]")
    ends_month = (day + np.timedelta64(1, "D")).astype("datetime64[M]") > last
    return np.where(ends_month, (last - first).astype(np.int64), whole_months(start, day))


def _observed_until(
    decided: Days, day: Days, running: Bools, has_matured: Bools, latest: np.datetime64
) -> Days:
    """Find the last day on which each loan's state would have been known, whatever it was.

    That is the day after which more than `MOST_LOST` of its vintage were not seen again. Where
    fewer are running, a loan past its term is observed to the end. A younger one is observed while
    any was seen running, and so not at all if the lender reports only the loans that end.
    """
    until, vintage = decided.copy(), decided.astype("datetime64[M]").astype(np.int64)
    for month in np.unique(vintage):
        rows = vintage == month
        seen, may_be_lost = np.sort(day[rows & running]), int(MOST_LOST * rows.sum())
        if len(seen):
            until[rows] = seen[min(may_be_lost, len(seen) - 1)]
        if len(seen) <= may_be_lost:
            until[rows & has_matured] = latest
    return np.where(running, np.minimum(until, day), until)
