"""The level-payment schedule of an instalment loan. Rates are in percent a year."""

from typing import Any

import numpy as np

from lendkern.arrays import Floats, Ints


def monthly_growth(rate: Floats) -> Floats:
    """Return ln(1 + the monthly rate), kept above 0 so that the formulas hold at 0% too."""
    return np.log1p(rate / 1200) + 1e-14


def installment(amount: Floats, rate: Floats, term: Ints) -> Floats:
    """Compute the monthly payment that repays `amount` in `term` months."""
    growth = monthly_growth(rate)
    return np.asarray(amount * np.expm1(growth) / -np.expm1(-growth * term))


def balance_share(rate: Floats, term: Ints, payments: Any) -> Floats:
    """Compute the share of the principal that is still owed after so many payments."""
    growth = monthly_growth(rate)
    return np.asarray(np.expm1(growth * np.minimum(payments - term, 0)) / np.expm1(-growth * term))


def payments_before_default(month: Ints, term: Ints, missed_payments: int) -> Ints:
    """Count the payments of a loan that defaults in `month`. It owes at least its last one."""
    return np.asarray(np.clip(month - missed_payments, 0, term - 1))
