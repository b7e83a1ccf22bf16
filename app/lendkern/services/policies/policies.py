"""A model's policy: its cut-offs, strategy and wording, versioned apart from the model."""

import re
from collections import Counter
from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from lendkern.data.schema import Schema
from lendkern.data.spec import ColumnName
from lendkern.db import registry
from lendkern.db.database import Connection
from lendkern.decisioning.policy import (
    Changeables,
    Grade,
    Grades,
    Inputs,
    MergedReason,
    Policy,
    Rule,
    Rules,
    Segment,
    Segments,
    cutoff_for_approval_rate,
    cutoff_from_costs,
)
from lendkern.decisioning.retired_switches import ALL_ON
from lendkern.decisioning.wording import GENERAL, MANUAL, reason_catalogue
from lendkern.economics.pricing import Pricing
from lendkern.errors import FieldError, InvalidInputError, excerpt
from lendkern.json_types import FrozenModel, JsonObject
from lendkern.model.model import Model
from lendkern.services.audit.events import Actor, record
from lendkern.services.catalog.lookup import find_leading, find_policy, find_version
from lendkern.services.catalog.versions import describe
from lendkern.services.common.etags import ETag, etag, require_match
from lendkern.services.common.names import Sentence, VersionNumber
from lendkern.services.common.parsing import validate_as
from lendkern.services.gate.retries import is_retry
from lendkern.services.registry.aliases import move_alias, require_fit
from lendkern.services.registry.model_registry import ModelRegistry
from lendkern.services.registry.version_store import LoadedVersion, VersionStore
from lendkern.values import name_key

Probability = Annotated[float, Field(ge=0, le=1)]
_MANUAL_CODE = re.compile(re.escape(MANUAL) + r"[\w-]{1,64}")


class Safeguards(FrozenModel):
    """How warnings refer, and how reasons are chosen."""

    refer_on_warning: bool | None = Field(
        None, description="Refer an applicant with a value that is unlike all of training's."
    )
    exempt_columns: list[ColumnName] | None = Field(
        None, max_length=2000, description="Their warnings are given, and refer nobody."
    )
    min_reason_points: float | None = Field(
        None, ge=0, le=1e6, description="After the first, reasons that cost less are dropped."
    )
    merged_reasons: list[MergedReason] | None = Field(None, max_length=200)

    @model_validator(mode="before")
    @classmethod
    def _refuse_retired_switches(cls, fields: object) -> object:
        if isinstance(fields, dict) and (names := [name for name in ALL_ON if name in fields]):
            raise ValueError(f"leave out {', '.join(names)}: always on since release 0.3.0")
        return fields


class StrategyParts(FrozenModel):
    """Each that is given replaces the whole of that part."""

    inputs: Inputs | None = Field(None, description="Fields that only the policy reads.")
    allow_columns: list[ColumnName] | None = Field(
        None, max_length=100, description="Audit or protected columns that conditions may read."
    )
    rules: Rules | None = None
    segments: Segments | None = Field(None, description="The first that matches applies.")
    grades: Grades | None = Field(None, description="From the safest on.")
    changeable: Changeables | None = Field(None, description="What alternatives may change.")
    pricing: Pricing | None = Field(None, description="What a loan must earn; `{}` for no pricing.")


PARTS = {*Safeguards.model_fields, *StrategyParts.model_fields}


class Proposal(Safeguards, StrategyParts):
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
    champion: VersionNumber | None = Field(
        None, description="A version that becomes the champion at the same moment."
    )

    def changes(self) -> JsonObject:
        changes = self.model_dump(include=PARTS, exclude_none=True)
        if self.pricing is not None and not self.pricing.model_fields_set:
            changes["pricing"] = None
        return changes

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
        return self


class PolicyRequest(Proposal):
    """What is left out stays as it is. Set the approval cut-off in one of three ways."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_dump(exclude_defaults=True):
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
    exempt_columns: list[str]
    min_reason_points: float
    merged_reasons: list[MergedReason]
    wording: dict[str, str] = Field(description="The lender's own texts, by reason code.")
    inputs: Inputs
    allow_columns: list[str]
    rules: list[Rule]
    segments: list[Segment]
    grades: list[Grade]
    changeable: Changeables
    pricing: Pricing | None
    etag: ETag

    def as_request(self) -> JsonObject:
        """Return the request that would put this policy in force again, but for its `wording`."""
        cutoffs = {"default_cutoffs"} if self.default_cutoffs else {"approve_below", "decline_from"}
        request = self.model_dump(include=PARTS | cutoffs, exclude_none=True)
        return request | {"pricing": request.get("pricing", {})}


class WordingRequest(FrozenModel):
    wording: dict[str, Sentence | None] = Field(
        description="New texts by reason code; `null` restores the built-in text."
    )


class ReasonTexts(BaseModel):
    policy_version: int
    wording: dict[str, str] = Field(description="The text in force for every reason code.")
    etag: ETag


def get_policy(versions: VersionStore, name: str, version: int | None = None) -> PolicyVersion:
    with versions.database.read() as tx:
        row = find_policy(tx, name, version)
        tag = _etag(tx, name, row.version)
    policy = Policy.stored(row.rules)
    approve, decline = policy.cutoffs(_load_leading(versions, name).model.default_rate)
    cutoffs = {"approve_below": approve, "decline_from": decline}
    return PolicyVersion(
        **(vars(row) | policy.model_dump() | cutoffs),
        default_cutoffs=policy.approve_below is None,
        etag=tag,
    )


def set_policy(
    models: ModelRegistry,
    name: str,
    request: PolicyRequest,
    actor: Actor,
    if_match: str | None = None,
    retry_key: str | None = None,
) -> PolicyVersion:
    """Save a new version of the policy, and promote the request's champion with it."""
    champion = _load_leading(models.versions, name, request.champion)
    requested = request.model_dump(mode="json", exclude_unset=True)
    with models.gate.write(actor, "policy", name, requested, retry_key) as tx:
        if not is_retry(tx, name, retry_key, "policy", requested):
            _require_unchanged(tx, name, if_match)
            new = proposed_policy(tx, name, request, champion)
            _add_version(
                tx, name, new, actor, "policy_set", request.model_dump(exclude_defaults=True)
            )
            if request.champion is not None:
                move_alias(tx, name, "champion", champion, None, actor)
        number = find_policy(tx, name).version
    models.deployments.forget(name)
    return get_policy(models.versions, name, number)


def proposed_policy(
    tx: Connection, name: str, request: Proposal, champion: LoadedVersion
) -> Policy:
    """Return the policy in force with these changes. Nothing is saved.

    Raises unless every version with an alias can serve under it.
    """
    old, model = Policy.stored(find_policy(tx, name).rules), champion.model
    _check_names(request, model.columns, old)
    # A rule's or a merged reason's rewording ends when it goes, or is given another text.
    pairs = ((old.merged_reasons, request.merged_reasons), (old.rules, request.rules))
    codes = {
        code
        for before, now in pairs
        if now is not None
        for code, _ in {(entry.code, entry.text) for entry in before}
        ^ {(o.code, o.text) for o in now}
    }
    wording = {code: text for code, text in old.wording.items() if code not in codes}
    changes = request.changes() | _requested_cutoffs(request, old, model) | {"wording": wording}
    new = validate_as(Policy, old.model_dump() | changes, "invalid_policy")
    describe(find_leading(tx, name, request.champion)).conditions(new)
    for alias in registry.aliases_of(tx, name).values():
        if alias.alias != "champion":
            require_fit(find_version(tx, name, alias.version), new)
    return new


def _requested_cutoffs(request: Proposal, old: Policy, champion: Model) -> JsonObject:
    approve, decline = request.approve_below, request.decline_from
    if request.approval_rate is not None:
        approve = cutoff_for_approval_rate(champion.report, request.approval_rate)
    elif request.loss is not None and request.gain is not None:
        approve = cutoff_from_costs(request.loss, request.gain)
    if decline is None and request.approve_below is None:
        decline = approve
    if request.default_cutoffs:
        return {"approve_below": None, "decline_from": None}
    if approve is None and decline is None:
        return {}
    old_approve, old_decline = old.cutoffs(champion.default_rate)
    return {
        "approve_below": old_approve if approve is None else approve,
        "decline_from": old_decline if decline is None else decline,
    }


def get_reasons(versions: VersionStore, name: str) -> ReasonTexts:
    with versions.database.read() as tx:
        row, leading = find_policy(tx, name), find_leading(tx, name)
        tag = _etag(tx, name, row.version)
    policy = Policy.stored(row.rules)
    serving = versions.with_policy(versions.load(leading), policy)
    wording = reason_catalogue(serving.model.columns, policy)
    return ReasonTexts(policy_version=row.version, wording=wording, etag=tag)


def set_reasons(
    models: ModelRegistry,
    name: str,
    request: WordingRequest,
    actor: Actor,
    if_match: str | None = None,
    retry_key: str | None = None,
) -> ReasonTexts:
    """Save new texts for reason codes, as a new version of the policy."""
    known = get_reasons(models.versions, name).wording
    unknown = [
        code for code in request.wording if code not in known and not _MANUAL_CODE.fullmatch(code)
    ]
    if unknown:
        why = f"the champion has no such reason code, and one of your own starts with {MANUAL!r}"
        faults = [FieldError(excerpt(code), why) for code in unknown]
        raise InvalidInputError.of("unknown_reason_code", faults)

    with models.gate.write(actor, "wording", name, request.model_dump(), retry_key) as tx:
        if not is_retry(tx, name, retry_key, "wording", request.wording):
            _require_unchanged(tx, name, if_match)
            old = Policy.stored(find_policy(tx, name).rules)
            merged = {**old.wording, **request.wording}
            wording = {code: text for code, text in merged.items() if text is not None}
            new = old.model_copy(update={"wording": wording})
            _add_version(tx, name, new, actor, "wording_set", {"codes": list(request.wording)})
    models.deployments.forget(name)
    return get_reasons(models.versions, name)


def _load_leading(versions: VersionStore, name: str, version: int | None = None) -> LoadedVersion:
    return versions.load(versions.leading(name, version))


def _check_names(request: Proposal, champion: Schema, old: Policy) -> None:
    """Raise for unknown columns, and for columns or codes that are used twice.

    A name that the policy has already may stay, since it may be another version's.
    """
    earlier = [*old.exempt_columns, *(name for m in old.merged_reasons for name in m.columns)]
    known = set(map(name_key, [*champion.column_index, *earlier]))
    merged = request.merged_reasons or []
    members = [name for reason in merged for name in reason.columns]
    faults = [
        FieldError(field, f"the champion scores no column named {excerpt(name)!r}")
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
        faults += [
            FieldError("merged_reasons", f"the {what} {excerpt(n)!r} is taken") for n in twice
        ]
    rules = old.rules if request.rules is None else request.rules
    merged = old.merged_reasons if request.merged_reasons is None else merged
    for row, rule in enumerate(rules, 1):
        if rule.code in (*GENERAL, *(reason.code for reason in merged)):
            faults.append(
                FieldError("rules.code", f"the code {rule.code!r} is another reason's", row)
            )
    if faults:
        raise InvalidInputError.of("invalid_policy", faults)


def _etag(tx: Connection, name: str, version: int) -> str:
    """Return the policy's entity tag.

    The champion counts, since a request may replace it or take its cut-offs from it.
    """
    champion = registry.aliases_of(tx, name).get("champion")
    return etag(name, version, champion and champion.version)


def _require_unchanged(tx: Connection, name: str, if_match: str | None) -> None:
    current = _etag(tx, name, find_policy(tx, name).version)
    require_match(if_match, current, "The policy or the champion")


def _add_version(
    tx: Connection, name: str, policy: Policy, actor: Actor, action: str, detail: JsonObject
) -> None:
    number = registry.add_policy(tx, name, policy.model_dump(mode="json"))
    record(tx, actor, action, name, policy_version=number, **detail)
