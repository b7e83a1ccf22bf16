"""Platt scaling: the sigmoid that turns margins into probabilities of default."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from lendkern.arrays import Bools, Floats
from lendkern.model.model import Calibration

MIN_SLOPE = 1e-3  # a model that ranks no better than chance gets a flat sigmoid, not a reversed one


def fit_platt_scaling(margins: Floats, bad: Bools, weight: Floats) -> Calibration:
    """Fit Platt's sigmoid to the margins m, (n,).

    Finds the line a·m + b that minimises Σ weight·logloss(σ(a·m + b), target). Platt's smoothed
    targets keep a separable book from yielding 0 and 1.
    """
    weight = weight / weight.sum()
    goods, bads = (~bad).sum(), bad.sum()
    target = np.where(bad, 1 / (bads + 2), (goods + 1) / (goods + 2))
    centre = float(weight @ margins)
    spread = float(np.sqrt(weight @ (margins - centre) ** 2))
    spread = spread if spread > 1e-6 else 1.0
    z = (margins - centre) / spread

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        log_odds = line[0] * z + line[1]
        error = weight * (expit(log_odds) - target)
        loss = weight @ (np.logaddexp(0, log_odds) - target * log_odds)
        return float(loss), np.array([error @ z, error.sum()])

    bounds, options = [(MIN_SLOPE, None), (None, None)], {"ftol": 1e-15, "gtol": 1e-10}
    slope, intercept = minimize(
        loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds, options=options
    ).x
    return Calibration(slope=slope / spread, intercept=intercept - slope * centre / spread)
