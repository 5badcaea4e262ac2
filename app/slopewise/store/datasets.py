"""Datasets: a row each, and a folder of files that is safely stored before the row commits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from slopewise.errors import ConflictError, NotFoundError, UnavailableError
from slopewise.store import orphans
from slopewise.store.files import ORIGINAL, PARQUET
from slopewise.store.handle import Store
from slopewise.store.idempotency import Idempotency, insert_once, made_earlier
from slopewise.store.records import Page, columns_of, newest_first
from slopewise.store.schema import UNFINISHED, datasets, jobs


@dataclass(frozen=True)
class Dataset:
    id: str
    name: str
    created_at: datetime
    info: dict[str, Any]
    """A TableInfo, as JSON."""


@dataclass(frozen=True)
class Draft:
    """A dataset in the making: two local files for the caller to write."""

    id: str
    original: Path
    parquet: Path


_SELECT = sa.select(*columns_of(Dataset, datasets))


@contextmanager
def draft(store: Store) -> Iterator[Draft]:
    """Leaves nothing behind, except what `add` stores before the block ends."""
    with store.scratch.folder("ds") as folder:
        yield Draft(folder.name, folder / ORIGINAL, folder / PARQUET)


def add(
    store: Store, draft: Draft, name: str, info: dict[str, Any], request: Idempotency | None = None
) -> Dataset:
    """Store a finished draft, or return the dataset that the same request made before."""
    with orphans.guarding(store, draft.id):
        for file in (draft.original, draft.parquet):
            store.files.put(draft.id, file.name, file)
        with store.database.write() as db:
            dataset_id = insert_once(db, datasets, request, id=draft.id, name=name, info=info)
            if dataset_id == draft.id:
                orphans.adopt(db, draft.id)
            return _get(db, dataset_id)


def recall(store: Store, request: Idempotency) -> Dataset | None:
    """The dataset that the same request made before."""
    with store.database.read() as db:
        dataset_id = made_earlier(db, datasets, request)
        return _get(db, dataset_id) if dataset_id else None


def get(store: Store, dataset_id: str) -> Dataset:
    with store.database.read() as db:
        return _get(db, dataset_id)


def page(store: Store, limit: int, cursor: str | None = None) -> Page[Dataset]:
    with store.database.read() as db:
        rows = newest_first(db, _SELECT, datasets, limit, cursor)
    return Page([Dataset(**row) for row in rows.items], rows.next_cursor)


@contextmanager
def original(store: Store, dataset_id: str) -> Iterator[Path]:
    """The uploaded bytes as a local file, which lasts even if the dataset is deleted meanwhile."""
    with store.scratch.folder() as folder:
        copy_original(store, dataset_id, folder / ORIGINAL)
        yield folder / ORIGINAL


def copy_original(store: Store, dataset_id: str, destination: Path) -> None:
    fetch(store, dataset_id, ORIGINAL, destination)


def fetch(store: Store, dataset_id: str, name: str, destination: Path) -> None:
    get(store, dataset_id)
    try:
        store.files.fetch(dataset_id, name, destination)
    except UnavailableError:
        get(store, dataset_id)  # If it was deleted just now, say that instead.
        raise


def delete(store: Store, dataset_id: str) -> None:
    with store.database.write() as db:
        # Deleting first waits for any job that is being added with a hold on this row.
        if not db.execute(datasets.delete().where(datasets.c.id == dataset_id)).rowcount:
            raise _not_found(dataset_id)
        if job_id := db.scalar(sa.select(jobs.c.id).where(jobs_needing(dataset_id)).limit(1)):
            raise ConflictError(
                "dataset_in_use",
                f"Job {job_id} still needs dataset {dataset_id}. Wait for it to end, or cancel it.",
            )
        orphans.disown(db, dataset_id)
    with suppress(UnavailableError):
        orphans.remove(store, dataset_id)


def jobs_needing(dataset_id: str) -> sa.ColumnElement[bool]:
    names_it = (jobs.c.dataset_id == dataset_id) | (jobs.c.validation_dataset_id == dataset_id)
    return UNFINISHED & names_it


def hold(db: sa.Connection, dataset_id: str) -> None:
    """Keep a dataset from being deleted until this transaction ends."""
    query = sa.select(datasets.c.id).where(datasets.c.id == dataset_id).with_for_update(read=True)
    if db.scalar(query) is None:
        raise _not_found(dataset_id)


def _get(db: sa.Connection, dataset_id: str) -> Dataset:
    if row := db.execute(_SELECT.where(datasets.c.id == dataset_id)).first():
        return Dataset(*row)
    raise _not_found(dataset_id)


def _not_found(dataset_id: str) -> NotFoundError:
    return NotFoundError(
        "dataset_not_found", f"There is no dataset {dataset_id!r}. GET /v1/datasets lists them."
    )
