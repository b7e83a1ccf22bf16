"""The textbook recipe: one composite kernel, its Nyström lift, and a linear C-SVM."""

import warnings
from dataclasses import asdict, replace
from itertools import product

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lendkern.arrays import Floats
from lendkern.data.book import Book
from lendkern.data.spec import Spec
from lendkern.metrics.discrimination import auc
from lendkern.training.exact.kernel import Hyperparameters, Prepared
from lendkern.training.exact.lift import FINE, Lifted
from lendkern.training.parallel import parallel_map
from lendkern.training.recipe import Fitted, Progress, Split, Splits, held_out_links, not_converged
from lendkern.training.refusals import refuse_what_the_method_lacks
from lendkern.training.splits import MIN_MINORITY, folds, minority

SEARCH_ROWS = 1_500
WIDTHS = (0.3, 1.0, 3.0)  # s, times the mean squared distance
GAMMAS = (0.02, 0.1, 0.5)
COSTS = (0.3, 1.0, 4.0)
LINK_GAMMAS = (0.0, 0.03, 0.1, 0.3, 1.0)


def fit_exact(book: Book, spec: Spec, splits: Splits | None, progress: Progress) -> Fitted:
    """The C-SVM on the Nyström lift of K = exp(−s·‖x − x'‖²) + γ·S + γ_link·A⁺."""
    refuse_what_the_method_lacks(book, spec)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # reported below
        prepared = Prepared(book, spec)
        progress(0.05, "Choosing the kernel")
        settings = _choose(prepared, search=splits is not None)
        margins = unlinked = None
        if splits is not None:
            progress(0.45, "Validating")
            candidates = [settings] + [replace(settings, link_gamma=0.0)] * bool(prepared.links)
            margins, *others = _held_out(book, spec, splits.pairs, candidates)
            unlinked = others[0] if others else None
        progress(0.7, "Fitting on all rows")
        lifted = Lifted(prepared, settings)
        solution = lifted.solve(settings.C, FINE)
    predictor = lifted.predictor(solution)
    chosen = asdict(settings) | {"lift": spec.kernel.lift, "converged": solution.converged}
    chosen["landmarks"] = predictor.blocks[0].kernel.width
    return Fitted(
        predictor, margins, unlinked, chosen, [not_converged()] * (not solution.converged)
    )


def _choose(prepared: Prepared, search: bool) -> Hyperparameters:
    """What the spec leaves open, by cross-validation on other folds than the report's."""
    book, spec, given = prepared.book, prepared.spec, prepared.spec.kernel
    unit = 1 / prepared.mean_squared_distance()

    def options(value: float | None, grid: tuple[float, ...], matters: object) -> list[float]:
        if value is not None:
            return [value]
        return list(grid) if search and matters else [grid[len(grid) // 2]]

    widths = options(given.s, tuple(unit * width for width in WIDTHS), len(prepared.numeric))
    gammas = options(given.gamma, GAMMAS, prepared.coincidence.width)
    grid = product(widths, gammas, [0.0], options(spec.C, COSTS, True))
    best = _best(_sample(book, spec.seed), spec, [Hyperparameters(*values) for values in grid])
    if prepared.links is None:
        return best
    link_gammas = options(given.link_gamma, LINK_GAMMAS, True)
    return _best(book, spec, [replace(best, link_gamma=gamma) for gamma in link_gammas])


def _sample(book: Book, seed: int) -> Book:
    """A sample for the search that keeps the rarer outcome well represented."""
    order = np.random.default_rng(seed).permutation(len(book))
    rare = book.bad[order] == (book.bad.mean() < 0.5)
    kept = np.union1d(order[:SEARCH_ROWS], order[rare][: 20 * MIN_MINORITY])
    return replace(book.take(kept), links=None)


def _best(book: Book, spec: Spec, candidates: list[Hyperparameters]) -> Hyperparameters:
    if len(candidates) == 1 or minority(book) < 3:
        return candidates[len(candidates) // 2]
    pairs = folds(book, 3, (spec.seed + 1) % 2**32)
    found = parallel_map(_fold_margins, [(book, spec, pair, candidates) for pair in pairs])
    scores = [
        [auc(book.bad[test], -m, book.weight[test]) or 0.5 for m in margins]
        for (_, test), margins in zip(pairs, found, strict=True)
    ]
    return candidates[int(np.mean(scores, axis=0).round(9).argmax())]


def _held_out(
    book: Book, spec: Spec, pairs: list[Split], candidates: list[Hyperparameters]
) -> Floats:
    return np.hstack(
        parallel_map(_fold_margins, [(book, spec, pair, candidates) for pair in pairs])
    )


def _fold_margins(
    book: Book, spec: Spec, split: Split, candidates: list[Hyperparameters]
) -> Floats:
    """(candidates, test rows). Scaling and the links' projection see the training rows alone."""
    prepared = Prepared(book.take(split[0]), spec)
    test = prepared.partition.rows(book.X[split[1]], held_out_links(book, split))
    margins, kernel_settings = [], None
    for settings in candidates:
        if replace(settings, C=0) != kernel_settings:
            kernel_settings = replace(settings, C=0)
            lifted = Lifted(prepared, settings)
            design = lifted.design(test)
        solution = lifted.solve(settings.C)
        margins.append(design @ solution.coefficients + solution.intercept)
    return np.array(margins)
