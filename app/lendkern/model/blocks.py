"""A block is a kernel, its Nyström lift, and the SVM's weights on that lift."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from lendkern.model.arrays import Array2D, Floats, Matrix, Part, Sparse, Vector, dense, require
from lendkern.model.cells import Partition, Rows
from lendkern.model.columnwise import Coincidence, Curve
from lendkern.model.folded import Folded
from lendkern.model.joint import Fourier, Gaussian, Product
from lendkern.model.links import LinkKernel
from lendkern.model.segments import Segments

Simple = Curve | Coincidence | Gaussian | Fourier | Segments | LinkKernel


class Composite(Part):
    """Several kernels as one: its rows are Σ part.rows·mix."""

    kind: Literal["composite"] = "composite"
    parts: tuple[Annotated[Simple, Field(discriminator="kind")], ...] = Field(min_length=1)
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

    def rows(self, rows: Rows) -> Floats:
        """(n, m): Σ part.rows·mix."""
        total = np.zeros((len(rows), self.width))
        for part, mix in zip(self.parts, self.mixes, strict=True):
            values = part.rows(rows)
            if isinstance(part, Product):  # its mix only puts it first
                total[:, : part.width] += values * mix.diagonal()
            elif mix.nnz > 0.03 * np.prod(mix.shape):
                total += dense(values) @ dense(mix)
            else:
                total += dense(values @ mix)
        return total

    def with_means(self, rows: Rows, weight: Floats) -> Self:
        """A copy whose products know their factors' means over `rows`, weighted (n,)."""
        parts = [p.with_means(rows, weight) if isinstance(p, Product) else p for p in self.parts]
        return self.model_copy(update={"parts": tuple(parts)})

    def fold(self, beta: Floats, into: Folded) -> None:
        """Add rows·β, with β (m,), as Σ part.rows·(mix·β)."""
        for part, mix in zip(self.parts, self.mixes, strict=True):
            part.fold(mix @ beta, into)


Kernel = Simple | Composite


Holds = Literal["eigenvalues", "shares", "widths"]


class Block(Part):
    """The Nyström lift (Williams and Seeger 2001): φ(x) = √weight·(Λ^−½·Vᵀ·k(x) − centre).

    k(x) is (m,), V is (m, r), and V·Λ·Vᵀ is the kernel matrix of the m reference points. The
    margin's share is w·φ(x). Without eigenvectors, k(x) holds explicit features and r = m.
    """

    name: str
    weight: float = Field(ge=0)
    kernel: Kernel = Field(discriminator="kind")
    eigenvalues: Vector  # largest first
    eigenvectors: Array2D | None = None
    centre: Vector | None = None
    w: Vector
    measured: bool = False  # `eigenvalues` are the kernel's own, whatever its kind

    @property
    def holds(self) -> Holds:
        """What `eigenvalues` is. Release 0.1.0 wrote segments' shares and ramps' widths there."""
        if self.measured or self.eigenvectors is not None:
            return "eigenvalues"
        if isinstance(self.kernel, Segments):
            return "shares"
        return "widths" if isinstance(self.kernel, Curve) else "eigenvalues"

    def check(self, partition: Partition) -> None:
        """Raise ValueError unless V is (m, r), Λ > 0, and w and the centre are (r,)."""
        self.kernel.check(partition)
        if self.eigenvectors is None:
            require(len(self.w) == self.kernel.width, "weights do not fit their kernel")
        else:
            shape = (self.kernel.width, len(self.w))
            require(self.eigenvectors.shape == shape, "eigenvectors do not fit their kernel")
            require(len(self.eigenvalues) == len(self.w), "eigenvalues do not fit")
            require(np.all(self.eigenvalues > 1e-100), "an eigenvalue is not positive")
        require(self.centre is None or len(self.centre) == len(self.w), "a centre does not fit")

    def lift(self, rows: Rows) -> Matrix:
        """Φ, (n, r): the Nyström extension √weight·(K·V·Λ^−½ − centre) of the rows K, (n, m)."""
        lifted = self.kernel.rows(rows)
        if self.eigenvectors is not None:
            lifted = lifted @ self.eigenvectors / np.sqrt(self.eigenvalues)
        if self.centre is not None:
            lifted = dense(lifted) - self.centre
        return lifted * np.sqrt(self.weight)

    def beta(self) -> Floats:
        """β = √weight·V·Λ^−½·w, (m,), which multiplies the kernel's rows directly."""
        scaled: Floats = self.weight**0.5 * self.w
        if self.eigenvectors is None:
            return scaled
        return np.asarray(self.eigenvectors @ (scaled / np.sqrt(self.eigenvalues)))

    def offset(self) -> float:
        """−√weight·centre·w: what centring adds to the intercept."""
        return 0.0 if self.centre is None else -float(self.weight**0.5 * self.centre @ self.w)
