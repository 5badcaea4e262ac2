"""A stored dataset as a table that a request can read."""

from collections.abc import Iterator
from contextlib import contextmanager

from polars.exceptions import PolarsError

from slopewise.store import datasets
from slopewise.store.disk import storage_outage
from slopewise.store.files import PARQUET
from slopewise.store.handle import Store
from slopewise.tables.info import TableInfo
from slopewise.tables.parquet import ParquetTable


@contextmanager
def reading(store: Store, dataset: datasets.Dataset) -> Iterator[ParquetTable]:
    """A read that fails is reported as the dataset's deletion, or else as a storage outage."""
    info = TableInfo.model_validate(dataset.info)
    try:
        yield ParquetTable(store.files.location(dataset.id, PARQUET), info, store.files.options)
    except (OSError, PolarsError) as error:
        datasets.get(store, dataset.id)
        raise storage_outage(f"the file of {dataset.id} cannot be read") from error
