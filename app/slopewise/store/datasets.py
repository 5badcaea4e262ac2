"""Datasets: a row each, and a folder of files that is safely stored before the row commits."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from slopewise.errors import ConflictError, NotFoundError, UnavailableError
from slopewise.store import orphans
from slopewise.store.checksums import CheckedFiles, Checksum, checksum
from slopewise.store.files import ORIGINAL, PARQUET, DamagedError, chunks_of
from slopewise.store.handle import Store
from slopewise.store.idempotency import Idempotency, insert_once, made_earlier
from slopewise.store.records import Page, columns_of, newest_first
from slopewise.store.schema import UNFINISHED, datasets, jobs

LISTED_FINDINGS = 10
_NOT_GIVEN: tuple[object, ...] = (None, [], {})


@dataclass(frozen=True)
class Dataset:
    id: str
    name: str
    created_at: datetime
    info: dict[str, Any]
    """A TableInfo, as JSON."""
    checksums: dict[str, Checksum] | None


@dataclass(frozen=True)
class Listed:
    """A dataset without its profile, which grows with its columns."""

    id: str
    name: str
    created_at: datetime
    summary: dict[str, Any]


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
    files = (draft.original, draft.parquet)
    with orphans.guarding(store, draft.id), ThreadPoolExecutor(len(files)) as threads:
        # The processors add up while the disk or the bucket takes the bytes.
        sums = {file.name: threads.submit(checksum, chunks_of(file)) for file in files}
        for file in files:
            store.files.put(draft.id, file.name, file)
        values = {"id": draft.id, "name": name, "info": info, "summary": summary(info)}
        checksums = {file: future.result() for file, future in sums.items()}
        with store.database.write() as db:
            dataset_id = insert_once(db, datasets, request, checksums=checksums, **values)
            if dataset_id != draft.id:
                return _get(db, dataset_id)
            orphans.adopt(db, draft.id)
            # Not the whole row, since a wide table's `info` is megabytes to parse.
            made = sa.select(datasets.c.name, datasets.c.created_at, datasets.c.checksums)
            name, created_at, checksums = db.execute(made.where(datasets.c.id == draft.id)).one()
            return Dataset(draft.id, name, created_at, info, checksums)


def summary(info: dict[str, Any]) -> dict[str, Any]:
    """What lists show of a dataset."""
    given = info.get("corrections", info.get("options", {}))
    return {
        "rows": info["rows"],
        "column_count": len(info["columns"]),
        "read_as": info["schema"]["read_as"],
        "corrections": {name: value for name, value in given.items() if value not in _NOT_GIVEN},
        "made_from": info.get("made_from", []),
        "findings": info["findings"][:LISTED_FINDINGS],
    }


def recall(store: Store, request: Idempotency) -> Dataset | None:
    """The dataset that the same request made before."""
    with store.database.read() as db:
        dataset_id = made_earlier(db, datasets, request)
        return _get(db, dataset_id) if dataset_id else None


def get(store: Store, dataset_id: str) -> Dataset:
    with store.database.read() as db:
        return _get(db, dataset_id)


def page(store: Store, limit: int, cursor: str | None = None) -> Page[Listed]:
    with store.database.read() as db:
        rows = newest_first(db, sa.select(*columns_of(Listed, datasets)), datasets, limit, cursor)
    return Page([Listed(**row) for row in rows.items], rows.next_cursor)


@contextmanager
def original(store: Store, dataset_id: str) -> Iterator[Path]:
    """The uploaded bytes as a local file, which lasts even if the dataset is deleted meanwhile."""
    with store.scratch.folder() as folder:
        copy_original(store, dataset_id, folder / ORIGINAL)
        yield folder / ORIGINAL


def copy_original(store: Store, dataset_id: str, destination: Path) -> None:
    fetch(store, dataset_id, ORIGINAL, destination)


def fetch(store: Store, dataset_id: str, name: str, destination: Path) -> None:
    with opened(store, get(store, dataset_id)) as files:
        files.fetch(name, destination)


@contextmanager
def opened(store: Store, dataset: Dataset) -> Iterator[CheckedFiles]:
    """If a read fails because the dataset was deleted meanwhile, that is what is reported."""
    try:
        yield CheckedFiles(store.files, dataset.id, dataset.checksums)
    except (DamagedError, UnavailableError):
        get(store, dataset.id)
        raise


def unsealed(store: Store) -> list[str]:
    """The ids of the datasets that were stored without checksums."""
    with store.database.read() as db:
        return list(db.scalars(sa.select(datasets.c.id).where(datasets.c.checksums.is_(None))))


def seal(store: Store, dataset_id: str) -> None:
    """Give such a dataset the checksums of its files as they are now."""
    sums = {name: checksum(store.files.chunks(dataset_id, name)) for name in (ORIGINAL, PARQUET)}
    update = datasets.update().where(datasets.c.id == dataset_id, datasets.c.checksums.is_(None))
    with store.database.write() as db:
        db.execute(update.values(checksums=sums))


def delete(store: Store, dataset_id: str) -> None:
    with store.deleting() as db:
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
