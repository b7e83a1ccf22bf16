"""What a loan system sends, and what it gets back."""

from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

from lendkern.decisioning.outputs import ERASED_FIELDS, OUTPUTS, Assessment
from lendkern.json_types import FrozenModel, JsonObject
from lendkern.services.common.names import ExternalId
from lendkern.services.common.problem import Problem


class Link(FrozenModel):
    to: ExternalId = Field(description="The id of a customer in the training book.")
    weight: float = Field(1.0, ge=0, le=1e9)


class Application(FrozenModel):
    application_id: ExternalId | None = Field(None, description="The caller's label.")
    customer_id: ExternalId | None = None
    applicant: JsonObject = Field(
        description="Every scored field, and any of the policy's inputs; `null` means not supplied."
    )
    links: list[Link] | None = Field(None, max_length=10_000)


class _DecisionHeader(BaseModel):
    decision_id: str
    application_id: str | None
    model: str
    version: int
    policy_version: int
    decided_at: datetime


class Decision(Assessment, _DecisionHeader):
    """A recorded assessment, with the version and the policy that gave it."""

    # With a return type, that type would replace the fields in OpenAPI.
    @model_serializer(mode="wrap")
    def _omit_other_models_fields(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """Leave out the fields that only some models give, if another model decided."""
        fields = dump(self)
        given = {OUTPUTS[name].only_if for name in self.model_fields_set & OUTPUTS.keys()}
        for name, output in OUTPUTS.items():
            if output.only_if not in given:
                fields.pop(name, None)
        return fields


def erased_fields(given: Collection[str]) -> JsonObject:
    """Return what an erasure leaves in those of a decision's fields that are personal."""
    blanks = {"application_id": None, **ERASED_FIELDS}
    return {name: blank for name, blank in blanks.items() if name in given}


class Refusal(BaseModel):
    application_id: str | None
    error: Problem
