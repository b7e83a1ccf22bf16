"""Matching loans against a training book, by customer id and by their values."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lendkern.arrays import Bools, Floats, Ints, Texts
from lendkern.data.book import Book
from lendkern.data.loan_times import Days, gives_only_months
from lendkern.data.schema import UNSEEN
from lendkern.values import category_key

COARSE = 0.5  # with fewer distinct rows than this share, equal values do not mean the same loan
TELLING, RECODED = 0.99, 0.2
# The days from a decision to its loan's date, at least and at most. Equal values allow more.
GRANTED_WITHIN, EQUAL_GRANTED_WITHIN = (-1, 31), (-7, 92)
BEYOND_CHANCE = 5  # times as many equal rows as chance would give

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


def matching_rows(book: Book, loans: LoanKeys, rows: Ints, bad: Bools | None) -> Ints:
    """Find the book's row that each loan surely is, or −1; (n,).

    `rows` are the loans' row numbers in the book that they came from. Their outcomes must agree
    too, unless `bad` is None.
    """
    book_keys, loan_keys = _row_keys(book, loans)
    if bad is not None:
        book_keys, loan_keys = book_keys + book.bad, loan_keys + bad
    within = rows < len(book)
    if within.sum() >= 40 and np.array_equal(book_keys[rows[within]], loan_keys[within]):
        return np.where(within, rows, -1)
    keys, first, counts = np.unique(book_keys, return_index=True, return_counts=True)
    _, key_index, key_counts = np.unique(loan_keys, return_inverse=True, return_counts=True)
    match = keys.searchsorted(loan_keys).clip(max=len(keys) - 1)
    is_sure = (keys[match] == loan_keys) & (counts[match] == 1) & (key_counts[key_index] == 1)
    return np.where(is_sure & (len(keys) >= COARSE * len(book)), first[match], -1)


def rows_of_decisions(book: Book, loans: LoanKeys, decided: Days) -> Ints:
    """Find the book's row that is the loan of each decision, or −1; (n,). No row serves twice.

    A row is the loan if it has the same customer and was granted soon after the decision. Where a
    date or an id is missing, the values must be equal instead. Equal values go first, and then the
    nearest date.
    """
    book_keys, loan_keys = _row_keys(book, loans)
    ids = np.full(len(book), None, object) if book.ids is None else book.ids
    row_is_named, loan_is_named = (names != np.array(None) for names in (ids, loans.ids))
    loan, row = _equal_pairs(loans.ids, ids)
    if not (row_is_named.all() and loan_is_named.all()):
        _, index, counts = np.unique(book_keys, return_inverse=True, return_counts=True)
        is_rare = counts[index] <= BEYOND_CHANCE
        alike = _equal_pairs(loan_keys.astype(object), np.where(is_rare, book_keys, np.array(None)))
        alike = alike[:, ~(loan_is_named[alike[0]] & row_is_named[alike[1]])]
        # Loans are equal to rows by chance as often as rows are equal to each other.
        by_chance = (np.sum(counts[index][is_rare] - 1) + 2) / max(len(book) - 1, 1) * len(decided)
        if len(np.unique(alike[0])) >= BEYOND_CHANCE * by_chance:
            loan, row = np.hstack([(loan, row), alike])
    is_equal = loan_keys[loan] == book_keys[row]
    gap = _days_to_grant(book, row, decided[loan])
    least, most = np.where(is_equal[:, None], EQUAL_GRANTED_WITHIN, GRANTED_WITHIN).T
    fits = np.where(np.isnan(gap), is_equal, (least <= gap) & (gap <= most))
    order = np.lexsort((np.abs(gap), ~is_equal))
    matches, is_taken = np.full(len(decided), -1), np.zeros(len(book), bool)
    for pair in order[fits[order]].tolist():
        if matches[loan[pair]] < 0 and not is_taken[row[pair]]:
            matches[loan[pair]], is_taken[row[pair]] = row[pair], True
    return matches


def _equal_pairs(left: Texts, right: Texts) -> Ints:
    """List the positions, (2, pairs), at which two arrays have equal entries other than None."""
    positions = defaultdict(list)
    for i, entry in enumerate(left.tolist()):
        if entry is not None:
            positions[entry].append(i)
    pairs = [(i, j) for j, entry in enumerate(right.tolist()) for i in positions.get(entry, ())]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _days_to_grant(book: Book, rows: Ints, decided: Days) -> Floats:
    """Count the days from each decision to a row's date, or to the nearest day of its month.

    They are NaN where the row has no date.
    """
    if book.dates is None:
        return np.full(len(rows), np.nan)
    granted, day = book.dates[rows], np.timedelta64(1, "D")
    if gives_only_months(book.dates):
        last = granted.astype("datetime64[M]") + np.timedelta64(1, "M") - day
        granted = np.minimum(np.maximum(decided, granted), last)
    return np.asarray((granted - decided) / day)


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
