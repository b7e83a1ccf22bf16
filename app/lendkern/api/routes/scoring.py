"""Decisions, one at a time and in batches."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Header, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from lendkern.api import examples
from lendkern.api.bodies import Parts, is_multipart
from lendkern.api.openapi import FILE, form_body, json_body, json_text, request_body
from lendkern.api.routing import ModelName, TheActor, TheService, direct, make_router, needs
from lendkern.model.spec import ReadOptions, Shape
from lendkern.services.names import VersionNumber
from lendkern.services.parsing import parse_json, validated
from lendkern.services.registry.cache import Deployment
from lendkern.services.scoring.applications import Application, Decision, Refusal
from lendkern.services.scoring.batches import Batch, score_file, score_list
from lendkern.services.scoring.decide import Idempotency, ScoreRequest
from lendkern.services.service import Service

router = make_router("Scoring")

Pinned = Annotated[VersionNumber | None, Query(description="A version, in place of the champion.")]
Trial = Annotated[
    bool, Query(description="Record the decision, but keep it out of monitoring and retraining.")
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=256,
        description="A retry with the same key and body returns the first reply.",
    ),
]


class BatchRequest(Shape):
    applications: list[Application]


class _UncheckedBatch(Shape):
    """Each application is checked on its own, so that a bad one fails alone."""

    applications: list[Any]


class BatchResults(BaseModel):
    results: list[Decision | Refusal] = Field(description="One entry an application, in order.")


@router.post(
    "/models/{name}/score",
    response_model=Decision,
    openapi_extra=needs(
        "score", requestBody=request_body(json_body(Application, examples.APPLICATION))
    ),
)
@direct
async def score(
    request: Request,
    name: ModelName,
    version: Pinned = None,
    trial: Trial = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Decide on one applicant. The decision is on disk before the reply leaves."""
    state = request.scope["state"]
    deployment = await current_deployment(state["service"], name, version)
    body = await request.json()
    application = validated(Application, body)
    idempotency = (
        Idempotency.of(idempotency_key, name, version, trial, body) if idempotency_key else None
    )
    asked = ScoreRequest(deployment, application, state["actor"], idempotency, trial=trial)
    return Response(await state["batcher"].decide(asked), media_type="application/json")


@router.post(
    "/models/{name}/score/batch",
    response_model=BatchResults,
    openapi_extra=needs(
        "score",
        limit="max_batch_bytes",
        requestBody=request_body(
            json_body(BatchRequest, examples.BATCH)
            | form_body(["file"], file=FILE, read=json_text("how to read the file.", "{}"))
        ),
    ),
)
async def score_batch(
    request: Request,
    service: TheService,
    actor: TheActor,
    name: ModelName,
    version: Pinned = None,
    trial: Trial = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Decide on many applicants, from JSON or a file. A bad row fails alone."""
    batch = Batch(name, actor, version, trial, idempotency_key)
    batcher = request.state.batcher
    with batcher.room_for(request):
        entries = await batcher.drain(await _start_batch(request, service, batch))
        return Response(b'{"results":[%b]}' % b",".join(entries), media_type="application/json")


async def current_deployment(service: Service, name: str, version: int | None) -> Deployment:
    cache = service.cache
    return cache.recall(name, version) or await run_in_threadpool(cache.deployment, name, version)


async def _start_batch(request: Request, service: Service, batch: Batch) -> Iterator[bytes]:
    if is_multipart(request):
        parts = await Parts.of(request, "file", "read")
        file, options = parts.file("file"), validated(ReadOptions, await parts.json("read"))
        return await run_in_threadpool(lambda: score_file(service, batch, file.read(), options))
    body = await request.body()

    def from_json() -> Iterator[bytes]:
        given = validated(_UncheckedBatch, parse_json(body, service.settings))
        return score_list(service, batch, given.applications)

    return await run_in_threadpool(from_json)
