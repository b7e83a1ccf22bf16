"""The console: static files that call the public API from the browser."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.responses import JSONResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{way} 'none'" for way in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    "require-trusted-types-for 'script'",  # the browser refuses to parse any string as HTML
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # an upgrade must not leave old modules beside new ones
}


class _Files(StaticFiles):
    def __init__(self, has_provider: bool) -> None:
        super().__init__(directory=Path(__file__).with_name("static"))
        self._setup = {"provider": has_provider}

    async def get_response(self, path: str, scope: Scope) -> Response:
        if path == "setup.json":  # what the sign-in page needs before it has a key
            return JSONResponse(self._setup, headers=_HEADERS)
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def mount_console(app: FastAPI, has_provider: bool) -> None:
    # Windows' registry may call scripts plain text, which browsers refuse as modules.
    mimetypes.add_type("text/javascript", ".js")
    files = _Files(has_provider)

    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    app.add_route("/", page, include_in_schema=False)
    app.mount("/console", files)
