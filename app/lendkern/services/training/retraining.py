"""A new version from the champion's original loans and the decisions that have outcomes."""

from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import compress

import numpy as np

from lendkern.data.book import Book
from lendkern.data.schema import WarningMessage
from lendkern.datasets.book_updates import LoggedLoan, extend_book
from lendkern.db import labelled
from lendkern.db.clock import now
from lendkern.db.jobs import JobRow
from lendkern.db.labelled import LabelledDecision
from lendkern.errors import ConflictError, InvalidInputError
from lendkern.metrics.summary import OutcomeFigures, outcome_figures
from lendkern.services.catalog.versions import Holdout, Retraining, describe
from lendkern.services.decisions.applications import Application, Link
from lendkern.services.decisions.decide import EncodedApplication, encode_for_candidate, fields_of
from lendkern.services.jobs import queue
from lendkern.services.registry.model_registry import ModelRegistry
from lendkern.services.registry.registration import VersionDraft, add_version
from lendkern.services.registry.version_store import LoadedVersion
from lendkern.services.training.training import fit_model
from lendkern.services.training.uploads import find_retrainable
from lendkern.settings import Settings
from lendkern.survival.maturity import MaturityCheck, count_censored_early, maturity_cutoff
from lendkern.training.duplicates import originals_and_groups

HOLD_OUT_ONE_IN = 5  # one in so many of the loans that the champion has not seen


def run_retraining_job(
    models: ModelRegistry, settings: Settings, job: JobRow, progress: queue.Progress
) -> None:
    progress(0, "Reading the outcomes")
    name = str(job.model)
    row = find_retrainable(models.versions, name)
    champion = models.versions.load(row)
    base = models.versions.base_book(row) or models.versions.book(row)
    assert base is not None
    with models.database.read() as tx:
        candidates = [_as_loan(champion, decision) for decision in labelled.loans(tx, name)]
        without_outcome, unreported = labelled.count_without_outcome(tx, name)
        last_seen = labelled.last_seen(tx, name)
    readable = [loan for loan in candidates if loan is not None]
    if not readable:
        raise ConflictError(
            "no_outcomes", "No decision with an outcome fits the champion's columns."
        )
    loans, warnings = _mature_loans(
        readable, unreported, champion.model.spec.window_months, last_seen
    )
    earlier = describe(row).retraining
    added, held_out = _split_holdout(base, loans, earlier.last_added if earlier else "")
    book = extend_book(base, added)
    warnings.append(_biased_sample_warning(len(added), without_outcome))
    book = replace(book, warnings=(*book.warnings, *warnings))
    model, book = fit_model(settings, book, champion.model.spec, progress)
    retraining = Retraining(
        added=len(added),
        held_out=len(held_out),
        without_outcome=without_outcome,
        unreadable=len(candidates) - len(readable),
        immature=len(readable) - len(loans),
        last_added=added[-1].decision_id if added else "",
        comparison=_compare(champion, models.versions.prepare(0, model), held_out),
    )
    draft = VersionDraft(
        "retrained", model, book, base, champion.version, retraining, describe(row).file_name
    )
    with add_version(models, name, draft, queue.actor_of(job), queue.file_stem(job)) as (
        tx,
        number,
    ):
        queue.succeed(tx, job, queue.MadeVersion(model=name, version=number))


def _mature_loans(
    loans: list[LoggedLoan], unreported: int, window_months: int | None, last_seen: date | None
) -> tuple[list[LoggedLoan], list[WarningMessage]]:
    """Keep the loans that are as old as the outcome window, if there is one.

    One-sided outcomes are refused.
    """
    young_from = f"{maturity_cutoff(now(), window_months, last_seen):%F}"

    def reported(subset: list[LoggedLoan]) -> MaturityCheck:
        bad, pd = np.array([(loan.bad, loan.pd) for loan in subset]).reshape(-1, 2).T
        young = sum(loan.day >= young_from for loan in subset)
        good = [(loan.day, loan.outcome_day) for loan in subset if not loan.bad]
        decided, seen = np.array(good, "datetime64[D]").reshape(-1, 2).T
        cut_short = count_censored_early(decided, seen, window_months)
        return MaturityCheck(bad > 0, pd, young, unreported, window_months, cut_short)

    mature = [loan for loan in loans if window_months is None or loan.day < young_from]
    learned = reported(mature)
    if learned.is_one_sided:
        raise ConflictError("one_sided_outcomes", learned.warnings()[0].message)
    if learned.warnings() or len(mature) == len(loans):
        return mature, learned.warnings()
    message = (
        f"{len(loans) - len(mature):,} of the {len(loans):,} decisions with an outcome are younger "
        f"than the window of {window_months} months, and were left out. "
        "Retrain once they are older, and reported as such."
    )
    return mature, [WarningMessage(code="immature_outcomes", message=message)]


def _split_holdout(
    base: Book, loans: list[LoggedLoan], seen_through: str
) -> tuple[list[LoggedLoan], list[LoggedLoan]]:
    """Split the loans into those to add and those to hold out.

    The latest are held out, unless their customer came earlier too.
    """
    cut = len(loans) - sum(loan.decision_id > seen_through for loan in loans) // HOLD_OUT_ONE_IN
    whole = extend_book(base, loans)
    _, groups = originals_and_groups(whole)
    if groups is None:
        return loans[:cut], loans[cut:]
    known = np.isin(groups[len(base) + cut :], groups[: len(base) + cut])
    return [*loans[:cut], *compress(loans[cut:], known)], [*compress(loans[cut:], ~known)]


def _as_loan(champion: LoadedVersion, decision: LabelledDecision) -> LoggedLoan | None:
    """Turn a decision into a loan, or None if the champion cannot read its inputs."""
    application = Application.model_validate_json(decision.request)
    loan = LoggedLoan(
        decision_id=decision.id,
        day=decision.decided_at[:10],
        customer_id=decision.customer_id,
        applicant=application.applicant,
        links=[(link.to, link.weight) for link in application.links or ()],
        bad=decision.bad,
        pd=decision.pd,
        outcome_day=decision.date,
    )
    return loan if _try_encode(champion, loan) else None


def _try_encode(version: LoadedVersion, loan: LoggedLoan) -> EncodedApplication | None:
    links = [Link(to=to, weight=weight) for to, weight in loan.links]
    with suppress(InvalidInputError):
        return encode_for_candidate(version, Application(applicant=loan.applicant, links=links))
    return None


def _compare(
    champion: LoadedVersion, retrained: LoadedVersion, loans: list[LoggedLoan]
) -> Holdout | None:
    usable = [loan for loan in loans if _try_encode(retrained, loan)]
    if not usable:
        return None

    def figures_of(version: LoadedVersion) -> OutcomeFigures:
        rows = [encoded for loan in usable if (encoded := _try_encode(version, loan))]
        fields, link_margins = fields_of(version, rows)
        pd = version.model.calibration.pd(version.model.predictor.margin(fields.X) + link_margins)
        return outcome_figures(np.array([loan.bad for loan in usable]), pd)

    return Holdout(
        champion_version=champion.version,
        champion=figures_of(champion),
        retrained=figures_of(retrained),
    )


def _biased_sample_warning(added: int, without_outcome: int) -> WarningMessage:
    return WarningMessage(
        code="biased_sample",
        message=f"{added:,} decisions with an outcome joined the loan book; {without_outcome:,} "
        "without one were left out, not counted as good. Only granted loans have outcomes, so "
        "this book is a biased sample that says little about the applicants who were declined. "
        "Try this version as a challenger before you promote it.",
    )
