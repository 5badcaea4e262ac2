"""Dataset files in an S3-compatible bucket. Keys and endpoint come from the AWS_ variables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from slopewise.store.disk import reporting_disk_faults, storage_outage
from slopewise.store.files import Stat, damaged

_PART_BYTES = 8 << 20
_MAX_PARTS = 10_000
_READ_SECONDS = 10
# The wait for an answer includes the time that a part takes to send.
_WRITE_SECONDS = 30


@dataclass(frozen=True)
class S3Files:
    url: str

    def location(self, dataset_id: str, name: str) -> str:
        return f"{self.url}/{dataset_id}/{name}"

    def put(self, dataset_id: str, name: str, source: Path) -> None:
        part_bytes = max(_PART_BYTES, source.stat().st_size // _MAX_PARTS + 1)
        with _bucket(self.url, _WRITE_SECONDS) as bucket:
            bucket.put(f"{dataset_id}/{name}", source, chunk_size=part_bytes, max_concurrency=4)

    def fetch(self, dataset_id: str, name: str, destination: Path) -> None:
        with reporting_disk_faults(), destination.open("wb") as file:
            file.writelines(self.chunks(dataset_id, name))

    def chunks(self, dataset_id: str, name: str) -> Iterator[bytes]:
        with self._reading(dataset_id, name) as bucket:
            yield from map(bytes, bucket.get(f"{dataset_id}/{name}"))

    def stat(self, dataset_id: str, name: str) -> Stat:
        with self._reading(dataset_id, name) as bucket:
            found = bucket.head(f"{dataset_id}/{name}")
        return Stat(found["size"], f"{found['e_tag']}-{found['last_modified']}")

    def remove(self, dataset_id: str) -> None:
        with _bucket(self.url) as bucket:
            for entry in bucket.list(dataset_id).collect():
                bucket.delete(entry["path"])

    def check(self) -> None:
        with _bucket(self.url) as bucket:
            bucket.list("ds_none").collect()

    @contextmanager
    def _reading(self, dataset_id: str, name: str) -> Iterator[S3Store]:
        with _bucket(self.url) as bucket:
            try:
                yield bucket
            except FileNotFoundError as error:
                self.check()  # A missing bucket gives the same 404.
                raise damaged(dataset_id, name, "is missing") from error


@contextmanager
def _bucket(url: str, silence_seconds: int = _READ_SECONDS) -> Iterator[S3Store]:
    try:
        yield _client(url, silence_seconds)
    except (BaseError, OSError) as error:
        raise storage_outage(str(error).partition("\n")[0]) from error


@cache
def _client(url: str, silence_seconds: int) -> S3Store:
    # By default a request is retried for minutes, and a download is cut off after 30 seconds.
    return S3Store.from_url(
        url,
        # Several look-alikes lack it, and a dataset is only a few files.
        disable_bulk_delete=True,
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=_READ_SECONDS)},
        client_options={
            "timeout": timedelta(hours=1),
            "read_timeout": timedelta(seconds=silence_seconds),
            # These options replace all that obstore would take from the environment.
            "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
        },
    )
