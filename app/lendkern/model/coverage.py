"""Detect values that lie outside what a model saw in training."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from lendkern.arrays import Bools, Floats
from lendkern.data.schema import UNSEEN, Feature, Schema
from lendkern.model.predictor import Predictor

FAR_OUTSIDE = 0.5  # of the training range's width, beyond either end

OutOfDomain = Literal["empty", "negative", "special", "level", "category", "far"]


class Coverage:
    """The values that each column took in training.

    It is worked out from each column's range and each cell's share, which every model file holds.
    """

    def __init__(self, schema: Schema, predictor: Predictor) -> None:
        self._features, partition = schema.scored, predictor.partition
        seen = [predictor.shares[partition.span(j)] > 0 for j in range(len(schema.scored))]
        empty_shares = predictor.shares[partition.offsets[:-1]]
        self._never_empty = empty_shares == 0
        self.is_constant: Bools = np.array(
            [
                is_seen.sum() == 1 and f.low == f.high and not f.is_term  # a term sets the curve
                for f, is_seen in zip(schema.scored, seen, strict=True)
            ]
        )
        self.tells_of_applicant = ~self.is_constant & [not f.is_term for f in schema.scored]
        # The chance of no value at all, if columns are empty independently.
        self.blank_share = float(empty_shares[self.tells_of_applicant].prod())
        self._far_low, self._far_high = np.array([_usual_range(f) for f in schema.scored]).T
        never_negative = [f.low is not None and f.low >= 0 for f in schema.scored]
        self._low = np.where(never_negative, np.maximum(self._far_low, 0), self._far_low)
        self._absent: dict[int, Floats] = {}  # codes and levels that were declared, and never met
        for j, (feature, cuts) in enumerate(zip(schema.scored, partition.columns, strict=True)):
            if feature.kind == "numeric":
                absent = cuts.special[~seen[j][1 : cuts.first_range]]
            else:
                absent = np.flatnonzero(~seen[j][cuts.first_range :]).astype(float)
            if len(absent):
                self._absent[j] = absent

    def gaps(self, X: Floats) -> Iterator[tuple[int, int, OutOfDomain]]:
        """Yield the row, column and kind of each value in X, (n, d), that training never saw."""
        is_suspect = (self._low > X) | (self._far_high < X) | (np.isnan(X) & self._never_empty)
        for column, absent in self._absent.items():
            is_suspect[:, column] |= (X[:, column, None] == absent).any(axis=1)
        for row, column in np.argwhere(is_suspect).tolist() if is_suspect.any() else ():
            if kind := self._classify(column, float(X[row, column])):
                yield row, column, kind

    def is_far(self, column: int, value: float) -> bool:
        """Tell whether a number lies beyond the training range by over half of its width."""
        return not self._far_low[column] <= value <= self._far_high[column]

    def _classify(self, column: int, value: float) -> OutOfDomain | None:
        feature = self._features[column]
        if np.isnan(value):
            return "empty"
        if feature.kind != "numeric":
            return "category" if value == UNSEEN else "level"
        if value in feature.special:
            return "special" if value in self._absent.get(column, ()) else None
        return "negative" if feature.low is not None and value < 0 <= feature.low else "far"


def _usual_range(feature: Feature) -> tuple[float, float]:
    if feature.low is None or feature.high is None:
        return -np.inf if feature.kind == "numeric" else 0, np.inf
    allowance = FAR_OUTSIDE * (feature.high - feature.low or max(abs(feature.low), 1))
    return feature.low - allowance, feature.high + allowance
