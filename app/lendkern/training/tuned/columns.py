"""Each column's cells, its warp to normal scores, and its own kernel blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from lendkern.arrays import Floats, Ints
from lendkern.data.book import Book
from lendkern.model.cells import ColumnCuts, KernelInput, Partition
from lendkern.model.kernels.columnwise import CoincidenceKernel, CurveKernel
from lendkern.model.lift import KernelBlock
from lendkern.training.spectra import gram_spectrum, positive_spectrum
from lendkern.training.tuned.quantiles import normal_scores, quantile_transform

KNOTS = 12
ALL_KNOTS = 400  # shared out when there are many columns
MIN_LEVEL_ROWS = 2
ZERO_SHARE = 0.01
EIGENVALUE_FLOOR = 1e-3


@dataclass(frozen=True)
class Columns:
    """A book in cells, and the blocks on single columns. No outcome has a part in them."""

    partition: Partition
    rows: KernelInput
    shares: Floats  # for each cell
    z: Floats  # for each cell: the normal score of a quantity or an ordered level, and otherwise 0
    blocks: list[KernelBlock]


def describe_columns(book: Book) -> Columns:
    """Cells, their normal scores z = Φ⁻¹(mid-rank), and each column's Nyström blocks on z."""
    features = book.schema.scored
    warps = {
        j: quantile_transform(*book.values(j))
        for j, f in enumerate(features)
        if f.kind == "numeric"
    }
    knots = int(np.clip(ALL_KNOTS // max(len(warps), 1), 4, KNOTS))
    edges = (warps[j][0] if j in warps else None for j in range(len(features)))
    partition = Partition(columns=tuple(map(ColumnCuts.of, features, edges)))
    rows = partition.rows(book.X)
    shares = rows.totals(book.weight / book.weight.sum(), partition.size)
    counts = rows.totals(np.ones(len(book)), partition.size)
    z = np.zeros(partition.size)
    blocks: list[KernelBlock] = []
    for column, (feature, cuts) in enumerate(zip(features, partition.columns, strict=True)):
        span, first = partition.span(column), cuts.first_range
        if column in warps:
            z[span][first:] = warps[column][1]
        elif feature.order or feature.monotonic:
            z[span][first:] = normal_scores(shares[span][first:])
        own = _Column(feature.name, column, span, first, shares[span], z[span][first:])
        alone = counts[span] > 0
        if feature.monotonic:
            blocks += own.ramps(knots, rising=feature.monotonic == "decreasing")
        else:
            blocks += own.curves(knots)
        if column in warps or feature.monotonic:
            alone[first:] = False
            blocks += own.coincidence("states", np.where(alone, alone.cumsum() - 1, -1))
            if not feature.monotonic and _has_many_zeros(book, column, cuts):
                zero = first + np.searchsorted(cuts.edges, 0, side="right")
                blocks += own.coincidence("zero", np.where(np.arange(cuts.size) == zero, 0, -1))
        else:
            common = counts[span] >= MIN_LEVEL_ROWS
            groups = np.where(common, common.cumsum() - 1, np.where(alone, common.sum(), -1))
            blocks += own.coincidence("levels", groups)
    return Columns(partition, rows, shares, z, blocks)


def _has_many_zeros(book: Book, column: int, cuts: ColumnCuts) -> bool:
    """Zero is no round sum: having nothing may well differ from having little."""
    return len(cuts.edges) > KNOTS and bool(np.mean(book.values(column)[0] == 0) >= ZERO_SHARE)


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
    scores: Floats  # for each range

    def curves(self, count: int) -> Iterator[KernelBlock]:
        knots = self._knots(count)
        if len(knots) < 2:
            return
        gaps, between = self.scores[:, None] - knots, knots[:, None] - knots
        # On very few knots the two kernels would span the same curves.
        for label, kernel in [("wide", _wide), ("rough", _rough)][: 2 if count > 5 else 1]:
            values, vectors = positive_spectrum(kernel(between), EIGENVALUE_FLOOR)
            yield self._curve(label, kernel(gaps), values, vectors)

    def ramps(self, count: int, rising: bool) -> Iterator[KernelBlock]:
        """Their weights are kept non-negative, so their sum can only go one way."""
        knots = self._knots(count)
        if len(knots) > 1:
            widths = np.diff(knots)
            ramps = ((self.scores[:, None] - knots[:-1]) / widths).clip(0, 1) * np.sqrt(widths)
            share = self.shares[self.first_range :]
            lift = ramps - share @ ramps / share.sum()
            values = gram_spectrum(lift * np.sqrt(len(share) * share)[:, None])
            yield self._curve("monotone", ramps if rising else -ramps, values, None)

    def coincidence(self, label: str, groups: Ints) -> Iterator[KernelBlock]:
        grouped = groups >= 0
        shares = np.bincount(groups[grouped], self.shares[grouped])
        if len(shares) and shares.max() < 1 - 1e-9:
            columns = np.array([self.column])
            yield KernelBlock(
                name=f"{self.name}: {label}",
                weight=1.0,
                kernel=CoincidenceKernel(
                    columns=columns, first_cell=self.span.start, groups=groups
                ),
                eigenvalues=np.sort(shares)[::-1],
                measured=True,
                w=np.zeros(len(shares)),
            )

    def _knots(self, count: int) -> Floats:
        """Scores of cells, at even steps of rank from the least to the greatest."""
        seen = self.scores[self.shares[self.first_range :] > 0]
        if not len(seen):
            return seen
        places = np.searchsorted(ndtr(seen), np.linspace(0, 1, count))
        return np.unique(seen if len(seen) <= count else seen[places.clip(max=len(seen) - 1)])

    def _curve(
        self, label: str, table: Floats, values: Floats, vectors: Floats | None
    ) -> KernelBlock:
        """Empty cells and special codes get the mean row, so the centred lift is 0 for them."""
        share = self.shares[self.first_range :]
        mean = share @ table / share.sum()
        table = np.vstack([np.tile(mean, (self.first_range, 1)), table])
        return KernelBlock(
            name=f"{self.name}: {label}",
            weight=1.0,
            kernel=CurveKernel(column=self.column, first_cell=self.span.start, values=table),
            eigenvalues=values,
            eigenvectors=vectors,
            centre=mean if vectors is None else mean @ vectors / np.sqrt(values),
            measured=True,
            w=np.zeros(table.shape[1] if vectors is None else len(values)),
        )
