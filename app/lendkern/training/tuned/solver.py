"""One linear SVM on all lifts, with each block's weight v learned from the evidence.

    minimise  Σᵢ weightᵢ·loss(yᵢ·(offsetᵢ + w·φᵢ + b))  +  ½·Σ_blocks ‖w‖²/v,   ramps' w ≥ 0

Steps are conjugate gradients preconditioned by the Hessian: whole for the dense blocks, and its
diagonal for the sparse ones. With dense blocks alone and a fresh Hessian, that is a Newton step.
"""

from copy import copy

import numpy as np
from scipy.linalg import lapack

from lendkern.model.arrays import Bools, Floats
from lendkern.model.blocks import Block
from lendkern.model.columnwise import Curve
from lendkern.training.losses import Loss, line_search
from lendkern.training.tuned.design import Design

TOLERANCE = 0.02  # of the squared Newton decrement gᵀ·H⁻¹·g, twice what a step would gain, in nats
PRIOR_STRENGTH = 1.0  # how many parameters' worth of pull a block's v feels towards the mean


class Solver:
    """The problem above, for y = ±1 and `weight`, each (n,). `margins` is offset + Φ·w + b."""

    def __init__(
        self, design: Design, y: Floats, weight: Floats, loss: Loss, offset: Floats | None = None
    ) -> None:
        self.design, self.y, self.weight, self.loss = design, y, weight, loss
        self.w, self.b, self.v = np.empty(0), 0.0, np.empty(0)
        self.margins = np.zeros(len(y)) if offset is None else offset.copy()
        self.converged = True
        self._signed: Bools = np.empty(0, bool)
        self._free: Bools = np.empty(0, bool)

    def add(self, blocks: list[Block], v: Floats | float) -> None:
        """Further blocks, with the weights v and w = 0."""
        self.design.add(blocks)
        self.v = np.append(self.v, np.broadcast_to(v, len(blocks)))
        sizes = [len(block.w) for block in blocks]
        ramps = [isinstance(b.kernel, Curve) and b.eigenvectors is None for b in blocks]
        self._signed = np.append(self._signed, np.repeat(np.array(ramps, bool), sizes or 0))
        self._free = np.append(self._free, np.ones(sum(sizes), bool))
        self.w = np.append(self.w, np.zeros(sum(sizes)))

    def fork(self) -> "Solver":
        """A copy that can take further blocks and steps of its own."""
        twin = copy(self)
        twin.design, twin.v, twin._free = self.design.fork(), self.v.copy(), self._free.copy()
        return twin

    def start_from(self, w: Floats, b: float) -> None:
        """Move to w, (size,), and b."""
        self.margins = self.margins + self.design.times(w - self.w) + (b - self.b)
        self.w, self.b, self._free = w.copy(), b, ~self._signed | (w > 0)

    def refresh(self) -> None:
        """Build the Hessian at the present margins."""
        self._hessian = self.design.hessian(self.weight * self.loss(self.y * self.margins)[1])

    def borrow_hessian(self, sample: "Solver") -> None:
        """A sample's Hessian, scaled up, guides the steps nearly as well as that of all rows."""
        sample.refresh()
        places, matrix, diagonal = sample._hessian
        scale = self.weight.sum() / sample.weight.sum()
        self._hessian = places, scale * matrix, scale * diagonal

    def descend(self, steps: int) -> None:
        """At most `steps` steps, preconditioned by the last Hessian."""
        self._factorise()
        self._iterate(steps)
        self._settle_signs()

    def solve(self, steps: int = 60, refresh: bool = True) -> None:
        """To convergence, including which ramps rest at zero."""
        if refresh:
            self.refresh()
        for _ in range(8):
            before = self._free.copy()
            self.descend(steps)
            if np.array_equal(before, self._free):
                return

    def reweigh(self, learned: slice = slice(None), pooled: bool = True) -> None:
        """MacKay's update: v = ‖w‖² over the number of parameters that the data determine."""
        if not len(self.v):
            return
        uncertainty = 1 / self._diagonal
        inverse_root, _ = lapack.dtrtri(self._root, lower=1)
        uncertainty[self._dense] = np.einsum("ij,ij->j", inverse_root, inverse_root)[:-1]
        starts = [span.start for span in self.design.spans]
        determined = (1 - uncertainty * self._precision()).clip(0) * self._free
        g, norms = (np.add.reduceat(x, starts)[learned] for x in (determined, self.w**2))
        mean = norms.sum() / max(g.sum(), 1e-9) if pooled else self.v[learned]
        self.v[learned] = ((norms + PRIOR_STRENGTH * mean) / (g + PRIOR_STRENGTH)).clip(1e-4, 1e3)

    def residual(self) -> Floats:
        """(n,): −∂loss/∂margin, which for the logistic loss is outcome − probability."""
        return -self.y * self.loss(self.y * self.margins)[0]

    def blocks(self) -> list[Block]:
        """The blocks with their weights, and the SVM's weights on their weighted lifts."""
        return [
            block.model_copy(update={"weight": float(v), "w": self.w[span] / np.sqrt(v)})
            for block, span, v in zip(self.design.blocks, self.design.spans, self.v, strict=True)
        ]

    def _precision(self) -> Floats:
        return np.repeat(1 / self.v, [len(block.w) for block in self.design.blocks] or 0)

    def _gradient(self) -> Floats:
        pull = -self.weight * self.residual()
        return np.append(self.design.transposed(pull) + self.w * self._precision(), pull.sum())

    def _factorise(self) -> None:
        places, matrix, diagonal = self._hessian
        precision = self._precision()
        kept = np.append(self._free[places], True)
        self._dense = places[kept[:-1]]
        self._diagonal = np.pad(diagonal, (0, len(precision) - len(diagonal))) + precision
        matrix = matrix.copy() if kept.all() else matrix[np.ix_(kept, kept)]
        # The Hessian was summed in single precision; the small extra keeps it positive definite.
        ridge = np.append(precision[self._dense], 1e-3) + 1e-5 * matrix.diagonal()
        failed = 1
        while failed:
            matrix[np.diag_indices(len(matrix))] += ridge
            self._root, failed = lapack.dpotrf(matrix.T, lower=1)
            ridge *= 100

    def _iterate(self, steps: int) -> None:
        precision, inner = self._precision(), np.append(self._dense, len(self.w))
        free = np.append(self._free, True)
        direction = last_gradient = np.zeros(len(free))
        last_decrement = np.inf
        for _ in range(steps):
            gradient = self._gradient() * free
            scaled = gradient / np.append(self._diagonal, 1)
            scaled[inner], _ = lapack.dpotrs(self._root, gradient[inner], lower=1)
            decrement = float(gradient @ scaled)
            enough = TOLERANCE * max(1, len(self.y) / 10_000)
            self.converged = decrement <= 50 * enough  # near enough, should the steps run out
            if decrement <= enough:
                return
            momentum = max(0.0, (decrement - float(last_gradient @ scaled)) / last_decrement)
            direction = momentum * direction - scaled
            direction = direction if direction @ gradient < 0 else -scaled
            last_gradient, last_decrement = gradient, decrement
            dw, db = direction[:-1], direction[-1]
            step = self.design.times(dw) + db
            penalty = float(dw * precision @ self.w), float(dw * precision @ dw)
            t = line_search(self.loss, self.y * self.margins, self.y * step, self.weight, *penalty)
            self.w, self.b, self.margins = self.w + t * dw, self.b + t * db, self.margins + t * step

    def _settle_signs(self) -> None:
        """Ramps that went negative rest at zero; resting ones that want to rise are freed."""
        if self._signed.any():
            negative = self._signed & (self.w < 0)
            if negative.any():
                self.start_from(np.where(negative, 0, self.w), self.b)
            else:
                self._free |= self._gradient()[:-1] < -1e-3
