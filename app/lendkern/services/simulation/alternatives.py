"""A way to yes for one applicant. Nothing is recorded."""

from dataclasses import replace

from pydantic import BaseModel, Field

from lendkern.decisioning.assess import Assessment
from lendkern.decisioning.conditions import changeable_faults
from lendkern.decisioning.counterfactuals import find_counterfactuals
from lendkern.decisioning.policy import Changeables, Verdict
from lendkern.errors import InvalidInputError
from lendkern.json_types import JsonObject
from lendkern.services.audit.events import Actor
from lendkern.services.decisions.applications import Application
from lendkern.services.decisions.decide import ScoreRequest, assess_encoded, fields_of, route
from lendkern.services.registry.deployments import Deployments
from lendkern.values import name_key

MOST_GIVEN = 10


class AlternativesRequest(Application):
    changeable: Changeables | None = Field(None, description="In place of the policy's.")


class Alternative(BaseModel):
    changes: JsonObject = Field(description="The new values, by field.")
    pd: float
    score: float
    grade: str | None
    terms: JsonObject | None


class Alternatives(BaseModel):
    decision: Verdict = Field(description="Of the application as it is.")
    pd: float
    score: float
    alternatives: list[Alternative] = Field(
        description="Fewest fields first, then the least relative change."
    )
    message: str | None = Field(description="Why there are none.")


def find_alternatives(
    deployments: Deployments,
    name: str,
    version: int | None,
    request: AlternativesRequest,
    actor: Actor,
) -> Alternatives:
    deployment = deployments.get(name, version)
    changeable = deployment.policy.changeable if request.changeable is None else request.changeable
    asked = ScoreRequest(deployment, request, actor)
    routed, own = route(asked), _decided(asked)
    for decider in (deployment.main, routed.version):
        if faults := list(changeable_faults(decider.model.columns, changeable)):
            raise InvalidInputError.of("invalid_request", faults)
    found, message = list[Alternative](), "None found: no change that is allowed is approved."
    if own["decision"] == "approve":
        message = "The application is approved as it is."
    elif not changeable:
        message = "Nothing may be changed. Name the fields under changeable, in the policy or here."
    else:
        fields, (linked,) = fields_of(routed.version, [routed.encoded])
        for changes in find_counterfactuals(routed.version.strategy, fields, linked, changeable):
            result = _decided(replace(asked, application=_with(request, changes)))
            if result["decision"] == "approve":
                found.append(Alternative.model_validate({**result, "changes": changes}))
    listed = {"alternatives": found[:MOST_GIVEN], "message": None if found else message}
    return Alternatives.model_validate({**own, **listed})


def _decided(request: ScoreRequest) -> Assessment:
    routed = route(request)
    return assess_encoded(routed.version, [routed.encoded])[1][0]


def _with(application: Application, changes: JsonObject) -> Application:
    changed = set(map(name_key, changes))
    rest = {k: v for k, v in application.applicant.items() if name_key(k) not in changed}
    return application.model_copy(update={"applicant": rest | changes})
