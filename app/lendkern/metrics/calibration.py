"""Measures of calibration: how close `pd` comes to the observed default rate."""

import numpy as np
from scipy.special import betainc

from lendkern.arrays import Bools, Floats


def jeffreys_p_value(actual: float, predicted: float, count: float) -> float:
    """P(the true default rate ≤ predicted), under Beta(defaults + ½, good loans + ½)."""
    return float(betainc(actual * count + 0.5, (1 - actual) * count + 0.5, predicted))


def brier_score(bad: Bools, pd: Floats, weight: Floats | None = None) -> float | None:
    return float(np.average((pd - bad) ** 2, weights=weight)) if len(pd) else None
