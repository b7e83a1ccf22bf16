"""Kernels over several columns at once: sums of products with one factor a column."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lendkern.model.arrays import (
    Array2D,
    Array3D,
    ComplexArray2D,
    Floats,
    Indices,
    Part,
    Vector,
    require,
    within,
)
from lendkern.model.cells import Partition, Rows, chunks
from lendkern.model.folded import Folded
from lendkern.model.products import GaussianTerm, ProductTerm, exponential

_FAR = 1e12  # further than any kernel reaches, and near enough to be squared


class Coordinates(Part):
    """Places each column on one or two axes: `shift[axis, cell] + slope[cell]·x`."""

    columns: Indices
    shift: Array2D
    slope: Vector | None = None

    def of(self, rows: Rows) -> Floats:
        """(n, axes, columns): shift[:, cell] + slope[cell]·x."""
        cells = rows.cells[:, self.columns]
        places: Floats = self.shift[:, cells].transpose(1, 0, 2)
        if self.slope is None:
            return places
        values = np.nan_to_num(rows.X[:, self.columns])
        return (places + (self.slope[cells] * values)[:, None]).clip(-_FAR, _FAR)


class Product(Part):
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

    def rows(self, rows: Rows) -> Floats:
        """(n, m): Πⱼkⱼ, which for a Gaussian is the k(x) of the Nyström lift."""
        return self.values(self.coordinates.of(rows))

    def with_means(self, rows: Rows, weight: Floats) -> Self:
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

    def fold(self, beta: Floats, into: Folded) -> None:
        """Add the term rows·β, with β (m,)."""
        into.terms.append(ProductTerm(self, beta, into.partition))

    @cached_property
    def flat_points(self) -> Floats:
        """(axes·columns, m)"""
        return self.points.reshape(-1, self.width)


class Gaussian(Product):
    """exp(−Σ|Δ|^power) to each reference point. Power 1 is the rough, Laplacian form."""

    kind: Literal["gaussian"] = "gaussian"
    means: Array2D | None = None
    power: Literal[1, 2] = 2

    def values(self, places: NDArray[Any]) -> NDArray[Any]:
        """(n, m): exp(−Σ|place − point|^power)."""
        return exponential(self.exponents(places))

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

    def fold(self, beta: Floats, into: Folded) -> None:
        """Add the term rows·β, with β (m,)."""
        kind = GaussianTerm if self.coordinates.slope is None else ProductTerm
        into.terms.append(kind(self, beta, into.partition))

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray(np.square(self.flat_points).sum(axis=0))

    @cached_property
    def _listed(self) -> Floats:
        return np.ascontiguousarray(self.flat_points.T)


class Fourier(Product):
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
