"""Rows that are no independent evidence: copies of a loan, and further loans of a customer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lendkern.arrays import Floats, Ints
from lendkern.data.book import Book
from lendkern.data.schema import WarningMessage

RARE = 0.25  # a row that chance would match less often than this can be told to have copies
# Equal rows may disagree in their outcomes up to these shares of what chance would give.
MIXED_COPIES, MIXED_TIES = 0.3, 0.75
LARGEST_TIE = 30  # more equal rows with both outcomes are a kind of customer, not one
COPIED_ALIKE = 12  # so many different rows do not all come in twos or threes by chance
MANY_COPIES, MOSTLY_COPIES, RATE_SHIFT = 0.05, 0.45, 0.1


@dataclass(frozen=True)
class Repeats:
    """A book as it is fitted: with its `groups` and `discount`, and each copied loan once."""

    book: Book
    place: Ints  # for each row of the given book, the row that stands for it
    weight: Floats  # for each row, the joint weight of those that it stands for
    warnings: list[WarningMessage]

    def rows_behind(self, rows: Ints) -> tuple[Ints, Ints]:
        """The given book's rows that `rows` stand for, and each one's place in `rows`."""
        place = np.full(len(self.book), -1)
        place[rows] = np.arange(len(rows))
        behind = np.flatnonzero(place[self.place] >= 0)
        return behind, place[self.place[behind]]


def find_repeats(book: Book, keep_rows: bool) -> Repeats:
    """With `keep_rows` every row stays at its full weight, and only the splits heed the ties."""
    original, groups = originals_and_groups(book)
    warnings = list(_copy_warnings(book, original))
    tied, place = replace(book, groups=groups), np.arange(len(book))
    if groups is None or keep_rows:
        return Repeats(tied, place, book.weight, warnings)
    if book.links is None:  # links tell equal rows apart
        days = np.zeros(len(book)) if book.dates is None else book.dates.astype(np.int64)
        first, place = _distinct(np.column_stack([original, days]))
        tied = tied.take(first)
    weight = np.bincount(place, book.weight).astype(float)
    # Without weights a copy counts for nothing, and with them it may be what they undo.
    tied = replace(tied, weight=weight if np.ptp(book.weight) else tied.weight)
    if tied.groups is not None and len(np.unique(tied.groups)) == len(tied):
        return Repeats(replace(tied, groups=None), place, weight, warnings)
    return Repeats(replace(tied, discount=_discount(tied)), place, weight, warnings)


def originals_and_groups(book: Book) -> tuple[Ints, Ints | None]:
    """(n,) twice: the row that each is a copy of, or itself; and one number for the rows that
    share a customer or are equal beyond chance, or None if no rows do."""
    rows, customers = np.arange(len(book)), book.first_rows()
    original, equal = _equal_rows(book)
    first = rows
    if book.ids is not None:
        first = np.array([customers.get(name, row) for row, name in enumerate(book.ids.tolist())])
    ends = np.tile(rows, 3), np.concatenate([first, original, equal])
    if np.array_equal(*ends):
        return original, None
    ties = sparse.csr_array((np.ones(3 * len(rows)), ends), (len(rows), len(rows)))
    return original, connected_components(ties, directed=False)[1]


def _equal_rows(book: Book) -> tuple[Ints, Ints]:
    """For each row, its original and the first row that it is tied to by having equal values."""
    first, kind = _distinct(book.X)
    if len(first) == len(book):
        return first, first
    original = _copied_alike(2 * kind + book.bad, book)
    left = np.flatnonzero(original == np.arange(len(book)))
    rows, defaults = np.bincount(kind[left]), np.bincount(kind[left], book.bad[left])
    chance = _chance_matches(book.X[first])
    rare = chance < RARE
    expected = chance[rare].sum() / 2
    if (rows[rare] - 1).sum() <= 2 * expected + 3 * np.sqrt(expected):
        return original, original
    # Columns that move together also make equal rows, but those loans end differently.
    rate, repeated = float(np.mean(defaults / rows)), rare & (rows > 1)
    mixed = (defaults > 0) & (defaults < rows)
    mixed_by_chance = 1 - rate ** rows[repeated] - (1 - rate) ** rows[repeated]
    disagreement = mixed[repeated].sum() / max(mixed_by_chance.sum(), 1e-9)
    copied = repeated & ~mixed & (disagreement <= MIXED_COPIES)
    tied = repeated & (rows <= LARGEST_TIE) & (disagreement <= MIXED_TIES)
    return np.where(copied[kind], first[kind], original), np.where(
        tied[kind], first[kind], original
    )


def _distinct(X: Floats) -> tuple[Ints, Ints]:
    """The first row of each kind, in the rows' order, and each row's kind. By a 64-bit hash."""
    keys = np.zeros(len(X), np.uint64)
    for column in X.T:
        keys ^= (np.nan_to_num(column.astype(float), nan=np.inf) + 0.0).view(np.uint64)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
            keys = (keys ^ keys >> np.uint64(31)) * np.uint64(factor) + np.uint64(1)
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[kind]


def _copied_alike(kind: Ints, book: Book) -> Ints:
    """Originals where every default, or every good loan, stands k times, even in a coarse book."""
    rows = np.bincount(kind)
    times = np.ones(len(book), np.int64)
    for side in (book.bad, ~book.bad):
        if len(counts := rows[np.unique(kind[side])]) >= COPIED_ALIKE:
            times[side] = np.gcd.reduce(counts)
    order = np.argsort(kind, kind="stable")
    nth = np.arange(len(book)) - (rows.cumsum() - rows)[kind[order]]
    original = np.empty(len(book), np.int64)
    original[order] = order[np.arange(len(book)) - nth % times[order]]
    return original


def _chance_matches(distinct: Floats) -> Floats:
    """How many others each of u rows would equal with independent columns: (u − 1)·Πⱼ shareⱼ."""
    others = max(len(distinct) - 1, 1)
    matches = np.full(len(distinct), float(others))
    for column in distinct.T:
        _, place, rows = np.unique(column, return_inverse=True, return_counts=True)
        matches *= (rows[place] - 1) / others
    return matches


def _discount(book: Book) -> Floats:
    """1 / (1 + (m − 1)·ρ) for a row in a group of m, where ρ is how alike a group's outcomes are.

    This is Kish's design effect: m loans that always end alike are worth one.
    """
    assert book.groups is not None
    rows, residual = np.bincount(book.groups), book.bad - book.bad.mean()
    sums, squares = (np.bincount(book.groups, x)[rows > 1] for x in (residual, residual**2))
    alike = ((sums**2 - squares) / (rows[rows > 1] - 1)).sum() / max(squares.sum(), 1e-12)
    return np.asarray(1 / (1 + (rows[book.groups] - 1) * np.clip(alike, 0, 1)))


def _copy_warnings(book: Book, original: Ints) -> Iterator[WarningMessage]:
    copy = original != np.arange(len(book))
    if not copy.any():
        return
    untied = copy if book.ids is None else copy & (book.ids != book.ids[original])
    rate, once = book.default_rate, float(book.bad[~copy].mean())
    found = (
        f"{copy.sum():,} of the {len(book):,} rows are copies of others, and were validated as one"
    )
    if abs(book.bad.mean() - once) > RATE_SHIFT * once and abs(rate - once) > RATE_SHIFT * once:
        yield WarningMessage(
            code="repeated_rows",
            message=f"{found}. The default rate is {rate:.1%} with the copies and {once:.1%} "
            "without, and pd follows the copied rate. If rows were copied to balance the book, "
            "remove them, or give weights that restore the true rate.",
        )
    elif untied.mean() >= MANY_COPIES or copy.mean() >= MOSTLY_COPIES:
        yield WarningMessage(
            code="repeated_rows",
            message=f"{found}. Remove the copies, and check the export for a join that made them.",
        )
