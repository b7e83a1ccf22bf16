"""Handing a loan book to the job queue. The serving process stores it and reads no table."""

from typing import BinaryIO

from pydantic import BaseModel, Field

from lendkern.data.spec import Spec
from lendkern.db import labelled
from lendkern.db.registry import VersionRow
from lendkern.errors import ConflictError, InvalidInputError
from lendkern.json_types import JsonObject
from lendkern.services.audit.events import Actor
from lendkern.services.common.names import check_model_name
from lendkern.services.common.parsing import parse_json, validate_as
from lendkern.services.jobs.queue import Job, JobQueue
from lendkern.services.registry.version_store import VersionStore
from lendkern.settings import MIB, Limits

CHECK_AT_ONCE_BYTES = 2 * MIB  # parsing more would hold up decisions, so the job does it


class TrainingRequest(Spec):
    rows: list[JsonObject] = Field(description="One object a past loan.")
    links: list[JsonObject] | None = Field(
        None, description="Undirected links between customer ids: `a`, `b` and optional `weight`."
    )

    def spec(self) -> Spec:
        return Spec(**self.model_dump(exclude={"rows", "links"}, exclude_unset=True))


class TrainingPayload(BaseModel):
    """What a job needs beside its uploads. A JSON upload brings its own spec."""

    spec: Spec | None = None
    links: bool = False
    file_name: str | None = None


def parse_training_request(body: bytes, limits: Limits) -> TrainingRequest:
    value = parse_json(body, limits)
    if not isinstance(value, dict):
        raise InvalidInputError(
            "invalid_spec", "The body must be an object: the spec and its `rows`."
        )
    return validate_as(TrainingRequest, value, "invalid_spec")


def submit_retraining(queue: JobQueue, versions: VersionStore, name: str, actor: Actor) -> Job:
    find_retrainable(versions, name)
    return queue.submit("retrain", name, {}, actor)


def find_retrainable(versions: VersionStore, name: str) -> VersionRow:
    """Return the champion's row, or raise if it lacks a book or any outcome to learn from."""
    champion = versions.row(name)
    if champion.book_file is None:
        detail = f"The champion of {name!r} was imported, so its loans are not stored here."
        raise ConflictError("no_book", detail)
    with versions.database.read() as tx:
        if not labelled.any_loan(tx, name):
            raise ConflictError(
                "no_outcomes", f"No decision of {name!r} has an outcome to learn from."
            )
    return champion


def submit_json(queue: JobQueue, limits: Limits, name: str, body: BinaryIO, actor: Actor) -> Job:
    check_model_name(name)
    start = body.read(CHECK_AT_ONCE_BYTES + 1)
    if len(start) <= CHECK_AT_ONCE_BYTES:
        parse_training_request(start, limits)
    body.seek(0)
    return queue.submit("train", name, {}, actor, {"json": body})


def submit_files(
    queue: JobQueue,
    name: str,
    spec: Spec,
    file: BinaryIO,
    links: BinaryIO | None,
    actor: Actor,
    file_name: str | None = None,
) -> Job:
    check_model_name(name)
    payload = TrainingPayload(spec=spec, links=bool(links), file_name=file_name).model_dump(
        mode="json", exclude_unset=True
    )
    parts = {"file": file} if links is None else {"file": file, "links": links}
    return queue.submit("train", name, payload, actor, parts)
