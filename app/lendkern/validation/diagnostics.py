"""What a model committee asks of a report: groups, proxies, the incumbent and stability."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lendkern.arrays import Floats, Ints
from lendkern.data.book import Book
from lendkern.data.schema import WarningMessage
from lendkern.metrics.curves import ScoredLoans
from lendkern.metrics.discrimination import auc
from lendkern.metrics.fairness import missing_reference_warning
from lendkern.metrics.groups import Grouping, quantile_edges
from lendkern.metrics.stability import measure_stability
from lendkern.model.bins import DriftBins, ExpectedDistribution
from lendkern.model.report import (
    GroupFigures,
    IncumbentComparison,
    PeriodStability,
    ProxyAudit,
    PsiResult,
    WithoutProxy,
)
from lendkern.validation import proxies
from lendkern.validation.incumbent import against_incumbent

# Trains and validates without a column. Gives what went, and the `pd` of the same held-out rows.
Refit = Callable[[str], tuple[list[str], Floats] | None]


@dataclass
class Findings:
    groups: dict[str, list[GroupFigures]] = field(default_factory=dict)
    audits: dict[str, ProxyAudit] = field(default_factory=dict)
    benchmarks: dict[str, IncumbentComparison] = field(default_factory=dict)
    warnings: list[WarningMessage] = field(default_factory=list)


def examine(
    book: Book, rows: Ints, scored: ScoredLoans, approve_below: float, refit: Refit | None
) -> Findings:
    """`scored` are the book's `rows`. Without `refit` they are in sample, and prove nothing."""
    found, refit_once = Findings(), refit and cache(refit)
    for feature in book.schema.of_kind("audit"):
        grouping, place = Grouping.of(feature, book.audit[feature.name], book.reading.decimal)
        found.groups[feature.name] = scored.groups(grouping, place[rows], scored.pd < approve_below)
        if feature.reference is not None and not np.any(place[rows] == grouping.reference()):
            found.warnings.append(missing_reference_warning(feature))
        (listed, strongest), lesser = proxies.screen(book, place), None
        if strongest and refit_once and (refitted := refit_once(strongest)):
            removed, pd = refitted
            own = ScoredLoans(scored.bad, pd, scored.weight, scored.independence)
            groups = own.groups(grouping, place[rows], pd < approve_below)
            lesser = WithoutProxy(removed=removed, auc=auc(own.bad, pd, own.weight), groups=groups)
        found.audits[feature.name] = ProxyAudit(
            bands=grouping.edges.tolist(), proxies=listed, without_strongest=lesser
        )
    for feature in book.schema.of_kind("benchmark") if refit else ():
        figures, warnings = against_incumbent(book, feature, rows, scored, approve_below)
        found.benchmarks |= {feature.name: figures} if figures else {}
        found.warnings += warnings
    return found


def between_periods(
    book: Book,
    bins: DriftBins,
    periods: tuple[Ints, Ints],
    earlier: ScoredLoans,
    later: ScoredLoans,
) -> PeriodStability:
    """`periods` are the book's early and late rows; the outcomes are one model's, held out."""
    samples = [rows[:: len(rows) // proxies.SAMPLE_ROWS + 1] for rows in periods]
    places = [bins.assign(book.X[rows], np.zeros(len(rows))) for rows in samples]
    weights = [book.weight[rows] for rows in samples]
    edges = quantile_edges(earlier.pd, earlier.weight, 10)
    tenths = [edges.searchsorted(own.pd, side="right") for own in (earlier, later)]
    return PeriodStability(
        earlier_auc=auc(earlier.bad, earlier.pd, earlier.weight),
        score=_shift(tenths, [earlier.weight, later.weight]),
        features={
            name: _shift([own[:, column].astype(np.int64) for own in places], weights)
            for name, column in book.schema.column_index.items()
        },
    )


def _shift(places: list[Ints], weights: list[Floats]) -> PsiResult:
    size = max(own.max() for own in places) + 1
    before, after = (
        np.bincount(own, weight / weight.sum(), size)
        for own, weight in zip(places, weights, strict=True)
    )
    baseline = ExpectedDistribution(
        name="", labels=("",) * size, shares=tuple(before), rows=len(places[0])
    )
    return measure_stability(baseline, after * len(places[1])).shift()
