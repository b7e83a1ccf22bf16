"""The curves and tables of a validation report, from outcomes and their `pd`."""

from itertools import pairwise

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.data.spec import Scaling
from lendkern.metrics.calibration import jeffreys_p_value
from lendkern.metrics.discrimination import auc, effective_sample_size, weights_by_pd
from lendkern.metrics.fairness import approval_ratios
from lendkern.metrics.groups import Grouping
from lendkern.model.points import score_from_log_odds
from lendkern.model.report import CalibrationBin, Cutoff, GroupFigures, RocPoint, ScoreBand

STEPS = 200


class ScoredLoans:
    """Loans with an outcome and a `pd`, from which a report's curves and tables are drawn."""

    def __init__(
        self,
        bad: Bools,
        pd: Floats,
        weight: Floats,
        independence: float = 1.0,
        exposure: Floats | None = None,
    ) -> None:
        """Where loans still run, `exposure` scales the weight of their outcomes.

        `share` then weighs what is known of every loan, such as its approval.
        """
        self.independence = independence  # how much of an independent loan a row is worth
        self.bad, self.pd, self.exposure = bad, pd, exposure
        self.share = self.weight = weight / weight.sum()
        if exposure is not None:
            self.weight = weight * exposure / (weight @ exposure)
        levels, goods, bads = weights_by_pd(bad, pd, self.weight)
        goods, bads = np.append(0, goods.cumsum()), np.append(0, bads.cumsum())
        below = goods + bads
        if exposure is not None:
            below = np.append(0, np.bincount(levels.searchsorted(pd), self.share).cumsum())
        steps = np.searchsorted(below, np.linspace(0, 1, STEPS + 1) - 1e-9)
        steps = np.unique(np.append(steps.clip(max=len(levels)), len(levels)))
        # Cut-offs lie between neighbouring levels; each comes with the weight below it.
        self._cuts = np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [1]])[steps]
        self._goods, self._bads, self._below = goods[steps], bads[steps], below[steps]

    @classmethod
    def of(cls, book: Book, rows: Ints, pd: Floats, independence: float = 1.0) -> "ScoredLoans":
        """Take the outcomes and weights from some rows of a book."""
        exposure = None if book.exposure is None else book.exposure[rows]
        return cls(book.bad[rows], pd, book.weight[rows], independence, exposure)

    def roc(self) -> list[RocPoint]:
        """Trace the ROC curve, from declining nobody to declining everybody."""
        goods, bads = (1 - below[::-1] / below[-1] for below in (self._goods, self._bads))
        return [
            RocPoint(goods_declined=g, bads_declined=b) for g, b in zip(goods, bads, strict=True)
        ]

    def cutoffs(self) -> list[Cutoff]:
        """Tabulate the approval rate and the default rate at each cut-off."""
        return [
            Cutoff(
                pd=cut,
                approval_rate=min(below, 1),
                default_rate=bads / (goods + bads) if goods + bads else None,
                approved_bad=bads if self.exposure is None else below * bads / (goods + bads or 1),
            )
            for cut, goods, bads, below in zip(
                self._cuts, self._goods, self._bads, self._below, strict=True
            )
        ]

    def calibration(self) -> list[CalibrationBin]:
        """Compare predicted with observed default rates, in up to ten quantile bins of `pd`."""
        count = int(np.clip(len(self.pd) // 80, 2, 10))
        edges = np.quantile(self.pd, np.linspace(0, 1, count + 1)[1:-1])
        bin_index = np.searchsorted(edges, self.pd)
        return [self.calibration_of(bin_index == number) for number in np.unique(bin_index)]

    def score_bands(self, scaling: Scaling) -> list[ScoreBand]:
        """Count the shares of good and of bad loans in twenty score bands of equal width."""
        scores = score_from_log_odds(scaling, np.log1p(-self.pd) - np.log(self.pd))
        low, high = np.quantile(scores, [0.002, 0.998])
        edges = np.linspace(low, max(high, low + 1), 21)
        goods, bads = (
            np.histogram(scores.clip(low, high), edges, weights=side / side.sum())[0]
            for side in (self.weight * ~self.bad, self.weight * self.bad)
        )
        return [
            ScoreBand(low=start, high=end, goods=good, bads=bad)
            for (start, end), good, bad in zip(pairwise(edges), goods, bads, strict=True)
        ]

    def groups(self, grouping: Grouping, group_index: Ints, approved: Bools) -> list[GroupFigures]:
        """Compute each audit group's approval rate, approval ratio, default rate and AUC.

        `group_index` is each loan's index in the grouping's labels.
        """
        rows, total, squares, approvals = (
            np.bincount(group_index, weight, len(grouping.labels))
            for weight in (None, self.share, self.share**2, self.share * approved)
        )
        with np.errstate(invalid="ignore"):
            rates = np.nan_to_num(approvals / total).clip(0, 1)
            effective_sizes = self.independence * total**2 / squares
        ratios = approval_ratios(rates, rows.astype(float), effective_sizes, grouping.reference())
        return [
            GroupFigures(
                label=grouping.labels[n],
                rows=rows[n],
                approval_rate=rates[n],
                approval_ratio=ratios[n].value,
                ratio_interval=ratios[n].interval,
                is_reference=ratios[n].is_reference,
                default_rate=self._mean(self.bad, in_group := group_index == n),
                auc=auc(self.bad[in_group], self.pd[in_group], self.weight[in_group]),
            )
            for n in np.flatnonzero(rows).tolist()
        ]

    def calibration_of(self, rows: Bools) -> CalibrationBin:
        """Compare the selected loans' mean `pd` with their default rate, by the Jeffreys test."""
        predicted, actual = self._mean(self.pd, rows), min(self._mean(self.bad, rows), 1)
        count = self.independence * effective_sample_size(self.share[rows])
        if self.exposure is not None:  # a default counts as one loan, and a young good one for less
            count *= self.exposure[rows].mean() / self.exposure[self.bad].mean()
        p_value = jeffreys_p_value(actual, predicted, count)
        return CalibrationBin(predicted=predicted, actual=actual, rows=rows.sum(), p_value=p_value)

    def _mean(self, values: Floats | Bools, rows: Bools) -> float:
        return float(np.average(values[rows], weights=self.weight[rows]))
