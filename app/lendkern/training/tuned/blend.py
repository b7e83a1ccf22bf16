"""The members' shares of the blend, from their margins on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from lendkern.arrays import Floats, Ints
from lendkern.training.losses import line_search, logistic

PULL = 20.0  # towards the usual shares, in nats for a squared unit of share
# A refinement is worth what it costs to score if it earns this share, and saves this of the loss.
LEAST_SHARE, LEAST_GAIN = 0.2, 0.001
FIRST_SHARE = 0.05  # that the first member keeps in any case


@dataclass(frozen=True)
class Blender:
    """For k members. The first is the plainest, and costs nothing to score beside the others."""

    usual: Floats  # (k,): the shares where the rows say nothing
    refinements: list[list[int]]  # members that are kept or left out together, in order of trial

    def blend(
        self, margins: Floats, y: Floats, weight: Floats, parts: Ints
    ) -> tuple[Floats, Floats]:
        """The shares, (k,), and the blended margins, (n,), of the members' margins, (k, n).

        Each part is blended by the shares that the other parts would choose, so no row has a say
        in the margin that it is judged by.
        """
        blended = np.empty(len(y))
        for part in np.unique(parts):
            own = parts == part
            blended[own] = self.shares(margins[:, ~own], y[~own], weight[~own]) @ margins[:, own]
        return self.shares(margins, y, weight), blended

    def shares(self, margins: Floats, y: Floats, weight: Floats) -> Floats:
        """(k,), not negative and with the sum 1."""
        kept = np.ones(len(margins), bool)
        shares = _stack(margins, y, weight, self.usual)
        for members in self.refinements:
            earned = shares[members].sum()
            if earned < LEAST_SHARE or _gain(margins, y, weight, shares, members) < LEAST_GAIN:
                kept[members], shares[members] = False, 0
                if earned:
                    usual = self.usual[kept] / self.usual[kept].sum()
                    shares[kept] = _stack(margins[kept], y, weight, usual)
        shares *= 1 - FIRST_SHARE
        shares[0] = 1 - shares[1:].sum()
        return shares


def _gain(margins: Floats, y: Floats, weight: Floats, shares: Floats, members: list[int]) -> float:
    """½·Σh·Δ² over the loss, where Δ is what these members change in the blend's margins."""
    others = shares.copy()
    others[members] = 0
    if not others.any():
        return 1.0
    blended = shares @ margins
    h, change = weight * logistic(y * blended)[1], blended - others @ margins / others.sum()
    change -= h @ change / (h.sum() + 1e-300)
    return float(h @ change**2 / (2 * weight @ np.logaddexp(0, -y * blended) + 1e-300))


def _stack(margins: Floats, y: Floats, weight: Floats, usual: Floats) -> Floats:
    """s/Σs for the s ≥ 0 that minimises Σ weight·loss(y·(s·margins + b)) + ½·PULL·‖s − usual·Σs‖².

    A faint pull on s itself keeps it finite where the outcomes are separable.
    """
    count = len(usual)
    away = np.eye(count) - usual[:, None]
    penalty = PULL * away.T @ away + 0.1 * np.eye(count)
    s, m = usual, usual @ margins
    for _ in range(4):
        slope, curvature = logistic(y * m)
        g, h = weight * y * slope, weight * (curvature + 1e-9)
        # Centring takes the intercept out of the Newton step.
        centred = margins - (margins @ h / h.sum())[:, None]
        hessian = (centred * h) @ centred.T + penalty
        root = np.linalg.cholesky(hessian + 1e-12 * hessian.trace() * np.eye(count))
        target = np.linalg.solve(root, hessian @ s - centred @ g - penalty @ s)
        ds = nnls(root.T, target, maxiter=100 * count)[0] - s
        step = ds @ centred - g.sum() / h.sum()
        bend = float(ds @ penalty @ s), float(ds @ penalty @ ds)
        t = min(line_search(logistic, y * m, y * step, weight, *bend, tolerance=0.1), 1)
        s, m = s + t * ds, m + t * step
    return np.asarray(s.clip(0) / s.sum() if s.sum() > 1e-6 else usual.copy())
