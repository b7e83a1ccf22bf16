"""The folded form of a kernel and its weights: what scoring evaluates."""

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
        """(n,): the term's share of the margin."""

    @abstractmethod
    def explain(self, rows: KernelInput) -> tuple[Floats, Floats]:
        """Margins (n,), and Shapley values (n, columns), which add up to margin − base."""

    def sweep(self, rows: KernelInput, which: Ints, columns: Ints, grid: KernelInput) -> Floats:
        """(pairs, points): the margins of `rows[which]`, with one column at each row of `grid`."""
        found = np.empty((len(which), len(grid)))
        for part in chunks(len(which), 128):
            own = np.repeat(which[part], len(grid))
            varied, moved = rows[own], (np.arange(len(own)), np.repeat(columns[part], len(grid)))
            varied.X[moved] = grid.X.T[columns[part]].ravel()
            varied.cells[moved] = grid.cells.T[columns[part]].ravel()
            found[part] = self.margin(varied).reshape(-1, len(grid))
        return found


@dataclass
class FoldedModel:
    """Kernels add themselves to this. `shares` is each cell's share of the training book."""

    partition: Partition
    shares: Floats
    effects: Floats  # one number a cell
    terms: list[InteractionTerm] = field(default_factory=list)
    link_effects: dict[str, float] | None = None  # one number a customer


@cache
def gauss_legendre(nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre points and weights on [0, 1], each (nodes,); exact to degree 2·nodes − 1."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    return (points + 1) / 2, weights / 2


def exact_node_count(factors: int) -> int:
    """⌈factors/2⌉: a Shapley value's integrand has the degree factors − 1."""
    return max(1, (factors + 1) // 2)
