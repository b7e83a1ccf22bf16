"""Replies for work that runs as a job: the job at once, or with `wait` its result."""

import asyncio
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from lendkern.json_types import JsonObject
from lendkern.services.catalog.versions import Version
from lendkern.services.jobs.queue import Job, MadeVersion
from lendkern.services.registry.aliases import get_version
from lendkern.services.service import Service

Wait = Annotated[bool, Query(description="Reply when the job has ended, with its result.")]

CREATED_VERSION: dict[int | str, JsonObject] = {
    201: {"model": Version, "description": "With `wait`: the new version."}
}


async def job_or_version(service: Service, job: Job, wait: bool) -> Response:
    """Reply with the job, or with `wait` with the version that it makes."""
    if not wait:
        return accepted_response(job)
    made = MadeVersion(**await wait_for_result(service, job))
    version = await run_in_threadpool(get_version, service.versions, made.model, made.version)
    return response_with_location(
        version, 201, f"/v1/models/{version.model}/versions/{version.version}"
    )


async def wait_for_result(service: Service, job: Job) -> JsonObject:
    """Poll a job until it ends, and return its result or raise its error."""
    pause = 0.02
    while job.is_open:
        await asyncio.sleep(pause)
        pause = min(pause * 1.2, 0.25)
        job = await run_in_threadpool(service.queue.get, job.id)
    return job.outcome()


def accepted_response(job: Job) -> Response:
    return response_with_location(job, 202, f"/v1/jobs/{job.id}")


def response_with_location(body: BaseModel, status: int, location: str) -> Response:
    return Response(body.model_dump_json(), status, {"Location": location}, "application/json")
