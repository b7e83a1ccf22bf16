"""Asking for a customer's erasure, and its receipt. The work itself is in job.py."""

from datetime import datetime
from io import BytesIO
from typing import Literal

from pydantic import BaseModel, Field

from lendkern.db import jobs
from lendkern.db.database import Database
from lendkern.db.jobs import JobRow
from lendkern.errors import NotFoundError, excerpt
from lendkern.json_types import FrozenModel
from lendkern.services.audit.events import Actor
from lendkern.services.common.names import ExternalId
from lendkern.services.common.parsing import reply_from
from lendkern.services.common.problem import Problem
from lendkern.services.jobs.queue import Job, JobQueue, Status
from lendkern.services.privacy.holds import require_no_hold

CUSTOMER_PART = "customer"


class ErasureRequest(FrozenModel):
    customer_id: ExternalId = Field(examples=["C-9"])
    models_only: bool = Field(
        False, description="Erase from the models and their loan books, and keep the decisions."
    )


class RetiredVersion(BaseModel):
    model: str
    version: int
    aliases: list[str] = Field(description="The aliases that it had.")
    replaced_by: int | None = Field(description="The refit that took them over.")
    decisions: int = Field(0, description="Its other decisions, which can no longer be replayed.")


class UnsearchedVersion(BaseModel):
    model: str
    version: int
    cause: Literal["imported", "no_id_column", "damaged"]


class Changes(BaseModel):
    models_only: bool
    erased_decisions: list[str] = Field(
        [], description="The customer's decisions, which lost their inputs and cannot be replayed."
    )
    unlinked_decisions: list[str] = Field(
        [], description="Other decisions, in which a link to the customer became a placeholder."
    )
    retired_versions: list[RetiredVersion] = []
    unsearched_versions: list[UnsearchedVersion] = Field(
        [], description="They may hold the customer's row, and cannot be searched for it."
    )
    provisions: list[str] = Field(
        [], description="Those in which the customer's rows lost their ids."
    )
    unsearched_provisions: list[str] = Field(
        [], description="Their loans have ids, but no customer's."
    )
    unreplayable_decisions: int = Field(0, description="Erased, or given by a retired version.")


class Receipt(Changes):
    """What an erasure has changed so far. It never names the customer."""

    id: str = Field(description="Also the id of its job.")
    status: Status
    created_at: datetime
    finished_at: datetime | None
    error: Problem | None


def submit_erasure(queue: JobQueue, request: ErasureRequest, actor: Actor) -> Job:
    """Queue a customer's erasure, unless a legal hold blocks it.

    The id waits in a file of its own, which can be removed without a trace in the database.
    """
    with queue.database.read() as tx:
        require_no_hold(tx, request.customer_id)
    upload = {CUSTOMER_PART: BytesIO(request.customer_id.encode())}
    nothing_yet = Changes(models_only=request.models_only).model_dump()
    return queue.submit(jobs.ERASURE, None, {}, actor, upload, nothing_yet)


def get_receipt(database: Database, erasure_id: str) -> Receipt:
    with database.read() as tx:
        job = jobs.get(tx, erasure_id)
    if job is None or job.kind != jobs.ERASURE:
        raise NotFoundError("unknown_erasure", f"No erasure has the id {excerpt(erasure_id)!r}.")
    return _receipt(job)


def list_receipts(database: Database, limit: int = 100) -> list[Receipt]:
    with database.read() as tx:
        return [_receipt(job) for job in jobs.latest(tx, limit, jobs.ERASURE)]


def _receipt(job: JobRow) -> Receipt:
    return reply_from(Receipt, job, **job.result or {})
