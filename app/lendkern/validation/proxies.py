"""Which scored columns stand in for an audit column, and the book without one of them."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from lendkern.arrays import Ints
from lendkern.data.book import Book
from lendkern.data.schema import Schema
from lendkern.metrics.fairness import MIN_GROUP_ROWS
from lendkern.metrics.groups import quantile_edges
from lendkern.model.report import Proxy

LISTED = 5
SAMPLE_ROWS = 200_000
WEAKEST, BY_CHANCE = 0.1, 1e-4  # a column below the one, or above the other, does not stand out


def screen(book: Book, groups: Ints) -> tuple[list[Proxy], str | None]:
    """The strongest columns, and the first of them that stands out. `groups` is each row's.

    Strength is the correlation ratio η of being in a group, given the column's category or tenth,
    adjusted for their number k: η² = 1 − (1 − R²)(n − 1) / (n − k). The best-told group counts.
    """
    step = len(book) // SAMPLE_ROWS + 1
    groups, found = groups[::step], []
    n, sizes = len(groups), np.bincount(groups)
    told = np.minimum(sizes, n - sizes) >= MIN_GROUP_ROWS
    for column, feature in enumerate(book.schema.scored):
        cells = _cells(book, column, step)
        table = sparse.coo_array((np.ones(n), (cells, groups))).toarray()
        if not told.any() or not 1 < (k := len(table)) < n:
            continue
        between = (table**2 / table.sum(axis=1)[:, None]).sum(axis=0) - sizes**2 / n
        r2 = float((between[told] / (sizes - sizes**2 / n)[told]).max().clip(0, 1 - 1e-12))
        strength = max(1 - (1 - r2) * (n - 1) / (n - k), 0) ** 0.5
        chance = fdtrc(k - 1, n - k, r2 / (k - 1) / ((1 - r2) / (n - k)))
        found.append((Proxy(name=feature.name, strength=strength), chance))
    found.sort(key=lambda entry: -entry[0].strength)
    clear = (own.name for own, chance in found if own.strength >= WEAKEST and chance < BY_CHANCE)
    return [proxy for proxy, _ in found[:LISTED]], next(clear, None)


def without(book: Book, name: str) -> tuple[Book | None, list[str]]:
    """Less that column and those derived from it, which are named. None if no other is left."""
    schema = book.schema
    removed = [name, *(own for own, formula in schema.derived.items() if name in formula.reads)]
    kept = [place for own, place in schema.column_index.items() if own not in removed]
    features = tuple(feature for feature in schema.features if feature.name not in removed)
    smaller = Schema(features=features, role_columns=schema.role_columns)
    return replace(book, schema=smaller, X=book.X[:, kept]) if kept else None, removed


def _cells(book: Book, column: int, step: int) -> Ints:
    """Empty cells and each special code stand apart."""
    feature, x = book.schema.scored[column], book.X[::step, column]
    if feature.kind == "numeric":
        ranges = quantile_edges(*book.values(column), 10).searchsorted(x, side="right")
        codes = np.sort(feature.special).searchsorted(x)
        x = np.where(np.isin(x, feature.special), -1 - codes, np.where(np.isnan(x), x, ranges))
    return np.unique(x, return_inverse=True)[1]
