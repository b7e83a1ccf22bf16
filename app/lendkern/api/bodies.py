"""Request bodies, read no further than their limit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, cast

from fastapi import Request
from starlette.datastructures import FormData, MutableHeaders, UploadFile
from starlette.types import Message

from lendkern.errors import Fault, InvalidInput, TooLarge, excerpt
from lendkern.services.parsing import parse_json
from lendkern.settings import MIB, Limits


class BoundedRequest(Request):
    def __init__(self, request: Request, limits: Limits, limit_name: str) -> None:
        self._limits = limits
        limit: int = getattr(limits, limit_name)
        received = 0

        def check(size: int) -> None:
            if size > limit:
                detail = f"The body is over {limit:,} bytes (LENDKERN_{limit_name.upper()})."
                raise TooLarge("body_too_large", detail)

        async def receive() -> Message:
            nonlocal received
            message = await request.receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        check(int(request.headers.get("content-length", 0)))
        super().__init__(request.scope, receive)

    async def json(self) -> Any:
        if not hasattr(self, "_json"):
            self._json = parse_json(await self.body(), self._limits)
        return self._json

    async def prepare_json(self) -> None:
        """Parse before FastAPI can hide the cause of an error, whatever the declared type."""
        MutableHeaders(scope=self.scope)["content-type"] = "application/json"
        if await self.body():
            await self.json()


class Parts:
    """A multipart body's files and JSON texts."""

    def __init__(self, form: FormData, limits: Limits) -> None:
        self._form = form
        self._limits = limits

    @classmethod
    async def of(cls, request: Request, *names: str) -> "Parts":
        """Refuses parts other than `names`, since a misspelt one would be silently lost."""
        form = await request.form(max_files=len(names), max_fields=64, max_part_size=8 * MIB)
        expected = f"no such part; this route takes {', '.join(names)}"
        faults = [Fault(excerpt(name), expected) for name in form if name not in names]
        faults += [Fault(n, "was sent twice") for n in names if len(form.getlist(n)) > 1]
        if faults:
            raise InvalidInput.of("invalid_request", faults)
        return cls(form, request.state.service.settings)

    def optional_file(self, name: str) -> BinaryIO | None:
        part = self._form.get(name)
        if isinstance(part, UploadFile):
            return part.file if part.size or part.filename else None
        if part:
            fault = Fault(name, f"must be a file; with curl, write -F {name}=@PATH")
            raise InvalidInput.of("invalid_request", [fault])
        return None

    def file(self, name: str) -> BinaryIO:
        file = self.optional_file(name)
        if file is None:
            raise InvalidInput.of("invalid_request", [Fault(name, "a file is required")])
        return file

    async def json(self, name: str) -> Any:
        """A part's JSON, sent as text or as a file. A missing part is an empty object."""
        part = self._form.get(name)
        text = await part.read(8 * MIB) if isinstance(part, UploadFile) else (part or "").encode()
        return parse_json(text, self._limits, f"The part {name!r}") if text else {}


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[BinaryIO]:
    """The whole body as a file, on disk once it is large."""
    with SpooledTemporaryFile(MIB) as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.seek(0)
        yield cast(BinaryIO, file)
