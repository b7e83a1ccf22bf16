"""The base types for JSON: a free-form object, and a strictly validated record."""

from typing import Any

from pydantic import BaseModel, ConfigDict

# For JSON whose fields no code relies on, such as a caller's applicant or an event's detail.
JsonObject = dict[str, Any]


class FrozenModel(BaseModel):
    """An immutable record that refuses unknown fields and numbers that are not finite."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
