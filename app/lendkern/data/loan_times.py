"""Where each loan of a book stands in time, in whole months."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lendkern.arrays import Bools, Ints

Days = NDArray[np.datetime64]

LONGEST_TERM = 600  # months; also the term of loans that have none
LONGEST_AGE = 1200
UNKNOWN_LIFE = -1
DUE_DAY_LEEWAY = 3  # days by which a weekend or a short month can move a payment


@dataclass(frozen=True)
class LoanTimes:
    """Each loan's age, life and term in months, and whether it still runs."""

    age: Ints  # on the day of the export, whether or not the loan has ended
    life: Ints  # its age when it defaulted or was repaid, or UNKNOWN_LIFE; `age` while it runs
    running: Bools
    term: Ints

    @classmethod
    def of(cls, age: Ints, life: Ints, running: Bools, term: Ints) -> "LoanTimes":
        """Build the times so that no loan outlives its age.

        A lender can declare a default sooner than its usual lag after the last payment.
        """
        age = age.clip(0, LONGEST_AGE)
        return cls(age, np.where(running, age, np.minimum(life, age)), running, term)

    def take(self, rows: Ints | Bools) -> "LoanTimes":
        return LoanTimes(self.age[rows], self.life[rows], self.running[rows], self.term[rows])

    def followed_by(self, more: "LoanTimes") -> "LoanTimes":
        return LoanTimes(*map(np.append, vars(self).values(), vars(more).values()))


def month_of_life(start: Days, day: Days) -> Ints:
    """Number the month of a loan's life in which `day` falls. The first payment ends month 1."""
    months, days = _months_and_days(start, day)
    return np.asarray(months + (days > DUE_DAY_LEEWAY))


def age_in_months(start: Days, as_of: Days | np.datetime64, end: Days | None = None) -> Ints:
    """Count the months in which each loan could have ended by a day.

    Where loans end on their due days, that is the whole months. Where the known ends fall on any
    day, a part of a month counts too, to the nearest.
    """
    months, days = _months_and_days(start, as_of)
    if end is not None and (has_end := ~np.isnat(end)).any():
        _, after_due_day = _months_and_days(start[has_end], end[has_end])
        if np.median(np.abs(after_due_day)) > DUE_DAY_LEEWAY:
            return np.asarray(months + np.round(days / 31).astype(np.int64))
    return np.asarray(months - (days < -DUE_DAY_LEEWAY))


def gives_only_months(days: Days) -> bool:
    """Tell whether all dates are the first of a month, which is how "Mar-2030" is read."""
    known = days[~np.isnat(days)]
    return bool((known == known.astype("datetime64[M]")).all())


def _months_and_days(start: Days, day: Days | np.datetime64) -> tuple[Ints, Ints]:
    """Subtract the months, and the days of the month, unless the starts give no days."""
    first, last = start.astype("datetime64[M]"), day.astype("datetime64[M]")
    days = ((day - last) - (start - first)).astype(np.int64)
    return (last - first).astype(np.int64), days * (not gives_only_months(start))
