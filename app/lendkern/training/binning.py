"""Coarse, labelled bins of a book's columns: for drift, effects and groups."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lendkern.model.arrays import Floats, Ints, Texts
from lendkern.model.bins import Baseline, Bins
from lendkern.model.book import Book
from lendkern.model.cells import Cuts, Partition
from lendkern.model.values import number_text, plain_number
from lendkern.training.recipe import quantiles

RANGES = 10
NAMED_LEVELS = 20
RARE_SHARE = 0.005
EMPTY, UNSEEN, OTHER = "(not supplied)", "(unseen)", "(other)"


@dataclass(frozen=True)
class Binned:
    cuts: Cuts
    bin_of_cell: Ints
    labels: list[str]


def freeze_bins(book: Book, pd: Floats, pd_weight: Floats) -> Bins:
    """Bins for each scored column of the book, and for `pd` as it is out of sample."""
    columns = [_column(book, column) for column in range(book.X.shape[1])]
    edges = _edges(pd, pd_weight, RANGES)
    labels = [EMPTY, *(f"pd {label}" for label in _range_labels(edges))]
    score = Binned(Cuts(special=np.empty(0), edges=edges), np.arange(len(labels)), labels)
    samples = [(book.X[:, j], book.weight) for j in range(len(columns))] + [(pd, pd_weight)]
    names = [*book.schema.place, "score"]
    baselines = []
    for name, binned, (values, weight) in zip(names, [*columns, score], samples, strict=True):
        step = len(values) // 200_000 + 1
        cells = Partition(columns=(binned.cuts,)).cells(values[::step, None])[:, 0]
        shares = np.bincount(binned.bin_of_cell[cells], weight[::step], len(binned.labels))
        shown = tuple((shares / shares.sum()).tolist())
        baselines.append(
            Baseline(name=name, labels=tuple(binned.labels), shares=shown, rows=len(cells))
        )
    return Bins(
        partition=Partition(columns=tuple(binned.cuts for binned in [*columns, score])),
        bin_of_cell=np.concatenate([binned.bin_of_cell for binned in [*columns, score]]),
        baselines=tuple(baselines),
    )


def audit_groups(texts: Texts) -> tuple[Texts, list[str]]:
    """Each row's group, and the groups in order. Many numbers become five bands."""
    counts = Counter(text for text in texts.tolist() if text is not None)
    numbers = {text: plain_number(text) for text in counts}
    if len(counts) > RANGES and None not in numbers.values():
        values = np.array(list(numbers.values()), float)
        edges = _edges(values, np.array(list(counts.values()), float), 5)
        order = _range_labels(edges)
        bands = np.searchsorted(edges, values, side="right")
        label = {text: order[band] for text, band in zip(counts, bands, strict=True)}
    else:
        order = sorted(text for text, _ in counts.most_common(NAMED_LEVELS))
        label = {text: text for text in order}
    labels = [EMPTY if text is None else label.get(text, OTHER) for text in texts.tolist()]
    return np.array(labels, object), list(dict.fromkeys([*order, OTHER, EMPTY]))


def _column(book: Book, column: int) -> Binned:
    feature = book.schema.scored[column]
    if feature.kind == "numeric":
        edges = _edges(*book.values(column), RANGES)
        ranges = _range_labels(edges)
        if feature.low is not None and feature.low == feature.high:  # any change is drift
            edges, only = (
                np.array([feature.low, np.nextafter(feature.low, np.inf)]),
                number_text(feature.low),
            )
            ranges = [f"under {only}", only, f"over {only}"]
        cuts = Cuts.of(feature, edges)
        codes = [f"code {number_text(code)}" for code in cuts.special.tolist()]
        return Binned(cuts, np.arange(cuts.size), [EMPTY, *codes, *ranges])
    cuts = Cuts.of(feature)
    if feature.kind == "flag":
        return Binned(cuts, np.arange(cuts.size), [EMPTY, UNSEEN, "no", "yes"])
    x = book.X[:, column]
    counts = np.bincount(x[x >= 0].astype(int), minlength=len(feature.levels))
    named = np.argsort(-counts, kind="stable")[:NAMED_LEVELS]
    named = np.sort(named[counts[named] >= RARE_SHARE * len(x)])
    bin_of_cell = np.full(cuts.size, 2 + len(named))
    bin_of_cell[[0, 1, *(2 + named)]] = np.arange(2 + len(named))
    return Binned(cuts, bin_of_cell, [EMPTY, UNSEEN, *(feature.levels[n] for n in named), OTHER])


def _edges(values: Floats, weight: Floats, count: int) -> Floats:
    """Quantiles; a value that fills a whole range gets that range to itself."""
    if not len(values):
        return np.empty(0)
    found = quantiles(values, weight, np.linspace(0, 1, count + 1)[:-1])
    heavy = np.unique(found[1:][np.diff(found) == 0])
    after = [values[values > value].min(initial=np.inf) for value in heavy]
    edges = np.unique([*found, *after])[1:]
    return np.asarray(edges[np.isfinite(edges)])


def _range_labels(edges: Floats) -> list[str]:
    if not len(edges):
        return ["any number"]
    for digits in range(3, 18):
        shown = [f"{float(f'{edge:.{digits}g}'):,.{max(digits, 12)}g}" for edge in edges]
        if len(set(shown)) == len(shown):
            break
    between = [f"{low} to under {high}" for low, high in pairwise(shown)]
    return [f"under {shown[0]}", *between, f"{shown[-1]} or more"]
