"""The lifts of all blocks side by side, as products and a Hessian, without one large matrix."""

from copy import copy
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lendkern.arrays import Floats, Ints, Matrix, chunks, dense
from lendkern.model.cells import KernelInput, Partition
from lendkern.model.kernels.columnwise import CoincidenceKernel, CurveKernel
from lendkern.model.kernels.product import ProductKernel
from lendkern.model.kernels.segments import SegmentKernel
from lendkern.model.lift import KernelBlock
from lendkern.training.parallel import each_here, parallel_map

DENSE_LEVELS = 48  # a coincidence with more groups stays sparse
CACHED_ENTRIES = 60_000_000  # a joint lift that is larger is computed again for each product
CHUNK_ROWS = 4_096


@dataclass(frozen=True)
class _Table:
    """The lift of a block on one column, for each of the column's cells."""

    column: int
    dense: NDArray[np.float32] | None  # (cells, r); None where it has many levels
    values: Floats  # its entries, a weight at a time,
    cells: Ints  # the cell of each,
    counts: Ints  # and how many each weight has


class Design:
    """Φ, (n, size): the blocks' lifts at weight 1. Those on single columns come first."""

    def __init__(self, partition: Partition, rows: KernelInput, blocks: list[KernelBlock]) -> None:
        self.partition, self.blocks = partition, blocks
        self._tables = [_table(block, partition) for block in blocks]
        self._joint: list[_JointLift] = []
        self._index_tables()
        self._index_rows(rows)

    def on(self, rows: KernelInput) -> "Design":
        """The same blocks on other rows."""
        twin = copy(self)
        twin._index_rows(rows)
        twin._joint = [_JointLift(block, rows) for block in self.blocks[len(self._tables) :]]
        return twin

    def with_joint(self, block: KernelBlock) -> "Design":
        """With a further block over several columns, as the last."""
        twin = copy(self)
        twin.blocks = [*self.blocks, block]
        twin._joint = [*self._joint, _JointLift(block, self.rows)]
        twin.sizes = np.append(self.sizes, len(block.w))
        return twin

    def cell_effects(self, w: Floats) -> Floats:
        """(cells,): what the blocks on single columns add to the margin in each cell."""
        return np.asarray(self._by_cell @ w[: self._by_cell.shape[1]])

    def times(self, w: Floats) -> Floats:
        """Φ·w, (n,), for w (size,)."""
        margins: Floats = self._one_hot @ self.cell_effects(w)
        ends = self.sizes.cumsum()[len(self._tables) :]
        for lift, end in zip(self._joint, ends, strict=True):
            margins += lift.times(w[end - lift.size : end])
        return margins

    def transposed(self, r: Floats) -> Floats:
        """Φᵀ·r, (size,), for r (n,)."""
        by_cell = self._by_weight @ (self._by_row @ r)
        return np.concatenate([by_cell, *(lift.transposed(r) for lift in self._joint)])

    def hessian(self, curvature: Floats) -> tuple[Ints, Floats, Floats]:
        """Φᵀ·diag(curvature)·Φ: the p dense weights' places, their matrix with the intercept
        last, (p + 1, p + 1), and the diagonal, (size,), which serves for the others."""
        whole = [table.dense is not None for table in self._tables] + [True] * len(self._joint)
        places = np.flatnonzero(np.repeat(whole, self.sizes))
        matrix = np.zeros((len(places) + 1, len(places) + 1))
        cells, offsets = self.rows.cells, self.partition.offsets[:-1].astype(np.int32)
        parts = list(chunks(len(cells), CHUNK_ROWS))
        for wave in chunks(len(parts), 8):  # a wave's results are in memory at once
            tasks = [
                (
                    self._dense,
                    cells[p] - offsets,
                    [lift.chunk(p) for lift in self._joint],
                    curvature[p],
                )
                for p in parts[wave]
            ]
            for gram in parallel_map(_gram, tasks):
                matrix += gram
        # The sparse blocks' entries are 1, and so their own squares.
        diagonal = np.zeros(self.sizes.sum())
        diagonal[: self._by_cell.shape[1]] = self._by_weight @ (self._by_row @ curvature)
        diagonal[places] = matrix.diagonal()[:-1]
        return places, matrix, diagonal

    def _index_rows(self, rows: KernelInput) -> None:
        count, columns = rows.cells.shape
        index = sparse.get_index_dtype(maxval=count * columns)
        starts = np.arange(0, count * columns + 1, columns, dtype=index)
        entries = (np.ones(count * columns), rows.cells.ravel(), starts)
        self.rows, self._one_hot = rows, sparse.csr_array(entries, (count, self.partition.size))
        self._by_row = self._one_hot.T

    def _index_tables(self) -> None:
        tables = self._tables
        self.sizes: Ints = np.array([len(table.counts) for table in tables], np.int64)
        entries = (
            np.concatenate([np.empty(0), *(table.values for table in tables)]),
            np.concatenate([np.empty(0, int), *(table.cells for table in tables)]),
            np.concatenate([[0], *(table.counts for table in tables)]).cumsum(),
        )
        self._by_cell = sparse.csc_array(entries, (self.partition.size, self.sizes.sum()))
        self._by_weight = self._by_cell.T
        held = [(table.column, table.dense) for table in tables if table.dense is not None]
        self._dense = {
            column: np.hstack([lift for _, lift in own])
            for column, own in groupby(held, itemgetter(0))
        }


def column_of(block: KernelBlock) -> int:
    """The column of a block that is on a single one."""
    kernel = block.kernel
    assert isinstance(kernel, CurveKernel | CoincidenceKernel)
    return kernel.column if isinstance(kernel, CurveKernel) else int(kernel.columns[0])


def _table(block: KernelBlock, partition: Partition) -> _Table:
    column = column_of(block)
    span = partition.span(column)
    cells = np.arange(span.start, span.stop, dtype=np.int32)[:, None]
    every_cell = np.broadcast_to(cells, (len(cells), len(partition.columns)))
    lift = block.lift(KernelInput(np.empty((len(cells), 0)), every_cell))
    if len(block.w) > DENSE_LEVELS:
        lift = lift.tocsc()
        return _Table(column, None, lift.data, lift.indices + span.start, np.diff(lift.indptr))
    lift = dense(lift)
    weights, places = np.nonzero(lift.T)
    counts = np.bincount(weights, minlength=len(block.w))
    return _Table(
        column, lift.astype(np.float32), lift[places, weights], places + span.start, counts
    )


def _gram(
    tables: dict[int, NDArray[Any]], cells: NDArray[Any], joint: list[Matrix], curvature: Floats
) -> NDArray[Any]:
    lifts = [table.take(cells[:, column], axis=0) for column, table in tables.items()]
    scaled = np.hstack([*lifts, *joint, np.ones((len(cells), 1), np.float32)])
    scaled *= np.sqrt(curvature, dtype=np.float32)[:, None]
    return np.asarray(scaled.T @ scaled)


class _JointLift:
    """A joint block's lift, in single precision."""

    def __init__(self, block: KernelBlock, rows: KernelInput) -> None:
        kernel = block.kernel
        assert isinstance(kernel, ProductKernel | SegmentKernel)
        self._kernel, self._rows, self.size = kernel, rows, len(block.w)
        vectors = block.eigenvectors
        projection = (
            np.eye(kernel.width) if vectors is None else vectors / np.sqrt(block.eigenvalues)
        )
        self._projection = projection.astype(np.float32)
        self._parts = list(chunks(len(rows), 2048))
        self._cached = None
        if len(rows) * len(block.w) <= CACHED_ENTRIES:
            self._cached = np.vstack(each_here(self.chunk, self._parts))

    def chunk(self, part: slice) -> NDArray[Any]:
        if self._cached is not None:
            return self._cached[part]
        return np.asarray(self._values(part) @ self._projection)

    def times(self, w: Floats) -> NDArray[Any]:
        if self._cached is not None:
            return np.asarray(self._cached @ w.astype(np.float32))
        beta = self._projection @ w.astype(np.float32)
        return np.concatenate(each_here(lambda part: self._values(part) @ beta, self._parts))

    def transposed(self, r: Floats) -> NDArray[Any]:
        single = r.astype(np.float32)
        if self._cached is not None:
            return np.asarray(single @ self._cached)
        sums = each_here(lambda part: single[part] @ self._values(part), self._parts)
        return np.asarray(np.sum(sums, 0, np.float64) @ self._projection)

    def _values(self, part: slice) -> NDArray[Any]:
        if isinstance(self._kernel, SegmentKernel):
            return self._kernel.inside(self._rows[part]).astype(np.float32)
        return self._kernel.values(self._kernel.coordinates.of(self._rows[part]).astype(np.float32))
