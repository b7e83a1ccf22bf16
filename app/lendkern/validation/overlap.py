"""Which of some loans a book holds too, told by their customers and by their values."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lendkern.arrays import Bools, Floats, Ints, Texts
from lendkern.data.book import Book
from lendkern.data.schema import UNSEEN
from lendkern.values import category_key

COARSE = 0.5  # with fewer distinct rows than this share, equal values do not mean the same loan
TELLING, RECODED = 0.99, 0.2

Keys = NDArray[np.uint64]


@dataclass(frozen=True)
class LoanKeys:
    """n loans, with the values that they have in k of a book's columns, in that book's coding."""

    columns: list[int]
    values: Floats  # (n, k)
    ids: Texts  # None where the customer is not named

    @classmethod
    def among(cls, source: Book, rows: Ints, book: Book) -> "LoanKeys":
        """Rows of `source`, in the columns that both books read from their files alike."""
        columns, values = [], [np.empty((len(rows), 0))]
        for column, feature in enumerate(book.schema.scored):
            place = source.schema.column_index.get(feature.name)
            if place is None or feature.expression:
                continue
            if (own := source.schema.scored[place]).kind != feature.kind or own.expression:
                continue
            x = source.X[rows, place]
            if feature.kind == "categorical":
                known = {category_key(level): n for n, level in enumerate(feature.levels)}
                codes = [*(known.get(category_key(level), UNSEEN) for level in own.levels), np.nan]
                x = np.array(codes, float)[np.nan_to_num(x, nan=-1).astype(int)]
            columns.append(column)
            values.append(x[:, None])
        ids = np.full(len(rows), None, object) if source.ids is None else source.ids[rows]
        return cls(columns, np.hstack(values), ids)


def may_hold(book: Book, loans: LoanKeys, is_later: Bools | None = None) -> Bools:
    """(n,): whether the book has the loan's customer, or a row that may be the loan.

    In a coarse book, a loan is cleared by another customer's id, or by being made after the fit.
    """
    customers = book.first_rows()
    known = np.array([own in customers for own in loans.ids.tolist()], bool)
    theirs, ours = _keys(book, loans)
    equal = np.isin(ours, theirs)
    if len(np.unique(theirs)) < COARSE * len(book):
        is_named = np.array([own is not None for own in loans.ids.tolist()], bool)
        cleared = is_named & (len(customers) > 0) | (False if is_later is None else is_later)
        return np.asarray(known | (equal & ~cleared))
    # A column that was corrected or rescaled between two exports must not make old loans new.
    for place, column in enumerate(loans.columns):
        if equal.all():
            break
        rest = ours - _hash(book, column, loans.values[:, place])
        if len(np.unique(rest)) >= TELLING * len(np.unique(ours)):
            near = np.isin(rest, theirs - _hash(book, column, book.X[:, column]))
            equal |= near & (near[~equal].mean() >= RECODED)
    return np.asarray(known | equal)


def places_in(book: Book, loans: LoanKeys, rows: Ints, bad: Bools) -> Ints:
    """(n,): the book's row that each loan surely is, or −1. `rows` are theirs in their own book."""
    theirs, ours = _keys(book, loans)
    theirs, ours = theirs + book.bad, ours + bad
    within = rows < len(book)
    if within.sum() >= 40 and np.array_equal(theirs[rows[within]], ours[within]):
        return np.where(within, rows, -1)
    keys, first, counts = np.unique(theirs, return_index=True, return_counts=True)
    _, kind, alike = np.unique(ours, return_inverse=True, return_counts=True)
    found = keys.searchsorted(ours).clip(max=len(keys) - 1)
    is_sure = (keys[found] == ours) & (counts[found] == 1) & (alike[kind] == 1)
    return np.where(is_sure & (len(keys) >= COARSE * len(book)), first[found], -1)


def _keys(book: Book, loans: LoanKeys) -> tuple[Keys, Keys]:
    """For the book's rows and for the loans: the sum of their values' hashes."""
    theirs, ours = np.zeros(len(book), np.uint64), np.zeros(len(loans.values), np.uint64)
    for place, column in enumerate(loans.columns):
        theirs += _hash(book, column, book.X[:, column])
        ours += _hash(book, column, loans.values[:, place])
    return theirs, ours


def _hash(book: Book, column: int, x: Floats) -> Keys:
    """Numbers count to seven digits. Retraining stores a level that it cannot place as empty."""
    if book.schema.scored[column].kind != "numeric":
        x = np.where(x == UNSEEN, np.nan, x)
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(x), np.inf, x + 0.0).astype(np.float32)
    keys = single.view(np.uint32) | np.uint64(column + 1 << 32)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(factor)
    return np.asarray(keys ^ keys >> np.uint64(31))
