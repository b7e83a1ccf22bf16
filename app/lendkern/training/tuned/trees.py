"""Segments: the leaves of shallow trees, boosted on what the smooth blocks leave unexplained."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lendkern.model.arrays import Floats, Ints
from lendkern.model.blocks import Block
from lendkern.model.book import Book
from lendkern.model.cells import Rows
from lendkern.model.segments import RANKS, Segments
from lendkern.training.tuned.columns import Columns
from lendkern.training.tuned.joint import free_columns
from lendkern.training.tuned.solver import Solver

TREES, DEPTH, RATE = 120, 6, 0.16
TREE_ROWS, TREE_COLUMNS, COLUMN_SHARE = 30_000, 14, 0.6
MIN_CURVATURE, RIDGE = 0.15, 0.4
WEAK_GAIN, STRONG_GAIN = 9.0, 19.0  # a split's gain is about χ² with one degree of freedom
PATIENCE = 3  # trees in a row without a strong split, before boosting gives up

# A segment: for each of its columns, the lowest and highest rank, and whether empty is in.
Conditions = dict[int, tuple[int, int, bool]]


@dataclass(frozen=True)
class _Splits:
    """For each node of one level. A node that does not split sends all its rows left."""

    column: Ints
    last_left: Ints
    empty_left: NDArray[np.bool_]
    gain: Floats  # once the tree is grown, the greatest at or below the node

    def route(self, ranked: NDArray[np.uint8], node: Ints, min_gain: float) -> Ints:
        """Each row's node on the next level."""
        rank = ranked.ravel()[(self.column * len(node))[node] + np.arange(len(node))]
        right = np.arange(RANKS) > self.last_left[:, None]
        right[:, 0] = ~self.empty_left
        right[self.gain <= min_gain] = False
        return np.asarray(2 * node + right.ravel()[node * RANKS + rank])

    def children(self, node: int, leaf: Conditions, min_gain: float) -> list[Conditions]:
        if self.gain[node] <= min_gain:
            return [leaf]
        column, last = int(self.column[node]), int(self.last_left[node])
        low, high, empty = leaf.get(column, (1, RANKS, True))
        left = (low, min(high, last), empty and bool(self.empty_left[node]))
        right = (max(low, last + 1), high, empty and not self.empty_left[node])
        return [leaf | {column: left}, leaf | {column: right}]


def segment_blocks(
    book: Book, columns: Columns, effects: Floats, start: Solver, rng: np.random.Generator
) -> tuple[Block, Block] | None:
    """The leaves of one run of trees, pruned hard and lightly. None if no split is strong."""
    usable, ranks, rows = free_columns(book), _ranks(book, columns, effects), start.design.rows
    if len(usable) < 2:
        return None
    ranked = np.ascontiguousarray(ranks.astype(np.uint8)[rows.cells].T)
    y, margins = start.y, start.margins.copy()
    width = int(np.clip(round(COLUMN_SHARE * len(usable)), 4, TREE_COLUMNS))
    trees: list[list[_Splits]] = []
    weak_run = 0
    while len(trees) < TREES and weak_run < PATIENCE + len(trees) // 3:
        slope, curvature = start.loss(y * margins)
        g, h = -start.weight * y * slope, start.weight * curvature
        sample = rng.permutation(len(y))[: min(TREE_ROWS, int(0.8 * len(y)))]
        tree = _grow(
            ranked.take(sample, axis=1), rng.permutation(usable)[:width], g[sample], h[sample]
        )
        leaf = np.zeros(len(y), np.int64)
        for splits in tree:
            leaf = splits.route(ranked, leaf, WEAK_GAIN)
        margins += RATE * (np.bincount(leaf, g) / (np.bincount(leaf, h) + RIDGE))[leaf]
        trees.append(tree)
        weak_run = 0 if tree[0].gain[0] > STRONG_GAIN else weak_run + 1
    if weak_run == len(trees):
        return None
    return _block(trees, STRONG_GAIN, ranks, rows), _block(trees, WEAK_GAIN, ranks, rows)


def _block(trees: list[list[_Splits]], min_gain: float, ranks: Ints, rows: Rows) -> Block:
    leaves = (leaf for tree in trees for leaf in _leaves(tree, min_gain) if leaf)
    segments = list(dict.fromkeys(tuple(sorted(leaf.items())) for leaf in leaves))
    table = np.full((len(segments), max(map(len, segments)), 4), -1)
    for row, conditions in zip(table, segments, strict=True):
        row[: len(conditions)] = [(column, *rule) for column, rule in conditions]
    column, low, high, empty = table.transpose(2, 0, 1)
    kernel = Segments(ranks=ranks, column=column, low=low, high=high, empty=empty)
    shares = np.sort((kernel.misses(rows[:500]) == 0).mean(axis=0))[::-1]
    return Block(
        name="segments", weight=1.0, kernel=kernel, eigenvalues=shares, w=np.zeros(len(table))
    )


def _ranks(book: Book, columns: Columns, effects: Floats) -> Ints:
    """Numbers in their order, after the special codes; categories in the order of their effects."""
    ranks = np.zeros(columns.partition.size, np.int64)
    for column, feature in enumerate(book.schema.scored):
        span = columns.partition.span(column)
        filled = slice(span.start + 1, span.stop)
        count = filled.stop - filled.start
        numeric = feature.kind == "numeric"
        order = np.arange(count) if numeric else np.argsort(effects[filled], kind="stable")
        share = columns.shares[filled][order]
        by_share = (share.cumsum() - share / 2) / (share.sum() or 1) * (RANKS - 2)
        ranks[filled][order] = 1 + (np.arange(count) if count < RANKS else by_share.astype(int))
    return ranks


def _grow(ranked: NDArray[np.uint8], chosen: Ints, g: Floats, h: Floats) -> list[_Splits]:
    """One tree, a level at a time. `ranked` is (columns, rows)."""
    keys = ranked[chosen] + RANKS * np.arange(len(chosen))[:, None]
    tiled = np.tile(g, len(chosen)), np.tile(h, len(chosen))
    node, tree = np.zeros(len(g), np.int64), []
    for level in range(DEPTH):
        shape = (2**level, len(chosen), RANKS)
        slots = (keys + node * (len(chosen) * RANKS)).ravel()
        sums = (np.bincount(slots, x, np.prod(shape)).reshape(shape) for x in tiled)
        tree.append(_best_splits(chosen, *sums))
        node = tree[-1].route(ranked, node, 0)
    # An interaction shows only below its first split, so a split is worth what follows from it.
    below = np.zeros(2**DEPTH)
    for splits in reversed(tree):
        best = np.maximum(splits.gain, below.reshape(-1, 2).max(axis=1))
        splits.gain[:] = below = best * (splits.gain > 0)
    return tree


def _leaves(tree: list[_Splits], min_gain: float) -> list[Conditions]:
    leaves: dict[int, Conditions] = {0: {}}
    for splits in tree:
        leaves = {
            2 * node + side: child
            for node, leaf in leaves.items()
            for side, child in enumerate(splits.children(node, leaf, min_gain))
        }
    return list(leaves.values())


def _best_splits(chosen: Ints, g: Floats, h: Floats) -> _Splits:
    """From sums by (node, column, rank). Empty cells, at rank 0, may go either way."""
    left_g, left_h = g.cumsum(axis=2, dtype=np.float32), h.cumsum(axis=2, dtype=np.float32)
    all_g, all_h = left_g[:, :1, -1:], left_h[:, :1, -1:]
    ways = [(left_g, left_h)]
    if h[:, :, 0].any():
        ways.append((left_g - left_g[:, :, :1], left_h - left_h[:, :, :1]))
    gains = np.stack(
        [
            (lg**2 / (lh + RIDGE) + (all_g - lg) ** 2 / (all_h - lh + RIDGE))
            * (np.minimum(lh, all_h - lh) >= MIN_CURVATURE)
            for lg, lh in ways
        ],
        axis=1,
    ).reshape(len(g), -1)
    way, column, last_left = np.unravel_index(gains.argmax(axis=1), (len(ways), *g.shape[1:]))
    gain = gains.max(axis=1) - (all_g**2 / (all_h + RIDGE)).ravel()
    nodes = np.arange(len(g))
    # Where training shows no empty cell, one goes with the larger side.
    larger = 2 * left_h[nodes, column, last_left] >= all_h.ravel()
    empty_left = np.where(h[nodes, column, 0] > 0, way == 0, larger)
    return _Splits(chosen[column], last_left, empty_left, gain)
