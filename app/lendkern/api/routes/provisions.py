"""Routes that value a running book, and give the valuations on record."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from lendkern.api.bodies import MultipartForm
from lendkern.api.openapi import FILE, download, form_body, json_text, request_body
from lendkern.api.routes.models import INERT_PAGE
from lendkern.api.routes.scoring import Pinned
from lendkern.api.routing import CurrentActor, ModelName, PathId, ServiceDep, make_router, needs
from lendkern.api.waiting import Wait, accepted_response, response_with_location, wait_for_result
from lendkern.services.common.parsing import validate_as
from lendkern.services.jobs.queue import Job
from lendkern.services.provisions import runs
from lendkern.services.provisions.summary import ProvisionOptions, summary_page

router = make_router("Provisions")

_PROVISIONS = "/models/{name}/provisions"
_OPTIONS = json_text("`as_of` and the other options.", '{"as_of": "2030-01-31"}')


class ProvisionList(BaseModel):
    provisions: list[runs.Provision]


@router.post(
    _PROVISIONS,
    status_code=202,
    response_model=Job,
    responses={201: {"model": runs.Provision, "description": "With `wait`: the summary."}},
    openapi_extra=needs(
        "train",
        limit="max_upload_bytes",
        requestBody=request_body(form_body(["file", "options"], file=FILE, options=_OPTIONS)),
    ),
)
async def run_provision(
    request: Request,
    service: ServiceDep,
    actor: CurrentActor,
    name: ModelName,
    version: Pinned = None,
    wait: Wait = False,
) -> Response:
    """Value a file of running loans, as a job. The provision takes the job's id."""
    parts = await MultipartForm.of(request, "file", "options")
    options = validate_as(ProvisionOptions, await parts.json("options"))
    file = parts.file("file"), parts.file_name("file")
    job = await run_in_threadpool(
        runs.submit, service.queue, service.versions, name, version, options, *file, actor
    )
    if not wait:
        return accepted_response(job)
    provision = runs.Provision(**await wait_for_result(service, job))
    return response_with_location(provision, 201, f"/v1/models/{name}/provisions/{job.id}")


@router.get(_PROVISIONS, openapi_extra=needs("read"))
def list_provisions(
    service: ServiceDep, name: ModelName, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> ProvisionList:
    """The latest finished valuations, newest first."""
    return ProvisionList(provisions=runs.latest(service.database, name, limit))


@router.get(f"{_PROVISIONS}/{{id}}", openapi_extra=needs("read"))
def get_provision(service: ServiceDep, name: ModelName, id: PathId) -> runs.Provision:
    return runs.get(service.database, name, id)


@router.get(
    f"{_PROVISIONS}/{{id}}/summary.html", response_class=HTMLResponse, openapi_extra=needs("read")
)
def get_provision_page(service: ServiceDep, name: ModelName, id: PathId) -> Response:
    """The summary as one self-contained, printable page."""
    return HTMLResponse(summary_page(runs.get(service.database, name, id)), headers=INERT_PAGE)


@router.get(
    f"{_PROVISIONS}/{{id}}/loans",
    response_class=StreamingResponse,
    responses=download("text/csv"),
    openapi_extra=needs("read"),
)
def get_provision_loans(service: ServiceDep, name: ModelName, id: PathId) -> Response:
    """Each loan's stage, balance, losses and provision, in the order of the file."""
    pages = runs.loans_as_csv(service.database, service.storage, name, id)
    headers = {"Content-Disposition": f'attachment; filename="{name}-provision-{id}.csv"'}
    return StreamingResponse(pages, media_type="text/csv", headers=headers)


@router.delete(f"{_PROVISIONS}/{{id}}/loans", status_code=204, openapi_extra=needs("train"))
def delete_provision_loans(
    service: ServiceDep, actor: CurrentActor, name: ModelName, id: PathId
) -> None:
    """Delete the figures of each loan. The summary stays."""
    runs.delete_loans(service.database, service.storage, name, id, actor)
