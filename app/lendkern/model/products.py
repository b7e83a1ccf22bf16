"""What the kernels of joint.py add to a margin, and its Shapley values.

With μ a factor's mean over the training rows, column j's Shapley value in β·Πⱼkⱼ is

    β·(kⱼ − μⱼ)·∫₀¹ Π_{i≠j} (μᵢ + t·(kᵢ − μᵢ)) dt

(QuadraSHAP, arXiv 2605.05870). The integrand is a polynomial, so quadrature is exact.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lendkern.model.arrays import Floats, Ints
from lendkern.model.cells import Partition, Rows, chunks
from lendkern.model.folded import Term, exact_nodes, quadrature

if TYPE_CHECKING:
    from lendkern.model.joint import Gaussian, Product

LARGEST_TABLE = 6_000_000  # entries; a term has two, of four bytes an entry
_CACHE_ELEMENTS = 1 << 16
_BLOCK_ROWS = 32  # fewer are quicker one by one


def exponential(exponent: NDArray[Any]) -> NDArray[Any]:
    """exp, in place. A floor keeps subnormal numbers, which are slow, out of later products."""
    return np.asarray(np.exp(exponent.clip(-40, 0, out=exponent), out=exponent))


class ProductTerm(Term):
    """Σₘ βₘ·Πⱼkₘⱼ, whose base is Σₘ βₘ·Πⱼμₘⱼ."""

    def __init__(self, kernel: "Product", beta: Floats, partition: Partition) -> None:
        self.columns = kernel.coordinates.columns
        self._kernel, self._beta, self._partition = kernel, beta, partition
        coefficients = kernel.coefficients(beta)
        self.base = float((coefficients @ kernel.means.prod(axis=0)).real)
        real = np.float64 if kernel.nodes is None else np.float32
        number = np.result_type(real, np.complex64) if np.iscomplexobj(coefficients) else real
        used = np.abs(beta) > 1e-13 * np.abs(beta).max(initial=0)  # the support vectors
        nodes, weights = quadrature(kernel.nodes or exact_nodes(len(self.columns)))
        self._points = np.ascontiguousarray(kernel.points[..., used], real)
        # The nudge keeps a factor that is zero from dividing by zero.
        self._means = np.ascontiguousarray(kernel.means[:, used] + 1e-18, number)
        self._nodes = nodes.astype(real)
        self._weighted = np.outer(weights, coefficients[used]).astype(number)
        self._step = max(1, _CACHE_ELEMENTS // max(self._means.size, 1))

    def margin(self, rows: Rows) -> Floats:
        """(n,): rows·β."""
        return self._kernel.rows(rows) @ self._beta

    def explain(self, rows: Rows) -> tuple[Floats, Floats]:
        """Margins (n,), and Shapley values (n, columns) by the integral above."""
        places = self._kernel.coordinates.of(rows)
        margins = self._kernel.values(places) @ self._beta
        values = self._values(rows, places)
        # What rounding and quadrature left over is shared out, so that the values add up.
        sizes = np.abs(values) + 1e-200
        missing = margins - self.base - values.sum(axis=1)
        return margins, values + sizes * (missing / (sizes.sum(axis=1) + 1e-300))[:, None]

    def _values(self, rows: Rows, places: Floats) -> Floats:
        places, values = places.astype(self._points.dtype), np.empty((len(rows), len(self.columns)))
        for part in chunks(len(rows), self._step):
            values[part] = self._shapley(places[part])
        return values

    def _shapley(self, places: NDArray[Any]) -> NDArray[Any]:
        gaps = self._kernel.factors(places, self._points)
        gaps -= self._means
        mixed, integral = np.empty_like(gaps), np.zeros_like(gaps)
        for node, weighted in zip(self._nodes, self._weighted, strict=True):
            np.multiply(gaps, node, out=mixed)
            mixed += self._means
            whole = mixed.prod(axis=1) * weighted
            integral += np.divide(whole[:, None], mixed, out=mixed)
        return np.asarray(np.einsum("ndm,ndm->nd", gaps, integral).real)


class GaussianTerm(ProductTerm):
    """A Gaussian whose places depend on cells alone, so that much can be looked up."""

    _kernel: "Gaussian"
    _grid_factors: Floats | None = None  # (columns + 1, points, m), times β; a model has one grid

    def sweep(self, rows: Rows, which: Ints, columns: Ints, grid: Rows) -> Floats:
        """(pairs, points): one factor is taken out of each product, and the grid's put in."""
        kernel, own = self._kernel, self._own_places[columns]
        places = kernel.coordinates.of(rows)
        exponents, found = kernel.exponents(places), np.empty((len(which), len(grid)))
        if self._grid_factors is None:
            factors = kernel.factors(kernel.coordinates.of(grid), kernel.points) * self._beta
            outside = np.broadcast_to(self._beta, factors[:, :1].shape)
            self._grid_factors = np.concatenate([factors, outside], 1).transpose(1, 0, 2).copy()
        for part in chunks(len(which), 16):
            row, j = which[part], own[part]
            taken = kernel.distances(places[row, :, j].T[None], kernel.points[:, j])[0]
            rest = exponential(exponents[row] + taken * (j >= 0)[:, None])
            found[part] = (self._grid_factors[j] @ rest[:, :, None])[:, :, 0]
        return found

    @cached_property
    def _own_places(self) -> Ints:
        """(d,): each column's place in `columns`, or −1."""
        places = np.full(len(self._partition.columns), -1)
        places[self.columns] = np.arange(len(self.columns))
        return places

    def _values(self, rows: Rows, places: Floats) -> Floats:
        if self._tables is None:
            return super()._values(rows, places)
        mixed, ratios, shifts = self._tables
        values, weighted = np.empty((len(rows), len(self.columns))), self._weighted.ravel()
        every, step = rows.cells[:, self.columns] + shifts, _CACHE_ELEMENTS // max(len(weighted), 1)
        if min(len(rows), step) >= _BLOCK_ROWS:
            # The same arithmetic in the same order, a column of many rows at a time.
            room = np.empty((step, len(weighted)), mixed.dtype)
            for part in chunks(len(rows), step):
                first, *others = own = every[part].T
                whole, taken = mixed.take(first, axis=0), room[: len(first)]
                for cells in others:
                    whole *= mixed.take(cells, 0, taken, "clip")
                whole *= weighted
                for j, cells in enumerate(own):
                    ratios.take(cells, 0, taken, "clip")
                    values[part, j] = np.einsum("nk,nk->n", taken, whole)
            return values
        for row, cells in enumerate(every):
            whole = np.multiply.reduce(mixed.take(cells, axis=0))
            whole *= weighted
            values[row] = np.einsum("dk,k->d", ratios.take(cells, axis=0), whole)
        return values

    @cached_property
    def _tables(self) -> tuple[NDArray[Any], NDArray[Any], Ints] | None:
        """μ + t·(k − μ), and k − μ over that, each (cells, nodes·m); and where columns start."""
        sizes = np.diff(self._partition.offsets)[self.columns]
        if not self._kernel.tabled or sizes.sum() * self._weighted.size > LARGEST_TABLE:
            return None
        mixed, ratios = np.empty((2, sizes.sum(), *self._weighted.shape), self._means.dtype)
        starts, shift = sizes.cumsum() - sizes, self._kernel.coordinates.shift
        for j, column in enumerate(self.columns):
            places = shift[:, self._partition.span(column)].T[:, :, None].astype(mixed.dtype)
            gaps = self._kernel.factors(places, self._points[:, [j]]) - self._means[j]
            own = slice(starts[j], starts[j] + sizes[j])
            np.add(gaps * self._nodes[:, None], self._means[j], out=mixed[own])
            np.divide(gaps, mixed[own], out=ratios[own])
        shifts = starts - self._partition.offsets[self.columns]
        return mixed.reshape(len(mixed), -1), ratios.reshape(len(mixed), -1), shifts
