"""The bins against which drift is measured, frozen at training."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from lendkern.arrays import Floats
from lendkern.model.cells import Partition
from lendkern.model.component import Indices, ModelComponent, require, within

MAX_BINS = 256  # a bin is logged as one byte


class ExpectedDistribution(ModelComponent):
    """One column's bins with the training book's share in each: the expected side of a PSI."""

    name: str
    labels: tuple[str, ...]
    shares: tuple[float, ...]
    rows: int

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        require(len(self.labels) == len(self.shares) <= MAX_BINS, "bins and labels do not fit")
        require(self.rows > 0 and all(0 <= s <= 1.001 for s in self.shares), "a share is amiss")
        return self


class DriftBins(ModelComponent):
    """The drift bins of every scored column, followed by those of `pd`."""

    partition: Partition
    bin_of_cell: Indices
    baselines: tuple[ExpectedDistribution, ...]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        require(len(self.baselines) == len(self.partition.columns), "baselines do not fit")
        require(len(self.bin_of_cell) == self.partition.size, "bins do not fit the cells")
        for column, baseline in enumerate(self.baselines):
            bins = self.bin_of_cell[self.partition.span(column)]
            require(within(bins, 0, len(baseline.labels)), "a bin has no label")
        return self

    def assign(self, X: Floats, pd: Floats) -> NDArray[np.uint8]:
        """Return the bin of each value of X (n, d) and then of `pd` (n,), as (n, d + 1)."""
        cells = self.partition.cells(np.concatenate([X, pd[:, None]], axis=1))
        return self.bin_of_cell[cells].astype(np.uint8)
