"""Predictions held against outcomes."""

from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel, Field

from lendkern.credit.performance import auc, brier, ks
from lendkern.model.arrays import Bools, Floats
from lendkern.model.schema import Notice
from lendkern.model.spec import Scaling
from lendkern.store.monitoring import Judged


class Figures(BaseModel):
    """Over loans with an outcome. AUC and KS are null unless both outcomes occur."""

    outcomes: int
    defaults: int
    predicted: float | None = Field(description="The mean `pd`.")
    actual: float | None = Field(description="The share that defaulted.")
    auc: float | None
    ks: float | None
    brier: float | None


class BandFigures(Figures):
    low: float = Field(description="The band holds scores from `low` up to, not including, `high`.")
    high: float


class MonthFigures(Figures):
    month: str = Field(description="Of the decision, in UTC.", examples=["2030-01"])


class Performance(Figures):
    bands: list[BandFigures] = Field(description="Each is `pdo` points wide; the lowest first.")
    months: list[MonthFigures]
    warnings: list[Notice] = Field(description="Why these figures may mislead.")


def figures(bad: Bools, pd: Floats) -> Figures:
    return Figures(
        outcomes=len(bad),
        defaults=int(bad.sum()),
        predicted=float(pd.mean()) if len(bad) else None,
        actual=float(bad.mean()) if len(bad) else None,
        auc=auc(bad, pd),
        ks=ks(bad, pd),
        brier=brier(bad, pd),
    )


def performance(judged: Judged, scaling: Scaling, warnings: list[Notice]) -> Performance:
    def by(keys: Floats) -> Iterator[tuple[float, Figures]]:
        for key in np.unique(keys).tolist():
            rows = keys == key
            yield key, figures(judged.bad[rows], judged.pd[rows])

    lows = scaling.score + np.floor((judged.score - scaling.score) / scaling.pdo) * scaling.pdo
    return Performance(
        **dict(figures(judged.bad, judged.pd)),
        bands=[BandFigures(low=low, high=low + scaling.pdo, **dict(f)) for low, f in by(lows)],
        months=[
            MonthFigures(month=f"{key // 100:04.0f}-{key % 100:02.0f}", **dict(found))
            for key, found in by(judged.month)
        ],
        warnings=warnings,
    )
