"""The kernel of links between customers."""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from scipy import sparse

from lendkern.arrays import Floats, Matrix
from lendkern.model.cells import KernelInput, Partition
from lendkern.model.component import ModelComponent, Sparse, require
from lendkern.model.folded import FoldedModel


class LinkKernel(ModelComponent):
    """A customer with link vector a has the row a·U₊·Λ₊^−½, whose products are A⁺."""

    kind: Literal["links"] = "links"
    ids: tuple[str, ...]
    basis: Sparse  # U₊·Λ₊^−½

    @property
    def width(self) -> int:
        """m, the number of eigenvalues kept."""
        return int(self.basis.shape[1])

    def check(self, partition: Partition) -> None:
        """Raise ValueError unless the basis is (customers, m)."""
        require(self.basis.shape[0] == len(self.ids), "links and their customers do not fit")

    def rows(self, rows: KernelInput) -> Matrix:
        """Sparse (n, m): a·U₊·Λ₊^−½, the Nyström extension of link vectors (n, customers)."""
        if rows.links is None:
            return sparse.csr_array((len(rows), self.width))
        return rows.links @ self.basis

    def fold(self, beta: Floats, into: FoldedModel) -> None:
        """One number a customer: basis·β, with β (m,)."""
        into.link_effects = dict(zip(self.ids, (self.basis @ beta).tolist(), strict=True))

    def vectors(self, count: int, links: Iterable[tuple[int, str, float]]) -> Matrix:
        """Sparse (count, customers), from (row, id, weight). Unknown ids are left out."""
        known = [(row, self._place[to], weight) for row, to, weight in links if to in self._place]
        rows, places, weights = zip(*known, strict=True) if known else ((), (), ())
        return sparse.csr_array((weights, (rows, places)), (count, len(self.ids)), float)

    @cached_property
    def _place(self) -> dict[str, int]:
        return {customer: place for place, customer in enumerate(self.ids)}
