"""JSON request bodies, within the limits on their size and nesting."""

from codecs import BOM_UTF8
from typing import Any

import numpy as np
import orjson
from fastapi import Request

from slopewise.api.context import context_of
from slopewise.errors import InvalidInputError, TooLargeError
from slopewise.settings import Settings

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def is_json(request: Request) -> bool:
    return media_type(request) == "application/json"


async def read_json(request: Request) -> Any:
    """The body as JSON, whatever type it claims: `curl -d` calls everything a form."""
    settings = context_of(request).settings
    check_json_size(int(request.headers.get("content-length", 0)), settings)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_json_size(len(body), settings)
    return parse_json(body, settings)


def check_json_size(size: int, settings: Settings) -> None:
    if size > settings.max_json_bytes:
        raise TooLargeError(
            "body_too_large",
            f"The JSON body is larger than the limit of {settings.max_json_bytes:,} bytes. "
            "Send the rows as a file, or raise SLOPEWISE_MAX_JSON_BYTES.",
        )


def parse_json(text: bytes | bytearray, settings: Settings, what: str = "The body") -> Any:
    """orjson refuses NaN, Infinity and half a surrogate pair, so none gets any further."""
    if not text:
        raise InvalidInputError("invalid_json", f"{what} is empty. Send a JSON object.")
    if _nests_deeper(text, settings.max_json_depth):
        raise InvalidInputError(
            "json_too_deep",
            f"{what} is nested more than {settings.max_json_depth} levels deep. "
            "Flatten it, or raise SLOPEWISE_MAX_JSON_DEPTH.",
        )
    try:
        return orjson.loads(memoryview(text)[len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0 :])
    except orjson.JSONDecodeError as error:
        raise InvalidInputError("invalid_json", _describe(error, what)) from None


def _describe(error: orjson.JSONDecodeError, what: str) -> str:
    found = error.doc[error.pos : error.pos + 20]
    is_non_finite = found.lstrip("-").startswith(("NaN", "Infinity"))
    remedy = "JSON has no NaN or Infinity: send null." if is_non_finite else "Correct it there."
    return (
        f"{what} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        f"{f', near {found!r}' if found else ''}. {remedy}"
    )


def _nests_deeper(text: bytes | bytearray, limit: int) -> bool:
    """Measured on the brackets alone, which is much faster than walking the parsed rows."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = text.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    if len(structure) <= limit:
        return False
    marks = np.frombuffer(structure, np.uint8)
    in_string = np.logical_xor.accumulate(marks == ord('"'))
    opens = ((marks == ord("[")) | (marks == ord("{"))) & ~in_string
    closes = ((marks == ord("]")) | (marks == ord("}"))) & ~in_string
    return bool(np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32).max() > limit)
