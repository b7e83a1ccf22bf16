"""Which rows are held out, for choices, calibration and the report."""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from lendkern.model.arrays import Bools
from lendkern.model.book import Book
from lendkern.training.recipe import Split, Splits

MIN_ROWS = 40
MIN_MINORITY = 5
FEW_ROWS = 2_000  # below this, five folds; above, three
HOLDOUT_ROWS = 15_000  # from here one holdout serves, if it has enough of the rarer outcome
HOLDOUT_MINORITY = 300
MAX_HELD_OUT = 100_000


def choose_splits(book: Book, seed: int) -> Splits | None:
    """None where the book is too small to tell anything out of sample."""
    if len(book) < MIN_ROWS or minority(book.bad) < MIN_MINORITY:
        return None
    if latest := _latest_rows(book):
        return Splits("latest rows", [latest])
    if len(book) >= HOLDOUT_ROWS and minority(book.bad) >= 5 * HOLDOUT_MINORITY:
        return Splits("holdout", folds(book, max(5, len(book) // MAX_HELD_OUT), seed)[:1])
    count = 5 if len(book) < FEW_ROWS else 3
    return Splits(f"{count} folds", folds(book, count, seed))


def folds(book: Book, count: int, seed: int) -> list[Split]:
    """(training rows, test rows) of each fold, with equal shares of defaults."""
    return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(book.bad, book.bad))


def minority(bad: Bools) -> int:
    """How many loans have the rarer outcome."""
    return int(min(bad.sum(), (~bad).sum()))


def _latest_rows(book: Book) -> Split | None:
    """The latest fifth, without splitting a date. Rows with no date count as old."""
    if book.dates is None:
        return None
    times = book.dates.astype(np.int64)  # "not a time" becomes the least integer
    cut = np.sort(times)[-min(len(book) // 5, MAX_HELD_OUT)]
    for late in (times >= cut, times > cut):
        if (
            late.mean() <= 0.5
            and min(map(minority, (book.bad[late], book.bad[~late]))) >= MIN_MINORITY
        ):
            return np.flatnonzero(~late), np.flatnonzero(late)
    return None
