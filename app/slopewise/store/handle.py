"""The store as a whole: a database, dataset files and scratch space."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from slopewise.errors import UnavailableError
from slopewise.settings import Settings
from slopewise.store.database import Database, connect
from slopewise.store.disk import Reserve, Scratch, check_writable, locked
from slopewise.store.files import Files, open_files
from slopewise.store.migrations import migrate


@dataclass(frozen=True)
class Store:
    """Safe to share between threads. Close it, or use it in a `with` block."""

    database: Database
    files: Files
    scratch: Scratch
    reserve: Reserve

    def check_storage(self) -> None:
        check_writable(self.scratch.root.parent)
        self.files.check()

    def deleting(self) -> AbstractContextManager[sa.Connection]:
        """A write that frees space, and so must work on a full disk."""
        try:
            check_writable(self.reserve.path.parent)
        except UnavailableError:
            self.reserve.release()
        return self.database.write()

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(settings: Settings) -> Store:
    """Create the data folder and migrate the database, where either is needed."""
    data_dir = settings.data_dir.absolute()
    files = open_files(settings.storage_url, data_dir)
    database = connect(settings.database_url, data_dir)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite fails, rather than waits, when two processes turn a new file's log on at once.
        with locked(data_dir):
            migrate(database)
    except OSError as error:
        raise UnavailableError(
            "storage_unavailable",
            f"The data folder {data_dir} cannot be used ({error.strerror}). "
            "Choose another with --data-dir.",
        ) from error
    except BaseException:
        database.close()
        raise
    return Store(database, files, Scratch(data_dir / "scratch"), Reserve(data_dir / "reserve"))
