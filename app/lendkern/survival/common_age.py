"""Compare models on loans of which some are still running, by default within one age."""

from collections.abc import Iterable

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.model.model import Model

USUAL_AGE = 12  # months


def common_age(ages: Ints, models: Iterable[Model]) -> int:
    """Choose the age at which to compare: a year, or the shortest window of a timed model.

    It is less where half of the loans are younger, or where a model supports no more.
    """
    limits = [int(np.quantile(ages, 0.5, method="higher")) if len(ages) else 0]
    windows: list[int] = []
    for model in models:
        if (structure := model.term_structure) is not None:
            windows += filter(None, [model.spec.window_months])
            limits += filter(None, [structure.supported_months])
    return min(*limits, min(windows, default=USUAL_AGE))


def state_at(loans: Book, months: int) -> tuple[Bools, Bools]:
    """Mark the loans that are old enough to be judged at an age, and those in default by then.

    A younger loan is left out even if it has ended, so the others need no weights for censoring.
    """
    times = loans.loan_times
    return times.age >= max(months, 1), loans.bad & (times.life <= months)


def chance_by_age(model: Model, pd: Floats, terms: Floats | Ints, months: int | Ints) -> Floats:
    """Turn a timed model's `pd` into the chance of default by an age."""
    assert model.term_structure is not None
    return model.term_structure.chance_by_age(pd, terms, months)
