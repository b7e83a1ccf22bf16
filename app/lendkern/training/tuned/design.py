"""The lifts of all blocks side by side, as products and a Hessian, without one large matrix."""

from collections import defaultdict
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lendkern.model.arrays import Floats, Ints, Matrix, dense
from lendkern.model.blocks import Block
from lendkern.model.cells import Partition, Rows, chunks
from lendkern.model.columnwise import Coincidence, Curve
from lendkern.model.joint import Product
from lendkern.model.segments import Segments
from lendkern.training.parallel import each, each_here

DENSE_LEVELS = 48  # a coincidence with more groups stays sparse
CACHED_ENTRIES = 60_000_000  # a joint lift that is larger is computed again for each product
DENSE_SEGMENTS = 1_500  # segments overlap, so the Hessian holds them whole up to this many
CHUNK_ROWS = 4_096


class Design:
    """Weights are one vector: each block's in order. Blocks are taken at weight 1."""

    def __init__(self, partition: Partition, rows: Rows) -> None:
        self.partition, self.rows = partition, rows
        self.blocks: list[Block] = []
        self.spans: list[slice] = []
        self.size = 0
        count, columns = rows.cells.shape
        starts = np.arange(0, count * columns + 1, columns)
        entries = (np.ones(count * columns), rows.cells.ravel(), starts)
        self._one_hot = sparse.csr_array(entries, shape=(count, partition.size))
        self._by_cell: Matrix = sparse.csr_array((partition.size, 0))
        self._tables: defaultdict[int, list[tuple[slice, Floats]]] = defaultdict(list)
        self._joint: list[tuple[slice, _JointLift]] = []
        self._sparse: list[tuple[slice, Matrix]] = []

    def add(self, blocks: list[Block]) -> None:
        """Append the blocks' lifts to Φ, (n, size)."""
        by_cell = [self._by_cell]
        for block in blocks:
            span = slice(self.size, self.size + len(block.w))
            self.size = span.stop
            self.blocks.append(block)
            self.spans.append(span)
            lifted = sparse.csr_array((self.partition.size, len(block.w)))
            if isinstance(block.kernel, Curve | Coincidence):
                lifted = self._add_columnwise(block, block.kernel, span)
            elif isinstance(block.kernel, Product):
                self._joint.append((span, _JointLift(block, block.kernel, self.rows)))
            else:
                self._sparse.append((span, block.kernel.rows(self.rows)))
            by_cell.append(lifted)
        self._by_cell = sparse.hstack(by_cell, format="csr")

    def fork(self) -> "Design":
        """A copy that can take further blocks of its own."""
        twin = copy(self)
        twin.blocks, twin.spans = self.blocks.copy(), self.spans.copy()
        twin._joint, twin._sparse = self._joint.copy(), self._sparse.copy()
        return twin

    def cell_effects(self, w: Floats) -> Floats:
        """(cells,): what the blocks on single columns add to the margin in each cell."""
        return np.asarray(self._by_cell @ w)

    def times(self, w: Floats) -> Floats:
        """Φ·w, (n,), for w (size,)."""
        margins: Floats = self._one_hot @ self.cell_effects(w)
        for span, lift in self._joint:
            margins += lift.times(w[span])
        for span, matrix in self._sparse:
            margins += matrix @ w[span].astype(matrix.dtype)
        return margins

    def transposed(self, r: Floats) -> Floats:
        """Φᵀ·r, (size,), for r (n,)."""
        result: Floats = r @ self._one_hot @ self._by_cell
        for span, lift in self._joint:
            result[span] = lift.transposed(r)
        for span, matrix in self._sparse:
            result[span] = r.astype(matrix.dtype) @ matrix
        return result

    def hessian(self, curvature: Floats) -> tuple[Ints, Floats, Floats]:
        """Φᵀ·diag(curvature)·Φ: the dense blocks' places, their matrix with the intercept last,
        and the diagonal for the sparse blocks."""
        tables = {
            c: np.hstack([t for _, t in parts], dtype=np.float32)
            for c, parts in self._tables.items()
        }
        spans = [span for parts in self._tables.values() for span, _ in parts]
        segments = [(span, lifted) for span, lifted in self._sparse if self._is_held_whole(span)]
        spans += [span for span, _ in (*self._joint, *segments)]
        places = np.concatenate([np.empty(0, int), *(np.arange(s.start, s.stop) for s in spans)])
        matrix = np.zeros((len(places) + 1, len(places) + 1))
        cells, offsets = self.rows.cells, self.partition.offsets[:-1].astype(np.int32)
        parts = list(chunks(len(cells), CHUNK_ROWS))
        for wave in chunks(len(parts), 8):  # a wave's results are in memory at once
            tasks = [
                (
                    tables,
                    cells[p] - offsets,
                    [lift.chunk(p) for _, lift in self._joint] + [m[p] for _, m in segments],
                    curvature[p],
                )
                for p in parts[wave]
            ]
            matrix += sum(each(_gram, tasks), start=np.zeros_like(matrix))
        diagonal = curvature @ self._one_hot @ self._by_cell.power(2)
        for span, lifted in self._sparse:
            diagonal[span] = curvature @ lifted.power(2)
        return places, matrix, diagonal

    def _is_held_whole(self, span: slice) -> bool:
        kernel = self.blocks[self.spans.index(span)].kernel
        return isinstance(kernel, Segments) and kernel.width <= DENSE_SEGMENTS

    def _add_columnwise(self, block: Block, kernel: Curve | Coincidence, span: slice) -> Matrix:
        column = kernel.column if isinstance(kernel, Curve) else int(kernel.columns[0])
        own = self.partition.span(column)
        cells = np.arange(own.start, own.stop, dtype=np.int32)[:, None]
        every_cell = np.broadcast_to(cells, (len(cells), self.rows.cells.shape[1]))
        table = block.lift(Rows(np.empty((len(cells), 0)), every_cell))
        if len(block.w) <= DENSE_LEVELS:
            self._tables[column].append((span, dense(table)))
        table = sparse.csr_array(table)
        starts = np.pad(table.indptr, (own.start, self.partition.size - own.stop), "edge")
        return sparse.csr_array(
            (table.data, table.indices, starts), (self.partition.size, len(block.w))
        )


def _gram(
    tables: dict[int, NDArray[Any]],
    cells: NDArray[Any],
    others: list[Matrix],
    curvature: Floats,
) -> NDArray[Any]:
    lifts = [table.take(cells[:, column], axis=0) for column, table in tables.items()]
    scaled = np.hstack([*lifts, *map(dense, others), np.ones((len(cells), 1), np.float32)])
    scaled *= np.sqrt(curvature, dtype=np.float32)[:, None]
    return np.asarray(scaled.T @ scaled)


class _JointLift:
    """A joint block's lift, in single precision."""

    def __init__(self, block: Block, kernel: Product, rows: Rows) -> None:
        self._kernel, self._rows = kernel, rows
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
        return self._kernel.values(self._kernel.coordinates.of(self._rows[part]).astype(np.float32))
