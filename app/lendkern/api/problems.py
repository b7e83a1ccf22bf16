"""Errors as RFC 9457 problem documents."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from lendkern.errors import InvalidInput, LendkernError, excerpt, validation_fault
from lendkern.services.problem import Problem

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class ProblemDocument(Problem):
    type: str = Field(examples=["about:blank"])
    title: str


def problem_response(error: LendkernError, status: int | None = None) -> Response:
    status = status or error.status
    heading = {"type": "about:blank", "title": HTTPStatus(status).phrase}
    body = to_json(heading | error.as_dict() | {"status": status})
    return Response(body, status, _HEADERS.get(status), MEDIA_TYPE)


def invalid_request(error: RequestValidationError) -> InvalidInput:
    """FastAPI's own 422 would echo the input."""
    faults = [validation_fault(e["loc"][1:], e["msg"]) for e in error.errors()]
    return InvalidInput.of("invalid_request", faults)


def install(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{request.method} {excerpt(request.scope['path'])}: {error.detail}."
        response = problem_response(LendkernError(code, detail), error.status_code)
        response.headers.update(error.headers or {})
        return response
