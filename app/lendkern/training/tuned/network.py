"""The kernel block of links between customers, fitted in time linear in their number.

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
from lendkern.training.losses import logistic_derivatives
from lendkern.training.recipe import effective_sample_weight, signed_labels
from lendkern.training.spectra import gram_spectrum, link_ids

WEIGHTS, REACHES = (0.03, 0.1, 0.3, 1.0, 3.0), (0, 8)
STEPS = 60


class LinkSettings(NamedTuple):
    """The weight γ and the reach of the block of links."""

    weight: float
    reach: int


def candidate_link_settings(book: Book, spec: Spec, validated: bool) -> list[LinkSettings]:
    """List the settings to try. The first stands unless another is better."""
    if book.links is None or book.ids is None or not book.links.weight.any():
        return []
    if spec.kernel.link_gamma is not None:
        return [LinkSettings(spec.kernel.link_gamma, reach) for reach in REACHES]
    if not validated:
        return [LinkSettings(WEIGHTS[1], 0)]
    return [
        LinkSettings(0.0, 0),
        *(LinkSettings(weight, reach) for reach in REACHES for weight in WEIGHTS),
    ]


class LinkNetwork:
    """Fits the block of links to what a model's `margins`, (n,), leave unexplained."""

    def __init__(self, book: Book, margins: Floats) -> None:
        self._book, links = book, book.adjacency()
        self._unit = float(links.data.mean()) if links.data.any() else 1.0
        self._links = links / self._unit
        self._scale = np.maximum(self._links.sum(axis=1), 0.01) ** -0.25
        root = sparse.diags_array(self._scale**2)
        self._walk = ((root @ self._links @ root + sparse.eye_array(len(book))) / 2).tocsr()
        y, weight = signed_labels(book), effective_sample_weight(book)
        slope, curvature = logistic_derivatives(y * margins)
        self._root = np.sqrt(weight * curvature.clip(0.01))
        self._residual = -weight * y * slope

    def effects(self, settings: LinkSettings) -> Floats:
        """Return what a link of weight 1 to each customer adds to a margin: γ·B·A·α, (n,)."""
        return settings.weight / self._unit * self._spread(self._dual(settings), settings.reach)

    def block(self, settings: LinkSettings) -> KernelBlock:
        """Build K's Nyström lift on the solution's one direction: a·B·A·α/√(αᵀ·K·α)."""
        dual = self._dual(settings)
        effects = self._spread(dual, settings.reach)
        length = float(max(dual @ (self._links @ effects), 1e-30) ** 0.5)
        basis = sparse.csr_array(effects[:, None] / (length * self._unit))
        return KernelBlock(
            name="links",
            weight=settings.weight,
            kernel=LinkKernel(ids=link_ids(self._book), basis=basis),
            eigenvalues=gram_spectrum(self._links @ effects[:, None] / length),
            measured=True,
            w=np.array([settings.weight**0.5 * length]),
        )

    def _dual(self, settings: LinkSettings) -> Floats:
        """Take one Newton step: α = (I + γ·H·K)⁻¹·residual, with H the loss's curvatures."""
        root, links = self._root, self._links

        def matvec(x: Floats) -> Floats:
            kernel_term = root * (links @ self._spread(root * x, settings.reach))
            return np.asarray(x + settings.weight * kernel_term)

        diagonal = 1 + settings.weight * root**2 * (links @ self._scale**2)
        return np.asarray(root * _conjugate_gradients(matvec, self._residual / root, diagonal))

    def _spread(self, dual: Floats, reach: int) -> Floats:
        spread = self._scale * (self._links @ dual)
        for _ in range(reach):
            spread = self._walk @ spread
        return np.asarray(self._scale * spread)


def _conjugate_gradients(
    matvec: Callable[[Floats], Floats], target: Floats, diagonal: Floats
) -> Floats:
    """Solve M·x ≈ target, to a thousandth, for the positive definite M that `matvec` applies."""
    x, residual = np.zeros(len(target)), target.copy()
    direction = residual / diagonal
    size = first = float(residual @ direction)
    for _ in range(STEPS):
        if size <= 1e-6 * first:
            break
        product = matvec(direction)
        length = size / float(direction @ product)
        x += length * direction
        residual -= length * product
        last, size = size, float(residual @ (residual / diagonal))
        direction = residual / diagonal + size / last * direction
    return x
