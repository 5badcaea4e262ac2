"""Finding, starting and watching the processes of a service that a test owns."""

import subprocess
import time
from contextlib import contextmanager, suppress
from functools import cache
from math import ceil

import psutil

from tests.engine.fits import fit
from tests.service import COMMAND, ENDLESS, LINE, wait_until

WORKER, TRAINER = "slopewise.worker", "slopewise.worker.trainer_process"


def lasting(seconds, rows):
    """A job that runs at least so long on this machine, and whose every step moves the weights."""
    columns = {name: [row[name] for row in rows] for name in "xy"}

    def job(epochs):
        return ENDLESS | {"solver": ENDLESS["solver"] | {"max_iterations": epochs}}

    def timed(epochs):
        start = time.process_time()
        fit(columns, **job(epochs))
        return time.process_time() - start

    timed(1)  # The first fit also pays for imports.
    overhead, epochs = timed(1), 10
    while (spent := timed(epochs) - overhead) < seconds / 8:
        epochs *= 2
    return job(ceil(epochs * seconds / spent))


@cache
def slow():
    """A job on LINE that leaves time to interrupt it."""
    return lasting(1.5, LINE)


def running(service, module):
    found = []
    for process in service.children():
        with suppress(psutil.NoSuchProcess):
            found += [process] if module in process.cmdline() else []
    return found


def worker_and_trainer(service):
    """Of a service with one worker."""
    (trainer,) = wait_until(lambda: running(service, TRAINER))
    return trainer.parent(), trainer


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def extra_worker(service):
    command = [COMMAND, "worker", "--data-dir", service.data_dir]
    with (
        service.log_path.open("ab") as log,
        subprocess.Popen(command, env=service.env, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def state(service, job):
    return service.get(f"/v1/jobs/{job['id']}")


def costs(service, job):
    items = service.get(f"/v1/jobs/{job['id']}/history", limit=10_000)["items"]
    return [(item["iteration"], item["cost"]) for item in items]


def wait_for_fitting(service, job, attempt=1):
    def is_fitting():
        now = state(service, job)
        assert now["status"] in ("queued", "running"), now
        return (now["attempt"], now["stage"]) == (attempt, "fitting")

    wait_until(is_fitting)


def result(service, job):
    """The weights and the history of a job that must succeed."""
    job = service.finish(job)
    assert job["status"] == "succeeded", job["error"]
    model = service.get(f"/v1/models/{job['model_id']}")
    return model["intercept"], model["weights"], costs(service, job)
