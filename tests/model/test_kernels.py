"""What every kernel promises, whichever recipe builds it."""

from typing import get_args

import numpy as np
import pytest
from scipy import sparse

from lendkern.arrays import dense
from lendkern.model.kernels.columnwise import CoincidenceKernel, CurveKernel
from lendkern.model.kernels.composite import CompositeKernel, Kernel
from lendkern.model.kernels.links import LinkKernel
from lendkern.model.kernels.product import (
    Coordinates,
    FourierFeatures,
    GaussianKernel,
    ProductKernel,
)
from lendkern.model.kernels.segments import SegmentKernel
from lendkern.model.kernels.term_baseline import TermBaselineKernel
from lendkern.model.lift import KernelBlock
from lendkern.training.exact.kernel import random_fourier_features
from lendkern.training.recipe import assemble_predictor
from lendkern.training.spectra import link_kernel, positive_spectrum
from lendkern.training.tuned.columns import encode_columns
from tests.books import EVERY_KIND, book_of, mixed

BOOK, _ = book_of(*mixed(120), **EVERY_KIND)
COLUMNS = encode_columns(BOOK)
PARTITION = COLUMNS.partition
ROWS = PARTITION.rows(BOOK.X, BOOK.adjacency())
WHERE = Coordinates(columns=np.arange(2), shift=COLUMNS.z[None])
REFERENCES = np.arange(0, 120, 4)


def curve():
    """With a knot at each reference row."""
    z = COLUMNS.z[PARTITION.span(0)]
    values = np.exp(-np.abs(z[:, None] - z[ROWS.cells[REFERENCES, 0]]))
    return CurveKernel(column=0, first_cell=0, values=values)


def coincidence():
    return CoincidenceKernel(
        columns=np.arange(4), first_cell=0, groups=np.arange(PARTITION.size) % 9 - 1
    )


def gaussian(power=2):
    points = WHERE.of(ROWS[REFERENCES]).transpose(1, 2, 0)
    return GaussianKernel(coordinates=WHERE, points=points, power=power)


def segments():
    rng = np.random.default_rng(0)
    ranks = np.concatenate([np.arange(cuts.size) for cuts in PARTITION.columns])
    column = np.array([[0, 1], [1, 2], [3, -1], [0, 2]] * 5)
    sizes = np.diff(PARTITION.offsets)[column]
    low = rng.integers(1, sizes // 2 + 1)
    empty = rng.integers(0, 2, column.shape)
    return SegmentKernel(ranks=ranks, column=column, low=low, high=low + sizes // 2, empty=empty)


def composite():
    mixes = sparse.eye_array(len(REFERENCES)), 0.4 * coincidence().rows(ROWS[REFERENCES]).T
    return CompositeKernel(parts=(gaussian(), coincidence()), mixes=mixes)


# A kernel's rows are either its values at the reference rows, or explicit features.
AT_REFERENCES = {
    CurveKernel: [curve],
    GaussianKernel: [gaussian, lambda: gaussian(1)],
    CompositeKernel: [composite],
}
EXPLICIT = {
    CoincidenceKernel: [coincidence],
    FourierFeatures: [lambda: random_fourier_features(WHERE, 25, np.random.default_rng(0))],
    SegmentKernel: [segments],
    LinkKernel: [lambda: link_kernel(BOOK)[0]],
    TermBaselineKernel: [lambda: TermBaselineKernel(column=0, values=np.array([-0.4, 0.9, 2]))],
}
CASES = [
    pytest.param(kind, make, id=kind.__name__)
    for kind, makers in (AT_REFERENCES | EXPLICIT).items()
    for make in makers
]


def test_every_kernel_is_under_contract():
    assert {*AT_REFERENCES, *EXPLICIT} == set(get_args(Kernel))


@pytest.mark.parametrize(("kind", "make"), CASES)
def test_the_contract(kind, make):
    kernel = make()
    assert type(kernel) is kind
    if isinstance(kernel, ProductKernel | CompositeKernel):
        kernel = kernel.with_means(ROWS, BOOK.weight)
    values = dense(kernel.rows(ROWS)).astype(float)
    assert values.shape == (len(BOOK), kernel.width)
    assert dense(kernel.rows(ROWS[7:8])) == pytest.approx(values[7:8], abs=1e-12)

    matrix = values[REFERENCES] if kind in AT_REFERENCES else values @ values.T
    assert matrix == pytest.approx(matrix.T, abs=1e-12)
    spectrum = np.linalg.eigvalsh(matrix)
    assert spectrum[0] > -1e-12 * spectrum[-1] and spectrum[-min(kernel.width, 2)] > 0.01

    eigenvalues, vectors = positive_spectrum(matrix, 1e-10)
    vectors = vectors if kind in AT_REFERENCES else None
    w = np.random.default_rng(0).normal(size=kernel.width if vectors is None else len(eigenvalues))
    block = KernelBlock(
        name="any", weight=0.7, kernel=kernel, eigenvalues=eigenvalues, eigenvectors=vectors, w=w
    )
    predictor = assemble_predictor(BOOK, PARTITION, ROWS, [block], 0.3)
    lift = predictor.lift(BOOK.X, ROWS.links)
    spanned = lift[REFERENCES] if kind in AT_REFERENCES else lift
    assert spanned @ spanned.T == pytest.approx(0.7 * matrix, abs=1e-5)
    assert predictor.margin(BOOK.X, ROWS.links) == pytest.approx(lift @ w + 0.3, abs=1e-6)
    assert predictor.explain(BOOK.X)[0] == pytest.approx(predictor.margin(BOOK.X), abs=1e-9)
