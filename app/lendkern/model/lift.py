"""A block is a kernel, its Nyström lift, and the SVM's weights on that lift."""

from typing import Literal

import numpy as np
from pydantic import Field

from lendkern.arrays import Floats, Matrix, dense
from lendkern.model.cells import KernelInput, Partition
from lendkern.model.component import Array2D, ModelComponent, Vector, require
from lendkern.model.kernels.columnwise import CurveKernel
from lendkern.model.kernels.composite import Kernel
from lendkern.model.kernels.segments import SegmentKernel

SpectrumKind = Literal["eigenvalues", "shares", "widths"]


class KernelBlock(ModelComponent):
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
    def holds(self) -> SpectrumKind:
        """What `eigenvalues` is. Release 0.1.0 wrote segments' shares and ramps' widths there."""
        if self.measured or self.eigenvectors is not None:
            return "eigenvalues"
        if isinstance(self.kernel, SegmentKernel):
            return "shares"
        return "widths" if isinstance(self.kernel, CurveKernel) else "eigenvalues"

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

    def lift(self, rows: KernelInput) -> Matrix:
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
