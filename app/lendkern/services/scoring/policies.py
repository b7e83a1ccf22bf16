"""A model's policy: its cut-offs and the wording of its reasons, versioned apart from the model."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Self, TypedDict

from pydantic import BaseModel, Field, model_validator

from lendkern.credit.policy import Policy, cutoff_for_approval_rate, cutoff_from_costs
from lendkern.credit.reasons import reason_catalogue
from lendkern.errors import Fault, InvalidInput, excerpt
from lendkern.json_types import JsonObject
from lendkern.model.spec import Shape
from lendkern.services.admin.events import Actor, record
from lendkern.services.names import Sentence
from lendkern.services.parsing import validated
from lendkern.services.registry.cache import find_policy
from lendkern.services.service import Service
from lendkern.store import registry

Probability = Annotated[float, Field(ge=0, le=1)]


class PolicyRequest(Shape):
    """What is left out stays as it is. Set the approval cut-off in one of three ways."""

    approve_below: Probability | None = Field(None, description="Approve where `pd` is lower.")
    approval_rate: Probability | None = Field(
        None, description="The share of the champion's validation book to approve."
    )
    loss: float | None = Field(None, gt=0, le=1e15, description="What a default costs.")
    gain: float | None = Field(None, gt=0, le=1e15, description="What a good loan earns.")
    decline_from: Probability | None = Field(
        None,
        description="Decline from this `pd` on. With `approval_rate` or `loss` and `gain` "
        "it defaults to the approval cut-off, which leaves no band of referrals.",
    )
    default_cutoffs: bool = Field(False, description="Go back to the default cut-offs.")
    refer_on_warning: bool | None = Field(
        None, description="Refer, not approve, on an unseen category or a far outlying value."
    )

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if (self.loss is None) != (self.gain is None):
            raise ValueError("loss and gain go together")
        ways = [
            way for way in (self.approve_below, self.approval_rate, self.loss) if way is not None
        ]
        if len(ways) > 1:
            raise ValueError("give only one of approve_below, approval_rate, and loss with gain")
        sets_cutoffs = bool(ways) or self.decline_from is not None
        if sets_cutoffs and self.default_cutoffs:
            raise ValueError("default_cutoffs cannot go with other cut-offs")
        if not sets_cutoffs and not self.default_cutoffs and self.refer_on_warning is None:
            raise ValueError("the request changes nothing: give cut-offs or refer_on_warning")
        return self


class PolicyVersion(BaseModel):
    model: str
    version: int
    created_at: datetime
    approve_below: float
    decline_from: float
    default_cutoffs: bool = Field(
        description="The cut-offs follow each version's training book; the champion's are shown."
    )
    refer_on_warning: bool
    wording: dict[str, str] = Field(description="The lender's own texts, by reason code.")


class WordingRequest(Shape):
    wording: dict[str, Sentence | None] = Field(
        description="New texts by reason code; `null` restores the built-in text."
    )


class ReasonTexts(BaseModel):
    policy_version: int
    wording: dict[str, str] = Field(description="The text in force for every reason code.")


class PolicyChanges(TypedDict, total=False):
    approve_below: float | None
    decline_from: float | None
    refer_on_warning: bool
    wording: dict[str, str]


def get_policy(service: Service, name: str, version: int | None = None) -> PolicyVersion:
    with service.database.read() as tx:
        row = find_policy(tx, name, version)
    policy = Policy(**row.rules)
    approve, decline = policy.cutoffs(service.cache.deployment(name).main.model.default_rate)
    shown = {"approve_below": approve, "decline_from": decline}
    return PolicyVersion(
        **vars(row), **(policy.model_dump() | shown), default_cutoffs=policy.approve_below is None
    )


def set_policy(service: Service, name: str, request: PolicyRequest, actor: Actor) -> PolicyVersion:
    champion = service.cache.deployment(name).main.model
    approve, decline = request.approve_below, request.decline_from
    if request.approval_rate is not None:
        approve = cutoff_for_approval_rate(champion.report, request.approval_rate)
    elif request.loss is not None and request.gain is not None:
        approve = cutoff_from_costs(request.loss, request.gain)
    if decline is None and request.approve_below is None:
        decline = approve

    def changes(old: Policy) -> PolicyChanges:
        new = PolicyChanges()
        if request.refer_on_warning is not None:
            new["refer_on_warning"] = request.refer_on_warning
        if request.default_cutoffs:
            new |= {"approve_below": None, "decline_from": None}
        elif approve is not None or decline is not None:
            old_approve, old_decline = old.cutoffs(champion.default_rate)
            new["approve_below"] = old_approve if approve is None else approve
            new["decline_from"] = old_decline if decline is None else decline
        return new

    asked = request.model_dump(exclude_defaults=True)
    return get_policy(service, name, _amend(service, name, changes, actor, "policy_set", asked))


def get_reasons(service: Service, name: str) -> ReasonTexts:
    deployment = service.cache.deployment(name)
    wording = reason_catalogue(deployment.main.model) | deployment.policy.wording
    return ReasonTexts(policy_version=deployment.policy_version, wording=wording)


def set_reasons(service: Service, name: str, request: WordingRequest, actor: Actor) -> ReasonTexts:
    known = get_reasons(service, name).wording
    unknown = [code for code in request.wording if code not in known]
    if unknown:
        faults = [Fault(excerpt(code), "the champion has no such reason code") for code in unknown]
        raise InvalidInput.of("unknown_reason_code", faults)

    def changes(old: Policy) -> PolicyChanges:
        merged = {**old.wording, **request.wording}
        wording = {code: text for code, text in merged.items() if text is not None}
        return {"wording": wording}

    _amend(service, name, changes, actor, "wording_set", {"codes": list(request.wording)})
    return get_reasons(service, name)


def _amend(
    service: Service,
    name: str,
    changes: Callable[[Policy], PolicyChanges],
    actor: Actor,
    action: str,
    detail: JsonObject,
) -> int:
    with service.database.write(lock=name) as tx:
        old = Policy(**find_policy(tx, name).rules)
        new = validated(Policy, {**old.model_dump(), **changes(old)}, "invalid_policy")
        number = registry.add_policy(tx, name, new.model_dump(mode="json"))
        record(tx, actor, action, name, policy_version=number, **detail)
    service.cache.forget(name)
    return number
