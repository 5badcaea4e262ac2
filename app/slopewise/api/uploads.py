"""Request bodies that are files, written to disk as they arrive."""

import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.bodies import JSON, json_limit, media_type, parse_json
from slopewise.api.context import context_of
from slopewise.api.isolation import LARGEST_FOR_A_THREAD
from slopewise.api.multipart import FormReader
from slopewise.errors import InvalidInputError
from slopewise.settings import MIB, Settings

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
            return file.read(1024).removeprefix(BOM_UTF8).lstrip()[:1]

    @property
    def may_be_request(self) -> bool:
        """Whether `json_request` has to parse it to know."""
        return self.media_type == JSON or (self.media_type in _UNTYPED and self.opening == b"{")


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[Upload]:
    """The `file` of a multipart form, or else the whole body."""
    context = context_of(request)
    is_streamed = "transfer-encoding" in request.headers
    if is_streamed or int(request.headers.get("content-length", 0)) > LARGEST_FOR_A_THREAD:
        await run_in_threadpool(context.readers.warm_up)
    async with contextmanager_in_threadpool(context.store.scratch.folder()) as folder:
        upload = await _receive(request, folder / "upload")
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
        return parse_json(upload.path.read_bytes(), settings) or {}
    if not upload.may_be_request or size > settings.max_json_bytes:
        return None
    text = upload.path.read_bytes()
    try:
        body = parse_json(text, settings)
    except InvalidInputError:
        if _LIST_OF_ROWS.search(text):
            raise
        return None  # JSON Lines start the same way; the table reader says what is wrong, if any.
    return body if body.keys() & _REQUEST_FIELDS else None
