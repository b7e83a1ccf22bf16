"""A loan book: past loans, read, checked and ready to fit."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lendkern.model.arrays import Bools, Floats, Ints
from lendkern.model.schema import Notice, Schema

Texts = NDArray[np.object_]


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
    ids: Texts | None = None
    dates: NDArray[np.datetime64] | None = None
    links: Links | None = None
    audit: dict[str, Texts] = field(default_factory=dict)  # None where a cell is empty
    reading: dict[str, Any] = field(default_factory=dict)  # how the file was read, as JSON
    warnings: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return len(self.bad)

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
            audit={name: cells[rows] for name, cells in self.audit.items()},
        )
