"""Routers for /v1, and a way around them for the busiest route."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from slopewise.api.bodies import read_json


def api_router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_CheckedJsonRoute)


class _CheckedJsonRoute(APIRoute):
    """A route whose typed body, if it has one, is read by `read_json` and so within the limits."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def read_then_handle(request: Request) -> Response:
            return await handle(_ParsedRequest(request, await read_json(request)))

        return handle if self.body_field is None else read_then_handle


class _ParsedRequest(Request):
    def __init__(self, request: Request, parsed: Any) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._parsed = parsed

    async def body(self) -> bytes:
        # FastAPI asks only whether there is a body, before it calls `json`.
        return b"{}"

    async def json(self) -> Any:
        return self._parsed


class Shortcut:
    """Serves one route ahead of the application, whose layers are slow beside a prediction.

    The route's endpoint is handed the request alone, and must return a Response.
    """

    def __init__(self, app: ASGIApp, route: BaseRoute) -> None:
        assert isinstance(route, APIRoute)
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._route
        if scope.get("method") in (route.methods or ()) and (
            found := route.path_regex.match(scope["path"])
        ):
            scope["route"], scope["path_params"] = route, found.groupdict()
            response = await route.endpoint(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send)
