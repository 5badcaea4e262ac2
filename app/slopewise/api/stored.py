"""A stored dataset as a table that a request can read."""

from collections.abc import Iterator
from contextlib import contextmanager

from slopewise.errors import UnavailableError
from slopewise.store import datasets
from slopewise.store.files import PARQUET
from slopewise.store.handle import Store
from slopewise.tables.info import TableInfo
from slopewise.tables.parquet import ParquetTable


@contextmanager
def reading(store: Store, dataset: datasets.Dataset) -> Iterator[ParquetTable]:
    """If a read fails because the dataset was deleted meanwhile, that is what is reported."""
    info = TableInfo.model_validate(dataset.info)
    try:
        yield ParquetTable(store.files.location(dataset.id, PARQUET), info)
    except UnavailableError:
        datasets.get(store, dataset.id)
        raise
