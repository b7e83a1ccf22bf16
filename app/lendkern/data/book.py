"""A loan book: past loans, read, checked and ready to fit."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lendkern.arrays import Bools, Floats, Ints, Matrix, Texts
from lendkern.data.schema import OutcomeCount, ReadSummary, Schema, WarningMessage


@dataclass(frozen=True)
class Links:
    """Undirected links between rows: each pair stands once, and no row links to itself."""

    a: Ints
    b: Ints
    weight: Floats


@dataclass(frozen=True)
class Book:
    """Rows with no outcome or no weight are already left out, and counted in `reading`."""

    schema: Schema
    X: Floats
    bad: Bools
    weight: Floats
    ids: Texts | None = None  # an id may repeat, or be None
    dates: NDArray[np.datetime64] | None = None
    links: Links | None = None
    audit: dict[str, Texts] = field(default_factory=dict)  # benchmarks too; None for an empty cell
    reading: ReadSummary = field(default_factory=ReadSummary)
    warnings: tuple[WarningMessage, ...] = ()
    outcomes: tuple[OutcomeCount, ...] = ()  # as the training file had them
    held_out_pd: Floats | None = None  # as validation scored a row; NaN for the others
    cross_fitted_pd: Floats | None = None  # likewise on the served model's splits, across all dates
    # Training works these out, and they are not stored.
    groups: Ints | None = None  # rows with one number stay on one side of every split
    discount: Floats | None = None  # how much of an independent loan each row is worth

    def __len__(self) -> int:
        return len(self.bad)

    @property
    def default_rate(self) -> float:
        """Σ weight·bad / Σ weight"""
        return float(np.average(self.bad, weights=self.weight))

    def independence(self) -> Floats:
        """(n,): `discount`, which is 1 where no rows are tied."""
        return np.ones(len(self)) if self.discount is None else self.discount

    def adjacency(self) -> Matrix:
        """The symmetric matrix A of links."""
        shape = (len(self), len(self))
        if self.links is None:
            return sparse.csr_array(shape)
        one_way = sparse.csr_array((self.links.weight, (self.links.a, self.links.b)), shape)
        return one_way + one_way.T

    def first_rows(self) -> dict[str, int]:
        """Each named customer's first row, to which their links belong."""
        ids = [] if self.ids is None else self.ids.tolist()
        return {name: row for row, name in reversed(list(enumerate(ids))) if name is not None}

    def values(self, column: int) -> tuple[Floats, Floats]:
        """A column's quantities, without empty cells and special codes, and their weights."""
        x = self.X[:, column]
        real = ~np.isnan(x) & ~np.isin(x, self.schema.scored[column].special)
        return x[real], self.weight[real]

    def take(self, rows: Ints) -> "Book":
        """The given distinct rows, with the links among them."""
        links = self.links
        if links is not None:
            place = np.full(len(self), -1)
            place[rows] = np.arange(len(rows))
            a, b = place[links.a], place[links.b]
            kept = (a >= 0) & (b >= 0)
            links = Links(a[kept], b[kept], links.weight[kept])
        return replace(
            self,
            X=self.X[rows],
            bad=self.bad[rows],
            weight=self.weight[rows],
            ids=None if self.ids is None else self.ids[rows],
            dates=None if self.dates is None else self.dates[rows],
            links=links,
            held_out_pd=None if self.held_out_pd is None else self.held_out_pd[rows],
            cross_fitted_pd=None if self.cross_fitted_pd is None else self.cross_fitted_pd[rows],
            groups=None if self.groups is None else self.groups[rows],
            discount=None if self.discount is None else self.discount[rows],
            audit={name: entries[rows] for name, entries in self.audit.items()},
        )
