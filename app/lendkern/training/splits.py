"""Which rows are held out, for choices, calibration and the report."""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from lendkern.arrays import Bools
from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.errors import FieldError, InvalidInputError
from lendkern.training.recipe import Split, Splits

OUT_OF_TIME = "latest rows"
MIN_ROWS = 40
MIN_MINORITY = 5
FEW_ROWS = 2_000  # below this, five folds; above, three
HOLDOUT_ROWS = 15_000  # from here one holdout serves, if it has enough of the rarer outcome
HOLDOUT_MINORITY = 300
MAX_HELD_OUT = 100_000
MAX_GIVEN_UP = 0.3  # of the earlier rows, so that their customers' later loans can be tested


def choose_splits(book: Book, seed: int) -> Splits | None:
    """None where the book is too small to tell anything out of sample."""
    if len(book) < MIN_ROWS or minority(book) < MIN_MINORITY:
        return None
    if len(book) >= HOLDOUT_ROWS and minority(book) >= 5 * HOLDOUT_MINORITY:
        return Splits("holdout", folds(book, max(5, len(book) // MAX_HELD_OUT), seed)[:1])
    count = 5 if len(book) < FEW_ROWS else 3
    return Splits(f"{count} folds", folds(book, count, seed))


def folds(book: Book, count: int, seed: int) -> list[Split]:
    """(training rows, test rows) of each fold, with like shares of defaults and no group split."""
    if book.groups is None:
        stratified = StratifiedKFold(count, shuffle=True, random_state=seed)
        return list(stratified.split(book.bad, book.bad))
    _, group, rows = np.unique(book.groups, return_inverse=True, return_counts=True)
    # Groups are dealt in turn, in the order of their default rates and sizes.
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    order = np.lexsort((shuffled, rows, np.bincount(group, book.bad) / rows))
    fold = (np.argsort(order) % count)[group]
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(count)]


def minority(book: Book, among: Bools | None = None) -> int:
    """How many loans, or groups of tied loans, have the rarer outcome."""
    sides = [side if among is None else side & among for side in (book.bad, ~book.bad)]
    if book.groups is None:
        return int(min(side.sum() for side in sides))
    return min(len(np.unique(book.groups[side])) for side in sides)


def out_of_time(book: Book, spec: Spec) -> Split | None:
    """Earlier rows and later ones: from `validate_from`, or else the latest fifth."""
    if book.dates is None:
        return None
    if spec.validate_from is None:
        if len(book) < MIN_ROWS:
            return None
        choices = latest(book, min(len(book) // 5, MAX_HELD_OUT))
    else:
        choices = [book.dates >= np.datetime64(spec.validate_from)]
    for late in choices:
        early, test = _apart(book, late, spec.seed)
        if min(minority(book, early), minority(book, test)) >= MIN_MINORITY:
            return np.flatnonzero(early), np.flatnonzero(test)
    if spec.validate_from is None:
        return None
    why = (
        f"{early.sum():,} loans ({book.bad[early].sum():,} defaults) are before it and "
        f"{test.sum():,} ({book.bad[test].sum():,}) from it on; each side needs "
        f"{MIN_MINORITY} defaults and {MIN_MINORITY} good loans"
    )
    raise InvalidInputError.of("invalid_spec", [FieldError("validate_from", why)])


def latest(book: Book, count: int) -> list[Bools]:
    """The ways to mark about `count` latest rows, at most half, without splitting a date.

    Rows with no date count as old.
    """
    assert book.dates is not None
    times = book.dates.astype(np.int64)  # "not a time" becomes the least integer
    cut = np.sort(times)[-max(count, 1)]
    return [late for late in (times >= cut, times > cut) if 0 < late.mean() <= 0.5]


def _apart(book: Book, late: Bools, seed: int) -> tuple[Bools, Bools]:
    """A group on both sides gives up its early rows; once too many have gone, its late ones."""
    if book.groups is None:
        return ~late, late
    early_rows = np.bincount(book.groups, ~late)
    tested = np.random.default_rng(seed).permutation(np.unique(book.groups[late]))
    given_up = early_rows[tested].cumsum() <= MAX_GIVEN_UP * early_rows.sum()
    is_tested = np.isin(book.groups, tested[given_up | (early_rows[tested] == 0)])
    return ~late & ~is_tested, late & is_tested
