"""A consistent copy of a running service's data, written as a data folder that can be served.

The source is only read. It may belong to an older release, so the copy keeps the source's schema,
and that release can serve it.
"""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.settings import Settings
from slopewise.store import datasets, schema
from slopewise.store.checksums import CheckedFiles
from slopewise.store.columns import Now
from slopewise.store.database import SQLITE_FILE, Database, connect
from slopewise.store.disk import Scratch, storage_outage, sync
from slopewise.store.files import ORIGINAL, PARQUET, DamagedError, Files, open_files
from slopewise.store.ids import new_id
from slopewise.store.migrations import migrate, revision_of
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
    files, faults = open_files(settings.storage_url, settings.data_dir), []
    with (
        closing(connect(settings.database_url, settings.data_dir)) as source,
        _appearing_whole(destination) as folder,
        closing(connect(None, folder)) as copy,
    ):
        _copy_rows(source, copy)
        for stored in _dataset_files(copy, files):
            lacking = _copy_files(source, stored, folder)
            if lacking is None:
                _forget(copy, folder, stored.dataset_id)
            elif lacking:
                faults.append(f"{stored.dataset_id} ({', '.join(lacking)})")
    if faults:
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
        partial.mkdir(mode=0o700, parents=True)
        (partial / "datasets").mkdir()
        yield partial
        sync(partial)
        partial.replace(destination)
        sync(destination.parent)
    except OSError as error:
        raise storage_outage(f"{destination}: {error.strerror}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _copy_rows(source: Database, copy: Database) -> None:
    """Copy every table from one snapshot."""
    with source.read() as snapshot:
        if (revision := revision_of(snapshot)) is None:
            raise InvalidInputError(
                "no_data", "There is no Slopewise data in that database. Check its URL or folder."
            )
        migrate(copy, revision)
        with copy.write() as db:
            for table in _tables_in(db):
                # History rows are many and tiny; any other may hold a large document.
                batch = {"yield_per": 10_000 if table.name == schema.history.name else 20}
                rows = snapshot.execute(table.select(), execution_options=batch)
                for some in rows.mappings().partitions():
                    db.execute(table.insert(), [dict(row) for row in some])
            # No worker holds a job in the copy.
            db.execute(schema.jobs.update().where(schema.UNFINISHED).values(**REQUEUED))


def _tables_in(db: sa.Connection) -> Iterator[sa.TableClause]:
    """The tables to copy, with only the columns that this database's revision has."""
    found = sa.inspect(db)
    for table in schema.metadata.sorted_tables:
        if table not in _NOT_COPIED and found.has_table(table.name):
            names = [column["name"] for column in found.get_columns(table.name)]
            yield sa.table(table.name, *(sa.column(name, table.c[name].type) for name in names))


def _dataset_files(copy: Database, files: Files) -> list[CheckedFiles]:
    with copy.read() as db:
        (table,) = (each for each in _tables_in(db) if each.name == schema.datasets.name)
        rows = db.execute(sa.select(table.c.id, table.c.get("checksums", sa.null())))
        return [CheckedFiles(files, dataset_id, checksums) for dataset_id, checksums in rows]


def _copy_files(source: Database, stored: CheckedFiles, folder: Path) -> list[str] | None:
    """Returns the names of the damaged files, or None if the dataset was deleted meanwhile."""
    lacking = []
    for name in (ORIGINAL, PARQUET):
        try:
            with Scratch(folder / "scratch").folder() as scratch:
                stored.fetch(name, scratch / name)
                open_files(None, folder).put(stored.dataset_id, name, _unshared(scratch / name))
        except (DamagedError, UnavailableError) as error:
            if not source.lookup("SELECT 1 FROM datasets WHERE id = :id", id=stored.dataset_id):
                return None
            if isinstance(error, UnavailableError):
                raise
            lacking.append(name)
    return lacking


def _forget(copy: Database, folder: Path, dataset_id: str) -> None:
    """The dataset was deleted after the snapshot, so the copy follows suit."""
    jobs = schema.jobs.update().where(datasets.jobs_needing(dataset_id))
    with copy.write() as db:
        db.execute(jobs.values(status="cancelled", finished_at=Now()))
        db.execute(schema.datasets.delete().filter_by(id=dataset_id))
    open_files(None, folder).remove(dataset_id)


def _unshared(file: Path) -> Path:
    """A hard link would be damaged along with the file that it is meant to replace."""
    return shutil.copyfile(file, file.with_suffix(".copy")) if file.stat().st_nlink > 1 else file
