"""Upload and train a table several times the size of a memory cap. Linux only.

    python -m benchmarks.larger_than_memory [--rows 20000000] [--cap-mib 1024] [--dask]

Each of the service's processes runs under the cap (RLIMIT_DATA), and their resident memory is
added up too. The full size needs about 12 GB of free disk. `--dask` also fits on a local cluster,
which has no cap, and counts the bytes that cross the loopback interface meanwhile.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import psutil

from tests.scale.servers import Dask
from tests.service import Service, body

MIB = 1 << 20
NUMBERS = 26
CITIES = 50
CHUNK_ROWS = 100_000
WEIGHTS = np.linspace(-1, 1, NUMBERS)
NAMES = [f"x{index}" for index in range(NUMBERS)]
COLUMNS = [*NAMES, "city", "amount", "bought"]


def chunks(rows: int) -> Iterator[pl.DataFrame]:
    """A linear target and a logistic one, both with known weights."""
    random = np.random.default_rng(0)
    for start in range(0, rows, CHUNK_ROWS):
        size = min(CHUNK_ROWS, rows - start)
        numbers = random.normal(size=(size, NUMBERS)).round(2)
        city = random.integers(CITIES, size=size)
        score = numbers @ WEIGHTS + np.sin(city)
        yield pl.DataFrame(numbers, schema=NAMES).with_columns(
            city="city " + pl.Series(city).cast(pl.String),
            amount=(score + random.normal(size=size)).round(3),
            bought=score + random.logistic(size=size) > 0,
        )


def write_csv(path: Path, rows: int) -> None:
    with path.open("wb") as file:
        for index, chunk in enumerate(chunks(rows)):
            chunk.write_csv(file, include_header=index == 0)


def processes(service: Service) -> list[psutil.Process]:
    return [psutil.Process(service.process.pid), *service.children()]


def resident_bytes(service: Service) -> int:
    """Without pages that are backed by files, which the system can drop at any time."""
    total = 0
    for process in processes(service):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total


def measured(service: Service, label: str, work: Callable[[], Any]) -> Any:
    started, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work)
        while not running.done():
            peak = max(peak, resident_bytes(service))
            time.sleep(0.05)
    result = running.result()
    print(f"{label}: {time.perf_counter() - started:.1f} s, peak {peak / MIB:,.0f} MiB in all")
    return result


def upload(service: Service, path: Path) -> Any:
    with path.open("rb") as file:
        headers = {"Content-Type": "text/csv"}
        response = service.client.post("/v1/datasets", content=file, headers=headers, timeout=None)
    return body(response, 201)


def fit(service: Service, dataset: Any, target: str, executor: str) -> None:
    features = {"columns": [*NAMES, "city"]}
    train = partial(service.train, dataset, target, features=features, executor=executor)
    sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    model = measured(service, f"Default job on {target!r}", train)
    sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
    found = {weight["term"]: weight["weight"] for weight in model["weights"]}
    error = np.abs([found[name] for name in NAMES] - WEIGHTS).max()
    print(
        f"  executor {model['fit']['executor']}, {model['fit']['passes']} passes, "
        f"{sent / MIB:.1f} MiB over loopback, weights within {error:.4f} of the true ones"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--cap-mib", type=int, default=1024)
    parser.add_argument("--dask", action="store_true")
    options = parser.parse_args()
    cap = options.cap_mib * MIB
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        write_csv(csv := folder / "table.csv", options.rows)
        size = 8 * options.rows * len(COLUMNS)
        print(
            f"{options.rows:,} rows × {len(COLUMNS)} columns: {csv.stat().st_size / MIB:,.0f} MiB "
            f"as CSV, {size / MIB:,.0f} MiB as float64, {size / cap:.1f}× the cap"
        )
        service = stack.enter_context(closing(Service(folder, max_upload_bytes=1 << 40))).start()
        for process in processes(service):
            process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        dataset = measured(service, "Upload", partial(upload, service, csv))
        for target in ("amount", "bought"):
            fit(service, dataset, target, "auto")
        if options.dask:
            service.stop()
            service.env["SLOPEWISE_DASK_ADDRESS"] = (
                stack.enter_context(closing(Dask())).start().address
            )
            service.start()
            for target in ("amount", "bought"):
                fit(service, dataset, target, "dask")


if __name__ == "__main__":
    main()
