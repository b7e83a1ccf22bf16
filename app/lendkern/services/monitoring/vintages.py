"""Recorded outcomes, as a default curve for each month of decisions."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from lendkern.db.monitoring import DayCounts, ScoredOutcomes
from lendkern.survival.vintage_curves import VintageCurve, vintage_curve


def vintages(
    judged: ScoredOutcomes, days: Sequence[DayCounts], window_months: int | None
) -> Iterator[VintageCurve]:
    """Oldest first; only months that have an outcome."""
    approvals, months = Counter[int](), judged.month
    for own in days:
        approvals[own.day.year * 100 + own.day.month] += own.approve
    for month in np.unique(months).tolist():
        rows = months == month
        without_outcome = max(approvals[month] - int(judged.approved[rows].sum()), 0)
        decided, dated = judged.days(rows)
        yield vintage_curve(
            decided, dated, judged.bad[rows], judged.pd[rows], without_outcome, window_months
        )
