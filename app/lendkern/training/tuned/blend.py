"""Stacking: the members' shares of the blend, from their margins on held-out rows."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from lendkern.arrays import Floats, Ints
from lendkern.training.losses import line_search, logistic_derivatives

PRIOR_STRENGTH = 20.0  # towards the prior shares, in nats for a squared unit of share
# A refinement is worth what it costs to score if it earns this share, and saves this of the loss.
LEAST_SHARE, LEAST_GAIN = 0.2, 0.001
FIRST_SHARE = 0.05  # that the first member keeps in any case


@dataclass(frozen=True)
class Blender:
    """Chooses the shares of k members of a blend.

    The first member is the plainest, and costs nothing to score beside the others.
    """

    prior: Floats  # (k,): the shares in the absence of evidence
    refinements: list[list[int]]  # members that are kept or left out together, in order of trial

    def blend(
        self, margins: Floats, y: Floats, weight: Floats, parts: Ints
    ) -> tuple[Floats, Floats]:
        """Return the shares, (k,), and the blended margins, (n,), from members' margins, (k, n).

        Each part is blended by the shares that the other parts would choose, so no row has a say
        in the margin that it is judged by.
        """
        blended = np.empty(len(y))
        for part in np.unique(parts):
            in_part = parts == part
            blended[in_part] = (
                self.shares(margins[:, ~in_part], y[~in_part], weight[~in_part])
                @ margins[:, in_part]
            )
        return self.shares(margins, y, weight), blended

    def shares(self, margins: Floats, y: Floats, weight: Floats) -> Floats:
        """Choose non-negative shares, (k,), that sum to 1, without refinements that earn little."""
        active = np.ones(len(margins), bool)
        shares = _stack(margins, y, weight, self.prior)
        for members in self.refinements:
            earned = shares[members].sum()
            if (
                earned < LEAST_SHARE
                or _relative_gain(margins, y, weight, shares, members) < LEAST_GAIN
            ):
                active[members], shares[members] = False, 0
                if earned:
                    prior = self.prior[active] / self.prior[active].sum()
                    shares[active] = _stack(margins[active], y, weight, prior)
        shares *= 1 - FIRST_SHARE
        shares[0] = 1 - shares[1:].sum()
        return shares


def _relative_gain(
    margins: Floats, y: Floats, weight: Floats, shares: Floats, members: list[int]
) -> float:
    """Estimate the share of the loss that `members` save.

    It is ½·Σh·Δ² over the loss, where Δ is what they change in the blend's margins.
    """
    others = shares.copy()
    others[members] = 0
    if not others.any():
        return 1.0
    blended = shares @ margins
    h, change = (
        weight * logistic_derivatives(y * blended)[1],
        blended - others @ margins / others.sum(),
    )
    change -= h @ change / (h.sum() + 1e-300)
    return float(h @ change**2 / (2 * weight @ np.logaddexp(0, -y * blended) + 1e-300))


def _stack(margins: Floats, y: Floats, weight: Floats, prior: Floats) -> Floats:
    """Fit the shares by non-negative logistic regression, shrunk towards `prior`.

    Returns s/Σs for the s ≥ 0 that minimises

        Σ weight·loss(y·(s·margins + b)) + ½·PRIOR_STRENGTH·‖s − prior·Σs‖²

    A faint penalty on s itself keeps it finite where the outcomes are separable.
    """
    count = len(prior)
    from_prior = np.eye(count) - prior[:, None]
    penalty = PRIOR_STRENGTH * from_prior.T @ from_prior + 0.1 * np.eye(count)
    s, m = prior, prior @ margins
    for _ in range(4):
        slope, curvature = logistic_derivatives(y * m)
        g, h = weight * y * slope, weight * (curvature + 1e-9)
        # Centring takes the intercept out of the Newton step.
        centred = margins - (margins @ h / h.sum())[:, None]
        hessian = (centred * h) @ centred.T + penalty
        root = np.linalg.cholesky(hessian + 1e-12 * hessian.trace() * np.eye(count))
        target = np.linalg.solve(root, hessian @ s - centred @ g - penalty @ s)
        ds = nnls(root.T, target, maxiter=100 * count)[0] - s
        step = ds @ centred - g.sum() / h.sum()
        penalty_terms = float(ds @ penalty @ s), float(ds @ penalty @ ds)
        t = min(
            line_search(
                logistic_derivatives, y * m, y * step, weight, *penalty_terms, tolerance=0.1
            ),
            1,
        )
        s, m = s + t * ds, m + t * step
    return np.asarray(s.clip(0) / s.sum() if s.sum() > 1e-6 else prior.copy())
