"""Losses of the signed margin m = y·f, each as its slope and curvature."""

from collections.abc import Callable

import numpy as np

from lendkern.arrays import Floats

Loss = Callable[[Floats], tuple[Floats, Floats]]


def logistic(m: Floats) -> tuple[Floats, Floats]:
    """log(1 + exp(−m))"""
    wrong = 1 / (1 + np.exp(np.minimum(m, 700)))
    return -wrong, wrong * (1 - wrong)


def rounded_hinge(m: Floats, width: float) -> tuple[Floats, Floats]:
    """max(0, 1 − m), with its corner rounded over `width`."""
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
    """The t ≥ 0 that minimises Σ weight·loss(m + t·step) + linear·t + ½·quadratic·t²."""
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
