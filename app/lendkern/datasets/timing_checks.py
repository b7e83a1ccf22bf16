"""Refuse a timed book whose pattern of endings contradicts its spec.

Each of these slips would bend `pd` with no other sign. The checks count loans, not weights, and ask
for evidence that chance would hardly ever give.
"""

import numpy as np
from scipy.special import bdtrc, pdtr

from lendkern.arrays import Bools, Ints
from lendkern.data.book import Book
from lendkern.data.loan_times import LoanTimes
from lendkern.data.spec import Spec
from lendkern.errors import InvalidInputError

SIGNIFICANCE = 1e-5
LAST_MONTHS, MONTHS_BEFORE = 2, 6  # in which open loans made their last payment; to compare with
SURGE, LEAST_SHARE_OF_OPEN = 3, 0.25
YOUNG_MONTHS, RISING_MONTHS = 1, 8
LONGEST_LAG, FEW_DEFAULTS = 12, 0.1  # months; a share of those expected


def require_plausible_times(book: Book, spec: Spec) -> None:
    """Stop where `running`, `as_of` or `default_lag_months` has evidently been left out."""
    if spec.end is not None:
        _refuse_open_loans_as_repaid(book.loan_times, book.bad, spec)
        if spec.default_lag_months is None:
            _refuse_missing_lag(book.loan_times, book.bad, spec)
    elif spec.as_of is None:
        _refuse_early_export_day(book)


def _refuse_open_loans_as_repaid(times: LoanTimes, bad: Bools, spec: Spec) -> None:
    """Look for a surge of early repayments in the last months, which is open loans' instalments."""
    repaid = ~bad & ~times.running
    if not repaid.any():
        return
    months_ago = times.age - times.life
    latest = months_ago[repaid].min()
    # Without a term, the longest life may be that of loans that matured.
    is_early = repaid & (times.life < np.minimum(times.term, times.life[repaid].max()) - 1)
    early = np.bincount(months_ago[is_early] - latest, minlength=LAST_MONTHS + MONTHS_BEFORE)
    granted = _count_at_least(times.age, latest + len(early))[latest + 1 :]
    last, before = slice(LAST_MONTHS), slice(LAST_MONTHS, LAST_MONTHS + MONTHS_BEFORE)
    surge, usual, allowed = early[last].sum(), early[before].sum(), SURGE * granted[last].sum()
    if surge <= LEAST_SHARE_OF_OPEN * (surge + times.running.sum()) or not allowed:
        return
    if bdtrc(surge - 1, surge + usual, allowed / (allowed + granted[before].sum())) < SIGNIFICANCE:
        raise InvalidInputError(
            "running_needed",
            f"{surge:,} of the {repaid.sum():,} loans that count as repaid ended before their term "
            f"in the export's last {LAST_MONTHS} months, against {usual:,} in the {MONTHS_BEFORE} "
            f"months before. They seem to be still open, with their latest payment in {spec.end}. "
            f"Give open loans a value of their own in {spec.target}, and list it under running, "
            "not good.",
        )


def _refuse_missing_lag(times: LoanTimes, bad: Bools, spec: Spec) -> None:
    """Hold the last months' defaults against those of all loans in the same months of life."""
    size = times.life.max() + 1
    hazard = np.bincount(times.life, bad, size) / _count_at_least(times.life, size)[:size]
    month = (times.age - months_ago for months_ago in range(LONGEST_LAG))
    expected = np.cumsum([hazard[m[(m >= 0) & (m <= times.life)]].sum() for m in month])
    observed = np.bincount((times.age - times.life)[bad], minlength=LONGEST_LAG).cumsum()
    observed = observed[:LONGEST_LAG]
    chance = np.where(observed <= FEW_DEFAULTS * expected, pdtr(observed, expected), 1)
    chance[0] = 1  # the last month's defaults may not have been booked yet
    if chance.min() < SIGNIFICANCE:
        lag = int(np.argmax(FEW_DEFAULTS * 3 * expected - observed)) + 1
        raise InvalidInputError(
            "lag_needed",
            f"{observed[lag - 1]:,} defaults have their {spec.end} in the export's last {lag} "
            f"months, where about {expected[lag - 1]:,.0f} were expected. If that column is the "
            "last payment, set default_lag_months to the months after which you declare a default: "
            f"the book suggests {lag}. If it is the day of default, set it to 0.",
        )


def _refuse_early_export_day(book: Book) -> None:
    """Look for more endings among the youngest loans than the rise after them accounts for."""
    times = book.loan_times
    in_term = (times.age <= RISING_MONTHS) & (times.age < times.term - 1)
    young, older = in_term & (times.age <= YOUNG_MONTHS), in_term & (times.age > YOUNG_MONTHS)
    # Where most have ended by then, the loans are too short for a steady rise.
    if not (young.any() and older.any()) or times.running[older].mean() < 0.5:
        return
    young_age, older_age = times.age[young].mean(), times.age[older].mean()
    reach = (young_age + 1) / (older_age + 1)  # a month of leeway, since ages are whole
    for verb, has_ended in (("ended", ~times.running), ("defaulted", book.bad)):
        count, total = has_ended[young].sum(), has_ended[in_term].sum()
        share = reach * young.sum() / (reach * young.sum() + older.sum())
        if count and bdtrc(count - 1, total, share) < SIGNIFICANCE:
            raise InvalidInputError(
                "as_of_needed",
                f"Without as_of, the latest loan's date, {book.reading.as_of}, counts as the day "
                f"of the export. But {count:,} loans that would be at most a month old have "
                f"already {verb}, where older loans allow for about {share * total:,.0f}. Set "
                "as_of to the day on which the statuses were taken.",
            )


def _count_at_least(months: Ints, size: int) -> Ints:
    """Count the loans with at least 0, 1, ... months, up to `size` or more."""
    return np.bincount(months, minlength=size + 1)[::-1].cumsum()[::-1]
