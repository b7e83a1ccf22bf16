"""What each loan of a book lent, charged and lost."""

from dataclasses import dataclass

import numpy as np

from lendkern.arrays import Bools, Floats, Ints

LEAST_AMOUNT, LARGEST_AMOUNT = 0.01, 1e15
HIGHEST_RATE = 10_000.0  # percent a year


@dataclass(frozen=True)
class LoanMoney:
    """Each loan's principal, its rate in percent a year, and the money lost if it defaulted.

    A rate or a loss that is not known is NaN.
    """

    amount: Floats
    rate: Floats
    loss: Floats

    def take(self, rows: Ints | Bools | slice) -> "LoanMoney":
        return LoanMoney(self.amount[rows], self.rate[rows], self.loss[rows])

    def followed_by(self, more: "LoanMoney") -> "LoanMoney":
        return LoanMoney(*map(np.append, vars(self).values(), vars(more).values()))
