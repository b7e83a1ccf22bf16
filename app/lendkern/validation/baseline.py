"""The baseline in every report: a plain logistic regression on the model's splits."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from lendkern.arrays import Floats, Ints
from lendkern.data.book import Book
from lendkern.model.cells import ColumnCuts, Partition
from lendkern.model.kernels.columnwise import CoincidenceKernel
from lendkern.training.recipe import Splits

MAX_TRAINING_ROWS = 50_000


def baseline_pd(book: Book, splits: Splits, seed: int) -> Floats:
    """Fit a logistic regression on each split, and return its PD for `splits.rows`.

    Its inputs are the standardised numbers, and an indicator for each other state.
    """
    rng = np.random.default_rng(seed)
    fold_pds = []
    for train, test in splits.pairs:
        if len(train) > MAX_TRAINING_ROWS:
            one_of_each = [train[book.bad[train] == side][:1] for side in (False, True)]
            train = np.union1d(rng.choice(train, MAX_TRAINING_ROWS, False), np.ravel(one_of_each))
        design, weight = _design_matrix(book, train, test), book.outcome_weight[train]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = LogisticRegression(tol=1e-3, max_iter=200)
            model.fit(design[: len(train)], book.bad[train], weight / weight.mean())
        fold_pds.append(model.predict_proba(design[len(train) :])[:, 1])
    return np.concatenate(fold_pds)


def _design_matrix(book: Book, train: Ints, test: Ints) -> sparse.csr_array:
    partition = Partition(columns=tuple(map(ColumnCuts.of, book.schema.scored)))
    rows = partition.rows(book.X[np.concatenate([train, test])])
    numeric = np.flatnonzero([feature.kind == "numeric" for feature in book.schema.scored])
    groups, quantities = np.arange(partition.size), partition.offsets[numeric + 1] - 1
    groups[quantities] = -1
    states = CoincidenceKernel(columns=np.arange(book.X.shape[1]), first_cell=0, groups=groups)
    known = rows.cells[:, numeric] == quantities
    count = np.maximum(known[: len(train)].sum(axis=0), 1)
    numbers = np.where(known, rows.X[:, numeric], 0)
    numbers = np.where(known, numbers - numbers[: len(train)].sum(axis=0) / count, 0)
    numbers /= np.sqrt(np.square(numbers[: len(train)]).sum(axis=0) / count) + 1e-9
    return sparse.hstack([sparse.csr_array(numbers), states.rows(rows)], format="csr")
