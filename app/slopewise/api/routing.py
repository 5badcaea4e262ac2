"""Routers for /v1."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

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
