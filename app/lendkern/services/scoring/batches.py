"""Many applications at once, from JSON or a file, on the same path as one."""

import hashlib
import pickle
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from pydantic_core import to_json

from lendkern.datasets.applications import FileRow, applications_from_table
from lendkern.errors import Fault, InvalidInput, LendkernError
from lendkern.model.spec import ReadOptions
from lendkern.services.admin.events import Actor
from lendkern.services.parsing import validated
from lendkern.services.readers import OwnProcess
from lendkern.services.registry.cache import Deployment
from lendkern.services.scoring.applications import Application
from lendkern.services.scoring.decide import Answer, ScoreRequest, decide, key_reused, route
from lendkern.services.scoring.intake import (
    CHUNK_ROWS,
    SMALL_BYTES,
    Idempotency,
    Query,
    read_json_batch,
)
from lendkern.services.service import Service
from lendkern.store.decisions import fingerprint_under
from lendkern.tables.formats import read_table


@dataclass(frozen=True, kw_only=True)
class Batch:
    query: Query
    actor: Actor
    received: float = field(default_factory=time.time)

    def request(
        self, deployment: Deployment, given: Any, idempotency: Idempotency | None, row: int
    ) -> ScoreRequest:
        if isinstance(given, FileRow):
            if given.faults:
                raise InvalidInput.of("invalid_applicant", given.faults)
            given = given.request
        application, trial = validated(Application, given), self.query.trial
        return ScoreRequest(
            deployment, application, self.actor, idempotency, row, trial, self.received
        )


def score_json(
    service: Service, batch: Batch, deployment: Deployment, body: bytes
) -> Iterator[bytes]:
    """One JSON object an application, in order: its decision, or its `error`.

    The decisions are made and committed a chunk at a time, as the result is iterated.
    """
    limits = service.settings.for_batches()
    reader = service.batch_reader if len(body) > SMALL_BYTES else OwnProcess()
    chunks, idempotency = reader.run(limits, read_json_batch, body, batch.query, limits)
    _check_key(service, idempotency)
    applications = chain.from_iterable(map(pickle.loads, chunks))
    return _score(service, batch, deployment, applications, idempotency)


def score_file(
    service: Service, batch: Batch, deployment: Deployment, content: bytes, options: ReadOptions
) -> Iterator[bytes]:
    model, limits = deployment.main.model, service.settings.for_batches()
    names = [feature.name for feature in model.columns.scored]
    table = service.batch_reader.run(limits, read_table, content, names, options, limits)
    body = [hashlib.sha256(content).hexdigest(), options.model_dump()]
    idempotency = batch.query.idempotency(body)
    _check_key(service, idempotency)
    applications = applications_from_table(table, model.columns, model.spec, options.decimal)
    return _score(service, batch, deployment, applications, idempotency)


def score_all_or_none(
    service: Service, batch: Batch, deployment: Deployment, applications: list[Any]
) -> Iterator[bytes]:
    """Like `score_json`, but a bad row raises before any decision is made."""
    idempotency = batch.query.idempotency(applications)
    is_retry = _check_key(service, idempotency)
    requests: list[ScoreRequest] = []
    faults: list[Fault] = []
    for row, given in enumerate(applications):
        try:
            requests.append(batch.request(deployment, given, idempotency, row))
            if not is_retry:  # its first replies stand, whatever the model needs by now
                route(requests[-1])
        except InvalidInput as error:
            found = error.faults or [Fault(None, error.detail)]
            faults += (replace(fault, row=row + 1) for fault in found)
    if faults:
        raise InvalidInput.of("invalid_request", faults)

    def decisions() -> Iterator[bytes]:
        for start in range(0, len(requests), CHUNK_ROWS):
            for answer in decide(service, requests[start : start + CHUNK_ROWS]):
                if isinstance(answer, LendkernError):
                    raise answer
                yield answer

    return decisions()


def _check_key(service: Service, idempotency: Idempotency | None) -> bool:
    """Whether this request came before. Raises if its key came with another."""
    if idempotency is None:
        return False
    with service.database.read() as tx:
        earlier = fingerprint_under(tx, idempotency.key)
    if earlier not in (None, idempotency.fingerprint):
        raise key_reused()
    return earlier is not None


def _score(
    service: Service,
    batch: Batch,
    deployment: Deployment,
    applications: Iterable[Any],
    idempotency: Idempotency | None,
) -> Iterator[bytes]:
    numbered = enumerate(applications)
    while chunk := dict(islice(numbered, CHUNK_ROWS)):
        answers: dict[int, Answer] = {}
        requests = []
        for row, given in chunk.items():
            try:
                requests.append(batch.request(deployment, given, idempotency, row))
            except LendkernError as error:
                answers[row] = error
        answers.update(
            zip((request.row for request in requests), decide(service, requests), strict=True)
        )
        for row, given in chunk.items():
            answer = answers[row]
            yield answer if isinstance(answer, bytes) else _refusal(answer, row, given)


def _refusal(error: LendkernError, row: int, given: Any) -> bytes:
    place, request = (given.line, given.request) if isinstance(given, FileRow) else (row + 1, given)
    error.faults = [replace(fault, row=place) for fault in error.faults]
    label = request.get("application_id") if isinstance(request, dict) else None
    shown = str(label)[:256] if type(label) in (str, int) else None
    return to_json({"application_id": shown, "error": error.as_dict()})
