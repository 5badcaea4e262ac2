"""Request bodies that are files, written to disk as they arrive."""

import re
import shutil
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from slopewise.api.bodies import is_json, media_type, parse_json, read_json
from slopewise.api.context import context_of
from slopewise.api.multipart import FormReader
from slopewise.errors import InvalidInputError
from slopewise.settings import MIB, Settings

_UNTYPED = ("", "application/x-www-form-urlencoded", "text/plain")
_REQUEST_FIELDS = {"rows", "from", "dataset_id"}


@dataclass(frozen=True)
class Upload:
    path: Path
    """Alone in a folder that is removed afterwards, so other files may be made beside it."""
    media_type: str
    filename: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    """The other parts of a multipart form."""


@asynccontextmanager
async def spooled(request: Request) -> AsyncIterator[Upload]:
    """The `file` of a multipart form, or else the whole body."""
    scratch = context_of(request).settings.data_dir / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(dir=scratch))
    try:
        yield await _receive(request, folder / "upload")
    finally:
        await run_in_threadpool(shutil.rmtree, folder, ignore_errors=True)


async def _receive(request: Request, path: Path) -> Upload:
    kind = media_type(request)
    with path.open("wb") as file:
        if kind != "multipart/form-data":
            await _pour(request, file.write)
            return Upload(path, kind)
        form = FormReader(request.headers["content-type"], file)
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


def untyped_json(upload: Upload, settings: Settings) -> dict[str, Any] | None:
    """The JSON request in a body that names no real type, as `curl -d` sends it, if it is one."""
    if upload.media_type not in _UNTYPED or upload.path.stat().st_size > settings.max_json_bytes:
        return None
    with upload.path.open("rb") as file:
        if not re.match(rb"\s*\{", file.read(1024)):
            return None
    try:
        body: dict[str, Any] = parse_json(upload.path.read_bytes(), settings)
    except InvalidInputError:
        return None  # JSON Lines start the same way; the table reader says what is wrong, if any.
    return body if body.keys() & _REQUEST_FIELDS else None


async def _json_or_file(request: Request) -> AsyncIterator[Any]:
    if is_json(request):
        yield await read_json(request)
        return
    async with spooled(request) as upload:
        yield await run_in_threadpool(untyped_json, upload, context_of(request).settings) or upload


# Parsed JSON, or an Upload whose file lasts until the response has been sent.
JsonOrFile = Annotated[Any, Depends(_json_or_file)]
