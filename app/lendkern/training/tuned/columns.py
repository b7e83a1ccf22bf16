"""Each column's cells, its warp to normal scores, and its own kernel blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from lendkern.model.arrays import Floats, Ints
from lendkern.model.blocks import Block
from lendkern.model.book import Book
from lendkern.model.cells import Cuts, Partition, Rows
from lendkern.model.columnwise import Coincidence, Curve
from lendkern.training.recipe import quantiles
from lendkern.training.spectra import positive_spectrum

CLIP = 0.001
KNOTS = 24
ALL_KNOTS = 720  # shared out when there are many columns
SPIKE_SHARE, SPIKE_ROWS = 0.02, 20
MIN_LEVEL_ROWS = 2
EIGENVALUE_FLOOR = 1e-4
# Cell edges: even in rank for the bulk, and even in normal score for the tails.
_EDGE_RANKS = np.union1d(np.linspace(0, 1, 161), ndtr(np.linspace(-3.1, 3.1, 81)))


@dataclass(frozen=True)
class Columns:
    """A book in cells, and the blocks on single columns."""

    partition: Partition
    rows: Rows
    shares: Floats  # for each cell
    z: Floats  # for each cell: a quantity's normal score, and otherwise 0
    blocks: list[Block]


def describe_columns(book: Book) -> Columns:
    """Cells, their normal scores z = Φ⁻¹(mid-rank), and each column's Nyström blocks on z."""
    features = book.schema.scored
    knots = int(np.clip(ALL_KNOTS // max(sum(f.kind == "numeric" for f in features), 1), 4, KNOTS))
    found = (_edges(book, column, knots**2 // 16) for column in range(len(features)))
    edges, spikes = zip(*found, strict=True)
    partition = Partition(columns=tuple(map(Cuts.of, features, edges)))
    rows = partition.rows(book.X)
    shares = rows.totals(book.weight / book.weight.sum(), partition.size)
    counts = rows.totals(np.ones(len(book)), partition.size)
    z = np.zeros(partition.size)
    blocks: list[Block] = []
    for column, (feature, cuts) in enumerate(zip(features, partition.columns, strict=True)):
        span, first = partition.span(column), cuts.first_range
        own = _Column(feature.name, column, span, first, shares[span])
        alone = counts[span] > 0
        if feature.kind == "numeric" or feature.monotonic:
            z[span][first:] = own.scores()
            alone[first:] = False
            if feature.monotonic:
                blocks += own.ramps(knots, rising=feature.monotonic == "decreasing")
            else:
                blocks += own.curves(knots)
                alone[first + np.searchsorted(cuts.edges, spikes[column], side="right")] = True
            blocks += own.coincidence("states", np.where(alone, alone.cumsum() - 1, -1))
        else:
            common = counts[span] >= MIN_LEVEL_ROWS
            groups = np.where(common, common.cumsum() - 1, np.where(alone, common.sum(), -1))
            blocks += own.coincidence("levels", groups)
    return Columns(partition, rows, shares, z, blocks)


def _edges(book: Book, column: int, most_spikes: int) -> tuple[Floats | None, Floats]:
    """A numeric column's cell edges, and its spikes: values, such as round sums, that recur."""
    if book.schema.scored[column].kind != "numeric":
        return None, np.empty(0)
    values, weight = book.values(column)
    step = len(values) // 200_000 + 1
    distinct, place = np.unique(values[::step], return_inverse=True)
    if len(distinct) < 2:
        return None, np.empty(0)
    share = np.bincount(place, weight[::step]) / weight[::step].sum()
    rows = np.bincount(place)
    stands_out = (rows >= SPIKE_ROWS) & (share >= max(5 * np.median(share), SPIKE_SHARE / 8))
    repeated = stands_out | ((share >= SPIKE_SHARE) & (rows >= 5))
    spikes = np.flatnonzero(repeated)[np.argsort(-share[repeated], kind="stable")[:most_spikes]]
    starts = np.union1d(np.searchsorted(share.cumsum(), _EDGE_RANKS), [*spikes, *(spikes + 1)])
    if len(distinct) <= len(_EDGE_RANKS):
        starts = np.arange(len(distinct))
    starts = starts[(starts > 0) & (starts < len(distinct))].astype(int)
    return np.unique(distinct[starts - 1] / 2 + distinct[starts] / 2), distinct[spikes]


def _wide(gaps: Floats) -> Floats:
    return np.asarray(np.exp(-(gaps**2) / 8))


def _rough(gaps: Floats) -> Floats:
    return np.asarray(np.exp(-np.abs(gaps)))


@dataclass(frozen=True)
class _Column:
    name: str
    column: int
    span: slice
    first_range: int
    shares: Floats

    def scores(self) -> Floats:
        """Normal scores of the ranges' mid-ranks. Values beyond the book act as its edge."""
        share = self.shares[self.first_range :]
        ranks = (share.cumsum() - share / 2) / (share.sum() or 1)
        return np.asarray(ndtri(ranks.clip(CLIP, 1 - CLIP)) * (share.sum() > 0))

    def curves(self, count: int) -> Iterator[Block]:
        knots = self._knots(count)
        if len(knots) < 2:
            return
        gaps, between = self.scores()[:, None] - knots, knots[:, None] - knots
        # On very few knots the two kernels would span the same curves.
        for label, kernel in [("wide", _wide), ("rough", _rough)][: 2 if count > 5 else 1]:
            values, vectors = positive_spectrum(kernel(between), EIGENVALUE_FLOOR)
            yield self._curve(label, kernel(gaps), values, vectors)

    def ramps(self, count: int, rising: bool) -> Iterator[Block]:
        """Their weights are kept non-negative, so their sum can only go one way."""
        knots = self._knots(count)
        if len(knots) > 1:
            widths = np.diff(knots)
            ramps = ((self.scores()[:, None] - knots[:-1]) / widths).clip(0, 1) * np.sqrt(widths)
            yield self._curve("monotone", ramps if rising else -ramps, np.sort(widths)[::-1], None)

    def coincidence(self, label: str, groups: Ints) -> Iterator[Block]:
        grouped = groups >= 0
        shares = np.bincount(groups[grouped], self.shares[grouped])
        if len(shares) and shares.max() < 1 - 1e-9:
            columns = np.array([self.column])
            yield Block(
                name=f"{self.name}: {label}",
                weight=1.0,
                kernel=Coincidence(columns=columns, first_cell=self.span.start, groups=groups),
                eigenvalues=np.sort(shares)[::-1],
                w=np.zeros(len(shares)),
            )

    def _knots(self, count: int) -> Floats:
        share = self.shares[self.first_range :]
        levels = np.linspace(0, 1, count)
        return np.unique(quantiles(self.scores()[share > 0], share[share > 0], levels))

    def _curve(self, label: str, table: Floats, values: Floats, vectors: Floats | None) -> Block:
        """Empty cells and special codes get the mean row, so the centred lift is 0 for them."""
        share = self.shares[self.first_range :]
        mean = share @ table / share.sum()
        table = np.vstack([np.tile(mean, (self.first_range, 1)), table])
        return Block(
            name=f"{self.name}: {label}",
            weight=1.0,
            kernel=Curve(column=self.column, first_cell=self.span.start, values=table),
            eigenvalues=values,
            eigenvectors=vectors,
            centre=mean if vectors is None else mean @ vectors / np.sqrt(values),
            w=np.zeros(len(values)),
        )
