"""Who may make a request: the holder of a key or, when there is none, this machine's own user."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address

from fastapi import Request
from pydantic import SecretStr
from starlette.types import Scope

from slopewise.api.problems import ForbiddenError, UnauthorizedError
from slopewise.settings import Settings

RawHeaders = Mapping[bytes, bytes]

_READS = frozenset({"GET", "HEAD"})
_OPEN_PATHS = re.compile(r"/|/health|/openapi\.json|/docs(/.*)?|/static/.*")
_PREDICT_PATH = re.compile(r"/v1/models/[^/]+/predict")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:]+))(?::\d*)?")
_PROXY_HEADERS = frozenset(
    b"forwarded via x-real-ip x-forwarded-for x-forwarded-host x-forwarded-port x-forwarded-prefix "
    b"x-forwarded-proto x-forwarded-server".split()
)
_PREDICT_ONLY = "slopewise.predict_only"


def check_access(scope: Scope, headers: RawHeaders, settings: Settings) -> None:
    """Raise unless the request may go on. Nothing of its body has been read yet."""
    if not settings.has_keys:
        _check_not_forwarded(scope["http_version"], headers)
        _check_local(scope["method"], headers)
    elif not (scope["method"] in _READS and _OPEN_PATHS.fullmatch(scope["path"])):
        _check_key(scope, headers, settings)


def may_only_predict(request: Request) -> bool:
    return _PREDICT_ONLY in request.scope


def allows(request: Request, settings: Settings, method: str, path: str) -> bool:
    """Whether the key of this request would be let through on another one."""
    if not settings.has_keys:
        return True
    try:
        _check_key({"method": method, "path": path}, dict(request.scope["headers"]), settings)
    except ForbiddenError:
        return False
    return True


def forbidden_to_predict_key() -> ForbiddenError:
    return ForbiddenError(
        "predict_only_key",
        "This key may only ask for predictions on rows that it sends. Use the full API key.",
    )


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_key(scope: Scope, headers: RawHeaders, settings: Settings) -> None:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        # For when a proxy's own password takes up the other header.
        key = headers.get(b"x-api-key", b"")
    if scheme.lower() != b"bearer" and not key:
        raise UnauthorizedError(
            "missing_key", "This service needs a key. Send it as `Authorization: Bearer KEY`."
        )
    if _matches(key, settings.api_key):
        return
    # One text may be set as several of the lesser keys, and then has the rights of each.
    method, path, refusal = scope["method"], scope["path"], None
    if _matches(key, settings.metrics_key):
        if method in _READS and path == "/metrics":
            return
        refusal = ForbiddenError(
            "metrics_only_key", "This key may only read /metrics. Use the full API key."
        )
    if _matches(key, settings.read_key):
        if method in _READS:
            return
        refusal = ForbiddenError("read_only_key", "This key may only read. Use the full API key.")
    if _matches(key, settings.predict_key):
        if method == "POST" and _PREDICT_PATH.fullmatch(path):
            scope[_PREDICT_ONLY] = True
            return
        refusal = forbidden_to_predict_key()
    raise refusal or UnauthorizedError(
        "wrong_key", "That is not this service's key. Check it against SLOPEWISE_API_KEY."
    )


def _matches(offered: bytes, key: SecretStr | None) -> bool:
    return key is not None and compare_digest(offered.strip(), key.get_secret_value().encode())


def _check_not_forwarded(http_version: str, headers: RawHeaders) -> None:
    """A proxy on this machine makes everyone's requests come from loopback.

    By default nginx adds no header of its own. It speaks HTTP/1.0 and asks for the connection to
    be closed, which that version's other clients take for granted.
    """
    is_nginx = http_version == "1.0" and headers.get(b"connection", b"").lower() == b"close"
    if is_nginx or not _PROXY_HEADERS.isdisjoint(headers):
        raise ForbiddenError(
            "forwarded_request",
            "With no key set, this service does not answer requests that came through a proxy. "
            "Set SLOPEWISE_API_KEY, or call it directly.",
        )


def _check_local(method: str, headers: RawHeaders) -> None:
    """Keep out other sites' pages, which a browser on this machine would let reach loopback."""
    host = headers.get(b"host", b"").decode("latin-1")
    if not _names_loopback(host):
        raise ForbiddenError(
            "foreign_host",
            f"With no key set, this service answers only as localhost, not as {host!r}. "
            "Use http://127.0.0.1, or set SLOPEWISE_API_KEY.",
        )
    if method in _READS or b"origin" not in headers:
        return
    origin = headers[b"origin"].decode("latin-1")
    if origin.partition("://")[2].lower() != host.lower():
        raise ForbiddenError(
            "foreign_origin",
            f"With no key set, a page from {origin!r} may not write to this service. "
            "Call it from its own pages or from a program, or set SLOPEWISE_API_KEY.",
        )


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    match = _HOST_AND_PORT.fullmatch(host_header)
    return match is not None and is_loopback(match["address"] or match["name"])
