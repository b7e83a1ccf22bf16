"""Matching loans against a training book, by customer id and by their values."""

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
        """Take rows of `source`, in the columns that both books read alike from their files."""
        columns, values = [], [np.empty((len(rows), 0))]
        for column, feature in enumerate(book.schema.scored):
            source_column = source.schema.column_index.get(feature.name)
            if source_column is None or feature.expression:
                continue
            if (
                source_feature := source.schema.scored[source_column]
            ).kind != feature.kind or source_feature.expression:
                continue
            x = source.X[rows, source_column]
            if feature.kind == "categorical":
                known = {category_key(level): n for n, level in enumerate(feature.levels)}
                codes = [
                    *(known.get(category_key(level), UNSEEN) for level in source_feature.levels),
                    np.nan,
                ]
                x = np.array(codes, float)[np.nan_to_num(x, nan=-1).astype(int)]
            columns.append(column)
            values.append(x[:, None])
        ids = np.full(len(rows), None, object) if source.ids is None else source.ids[rows]
        return cls(columns, np.hstack(values), ids)


def may_contain(book: Book, loans: LoanKeys, is_later: Bools | None = None) -> Bools:
    """Mark the loans, (n,), whose customer is in the book or that may be one of its rows.

    In a coarse book, a loan is cleared by another customer's id, or by being made after the fit.
    """
    customers = book.first_rows()
    known = np.array([customer in customers for customer in loans.ids.tolist()], bool)
    book_keys, loan_keys = _row_keys(book, loans)
    equal = np.isin(loan_keys, book_keys)
    if len(np.unique(book_keys)) < COARSE * len(book):
        is_named = np.array([customer is not None for customer in loans.ids.tolist()], bool)
        cleared = is_named & (len(customers) > 0) | (False if is_later is None else is_later)
        return np.asarray(known | (equal & ~cleared))
    # A column that was corrected or rescaled between two exports must not make old loans new.
    for position, column in enumerate(loans.columns):
        if equal.all():
            break
        rest = loan_keys - _hash_values(book, column, loans.values[:, position])
        if len(np.unique(rest)) >= TELLING * len(np.unique(loan_keys)):
            near = np.isin(rest, book_keys - _hash_values(book, column, book.X[:, column]))
            equal |= near & (near[~equal].mean() >= RECODED)
    return np.asarray(known | equal)


def matching_rows(book: Book, loans: LoanKeys, rows: Ints, bad: Bools) -> Ints:
    """Find the book's row that each loan surely is, or −1; (n,).

    `rows` are the loans' row numbers in the book that they came from.
    """
    book_keys, loan_keys = _row_keys(book, loans)
    book_keys, loan_keys = book_keys + book.bad, loan_keys + bad
    within = rows < len(book)
    if within.sum() >= 40 and np.array_equal(book_keys[rows[within]], loan_keys[within]):
        return np.where(within, rows, -1)
    keys, first, counts = np.unique(book_keys, return_index=True, return_counts=True)
    _, key_index, key_counts = np.unique(loan_keys, return_inverse=True, return_counts=True)
    match = keys.searchsorted(loan_keys).clip(max=len(keys) - 1)
    is_sure = (keys[match] == loan_keys) & (counts[match] == 1) & (key_counts[key_index] == 1)
    return np.where(is_sure & (len(keys) >= COARSE * len(book)), first[match], -1)


def _row_keys(book: Book, loans: LoanKeys) -> tuple[Keys, Keys]:
    """Hash the book's rows and the loans, each as the sum of its values' hashes."""
    book_keys, loan_keys = np.zeros(len(book), np.uint64), np.zeros(len(loans.values), np.uint64)
    for position, column in enumerate(loans.columns):
        book_keys += _hash_values(book, column, book.X[:, column])
        loan_keys += _hash_values(book, column, loans.values[:, position])
    return book_keys, loan_keys


def _hash_values(book: Book, column: int, x: Floats) -> Keys:
    """Hash a column's values, with numbers to seven digits.

    An unseen level hashes as empty, which is how retraining stores it.
    """
    if book.schema.scored[column].kind != "numeric":
        x = np.where(x == UNSEEN, np.nan, x)
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(x), np.inf, x + 0.0).astype(np.float32)
    keys = single.view(np.uint32) | np.uint64(column + 1 << 32)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(factor)
    return np.asarray(keys ^ keys >> np.uint64(31))
