"""Proxy screening: which scored columns stand in for an audit column."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from lendkern.arrays import Ints
from lendkern.data.book import Book
from lendkern.metrics.fairness import MIN_GROUP_ROWS
from lendkern.metrics.groups import quantile_edges
from lendkern.model.report import Proxy

LISTED = 5
SAMPLE_ROWS = 200_000
WEAKEST, BY_CHANCE = 0.1, 1e-4  # a column below the one, or above the other, does not stand out


def screen_proxies(book: Book, groups: Ints) -> tuple[list[Proxy], str | None]:
    """Rank the scored columns by how well they predict each row's group.

    Returns the strongest columns, and the name of the first that stands out from chance. Strength
    is the correlation ratio η of being in a group, given the column's category or tenth, adjusted
    for their number k: η² = 1 − (1 − R²)(n − 1) / (n − k). The best-predicted group counts.
    """
    step = len(book) // SAMPLE_ROWS + 1
    groups, candidates = groups[::step], []
    n, sizes = len(groups), np.bincount(groups)
    is_large = np.minimum(sizes, n - sizes) >= MIN_GROUP_ROWS
    for column, feature in enumerate(book.schema.scored):
        cells = _cells(book, column, step)
        table = sparse.coo_array((np.ones(n), (cells, groups))).toarray()
        if not is_large.any() or not 1 < (k := len(table)) < n:
            continue
        between = (table**2 / table.sum(axis=1)[:, None]).sum(axis=0) - sizes**2 / n
        r2 = float((between[is_large] / (sizes - sizes**2 / n)[is_large]).max().clip(0, 1 - 1e-12))
        strength = max(1 - (1 - r2) * (n - 1) / (n - k), 0) ** 0.5
        p_value = fdtrc(k - 1, n - k, r2 / (k - 1) / ((1 - r2) / (n - k)))
        candidates.append((Proxy(name=feature.name, strength=strength), p_value))
    candidates.sort(key=lambda entry: -entry[0].strength)
    significant = (
        candidate.name
        for candidate, p_value in candidates
        if candidate.strength >= WEAKEST and p_value < BY_CHANCE
    )
    return [proxy for proxy, _ in candidates[:LISTED]], next(significant, None)


def drop_column(book: Book, name: str) -> tuple[Book | None, list[str]]:
    """Remove a column, and those derived from it, from a book.

    Returns the smaller book, or None if that has no column or lost its term; and the names removed.
    """
    schema = book.schema
    removed = [name, *(other for other, formula in schema.derived.items() if name in formula.reads)]
    remaining = [column for other, column in schema.column_index.items() if other not in removed]
    features = tuple(feature for feature in schema.features if feature.name not in removed)
    smaller = schema.replace(features=features)
    if not remaining or (schema.term_column is not None and smaller.term_column is None):
        return None, removed
    return replace(book, schema=smaller, X=book.X[:, remaining]), removed


def _cells(book: Book, column: int, step: int) -> Ints:
    """Bin a column by category or tenth, with empty cells and each special code apart."""
    feature, x = book.schema.scored[column], book.X[::step, column]
    if feature.kind == "numeric":
        ranges = quantile_edges(*book.values(column), 10).searchsorted(x, side="right")
        codes = np.sort(feature.special).searchsorted(x)
        x = np.where(np.isin(x, feature.special), -1 - codes, np.where(np.isnan(x), x, ranges))
    return np.unique(x, return_inverse=True)[1]
