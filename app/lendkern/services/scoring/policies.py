"""A model's policy: its cut-offs and the wording of its reasons, versioned apart from the model."""

import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Self, TypedDict

from pydantic import BaseModel, Field, model_validator

from lendkern.credit.policy import MergedReason, Policy, cutoff_for_approval_rate, cutoff_from_costs
from lendkern.credit.wording import GENERAL, MANUAL, reason_catalogue
from lendkern.errors import Fault, InvalidInput, excerpt
from lendkern.json_types import JsonObject
from lendkern.model.schema import Schema
from lendkern.model.spec import ColumnName, Shape
from lendkern.model.values import name_key
from lendkern.services.admin.events import Actor, record
from lendkern.services.names import Sentence
from lendkern.services.parsing import validated
from lendkern.services.registry.cache import find_policy
from lendkern.services.service import Service
from lendkern.store import registry

Probability = Annotated[float, Field(ge=0, le=1)]
_MANUAL_CODE = re.compile(re.escape(MANUAL) + r"[\w-]{1,64}")


class Safeguards(Shape):
    """How warnings refer, and how reasons are chosen."""

    refer_on_warning: bool | None = Field(
        None, description="Refer an applicant with a value that is unlike all of training's."
    )
    strict_warnings: bool | None = Field(
        None,
        description="Also warn of an empty value, a negative one or a code that training never "
        "met, and refer those whatever their `pd`.",
    )
    ignore_constant_columns: bool | None = Field(
        None, description="Never warn about a column that was constant in training."
    )
    exempt_columns: list[ColumnName] | None = Field(
        None, max_length=2000, description="Their warnings are given, and refer nobody."
    )
    strict_reasons: bool | None = Field(
        None,
        description="Call no value too low that is high in the book, nor the reverse; and fill "
        "`{value}` in every text.",
    )
    min_reason_points: float | None = Field(
        None, ge=0, le=1e6, description="After the first, reasons that cost less are dropped."
    )
    merged_reasons: list[MergedReason] | None = Field(None, max_length=200)

    def changes(self) -> JsonObject:
        return self.model_dump(include=set(Safeguards.model_fields), exclude_none=True)


class PolicyRequest(Safeguards):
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
        if not sets_cutoffs and not self.default_cutoffs and not self.changes():
            raise ValueError("the request changes nothing: give cut-offs or another field")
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
    strict_warnings: bool
    ignore_constant_columns: bool
    exempt_columns: list[str]
    strict_reasons: bool
    min_reason_points: float
    merged_reasons: list[MergedReason]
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
    wording: dict[str, str]


def get_policy(service: Service, name: str, version: int | None = None) -> PolicyVersion:
    with service.database.read() as tx:
        row = find_policy(tx, name, version)
    policy = Policy.stored(row.rules)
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
        _check_names(request, champion.columns, old)
        new = PolicyChanges()
        if request.merged_reasons is not None:  # their texts come with them
            codes = {reason.code for reason in (*old.merged_reasons, *request.merged_reasons)}
            new["wording"] = {code: text for code, text in old.wording.items() if code not in codes}
        if request.default_cutoffs:
            new |= {"approve_below": None, "decline_from": None}
        elif approve is not None or decline is not None:
            old_approve, old_decline = old.cutoffs(champion.default_rate)
            new["approve_below"] = old_approve if approve is None else approve
            new["decline_from"] = old_decline if decline is None else decline
        return new

    asked = request.model_dump(exclude_defaults=True)
    number = _amend(service, name, changes, actor, "policy_set", asked, request)
    return get_policy(service, name, number)


def get_reasons(service: Service, name: str) -> ReasonTexts:
    deployment = service.cache.deployment(name)
    wording = reason_catalogue(deployment.main.model.columns, deployment.policy)
    return ReasonTexts(policy_version=deployment.policy_version, wording=wording)


def set_reasons(service: Service, name: str, request: WordingRequest, actor: Actor) -> ReasonTexts:
    known = get_reasons(service, name).wording
    unknown = [
        code for code in request.wording if code not in known and not _MANUAL_CODE.fullmatch(code)
    ]
    if unknown:
        why = f"the champion has no such reason code, and one of your own starts with {MANUAL!r}"
        faults = [Fault(excerpt(code), why) for code in unknown]
        raise InvalidInput.of("unknown_reason_code", faults)

    def changes(old: Policy) -> PolicyChanges:
        merged = {**old.wording, **request.wording}
        wording = {code: text for code, text in merged.items() if text is not None}
        return {"wording": wording}

    _amend(service, name, changes, actor, "wording_set", {"codes": list(request.wording)})
    return get_reasons(service, name)


def _check_names(request: Safeguards, champion: Schema, old: Policy) -> None:
    """A name that the policy has already may stay, since it may be another version's."""
    earlier = [*old.exempt_columns, *(name for m in old.merged_reasons for name in m.columns)]
    known = set(map(name_key, [*champion.place, *earlier]))
    merged = request.merged_reasons or []
    members = [name for reason in merged for name in reason.columns]
    faults = [
        Fault(field, f"the champion scores no column named {excerpt(name)!r}")
        for field, names in (
            ("exempt_columns", request.exempt_columns),
            ("merged_reasons", members),
        )
        for name in names or ()
        if name_key(name) not in known
    ]
    taken = Counter([*map(name_key, members)]), Counter([*GENERAL, *(m.code for m in merged)])
    for what, counts in zip(("column", "code"), taken, strict=True):
        twice = (name for name, count in counts.items() if count > 1)
        faults += [Fault("merged_reasons", f"the {what} {excerpt(n)!r} is taken") for n in twice]
    if faults:
        raise InvalidInput.of("invalid_policy", faults)


def _amend(
    service: Service,
    name: str,
    changes: Callable[[Policy], PolicyChanges],
    actor: Actor,
    action: str,
    detail: JsonObject,
    safeguards: Safeguards | None = None,
) -> int:
    with service.database.write(lock=name) as tx:
        old = Policy.stored(find_policy(tx, name).rules)
        given = safeguards.changes() if safeguards else {}
        new = validated(Policy, {**old.model_dump(), **changes(old), **given}, "invalid_policy")
        number = registry.add_policy(tx, name, new.model_dump(mode="json"))
        record(tx, actor, action, name, policy_version=number, **detail)
    service.cache.forget(name)
    return number
