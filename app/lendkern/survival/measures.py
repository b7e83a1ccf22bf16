"""Hold predicted curves of default against loans of which some are still running."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.data.loan_times import LONGEST_AGE, LoanTimes
from lendkern.metrics.calibration import brier_score
from lendkern.metrics.discrimination import auc
from lendkern.model.term_structure import TermStructure
from lendkern.model.time_report import CurveComparison, HorizonFigures
from lendkern.survival.incidence import EventCounts, aalen_johansen, last_observed_month

FEWEST_LOANS, FEWEST_DEFAULTS = 30, 5
CURVES_AVERAGED = 5_000


def censoring_weights(times: LoanTimes, weight: Floats, months: int) -> Floats:
    """Weigh each loan by the inverse of the chance that its state at this age is known.

    It is known if the loan is as old as that, or as its own life. Otherwise the weight is 0. Every
    loan's age is known even after it has ended, so that chance needs no Kaplan-Meier estimate.
    """
    old_enough = np.bincount(times.age, weight, months + 1)[::-1].cumsum()[::-1] / weight.sum()
    is_known = ~times.running | (times.age >= months)
    chance = old_enough[np.minimum(times.life, months)]
    return np.asarray(np.divide(weight, chance, out=np.zeros(len(weight)), where=is_known))


class Labelled(NamedTuple):
    """Outcomes, the chances that were predicted for them, and their weights."""

    bad: Bools
    pd: Floats
    weight: Floats


@dataclass(frozen=True)
class TimedScores:
    """Loans with their times, and the `pd` that a timed model gave each."""

    bad: Bools
    times: LoanTimes
    weight: Floats
    pd: Floats
    structure: TermStructure

    @classmethod
    def of(cls, book: Book, rows: Ints, pd: Floats, structure: TermStructure) -> "TimedScores":
        return cls(book.bad[rows], book.loan_times.take(rows), book.weight[rows], pd, structure)

    def labelled_at(self, months: int) -> Labelled:
        """Label the loans by default within so many months, weighted for censoring."""
        return Labelled(
            self.bad & (self.times.life <= months),
            self.structure.chance_by_age(self.pd, self.times.term, months),
            censoring_weights(self.times, self.weight, months),
        )

    def at_age(self, months: int, out_of_time: bool) -> HorizonFigures | None:
        """Measure the chance of default by an age; None if too few loans have reached it."""
        defaulted, reached = self.bad & (self.times.life <= months), self.times.age >= months
        if (
            reached.sum() < FEWEST_LOANS
            or min(defaulted.sum(), (reached & ~defaulted).sum()) < FEWEST_DEFAULTS
        ):
            return None
        _, pd, weight = self.labelled_at(months)
        return HorizonFigures(
            months=months,
            out_of_time=out_of_time,
            loans=reached.sum(),
            defaults=defaulted.sum(),
            auc=auc(defaulted, pd, weight),
            brier=brier_score(defaulted, pd, weight),
            predicted=np.average(pd, weights=self.weight),
            observed=np.average(defaulted, weights=weight),
        )

    def curves(self, groups: dict[str, Bools]) -> Iterator[CurveComparison]:
        """Draw the predicted and the observed curve of each group that has loans."""
        for label, in_group in groups.items():
            if in_group.any():
                yield self._curve(label, np.flatnonzero(in_group))

    def _curve(self, label: str, loans: Ints) -> CurveComparison:
        structure, times, weight = self.structure, self.times.take(loans), self.weight[loans]
        rows = structure.rows(times.term)
        months = min(int(structure.lengths[rows].max()), structure.supported_months or LONGEST_AGE)
        seen = min(last_observed_month(times.age), months)
        # Like the observed curve, each month's rise rests on the loans that are old enough for it.
        sample = np.argsort(-times.age, kind="stable")[:: len(loans) // CURVES_AVERAGED + 1]
        curves = expit(
            logit(self.pd[loans[sample], None]) + structure.shifts[rows[sample], 1 : months + 1]
        )
        ages = np.arange(1, months + 1)
        shares = weight[sample, None] * ((times.age[sample, None] >= ages) | (ages > seen))
        predicted = np.average(np.diff(curves, prepend=0), axis=0, weights=shares).cumsum()
        counts = EventCounts.of(times.life, self.bad[loans], times.running, weight, seen + 1)
        observed = structure.observed[rows]
        cut_short = observed[observed < np.minimum(times.term - 1, months)]
        return CurveComparison(
            label=label,
            loans=len(loans),
            defaults=self.bad[loans].sum(),
            predicted=predicted.round(6).tolist(),
            observed=aalen_johansen(counts.hazards())[0].cumsum()[1:].round(6).tolist(),
            extrapolated_from=cut_short.min() + 1 if len(cut_short) else None,
        )
