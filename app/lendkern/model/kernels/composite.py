"""The composite kernel: a weighted sum of kernels on numbers, categories and links.

The exact method uses

    K(x, x') = exp(−s·‖x − x'‖²) + γ·S(x, x') + γ_link·A⁺(x, x')

The Gaussian reads the numeric columns. S, the coincidence kernel, counts the columns on which two
customers share a category, a true flag, a special code or an empty cell. A⁺ is the positive
semi-definite part of the matrix of links between customers.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from lendkern.arrays import Floats, dense
from lendkern.model.cells import KernelInput, Partition
from lendkern.model.component import ModelComponent, Sparse, require
from lendkern.model.folded import FoldedModel
from lendkern.model.kernels.columnwise import CoincidenceKernel, CurveKernel
from lendkern.model.kernels.links import LinkKernel
from lendkern.model.kernels.product import FourierFeatures, GaussianKernel, ProductKernel
from lendkern.model.kernels.segments import SegmentKernel
from lendkern.model.kernels.term_baseline import TermBaselineKernel

BaseKernel = (
    CurveKernel | CoincidenceKernel | GaussianKernel | FourierFeatures | SegmentKernel | LinkKernel
)


class CompositeKernel(ModelComponent):
    """A sum of kernels, whose row is k(x) = Σᵢ partᵢ(x)·mixᵢ.

    Each mix, (part.width, m), carries its part's weight. It maps the part's own row, such as a
    customer's category indicators, to kernel values against the m reference points.
    """

    kind: Literal["composite"] = "composite"
    parts: tuple[Annotated[BaseKernel, Field(discriminator="kind")], ...] = Field(min_length=1)
    mixes: tuple[Sparse, ...]

    @property
    def width(self) -> int:
        """The length of a kernel row, m."""
        return int(self.mixes[0].shape[1])

    def check(self, partition: Partition) -> None:
        """Raise ValueError unless each part fits the partition, and its mix is (part.width, m)."""
        for part, mix in zip(self.parts, self.mixes, strict=True):
            part.check(partition)
            require(mix.shape == (part.width, self.width), "a kernel's parts do not fit")

    def rows(self, rows: KernelInput) -> Floats:
        """Compute the kernel rows Σᵢ partᵢ(x)·mixᵢ, (n, m)."""
        total = np.zeros((len(rows), self.width))
        for part, mix in zip(self.parts, self.mixes, strict=True):
            values = part.rows(rows)
            if isinstance(part, ProductKernel):  # its mix is diagonal, on the first columns
                total[:, : part.width] += values * mix.diagonal()
            elif mix.nnz > 0.03 * np.prod(mix.shape):  # then a dense product is quicker
                total += dense(values) @ dense(mix)
            else:
                total += dense(values @ mix)
        return total

    def with_means(self, rows: KernelInput, weight: Floats) -> Self:
        """Return a copy whose product kernels hold their factors' weighted means over `rows`."""
        parts = [
            p.with_means(rows, weight) if isinstance(p, ProductKernel) else p for p in self.parts
        ]
        return self.model_copy(update={"parts": tuple(parts)})

    def fold(self, beta: Floats, into: FoldedModel) -> None:
        """Add k(x)·β to the folded model, by folding each part with its own mix·β."""
        for part, mix in zip(self.parts, self.mixes, strict=True):
            part.fold(mix @ beta, into)


Kernel = BaseKernel | CompositeKernel | TermBaselineKernel
