"""An error as callers see it: in a reply, a batch's row or a failed job."""

from pydantic import BaseModel, Field

from lendkern.errors import FieldError


class Problem(BaseModel):
    status: int
    code: str = Field(description="Stable: programs may branch on it.")
    detail: str = Field(description="The cause, for people.")
    errors: list[FieldError]
