"""The one way to fit a model: the endpoint, the command line and the estimator all call this."""

from dataclasses import replace

import numpy as np
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from lendkern.errors import Fault, InvalidInput
from lendkern.model.arrays import Bools, Floats
from lendkern.model.book import Book
from lendkern.model.model import Model
from lendkern.model.spec import Spec
from lendkern.training.calibration import calibrate
from lendkern.training.exact import fit_exact
from lendkern.training.near_copies import near_copy_warnings
from lendkern.training.recipe import Progress, Split, Splits, held_out_links
from lendkern.training.repeats import Repeats, find_repeats
from lendkern.training.splits import MIN_ROWS, OUT_OF_TIME, choose_splits, minority, out_of_time
from lendkern.training.tuned import fit_tuned
from lendkern.training.validation import HeldOut, Trained, validate
from lendkern.training.vintages import mature_rows

RECIPES = {"exact": fit_exact, "tuned": fit_tuned}
LARGEST_COST = 1e20
FOUR_FIFTHS = 0.8
THREADS_FROM_ROWS = 15_000  # below, threads only queue for the interpreter


def fit(book: Book, spec: Spec, progress: Progress | None = None, workers: int = -1) -> Model:
    """`workers` counts as joblib's `n_jobs` does; the model does not depend on it."""
    return fit_and_score(book, spec, progress, workers)[0]


def fit_and_score(
    book: Book,
    spec: Spec,
    progress: Progress | None = None,
    workers: int = -1,
    fairness_threshold: float = FOUR_FIFTHS,
) -> tuple[Model, Book]:
    """The model, and the book with its held-out scores."""
    if (spec.C or 0) > LARGEST_COST:
        why = f"is above {LARGEST_COST:g}, where the solvers' sums overflow; 0.1 to 10 is usual"
        raise InvalidInput.of("invalid_spec", [Fault("C", why)])
    report_progress = progress or (lambda fraction, stage: None)
    workers = workers if len(book) >= THREADS_FROM_ROWS else 1
    # Cores go to whole tasks. BLAS threads beside them would spin, and change the rounding.
    with parallel_config(n_jobs=workers), threadpool_limits(1):
        repeats = repeats_of(book, spec)
        mature, vintage_warnings = mature_rows(replace(repeats.book, weight=repeats.weight))
        split = out_of_time(repeats.book, spec)
        start = 0.0 if split is None else 0.45
        later = split and _test_on_later(repeats, spec, split, mature, report_progress)
        trained = _train(
            repeats.book,
            repeats.weight,
            spec,
            mature,
            lambda fraction, stage: report_progress(start + (1 - start) * fraction, stage),
        )
        report_progress(0.95, "Writing the report")
        warnings = [*near_copy_warnings(repeats.book, spec.seed), *repeats.warnings]
        warnings += vintage_warnings

        def refit(smaller: Book) -> HeldOut:
            def progress(fraction: float, stage: str) -> None:
                report_progress(0.95, "Fitting without a proxy")

            if split is None:
                return _train(smaller, repeats.weight, spec, mature, progress).held_out
            return _test_on_later(replace(repeats, book=smaller), spec, split, mature, progress)

        report, bins = validate(
            book, spec, repeats, trained, later, warnings, refit, fairness_threshold
        )
    model = Model(
        spec=spec,
        columns=book.schema,
        predictor=trained.fitted.predictor,
        calibration=trained.calibration,
        default_rate=trained.default_rate,
        bins=bins,
        report=report,
    )
    return model, replace(
        book,
        held_out_pd=(later or trained.held_out).by_row(repeats, len(book)),
        cross_fitted_pd=trained.held_out.by_row(repeats, len(book)),
    )


def repeats_of(book: Book, spec: Spec) -> Repeats:
    # Given its C, the textbook SVM solves the problem as it stands.
    as_given = len(book) < MIN_ROWS or (spec.method == "exact" and spec.C is not None)
    return find_repeats(book, keep_rows=as_given)


def _train(book: Book, weight: Floats, spec: Spec, mature: Bools, progress: Progress) -> Trained:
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


def _test_on_later(
    repeats: Repeats, spec: Spec, split: Split, mature: Bools, progress: Progress
) -> HeldOut:
    """The later rows, as scored by a whole model, sigmoid too, that has seen only the earlier."""
    book, (early, late) = repeats.book, split
    trained = _train(
        book.take(early),
        repeats.weight[early],
        spec,
        mature[early],
        lambda fraction, _: progress(0.45 * fraction, "Testing out of time"),
    )
    predictor, X = trained.fitted.predictor, book.X[late]
    pd = trained.calibration.pd(predictor.margin(X, held_out_links(book, split)))
    unlinked = None if book.links is None else predictor.margin(X)
    return HeldOut(Splits(OUT_OF_TIME, [split]), late, pd, unlinked, trained.held_out)


def _merged(book: Book) -> Book:
    """Equal rows as one of their joint weight: in a tiny book, repetition is not new evidence."""
    if book.links is not None:
        return book
    keys = np.column_stack([np.nan_to_num(book.X, nan=np.inf), book.bad])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return replace(book.take(first), weight=np.bincount(group, book.weight).astype(float))
