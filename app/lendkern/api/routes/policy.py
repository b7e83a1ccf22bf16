"""Routes for a model's policy and the wording of its reasons."""

from typing import Annotated

from fastapi import Body, Query, Response

from lendkern.api import examples
from lendkern.api.routing import (
    MAY_WAIT,
    CurrentActor,
    IdempotencyKey,
    IfMatch,
    ModelName,
    ServiceDep,
    make_router,
    needs,
    with_etag,
)
from lendkern.services.common.names import VersionNumber
from lendkern.services.policies import policies
from lendkern.services.policies.policies import (
    PolicyRequest,
    PolicyVersion,
    ReasonTexts,
    WordingRequest,
)

router = make_router("Policy")


@router.get("/models/{name}/policy", openapi_extra=needs("read"))
def get_policy(
    service: ServiceDep,
    response: Response,
    name: ModelName,
    version: Annotated[VersionNumber | None, Query(description="An earlier policy.")] = None,
) -> PolicyVersion:
    return with_etag(response, policies.get_policy(service.versions, name, version))


@router.put("/models/{name}/policy", responses=MAY_WAIT, openapi_extra=needs("admin"))
def set_policy(
    service: ServiceDep,
    actor: CurrentActor,
    name: ModelName,
    body: Annotated[PolicyRequest, Body(examples=[examples.POLICY])],
    response: Response,
    if_match: IfMatch = None,
    retry_key: IdempotencyKey = None,
) -> PolicyVersion:
    """Make a new policy version, which applies at once."""
    return with_etag(
        response, policies.set_policy(service.models, name, body, actor, if_match, retry_key)
    )


@router.get("/models/{name}/reasons", openapi_extra=needs("score", "read"))
def get_reasons(service: ServiceDep, response: Response, name: ModelName) -> ReasonTexts:
    """Every reason code of the champion, with its text."""
    return with_etag(response, policies.get_reasons(service.versions, name))


@router.put("/models/{name}/reasons", responses=MAY_WAIT, openapi_extra=needs("admin"))
def set_reasons(
    service: ServiceDep,
    actor: CurrentActor,
    name: ModelName,
    body: Annotated[WordingRequest, Body(examples=[examples.WORDING])],
    response: Response,
    if_match: IfMatch = None,
    retry_key: IdempotencyKey = None,
) -> ReasonTexts:
    """Reword reasons. This makes a new policy version."""
    return with_etag(
        response, policies.set_reasons(service.models, name, body, actor, if_match, retry_key)
    )
