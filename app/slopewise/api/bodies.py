"""Request bodies within the limits on their size, and JSON within those on its nesting."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson
from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from slopewise.api.context import context_of
from slopewise.documents import nesting_depth
from slopewise.errors import InvalidInputError, TooLargeError
from slopewise.settings import MIB, Settings

JSON = "application/json"
HEADERS = "slopewise.headers"
"""Where in a request's scope the gateway leaves its headers, as a dict of bytes."""


@dataclass(frozen=True)
class SizeLimit:
    most: int
    subject: str
    remedy: str

    def check(self, size: int) -> None:
        if size > self.most:
            detail = (
                f"{self.subject} is larger than the limit of {self.most:,} bytes. {self.remedy}"
            )
            raise TooLargeError("body_too_large", detail)

    def guard(self, receive: Receive, announced: int) -> Receive:
        """Refuse a body that announces too many bytes, or turns out to hold too many."""
        self.check(announced)
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self.check(received)
            return message

        return counting


# Such a body is parsed on the event loop.
_SPEC_LIMIT = SizeLimit(8 * MIB, "This request", "It takes settings, and no rows.")


def upload_limit(settings: Settings) -> SizeLimit:
    remedy = "Compress the file with gzip, or raise SLOPEWISE_MAX_UPLOAD_BYTES."
    return SizeLimit(settings.max_upload_bytes, "The request", remedy)


def json_limit(settings: Settings) -> SizeLimit:
    remedy = "Send the rows as a file, or raise SLOPEWISE_MAX_JSON_BYTES."
    return SizeLimit(settings.max_json_bytes, "The JSON body", remedy)


def announced_size(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


def within_json_limit(request: Request) -> Request:
    limit = json_limit(context_of(request).settings)
    return Request(request.scope, limit.guard(request.receive, announced_size(request)))


def media_type(request: Request) -> str:
    return bare_type(request.scope[HEADERS].get(b"content-type", b""))


@lru_cache(maxsize=16)
def bare_type(content_type: bytes) -> str:
    return content_type.decode("latin-1").partition(";")[0].strip().lower()


async def peek(request: Request, most: int) -> tuple[bytes | None, Request]:
    """The body if it has at most so many bytes, and the request with its body still unread."""
    parts, size, has_more = [], 0, True
    while has_more and size <= most:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        parts.append(part := message.get("body", b""))
        size, has_more = size + len(part), message.get("more_body", False)
    start = b"".join(parts)
    unread: list[Message] = [{"type": "http.request", "body": start, "more_body": has_more}]

    async def replay() -> Message:
        return unread.pop() if unread else await request.receive()

    return start if size <= most else None, Request(request.scope, replay)


async def read_json(request: Request) -> Any:
    """A body that holds no table, whatever type it claims: `curl -d` calls everything a form."""
    receive = _SPEC_LIMIT.guard(within_json_limit(request).receive, announced_size(request))
    return parse_json(await Request(request.scope, receive).body(), context_of(request).settings)


def parse_json(text: bytes | bytearray, settings: Settings, what: str = "The body") -> Any:
    """orjson refuses NaN, Infinity and half a surrogate pair, so none gets any further."""
    if not text:
        raise InvalidInputError("invalid_json", f"{what} is empty. Send a JSON object.")
    try:
        body = orjson.loads(memoryview(text)[len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0 :])
    except orjson.JSONDecodeError as error:
        # orjson has a limit of its own, far deeper than ours.
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep(settings, what) from None
        raise InvalidInputError("invalid_json", _describe(error, what)) from None
    # Counting brackets is far quicker than walking the values, and few cannot nest deeply.
    brackets = text.count(b"[") + text.count(b"{")
    if brackets > settings.max_json_depth and nesting_depth([body]) > settings.max_json_depth:
        raise _too_deep(settings, what)
    return body


def _too_deep(settings: Settings, what: str) -> InvalidInputError:
    return InvalidInputError(
        "json_too_deep",
        f"{what} is nested more than {settings.max_json_depth} levels deep. "
        "Flatten it, or raise SLOPEWISE_MAX_JSON_DEPTH.",
    )


def _describe(error: orjson.JSONDecodeError, what: str) -> str:
    found = error.doc[error.pos : error.pos + 20]
    is_non_finite = found.lstrip("-").startswith(("NaN", "Infinity"))
    remedy = "JSON has no NaN or Infinity: send null." if is_non_finite else "Correct it there."
    return (
        f"{what} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        f"{f', near {found!r}' if found else ''}. {remedy}"
    )
