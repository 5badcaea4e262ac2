"""A consistent copy of a running service's data, written as a data folder that can be served."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from slopewise.errors import InvalidInputError, NotFoundError
from slopewise.settings import Settings
from slopewise.store import datasets, schema
from slopewise.store.columns import Now
from slopewise.store.database import SQLITE_FILE
from slopewise.store.disk import storage_outage, sync
from slopewise.store.files import ORIGINAL, PARQUET, DamagedError
from slopewise.store.handle import Store, open_store
from slopewise.store.ids import new_id
from slopewise.store.queue import REQUEUED

# These describe the processes and the storage of the running service, not its data.
_NOT_COPIED = (schema.workers, schema.loose_folders)


def back_up(settings: Settings, destination: Path) -> None:
    """Whatever database and storage the service uses, the copy is SQLite and plain files.

    Damage is reported once everything else is safe. The copy lacks only the damaged files.
    """
    if settings.database_url is None and not (settings.data_dir / SQLITE_FILE).exists():
        raise InvalidInputError(
            "no_data",
            f"There is no Slopewise data in {settings.data_dir}. Name its folder with --data-dir.",
        )
    with open_store(settings) as source, _appearing_whole(destination) as folder:
        local = {"data_dir": folder, "database_url": None, "storage_url": None}
        with open_store(settings.model_copy(update=local)) as copy:
            (folder / "datasets").mkdir()
            lacking = {each: _copy_files(source, copy, each) for each in _copy_rows(source, copy)}
    if faults := [f"{each} ({', '.join(names)})" for each, names in lacking.items() if names]:
        raise DamagedError(
            "dataset_damaged",
            f"The backup in {destination} holds everything except these datasets' files, which "
            f"are missing or damaged: {'; '.join(faults)}. Restore their folders from an earlier "
            "backup, or delete the datasets.",
        )


@contextmanager
def _appearing_whole(destination: Path) -> Iterator[Path]:
    """An interrupted backup must not look like a finished one."""
    destination = destination.resolve()
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        raise InvalidInputError(
            "destination_exists", f"{destination} already exists. Name a new or empty folder."
        )
    partial = destination.with_name(f"{destination.name}.{new_id('partial')}")
    try:
        yield partial
        sync(partial)
        partial.replace(destination)
        sync(destination.parent)
    except OSError as error:
        raise storage_outage(f"{destination}: {error.strerror}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _copy_rows(source: Store, copy: Store) -> list[str]:
    """Every table from one snapshot. Returns the ids of the datasets in it."""
    with source.database.read() as snapshot, copy.database.write() as db:
        for table in schema.metadata.sorted_tables:
            if table not in _NOT_COPIED:
                # History rows are many and tiny; any other may hold a large document.
                batch = {"yield_per": 10_000 if table is schema.history else 20}
                rows = snapshot.execute(table.select(), execution_options=batch)
                for some in rows.mappings().partitions():
                    db.execute(table.insert(), [dict(row) for row in some])
        # No worker holds a job in the copy.
        db.execute(schema.jobs.update().where(schema.UNFINISHED).values(**REQUEUED))
        return list(db.scalars(sa.select(schema.datasets.c.id)))


def _copy_files(source: Store, copy: Store, dataset_id: str) -> list[str]:
    """Returns the names of those that are damaged."""
    lacking = [ORIGINAL, PARQUET]
    try:
        for name in (ORIGINAL, PARQUET):
            with suppress(DamagedError), copy.scratch.folder() as folder:
                datasets.fetch(source, dataset_id, name, folder / name)
                copy.files.put(dataset_id, name, _unshared(folder / name))
                lacking.remove(name)
    except NotFoundError:
        # Deleted since the snapshot, so the copy follows suit.
        update = schema.jobs.update().where(datasets.jobs_needing(dataset_id))
        with copy.database.write() as db:
            db.execute(update.values(status="cancelled", finished_at=Now()))
        datasets.delete(copy, dataset_id)
        return []
    return lacking


def _unshared(file: Path) -> Path:
    """A hard link would be damaged along with the file that it is meant to replace."""
    return shutil.copyfile(file, file.with_suffix(".copy")) if file.stat().st_nlink > 1 else file
