"""Two versions on the same loans, none of them scored by a model that was fitted on it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lendkern.arrays import Bools, Floats, Ints
from lendkern.data.book import Book
from lendkern.db import labelled, registry
from lendkern.db.clock import now
from lendkern.db.database import Database
from lendkern.db.registry import VersionRow
from lendkern.errors import ConflictError, InvalidInputError, UnavailableError
from lendkern.metrics.calibration import brier_score
from lendkern.metrics.curves import ScoredLoans
from lendkern.metrics.discrimination import auc, auc_gain, ks_statistic
from lendkern.model.report import ComparisonBasis, HeadToHead, PairedComparison, VersionPerformance
from lendkern.services.decisions.applications import Application, Link
from lendkern.services.decisions.decide import encode_for_candidate, fields_of
from lendkern.services.registry.version_store import LoadedVersion, VersionStore
from lendkern.survival.maturity import maturity_cutoff
from lendkern.validation.overlap import LoanKeys, matching_rows, may_contain
from lendkern.values import name_key

MAX_ROWS = 20_000
MIN_MINORITY, AMPLE_MINORITY = 10, 30  # of the rarer outcome: to give figures, to look no further


@dataclass(frozen=True)
class _VersionWithBook:
    row: VersionRow
    loaded: LoadedVersion
    book: Book | None


@dataclass(frozen=True)
class _TestSample:
    """Loans with an outcome, and both versions' out-of-sample `pd` for them."""

    basis: ComparisonBasis
    description: str
    bad: Bools
    pd: dict[int, Floats]  # by version
    weight: Floats
    independence: float = 1.0

    @property
    def minority(self) -> int:
        return int(min(self.bad.sum(), (~self.bad).sum()))


def head_to_head(versions: VersionStore, this: VersionRow, other: VersionRow) -> HeadToHead:
    """Compare two versions on the best sample of loans that is new to both."""
    with versions.database.read() as tx:
        champion = registry.aliases_of(tx, this.model).get("champion")
    is_champion = champion is not None and champion.version == other.version
    identity = {"version": other.version, "is_champion": is_champion}
    if this.version == other.version:
        return HeadToHead(**identity, figures=None, description="It is the same version.")
    try:
        older, newer = (
            _VersionWithBook(row, versions.load(row), versions.book(row))
            for row in sorted((this, other), key=lambda row: row.version)
        )
    except (ConflictError, UnavailableError) as error:
        return HeadToHead(**identity, figures=None, description=error.detail)
    best = None
    for loans in _test_samples(versions.database, older, newer):
        # Loans of both books say nothing of what the newer one learned, so they are a last resort.
        is_settled = (
            best is not None and best.minority >= MIN_MINORITY and loans.basis == "shared_loans"
        )
        if not is_settled and (best is None or loans.minority > best.minority):
            best = loans
        if best is not None and best.minority >= AMPLE_MINORITY:
            break
    if best is None or best.minority < MIN_MINORITY:
        return HeadToHead(**identity, figures=None, description=_why_no_figures(older, newer, best))
    return HeadToHead(**identity, figures=_figures(best, this, other), description=best.description)


def _test_samples(
    database: Database, older: _VersionWithBook, newer: _VersionWithBook
) -> Iterator[_TestSample]:
    """Yield the samples that the versions could be compared on, the best evidence first."""
    yield from _recorded_sample(database, older, newer)
    if older.book is None or newer.book is None or newer.book.cross_fitted_pd is None:
        return
    book, pd, a, b = newer.book, newer.book.cross_fitted_pd, older.row.version, newer.row.version
    held_out = np.flatnonzero(~np.isnan(pd))
    rows = held_out[:: -(-len(held_out) // MAX_ROWS)]
    keys = LoanKeys.among(book, rows, older.book)
    subject = "A sample of the loans" if len(rows) < len(held_out) else "The loans"

    def sample(
        basis: ComparisonBasis, text: str, newer_rows: Ints, older_pd: Floats
    ) -> _TestSample:
        is_scored = ~np.isnan(older_pd)
        newer_rows, older_pd = newer_rows[is_scored], older_pd[is_scored]
        independence = newer.loaded.model.report.independence
        return _TestSample(
            basis,
            text,
            book.bad[newer_rows],
            {a: older_pd, b: pd[newer_rows]},
            book.weight[newer_rows],
            independence,
        )

    if not _missing_columns(older, book):
        new = rows[~may_contain(older.book, keys)]
        text = (
            f"{subject} that version {b} held out in validation, and that version {a} was not "
            f"trained on. Version {b}'s pd is from a model that was fitted without that loan, "
            "though with others of its period."
        )
        if older.book.links is not None and book.links is None:
            text += f" Version {a} has to do without their links."
        yield sample("new_loans", text, new, _score(older.loaded, _applications(book, new))[1])
    if older.book.cross_fitted_pd is not None:
        older_rows = matching_rows(older.book, keys, rows, book.bad[rows])
        text = (
            f"There are too few loans that neither version was trained on, so these are "
            f"{subject.lower()} that both held out in validation: each pd is from a model that was "
            "fitted without that loan."
        )
        older_pd = np.append(older.book.cross_fitted_pd, np.nan)[older_rows]
        yield sample("shared_loans", text, rows, older_pd)


def _recorded_sample(
    database: Database, older: _VersionWithBook, newer: _VersionWithBook
) -> Iterator[_TestSample]:
    """Yield the sample of recorded decisions, if there are any.

    It has each customer's latest that is as old as the window and that neither book may hold.
    """
    window = max(side.loaded.model.spec.window_months or 0 for side in (older, newer))
    young_from = f"{maturity_cutoff(now(), window or None):%F}"
    with database.read(slow=True) as tx:
        with_outcome = labelled.loans(tx, older.row.model)
        latest = deque(
            (d for d in with_outcome if not window or d.decided_at < young_from), MAX_ROWS
        )
    decisions = list({(d.customer_id, d.customer_id or d.id): d for d in latest}.values())
    if not decisions:
        return
    applications = [Application.model_validate_json(decision.request) for decision in decisions]
    ids = np.array([decision.customer_id for decision in decisions], object)
    is_usable, pd = np.ones(len(decisions), bool), {}
    for side in (older, newer):
        X, pd[side.row.version] = _score(side.loaded, applications)
        is_later = np.array([decision.decided_at > side.row.created_at for decision in decisions])
        is_usable &= ~np.isnan(pd[side.row.version])
        if side.book is None:
            is_usable &= is_later
        else:
            is_usable &= ~may_contain(
                side.book, LoanKeys(list(range(X.shape[1])), X, ids), is_later
            )
    text = (
        f"{'The latest recorded' if len(latest) == MAX_ROWS else 'Recorded'} decisions with an "
        "outcome, which neither version was trained on. Only granted loans have outcomes, which "
        "lowers both AUCs, and most that of the version that chose them."
    )
    for side in (older, newer):
        if side.book is None:
            text += f" Version {side.row.version} was imported, so only later decisions count."
    bad = np.array([decision.bad for decision in decisions], bool)[is_usable]
    yield _TestSample(
        "decisions",
        text,
        bad,
        {n: version_pd[is_usable] for n, version_pd in pd.items()},
        np.ones(len(bad)),
    )


def _score(version: LoadedVersion, applications: Sequence[Application]) -> tuple[Floats, Floats]:
    """Return the applications' feature matrix, (n, d), and their `pd`, (n,).

    Both are NaN where the version cannot read the application.
    """
    model, encoded = version.model, {}
    for row, application in enumerate(applications):
        with suppress(InvalidInputError):
            encoded[row] = encode_for_candidate(version, application)
    X = np.full((len(applications), len(model.columns.scored)), np.nan)
    pd = np.full(len(applications), np.nan)
    if encoded:
        fields, link_margins = fields_of(version, list(encoded.values()))
        X[list(encoded)] = fields.X
        pd[list(encoded)] = model.calibration.pd(model.predictor.margin(fields.X) + link_margins)
    return X, pd


def _applications(book: Book, rows: Ints) -> list[Application]:
    """Turn a book's rows into the applications that a caller would have sent."""
    cells = {name: texts[rows].tolist() for name, texts in book.audit.items()}
    for feature, x in zip(book.schema.scored, book.X[rows].T, strict=True):
        values = np.array([*feature.levels, None], object)
        if feature.kind == "categorical":
            cells[feature.name] = values[np.nan_to_num(x, nan=-1).astype(int)].tolist()
        else:
            cells[feature.name] = np.where(np.isnan(x), values[-1:], x).tolist()
    links: defaultdict[int, list[Link]] = defaultdict(list)
    if book.links is not None and book.ids is not None:
        ties = book.adjacency()[rows].tocoo()
        for row, to, weight in zip(ties.row.tolist(), book.ids[ties.col], ties.data, strict=True):
            if to is not None:
                links[row].append(Link.model_construct(to=to, weight=float(weight)))
    return [
        Application.model_construct(
            applicant=dict(zip(cells, row_cells, strict=True)), links=links[row]
        )
        for row, row_cells in enumerate(zip(*cells.values(), strict=True))
    ]


def _missing_columns(side: _VersionWithBook, book: Book) -> list[str]:
    available = set(map(name_key, (*book.schema.column_index, *book.audit)))
    return [
        name for name in side.loaded.model.columns.needed_fields if name_key(name) not in available
    ]


def _why_no_figures(
    older: _VersionWithBook, newer: _VersionWithBook, best: _TestSample | None
) -> str:
    a, b = older.row.version, newer.row.version
    words = [f"There are no loans that neither version {a} nor version {b} was trained on."]
    if best is not None and len(best.bad):
        words = [
            f"Only {len(best.bad):,} loans, {best.bad.sum():,} of them defaults, can be scored "
            f"out of sample by both version {a} and version {b}: too few to compare on."
        ]
    elif older.book is None or newer.book is None:
        words = [f"No loan is known to be new to both version {a} and version {b}."]
    for side in (older, newer):
        if side.book is None:
            words.append(f"Version {side.row.version} was imported without its loans.")
    if newer.book is not None and newer.book.cross_fitted_pd is None:
        words.append(f"Version {b} has no held-out scores.")
    elif newer.book is not None and (lacking := _missing_columns(older, newer.book)):
        words.append(f"Version {b}'s loans lack {', '.join(lacking[:3])}, which version {a} reads.")
    words.append("Their own AUCs do not compare. Report the outcomes of later decisions.")
    return " ".join(words)


def _figures(loans: _TestSample, this: VersionRow, other: VersionRow) -> PairedComparison:
    bad, weight = loans.bad, loans.weight

    def contestant(number: int) -> VersionPerformance:
        pd = loans.pd[number]
        return VersionPerformance(
            version=number,
            auc=auc(bad, pd, weight),
            ks=ks_statistic(bad, pd, weight),
            brier=brier_score(bad, pd, weight),
            predicted=np.average(pd, weights=weight),
            roc=ScoredLoans(bad, pd, weight).roc(),
        )

    scores = loans.pd[this.version], loans.pd[other.version]
    gain, interval = auc_gain(bad, *scores, weight, loans.independence)
    return PairedComparison(
        basis=loans.basis,
        rows=len(bad),
        defaults=bad.sum(),
        default_rate=np.average(bad, weights=weight),
        this=contestant(this.version),
        other=contestant(other.version),
        gain=gain,
        gain_interval=interval,
    )
