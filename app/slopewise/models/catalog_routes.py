"""Listing, reading, deleting, exporting and importing models."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from slopewise.api.bodies import within_json_limit
from slopewise.api.context import Context, ContextDep
from slopewise.api.isolation import LARGEST_JSON_IN_THE_API
from slopewise.api.names import ModelName, slug
from slopewise.api.openapi import request_body
from slopewise.api.paging import Page, PagingDep
from slopewise.api.routing import api_router
from slopewise.api.uploads import spooled
from slopewise.documents import Document, Name
from slopewise.errors import NotFoundError
from slopewise.exports.report import Provenance
from slopewise.models import cache, exporting, importing, views
from slopewise.models.params import Ref, ViewerDep
from slopewise.models.schemas import ExportedModel, ExportQuery, ModelDetail, ModelSummary
from slopewise.models.thresholds import with_threshold
from slopewise.models.viewing import Viewer
from slopewise.store import datasets, models

router = api_router("Models")

_TEXT = {kind: {"schema": {"type": "string"}} for kind in ("text/plain", "text/csv", "text/html")}
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.get("/models", summary="List models")
def list_models(
    context: ContextDep,
    paging: PagingDep,
    name: Annotated[Name | None, Query(description="Only the versions of this name.")] = None,
) -> Page[ModelSummary]:
    """Every version of every model, newest first, without weights or confusion matrices."""
    page = models.page(context.store, paging.limit, paging.cursor, name)
    items = [views.summary(record) for record in page.items]
    return Page[ModelSummary](items=items, next_cursor=page.next_cursor)


@router.get("/models/{ref}", summary="Read a model", response_model=ModelDetail)
async def get_model(viewer: ViewerDep) -> Response:
    """A model's weights in original units, its recipe, its metrics and its findings."""
    return await _detail(viewer)


async def _detail(viewer: Viewer) -> Response:
    spec = await run_in_threadpool(models.spec, viewer.context.store, viewer.record.id)
    return await viewer.json(views.detail, viewer.record, spec)


@router.delete("/models/{ref}", status_code=204, summary="Delete a model")
def delete_model(
    context: ContextDep,
    ref: Ref,
    force: Annotated[bool, Query(description="Delete the aliases that point to it too.")] = False,
) -> None:
    """Delete one version and its traffic. It is a 409 while an alias points to it."""
    cache.delete(context, cache.resolve(context, ref), force=force)


@router.get(
    "/models/{ref}/export",
    summary="Export a model",
    response_model=ExportedModel,
    responses={200: {"content": _TEXT | _BINARY}},
)
async def export_model(viewer: ViewerDep, query: Annotated[ExportQuery, Query()]) -> Response:
    """The whole model, recipe included, to run somewhere else.

    - `json` goes back in at `POST /v1/models`, here or in another Slopewise.
    - `sql` is one `SELECT` that gives `prediction` and, for two classes, `probability`.
    - `python` is a module with a `predict(row)` that needs only the standard library.
    - `onnx` is a graph in float64, with an input for each column that the model uses.
    - `table` is CSV with the model's lines: a rating table or, with `pdo`, a scorecard.
    - `report` is one HTML file to read, print and sign. It needs no network.
    """
    record = viewer.record
    stem = f"{slug(record.name) or 'model'}_v{record.version}".replace("-", "_")
    suffix, media_type = exporting.FORMATS[query.format]
    filename = f"{stem}.{suffix}"
    spec = await run_in_threadpool(models.spec, viewer.context.store, record.id)
    provenance = await run_in_threadpool(_provenance, viewer) if query.format == "report" else None
    return Response(
        await viewer.call(exporting.export, record.name, spec, query, provenance),
        media_type=media_type,
        headers={"Content-Disposition": f"inline; filename*=UTF-8''{quote(filename)}"},
    )


def _provenance(viewer: Viewer) -> Provenance:
    record, dataset = viewer.record, None
    with suppress(NotFoundError):  # The model was imported, or its dataset has been deleted.
        dataset = datasets.get(viewer.context.store, record.dataset_id or "").name
    return Provenance(record.name, record.version, record.id, record.created_at, dataset)


@router.post(
    "/models",
    status_code=201,
    summary="Import a model",
    response_model=ModelDetail,
    openapi_extra=request_body(ExportedModel),
)
async def import_model(
    context: ContextDep,
    request: Request,
    name: Annotated[ModelName | None, Query(description="Overrides the export's name.")] = None,
) -> Response:
    """Take in a JSON export, as the next version of its name."""
    async with spooled(within_json_limit(request), context.scorers) as upload:
        check = partial(importing.checked, upload.path, context.settings, name)
        is_heavy = upload.path.stat().st_size > LARGEST_JSON_IN_THE_API
        found = await context.scorers.call(check, is_heavy=is_heavy)
    return await _created(context, found)


class NewVersion(Document):
    threshold: float = Field(ge=0, le=1, examples=[0.3])
    """The positive class is predicted from this probability up."""


@router.post(
    "/models/{ref}/versions",
    status_code=201,
    summary="Change a threshold, as a new version",
    response_model=ModelDetail,
)
async def add_version(context: ContextDep, viewer: ViewerDep, body: NewVersion) -> Response:
    """The same weights with another threshold, as the next version of the name.

    Accuracy, precision, recall, F1 and the confusion matrix are null in it. An evaluation has them.
    """
    record = viewer.record
    found = await viewer.call(with_threshold, record.name, body.threshold)
    if spec := await run_in_threadpool(models.spec, context.store, record.id):
        found = found._replace(spec=spec | {"threshold": body.threshold})
    rows = await run_in_threadpool(models.training_rows, context.store, record.id)
    origin = {"dataset_id": record.dataset_id, "candidate": record.candidate, "training_rows": rows}
    return await _created(context, found, **origin)


async def _created(context: Context, found: importing.Import, **origin: Any) -> Response:
    record = await run_in_threadpool(models.add, context.store, **found._asdict(), **origin)
    response = await _detail(Viewer(context, record, found.document))
    response.status_code, response.headers["Location"] = 201, f"/v1/models/{record.id}"
    return response
