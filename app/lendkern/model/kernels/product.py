"""Kernels over several columns at once: sums of products with one factor a column.

With μ a factor's mean over the training rows, column j's Shapley value in β·Πⱼkⱼ is

    β·(kⱼ − μⱼ)·∫₀¹ Π_{i≠j} (μᵢ + t·(kᵢ − μᵢ)) dt

(QuadraSHAP, arXiv 2605.05870). The integrand is a polynomial, so quadrature is exact.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lendkern.arrays import Floats, Ints, chunks
from lendkern.model.cells import KernelInput, Partition
from lendkern.model.component import (
    Array2D,
    Array3D,
    ComplexArray2D,
    Indices,
    ModelComponent,
    Vector,
    require,
    within,
)
from lendkern.model.folded import FoldedModel, InteractionTerm, exact_node_count, gauss_legendre

_FAR = 1e12  # further than any kernel reaches, and near enough to be squared


class Coordinates(ModelComponent):
    """Places each column on one or two axes: `shift[axis, cell] + slope[cell]·x`."""

    columns: Indices
    shift: Array2D
    slope: Vector | None = None

    def of(self, rows: KernelInput) -> Floats:
        """(n, axes, columns): shift[:, cell] + slope[cell]·x."""
        cells = rows.cells[:, self.columns]
        places: Floats = self.shift[:, cells].transpose(1, 0, 2)
        if self.slope is None:
            return places
        values = np.nan_to_num(rows.X[:, self.columns])
        return (places + (self.slope[cells] * values)[:, None]).clip(-_FAR, _FAR)


class ProductKernel(ModelComponent):
    """What the Gaussian and its random features share."""

    coordinates: Coordinates
    points: Array3D  # (axes, columns, width)
    means: Any = None  # (columns, width)
    nodes: int | None = Field(None, ge=1, le=64)  # fewer than exact; then in single precision
    tabled: bool = False  # its Shapley values come from tables by cell, which round otherwise

    @property
    def width(self) -> int:
        """m, the number of reference points or features."""
        return int(self.points.shape[2])

    @abstractmethod
    def values(self, places: NDArray[Any]) -> NDArray[Any]:
        """(n, m): the rows at `places`, (n, axes, columns), in their precision."""

    @abstractmethod
    def factors(self, places: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
        """(n, columns, m): each column's factor kⱼ, for `points` (axes, columns, m)."""

    def coefficients(self, beta: Floats) -> NDArray[Any]:
        """The numbers c for which the margin is the real part of Σ c·Π factors."""
        return beta

    def check(self, partition: Partition) -> None:
        """Raise ValueError unless coordinates, points and means agree in axes, columns and m."""
        where, (axes, columns, width) = self.coordinates, self.points.shape
        require(within(where.columns, 0, len(partition.columns)), "a kernel names no column")
        require(len(set(where.columns)) == len(where.columns) == columns, "columns do not fit")
        require(where.shift.shape == (axes, partition.size) and axes, "coordinates do not fit")
        require(where.slope is None or len(where.slope) == partition.size, "slopes do not fit")
        require(self.means is not None and self.means.shape == (columns, width), "means do not fit")

    def rows(self, rows: KernelInput) -> Floats:
        """(n, m): Πⱼkⱼ, which for a Gaussian is the k(x) of the Nyström lift."""
        return self.values(self.coordinates.of(rows))

    def with_means(self, rows: KernelInput, weight: Floats) -> Self:
        """A copy that knows μ, (columns, m): each factor's weighted mean over the training rows."""
        means = []
        for j, column in enumerate(self.coordinates.columns):
            alike = rows.cells if self.coordinates.slope is None else rows.X
            _, first, group = np.unique(alike[:, column], return_index=True, return_inverse=True)
            shares = np.bincount(group, weight) / weight.sum()
            places, points = self.coordinates.of(rows[first])[:, :, [j]], self.points[:, [j]]
            parts = chunks(len(first), 256)
            means.append(sum(shares[p] @ self.factors(places[p], points)[:, 0] for p in parts))
        return self.model_copy(update={"means": np.array(means).reshape(-1, self.width)})

    def fold(self, beta: Floats, into: FoldedModel) -> None:
        """Add the term rows·β, with β (m,)."""
        into.terms.append(ProductTerm(self, beta, into.partition))

    @cached_property
    def flat_points(self) -> Floats:
        """(axes·columns, m)"""
        return self.points.reshape(-1, self.width)


class GaussianKernel(ProductKernel):
    """exp(−Σ|Δ|^power) to each reference point. Power 1 is the rough, Laplacian form."""

    kind: Literal["gaussian"] = "gaussian"
    means: Array2D | None = None
    power: Literal[1, 2] = 2

    def values(self, places: NDArray[Any]) -> NDArray[Any]:
        """(n, m): exp(−Σ|place − point|^power)."""
        return clipped_exp(self.exponents(places))

    def exponents(self, places: NDArray[Any]) -> NDArray[Any]:
        """(n, m): −Σ|place − point|^power."""
        flat = places.reshape(len(places), len(self.flat_points))
        if self.power == 1:
            from scipy.spatial.distance import cdist  # slow to import, and few models need it

            return np.asarray(np.negative(cdist(flat, self._listed, "cityblock"), dtype=flat.dtype))
        exponent: NDArray[Any] = (2 * flat) @ self.flat_points.astype(flat.dtype, copy=False)
        exponent -= self._norms.astype(flat.dtype, copy=False)
        exponent -= (flat * flat).sum(axis=1, keepdims=True)
        return exponent

    def factors(self, places: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
        """(n, columns, m): the same, with the sum over one column's axes."""
        exponent = self.distances(places, points)
        factors: NDArray[Any] = np.exp(np.negative(exponent, out=exponent), out=exponent)
        return factors

    def distances(self, places: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
        """(n, columns, m): Σ|place − point|^power over one column's axes."""
        gaps = places[..., None] - points
        (np.abs if self.power == 1 else np.square)(gaps, out=gaps)
        return np.asarray(gaps[:, 0] if gaps.shape[1] == 1 else gaps.sum(axis=1))

    def fold(self, beta: Floats, into: FoldedModel) -> None:
        """Add the term rows·β, with β (m,)."""
        kind = GaussianTerm if self.coordinates.slope is None else ProductTerm
        into.terms.append(kind(self, beta, into.partition))

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray(np.square(self.flat_points).sum(axis=0))

    @cached_property
    def _listed(self) -> Floats:
        return np.ascontiguousarray(self.flat_points.T)


class FourierFeatures(ProductKernel):
    """Random features √(2/m)·cos(ω·z + phase); `points` holds the frequencies ω, not customers."""

    kind: Literal["fourier"] = "fourier"
    means: ComplexArray2D | None = None
    phases: Vector

    def check(self, partition: Partition) -> None:
        """As for any product, and the phases are (m,)."""
        super().check(partition)
        require(len(self.phases) == self.width, "phases do not fit")

    def values(self, places: NDArray[Any]) -> NDArray[Any]:
        """(n, m): √(2/m)·cos(ω·place + phase) (Rahimi and Recht 2007)."""
        flat = places.reshape(len(places), len(self.flat_points))
        angles = flat @ self.flat_points.astype(flat.dtype) + self.phases.astype(flat.dtype)
        values: NDArray[Any] = np.cos(angles, out=angles) * (2 / self.width) ** 0.5
        return values

    def factors(self, places: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
        """(n, columns, m): exp(i·ωⱼ·placeⱼ)."""
        return np.asarray(np.exp(1j * (places[..., None] * points).sum(axis=1)))

    def coefficients(self, beta: Floats) -> NDArray[Any]:
        """(m,): √(2/m)·β·exp(i·phase)."""
        return np.asarray(beta * np.exp(1j * self.phases) * (2 / self.width) ** 0.5)


LARGEST_TABLE = 6_000_000  # entries; a term has two, of four bytes an entry
_CACHE_ELEMENTS = 1 << 16
_BLOCK_ROWS = 32  # fewer are quicker one by one


def clipped_exp(exponent: NDArray[Any]) -> NDArray[Any]:
    """exp, in place. A floor keeps subnormal numbers, which are slow, out of later products."""
    return np.asarray(np.exp(exponent.clip(-40, 0, out=exponent), out=exponent))


class ProductTerm(InteractionTerm):
    """Σₘ βₘ·Πⱼkₘⱼ, whose base is Σₘ βₘ·Πⱼμₘⱼ."""

    def __init__(self, kernel: "ProductKernel", beta: Floats, partition: Partition) -> None:
        self.columns = kernel.coordinates.columns
        self._kernel, self._beta, self._partition = kernel, beta, partition
        coefficients = kernel.coefficients(beta)
        self.base = float((coefficients @ kernel.means.prod(axis=0)).real)
        real = np.float64 if kernel.nodes is None else np.float32
        number = np.result_type(real, np.complex64) if np.iscomplexobj(coefficients) else real
        used = np.abs(beta) > 1e-13 * np.abs(beta).max(initial=0)  # the support vectors
        nodes, weights = gauss_legendre(kernel.nodes or exact_node_count(len(self.columns)))
        self._points = np.ascontiguousarray(kernel.points[..., used], real)
        # The nudge keeps a factor that is zero from dividing by zero.
        self._means = np.ascontiguousarray(kernel.means[:, used] + 1e-18, number)
        self._nodes = nodes.astype(real)
        self._weighted = np.outer(weights, coefficients[used]).astype(number)
        self._step = max(1, _CACHE_ELEMENTS // max(self._means.size, 1))

    def margin(self, rows: KernelInput) -> Floats:
        """(n,): rows·β."""
        return self._kernel.rows(rows) @ self._beta

    def explain(self, rows: KernelInput) -> tuple[Floats, Floats]:
        """Margins (n,), and Shapley values (n, columns) by the integral above."""
        places = self._kernel.coordinates.of(rows)
        margins = self._kernel.values(places) @ self._beta
        values = self._values(rows, places)
        # What rounding and quadrature left over is shared out, so that the values add up.
        sizes = np.abs(values) + 1e-200
        missing = margins - self.base - values.sum(axis=1)
        return margins, values + sizes * (missing / (sizes.sum(axis=1) + 1e-300))[:, None]

    def _values(self, rows: KernelInput, places: Floats) -> Floats:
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

    _kernel: "GaussianKernel"
    _grid_factors: Floats | None = None  # (columns + 1, points, m), times β; a model has one grid

    def sweep(self, rows: KernelInput, which: Ints, columns: Ints, grid: KernelInput) -> Floats:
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
            rest = clipped_exp(exponents[row] + taken * (j >= 0)[:, None])
            found[part] = (self._grid_factors[j] @ rest[:, :, None])[:, :, 0]
        return found

    @cached_property
    def _own_places(self) -> Ints:
        """(d,): each column's place in `columns`, or −1."""
        places = np.full(len(self._partition.columns), -1)
        places[self.columns] = np.arange(len(self.columns))
        return places

    def _values(self, rows: KernelInput, places: Floats) -> Floats:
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
