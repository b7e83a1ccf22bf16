"""Exports of a model's kernel and lift on its training book. Good is +1, and bad is -1."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from lendkern.arrays import chunks
from lendkern.data.book import Book
from lendkern.errors import ConflictError
from lendkern.model.model import Model
from lendkern.model.projection import lift_book
from lendkern.writers.csv_out import csv_lines

MAX_KERNEL_ROWS = 10_000  # the kernel has the square of this many entries


def libsvm_lines(model: Model, book: Book) -> Iterator[bytes]:
    """Write the kernel K = ΦΦᵀ in LIBSVM's precomputed format.

    Each line is `label 0:i 1:K(i,1) ... n:K(i,n)`.
    """
    if len(book) > MAX_KERNEL_ROWS:
        raise ConflictError(
            "kernel_too_large",
            f"A kernel of {len(book):,} rows is too large to write out; the limit is "
            f"{MAX_KERNEL_ROWS:,}. Export the lift, whose products are the kernel.",
        )
    lift = np.vstack(list(lift_book(model, book)))
    line = "%d 0:%d " + " ".join(f"{n}:%.12g" for n in range(1, len(book) + 1)) + "\n"
    rows = chain.from_iterable(lift[part] @ lift.T for part in chunks(len(book), 256))
    numbered = enumerate(zip(_labels(book), rows, strict=True), 1)
    return ((line % (label, n, *row.tolist())).encode() for n, (label, row) in numbered)


def lift_lines(model: Model, book: Book) -> Iterator[bytes]:
    """Write the lift Φ as CSV, with a row for each loan and its outcome first."""
    width = sum(len(block.w) for block in model.predictor.blocks)
    rows = zip(_labels(book), chain.from_iterable(lift_book(model, book)), strict=True)
    header = ["outcome", *(f"phi_{n}" for n in range(1, width + 1))]
    return csv_lines(header, ([label, *row.tolist()] for label, row in rows))


def _labels(book: Book) -> list[int]:
    return [-1 if bad else 1 for bad in book.bad.tolist()]
