"""Routes for the second approver, and for the changes that wait for one."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from lendkern.api.routing import MAY_WAIT, CurrentActor, PathId, ServiceDep, make_router, needs
from lendkern.services.approvals import changes, setting
from lendkern.services.approvals.setting import SecondApprover, SecondApproverRequest
from lendkern.services.common.names import Label
from lendkern.services.gate.states import Change, Status

router = make_router("Approvals")

_NO_REASON = changes.Rejection()


class ChangeList(BaseModel):
    changes: list[Change]


@router.get("/changes", openapi_extra=needs("read"))
def list_changes(
    service: ServiceDep,
    status: Annotated[Status | None, Query()] = None,
    model: Annotated[Label | None, Query()] = None,
    before: Annotated[Label | None, Query(description="Changes older than this id.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> ChangeList:
    """Newest first, each with all that it changes."""
    return ChangeList(changes=changes.list_changes(service.database, status, model, before, limit))


@router.get("/changes/{id}", openapi_extra=needs("read"))
def get_change(service: ServiceDep, id: PathId) -> Change:
    return changes.get_change(service.database, id)


@router.post("/changes/{id}/approve", responses=MAY_WAIT, openapi_extra=needs("admin"))
def approve_change(service: ServiceDep, actor: CurrentActor, id: PathId) -> Change:
    """Put another person's change in force."""
    return changes.approve(service.models, service.keys, id, actor)


@router.post("/changes/{id}/reject", openapi_extra=needs("admin"))
def reject_change(
    service: ServiceDep, actor: CurrentActor, id: PathId, body: changes.Rejection = _NO_REASON
) -> Change:
    """Turn a change down, or take back your own."""
    return changes.reject(service.database, id, body, actor)


@router.get("/second-approver", openapi_extra=needs("read"))
def get_second_approver(service: ServiceDep) -> SecondApprover:
    return setting.get_setting(service.gate)


@router.put("/second-approver", responses=MAY_WAIT, openapi_extra=needs("admin"))
def set_second_approver(
    service: ServiceDep, actor: CurrentActor, body: SecondApproverRequest
) -> SecondApprover:
    """Turning it on needs two admins. Turning it off is a change to approve."""
    return setting.set_setting(service.gate, body.enabled, actor)
