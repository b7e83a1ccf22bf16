"""Detection of rows that are not independent: copies of a loan, and loans of one customer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lendkern.arrays import Floats, Ints
from lendkern.data.book import Book
from lendkern.data.schema import WarningMessage

RARE = 0.25  # copies are detectable for a row with fewer chance matches than this
# Equal rows may disagree in their outcomes up to these shares of what chance would give.
MIXED_COPIES, MIXED_TIES = 0.3, 0.75
LARGEST_TIE = 30  # more equal rows with both outcomes are a kind of customer, not one
MIN_OVERSAMPLED_PATTERNS = 12  # so many different rows do not all come in twos or threes by chance
MANY_COPIES, MOSTLY_COPIES, RATE_SHIFT = 0.05, 0.45, 0.1


@dataclass(frozen=True)
class DeduplicatedBook:
    """A loan book prepared for fitting, with each copied loan once.

    `book` has its `groups` of tied rows and their `discount` set.
    """

    book: Book
    representative: Ints  # for each row of the source book, the row that stands for it
    weight: Floats  # for each row, the joint weight of those that it stands for
    warnings: list[WarningMessage]

    def source_rows(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the source book's rows that `rows` stand for, and their positions in `rows`."""
        position = np.full(len(self.book), -1)
        position[rows] = np.arange(len(rows))
        source = np.flatnonzero(position[self.representative] >= 0)
        return source, position[self.representative[source]]


def find_duplicates(book: Book, keep_rows: bool) -> DeduplicatedBook:
    """Merge the copies in a book, and group its tied rows.

    With `keep_rows` every row stays at its full weight, and only the splits respect the groups.
    """
    original, groups = originals_and_groups(book)
    warnings = list(_copy_warnings(book, original))
    grouped, representative = replace(book, groups=groups), np.arange(len(book))
    if groups is None or keep_rows:
        return DeduplicatedBook(grouped, representative, book.weight, warnings)
    if book.links is None:  # links tell equal rows apart
        days = np.zeros(len(book)) if book.dates is None else book.dates.astype(np.int64)
        times = vars(book.times).values() if book.times else ()
        first, representative = _distinct_rows(np.column_stack([original, days, *times]))
        grouped = grouped.take(first)
    weight = np.bincount(representative, book.weight).astype(float)
    # An unweighted copy adds nothing. Weighted copies add up, as weights may offset the copying.
    grouped = replace(grouped, weight=weight if np.ptp(book.weight) else grouped.weight)
    if grouped.groups is not None and len(np.unique(grouped.groups)) == len(grouped):
        return DeduplicatedBook(replace(grouped, groups=None), representative, weight, warnings)
    return DeduplicatedBook(
        replace(grouped, discount=_design_effect_discount(grouped)),
        representative,
        weight,
        warnings,
    )


def originals_and_groups(book: Book) -> tuple[Ints, Ints | None]:
    """Find each row's original, and its group of tied rows; both (n,).

    A row that is no copy is its own original. Rows are tied if they share a customer or are equal
    beyond chance. The groups are None if no rows are tied.
    """
    rows, first_rows = np.arange(len(book)), book.first_rows()
    original, equal = _equal_rows(book)
    first = rows
    if book.ids is not None:
        first = np.array([first_rows.get(name, row) for row, name in enumerate(book.ids.tolist())])
    ends = np.tile(rows, 3), np.concatenate([first, original, equal])
    if np.array_equal(*ends):
        return original, None
    ties = sparse.csr_array((np.ones(3 * len(rows)), ends), (len(rows), len(rows)))
    return original, connected_components(ties, directed=False)[1]


def _equal_rows(book: Book) -> tuple[Ints, Ints]:
    """Return each row's original, and the first row that it is tied to by equal values."""
    first, pattern = _distinct_rows(book.X)
    if len(first) == len(book):
        return first, first
    original = _oversampled_originals(2 * pattern + book.bad, book)
    originals = np.flatnonzero(original == np.arange(len(book)))
    counts, defaults = (
        np.bincount(pattern[originals]),
        np.bincount(pattern[originals], book.bad[originals]),
    )
    chance = _chance_matches(book.X[first])
    rare = chance < RARE
    expected = chance[rare].sum() / 2
    if (counts[rare] - 1).sum() <= 2 * expected + 3 * np.sqrt(expected):
        return original, original
    # Columns that move together also make equal rows, but those loans end differently.
    rate, repeated = float(np.mean(defaults / counts)), rare & (counts > 1)
    mixed = (defaults > 0) & (defaults < counts)
    mixed_by_chance = 1 - rate ** counts[repeated] - (1 - rate) ** counts[repeated]
    disagreement = mixed[repeated].sum() / max(mixed_by_chance.sum(), 1e-9)
    copied = repeated & ~mixed & (disagreement <= MIXED_COPIES)
    tied = repeated & (counts <= LARGEST_TIE) & (disagreement <= MIXED_TIES)
    return np.where(copied[pattern], first[pattern], original), np.where(
        tied[pattern], first[pattern], original
    )


def _distinct_rows(X: Floats) -> tuple[Ints, Ints]:
    """Return the first row of each distinct pattern of values, and each row's pattern number.

    Patterns are compared by a 64-bit hash, and numbered in the order of the rows.
    """
    keys = np.zeros(len(X), np.uint64)
    for column in X.T:
        keys ^= (np.nan_to_num(column.astype(float), nan=np.inf) + 0.0).view(np.uint64)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
            keys = (keys ^ keys >> np.uint64(31)) * np.uint64(factor) + np.uint64(1)
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[pattern]


def _oversampled_originals(pattern: Ints, book: Book) -> Ints:
    """Find the originals where every default, or every good loan, was copied k times.

    This works even in a book so coarse that rows are often equal by chance.
    """
    counts = np.bincount(pattern)
    times = np.ones(len(book), np.int64)
    for side in (book.bad, ~book.bad):
        if len(side_counts := counts[np.unique(pattern[side])]) >= MIN_OVERSAMPLED_PATTERNS:
            times[side] = np.gcd.reduce(side_counts)
    order = np.argsort(pattern, kind="stable")
    nth = np.arange(len(book)) - (counts.cumsum() - counts)[pattern[order]]
    original = np.empty(len(book), np.int64)
    original[order] = order[np.arange(len(book)) - nth % times[order]]
    return original


def _chance_matches(distinct: Floats) -> Floats:
    """Estimate how many others each of u distinct rows would equal if columns were independent.

    The estimate is (u − 1)·Πⱼ shareⱼ.
    """
    others = max(len(distinct) - 1, 1)
    matches = np.full(len(distinct), float(others))
    for column in distinct.T:
        _, value_index, counts = np.unique(column, return_inverse=True, return_counts=True)
        matches *= (counts[value_index] - 1) / others
    return matches


def _design_effect_discount(book: Book) -> Floats:
    """Discount each row by Kish's design effect, so that m loans that end alike are worth one.

    A row in a group of m gets 1 / (1 + (m − 1)·ρ), where ρ is the correlation of outcomes within
    groups.
    """
    assert book.groups is not None
    sizes, residual = np.bincount(book.groups), book.bad - book.bad.mean()
    sums, squares = (np.bincount(book.groups, x)[sizes > 1] for x in (residual, residual**2))
    correlation = ((sums**2 - squares) / (sizes[sizes > 1] - 1)).sum() / max(squares.sum(), 1e-12)
    return np.asarray(1 / (1 + (sizes[book.groups] - 1) * np.clip(correlation, 0, 1)))


def _copy_warnings(book: Book, original: Ints) -> Iterator[WarningMessage]:
    copy = original != np.arange(len(book))
    if not copy.any():
        return
    untied = copy if book.ids is None else copy & (book.ids != book.ids[original])
    rate, rate_without = book.default_rate, float(book.bad[~copy].mean())
    summary = (
        f"{copy.sum():,} of the {len(book):,} rows are copies of others, and were validated as one"
    )
    if (
        abs(book.bad.mean() - rate_without) > RATE_SHIFT * rate_without
        and abs(rate - rate_without) > RATE_SHIFT * rate_without
    ):
        yield WarningMessage(
            code="repeated_rows",
            message=f"{summary}. The default rate is {rate:.1%} with the copies and "
            f"{rate_without:.1%} without, and pd follows the copied rate. If rows were copied to "
            "balance the book, remove them, or give weights that restore the true rate.",
        )
    elif untied.mean() >= MANY_COPIES or copy.mean() >= MOSTLY_COPIES:
        yield WarningMessage(
            code="repeated_rows",
            message=f"{summary}. Remove the copies, and check the export for a join that "
            "made them.",
        )
