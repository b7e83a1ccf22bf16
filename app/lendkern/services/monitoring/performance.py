"""Predictions held against outcomes."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from lendkern.arrays import Floats
from lendkern.data.schema import WarningMessage
from lendkern.data.spec import Scaling
from lendkern.db.monitoring import ScoredOutcomes
from lendkern.metrics.summary import OutcomeFigures, outcome_figures


class BandFigures(OutcomeFigures):
    low: float = Field(description="The band holds scores from `low` up to, not including, `high`.")
    high: float


class MonthFigures(OutcomeFigures):
    month: str = Field(description="Of the decision, in UTC.", examples=["2030-01"])


class Performance(OutcomeFigures):
    bands: list[BandFigures] = Field(description="Each is `pdo` points wide; the lowest first.")
    months: list[MonthFigures]
    warnings: list[WarningMessage] = Field(description="Why these figures may mislead.")


def measure_performance(
    judged: ScoredOutcomes, scaling: Scaling, warnings: list[WarningMessage]
) -> Performance:
    """Hold the predictions against the outcomes: overall, by score band and by month."""

    def by(keys: Floats) -> Iterator[tuple[float, OutcomeFigures]]:
        for key in np.unique(keys).tolist():
            rows = keys == key
            yield key, outcome_figures(judged.bad[rows], judged.pd[rows])

    lows = scaling.score + np.floor((judged.score - scaling.score) / scaling.pdo) * scaling.pdo
    return Performance(
        **dict(outcome_figures(judged.bad, judged.pd)),
        bands=[BandFigures(low=low, high=low + scaling.pdo, **dict(f)) for low, f in by(lows)],
        months=[
            MonthFigures(month=f"{key // 100:04.0f}-{key % 100:02.0f}", **dict(figures))
            for key, figures in by(judged.month)
        ],
        warnings=warnings,
    )
