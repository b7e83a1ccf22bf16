"""The folded form of a kernel and its weights: what scoring evaluates."""

from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np

from lendkern.model.arrays import Floats, Ints
from lendkern.model.cells import Partition, Rows


class Term(Protocol):
    """A part of the margin in which columns interact."""

    base: float  # its mean, with each column drawn independently from the training book
    columns: Ints

    def margin(self, rows: Rows) -> Floats:
        """(n,): the term's share of the margin."""

    def explain(self, rows: Rows) -> tuple[Floats, Floats]:
        """Margins (n,), and Shapley values (n, columns), which add up to margin − base."""


@dataclass
class Folded:
    """Kernels add themselves to this. `shares` is each cell's share of the training book."""

    partition: Partition
    shares: Floats
    effects: Floats  # one number a cell
    terms: list[Term] = field(default_factory=list)
    link_effects: dict[str, float] | None = None  # one number a customer


@cache
def quadrature(nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre points and weights on [0, 1], each (nodes,); exact to degree 2·nodes − 1."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    return (points + 1) / 2, weights / 2


def exact_nodes(factors: int) -> int:
    """⌈factors/2⌉: a Shapley value's integrand has the degree factors − 1."""
    return max(1, (factors + 1) // 2)
