"""The validation report of a fitted model."""

import hashlib
from collections.abc import Iterator

import numpy as np

from lendkern.credit.curves import Outcomes
from lendkern.credit.performance import auc, auc_interval, brier, ks
from lendkern.credit.points import points_per_log_odds
from lendkern.model.arrays import Floats, Ints
from lendkern.model.bins import Bins
from lendkern.model.book import Book
from lendkern.model.model import Calibration
from lendkern.model.predictor import Predictor
from lendkern.model.report import (
    Benchmark,
    BlockWeight,
    ColumnEffect,
    EffectPoint,
    LinkGain,
    Report,
)
from lendkern.model.schema import Notice
from lendkern.model.spec import Spec
from lendkern.training.binning import audit_groups, freeze_bins
from lendkern.training.logistic import logistic_pd
from lendkern.training.recipe import Fitted, Splits

EXPLAINED_ROWS = 1_000
SINGLE_COLUMN_ROWS = 50_000
LEAK_AUC = 0.95


def validate(
    book: Book,
    spec: Spec,
    fitted: Fitted,
    splits: Splits | None,
    margins: Floats,
    calibration: Calibration,
) -> tuple[Report, Bins]:
    """`margins` are those of the held-out rows, or without splits of the training rows."""
    rows = np.arange(len(book)) if splits is None else splits.rows
    bad, pd, weight = book.bad[rows], calibration.pd(margins), book.weight[rows]
    outcomes, bins = Outcomes(bad, pd, weight), freeze_bins(book, pd, weight)
    default_rate = float(np.average(book.bad, weights=book.weight))
    ours = None if splits is None else auc(bad, pd, weight)
    logistic = links = None
    if splits is not None and ours is not None:
        theirs = auc(bad, logistic_pd(book, splits, spec.seed), weight) or 0.0
        logistic = Benchmark(auc=theirs, ours_is_better=ours >= theirs)
    if book.links is not None:
        unlinked = fitted.margins_without_links
        without = None if unlinked is None else auc(bad, -unlinked, weight)
        gain = None if ours is None or without is None else ours - without
        links = LinkGain(links=len(book.links.a), auc_without=without, gain=gain)
    to_points = calibration.slope * points_per_log_odds(spec.scaling)
    columns = _column_effects(book, fitted.predictor, bins, to_points)
    report = Report(
        rows=len(book),
        defaults=int(book.bad.sum()),
        default_rate=default_rate,
        data_hash=_data_hash(book),
        reading=book.reading,
        method=spec.method,
        settings=fitted.settings | {"seed": spec.seed, "scaling": spec.scaling.model_dump()},
        validation=splits and splits.scheme,
        validation_rows=0 if splits is None else len(rows),
        auc=ours,
        auc_interval=splits and auc_interval(bad, pd, weight),
        gini=None if ours is None else 2 * ours - 1,
        ks=splits and ks(bad, pd, weight),
        brier=splits and brier(bad, pd, weight),
        logistic=logistic,
        links=links,
        roc=outcomes.roc(),
        calibration=outcomes.calibration(),
        score_bands=outcomes.score_bands(spec.scaling),
        cutoffs=outcomes.cutoffs(),
        columns=columns,
        groups={
            name: outcomes.groups(*audit_groups(entries[rows]), default_rate)
            for name, entries in book.audit.items()
        },
        blocks=[
            BlockWeight(name=block.name, weight=block.weight, size=len(block.w))
            for block in fitted.predictor.blocks
        ],
        warnings=[*book.warnings, *fitted.warnings],
    )
    report.warnings.extend(_warnings(report, dated=book.dates is not None))
    return report, bins


def _warnings(report: Report, dated: bool) -> Iterator[Notice]:
    if report.auc is None or report.auc_interval is None:
        yield Notice(
            code="too_small_to_validate",
            message="The book is too small to hold rows out. There is no AUC, and pd is "
            "calibrated on the training rows, so it is overconfident.",
        )
        return
    if dated and report.validation != "latest rows":
        message = "The latest rows hold too few of one outcome, so rows were held out at random."
        yield Notice(code="dates_not_used", message=message)
    if report.auc_interval[0] <= 0.5:
        message = f"An AUC of {report.auc:.3f} on this book cannot be told from chance."
        yield Notice(code="no_better_than_chance", message=message)
    if report.logistic and not report.logistic.ours_is_better:
        yield Notice(
            code="logistic_is_better",
            message="A plain logistic regression ranks the held-out loans better: "
            f"AUC {report.logistic.auc:.4f} against {report.auc:.4f}.",
        )
    for column in report.columns:
        if column.auc is not None and column.auc >= LEAK_AUC:
            yield Notice(
                code="possible_leak",
                feature=column.name,
                message=f"{column.name} alone all but predicts the outcome (AUC {column.auc:.3f}). "
                "Check that it was known when the loan was decided.",
            )


def _column_effects(
    book: Book, predictor: Predictor, bins: Bins, to_points: float
) -> list[ColumnEffect]:
    sample = np.random.default_rng(0).permutation(len(book))[:SINGLE_COLUMN_ROWS]
    X, bad, weight = book.X[sample], book.bad[sample], book.weight[sample]
    points = predictor.explain(X[:EXPLAINED_ROWS])[1] * to_points
    assigned = bins.assign(X, np.zeros(len(X))).astype(np.int64)
    explained = slice(len(points))
    effects = []
    for j, (feature, baseline) in enumerate(zip(book.schema.scored, bins.baselines, strict=False)):
        place = assigned[:, j]
        rates = _means(place, bad.astype(float), weight)
        mean_points = _means(place[explained], points[:, j], weight[explained])
        middles = _means(place, np.nan_to_num(X[:, j]), weight)
        first_range = bins.partition.columns[j].first_range if feature.kind == "numeric" else np.inf
        effect = [
            EffectPoint(
                label=baseline.labels[b],
                value=middles[b] if b >= first_range else None,
                points=mean_points[b],
                share=baseline.shares[b],
                default_rate=rates[b],
            )
            for b in np.unique(place[explained])
        ]
        alone = [auc(bad, rates[place], weight) or 0.5]
        if feature.kind == "numeric":  # bins would blur a sharp threshold
            raw = auc(bad, np.nan_to_num(X[:, j], nan=-np.inf), weight) or 0.5
            alone += [raw, 1 - raw]
        importance = float(np.average(np.abs(points[:, j]), weights=weight[explained]))
        effects.append(
            ColumnEffect(name=feature.name, importance=importance, auc=max(alone), effect=effect)
        )
    return sorted(effects, key=lambda effect: -effect.importance)


def _means(place: Ints, values: Floats, weight: Floats) -> Floats:
    return np.bincount(place, weight * values) / np.maximum(np.bincount(place, weight), 1e-300)


def _data_hash(book: Book) -> str:
    """SHA-256 of the scored values, outcomes, weights and links, whatever file they came in."""
    digest = hashlib.sha256(repr([(f.name, f.levels) for f in book.schema.scored]).encode())
    links = () if book.links is None else (book.links.a, book.links.b, book.links.weight)
    for array in (book.X, book.bad, book.weight, *links):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
