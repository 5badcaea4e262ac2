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

from slopewise.store.disk import storage_outage

_PART_BYTES = 8 << 20
_MAX_PARTS = 10_000


@dataclass(frozen=True)
class S3Files:
    url: str

    def location(self, dataset_id: str, name: str) -> str:
        return f"{self.url}/{dataset_id}/{name}"

    def put(self, dataset_id: str, name: str, source: Path) -> None:
        part_bytes = max(_PART_BYTES, source.stat().st_size // _MAX_PARTS + 1)
        with _bucket(self.url) as bucket:
            bucket.put(f"{dataset_id}/{name}", source, chunk_size=part_bytes, max_concurrency=4)

    def fetch(self, dataset_id: str, name: str, destination: Path) -> None:
        with _bucket(self.url) as bucket, destination.open("wb") as file:
            file.writelines(bucket.get(f"{dataset_id}/{name}"))

    def remove(self, dataset_id: str) -> None:
        with _bucket(self.url) as bucket:
            for entry in bucket.list(dataset_id).collect():
                bucket.delete(entry["path"])


@contextmanager
def _bucket(url: str) -> Iterator[S3Store]:
    try:
        yield _client(url)
    except (BaseError, OSError) as error:
        raise storage_outage(str(error).partition("\n")[0]) from error


@cache
def _client(url: str) -> S3Store:
    # By default a request is retried for minutes, and a download is cut off after 30 seconds.
    return S3Store.from_url(
        url,
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=15)},
        client_options={
            "timeout": timedelta(hours=1),
            "read_timeout": timedelta(minutes=1),
            # These options replace all that obstore would take from the environment.
            "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
        },
    )
