"""Request bodies that are files, written to disk as they arrive."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.bodies import JSON, json_limit, media_type, parse_json, peek
from slopewise.api.context import context_of
from slopewise.api.isolation import LARGEST_FOR_A_THREAD, Lane
from slopewise.api.multipart import FormReader
from slopewise.errors import InvalidInputError
from slopewise.settings import MIB, Settings

_FIRST_BYTES = 1 << 16
_CURLS_TYPE = "application/x-www-form-urlencoded"
_UNTYPED = ("", _CURLS_TYPE, "text/plain")
_LIST_OF_ROWS = re.compile(rb'"rows"\s*:\s*\[')
_REQUEST_FIELDS = {"rows", "from", "dataset_id"}


@dataclass(frozen=True)
class Upload:
    path: Path
    """Alone in a folder that is removed afterwards, so other files may be made beside it."""
    media_type: str
    filename: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    """The other parts of a multipart form."""

    @property
    def opening(self) -> bytes:
        """The first byte that is not white space."""
        with self.path.open("rb") as file:
            return _opening(file.read(1024))

    @property
    def may_be_request(self) -> bool:
        """Whether `json_request` has to parse it to know."""
        return may_be_request(self.media_type, self.opening)


def _opening(start: bytes) -> bytes:
    return start[:1024].removeprefix(BOM_UTF8).lstrip()[:1]


def may_be_request(kind: str, start: bytes) -> bool:
    return kind == JSON or (kind in _UNTYPED and _opening(start) == b"{")


@asynccontextmanager
async def spooled(request: Request, lane: Lane) -> AsyncIterator[Upload]:
    """The `file` of a multipart form, or else the whole body. `lane` is to read it."""
    context = context_of(request)
    # Until a client has sent something to write, it gets no file and takes no one's turn.
    whole, request = await peek(request, _FIRST_BYTES)
    is_streamed = "transfer-encoding" in request.headers
    if is_streamed or int(request.headers.get("content-length", 0)) > LARGEST_FOR_A_THREAD:
        await run_in_threadpool(lane.warm_up)
    async with AsyncExitStack() as stack:
        async with context.spooling if whole is None else nullcontext():
            scratch = contextmanager_in_threadpool(context.store.scratch.folder())
            upload = await _receive(request, await stack.enter_async_context(scratch) / "upload")
        if upload.media_type == _CURLS_TYPE:
            await run_in_threadpool(_check_line_ends, upload)
        yield upload


async def _receive(request: Request, path: Path) -> Upload:
    kind = media_type(request)
    if kind != "multipart/form-data":
        with path.open("wb") as file:
            await _pour(request, file.write)
        return Upload(path, kind)
    form = FormReader(request.headers["content-type"], path)
    await _pour(request, form.write)
    fields = form.finish()
    return Upload(path, kind, form.filename, fields)


async def _pour(request: Request, write: Callable[[bytes], object]) -> None:
    """A disk can stall, so writing is done in a thread, a megabyte at a time."""
    pending: list[bytes] = []
    size = 0
    async for chunk in request.stream():
        pending.append(chunk)
        size += len(chunk)
        if size >= MIB:
            await run_in_threadpool(write, b"".join(pending))
            pending, size = [], 0
    await run_in_threadpool(write, b"".join(pending))


def _check_line_ends(upload: Upload) -> None:
    """`curl -d @table.csv` strips them, which would make the table one very long row."""
    with upload.path.open("rb") as file:
        start = file.read(4 * MIB)
    if upload.opening not in b"[{" and not re.search(rb"[\r\n\0]", start):
        raise InvalidInputError(
            "no_line_ends",
            "The body is neither JSON nor a table with line ends. If it came from `curl -d @file`, "
            "which strips them, use `--data-binary @file` or `-F file=@file`.",
        )


def json_request(upload: Upload, settings: Settings) -> Any:
    """The body as a JSON request, or None if it is a table. `curl -d` names no type for either."""
    size = upload.path.stat().st_size
    if upload.media_type == JSON:
        json_limit(settings).check(size)
    elif not upload.may_be_request:
        return None
    if size > settings.max_json_bytes:
        return None
    return request_in(upload.path.read_bytes(), upload.media_type, settings)


def request_in(text: bytes, kind: str, settings: Settings) -> Any:
    """The same, of a body for which `may_be_request` holds."""
    if kind == JSON:
        return parse_json(text, settings) or {}
    try:
        body = parse_json(text, settings)
    except InvalidInputError:
        if _LIST_OF_ROWS.search(text):
            raise
        return None  # JSON Lines start the same way; the table reader says what is wrong, if any.
    return body if body.keys() & _REQUEST_FIELDS else None
