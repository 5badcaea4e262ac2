"""A stored dataset as a table that a request can read."""

from collections.abc import Iterator
from contextlib import contextmanager

from polars.exceptions import ComputeError

from slopewise.store import datasets
from slopewise.store.files import PARQUET, damaged
from slopewise.store.handle import Store
from slopewise.tables.info import TableInfo
from slopewise.tables.parquet import ParquetTable


@contextmanager
def reading(store: Store, dataset: datasets.Dataset) -> Iterator[ParquetTable]:
    info = TableInfo.model_validate(dataset.info)
    with datasets.opened(store, dataset) as files:
        try:
            yield ParquetTable(files.location_for_a_page(PARQUET), info)
        except ComputeError as error:
            raise damaged(dataset.id, PARQUET, "is no longer valid Parquet") from error
