"""What is wrong with a proposed policy, and how two policies differ."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from lendkern.credit.conditions import Conditions
from lendkern.credit.policy import Policy
from lendkern.model.schema import Notice
from lendkern.services.registry.cache import find_policy
from lendkern.services.scoring.policies import Proposal, proposed
from lendkern.services.service import Service

_KEYS = {"rules": "code", "merged_reasons": "code", "segments": "name", "grades": "name"}


class Difference(BaseModel):
    part: str = Field(examples=["rules"])
    name: str | None = Field(description="The entry of that part; null for the part itself.")
    before: Any = Field(description="Null for what is new.")
    after: Any = Field(description="Null for what is gone.")


class Differences(BaseModel):
    differences: list[Difference]


class Review(Differences):
    """The differences are from the policy in force."""

    warnings: list[Notice]


def review(service: Service, name: str, request: Proposal) -> Review:
    """Raises what saving would. Nothing is saved."""
    champion = service.cache.load(service.cache.row(name, request.champion))
    with service.database.read() as tx:
        old, new = Policy.stored(find_policy(tx, name).rules), proposed(tx, name, request, champion)
    warnings = list(Conditions(champion.model.columns, new).warnings())
    return Review(warnings=warnings, differences=list(_differences(old, new)))


def compare(service: Service, name: str, before: int, after: int | None) -> Differences:
    with service.database.read() as tx:
        old, new = (Policy.stored(find_policy(tx, name, n).rules) for n in (before, after))
    return Differences(differences=list(_differences(old, new)))


def _differences(old: Policy, new: Policy) -> Iterator[Difference]:
    for part in Policy.model_fields:
        before, after = (
            own.model_dump(include={part}, exclude_none=True).get(part) for own in (old, new)
        )
        if key := _KEYS.get(part):
            before, after = (
                {entry.pop(key): entry for entry in own or ()} for own in (before, after)
            )
            if [n for n in before if n in after] != [n for n in after if n in before]:
                yield Difference(part=part, name=None, before=list(before), after=list(after))
        if isinstance(before, dict) and isinstance(after, dict):
            for name in before | after:
                if before.get(name) != after.get(name):
                    yield Difference(
                        part=part, name=name, before=before.get(name), after=after.get(name)
                    )
        elif before != after:
            yield Difference(part=part, name=None, before=before, after=after)
