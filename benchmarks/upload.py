"""Time a file from upload to stored, against the least that storing it could take.

    python -m benchmarks.upload [--megabytes 60] [--repeats 3]

The upload goes over HTTP to a real service, and ends when the dataset is typed, profiled and synced
to disk. The floor receives the same bytes over a socket, parses them with polars, writes Parquet
and syncs both files. `/health` is polled meanwhile, to show whether the API stays responsive.
"""

import argparse
import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from tests.service import Service, body

CHUNK_ROWS = 10_000
POLL_SECONDS = 0.05
WIDE_CELLS = 2_500_000  # About 16 MB.
JSON_ROWS = 60_000
READERS = {
    ".csv": pl.read_csv,
    ".parquet": pl.read_parquet,
    ".json": pl.read_json,
    ".jsonl": pl.read_ndjson,
}


def numbers(random: np.random.Generator, start: int) -> pl.DataFrame:
    return pl.DataFrame(random.normal(size=(CHUNK_ROWS, 20)))


def short_numbers(random: np.random.Generator, start: int) -> pl.DataFrame:
    return pl.DataFrame(random.normal(size=(CHUNK_ROWS, 20)).round(3))


def mixed(random: np.random.Generator, start: int) -> pl.DataFrame:
    def whole(below: int) -> pl.Series:
        return pl.Series(random.integers(below, size=CHUNK_ROWS))

    return pl.DataFrame(
        {"key": [f"customer-{start + row}" for row in range(CHUNK_ROWS)]}
        | {f"amount_{n}": random.normal(size=CHUNK_ROWS).round(5) for n in range(8)}
        | {f"count_{n}": whole(500) for n in range(4)}
        | {f"kind_{n}": "kind " + whole(n).cast(pl.String) for n in (3, 10, 100, 1000)}
        | {"day": (whole(2000) + 18_000).cast(pl.Date)}
    )


def write_csv(
    path: Path, make: Callable[[np.random.Generator, int], pl.DataFrame], size: int
) -> int:
    random, rows = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() < size:
            file.write(make(random, rows).write_csv(include_header=rows == 0).encode())
            rows += CHUNK_ROWS
    return rows


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def store_plainly(path: Path) -> None:
    original, parquet = path.with_name("original"), path.with_name("floor")
    sender, receiver = socket.socketpair()

    def send() -> None:
        with sender, path.open("rb") as file:
            sender.sendfile(file)

    with ThreadPoolExecutor(1) as pool, receiver, receiver.makefile("rb") as stream:
        pool.submit(send)
        with original.open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 20)
    READERS[path.suffix](original).write_parquet(parquet, compression="uncompressed")
    for written in (original, parquet):
        with written.open("rb") as file:
            os.fsync(file.fileno())
        written.unlink()


def files(folder: Path, size: int) -> Iterator[tuple[str, Path, int]]:
    """Each table's name, its file and its rows."""
    path = folder / "table.csv"
    for make in (numbers, short_numbers, mixed):
        yield f"{make.__name__.replace('_', ' ')}, CSV", path, write_csv(path, make, size)
    table = pl.read_csv(path, try_parse_dates=True)
    for suffix, write, part in (
        (".parquet", pl.DataFrame.write_parquet, table),
        (".json", pl.DataFrame.write_json, table.head(JSON_ROWS)),
        (".jsonl", pl.DataFrame.write_ndjson, table.head(JSON_ROWS)),
    ):
        write(part, other := path.with_suffix(suffix))
        yield f"mixed, {suffix}", other, part.height
    for width in (200, 10_000):
        cells = np.random.default_rng(0).normal(size=(WIDE_CELLS // width, width)).round(3)
        pl.DataFrame(cells).write_csv(path)
        yield f"{width:,} columns", path, len(cells)


def upload(service: Service, path: Path, rows: int) -> float:
    start = time.perf_counter()
    with path.open("rb") as file:
        chunks = iter(partial(file.read, 1 << 20), b"")
        headers = {"Content-Type": "application/octet-stream"}
        dataset = body(service.client.post("/v1/datasets", content=chunks, headers=headers), 201)
    elapsed = time.perf_counter() - start
    assert (dataset["rows"], dataset["findings"]) == (rows, [])
    # Kept copies would fill the page cache, and a virtual machine is slow to hand out new memory.
    service.client.delete(f"/v1/datasets/{dataset['id']}")
    return elapsed


def upload_while_polling(service: Service, path: Path, rows: int) -> tuple[float, float]:
    """The upload's seconds, and the slowest answer from `/health` during it."""
    slowest = 0.0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(upload, service, path, rows)
        while wait([running], POLL_SECONDS).not_done:
            slowest = max(slowest, seconds(partial(service.get, "/health")))
    return running.result(), slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"polars {pl.__version__}, {os.cpu_count()} cores")
    print("| Table | Rows | Slopewise | Times the floor | Slowest /health |")
    print("|---|--:|--:|--:|--:|")
    best, repeats = {}, range(options.repeats)
    with TemporaryDirectory() as folder, closing(Service(Path(folder), workers=0)) as service:
        service.start()
        for name, path, rows in files(Path(folder), options.megabytes * 10**6):
            floor = min(seconds(partial(store_plainly, path)) for _ in repeats)
            times, waits = zip(
                *(upload_while_polling(service, path, rows) for _ in repeats), strict=True
            )
            best[name] = min(times)
            print(
                f"| {name} | {rows:,} | {best[name]:.2f} s | {best[name] / floor:.1f}× "
                f"| {max(waits) * 1e3:.0f} ms |"
            )
    print(f"10,000 columns take {best['10,000 columns'] / best['200 columns']:.1f}× as long as 200")


if __name__ == "__main__":
    main()
