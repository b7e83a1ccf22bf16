"""Estimate when loans ended, where the book says only that they have.

Among loans of one age, the share that has defaulted is the cumulative incidence at that age
(current status data: Jewell, van der Laan and Henneman 2003). So the vintages trace one curve,
provided that they are of equal quality. Each unknown life is drawn from that curve.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.data.loan_times import UNKNOWN_LIFE
from lendkern.survival.incidence import ENOUGH_LOANS, term_band_edges

AGE_GROUPS = 24


def with_known_lives(book: Book, seed: int) -> Book:
    """Return the book with a month of ending for each ended loan that lacks one."""
    if (times := book.times) is None or not (is_unknown := times.life == UNKNOWN_LIFE).any():
        return book
    life, latest = times.life.copy(), np.minimum(times.age, times.term)
    draws = np.random.default_rng(seed).random(len(book))
    repaid, has_matured = ~book.bad & ~times.running, times.age >= times.term
    band = term_band_edges(book.bad, times).searchsorted(times.term, "right")
    for number in np.unique(band).tolist():
        in_band = band == number
        # Loans past their term show the whole life's defaults, but hide how many were prepaid.
        for ended, evidence in ((book.bad, in_band), (repaid, in_band & ~has_matured)):
            curve = _share_ended_by_age(latest[evidence], ended[evidence], book.weight[evidence])
            rows = in_band & ended & is_unknown
            reach = curve[latest[rows].clip(max=len(curve) - 1)]
            if ended is repaid and (matured := in_band & has_matured).any():
                reach[has_matured[rows]] = np.average(ended[matured], weights=book.weight[matured])
            months = curve.searchsorted(draws[rows] * reach)
            life[rows] = np.where(months < len(curve), months, latest[rows]).clip(0, latest[rows])
    return replace(book, times=replace(times, life=life))


def _share_ended_by_age(age: Ints, ended: Bools, weight: Floats) -> Floats:
    """Fit a rising curve to the share of ended loans at each age, from 0 at age 0."""
    if not age.any():
        return np.zeros(1)
    count = int(np.clip(len(age) // ENOUGH_LOANS, 1, AGE_GROUPS))
    edges = np.unique(np.quantile(age, np.arange(count) / count, method="lower"))
    group = edges.searchsorted(age, "right") - 1
    total = np.bincount(group, weight)
    fit = isotonic_regression(np.bincount(group, weight * ended) / total, weights=total)
    starts = fit.blocks[:-1]
    centres = np.add.reduceat(np.bincount(group, weight * age), starts) / fit.weights
    ages, shares = np.append(0, centres), np.append(0, fit.x[starts])
    months = np.arange(age.max() + 1)
    slope = shares[-1] / ages[-1]
    return np.asarray(np.interp(months, ages, shares) + slope * (months - ages[-1]).clip(0))
