"""The one path of a decision: read, assess, commit, and only then reply."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from pydantic_core import to_json

from lendkern.credit.assess import assess
from lendkern.credit.policy import Policy
from lendkern.errors import InvalidInput, LendkernError
from lendkern.model.arrays import Floats
from lendkern.model.schema import Notice
from lendkern.model.values import customer_key, name_key
from lendkern.services.admin.events import Actor
from lendkern.services.parsing import validated
from lendkern.services.registry.cache import Lineup, Loaded
from lendkern.services.scoring.applications import Application
from lendkern.services.service import Service
from lendkern.store import decisions
from lendkern.store.clock import new_ids, now, stamp
from lendkern.store.database import Duplicate, Row

Answer = bytes | LendkernError  # a decision as JSON, or why there is none


@dataclass(frozen=True, slots=True)
class Retry:
    """An idempotency key, hashed because callers build keys from their own ids."""

    key: str
    fingerprint: str

    @classmethod
    def of(cls, key: str, model: str, version: int | None, trial: bool, body: Any) -> "Retry":
        """`body` is a JSON value; its spacing and the order of its keys do not matter."""
        request = json.dumps([model, version, trial, body], sort_keys=True)
        return cls(_hash(key), _hash(request))


@dataclass(frozen=True, slots=True)
class Ask:
    """An application on its way to a decision. `row` is its place in a batch, from 0."""

    lineup: Lineup
    application: Application
    actor: Actor
    retry: Retry | None = None
    row: int = 0
    trial: bool = False


@dataclass(frozen=True, slots=True)
class Reading:
    """An application as one version sees it."""

    values: list[float]
    link_margin: float
    doubts: list[Notice]
    warnings: list[Notice]


def decide(service: Service, asks: Sequence[Ask], at: datetime | None = None) -> list[Answer]:
    """Answer each ask. New decisions are committed together; if that fails, this raises."""
    try:
        return _decide(service, asks, at or now())
    except Duplicate:
        # An idempotency key came twice at once. Taken alone, each ask finds the first decision.
        if len(asks) == 1:
            return _decide(service, asks, at or now())
        return [decide(service, [ask], at)[0] for ask in asks]


def read_ask(ask: Ask) -> tuple[str | None, Loaded, str | None, Reading]:
    """The customer, the version that answers, its alias and its reading. Raises on bad input."""
    customer = _customer_of(ask)
    # The champion says what is valid, and decides where the challenger cannot read an applicant.
    reading = read_application(ask.lineup.main, ask.application)
    loaded, alias = _route(ask, customer)
    if loaded is not ask.lineup.main:
        with suppress(InvalidInput):
            return customer, loaded, alias, read_as_rival(loaded, ask.application)
    return customer, ask.lineup.main, ask.lineup.alias, reading


def read_application(loaded: Loaded, application: Application) -> Reading:
    values, warnings = loaded.reader.read(application.applicant)
    if not application.links:
        return Reading(values, 0.0, warnings, warnings)
    predictor = loaded.model.predictor
    margin, unknown = predictor.link_margin((link.to, link.weight) for link in application.links)
    cause = "is to a customer unknown to" if predictor.link_kernel else "cannot be used by"
    lost = [
        Notice(
            code="unknown_link",
            feature="links",
            message=f"Link {place + 1} {cause} this model, and has no effect.",
        )
        for place in unknown
    ]
    return Reading(values, margin, warnings, warnings + lost)


def read_as_rival(loaded: Loaded, application: Application) -> Reading:
    """Read what was sent to another version, without the columns that this one does not know."""
    known = {k: v for k, v in application.applicant.items() if loaded.reader.knows(k)}
    return read_application(loaded, application.model_copy(update={"applicant": known}))


def assess_readings(
    loaded: Loaded, policy: Policy, readings: Sequence[Reading]
) -> tuple[Floats, list[Row]]:
    """The feature matrix, and for each row what a decision says. Nothing is recorded."""
    X = np.array([reading.values for reading in readings], dtype=np.float64)
    link_margins = np.array([reading.link_margin for reading in readings], dtype=np.float64)
    results = assess(loaded.model, policy, X, link_margins, [r.doubts for r in readings])
    for result, reading in zip(results, readings, strict=True):
        result["warnings"] = [notice.model_dump() for notice in reading.warnings]
    return X, results


def key_reused() -> InvalidInput:
    detail = "This Idempotency-Key was used for a different request."
    return InvalidInput("idempotency_key_reused", detail)


def _decide(service: Service, asks: Sequence[Ask], at: datetime) -> list[Answer]:
    answers = _earlier_answers(service, asks)
    groups: defaultdict[tuple[Lineup, Loaded, str | None], dict[int, Reading]] = defaultdict(dict)
    customers: dict[int, str | None] = {}
    for place, ask in enumerate(asks):
        if place not in answers:
            try:
                customers[place], loaded, alias, reading = read_ask(ask)
                groups[ask.lineup, loaded, alias][place] = reading
            except LendkernError as error:
                answers[place] = error

    ids, decided_at = new_ids(at, len(asks)), stamp(at)
    heads: list[Row] = []
    bodies: list[Row] = []
    for (lineup, loaded, alias), readings in groups.items():
        X, results = assess_readings(loaded, lineup.policy, list(readings.values()))
        bins = loaded.model.bins.assign(X, np.array([result["pd"] for result in results]))
        origin = {
            "model": lineup.name,
            "version": loaded.version,
            "policy_version": lineup.policy_version,
            "decided_at": decided_at,
        }
        for place, result, row_bins in zip(readings, results, bins, strict=True):
            ask = asks[place]
            shared = {"application_id": ask.application.application_id, **origin}
            answers[place] = reply = to_json({"decision_id": ids[place], **shared, **result})
            head = {"id": ids[place], "alias": alias, **origin}
            head["customer_hash"] = decisions.id_hash(customers[place])
            heads.append(head | _head(ask, result, row_bins.tobytes()))
            request = to_json(ask.application, exclude_none=True, inf_nan_mode="null").decode()
            body = {"customer_id": customers[place], "request": request, "reply": reply.decode()}
            bodies.append({"decision_id": ids[place], **body})
    if heads:
        with service.database.write() as tx:
            decisions.add(tx, heads, bodies)
        service.metrics.count_decisions(
            (head["model"], head["version"], head["decision"])
            for head in heads
            if not head["trial"]
        )
    return [answers[place] for place in range(len(asks))]


def _head(ask: Ask, result: Row, bins: bytes) -> Row:
    return {
        "application_hash": decisions.id_hash(ask.application.application_id),
        "trial": ask.trial,
        "decision": result["decision"],
        "pd": result["pd"],
        "score": result["score"],
        "bins": bins,
        "key_id": ask.actor.key_id,
        "retry_key": ask.retry and ask.retry.key,
        "retry_row": ask.retry and ask.row,
        "fingerprint": ask.retry and ask.retry.fingerprint,
    }


def _earlier_answers(service: Service, asks: Sequence[Ask]) -> dict[int, Answer]:
    retried = [(place, ask.retry, ask.row) for place, ask in enumerate(asks) if ask.retry]
    if not retried:
        return {}
    rows = [row for _, _, row in retried]
    with service.database.read() as tx:
        found = decisions.answered(tx, {retry.key for _, retry, _ in retried}, min(rows), max(rows))
    earlier = {(old["retry_key"], old["retry_row"]): old for old in found}
    return {
        place: old["reply"].encode() if old["fingerprint"] == retry.fingerprint else key_reused()
        for place, retry, row in retried
        if (old := earlier.get((retry.key, row)))
    }


def _customer_of(ask: Ask) -> str | None:
    """The customer's id, which may also have come in the training book's id column."""
    application, column = ask.application, ask.lineup.main.model.spec.id
    if application.customer_id is not None or column is None:
        return application.customer_id
    wanted = name_key(column)
    cell = next((v for k, v in application.applicant.items() if name_key(k) == wanted), None)
    named = customer_key(cell) if isinstance(cell, str | int | float) else ""
    return validated(Application, {"applicant": {}, "customer_id": named or None}).customer_id


def _route(ask: Ask, customer: str | None) -> tuple[Loaded, str | None]:
    if ask.lineup.challenger is None or ask.trial:
        return ask.lineup.main, ask.lineup.alias
    application = ask.application
    subject = customer or application.application_id
    return ask.lineup.choose(subject or json.dumps(application.applicant, sort_keys=True))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
