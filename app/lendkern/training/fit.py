"""The one way to fit a model: the endpoint, the command line and the estimator all call this."""

from dataclasses import replace

import numpy as np
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from lendkern.errors import Fault, InvalidInput
from lendkern.model.book import Book
from lendkern.model.model import Model
from lendkern.model.spec import Spec
from lendkern.training.calibration import calibrate
from lendkern.training.exact import fit_exact
from lendkern.training.recipe import Progress
from lendkern.training.splits import MIN_ROWS, choose_splits
from lendkern.training.tuned import fit_tuned
from lendkern.training.validation import validate

RECIPES = {"exact": fit_exact, "tuned": fit_tuned}
LARGEST_COST = 1e20


def fit(book: Book, spec: Spec, progress: Progress | None = None, workers: int = -1) -> Model:
    """`workers` counts as joblib's `n_jobs` does; the model does not depend on it."""
    if (spec.C or 0) > LARGEST_COST:
        why = f"is above {LARGEST_COST:g}, where the solvers' sums overflow; 0.1 to 10 is usual"
        raise InvalidInput.of("invalid_spec", [Fault("C", why)])
    progress = progress or (lambda fraction, stage: None)
    splits = choose_splits(book, spec.seed)
    # Cores go to whole tasks. BLAS threads beside them would spin, and change the rounding.
    with parallel_config(n_jobs=workers), threadpool_limits(1):
        fitting = _merged(book) if spec.method == "tuned" and len(book) < MIN_ROWS else book
        fitted = RECIPES[spec.method](fitting, spec, splits, progress)
        progress(0.9, "Writing the report")
        if splits is None or (margins := fitted.margins) is None:
            margins, own = (fitted.predictor.margin(b.X, b.adjacency()) for b in (book, fitting))
            calibration = calibrate(own, fitting.bad, fitting.weight)
        else:
            calibration = calibrate(margins, book.bad[splits.rows], book.weight[splits.rows])
        report, bins = validate(book, spec, fitted, splits, margins, calibration)
    return Model(
        spec=spec,
        columns=book.schema,
        predictor=fitted.predictor,
        calibration=calibration,
        default_rate=report.default_rate,
        bins=bins,
        report=report,
    )


def _merged(book: Book) -> Book:
    """Equal rows as one of their joint weight: in a tiny book, repetition is not new evidence."""
    if book.links is not None:
        return book
    keys = np.column_stack([np.nan_to_num(book.X, nan=np.inf), book.bad])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return replace(book.take(first), weight=np.bincount(group, book.weight).astype(float))
