"""A new version from the champion's original loans and the decisions that have outcomes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic_core import from_json

from lendkern.datasets.amending import extend_book
from lendkern.errors import Conflict, InvalidInput
from lendkern.model.arrays import Bools
from lendkern.model.schema import Notice
from lendkern.services.fitting.training import fit_model
from lendkern.services.fitting.uploads import retrainable
from lendkern.services.jobs import queue
from lendkern.services.monitoring.performance import figures
from lendkern.services.registry.cache import Loaded
from lendkern.services.registry.registration import base_book, register, stored_files
from lendkern.services.registry.versions import Holdout, Retraining
from lendkern.services.scoring.applications import Application
from lendkern.services.scoring.decide import Reading, read_as_rival
from lendkern.services.service import Service
from lendkern.store import labelled
from lendkern.store.database import Row

HELD_OUT = 5  # one in so many of the loans that the champion has not seen


@dataclass(frozen=True, slots=True)
class Loan:
    decision_id: str
    day: str
    request: dict[str, Any]
    bad: bool


def run_retraining_job(service: Service, job: Row, progress: queue.Progress) -> None:
    progress(0, "Reading the outcomes")
    name = job["model"]
    row = retrainable(service, name)
    champion, base = service.catalog.load(row), base_book(service, row) or service.catalog.book(row)
    assert base is not None
    with service.database.read() as tx:
        found = [_loan(champion, decision) for decision in labelled.loans(tx, name)]
        without_outcome = labelled.count_without_outcome(tx, name)
    loans = [loan for loan in found if loan is not None]
    if not loans:
        raise Conflict("no_outcomes", "No decision with an outcome fits the champion's columns.")
    seen_through = row["description"].get("retraining", {}).get("last_added", "")
    cut = len(loans) - sum(loan.decision_id > seen_through for loan in loans) // HELD_OUT
    added, held_out = loans[:cut], loans[cut:]

    days = np.array([loan.day for loan in added], "datetime64[D]")
    book = extend_book(base, [loan.request for loan in added], _bad(added), days)
    book = replace(book, warnings=(*book.warnings, _biased_sample(len(added), without_outcome)))
    model = fit_model(service.settings, book, champion.model.spec, progress)
    retraining = Retraining(
        added=len(added),
        held_out=len(held_out),
        without_outcome=without_outcome,
        unreadable=len(found) - len(loans),
        last_added=added[-1].decision_id,
        comparison=_compare(champion, service.catalog.prepare(0, model), held_out),
    )
    with (
        stored_files(service, name, model, book, queue.file_stem(job), base=base) as files,
        service.database.write(lock=name) as tx,
    ):
        files["description"]["retraining"] = retraining.model_dump(mode="json")
        files["parent"] = champion.version
        number = register(tx, name, files, "retrained", queue.actor_of(job))
        queue.succeed(tx, job, {"model": name, "version": number})


def _loan(champion: Loaded, decision: Any) -> Loan | None:
    """None where it was given to a version with other columns."""
    request = from_json(decision.request) | {"customer_id": decision.customer_id}
    if _reading(champion, request) is None:
        return None
    return Loan(decision.id, decision.decided_at[:10], request, decision.bad)


def _reading(loaded: Loaded, request: dict[str, Any]) -> Reading | None:
    with suppress(InvalidInput):
        return read_as_rival(loaded, Application.model_validate(request))
    return None


def _compare(champion: Loaded, retrained: Loaded, loans: list[Loan]) -> Holdout | None:
    rivals = (champion, retrained)
    read = [(loan, [_reading(rival, loan.request) for rival in rivals]) for loan in loans]
    usable = [(loan, pair) for loan, pair in read if None not in pair]
    if not usable:
        return None
    bad, sides = _bad([loan for loan, _ in usable]), zip(*(pair for _, pair in usable), strict=True)
    results = []
    for rival, readings in zip(rivals, sides, strict=True):
        margins = rival.model.predictor.margin(np.array([reading.values for reading in readings]))
        margins += [reading.link_margin for reading in readings]
        results.append(figures(bad, rival.model.calibration.pd(margins)))
    return Holdout(champion_version=champion.version, champion=results[0], retrained=results[1])


def _bad(loans: list[Loan]) -> Bools:
    return np.array([loan.bad for loan in loans], bool)


def _biased_sample(added: int, without_outcome: int) -> Notice:
    return Notice(
        code="biased_sample",
        message=f"{added:,} decisions with an outcome joined the loan book; {without_outcome:,} "
        "without one were left out, not counted as good. Only granted loans have outcomes, so "
        "this book is a biased sample that says little about the applicants who were declined.",
    )
