"""JSON from callers, read with bounds and refused in words that never echo it; and replies."""

from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from lendkern.errors import InvalidInput, Malformed, excerpt
from lendkern.settings import MIB, Limits

Parsed = TypeVar("Parsed", bound=BaseModel)


def parse_json(data: bytes, limits: Limits, what: str = "The body") -> Any:
    """NaN is accepted, and means "not supplied" as it does in a data frame."""
    try:
        value = from_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise Malformed("invalid_json", f"{what} is not JSON: {excerpt(error)}.") from error
    if data.count(b"{") + data.count(b"[") > limits.max_nesting:
        _check_nesting(value, limits.max_nesting, what)
    return value


def parse_batch(data: bytes, field: str, limits: Limits) -> Any:
    """A body with its rows under `field`. Too many are refused from as little as shows them."""
    for part in (16, 4) if len(data) > 8 * MIB else ():
        with suppress(ValueError):
            _check_rows(from_json(data[: len(data) // part], allow_partial=True), field, limits)
    value = parse_json(data, limits)
    _check_rows(value, field, limits)
    return value


def _check_rows(body: Any, field: str, limits: Limits) -> None:
    if isinstance(body, dict) and isinstance(body.get(field), list):
        limits.check_rows(len(body[field]))


def validated(shape: type[Parsed], value: Any, code: str = "invalid_request") -> Parsed:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise InvalidInput.from_validation(code, error) from error


def reply_from(shape: type[Parsed], row: object, **more: object) -> Parsed:
    """A reply whose fields are the row's of the same names, and `more`."""
    return shape.model_validate(vars(row) | more)


def _check_nesting(value: Any, limit: int, what: str) -> None:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for node in level
            for child in (
                node.values() if type(node) is dict else node if type(node) is list else ()
            )
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise Malformed("too_deep", f"{what} nests more than {limit} deep (LENDKERN_MAX_NESTING).")
