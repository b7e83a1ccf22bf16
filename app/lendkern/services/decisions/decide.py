"""The one path of a decision: read, assess, commit, and only then reply."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np
from pydantic_core import to_json

from lendkern.arrays import Floats
from lendkern.data.fields import Fields, sent_in
from lendkern.db import decisions, erasure
from lendkern.db.clock import new_ids, now, stamp
from lendkern.db.database import Database, DuplicateKeyError
from lendkern.db.decisions import DecisionPayload, DecisionRow
from lendkern.db.erasure import ERASED, ErasureTombstone
from lendkern.decisioning.assess import Assessment, assess
from lendkern.errors import ConflictError, InvalidInputError, LendkernError
from lendkern.json_types import JsonObject
from lendkern.services.audit.events import Actor
from lendkern.services.common.etags import key_reused
from lendkern.services.common.parsing import validated
from lendkern.services.decisions.applications import Application
from lendkern.services.decisions.intake import Idempotency
from lendkern.services.registry.deployments import Deployment
from lendkern.services.registry.version_store import LoadedVersion, ServingModel
from lendkern.services.telemetry.metrics import Metrics
from lendkern.values import customer_key, name_key

Answer = bytes | LendkernError  # a decision as JSON, or why there is none


@dataclass(frozen=True)
class DecisionRecorder:
    """Where new decisions are committed, and counted."""

    database: Database
    metrics: Metrics


@dataclass(frozen=True, slots=True)
class ScoreRequest:
    """An application on its way to a decision. `row` is its place in a batch, from 0."""

    deployment: Deployment
    application: Application
    actor: Actor
    idempotency: Idempotency | None = None
    row: int = 0
    trial: bool = False
    received: float = field(default_factory=time.time)
    values: list[float] | None = None  # its row of X for the main version, if it came in a file


@dataclass(frozen=True, slots=True)
class EncodedApplication:
    """An application as one version sees it."""

    applicant: JsonObject
    values: list[float]  # its row of X, whose derived columns may yet be empty
    link_margin: float
    lost_links: list[int]  # the places of those that have no effect


@dataclass(frozen=True, slots=True)
class Routed:
    """A request with the version that answers it, and the alias by which that was chosen."""

    request: ScoreRequest
    customer: str | None
    version: ServingModel
    alias: str | None
    encoded: EncodedApplication
    fallback: str | None = None  # why the champion answers in the challenger's place


class _ErasureUnderWay(Exception):
    def __init__(self, marks: list[ErasureTombstone]) -> None:
        self.marks = marks


def decide(
    recorder: DecisionRecorder, requests: Sequence[ScoreRequest], at: datetime | None = None
) -> list[Answer]:
    """Answer each request. New decisions are committed together; if that fails, this raises."""
    marks: list[ErasureTombstone] = []
    may_race = True
    while True:
        try:
            return _decide(recorder, requests, at or now(), marks)
        except _ErasureUnderWay as found:
            marks = found.marks
        except DuplicateKeyError:
            # An idempotency key came twice at once. Taken alone, each finds the first decision.
            if len(requests) > 1:
                return [decide(recorder, [request], at)[0] for request in requests]
            if not may_race:
                raise
            may_race = False


def route(request: ScoreRequest) -> Routed:
    """Raises on bad input."""
    deployment, application = request.deployment, request.application
    deployment.admit(request.trial)
    customer = _customer_of(request)
    # The champion says what is valid, and decides where the challenger cannot.
    encoded, fallback = encode(deployment.main, application, request.values), None
    if deployment.share and not request.trial:
        subject = customer or application.application_id
        if deployment.draws_challenger(
            subject or json.dumps(application.applicant, sort_keys=True)
        ):
            fallback = "challenger_unavailable"
            if challenger := deployment.challenger:
                fallback = "challenger_cannot_read"
                with suppress(InvalidInputError):
                    own = encode_for_candidate(challenger, application)
                    return Routed(request, customer, challenger, "challenger", own)
    return Routed(request, customer, deployment.main, deployment.alias, encoded, fallback)


def encode(
    loaded: LoadedVersion, application: Application, values: list[float] | None = None
) -> EncodedApplication:
    values = values or loaded.reader.read_sent(application.applicant)
    if not application.links:
        return EncodedApplication(application.applicant, values, 0.0, [])
    links = ((link.to, link.weight) for link in application.links)
    linked = loaded.model.predictor.link_margin(links)
    return EncodedApplication(application.applicant, values, *linked)


def encode_for_candidate(loaded: LoadedVersion, application: Application) -> EncodedApplication:
    """Read what was sent to another version, without the columns that this one does not know."""
    known = {k: v for k, v in application.applicant.items() if loaded.reader.knows(k)}
    return encode(loaded, application.model_copy(update={"applicant": known}))


def fields_of(loaded: LoadedVersion, rows: Sequence[EncodedApplication]) -> tuple[Fields, Floats]:
    """With their derived columns; and their links' margins."""
    model, sent = loaded.model, sent_in([row.applicant for row in rows])
    X = np.array([row.values for row in rows], dtype=np.float64)
    fields = Fields(model.columns, X, sent, model.report.reading.decimal)
    fields.derive()
    return fields, np.array([row.link_margin for row in rows], dtype=np.float64)


def assess_encoded(
    decider: ServingModel, rows: Sequence[EncodedApplication]
) -> tuple[Floats, list[Assessment]]:
    """The feature matrix, and for each row what a decision says. Nothing is recorded."""
    fields, link_margins = fields_of(decider, rows)
    return fields.X, assess(decider.strategy, fields, link_margins, [r.lost_links for r in rows])


def _decide(
    recorder: DecisionRecorder,
    requests: Sequence[ScoreRequest],
    at: datetime,
    marks: list[ErasureTombstone],
) -> list[Answer]:
    answers = _earlier_answers(recorder.database, requests)
    groups: defaultdict[ServingModel, dict[int, Routed]] = defaultdict(dict)
    for place, request in enumerate(requests):
        if place not in answers:
            try:
                routed = _apply_pending_erasures(marks, route(request)) if marks else route(request)
                groups[routed.version][place] = routed
            except LendkernError as error:
                answers[place] = error

    ids, decided_at = new_ids(at, len(requests)), stamp(at)
    heads: list[DecisionRow] = []
    bodies: list[DecisionPayload] = []
    for version, group in groups.items():
        X, results = assess_encoded(version, [r.encoded for r in group.values()])
        bins = version.model.bins.assign(X, np.array([result["pd"] for result in results]))
        for (place, routed), result, row_bins in zip(group.items(), results, bins, strict=True):
            head = _head(ids[place], decided_at, routed, result, row_bins.tobytes())
            application = routed.request.application
            answers[place] = reply = _reply(head, application.application_id, result)
            sent = to_json(application, exclude_none=True, inf_nan_mode="null")
            heads.append(head)
            bodies.append(DecisionPayload(head.id, routed.customer, sent.decode(), reply.decode()))
    if heads:
        with recorder.database.write() as tx:
            decisions.add(tx, heads, bodies)
            # Asked after the insert, for which an erasure that begins meanwhile has to wait.
            since = stamp(datetime.fromtimestamp(min(r.received for r in requests), UTC))
            if new := [mark for mark in erasure.tombstones_since(tx, since) if mark not in marks]:
                raise _ErasureUnderWay(marks + new)
        recorder.metrics.count_decisions(
            (head.model, head.version, head.decision) for head in heads if not head.trial
        )
        recorder.metrics.count_fallbacks((h.model, h.fallback) for h in heads if h.fallback)
    return [answers[place] for place in range(len(requests))]


def _apply_pending_erasures(marks: list[ErasureTombstone], routed: Routed) -> Routed:
    """A request that was in flight during an erasure must not bring the customer back."""
    request = routed.request
    received = stamp(datetime.fromtimestamp(request.received, UTC))

    def is_erased(customer: str | None) -> bool:
        return customer is not None and any(mark.covers(customer, received) for mark in marks)

    if is_erased(routed.customer):
        detail = "This customer was being erased while the request was in flight. Nothing was kept."
        raise ConflictError("customer_erased", detail)
    if not request.application.links:
        return routed
    links = [
        link.model_copy(update={"to": ERASED}) if is_erased(link.to) else link
        for link in request.application.links
    ]
    return route(
        replace(request, application=request.application.model_copy(update={"links": links}))
    )


def _head(id: str, decided_at: str, routed: Routed, result: Assessment, bins: bytes) -> DecisionRow:
    request, idempotency = routed.request, routed.request.idempotency
    return DecisionRow(
        id=id,
        decided_at=decided_at,
        model=request.deployment.name,
        version=routed.version.version,
        policy_version=request.deployment.policy_version,
        alias=routed.alias,
        trial=request.trial,
        application_hash=decisions.id_hash(request.application.application_id),
        customer_hash=decisions.id_hash(routed.customer),
        decision=result["decision"],
        pd=result["pd"],
        score=result["score"],
        bins=bins,
        key_id=request.actor.key_id,
        retry_key=idempotency.key if idempotency else None,
        retry_row=request.row if idempotency else None,
        fingerprint=idempotency.fingerprint if idempotency else None,
        fallback=routed.fallback,
        grade=result["grade"],
        rules=" ".join(result["rules"]) or None,
    )


def _reply(head: DecisionRow, application_id: str | None, result: Assessment) -> bytes:
    """A `Decision`, without the cost of building one."""
    return to_json(
        {
            "decision_id": head.id,
            "application_id": application_id,
            "model": head.model,
            "version": head.version,
            "policy_version": head.policy_version,
            "decided_at": head.decided_at,
            **result,
        }
    )


def _earlier_answers(database: Database, requests: Sequence[ScoreRequest]) -> dict[int, Answer]:
    keyed = [(place, r.idempotency, r.row) for place, r in enumerate(requests) if r.idempotency]
    if not keyed:
        return {}
    keys, rows = {given.key for _, given, _ in keyed}, [row for _, _, row in keyed]
    with database.read() as tx:
        found = decisions.earlier_replies(tx, keys, min(rows), max(rows))
    earlier = {(old.retry_key, old.retry_row): old for old in found}
    return {
        place: old.reply.encode() if old.fingerprint == given.fingerprint else key_reused()
        for place, given, row in keyed
        if (old := earlier.get((given.key, row)))
    }


def _customer_of(request: ScoreRequest) -> str | None:
    """The customer's id, which may also have come in the training book's id column."""
    application, column = request.application, request.deployment.main.model.spec.id
    if application.customer_id is not None or column is None:
        return application.customer_id
    wanted = name_key(column)
    value = next((v for k, v in application.applicant.items() if name_key(k) == wanted), None)
    named = customer_key(value) if isinstance(value, str | int | float) else ""
    return validated(Application, {"applicant": {}, "customer_id": named or None}).customer_id
