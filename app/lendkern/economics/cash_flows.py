"""A loan's expected loss and interest, from its curves of default and of repayment.

    expected loss = Σ P(default after k payments) · B(k) · LGD
    interest      = Σ P(payment k + 1 is made) · B(k) · rate / 12

B(k) is the scheduled balance after k payments. The curve of repayment is the book's, scaled so
that each loan's two ends add up to 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lendkern.arrays import Floats, Ints
from lendkern.economics.schedule import monthly_growth
from lendkern.model.loss_model import LossModel
from lendkern.model.term_structure import TermStructure

CHUNK_LOANS = 1024  # whose months fit in the processor's cache


@dataclass(frozen=True)
class CashFlows:
    """What n loans are expected to do with each of their payments, whatever the rate."""

    losing: Floats  # (n, payments): the chance of default after so many payments, times LGD
    paying: Floats  # (n, payments): the chance that the next payment is made
    payments_left: Floats  # (n, payments)
    fixed_loss: Floats | None  # where the loss does not depend on the rate

    def at(self, rate: Floats) -> tuple[Floats, Floats]:
        """Return the expected loss, and the years for which the principal is lent on average.

        Both are for a principal of 1, so the second times the rate is the interest. `rate` is
        (n,), or (k, n) for several at once.
        """
        owed = np.expm1(-monthly_growth(rate)[..., None] * self.payments_left)
        loss = np.vecdot(owed, self.losing) / owed[..., 0]
        years = np.vecdot(owed, self.paying) / owed[..., 0] / 12
        return loss if self.fixed_loss is None else self.fixed_loss + 0 * loss, years


class LoanCurves:
    """A model's curves of default and of repayment. A loan's `risk` is the log-odds of its `pd`."""

    def __init__(self, structure: TermStructure, losses: LossModel) -> None:
        self.structure, self.losses = structure, losses
        made, terms = np.arange(losses.repaid.shape[1]), losses.terms[:, None]
        last_month = structure.shifts.shape[1]
        months = np.where(made < terms - 1, made + losses.missed_payments, last_month)
        self._shifts = structure.shift(np.arange(len(terms))[:, None], months)
        self._payments_left = (terms - made).clip(0).astype(float)

    def terms_of(self, X: Floats) -> Ints:
        """Return each applicant's term in whole months, or 0 if it is too long to have a curve."""
        if (column := self.structure.column) is None:
            return self.losses.terms.repeat(len(X))
        months = np.ceil(X[:, column])
        return np.where(months <= self.losses.terms[-1], months, 0).astype(np.int64)

    def defaulted_by(self, risk: Floats, rows: Ints, months: Any) -> Floats:
        """Return the chance of default by the end of some months, for rows of the structure."""
        return _chance(risk + self.structure.shift(rows, months))

    def cash_flows(self, risk: Floats, term: Ints, age: Ints | None = None) -> CashFlows:
        """Lay out loans' payments over their lives, or only up to an age."""
        rows, longest = self.structure.rows(term), term.max(initial=1)
        defaulted = _chance(risk[:, None] + self._shifts[rows, :longest])
        repaid = (1 - defaulted[:, -1:]) * self.losses.repaid[rows, :longest]
        if age is not None:
            defaulted = np.minimum(defaulted, self.defaulted_by(risk, rows, age)[:, None])
        paying = 1 - defaulted - repaid
        if age is not None:
            paying *= np.arange(longest) < age[:, None]
        losing = self.losses.lgd * defaulted
        losing[:, 1:] -= losing[:, :-1].copy()
        left = self._payments_left[rows, :longest]
        at_zero = None if self.losses.exposure_follows_rate else np.vecdot(losing, left) / term
        return CashFlows(losing, paying, left, at_zero)


def _chance(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-700, 30))))
