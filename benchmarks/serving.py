"""How quickly Slopewise answers over HTTP, beside a FastAPI route that does nothing.

    python -m benchmarks.serving [--telco FILE] [--seconds 2] [--rounds 5]

Both servers run on loopback under the same uvicorn. They are loaded in turn, and each ratio is the
median over the rounds.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import numpy as np
import polars as pl
import psutil
from fastapi import FastAPI
from pydantic import BaseModel

from tests.data import PUBLIC_DATA, ROOT
from tests.service import Service, free_port, wait_until

CONNECTIONS = 16
PATH = "/v1/models/churn/predict"

empty_app = FastAPI()


class Server(NamedTuple):
    port: int
    pid: int


class Rows(BaseModel):
    rows: list[dict[str, Any]]


@empty_app.post(PATH)
async def do_nothing(body: Rows) -> dict[str, Any]:
    return {}


@contextmanager
def empty_server() -> Iterator[Server]:
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --no-access-log --log-level warning".split()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.serving:empty_app", *options]

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/docs", trust_env=False).is_success
        return False

    with subprocess.Popen(command, cwd=ROOT) as process:
        try:
            wait_until(is_up)
            yield Server(port, process.pid)
        finally:
            process.terminate()


def request_of(rows: Sequence[dict[str, Any]], path: str = PATH, **options: Any) -> bytes:
    body = json.dumps({"rows": rows, **options})
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def latencies(
    port: int, requests: Sequence[bytes], connections: int, seconds: float
) -> list[float]:
    """Over bare sockets: an HTTP client would be slower than the servers that it measures."""
    found: list[float] = []
    pending, deadline = cycle(requests), time.perf_counter() + seconds

    async def keep_asking() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with closing(writer):
            while (started := time.perf_counter()) < deadline:
                writer.write(next(pending))
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.match(rb"HTTP/1.1 200 .*content-length: (\d+)", head, re.DOTALL)
                assert length, head
                await reader.readexactly(int(length[1]))
                found.append(time.perf_counter() - started)

    async def load() -> None:
        await asyncio.gather(*(keep_asking() for _ in range(connections)))

    asyncio.run(load())
    return found


def one_row(
    servers: Sequence[Server], rows: list[dict[str, Any]], seconds: float, rounds: int
) -> tuple[str, str]:
    """The rate, and the server's processor time per request, which other work disturbs less."""
    requests = [request_of([row]) for row in rows]

    def measure(server: Server) -> tuple[float, float]:
        process = psutil.Process(server.pid)
        before = sum(process.cpu_times()[:2])
        count = len(latencies(server.port, requests, CONNECTIONS, seconds))
        return count / seconds, 1e6 * (sum(process.cpu_times()[:2]) - before) / count

    # Each is rounds × servers.
    rates, costs = np.array([list(map(measure, servers)) for _ in range(rounds)]).transpose(2, 0, 1)
    (ours, empty), (our_cost, empty_cost) = np.median(rates, axis=0), np.median(costs, axis=0)
    share, cost_ratio = median(a / b for a, b in rates), median(a / b for a, b in costs)
    return (
        f"{ours:,.0f} a second | {empty:,.0f}, empty route | {share:.0%}",
        f"{our_cost:.0f} µs | {empty_cost:.0f} µs, empty route | {cost_ratio:.2f}×",
    )


def many_rows(
    servers: Sequence[Server], rows: list[dict[str, Any]], seconds: float, rounds: int
) -> str:
    requests = [request_of(rows)]
    times = [
        [1000 * median(latencies(port, requests, 1, seconds)) for port, _ in servers]
        for _ in range(rounds)
    ]
    ours, empty = np.median(times, axis=0)
    ratio = median(a / b for a, b in times)
    return f"{ours:.1f} ms | {empty:.1f} ms, empty route | {ratio:.2f}×"


def made_up_table(rows: int, columns: int) -> str:
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(rows, columns))
    target = inputs @ rng.normal(size=columns) + rng.normal(size=rows)
    return pl.DataFrame(inputs).with_columns(y=target).write_csv(float_precision=4)


def small_job(service: Service, rounds: int) -> str:
    dataset = service.upload(made_up_table(1_000, 10))
    times = []
    for _ in range(rounds):
        time.sleep(1)  # So that the worker is idle, as it is when a user comes.
        started = time.perf_counter()
        job = service.finish(service.start_job(dataset, "y"))
        whole = time.perf_counter() - started
        times.append((whole, service.get(f"/v1/models/{job['model_id']}")["fit"]["seconds"]))
    whole, fit = 1000 * np.median(times, axis=0)
    return f"{whole:.0f} ms | {fit:.0f} ms, the fit | {whole / fit:.1f}×"


def while_training(service: Service, rows: list[dict[str, Any]], seconds: float) -> str:
    requests = [request_of([row]) for row in rows]

    def p99() -> float:
        return 1000 * quantiles(latencies(service.port, requests, CONNECTIONS, seconds), n=100)[-1]

    dataset = service.upload(made_up_table(200_000, 20))
    idle = p99()
    endless = {"method": "adam", "max_iterations": 1_000_000, "tolerance": 0}
    job = service.start_job(
        dataset, "y", solver=endless, penalty={"strength": 0}, validation={"method": "none"}
    )
    url = f"/v1/jobs/{job['id']}"
    wait_until(lambda: service.get(f"{url}/history")["items"])
    busy = p99()
    assert service.get(url)["status"] == "running"
    service.client.post(f"{url}/cancel")
    return f"{busy:.1f} ms | {idle:.1f} ms, idle | {busy / idle:.2f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    telco = PUBLIC_DATA / "tables" / "Telco-Customer-Churn.csv"
    parser.add_argument("--telco", type=Path, default=telco, help="IBM's Telco churn table")
    parser.add_argument("--seconds", type=float, default=2, help="of load, each round")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    packages = ("slopewise", "fastapi", "uvicorn", "pydantic", "orjson", "numpy")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"Python {sys.version.split()[0]}, {versions}; {os.cpu_count()} cores; SQLite\n")
    with (
        TemporaryDirectory() as folder,
        closing(Service(Path(folder))) as service,
        empty_server() as empty,
    ):
        dataset = service.start().upload(args.telco)
        service.train(dataset, "Churn", name="churn")
        rows = service.get(f"/v1/datasets/{dataset['id']}/rows", limit=1_000)["items"]
        load = (Server(service.port, service.process.pid), empty), rows, args.seconds, args.rounds
        print("| Work | Slopewise | Beside | Ratio |\n|---|--:|--:|--:|")
        rate, cost = one_row(*load)
        print(f"| One row, {CONNECTIONS} connections | {rate} |")
        print(f"| The server's processor time for one row | {cost} |")
        print(f"| 1,000 rows | {many_rows(*load)} |")
        print(f"| A default job on 1,000 rows | {small_job(service, args.rounds)} |")
        print(
            f"| One row's p99 while a job trains | {while_training(service, rows, args.seconds)} |"
        )


if __name__ == "__main__":
    main()
