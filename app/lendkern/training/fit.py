"""The one way to fit a model: the endpoint, the command line and the estimator all call this."""

import numpy as np
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from lendkern.model.arrays import Floats
from lendkern.model.book import Book
from lendkern.model.model import Model
from lendkern.model.predictor import Predictor
from lendkern.model.spec import Spec
from lendkern.training.calibration import calibrate
from lendkern.training.exact import fit_exact
from lendkern.training.recipe import Progress
from lendkern.training.splits import choose_splits
from lendkern.training.validation import validate

RECIPES = {"exact": fit_exact}


def fit(book: Book, spec: Spec, progress: Progress | None = None, workers: int = -1) -> Model:
    """`workers` counts as joblib's `n_jobs` does; the model does not depend on it."""
    progress = progress or (lambda fraction, stage: None)
    splits = choose_splits(book, spec.seed)
    # Cores go to whole tasks. BLAS threads beside them would spin, and change the rounding.
    with parallel_config(n_jobs=workers), threadpool_limits(1):
        fitted = RECIPES[spec.method](book, spec, splits, progress)
        progress(0.9, "Writing the report")
        rows = np.arange(len(book)) if splits is None else splits.rows
        margins = (
            _training_margins(fitted.predictor, book) if fitted.margins is None else fitted.margins
        )
        calibration = calibrate(margins, book.bad[rows], book.weight[rows])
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


def _training_margins(predictor: Predictor, book: Book) -> Floats:
    margins = predictor.margin(book.X)
    if kernel := predictor.link_kernel:
        effects = [predictor.link_margin([(customer, 1.0)])[0] for customer in kernel.ids]
        margins += book.adjacency() @ np.array(effects)
    return margins
