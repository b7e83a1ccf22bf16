"""What a loan system sends, and what it gets back."""

from datetime import datetime

from pydantic import BaseModel, Field

from lendkern.data.schema import WarningMessage
from lendkern.decisioning.policy import Verdict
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


class Reason(BaseModel):
    code: str
    feature: str | None
    text: str
    points: float


class Decision(BaseModel):
    decision_id: str
    application_id: str | None
    model: str
    version: int
    policy_version: int
    decided_at: datetime
    decision: Verdict
    pd: float = Field(description="The calibrated probability of default.")
    score: float
    margin: float = Field(description="The SVM's value, positive for good.")
    base_score: float
    contributions: dict[str, float] = Field(
        description="Points a column; with `base_score` they add up to `score`."
    )
    reasons: list[Reason]
    warnings: list[WarningMessage]
    rules: list[str] = Field([], description="The codes of the policy's rules that fired.")
    segment: str | None = Field(None, description="The segment whose cut-offs applied.")
    grade: str | None = None
    terms: JsonObject | None = Field(None, description="The grade's.")


class Refusal(BaseModel):
    application_id: str | None
    error: Problem
