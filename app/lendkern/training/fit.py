"""Fit a recipe to a loan book, and calibrate its margins on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.model.model import Calibration
from lendkern.training.calibration import calibrate
from lendkern.training.duplicates import Repeats, find_repeats
from lendkern.training.exact import fit_exact
from lendkern.training.recipe import Fitted, Progress, Splits
from lendkern.training.splits import MIN_ROWS, choose_splits, minority
from lendkern.training.tuned import fit_tuned


@dataclass(frozen=True)
class HeldOut:
    """`pd` of `rows`, from models that did not see them; without `splits`, in sample."""

    splits: Splits | None
    rows: Ints
    pd: Floats
    margins_without_links: Floats | None
    earlier: "HeldOut | None" = None  # of an out-of-time test: its model's own held-out rows

    def by_row(self, repeats: Repeats, count: int) -> Floats | None:
        """(count,): each of the book's rows' `pd`, or NaN. None if they are in sample."""
        if self.splits is None:
            return None
        scores, (rows, place) = np.full(count, np.nan), repeats.rows_behind(self.rows)
        scores[rows] = self.pd[place]
        return scores


@dataclass(frozen=True)
class Trained:
    fitted: Fitted
    calibration: Calibration
    default_rate: float  # of the mature rows, which is the level of pd
    held_out: HeldOut
    calibrated_on: Bools  # among the held-out rows


RECIPES = {"exact": fit_exact, "tuned": fit_tuned}


def repeats_of(book: Book, spec: Spec) -> Repeats:
    # Given its C, the textbook SVM solves the problem as it stands.
    as_given = len(book) < MIN_ROWS or (spec.method == "exact" and spec.C is not None)
    return find_repeats(book, keep_rows=as_given)


def fit_calibrated(
    book: Book, weight: Floats, spec: Spec, mature: Bools, progress: Progress
) -> Trained:
    """The recipe, and its sigmoid on the held-out rows that are mature, at their joint `weight`."""
    splits = choose_splits(book, spec.seed)
    is_tiny = spec.method == "tuned" and len(book) < MIN_ROWS
    fitting = _merged(replace(book, weight=weight)) if is_tiny else book
    fitted = RECIPES[spec.method](fitting, spec, splits, progress)
    if splits is None or fitted.margins is None:
        splits, rows = None, np.arange(len(book))
        margins = fitted.predictor.margin(book.X, book.adjacency())
    else:
        rows, margins = splits.rows, fitted.margins
    used = mature[rows] if minority(book.take(rows), mature[rows]) else np.ones(len(rows), bool)
    if fitting is book or book.links is not None:
        calibration = calibrate(margins[used], book.bad[rows[used]], weight[rows[used]])
    else:
        calibration = calibrate(fitted.predictor.margin(fitting.X), fitting.bad, fitting.weight)
    held_out = HeldOut(splits, rows, calibration.pd(margins), fitted.margins_without_links)
    level = float(np.average(book.bad[mature], weights=weight[mature]))
    return Trained(fitted, calibration, level, held_out, used)


def _merged(book: Book) -> Book:
    """Equal rows as one of their joint weight: in a tiny book, repetition is not new evidence."""
    if book.links is not None:
        return book
    keys = np.column_stack([np.nan_to_num(book.X, nan=np.inf), book.bad])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return replace(book.take(first), weight=np.bincount(group, book.weight).astype(float))
