"""Time a CSV file from upload to stored, against `pandas.read_csv` on the same file.

    python -m benchmarks.upload [--megabytes 200] [--repeats 3]

The upload goes over HTTP to a real service, and ends when the dataset is typed, profiled and synced
to disk. `/health` is polled meanwhile, to show whether the API stays responsive.
"""

import argparse
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from tests.service import Service, body

CHUNK_ROWS = 10_000
POLL_SECONDS = 0.05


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


def upload(service: Service, path: Path, rows: int) -> float:
    start = time.perf_counter()
    with path.open("rb") as file:
        chunks = iter(partial(file.read, 1 << 20), b"")
        headers = {"Content-Type": "text/csv"}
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
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"pandas {pd.__version__}, polars {pl.__version__}, {os.cpu_count()} cores")
    print("| Table | Rows | Slopewise | Ratio | To pandas on one thread | Slowest /health |")
    print("|---|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as name, closing(Service(Path(name), workers=0)) as service:
        service.start()
        path, repeats = Path(name) / "table.csv", range(options.repeats)
        for make in (numbers, short_numbers, mixed):
            rows = write_csv(path, make, options.megabytes * 10**6)
            peer = min(seconds(partial(pd.read_csv, path)) for _ in repeats)
            with pd.option_context("mode.max_threads", 1):
                single = min(seconds(partial(pd.read_csv, path)) for _ in repeats)
            times, waits = zip(
                *(upload_while_polling(service, path, rows) for _ in repeats), strict=True
            )
            print(
                f"| {make.__name__.replace('_', ' ')} | {rows:,} | {min(times):.2f} s "
                f"| {min(times) / peer:.1f}× | {min(times) / single:.1f}× "
                f"| {max(waits) * 1e3:.0f} ms |"
            )


if __name__ == "__main__":
    main()
