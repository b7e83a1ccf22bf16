"""Entity tags, by which a writer says what it last saw."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

from lendkern.errors import InvalidInputError, PreconditionFailedError

ETag = Annotated[str, Field(description="As in the header `ETag`. Send it back as `If-Match`.")]


def etag(*state: object) -> str:
    return f'"{hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()[:16]}"'


def require_match(if_match: str | None, current: str, what: str) -> None:
    """Under the writers' lock. `W/` is ignored, since proxies add it when they compress."""
    if if_match is None:
        return
    given = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if given.isdisjoint(("*", current.strip('"'))):
        detail = f"{what} has changed since you read it, so nothing was saved. Read it again first."
        raise PreconditionFailedError("precondition_failed", detail)


def key_reused() -> InvalidInputError:
    detail = "This Idempotency-Key was used for a different request."
    return InvalidInputError("idempotency_key_reused", detail)
