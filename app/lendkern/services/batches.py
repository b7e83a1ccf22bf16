"""Many applications at once, from JSON or a file, on the same path as one."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pydantic_core import to_json

from lendkern.errors import LendkernError, TooLarge
from lendkern.files.applications import applications_from_table
from lendkern.files.formats import read_table
from lendkern.model.spec import ReadOptions
from lendkern.services.applications import Application
from lendkern.services.events import Actor
from lendkern.services.parsing import validated
from lendkern.services.scoring import Answer, Ask, Retry, decide, key_reused
from lendkern.services.service import Service
from lendkern.store import decisions

CHUNK_ROWS = 128  # one commit; single decisions get their turn between chunks


@dataclass(frozen=True)
class Batch:
    """Who asks which model. With a key, a retry finishes what an interrupted batch began."""

    model: str
    actor: Actor
    version: int | None = None
    trial: bool = False
    idempotency_key: str | None = None

    def retry(self, body: Any) -> Retry | None:
        if self.idempotency_key is None:
            return None
        return Retry.of(self.idempotency_key, self.model, self.version, self.trial, {"batch": body})


def score_list(service: Service, batch: Batch, applications: list[Any]) -> Iterator[bytes]:
    """One JSON object an application, in order: its decision, or its `error`."""
    _check_size(service, len(applications))
    return _score(service, batch, applications, batch.retry(applications))


def score_file(
    service: Service, batch: Batch, content: bytes, options: ReadOptions
) -> Iterator[bytes]:
    model = service.catalog.lineup(batch.model, batch.version).main.model
    names = [feature.name for feature in model.columns.scored]
    table = read_table(content, names, options, service.settings)
    _check_size(service, len(table))
    retry = batch.retry([hashlib.sha256(content).hexdigest(), options.model_dump()])
    return _score(
        service,
        batch,
        applications_from_table(table, model.columns, model.spec, options.decimal),
        retry,
    )


def _score(
    service: Service, batch: Batch, applications: Iterable[Any], retry: Retry | None
) -> Iterator[bytes]:
    lineup = service.catalog.lineup(batch.model, batch.version)  # one for the whole batch
    if retry is not None:
        with service.database.read() as tx:
            if decisions.key_is_taken(tx, retry.key, retry.fingerprint):
                raise key_reused()
    numbered = enumerate(applications)
    while chunk := dict(islice(numbered, CHUNK_ROWS)):
        answers: dict[int, Answer] = {}
        asks = []
        for row, given in chunk.items():
            try:
                asks.append(Ask(lineup, _checked(given), batch.actor, retry, row, batch.trial))
            except LendkernError as error:
                answers[row] = error
        answers.update(zip((ask.row for ask in asks), decide(service, asks), strict=True))
        for row, given in chunk.items():
            answer = answers[row]
            yield answer if isinstance(answer, bytes) else _refusal(answer, row, given)


def _checked(given: Any) -> Application:
    if isinstance(given, LendkernError):
        raise given
    return validated(Application, given)


def _refusal(error: LendkernError, row: int, given: Any) -> bytes:
    if error is not given:  # a file's own faults already name their line
        error.faults = [replace(fault, row=row + 1) for fault in error.faults]
    label = given.get("application_id") if isinstance(given, dict) else None
    shown = str(label)[:256] if type(label) in (str, int) else None
    return to_json({"application_id": shown, "error": error.as_dict()})


def _check_size(service: Service, rows: int) -> None:
    limit = service.settings.max_batch_rows
    if rows > limit:
        detail = f"The batch has {rows:,} rows; the limit is {limit:,} (LENDKERN_MAX_BATCH_ROWS)."
        raise TooLarge("batch_too_large", detail)
