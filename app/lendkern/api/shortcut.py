"""Middleware that sends single scoring requests straight to their route, past FastAPI's router."""

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send


class DirectRouteMiddleware:
    """Serves one `direct` POST route, whose guard turns every error into a reply itself."""

    def __init__(self, app: ASGIApp, route: APIRoute) -> None:
        self._app, self._route, self._handler = app, route, route.get_route_handler()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            if match := self._route.path_regex.match(path):
                scope.update(route=self._route, path_params=match.groupdict())
                response = await self._handler(Request(scope, receive, send))
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)
