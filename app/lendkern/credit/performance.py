"""How well `pd` ranks and predicts. A figure that needs both outcomes is None without them."""

import numpy as np

from lendkern.model.arrays import Bools, Floats


def by_level(bad: Bools, pd: Floats, weight: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """Each distinct `pd`, ascending, with the weight of good and of bad loans that have it."""
    levels, place = np.unique(pd, return_inverse=True)
    weight = np.ones(len(pd)) if weight is None else weight
    goods, bads = (np.bincount(place, weight * side, len(levels)) for side in (~bad, bad))
    return levels, goods.astype(float), bads.astype(float)


def auc(bad: Bools, pd: Floats, weight: Floats | None = None) -> float | None:
    """The chance that a bad loan has a higher `pd` than a good one; a tie counts half."""
    if bad.all() or not bad.any():
        return None
    _, goods, bads = by_level(bad, pd, weight)
    return float(bads @ _share_below(goods) / bads.sum())


def auc_interval(
    bad: Bools, pd: Floats, weight: Floats, independence: float = 1.0
) -> tuple[float, float] | None:
    """The 95% interval of DeLong, DeLong and Clarke-Pearson (1988), with effective counts.

    `independence` is how much of an independent loan a row is worth, on average.
    """
    centre = auc(bad, pd, weight)
    if centre is None:
        return None
    _, goods, bads = by_level(bad, pd, weight)
    variance = 0.0
    for own, wins, side in (
        (bads, _share_below(goods), bad),
        (goods, 1 - _share_below(bads), ~bad),
    ):
        count = independence * weight[side].sum() ** 2 / np.square(weight[side]).sum()
        variance += own @ (wins - centre) ** 2 / own.sum() / max(count - 1, 1)
    reach = 1.96 * variance**0.5
    return max(centre - reach, 0.0), min(centre + reach, 1.0)


def ks(bad: Bools, pd: Floats, weight: Floats | None = None) -> float | None:
    """The widest gap between the distributions of `pd` among good and among bad loans."""
    if bad.all() or not bad.any():
        return None
    _, goods, bads = by_level(bad, pd, weight)
    return float(np.abs(goods.cumsum() / goods.sum() - bads.cumsum() / bads.sum()).max())


def brier(bad: Bools, pd: Floats, weight: Floats | None = None) -> float | None:
    return float(np.average((pd - bad) ** 2, weights=weight)) if len(pd) else None


def _share_below(weights: Floats) -> Floats:
    return np.asarray((weights.cumsum() - weights / 2) / weights.sum())
