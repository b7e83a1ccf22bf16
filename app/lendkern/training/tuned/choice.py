"""Model selection on held-out rows that does not flatter the reported margins."""

from collections.abc import Sequence

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.metrics.discrimination import auc


def choose_by_auc(
    candidates: Floats, needed_gains: Sequence[float], bad: Bools, weight: Floats, parts: Ints
) -> tuple[int, Floats]:
    """Choose the best row of `candidates`, and return its number and unbiased margins.

    The first candidate stands unless another gains enough AUC. Each part's margins come from the
    candidate that the other parts would choose, so no row has a say in the margin that it is judged
    by.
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
        chosen_margins, nested = (
            margins[mask],
            candidates[best(np.delete(scores, part, axis=0)), mask],
        )
        if nested.std() > 1e-9:  # on the chosen candidate's scale, for calibration's sake
            margins[mask] = (
                chosen_margins.mean()
                + (nested - nested.mean()) * chosen_margins.std() / nested.std()
            )
    return chosen, margins
