"""A timed model's baseline: what the loan's term alone does to the odds at the horizon of `pd`."""

from typing import Literal

import numpy as np

from lendkern.arrays import Floats, Ints
from lendkern.model.cells import KernelInput, Partition
from lendkern.model.component import ModelComponent, Vector, require
from lendkern.model.folded import FoldedModel, InteractionTerm
from lendkern.model.term_structure import term_rows


class TermBaselineKernel(ModelComponent):
    """One explicit feature: a value for each term from one month on, centred on the book."""

    kind: Literal["term_baseline"] = "term_baseline"
    column: int
    values: Vector

    @property
    def width(self) -> int:
        return 1

    def check(self, partition: Partition) -> None:
        """Raise ValueError unless the column exists, and there is a value."""
        require(0 <= self.column < len(partition.columns), "a baseline names no column")
        require(len(self.values) > 0, "a baseline is empty")

    def rows(self, rows: KernelInput) -> Floats:
        """Look up the value of each row's term, (n, 1)."""
        return self.values[term_rows(rows.X[:, self.column], len(self.values)), None]

    def fold(self, beta: Floats, into: FoldedModel) -> None:
        """Add the values times β, (1,). A cell can hold several terms, so this is no table."""
        into.terms.append(_BaselineTerm(self.column, self.values * beta[0]))


class _BaselineTerm(InteractionTerm):
    """It reads one column and is centred, so its effect is its own Shapley value."""

    def __init__(self, column: int, effects: Floats) -> None:
        self.base, self.columns = 0.0, np.array([column])
        self._column, self._effects = column, effects

    def margin(self, rows: KernelInput) -> Floats:
        return self._effects[term_rows(rows.X[:, self._column], len(self._effects))]

    def explain(self, rows: KernelInput) -> tuple[Floats, Floats]:
        margins = self.margin(rows)
        return margins, margins[:, None]

    def sweep(
        self, rows: KernelInput, row_indices: Ints, columns: Ints, grid: KernelInput
    ) -> Floats:
        is_moved = (columns == self._column)[:, None]
        return np.where(is_moved, self.margin(grid), self.margin(rows)[row_indices, None])
