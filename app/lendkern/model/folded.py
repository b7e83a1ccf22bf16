"""The form in which a model is scored: kernels and their weights, multiplied out.

Folding turns everything that depends on one column into a table with one effect for each cell.
Whatever depends on several columns at once becomes an `InteractionTerm`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lendkern.arrays import Floats, Ints, chunks
from lendkern.model.cells import KernelInput, Partition


class InteractionTerm(ABC):
    """A part of the margin in which columns interact."""

    base: float  # its mean, with each column drawn independently from the training book
    columns: Ints

    @abstractmethod
    def margin(self, rows: KernelInput) -> Floats:
        """Compute the term's share of each row's margin, (n,)."""

    @abstractmethod
    def explain(self, rows: KernelInput) -> tuple[Floats, Floats]:
        """Compute margins, (n,), and Shapley values, (n, columns), which sum to margin − base."""

    def sweep(
        self, rows: KernelInput, row_indices: Ints, columns: Ints, grid: KernelInput
    ) -> Floats:
        """Compute margins, (pairs, points), while one column of a row moves along `grid`.

        Pair p is the row `row_indices[p]` with the column `columns[p]`.
        """
        margins = np.empty((len(row_indices), len(grid)))
        for part in chunks(len(row_indices), 128):
            repeated = np.repeat(row_indices[part], len(grid))
            varied, moved = (
                rows[repeated],
                (np.arange(len(repeated)), np.repeat(columns[part], len(grid))),
            )
            varied.X[moved] = grid.X.T[columns[part]].ravel()
            varied.cells[moved] = grid.cells.T[columns[part]].ravel()
            margins[part] = self.margin(varied).reshape(-1, len(grid))
        return margins


@dataclass
class FoldedModel:
    """A model as look-up tables and interaction terms, filled in by each kernel's `fold`.

    `shares` is each cell's share of the training book.
    """

    partition: Partition
    shares: Floats
    effects: Floats  # one number a cell
    terms: list[InteractionTerm] = field(default_factory=list)
    link_effects: dict[str, float] | None = None  # one number a customer


@cache
def gauss_legendre(nodes: int) -> tuple[Floats, Floats]:
    """Return the Gauss-Legendre points and weights on [0, 1], each (nodes,).

    The rule is exact for polynomials up to the degree 2·nodes − 1.
    """
    points, weights = np.polynomial.legendre.leggauss(nodes)
    return (points + 1) / 2, weights / 2


def exact_node_count(factors: int) -> int:
    """Count the quadrature nodes that make a product's Shapley values exact: ⌈factors/2⌉.

    The integrand has the degree factors − 1.
    """
    return max(1, (factors + 1) // 2)
