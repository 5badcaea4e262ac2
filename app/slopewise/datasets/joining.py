"""A new dataset from the rows of stored ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from slopewise.api.context import Context
from slopewise.engine.data.table import ColumnType
from slopewise.store import datasets
from slopewise.store.files import ORIGINAL, PARQUET
from slopewise.store.handle import Store
from slopewise.tables.info import TableInfo
from slopewise.tables.joining import Part, join
from slopewise.tables.options import ReadLimits

_MOST_CELLS_IN_A_THREAD = 200_000


async def join_into(
    context: Context,
    draft: datasets.Draft,
    dataset_ids: Sequence[str],
    types: Mapping[str, ColumnType],
    force: bool,
) -> TableInfo:
    store, limits = context.store, ReadLimits.of(context.settings)
    async with contextmanager_in_threadpool(store.scratch.folder()) as folder:
        parts = await run_in_threadpool(_fetch, store, dataset_ids, folder)
        work = partial(join, parts, draft.original, draft.parquet, types, limits, force)
        # A column costs about as much as a thousand cells do.
        cells = sum((part.info.rows + 1_000) * len(part.profiles) for part in parts)
        return await context.readers.call(work, is_heavy=cells > _MOST_CELLS_IN_A_THREAD)


def _fetch(store: Store, dataset_ids: Sequence[str], folder: Path) -> list[Part]:
    parts = []
    for number, dataset_id in enumerate(dataset_ids):
        dataset = datasets.get(store, dataset_id)
        original, parquet = folder / f"original{number}", folder / f"typed{number}"
        with datasets.opened(store, dataset) as files:
            files.fetch(ORIGINAL, original)
            files.fetch(PARQUET, parquet)
        info = TableInfo.model_validate(dataset.info)
        parts.append(Part(f"{dataset.name!r} ({dataset.id})", info, original, parquet))
    return parts
