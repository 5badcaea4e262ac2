from functools import partial
from typing import Annotated

import orjson
from fastapi import Query, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.bodies import JSON
from slopewise.api.context import ContextDep
from slopewise.api.idempotency import IdempotencyKey
from slopewise.api.openapi import request_body
from slopewise.api.paging import Page, PagingDep
from slopewise.api.routing import api_router
from slopewise.api.stored import reading
from slopewise.api.uploads import spooled
from slopewise.datasets import examples, service
from slopewise.datasets.requests import reading_from_text
from slopewise.datasets.schemas import Dataset, DatasetRequest, DatasetSummary, Rows
from slopewise.store import datasets
from slopewise.tables.parquet import ParquetTable

router = api_router("Datasets")

_MOST_CELLS_IN_A_PAGE = 1_000_000
_MOST_CELLS_IN_A_THREAD = 50_000
_NAME = "A label for the dataset."
_OPTIONS = 'Overrides for what would be detected, as JSON: `{"types": {"rank": "category"}}`.'
_LIKE = "A model whose training file this one is to be read like."
_FORCE = "With `like`: go on though one of the model's inputs looks renamed."


@router.post(
    "/datasets",
    status_code=201,
    response_model=Dataset,
    summary="Upload a table",
    openapi_extra=request_body(
        DatasetRequest,
        examples=examples.REQUESTS,
        file=True,
        fields={"name": _NAME, "options": _OPTIONS, "like": _LIKE, "force": _FORCE},
        csv_example=examples.CSV,
    ),
)
async def create_dataset(
    request: Request,
    context: ContextDep,
    name: Annotated[str | None, Query(description=f"{_NAME} For a raw body.")] = None,
    options: Annotated[str | None, Query(description=f"{_OPTIONS} For a raw body.")] = None,
    like: Annotated[str | None, Query(description=f"{_LIKE} For a raw body.")] = None,
    force: Annotated[bool, Query(description=f"{_FORCE} For a raw body.")] = False,
    key: IdempotencyKey = None,
) -> Response:
    """Takes JSON rows, a multipart `file`, or a file as the raw body.

    A file may be CSV, TSV, xlsx, Parquet, JSON or JSON Lines, and the text ones may be gzipped.
    The answer comes once the table is safely stored, and says how each column was read.
    """
    given = {"name": name, "options": options, "like": like, "force": "true" if force else None}
    query = {field: text for field, text in given.items() if text}
    async with spooled(request, context.readers) as upload:
        asked = reading_from_text({**query, **upload.fields}, context.settings)
        dataset = await service.create(context, upload, asked, key)
    headers = {"Location": f"/v1/datasets/{dataset.id}"}
    return Response(await run_in_threadpool(_as_json, dataset), 201, headers, JSON)


def _as_json(dataset: datasets.Dataset) -> bytes:
    """The profiles go out as they were stored: checking thousands again would take a second."""
    answer = Dataset.without_columns(dataset).model_dump(mode="json")
    return orjson.dumps(answer | {"columns": dataset.info["columns"]})


@router.get("/datasets", summary="List datasets")
def list_datasets(context: ContextDep, paging: PagingDep) -> Page[DatasetSummary]:
    """Newest first, without the columns' profiles."""
    page = datasets.page(context.store, paging.limit, paging.cursor)
    return Page(items=list(map(DatasetSummary.listed, page.items)), next_cursor=page.next_cursor)


@router.get("/datasets/{dataset_id}", summary="Read a dataset's profile", response_model=Dataset)
async def get_dataset(dataset_id: str, context: ContextDep) -> Response:
    """The same document that its upload returned. Datasets never change."""
    dataset = await run_in_threadpool(datasets.get, context.store, dataset_id)
    return Response(await run_in_threadpool(_as_json, dataset), media_type=JSON)


@router.get(
    "/datasets/{dataset_id}/rows",
    summary="Read a dataset's rows",
    response_model=Rows,
)
async def get_rows(
    dataset_id: str,
    context: ContextDep,
    limit: Annotated[
        int, Query(ge=1, description="The most rows to return. A page ends at a million cells.")
    ] = 100,
    offset: Annotated[int, Query(ge=0, description="How many rows to skip.")] = 0,
    cursor: Annotated[
        int | None, Query(ge=0, description="The last page's `next_cursor`, in place of `offset`.")
    ] = None,
    sample: Annotated[
        bool, Query(description="Draw `limit` rows at random, the same each time, as one page.")
    ] = False,
) -> Response:
    """Typed as training sees them, in file order. Missing is null, and datetimes are ISO 8601."""
    dataset = await run_in_threadpool(datasets.get, context.store, dataset_id)
    async with contextmanager_in_threadpool(reading(context.store, dataset)) as table:
        start = 0 if sample else offset if cursor is None else cursor
        count = min(limit, table.rows - start, max(_MOST_CELLS_IN_A_PAGE // len(table.columns), 1))
        is_heavy = count * len(table.columns) > _MOST_CELLS_IN_A_THREAD
        work = partial(_page_of_rows, table, start, count, sample)
        return Response(await context.readers.call(work, is_heavy=is_heavy), media_type=JSON)


def _page_of_rows(table: ParquetTable, start: int, count: int, sample: bool) -> bytes:
    rows = table.sample(count) if sample else table.records(start, count)
    is_last = sample or start + count >= table.rows
    return orjson.dumps({"items": rows, "next_cursor": None if is_last else str(start + count)})


@router.delete("/datasets/{dataset_id}", status_code=204, summary="Delete a dataset")
def delete_dataset(dataset_id: str, context: ContextDep) -> None:
    """Its models keep working. It is a 409 while a queued or running job needs the dataset."""
    datasets.delete(context.store, dataset_id)
