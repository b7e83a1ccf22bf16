"""Population stability: how far applicants have moved from the training book."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import chdtri

from lendkern.arrays import Floats, Ints
from lendkern.model.bins import ExpectedDistribution
from lendkern.model.report import DriftStatus, PsiResult

WARN, ALERT = 0.10, 0.25
MIN_DECISIONS = 100


class DriftBin(BaseModel):
    label: str
    expected: float = Field(description="The share of the training book.")
    actual: float | None = Field(description="The share of the decisions.")


class Stability(BaseModel):
    """One column's population stability index (PSI), with the bins behind it."""

    psi: float | None = Field(description="Null without any decision.")
    status: DriftStatus
    bins: list[DriftBin]

    def shift(self) -> PsiResult:
        """Return the PSI and its status, without the bins."""
        return PsiResult(psi=self.psi, status=self.status)


class Drift(BaseModel):
    """The population stability of each feature and of the score."""

    features: dict[str, Stability]
    score: Stability


def measure_drift(baselines: Sequence[ExpectedDistribution], counts: Ints) -> Drift:
    """Measure the stability of every feature and of the score.

    `counts[j, b]` decisions fell in bin b of baseline j. The last baseline is the score's.
    """
    results = [
        measure_stability(baseline, row) for baseline, row in zip(baselines, counts, strict=True)
    ]
    names = [baseline.name for baseline in baselines[:-1]]
    return Drift(features=dict(zip(names, results[:-1], strict=True)), score=results[-1])


def measure_stability(baseline: ExpectedDistribution, counts: Ints | Floats) -> Stability:
    """Measure one column's PSI, and list the expected and actual share of each bin."""
    counts = counts[: len(baseline.shares)]
    total = round(counts.sum())
    shares = zip(baseline.labels, baseline.shares, counts / max(total, 1), strict=True)
    bins = [
        DriftBin(label=label, expected=before, actual=after if total else None)
        for label, before, after in shares
        if before or after
    ]
    return Stability(**dict(measure_psi(baseline, counts)), bins=bins)


def measure_psi(baseline: ExpectedDistribution, counts: Ints | Floats) -> PsiResult:
    """Compute the population stability index, Σ (actual − expected)·ln(actual / expected).

    Its status is `not_enough_data` for few decisions, or where sampling noise could explain it.
    """
    expected, counts = np.array(baseline.shares), counts[: len(baseline.shares)]
    if not (total := round(counts.sum())):
        return PsiResult(psi=None, status="not_enough_data")
    # An empty bin counts as half a row of the smaller sample, which keeps the logarithm finite.
    floor = 0.5 / max(min(total, baseline.rows), MIN_DECISIONS)
    before, after = np.maximum(expected, floor), np.maximum(counts / total, floor)
    psi = float((after - before) @ np.log(after / before))
    # With no drift at all, PSI is about (1/n + 1/m)·χ². Up to its 99.9% point, it is noise.
    freedom = max(int(np.count_nonzero(expected + counts)) - 1, 1)
    noise = (1 / total + 1 / baseline.rows) * chdtri(freedom, 0.001)
    if total < MIN_DECISIONS or WARN <= psi <= noise:
        return PsiResult(psi=psi, status="not_enough_data")
    return PsiResult(psi=psi, status="alert" if psi >= ALERT else "warn" if psi >= WARN else "ok")


def drift_onset(periods: Iterable[tuple[date, PsiResult]]) -> date | None:
    """Find when the present drift began: the first warning or alert since the last `ok` period.

    `periods` come oldest first.
    """
    began = None
    for start, result in periods:
        if result.status != "not_enough_data":
            began = None if result.status == "ok" else began or start
    return began
