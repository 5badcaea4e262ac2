"""Where dataset files are kept: one folder per dataset, on a disk or in an object store."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from slopewise.errors import ConflictError, InvalidInputError
from slopewise.settings import MIB
from slopewise.store.disk import check_writable, reporting_disk_faults, storage_outage, sync
from slopewise.store.extras import require_extra
from slopewise.store.ids import new_id

ORIGINAL = "original"
PARQUET = "table.parquet"
_NO_FILE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)


class DamagedError(ConflictError):
    """A stored file is missing or altered, which no waiting will mend."""


def damaged(dataset_id: str, name: str, fault: str) -> DamagedError:
    return DamagedError(
        "dataset_damaged",
        f"Dataset {dataset_id} is damaged. Its stored file {name!r} {fault}. Restore its folder "
        "from a backup, or delete it and upload the table again.",
    )


class Stat(NamedTuple):
    size: int
    version: str
    """Changes whenever the file is written to."""


class Files(Protocol):
    """Small when pickled. A missing file raises DamagedError, and an outage UnavailableError."""

    def location(self, dataset_id: str, name: str) -> str:
        """An absolute path or a URL."""

    def put(self, dataset_id: str, name: str, source: Path) -> None:
        """Store a file durably. `source` must not be written to afterwards."""

    def fetch(self, dataset_id: str, name: str, destination: Path) -> None:
        """Make a stored file readable at `destination`, which must not be written to."""

    def chunks(self, dataset_id: str, name: str) -> Iterator[bytes]:
        """A stored file's content."""

    def stat(self, dataset_id: str, name: str) -> Stat: ...

    def remove(self, dataset_id: str) -> None:
        """Remove a dataset's folder, if there is one."""

    def check(self) -> None:
        """Raise unless the storage seems ready for a new dataset."""


def open_files(url: str | None, data_dir: Path) -> Files:
    if url is None:
        return LocalFiles(data_dir.absolute() / "datasets")
    parts = urlsplit(url)
    if parts.scheme == "file" and parts.netloc in ("", "localhost"):
        return LocalFiles(Path(url2pathname(parts.path)).absolute())
    if parts.scheme == "s3" and parts.netloc:
        require_extra("s3", "SLOPEWISE_STORAGE_URL")
        from slopewise.store.s3 import S3Files

        return S3Files(url.rstrip("/"))
    raise InvalidInputError(
        "invalid_setting",
        "SLOPEWISE_STORAGE_URL must look like file:///path/to/folder or s3://bucket/prefix.",
    )


@dataclass(frozen=True)
class LocalFiles:
    root: Path

    def location(self, dataset_id: str, name: str) -> str:
        return str(self.root / dataset_id / name)

    def put(self, dataset_id: str, name: str, source: Path) -> None:
        folder = self.root / dataset_id
        partial = folder / new_id("partial")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            _link_or_copy(source, partial)
            sync(partial)
            partial.replace(folder / name)
            for parent in (folder, self.root, self.root.parent):
                sync(parent)
        except OSError as error:
            raise storage_outage(error.strerror) from error

    def fetch(self, dataset_id: str, name: str, destination: Path) -> None:
        with self._reading(dataset_id, name) as path:
            _link_or_copy(path, destination)

    def chunks(self, dataset_id: str, name: str) -> Iterator[bytes]:
        with self._reading(dataset_id, name) as path:
            yield from chunks_of(path)

    def stat(self, dataset_id: str, name: str) -> Stat:
        with self._reading(dataset_id, name) as path:
            found = path.stat()
        return Stat(found.st_size, f"{found.st_ino}-{found.st_mtime_ns}")

    def remove(self, dataset_id: str) -> None:
        with reporting_disk_faults(), suppress(FileNotFoundError):
            shutil.rmtree(self.root / dataset_id)

    def check(self) -> None:
        check_writable(
            next(folder for folder in (self.root, *self.root.parents) if folder.exists())
        )

    @contextmanager
    def _reading(self, dataset_id: str, name: str) -> Iterator[Path]:
        path = self.root / dataset_id / name
        try:
            yield path
        except OSError as error:
            # With no root, the disk is not mounted: the files may be safe and sound on it.
            if not self.root.is_dir():
                raise storage_outage(f"{self.root} is not there") from error
            if error.errno in _NO_FILE and not path.is_file():
                raise damaged(dataset_id, name, "is missing") from error
            raise storage_outage(error.strerror) from error


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(MIB):
            yield chunk


def _link_or_copy(source: Path, destination: Path) -> None:
    """Stored files never change, so two names may share one copy where the disk allows it."""
    try:
        destination.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, destination)
