"""The block of links, in time that grows as their number does.

Each customer has a hidden effect on those who are linked to them, and the kernel is

    K = A·B·A,    B = D^−¼·((I + S)/2)^reach·D^−¼,    S = D^−½·A·D^−½

with A the links, (n, n), and D their sums. At reach 0, customers are alike if they share a
neighbour. A longer reach spreads the effects over a community.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lendkern.arrays import Floats
from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.model.kernels.links import LinkKernel
from lendkern.model.lift import KernelBlock
from lendkern.training.losses import logistic
from lendkern.training.recipe import effective_sample_weight, signs
from lendkern.training.spectra import gram_spectrum, link_names

WEIGHTS, REACHES = (0.03, 0.1, 0.3, 1.0, 3.0), (0, 8)
STEPS = 60


class Linking(NamedTuple):
    """The settings of the block of links."""

    weight: float
    reach: int


def linkings(book: Book, spec: Spec, validated: bool) -> list[Linking]:
    """The settings to try; the first stands unless another is better."""
    if book.links is None or book.ids is None or not book.links.weight.any():
        return []
    if spec.kernel.link_gamma is not None:
        return [Linking(spec.kernel.link_gamma, reach) for reach in REACHES]
    if not validated:
        return [Linking(WEIGHTS[1], 0)]
    return [Linking(0.0, 0), *(Linking(weight, reach) for reach in REACHES for weight in WEIGHTS)]


class Network:
    """A book's links, and what its `margins`, (n,), leave for them to explain."""

    def __init__(self, book: Book, margins: Floats) -> None:
        self._book, links = book, book.adjacency()
        self._unit = float(links.data.mean()) if links.data.any() else 1.0
        self._links = links / self._unit
        self._scale = np.maximum(self._links.sum(axis=1), 0.01) ** -0.25
        root = sparse.diags_array(self._scale**2)
        self._walk = ((root @ self._links @ root + sparse.eye_array(len(book))) / 2).tocsr()
        y, weight = signs(book), effective_sample_weight(book)
        slope, curvature = logistic(y * margins)
        self._root = np.sqrt(weight * curvature.clip(0.01))
        self._residual = -weight * y * slope

    def effects(self, linking: Linking) -> Floats:
        """(n,): what a link of weight 1 to each customer adds to a margin, γ·B·A·α."""
        return linking.weight / self._unit * self._spread(self._dual(linking), linking.reach)

    def block(self, linking: Linking) -> KernelBlock:
        """K's Nyström lift on the one direction that the solution takes: a·B·A·α/√(αᵀ·K·α)."""
        dual = self._dual(linking)
        effects = self._spread(dual, linking.reach)
        length = float(max(dual @ (self._links @ effects), 1e-30) ** 0.5)
        basis = sparse.csr_array(effects[:, None] / (length * self._unit))
        return KernelBlock(
            name="links",
            weight=linking.weight,
            kernel=LinkKernel(ids=link_names(self._book), basis=basis),
            eigenvalues=gram_spectrum(self._links @ effects[:, None] / length),
            measured=True,
            w=np.array([linking.weight**0.5 * length]),
        )

    def _dual(self, linking: Linking) -> Floats:
        """One Newton step: α = (I + γ·H·K)⁻¹·residual, with H the loss's curvatures."""
        root, links = self._root, self._links

        def times(x: Floats) -> Floats:
            bent = root * (links @ self._spread(root * x, linking.reach))
            return np.asarray(x + linking.weight * bent)

        diagonal = 1 + linking.weight * root**2 * (links @ self._scale**2)
        return np.asarray(root * _conjugate_gradients(times, self._residual / root, diagonal))

    def _spread(self, dual: Floats, reach: int) -> Floats:
        spread = self._scale * (self._links @ dual)
        for _ in range(reach):
            spread = self._walk @ spread
        return np.asarray(self._scale * spread)


def _conjugate_gradients(
    times: Callable[[Floats], Floats], target: Floats, diagonal: Floats
) -> Floats:
    """x with M·x ≈ target, to a thousandth, for the positive definite M that `times` applies."""
    x, rest = np.zeros(len(target)), target.copy()
    direction = rest / diagonal
    size = first = float(rest @ direction)
    for _ in range(STEPS):
        if size <= 1e-6 * first:
            break
        bent = times(direction)
        length = size / float(direction @ bent)
        x += length * direction
        rest -= length * bent
        last, size = size, float(rest @ (rest / diagonal))
        direction = rest / diagonal + size / last * direction
    return x
