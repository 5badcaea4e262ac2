"""A real `slopewise serve` process on loopback, and short ways to drive it."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import httpx
import psutil

COMMAND = Path(sys.executable).with_name("slopewise")
ENDED = ("succeeded", "failed", "cancelled")
LINE = [{"x": x, "y": 2 * x + 1} for x in range(1, 5)]
# A job on LINE that runs until it is stopped.
ENDLESS = {
    "penalty": {"strength": 0},
    "validation": {"method": "none"},
    "solver": {"method": "sgd", "learning_rate": 1e-6, "max_iterations": 1_000_000, "tolerance": 0},
}


def wait_until(condition, seconds=120):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.05)
    return value


# A server binds its port some time after it is chosen. These lie below the ports that the system
# gives to outgoing connections, and each test worker has its own, so none is taken meanwhile.
_FIRST_PORT = 12_000 + 2_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 2_000))


def free_port():
    for port in islice(_PORTS, 2_000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port is free.")


def environment(**settings):
    """This process's environment, with `settings` in place of any that the developer has set."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SLOPEWISE_")}
    chosen = {f"SLOPEWISE_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
    return inherited | chosen


def body(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status):
    """The problem document that the response must be."""
    problem = body(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    return problem


class Service:
    """Keeps its data and its log in `folder`. It may be stopped or killed, and started again."""

    def __init__(self, folder, workers=1, **settings):
        self.data_dir = Path(settings.pop("data_dir", folder / "data"))
        self.log_path = folder / "serve.log"
        self.workers = workers
        self.env = environment(**settings)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {key}"} if (key := settings.get("api_key")) else {}
        self.client = httpx.Client(
            base_url=self.url,
            headers=headers,
            timeout=120,
            trust_env=False,
            limits=httpx.Limits(keepalive_expiry=1),
        )
        self.process = None

    def start(self):
        options = ["--port", self.port, "--data-dir", self.data_dir, "--workers", self.workers]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [COMMAND, "serve", *map(str, options)], env=self.env, stdout=log, stderr=log
            )
        wait_until(self._is_up)
        return self

    def _is_up(self):
        assert self.process.poll() is None, self.log()
        with suppress(httpx.TransportError):
            return self.client.get("/health").is_success

    def stop(self):
        if self.process is not None and self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(60)
            except subprocess.TimeoutExpired:
                self.kill()
                raise

    def kill(self):
        """`kill -9`, for the service and every process that it started."""
        for process in [self.process, *self.children()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def close(self):
        self.client.close()
        self.stop()

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def log(self):
        return self.log_path.read_text()

    def get(self, path, **params):
        return body(self.client.get(path, params=params or None))

    def upload(self, table, name=None, options=None):
        """Store a file (a Path), a file's content (bytes or text) or a list of rows."""
        if isinstance(table, list):
            request = {"rows": table, "name": name, "options": options}
            given = {key: value for key, value in request.items() if value is not None}
            return body(self.client.post("/v1/datasets", json=given), 201)
        file = (table.name, table.read_bytes()) if isinstance(table, Path) else ("table", table)
        fields = {"name": name or "", "options": json.dumps(options) if options else ""}
        return body(self.client.post("/v1/datasets", files={"file": file}, data=fields), 201)

    def post_job(self, dataset, target=None, **spec):
        request = {"dataset_id": dataset["id"], "target": target, **spec}
        return self.client.post("/v1/jobs", json=request)

    def start_job(self, dataset, target=None, **spec):
        return body(self.post_job(dataset, target, **spec), 202)

    def finish(self, job):
        """The job once it has ended, however it ended."""
        while job["status"] not in ENDED:
            job = self.get(f"/v1/jobs/{job['id']}", wait=60)
        return job

    def train(self, dataset, target=None, **spec):
        """The model of a job that must succeed."""
        job = self.finish(self.start_job(dataset, target, **spec))
        assert job["status"] == "succeeded", job["error"]
        return self.get(f"/v1/models/{job['model_id']}")

    def predict(self, ref, rows, **options):
        response = self.client.post(f"/v1/models/{ref}/predict", json={"rows": rows, **options})
        return body(response)["predictions"]
