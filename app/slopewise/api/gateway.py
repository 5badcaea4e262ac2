"""The one layer that every request passes: access, size, errors, request id, log and metrics.

It is plain ASGI, so that it can refuse a request before reading its body, and costs little.
"""

import asyncio
import re
from random import getrandbits
from time import perf_counter

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slopewise.api.access import RawHeaders, check_access
from slopewise.api.bodies import HEADERS, JSON, bare_type, json_limit, upload_limit
from slopewise.api.connections import HAS_ARRIVED
from slopewise.api.isolation import client_messages
from slopewise.api.metrics import ServiceMetrics
from slopewise.api.problems import MalformedError, SilentClientError, error_response
from slopewise.errors import UnavailableError
from slopewise.logs import request_id, request_logger
from slopewise.settings import Settings

log = structlog.get_logger()

_REQUEST_ID = re.compile(rb"[\w.:-]{1,100}")
_PREFIX = re.compile(rb"(/[\w.~%-]+)+")
_ORIGIN = re.compile(rb"^https?://[^/]*")
_PROBES = frozenset({"/health", "/ready", "/metrics"})


class Gateway:
    def __init__(self, app: ASGIApp, settings: Settings, metrics: ServiceMetrics) -> None:
        self.app = app
        self.settings = settings
        self.metrics = metrics
        self._upload_limit, self._json_limit = upload_limit(settings), json_limit(settings)
        self._log_request = request_logger(settings.log_level)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = perf_counter()
        headers = scope[HEADERS] = dict(scope["headers"])
        reply = _Reply(send, _request_id(headers), proxy_prefix(headers))
        client_messages.set(receive)
        request_id.set(reply.request_id.decode())
        try:
            check_access(scope, headers, self.settings)
            await self.app(scope, self._guarded(scope, headers, receive), reply.send)
        except ClientDisconnect:
            error = MalformedError("incomplete_request", "The request broke off. Send it again.")
            await reply.fail(error, scope, receive)
        except Exception as error:
            await reply.fail(error, scope, receive)
        finally:
            self._record(scope, reply.status, perf_counter() - started)

    def _guarded(self, scope: Scope, headers: RawHeaders, receive: Receive) -> Receive:
        """The body, within the limits on its size and on the pauses in it."""
        limit, announced = self._upload_limit, int(headers.get(b"content-length", 0))
        if bare_type(headers.get(b"content-type", b"")) == JSON:
            limit = limit if limit.most <= self._json_limit.most else self._json_limit
        if announced and HAS_ARRIVED in scope:
            limit.check(announced)
            return receive
        return limit.guard(_timing_out(receive, self.settings.read_timeout_seconds), announced)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method, path = scope["method"], scope["path"]
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.observe_request(method, route, status, seconds)
        # Neither headers nor the query are logged: they are where a key could be.
        level = "debug" if status == 200 and path in _PROBES else "info"
        fields = {"method": method, "path": path, "status": status, "seconds": round(seconds, 6)}
        self._log_request(level, fields)


class _Reply:
    """Sends a response on its way, noting its status and adding the headers that all carry."""

    def __init__(self, send: Send, request_id: bytes, prefix: bytes) -> None:
        self._send = send
        self._prefix = prefix
        self.request_id = request_id
        self.status = 0

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, headers = message["status"], message.get("headers", ())
            if self._prefix or self.status != 200:
                headers = map(self._as_the_client_sees_it, headers)
            message["headers"] = [
                *headers,
                (b"x-request-id", self.request_id),
                (b"x-content-type-options", b"nosniff"),
            ]
        await self._send(message)

    def _as_the_client_sees_it(self, header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
        """With no scheme or host, a location is right behind any proxy."""
        name, value = header
        return (name, self._prefix + _ORIGIN.sub(b"", value)) if name == b"location" else header

    async def fail(self, error: Exception, scope: Scope, receive: Receive) -> None:
        if self.status:
            # Too late for a problem document. A broken connection tells the client it is cut short.
            raise error
        response = error_response(error)
        if isinstance(error, UnavailableError):
            log.warning("request refused", code=error.code, detail=error.detail)
        elif response.status_code >= 500:
            log.error("request failed", exc_info=error)
        await response(scope, receive, self.send)


def proxy_prefix(headers: RawHeaders) -> bytes:
    """The path that a proxy serves this under. It changes only the links in this one answer."""
    prefix = headers.get(b"x-forwarded-prefix", b"").rstrip(b"/")
    return prefix if prefix and _PREFIX.fullmatch(prefix) else b""


def _timing_out(receive: Receive, seconds: float) -> Receive:
    """Give up on a body that stops coming. After its end, a client may be silent for ever."""
    has_more = True

    async def timed() -> Message:
        nonlocal has_more
        try:
            async with asyncio.timeout(seconds if has_more else None):
                message = await receive()
        except TimeoutError:
            raise SilentClientError(
                "request_timeout",
                f"No more of the request came for {seconds:g} seconds. Send it again, or raise "
                "SLOPEWISE_READ_TIMEOUT_SECONDS.",
            ) from None
        has_more = message.get("more_body", False)
        return message

    return timed


def _request_id(headers: RawHeaders) -> bytes:
    offered = headers.get(b"x-request-id")
    return offered if offered and _REQUEST_ID.fullmatch(offered) else b"%016x" % getrandbits(64)
