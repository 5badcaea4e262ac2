"""From an upload on disk to a stored dataset."""

import asyncio
import re
from hashlib import file_digest
from typing import Any

from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.context import Context
from slopewise.api.idempotency import idempotency
from slopewise.api.names import LONGEST_LINE
from slopewise.api.uploads import Upload
from slopewise.datasets.joining import join_into
from slopewise.datasets.requests import dataset_request, may_be_dataset_request
from slopewise.datasets.schemas import DatasetRequest, Reading
from slopewise.errors import InvalidInputError
from slopewise.store import datasets, models
from slopewise.store.disk import sync
from slopewise.store.documents import parse_in_turns
from slopewise.store.handle import Store
from slopewise.store.idempotency import Idempotency
from slopewise.tables.ingest import Like, ingest_as_json
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.schema import Schema


async def create(
    context: Context, upload: Upload, reading: Reading, key: str | None
) -> datasets.Dataset:
    store, settings = context.store, context.settings
    retry = await run_in_threadpool(_retry, key, upload, reading) if key else None
    if retry and (earlier := await run_in_threadpool(datasets.recall, store, retry)):
        return earlier
    request = None
    if may_be_dataset_request(upload):
        request = await context.readers.run(upload.path, dataset_request, upload, settings)
    async with contextmanager_in_threadpool(datasets.draft(store)) as draft:
        defaults = await run_in_threadpool(_place_original, store, upload, request, draft)
        name, options = _overlay(defaults, reading, request or Reading())
        like = (request and request.like) or reading.like
        force = reading.force or bool(request and request.force)
        if request and isinstance(request.source, list):
            if like or options != ReadOptions(types=options.types):
                raise _not_for_joining()
            info = await join_into(context, draft, request.source, options.types, force)
            stored = await run_in_threadpool(info.model_dump, mode="json")
        else:
            model = await run_in_threadpool(_like, store, like, options, force) if like else None
            stored = await _read(context, draft, options, model)
        if request and request.source:
            stored |= await run_in_threadpool(_lineage, store, request.source, reading, request)
        return await run_in_threadpool(datasets.add, store, draft, name, stored, retry)


async def _read(
    context: Context, draft: datasets.Draft, options: ReadOptions, like: Like | None
) -> dict[str, Any]:
    arguments = draft.original, draft.parquet, options, ReadLimits.of(context.settings), like
    # The disk can take in the original while the processors read it.
    syncing = asyncio.ensure_future(run_in_threadpool(sync, draft.original))
    try:
        return await context.readers.run(draft.original, ingest_as_json, *arguments)
    finally:
        await syncing


def _lineage(store: Store, source: str | list[str], *readings: Reading) -> dict[str, Any]:
    """What tells a new dataset from its sources. It is copied, so it outlasts their deletion."""
    uploads, earlier = list[dict[str, str]](), list[Reading]()
    for dataset_id in [source] if isinstance(source, str) else source:
        dataset = datasets.get(store, dataset_id)
        summary = datasets.summary(dataset.info)
        uploads += summary["made_from"] or [{"id": dataset.id, "name": dataset.name}]
        earlier.append(Reading(options=summary["corrections"]))
    _, corrections = _overlay(*earlier, *readings)
    return {"made_from": uploads, "corrections": corrections.model_dump(mode="json")}


def _not_for_joining() -> InvalidInputError:
    return InvalidInputError(
        "invalid_request",
        "Joined datasets keep the way that each was read, so only `options.types` applies. "
        "To change anything else, first read that dataset again with `from` and its id.",
    )


def _like(store: Store, ref: str, options: ReadOptions, force: bool) -> Like:
    document = parse_in_turns(models.document(store, models.resolve(store, ref)))
    schema = Schema.model_validate(document["schema"])
    for rule in schema.columns:
        if options.types.get(rule.name, rule.type) != rule.type:
            detail = f"`like` makes {rule.name!r} a {rule.type}, and `options.types` does not."
            raise InvalidInputError("invalid_request", f"{detail} Leave one of them out.")
    inputs = document["model"]["inputs"]
    return Like(schema, tuple(column["name"] for column in inputs if column["used"]), force)


def _retry(key: str, upload: Upload, reading: Reading) -> Idempotency | None:
    """A form's boundary is left out: most clients draw a new one each time."""
    with upload.path.open("rb") as file:
        content = file_digest(file, "sha256").hexdigest()
    return idempotency(key, content, reading.model_dump(mode="json"))


def _place_original(
    store: Store, upload: Upload, request: DatasetRequest | None, draft: datasets.Draft
) -> Reading:
    """Give the draft its bytes, and return the name and options that come with them."""
    if request is None or request.source is None:
        upload.path.rename(draft.original)
        return Reading(name=_name_of_file(upload.filename or ""))
    if isinstance(request.source, list):  # Joining writes the bytes.
        return Reading(name=datasets.get(store, request.source[0]).name)
    source = datasets.get(store, request.source)
    datasets.copy_original(store, source.id, draft.original)
    return Reading(name=source.name, options=source.info.get("options"))


def _name_of_file(filename: str) -> str | None:
    """Only ever a label: files are stored under ids."""
    last_part = re.split(r"[/\\]", filename)[-1]
    return "".join(c if c.isprintable() else " " for c in last_part).strip()[:LONGEST_LINE] or None


def _overlay(*readings: Reading) -> tuple[str, ReadOptions]:
    """The later wins, option by option and, among `types`, column by column."""
    name, options = "table", ReadOptions()
    for reading in readings:
        name = (reading.name or "").strip() or name
        if later := reading.options:
            changes = later.model_dump(exclude_unset=True)
            types = {column: kind for column, kind in (options.types | later.types).items() if kind}
            options = options.model_copy(update=changes | {"types": types})
    return name, options
