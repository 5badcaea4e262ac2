"""Workers that die, stall or are told to stop in the middle of a job."""

import signal

import psutil
import pytest

from slopewise.settings import Settings
from slopewise.store.handle import open_store
from tests.faults.processes import (
    extra_worker,
    is_gone,
    result,
    slow,
    state,
    wait_for_fitting,
    worker_and_trainer,
)
from tests.service import ENDLESS, LINE, wait_until

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(lease_seconds=4)


@pytest.fixture(scope="module")
def undisturbed(service):
    return result(service, service.start_job(service.upload(LINE), "y", **slow()))


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
@pytest.mark.parametrize("victim", ["worker", "trainer"])
def test_the_job_ends_as_if_nothing_had_happened(service, undisturbed, victim, fault):
    job = service.start_job(service.upload(LINE), "y", **slow())
    wait_for_fitting(service, job)
    worker, trainer = worker_and_trainer(service)
    {"worker": worker, "trainer": trainer}[victim].send_signal(fault)
    assert result(service, job) == undisturbed
    assert state(service, job)["attempt"] == 2
    wait_until(lambda: is_gone(trainer))


def test_a_job_that_keeps_killing_its_trainer_fails_and_the_queue_moves_on(service):
    dataset = service.upload(LINE)
    texts = service.upload([row | {"note": "a long text " * row["x"]} for row in LINE])
    streamed = ENDLESS | {
        "executor": "stream",
        "solver": ENDLESS["solver"] | {"method": "gd"},
        "features": {"steps": [{"op": "words", "column": "note"}]},
    }
    killer, waiting = service.start_job(texts, "y", **streamed), service.start_job(dataset, "y")
    for attempt in (1, 2, 3):
        wait_for_fitting(service, killer, attempt)
        _, trainer = worker_and_trainer(service)
        trainer.kill()
    error = service.finish(killer)["error"]
    assert error["code"] == "worker_died"
    assert "3 attempts" in error["detail"]
    assert "Memory grows with the length of the texts in 'note'" in error["detail"]
    assert "stream" not in error["detail"]
    assert service.finish(waiting)["status"] == "succeeded"


def test_a_paused_worker_that_wakes_overwrites_nothing(start_service, undisturbed):
    service = start_service(workers=0, lease_seconds=4)
    dataset = service.upload(LINE)
    job = service.start_job(dataset, "y", **slow())
    with extra_worker(service) as process:
        wait_for_fitting(service, job)
        sleeper = psutil.Process(process.pid)
        pause_between_writes(service, sleeper)
        with extra_worker(service):
            assert result(service, job) == undisturbed
        finished = state(service, job)
        sleeper.resume()
        service.train(dataset, "y")  # Only the worker that woke is left to do this.
    assert (state(service, job), result(service, job)) == (finished, undisturbed)
    assert len(service.get("/v1/models")["items"]) == 2


def pause_between_writes(service, worker):
    """Paused inside one, it would hold SQLite's only write lock, and no `serve` watches it."""
    settings = Settings(
        data_dir=service.data_dir, database_url=service.env.get("SLOPEWISE_DATABASE_URL")
    )
    with open_store(settings) as store, store.database.write():
        worker.suspend()
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
