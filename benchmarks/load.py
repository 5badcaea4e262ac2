"""What each heavy request does to everyone else: their p99, and the API process's memory.

    python -m benchmarks.load [--scale 10] [--only WORD]

A scale of 1 is a request of the usual size. While each runs, one process asks in turn for /health
and for one row from another model.
"""

import argparse
import json
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from slopewise.settings import Settings
from slopewise.store import queue
from slopewise.store.handle import open_store
from tests import large
from tests.service import LINE, Service, body
from tests.store.rows import iterations

PROBES = (("GET", "/health", None), ("POST", "/v1/models/other/predict", '{"rows": [{"x0": 1}]}'))
LEAST_SECONDS = 1

Request = tuple[str, str, Any]
"""A method, a path under /v1, and a body."""


def probe(port: int, pipe: Connection) -> None:
    """In a process of its own, so that the heavy request's client cannot hold it up."""
    pipe.send("ready")
    while pipe.recv():
        found: list[list[float]] = [[] for _ in PROBES]
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            while not pipe.poll(0.005):
                for seconds, request in zip(found, PROBES, strict=True):
                    started = time.perf_counter()
                    connection.request(*request)
                    response = connection.getresponse()
                    answer = response.read()
                    assert response.status == 200, answer
                    seconds.append(time.perf_counter() - started)
        pipe.recv()
        pipe.send(found)


@contextmanager
def probing(port: int) -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=probe, args=(port, theirs))
    process.start()
    try:
        ours.recv()
        yield ours
    finally:
        process.kill()


def table(rows: int, columns: int = 10) -> bytes:
    random = np.random.default_rng(0)
    x = random.uniform(0, 9, (rows, columns)).round(3)
    frame = pl.DataFrame(x, [f"x{n}" for n in range(columns)])
    return frame.with_columns(y=x.sum(axis=1) + random.normal(size=rows)).write_csv().encode()


def heavy_requests(service: Service, scale: int) -> dict[str, Callable[[], Request]]:
    """Each is made only when its turn comes, along with what it needs stored."""
    rows = 50_000 * scale
    makers = {
        "ten": lambda: large.with_inputs(10),
        "wide": lambda: large.with_inputs(200),
        "levels": lambda: large.with_levels(20_000 * scale),
        "classes": lambda: large.with_classes(100 * scale),
    }
    csv, export = cache(lambda: table(rows)), cache(lambda name: makers[name]())
    dataset = cache(lambda: service.upload(csv())["id"])
    wide = cache(lambda: service.upload(table(50, 500 * scale))["id"])
    model = cache(lambda name: f"models/{large.add_model(service, name, export(name))['id']}")

    def predict(name: str, row: dict[str, Any], count: int, **options: Any) -> Request:
        return "POST", f"{model(name)}/predict", {"rows": [row] * count, **options}

    def history() -> Request:
        service.start_job(service.upload(LINE), "y")
        with open_store(Settings(data_dir=service.data_dir)) as store:
            attempt = queue.claim(store, "benchmark", 600)
            queue.fail(store, attempt, iterations(*range(20_000 * scale)), "diverged", "")
        return "GET", f"jobs/{attempt.id}/history?limit=1000000", None

    def evaluate(**fields: Any) -> Request:
        return "POST", f"{model('ten')}/evaluate", {"dataset_id": dataset(), **fields}

    def view(name: str, path: str) -> Callable[[], Request]:
        return lambda: ("GET", model(name) + path, None)

    full, two = {f"x{n}": 1.25 for n in range(10)}, {"x0": 1, "x1": 2}
    return {
        "Upload": lambda: ("POST", "datasets", csv()),
        "Upload, wide": lambda: ("POST", "datasets", table(50, 500 * scale)),
        "Start a job, wide": lambda: ("POST", "jobs", {"dataset_id": wide(), "target": "y"}),
        "Read a dataset, wide": lambda: ("GET", f"datasets/{wide()}", None),
        "Join datasets": lambda: ("POST", "datasets", {"from": [dataset()] * 2}),
        "Page of rows": lambda: ("GET", f"datasets/{dataset()}/rows?limit={rows // 5}", None),
        "Predict JSON": lambda: predict("ten", full, rows // 5),
        "Predict, 2 of 200 inputs": lambda: predict("wide", two, 20_000 * scale),
        "Predict, many classes": lambda: predict("classes", two, 500 * scale),
        "Predict with reasons": lambda: predict("ten", full, rows // 10, explain=True, reasons=4),
        "Predict a file": lambda: ("POST", f"{model('ten')}/predict", csv()),
        "Predict a dataset": lambda: ("POST", f"{model('ten')}/predict", {"dataset_id": dataset()}),
        "Evaluate": evaluate,
        "Evaluate, compare and slice": lambda: evaluate(against="other", by="x1"),
        "Traffic": view("ten", "/traffic"),
        "Import a model": lambda: ("POST", "models", export("levels")),
        "Read a model": view("levels", ""),
        "Read a model, many classes": view("classes", ""),
        "Weights": view("levels", "/weights"),
        "Effects": view("levels", "/effects"),
        "Boundary": view("classes", "/boundary"),
        "Export SQL": view("levels", "/export?format=sql"),
        "Export a rating table": view("levels", "/export?format=table"),
        "First prediction of a large model": lambda: predict("levels", {"shop": "shop 1"}, 1),
        "History": history,
        "List models": lambda: ("GET", "models?limit=1000", None),
        "List datasets": lambda: ("GET", "datasets?limit=1000", None),
    }


def measure(service: Service, prober: Connection, request: Request) -> tuple[list[float], int]:
    """The p99 of each probe and the growth in bytes. A quick request is repeated."""
    method, path, content = request
    content = json.dumps(content) if isinstance(content, dict) else content
    prober.send(True)
    with large.growth(service) as grown:
        deadline = time.monotonic() + LEAST_SECONDS
        while time.monotonic() < deadline:
            with service.client.stream(method, f"/v1/{path}", content=content) as response:
                assert response.is_success, response.read()
                for _ in response.iter_raw():
                    pass
    prober.send(False)
    return [float(np.quantile(seconds, 0.99)) for seconds in prober.recv()], grown.bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--only", default="", help="Run the requests whose title holds this.")
    options = parser.parse_args()
    with (
        TemporaryDirectory() as folder,
        closing(Service(Path(folder), workers=0)) as service,
        probing(service.port) as prober,
    ):
        service.start().client.timeout = None
        large.add_model(service, "other", large.with_inputs(1))
        body(service.client.request(*PROBES[1][:2], content=PROBES[1][2]))
        print("| While this runs | p99 of `/health` | p99 of one row | API growth |")
        print("|---|--:|--:|--:|")
        for title, make in heavy_requests(service, options.scale).items():
            if options.only.lower() in title.lower():
                p99s, grown = measure(service, prober, make())
                times = " | ".join(f"{1_000 * p99:.0f} ms" for p99 in p99s)
                print(f"| {title} | {times} | {grown / 1e6:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
