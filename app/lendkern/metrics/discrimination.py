"""How well `pd` ranks and predicts. A figure that needs both outcomes is None without them."""

import numpy as np

from lendkern.arrays import Bools, Floats


def weights_by_pd(
    bad: Bools, pd: Floats, weight: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """Each distinct `pd`, ascending, with the weight of good and of bad loans that have it."""
    levels, place = np.unique(pd, return_inverse=True)
    weight = np.ones(len(pd)) if weight is None else weight
    goods, bads = (np.bincount(place, weight * side, len(levels)) for side in (~bad, bad))
    return levels, goods.astype(float), bads.astype(float)


def auc(bad: Bools, pd: Floats, weight: Floats | None = None) -> float | None:
    """The chance that a bad loan has a higher `pd` than a good one; a tie counts half."""
    if bad.all() or not bad.any():
        return None
    _, goods, bads = weights_by_pd(bad, pd, weight)
    return float(bads @ _share_below(goods) / bads.sum())


def auc_interval(
    bad: Bools, pd: Floats, weight: Floats, independence: float = 1.0
) -> tuple[float, float] | None:
    """The 95% interval of DeLong, DeLong and Clarke-Pearson (1988), with effective counts.

    `independence` is how much of an independent loan a row is worth, on average.
    """
    if bad.all() or not bad.any():
        return None
    centre, reach = _mean_of_wins(_wins(bad, pd, weight), bad, weight, independence)
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


def auc_gain(
    bad: Bools, ours: Floats, theirs: Floats, weight: Floats, independence: float = 1.0
) -> tuple[float, tuple[float, float]]:
    """Our AUC less theirs on the same loans, of both outcomes, with DeLong's paired interval."""
    lead = _wins(bad, ours, weight) - _wins(bad, theirs, weight)
    gain, reach = _mean_of_wins(lead, bad, weight, independence)
    return gain, (max(gain - reach, -1.0), min(gain + reach, 1.0))


def effective_sample_size(weight: Floats) -> float:
    """Kish's (Σw)² / Σw²: so many equal loans tell as much."""
    return float(weight.sum() ** 2 / np.square(weight).sum())


def ks_statistic(bad: Bools, pd: Floats, weight: Floats | None = None) -> float | None:
    """The widest gap between the distributions of `pd` among good and among bad loans."""
    if bad.all() or not bad.any():
        return None
    _, goods, bads = weights_by_pd(bad, pd, weight)
    return float(np.abs(goods.cumsum() / goods.sum() - bads.cumsum() / bads.sum()).max())


def _share_below(weights: Floats) -> Floats:
    return np.asarray((weights.cumsum() - weights / 2) / weights.sum())


def _wins(bad: Bools, pd: Floats, weight: Floats) -> Floats:
    """(n,): the share of the other outcome's loans that each loan is rightly ranked against."""
    levels, goods, bads = weights_by_pd(bad, pd, weight)
    place = levels.searchsorted(pd)
    return np.where(bad, _share_below(goods)[place], 1 - _share_below(bads)[place])


def _mean_of_wins(
    wins: Floats, bad: Bools, weight: Floats, independence: float
) -> tuple[float, float]:
    """Their mean, which is the same over either outcome, and 1.96 standard errors."""
    centre, variance = float(np.average(wins[bad], weights=weight[bad])), 0.0
    for side in (bad, ~bad):
        spread = np.average((wins[side] - centre) ** 2, weights=weight[side])
        variance += spread / max(independence * effective_sample_size(weight[side]) - 1, 1)
    return centre, float(1.96 * variance**0.5)
