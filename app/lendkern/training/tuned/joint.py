"""Kernels over all columns at once, for smooth and for local interactions."""

from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist, pdist

from lendkern.model.arrays import Floats, Ints
from lendkern.model.blocks import Block
from lendkern.model.book import Book
from lendkern.model.cells import Rows
from lendkern.model.folded import exact_nodes
from lendkern.model.joint import Coordinates, Gaussian, Product, ProductTerm
from lendkern.training.exact.kernel import random_features
from lendkern.training.spectra import positive_spectrum
from lendkern.training.tuned.columns import Columns

MAX_COLUMNS = 32
FEW_LEVELS, ROWS_A_LEVEL = 20, 100
RESIDUAL_FLOOR = 0.02
SPREAD_FLOOR = 0.03  # a column may matter only together with others
ALIKE_Z = 4.5
EIGENVALUE_FLOOR = 1e-5
SHAPLEY_ERROR = 2e-4  # of the margin; about 0.005 points at the default scaling


def free_columns(book: Book) -> Ints:
    """The columns that may interact.

    A monotone one may not, so that its direction always holds. Nor may one with many thin
    levels: their fitted effects echo their own few outcomes, which would pass for a signal.
    """
    most_levels = max(FEW_LEVELS, len(book) / ROWS_A_LEVEL)
    scored = book.schema.scored
    return np.flatnonzero([not f.monotonic and len(f.levels) <= most_levels for f in scored])


def coordinates(book: Book, columns: Columns, effects: Floats, power: float) -> Coordinates | None:
    """A number stands at its normal score, with a mark if it is empty; a category at its effect.

    Each column is stretched by its effect's standard deviation to the given power.
    """
    partition = columns.partition
    shift, strength = np.zeros((2, partition.size)), np.zeros(len(partition.columns))
    for column in free_columns(book):
        span = partition.span(column)
        share, effect = columns.shares[span], effects[span] - columns.shares[span] @ effects[span]
        spread = float(np.sqrt(share @ effect**2))
        if book.schema.scored[column].kind == "numeric":
            marked = slice(span.start, span.start + partition.columns[column].first_range)
            shift[0, span], shift[1, marked] = columns.z[span], columns.shares[marked].any()
        else:
            shift[0, span] = (effect / max(spread, 1e-9)).clip(-4, 4)
        strength[column] = (spread + SPREAD_FLOOR) * (share.max() < 1 - 1e-9)
        shift[:, span] *= (spread + SPREAD_FLOOR) ** power
    chosen = np.argsort(-strength, kind="stable")[:MAX_COLUMNS]
    chosen = np.sort(chosen[strength[chosen] > 1e-9])
    if len(chosen) < 2:
        return None
    return Coordinates(columns=chosen, shift=shift if shift[1].any() else shift[:1])


def joint_block(
    name: str,
    where: Coordinates,
    rows: Rows,
    residual: Floats,
    count: int,
    sharpness: float,
    power: Literal[1, 2],
    lift: str,
    rng: np.random.Generator,
) -> Block:
    """The Nyström block of exp(−c·Σ|Δ|^power) on `count` landmarks, or its random features.

    c makes the kernel exp(−sharpness) at the median distance between customers.
    """
    sample = where.of(rows[rng.permutation(len(rows))[:300]])
    distances = pdist(sample.reshape(len(sample), -1), "sqeuclidean" if power == 2 else "cityblock")
    median = np.median(distances[distances > 0]) if distances.any() else 1.0
    where = where.model_copy(update={"shift": where.shift * (sharpness / median) ** (1 / power)})
    kernel: Product
    if lift == "random":
        kernel = random_features(where, count, rng)
        features = kernel.values(where.of(rows[:2000]))
        values, _ = positive_spectrum(features.T @ features)
        return Block(name=name, weight=1.0, kernel=kernel, eigenvalues=values, w=np.zeros(count))
    # Sorting by exponential draws over the odds samples without replacement.
    keys = rng.exponential(size=len(rows)) / (residual + RESIDUAL_FLOOR)
    places = np.unique(where.of(rows[np.argsort(keys)[:count]]), axis=0)
    kernel = Gaussian(coordinates=where, points=places.transpose(1, 2, 0), power=power)
    values, vectors = positive_spectrum(kernel.values(places), EIGENVALUE_FLOOR)
    w = np.zeros(len(values))
    return Block(
        name=name, weight=1.0, kernel=kernel, eigenvalues=values, eigenvectors=vectors, w=w
    )


def neighbours_agree(where: Coordinates, rows: Rows, residual: Floats) -> bool:
    """Whether a customer's nearest neighbour tends to be misjudged in the same direction."""
    places = where.of(rows[:8000]).reshape(min(len(rows), 8000), -1)
    worst = np.argsort(-np.abs(residual[: len(places)]), kind="stable")[:400]
    distances = cdist(places[worst], places, "cityblock")
    distances[np.arange(len(worst)), worst] = np.inf
    products = residual[worst] * residual[distances.argmin(axis=1)]
    return bool(products.sum() > ALIKE_Z * np.sqrt(np.square(products).sum()))


def ready_to_explain(block: Block, rows: Rows, weight: Floats) -> Block:
    """With its factors' means, and the fewest quadrature nodes that keep Shapley values true."""
    if not isinstance(block.kernel, Product):
        return block
    kernel, beta = block.kernel.with_means(rows, weight), block.beta()
    needed = exact_nodes(len(kernel.coordinates.columns))
    if needed > 4:
        sample = rows[np.linspace(0, len(rows) - 1, 48).astype(int)]
        _, exact = ProductTerm(kernel, beta).explain(sample)
        for nodes in range(2, needed + 1):
            quick = kernel.model_copy(update={"nodes": nodes})
            if np.abs(ProductTerm(quick, beta).explain(sample)[1] - exact).max() < SHAPLEY_ERROR:
                return block.model_copy(update={"kernel": quick})
    return block.model_copy(update={"kernel": kernel})
