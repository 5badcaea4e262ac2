"""Finding, starting and watching the processes of a service that a test owns."""

import subprocess
from contextlib import contextmanager, suppress

import psutil

from tests.service import COMMAND, ENDLESS, wait_until

WORKER, TRAINER = "slopewise.worker", "slopewise.worker.trainer_process"
# A job on LINE that lasts long enough to be interrupted, and whose every step moves the weights.
SLOW = ENDLESS | {"solver": ENDLESS["solver"] | {"max_iterations": 600}}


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
