"""Loss functions of the signed margin m = y·f, and a line search on them."""

from collections.abc import Callable

import numpy as np

from lendkern.arrays import Floats

Loss = Callable[[Floats], tuple[Floats, Floats]]


def logistic_derivatives(m: Floats) -> tuple[Floats, Floats]:
    """Return the slope and curvature of the logistic loss log(1 + exp(−m))."""
    p_wrong = 1 / (1 + np.exp(np.minimum(m, 700)))
    return -p_wrong, p_wrong * (1 - p_wrong)


def smoothed_hinge_derivatives(m: Floats, width: float) -> tuple[Floats, Floats]:
    """Return the slope and curvature of the hinge max(0, 1 − m), rounded over `width`."""
    depth = (1 - m) / width
    return -depth.clip(0, 1), ((depth > 0) & (depth < 1)) / width


def line_search(
    loss: Loss,
    m: Floats,
    step: Floats,
    weight: Floats,
    linear: float,
    quadratic: float,
    tolerance: float = 1e-4,
) -> float:
    """Find the best step length by safeguarded Newton steps.

    Returns the t ≥ 0 that minimises Σ weight·loss(m + t·step) + linear·t + ½·quadratic·t².
    """
    low, high, t = 0.0, np.inf, 1.0
    weighted = weight * step
    for _ in range(40):
        slope, curvature = loss(m + t * step)
        first = float(weighted @ slope) + linear + quadratic * t
        second = float((weighted * step) @ curvature) + quadratic
        if abs(first) <= tolerance * second * t:
            break
        low, high = (t, high) if first < 0 else (low, t)
        newton = t - first / second if second > 0 else np.inf
        t = newton if low < newton < min(high, 4 * t) else min((low + high) / 2, 2 * t)
    return t
