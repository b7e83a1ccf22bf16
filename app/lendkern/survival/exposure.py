"""Weights that let a running loan count as a good one, for as much as it has shown.

Under proportional odds, a loan's odds of default by its present age are its odds by any other
horizon times a ratio that depends only on its age and term. Weighting each loan that has not
defaulted by that ratio, its *exposure*, therefore gives a sample with the odds of that horizon.
Every method that takes weights, from a hinge loss to a calibration table, then works as it is.
"""

from dataclasses import replace

import numpy as np

from lendkern.data.book import Book
from lendkern.model.term_structure import TermStructure, term_rows
from lendkern.survival.incidence import Incidence

LEAST_EXPOSURE = 1e-6  # of a loan that is too young to have defaulted at all


def exposed_for_fitting(book: Book, incidence: Incidence, balanced: bool) -> Book:
    """Weigh a book's good loans by their odds of having defaulted, relative to the average.

    The weights keep the book's share of defaults. Uneven weights carry less evidence than even
    ones, so every loan is also discounted by Kish's effective share of the good loans.

    With `balanced`, good loans instead weigh as much as the defaults together, which is the horizon
    at which half would have defaulted: a hinge loss ranks poorly where one class is rare.
    """
    times = book.loan_times
    terms, months = incidence.cumulative.shape
    chance = incidence.cumulative[term_rows(times.term, terms), times.age.clip(max=months - 1)]
    odds = chance / (1 - chance).clip(1e-3) + 1e-12
    exposure = odds / np.average(odds[~book.bad], weights=book.weight[~book.bad])
    if balanced:
        exposure *= book.weight[book.bad].sum() / book.weight[~book.bad].sum()
    else:
        spread = np.average(exposure[~book.bad] ** 2, weights=book.weight[~book.bad])
        book = replace(book, discount=book.independence() / spread)
    return replace(book, exposure=np.where(book.bad, 1.0, exposure.clip(LEAST_EXPOSURE)))


def defaults_within(book: Book, window_months: int | None) -> Book:
    """Count only the defaults within a timed book's window, if it has one."""
    if book.times is None or window_months is None:
        return book
    return replace(book, bad=book.bad & (book.times.life <= window_months))


def at_horizon(book: Book, structure: TermStructure | None, window_months: int | None) -> Book:
    """Label and weigh a timed book so that its default rates can be held against `pd`.

    Each band of terms keeps its share of the book, however young its loans are.
    """
    if (times := book.times) is None or structure is None:
        return book
    book, rows = defaults_within(book, window_months), structure.rows(times.term)
    ratio = np.exp(structure.shift(rows, times.age)).clip(LEAST_EXPOSURE, 1)
    exposure, band = np.where(book.bad, 1.0, ratio), structure.bands[rows]
    whole, exposed = np.bincount(band, book.weight), np.bincount(band, book.weight * exposure)
    return replace(book, exposure=exposure * whole[band] / exposed[band])
