"""The out-of-time test: a model that is fitted on earlier loans scores the later ones."""

from lendkern.arrays import Bools
from lendkern.data.spec import Spec
from lendkern.training.duplicates import DeduplicatedBook
from lendkern.training.fit import HeldOutScores, fit_calibrated
from lendkern.training.recipe import Progress, Split, Splits, held_out_links
from lendkern.training.splits import OUT_OF_TIME


def score_later_loans(
    deduplicated: DeduplicatedBook, spec: Spec, split: Split, mature: Bools, progress: Progress
) -> HeldOutScores:
    """Fit and calibrate a model on the earlier loans alone, and score the later ones with it."""
    book, (early, late) = deduplicated.book, split
    trained = fit_calibrated(
        book.take(early),
        deduplicated.weight[early],
        spec,
        mature[early],
        lambda fraction, _: progress(0.45 * fraction, "Testing out of time"),
    )
    predictor, X = trained.fitted.predictor, book.X[late]
    pd = trained.calibration.pd(predictor.margin(X, held_out_links(book, split)))
    unlinked = None if book.links is None else predictor.margin(X)
    return HeldOutScores(Splits(OUT_OF_TIME, [split]), late, pd, unlinked, trained.held_out)
