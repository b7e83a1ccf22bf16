"""Recorded outcomes, as a default curve for each month of decisions."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from lendkern.db.monitoring import DayCounts, ScoredOutcomes
from lendkern.survival.vintage_curves import VintageCurve, vintage_curve


def vintages(
    judged: ScoredOutcomes, days: Sequence[DayCounts], window_months: int | None
) -> Iterator[VintageCurve]:
    """Yield a default curve for each month that has an outcome, oldest first."""
    approvals, months = Counter[int](), judged.month
    for counts in days:
        approvals[counts.day.year * 100 + counts.day.month] += counts.approve
    for month in np.unique(months).tolist():
        rows = months == month
        without_outcome = max(approvals[month] - int(judged.approved[rows].sum()), 0)
        decided, dated = judged.days(rows)
        yield vintage_curve(
            decided, dated, judged.bad[rows], judged.pd[rows], without_outcome, window_months
        )
