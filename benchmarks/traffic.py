"""What counting traffic costs a one-row prediction, beside the same server with it cut out.

    python -m benchmarks.traffic [--telco FILE] [--seconds 2] [--rounds 9]

The two serve one data folder and are loaded in turn. Each ratio is the median over the rounds.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import psutil

from benchmarks.serving import CONNECTIONS, latencies, request_of
from tests.data import PUBLIC_DATA
from tests.service import Service, environment, free_port, wait_until

UNCOUNTED = """
from slopewise.api.traffic import TrafficRecorder
from slopewise.cli import main
from slopewise.engine.prediction.histograms import Histograms

Histograms.positions = lambda *_: []
TrafficRecorder.add_few = lambda *_: None
main()
"""


def load(port: int, pid: int, requests: Sequence[bytes], seconds: float) -> tuple[float, float]:
    """Requests a second, and the server's processor time for each, in microseconds."""
    server = psutil.Process(pid)
    before = sum(server.cpu_times()[:2])
    count = len(latencies(port, requests, CONNECTIONS, seconds))
    return count / seconds, 1e6 * (sum(server.cpu_times()[:2]) - before) / count


def is_up(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    telco = PUBLIC_DATA / "tables" / "Telco-Customer-Churn.csv"
    parser.add_argument("--telco", type=Path, default=telco, help="IBM's Telco churn table")
    parser.add_argument("--seconds", type=float, default=2, help="of load, each round")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    with TemporaryDirectory() as folder, closing(Service(Path(folder))) as service:
        dataset = service.start().upload(args.telco)
        service.train(dataset, "Churn", name="churn")
        rows = service.get(f"/v1/datasets/{dataset['id']}/rows", limit=1_000)["items"]
        requests, port = [request_of([row]) for row in rows], free_port()
        options = ["--port", str(port), "--data-dir", str(service.data_dir), "--workers", "0"]
        command = [sys.executable, "-c", UNCOUNTED, "serve", *options]
        with (
            Path(folder, "uncounted.log").open("wb") as log,
            subprocess.Popen(command, env=environment(), stdout=log, stderr=log) as bare,
        ):
            try:
                wait_until(lambda: is_up(port))
                servers = (service.port, service.process.pid), (port, bare.pid)
                rounds = [
                    [load(*server, requests, args.seconds) for server in servers]
                    for _ in range(args.rounds)
                ]
            finally:
                bare.terminate()
    figures = np.array(rounds)  # Rounds × servers × measures.
    counted, uncounted = np.median(figures, axis=0)
    ratios = np.median(figures[:, 0] / figures[:, 1], axis=0)
    print("| One row | Counted | Not counted | Ratio |\n|---|--:|--:|--:|")
    for index, label in enumerate(["Requests a second", "Processor time, µs"]):
        print(
            f"| {label} | {counted[index]:,.0f} | {uncounted[index]:,.0f} | {ratios[index]:.1%} |"
        )


if __name__ == "__main__":
    main()
