"""The curves and tables of a validation report, from outcomes and their `pd`."""

from itertools import pairwise

import numpy as np

from lendkern.credit.performance import auc, by_level
from lendkern.credit.points import score_of
from lendkern.model.arrays import Bools, Floats, Texts
from lendkern.model.report import CalibrationBin, Cutoff, Group, RocPoint, ScoreBand
from lendkern.model.spec import Scaling

STEPS = 200
MIN_GROUP_ROWS = 30  # a smaller group is shown, but is not the yardstick for others


class Outcomes:
    def __init__(self, bad: Bools, pd: Floats, weight: Floats) -> None:
        self.bad, self.pd, self.weight = bad, pd, weight / weight.sum()
        levels, goods, bads = by_level(bad, pd, self.weight)
        goods, bads = np.append(0, goods.cumsum()), np.append(0, bads.cumsum())
        steps = np.searchsorted(goods + bads, np.linspace(0, 1, STEPS + 1) - 1e-9)
        steps = np.unique(np.append(steps.clip(max=len(levels)), len(levels)))
        # Cut-offs lie between neighbouring levels; each comes with the weight below it.
        self._cuts = np.concatenate([[0], (levels[1:] + levels[:-1]) / 2, [1]])[steps]
        self._goods, self._bads = goods[steps], bads[steps]

    def roc(self) -> list[RocPoint]:
        goods, bads = (1 - below[::-1] / below[-1] for below in (self._goods, self._bads))
        return [
            RocPoint(goods_declined=g, bads_declined=b) for g, b in zip(goods, bads, strict=True)
        ]

    def cutoffs(self) -> list[Cutoff]:
        return [
            Cutoff(
                pd=cut,
                approval_rate=min(goods + bads, 1),
                default_rate=bads / (goods + bads) if goods + bads else None,
                approved_bad=bads,
            )
            for cut, goods, bads in zip(self._cuts, self._goods, self._bads, strict=True)
        ]

    def calibration(self) -> list[CalibrationBin]:
        count = int(np.clip(len(self.pd) // 80, 2, 10))
        edges = np.quantile(self.pd, np.linspace(0, 1, count + 1)[1:-1])
        place = np.searchsorted(edges, self.pd)
        return [
            CalibrationBin(
                predicted=self._mean(self.pd, rows),
                actual=self._mean(self.bad, rows),
                rows=rows.sum(),
            )
            for rows in (place == number for number in np.unique(place))
        ]

    def score_bands(self, scaling: Scaling) -> list[ScoreBand]:
        scores = score_of(scaling, np.log1p(-self.pd) - np.log(self.pd))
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

    def groups(self, labels: Texts, order: list[str], approve_below: float) -> list[Group]:
        members = {label: rows for label in order if (rows := labels == label).any()}
        rates = {
            label: self._mean(self.pd < approve_below, rows) for label, rows in members.items()
        }
        large = [rates[label] for label, rows in members.items() if rows.sum() >= MIN_GROUP_ROWS]
        best = max(large or rates.values())
        return [
            Group(
                label=label,
                rows=rows.sum(),
                approval_rate=rates[label],
                approval_ratio=rates[label] / best if best else None,
                default_rate=self._mean(self.bad, rows),
                auc=auc(self.bad[rows], self.pd[rows], self.weight[rows]),
            )
            for label, rows in members.items()
        ]

    def _mean(self, values: Floats | Bools, rows: Bools) -> float:
        return float(np.average(values[rows], weights=self.weight[rows]))
