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
from lendkern.model.report import ComparisonBasis, HeadToHead, PairedComparison, VersionFigures
from lendkern.services.decisions.applications import Application, Link
from lendkern.services.decisions.decide import encode_for_candidate, fields_of
from lendkern.services.registry.version_store import LoadedVersion, VersionStore
from lendkern.survival.maturity import maturity_cutoff
from lendkern.validation.overlap import LoanKeys, matching_rows, may_contain
from lendkern.values import name_key

MAX_ROWS = 20_000
FEWEST, ENOUGH = 10, 30  # loans of the rarer outcome: to give figures, and to look no further


@dataclass(frozen=True)
class _VersionWithBook:
    row: VersionRow
    loaded: LoadedVersion
    book: Book | None


@dataclass(frozen=True)
class _Loans:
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
    with versions.database.read() as tx:
        champion = registry.aliases_of(tx, this.model).get("champion")
    is_champion = champion is not None and champion.version == other.version
    about = {"version": other.version, "is_champion": is_champion}
    if this.version == other.version:
        return HeadToHead(**about, figures=None, description="It is the same version.")
    try:
        older, newer = (
            _VersionWithBook(row, versions.load(row), versions.book(row))
            for row in sorted((this, other), key=lambda row: row.version)
        )
    except (ConflictError, UnavailableError) as error:
        return HeadToHead(**about, figures=None, description=error.detail)
    best = None
    for loans in _sources(versions.database, older, newer):
        # Loans of both books say nothing of what the newer one learned, so they are a last resort.
        is_settled = best is not None and best.minority >= FEWEST and loans.basis == "shared_loans"
        if not is_settled and (best is None or loans.minority > best.minority):
            best = loans
        if best is not None and best.minority >= ENOUGH:
            break
    if best is None or best.minority < FEWEST:
        return HeadToHead(**about, figures=None, description=_why_none(older, newer, best))
    return HeadToHead(**about, figures=_figures(best, this, other), description=best.description)


def _sources(
    database: Database, older: _VersionWithBook, newer: _VersionWithBook
) -> Iterator[_Loans]:
    """The best evidence first."""
    yield from _decisions(database, older, newer)
    if older.book is None or newer.book is None or newer.book.cross_fitted_pd is None:
        return
    book, pd, a, b = newer.book, newer.book.cross_fitted_pd, older.row.version, newer.row.version
    every = np.flatnonzero(~np.isnan(pd))
    rows = every[:: -(-len(every) // MAX_ROWS)]
    sought = LoanKeys.among(book, rows, older.book)
    which = "A sample of the loans" if len(rows) < len(every) else "The loans"

    def both(basis: ComparisonBasis, text: str, own: Ints, theirs: Floats) -> _Loans:
        kept = ~np.isnan(theirs)
        own, theirs = own[kept], theirs[kept]
        worth = newer.loaded.model.report.independence
        return _Loans(basis, text, book.bad[own], {a: theirs, b: pd[own]}, book.weight[own], worth)

    if not _lacking(older, book):
        new = rows[~may_contain(older.book, sought)]
        text = (
            f"{which} that version {b} held out in validation, and that version {a} was not "
            f"trained on. Version {b}'s pd is from a model that was fitted without that loan, "
            "though with others of its period."
        )
        if older.book.links is not None and book.links is None:
            text += f" Version {a} has to do without their links."
        yield both("new_loans", text, new, _score(older.loaded, _applications(book, new))[1])
    if older.book.cross_fitted_pd is not None:
        places = matching_rows(older.book, sought, rows, book.bad[rows])
        text = (
            f"There are too few loans that neither version was trained on, so these are "
            f"{which.lower()} that both held out in validation: each pd is from a model that was "
            "fitted without that loan."
        )
        theirs = np.append(older.book.cross_fitted_pd, np.nan)[places]
        yield both("shared_loans", text, rows, theirs)


def _decisions(
    database: Database, older: _VersionWithBook, newer: _VersionWithBook
) -> Iterator[_Loans]:
    """Each customer's latest, as old as the window, that neither version's book may hold."""
    window = max(side.loaded.model.spec.window_months or 0 for side in (older, newer))
    young_from = f"{maturity_cutoff(now(), window or None):%F}"
    with database.read(slow=True) as tx:
        every = labelled.loans(tx, older.row.model)
        latest = deque((d for d in every if not window or d.decided_at < young_from), MAX_ROWS)
    found = list({(d.customer_id, d.customer_id or d.id): d for d in latest}.values())
    if not found:
        return
    applications = [Application.model_validate_json(decision.request) for decision in found]
    ids = np.array([decision.customer_id for decision in found], object)
    kept, pd = np.ones(len(found), bool), {}
    for side in (older, newer):
        X, pd[side.row.version] = _score(side.loaded, applications)
        is_later = np.array([decision.decided_at > side.row.created_at for decision in found])
        kept &= ~np.isnan(pd[side.row.version])
        if side.book is None:
            kept &= is_later
        else:
            kept &= ~may_contain(side.book, LoanKeys(list(range(X.shape[1])), X, ids), is_later)
    text = (
        f"{'The latest recorded' if len(latest) == MAX_ROWS else 'Recorded'} decisions with an "
        "outcome, which neither version was trained on. Only granted loans have outcomes, which "
        "lowers both AUCs, and most that of the version that chose them."
    )
    for side in (older, newer):
        if side.book is None:
            text += f" Version {side.row.version} was imported, so only later decisions count."
    bad = np.array([decision.bad for decision in found], bool)[kept]
    yield _Loans("decisions", text, bad, {n: own[kept] for n, own in pd.items()}, np.ones(len(bad)))


def _score(version: LoadedVersion, applications: Sequence[Application]) -> tuple[Floats, Floats]:
    """X, (n, d), and `pd`, (n,), which is NaN where the version cannot read the application."""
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
    """The rows as a caller would have sent them."""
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
        Application.model_construct(applicant=dict(zip(cells, own, strict=True)), links=links[row])
        for row, own in enumerate(zip(*cells.values(), strict=True))
    ]


def _lacking(side: _VersionWithBook, book: Book) -> list[str]:
    held = set(map(name_key, (*book.schema.column_index, *book.audit)))
    return [name for name in side.loaded.model.columns.needed_fields if name_key(name) not in held]


def _why_none(older: _VersionWithBook, newer: _VersionWithBook, best: _Loans | None) -> str:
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
    elif newer.book is not None and (lacking := _lacking(older, newer.book)):
        words.append(f"Version {b}'s loans lack {', '.join(lacking[:3])}, which version {a} reads.")
    words.append("Their own AUCs do not compare. Report the outcomes of later decisions.")
    return " ".join(words)


def _figures(loans: _Loans, this: VersionRow, other: VersionRow) -> PairedComparison:
    bad, weight = loans.bad, loans.weight

    def contestant(number: int) -> VersionFigures:
        pd = loans.pd[number]
        return VersionFigures(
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
