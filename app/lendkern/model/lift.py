"""The eigen-lift and its Nyström extension, which turn a kernel into explicit features.

Let K be the kernel matrix of m reference points, and K = V·Λ·Vᵀ its eigendecomposition, cut to r
positive eigenvalues. Let k(x), (m,), be the kernel between a customer x and those points.

    Φ    = V·Λ^½            the eigen-lift of the reference points, so that Φ·Φᵀ = K
    φ(x) = Λ^−½·Vᵀ·k(x)     its Nyström extension to any x (Williams and Seeger 2001)

At a reference point, φ(x) is that point's row of Φ. A linear SVM on φ is therefore a kernel SVM.
"""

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
    """One kernel, its lift φ, and the SVM's weights `w` on that lift.

        φ(x) = √weight·(Λ^−½·Vᵀ·k(x) − centre)

    V is (m, r), and the block adds w·φ(x) to the margin. Without eigenvectors, k(x) already holds
    explicit features, and r = m.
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
        """What the field `eigenvalues` holds.

        Release 0.1.0 wrote segments' shares and ramps' widths there.
        """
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
        """Lift customers by the Nyström extension: Φ = √weight·(K·V·Λ^−½ − centre), (n, r).

        K, (n, m), holds k(x) for each customer.
        """
        phi = self.kernel.rows(rows)
        if self.eigenvectors is not None:
            phi = phi @ self.eigenvectors / np.sqrt(self.eigenvalues)
        if self.centre is not None:
            phi = dense(phi) - self.centre
        return phi * np.sqrt(self.weight)

    def beta(self) -> Floats:
        """Compute β = √weight·V·Λ^−½·w, (m,), which scores k(x) without lifting it.

        w·φ(x) = β·k(x) + `offset()`.
        """
        scaled: Floats = self.weight**0.5 * self.w
        if self.eigenvectors is None:
            return scaled
        return np.asarray(self.eigenvectors @ (scaled / np.sqrt(self.eigenvalues)))

    def offset(self) -> float:
        """Compute −√weight·centre·w, which centring adds to the intercept."""
        return 0.0 if self.centre is None else -float(self.weight**0.5 * self.centre @ self.w)
