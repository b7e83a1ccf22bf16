"""How far ahead a book's history lets a timed model look."""

import numpy as np

from lendkern.data.book import Book
from lendkern.data.loan_times import LONGEST_TERM, UNKNOWN_LIFE
from lendkern.data.spec import Spec
from lendkern.errors import InvalidInputError
from lendkern.survival.imputation import with_known_lives
from lendkern.survival.incidence import estimate_incidence, last_observed_month

# A lifetime figure needs half of the term to be observed, or three quarters of the loans to have
# ended by the last observed month. One loan in fifty may have a term that fails both.
OBSERVED_SHARE, OPEN_SHARE, UNSUPPORTED_SHARE = 0.5, 0.25, 0.02
OPEN_SHARE_WITHOUT_TERM = 0.1
FEWEST_DEFAULTS_IN_WINDOW = 10
YOUNG_MONTHS = 18


def supported_months(book: Book, spec: Spec) -> int | None:
    """Return the longest horizon that the book supports, or None for a loan's whole life.

    Raises unless it supports the horizon of `pd`.
    """
    if book.times is None:
        return None
    _require_young_loans(book)
    book = with_known_lives(book, spec.seed)
    times = book.loan_times
    terms, index = np.unique(times.term, return_inverse=True)
    incidence = estimate_incidence(book.bad, times, book.weight, terms, spec.lag_months)
    observed = int(incidence.observed.max())
    is_supported = (OBSERVED_SHARE * (terms + spec.lag_months) <= observed) | (
        (incidence.observed >= np.minimum(terms, 12))
        & (
            incidence.still_open
            <= np.where(terms < LONGEST_TERM, OPEN_SHARE, OPEN_SHARE_WITHOUT_TERM)
        )
    )
    window, has_lifetime = spec.window_months, is_supported[index].mean() >= 1 - UNSUPPORTED_SHARE
    if not has_lifetime and (window is None or window > observed):
        raise _too_young(spec, observed, int(terms[~is_supported].max()))
    if not has_lifetime and spec.loan.has_losses:
        raise InvalidInputError(
            "book_too_young",
            f"The book is too young for a loan's lifetime loss: enough loans are seen for "
            f"{observed} months only. Leave out loan.loss, loan.lgd and loan.rate.",
        )
    if window is not None:
        defaults = np.count_nonzero(book.bad & (times.life <= window))
        if defaults < min(FEWEST_DEFAULTS_IN_WINDOW, book.bad.sum()):
            detail = (
                f"Only {defaults} loans defaulted within {window} months. Lengthen window_months."
            )
            raise InvalidInputError("too_few_defaults", detail)
    return None if has_lifetime else observed


def _require_young_loans(book: Book) -> None:
    """Without ends, only loans that are young today can tell when defaults come."""
    times = book.loan_times
    if (times.life[book.bad] != UNKNOWN_LIFE).any() or times.term.max() <= 12:
        return
    if (youngest := -last_observed_month(-times.age)) > YOUNG_MONTHS:
        raise InvalidInputError(
            "end_needed",
            f"Nearly all loans are {youngest} months old or more, so nothing tells how soon they "
            "default. Name the column of the day on which a loan ended as end.",
        )


def _too_young(spec: Spec, observed: int, term: int) -> InvalidInputError:
    wanted = "a lifetime pd" if spec.window_months is None else f"{spec.window_months} months"
    detail = f"The book is too young for {wanted}: enough loans are seen for {observed} months only"
    detail += f", and terms run to {term}. " if term < LONGEST_TERM else ". "
    if observed >= 1:
        detail += f"It supports a window of up to {observed} months: set window_months to "
        detail += f"{min(observed, 12)}, for example."
    if term >= LONGEST_TERM:
        detail += " If the loans have a term, give it as loan.term."
    return InvalidInputError("book_too_young", detail.strip())
