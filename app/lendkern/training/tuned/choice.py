"""Choosing among candidates on held-out rows, without flattering the margins that are reported."""

from collections.abc import Sequence

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.metrics.discrimination import auc


def choose(
    candidates: Floats, needed_gains: Sequence[float], bad: Bools, weight: Floats, parts: Ints
) -> tuple[int, Floats]:
    """The best row of `candidates` (the first, unless another gains enough AUC), and margins.

    Each part's margins come from the candidate that the other parts would choose, so no row
    has a say in the margin that it is judged by.
    """
    if len(candidates) == 1:
        return 0, candidates[0]
    masks = [parts == part for part in np.unique(parts)]
    scores = np.array([[auc(bad[m], -c[m], weight[m]) or 0.5 for c in candidates] for m in masks])

    def best(rows: Floats) -> int:
        gains = rows.mean(axis=0) - rows[:, 0].mean()
        return int(np.where(gains >= needed_gains, gains.round(9), 0).argmax())

    chosen = best(scores)
    margins = candidates[chosen].copy()
    for part, mask in enumerate(masks):
        own, theirs = margins[mask], candidates[best(np.delete(scores, part, axis=0)), mask]
        if theirs.std() > 1e-9:  # on the chosen candidate's scale, for calibration's sake
            margins[mask] = own.mean() + (theirs - theirs.mean()) * own.std() / theirs.std()
    return chosen, margins
