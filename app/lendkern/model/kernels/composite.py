"""The composite kernel: several kernels whose rows are mixed into one."""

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

BaseKernel = (
    CurveKernel | CoincidenceKernel | GaussianKernel | FourierFeatures | SegmentKernel | LinkKernel
)


class CompositeKernel(ModelComponent):
    """Several kernels as one: its rows are Σ part.rows·mix."""

    kind: Literal["composite"] = "composite"
    parts: tuple[Annotated[BaseKernel, Field(discriminator="kind")], ...] = Field(min_length=1)
    mixes: tuple[Sparse, ...]

    @property
    def width(self) -> int:
        """m, the length of a row."""
        return int(self.mixes[0].shape[1])

    def check(self, partition: Partition) -> None:
        """Raise ValueError unless each part fits the partition, and its mix is (part.width, m)."""
        for part, mix in zip(self.parts, self.mixes, strict=True):
            part.check(partition)
            require(mix.shape == (part.width, self.width), "a kernel's parts do not fit")

    def rows(self, rows: KernelInput) -> Floats:
        """(n, m): Σ part.rows·mix."""
        total = np.zeros((len(rows), self.width))
        for part, mix in zip(self.parts, self.mixes, strict=True):
            values = part.rows(rows)
            if isinstance(part, ProductKernel):  # its mix only puts it first
                total[:, : part.width] += values * mix.diagonal()
            elif mix.nnz > 0.03 * np.prod(mix.shape):
                total += dense(values) @ dense(mix)
            else:
                total += dense(values @ mix)
        return total

    def with_means(self, rows: KernelInput, weight: Floats) -> Self:
        """A copy whose products know their factors' means over `rows`, weighted (n,)."""
        parts = [
            p.with_means(rows, weight) if isinstance(p, ProductKernel) else p for p in self.parts
        ]
        return self.model_copy(update={"parts": tuple(parts)})

    def fold(self, beta: Floats, into: FoldedModel) -> None:
        """Add rows·β, with β (m,), as Σ part.rows·(mix·β)."""
        for part, mix in zip(self.parts, self.mixes, strict=True):
            part.fold(mix @ beta, into)


Kernel = BaseKernel | CompositeKernel
