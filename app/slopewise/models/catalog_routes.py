"""Listing, reading, deleting, exporting and importing models."""

from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from slopewise.api.bodies import read_json
from slopewise.api.context import Context, ContextDep
from slopewise.api.names import ModelName, slug
from slopewise.api.openapi import request_body
from slopewise.api.paging import Page, PagingDep
from slopewise.api.routing import api_router
from slopewise.documents import Name
from slopewise.exports.python import to_python
from slopewise.exports.sql import to_sql
from slopewise.models import cache, importing, views
from slopewise.models.loaded import LoadedModel
from slopewise.models.params import ModelDep, Ref
from slopewise.models.schemas import ExportedModel, ExportQuery, ModelDetail, ModelSummary
from slopewise.store import models

router = api_router("Models")

_TEXT = {"text/plain": {"schema": {"type": "string"}}}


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


@router.get("/models/{ref}", summary="Read a model")
def get_model(context: ContextDep, loaded: ModelDep) -> ModelDetail:
    """A model's weights in original units, its recipe, its metrics and its findings."""
    return views.detail(models.get(context.store, loaded.id), loaded)


@router.delete("/models/{ref}", status_code=204, summary="Delete a model")
def delete_model(context: ContextDep, ref: Ref) -> None:
    """Delete one version, with the aliases that point to it. Its number is never used again."""
    cache.delete(context, cache.resolve(context.store, ref))


@router.get(
    "/models/{ref}/export",
    summary="Export a model",
    response_model=ExportedModel,
    responses={200: {"content": _TEXT}},
)
def export_model(
    context: ContextDep, loaded: ModelDep, query: Annotated[ExportQuery, Query()]
) -> Response:
    """The whole model, recipe included, to run somewhere else.

    - `json` goes back in at `POST /v1/models`, here or in another Slopewise.
    - `sql` is one `SELECT` that gives `prediction` and, for two classes, `probability`.
    - `python` is a module with a `predict(row)` that needs only the standard library.
    """
    record = models.get(context.store, loaded.id)
    stem = f"{slug(record.name) or 'model'}_v{record.version}".replace("-", "_")
    filename = f"{stem}.{'py' if query.format == 'python' else query.format}"
    return Response(
        _export(loaded, record.name, query),
        media_type="application/json" if query.format == "json" else "text/plain",
        headers={"Content-Disposition": f"inline; filename*=UTF-8''{quote(filename)}"},
    )


def _export(loaded: LoadedModel, name: str, query: ExportQuery) -> str:
    model, schema = loaded.model, loaded.schema
    if query.format == "json":
        return ExportedModel(name=name, model=model, table_schema=schema).model_dump_json()
    if query.format == "python":
        return to_python(model, schema)
    return to_sql(model, schema, **query.model_dump(exclude={"format"}, by_alias=False))


@router.post(
    "/models", status_code=201, summary="Import a model", openapi_extra=request_body(ExportedModel)
)
async def import_model(
    context: ContextDep,
    request: Request,
    response: Response,
    name: Annotated[ModelName | None, Query(description="Overrides the export's name.")] = None,
) -> ModelDetail:
    """Take in a JSON export, as the next version of its name."""
    detail = await run_in_threadpool(_import, context, await read_json(request), name)
    response.headers["Location"] = f"/v1/models/{detail.id}"
    return detail


def _import(context: Context, document: object, name: str | None) -> ModelDetail:
    record = importing.import_model(context.store, context.settings, document, name)
    return views.detail(record, cache.load(context, record.id))
