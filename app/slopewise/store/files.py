"""Where dataset files are kept: one folder per dataset, on a disk or in an object store."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from slopewise.errors import InvalidInputError
from slopewise.store.disk import reporting_disk_faults, storage_outage, sync
from slopewise.store.extras import require_extra
from slopewise.store.ids import new_id

ORIGINAL = "original"
PARQUET = "table.parquet"


class Files(Protocol):
    """Small when pickled. A failure raises UnavailableError."""

    def location(self, dataset_id: str, name: str) -> str:
        """An absolute path or a URL."""

    def put(self, dataset_id: str, name: str, source: Path) -> None:
        """Store a file durably. `source` must not be written to afterwards."""

    def fetch(self, dataset_id: str, name: str, destination: Path) -> None:
        """Make a stored file readable at `destination`, which must not be written to."""

    def remove(self, dataset_id: str) -> None:
        """Remove a dataset's folder, if there is one."""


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
        try:
            _link_or_copy(self.root / dataset_id / name, destination)
        except OSError as error:
            raise storage_outage(error.strerror) from error

    def remove(self, dataset_id: str) -> None:
        with reporting_disk_faults(), suppress(FileNotFoundError):
            shutil.rmtree(self.root / dataset_id)


def _link_or_copy(source: Path, destination: Path) -> None:
    """Stored files never change, so two names may share one copy where the disk allows it."""
    try:
        destination.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, destination)
