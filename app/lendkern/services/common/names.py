"""The forms that callers' names, numbers and labels may take."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from lendkern.errors import InvalidInputError, excerpt
from lendkern.values import customer_key

# A name becomes a folder, so it holds no separator and cannot start with a dot.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
ID_PATTERN = r"^[^\x00-\x1f]+$"

VersionNumber = Annotated[int, Field(ge=1, le=2**31 - 1)]
Label = Annotated[str, StringConstraints(min_length=1, max_length=256, pattern=ID_PATTERN)]
Person = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256, pattern=ID_PATTERN)
]
Sentence = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00]+$"),
]


def _as_id(value: Any) -> Any:
    return customer_key(value) if type(value) in (str, int, float) else value


# Loan systems send ids as text or as numbers; 17 and "17" are one id.
ExternalId = Annotated[Label, BeforeValidator(_as_id, json_schema_input_type=Label | int)]


def check_model_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInputError(
            "invalid_model_name",
            f"{excerpt(name)!r} cannot name a model: use up to 64 letters, digits, '_', '-' "
            "and '.', starting with a letter or a digit.",
        )
