"""A limit on file size makes writes fail as they do on a full disk, and needs no privileges."""

import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.faults.processes import result, slow, wait_for_fitting, worker_and_trainer
from tests.service import LINE, refusal, wait_until

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process"),
]


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(database_url=None, lease_seconds=2)


@contextmanager
def files_limited(service, size):
    def limit(soft):
        for process in [psutil.Process(service.process.pid), *service.children()]:
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (soft, psutil.RLIM_INFINITY))

    limit(size)
    try:
        yield
    finally:
        limit(psutil.RLIM_INFINITY)


@pytest.mark.parametrize(
    "room", [pytest.param(0, id="for nothing"), pytest.param(2_000_000, id="for the CSV alone")]
)
def test_an_upload_without_room_is_refused_and_leaves_nothing(service, room):
    table = "a,b\n" + "".join(f"{n % 9},{n % 7}\n" for n in range(400_000))
    before = service.get("/v1/datasets"), set(service.data_dir.glob("datasets/*"))
    with files_limited(service, room):
        problem = refusal(service.client.post("/v1/datasets", files={"file": table}), 503)
    assert "free space" in problem["detail"]
    assert (service.get("/v1/datasets"), set(service.data_dir.glob("datasets/*"))) == before
    wait_until(lambda: not any(service.data_dir.glob("scratch/*")))
    assert service.upload(table)["rows"] == 400_000


def test_predictions_go_on_and_a_running_job_waits_for_room(service):
    dataset = service.upload(LINE)
    expected = result(service, service.start_job(dataset, "y", name="line", **slow()))
    job = service.start_job(dataset, "y", **slow())
    wait_for_fitting(service, job)
    _, trainer = worker_and_trainer(service)
    with files_limited(service, 0):
        assert refusal(service.post_job(dataset, "y"), 503)["code"] == "database_unavailable"
        wait_until(lambda: trainer.cpu_percent(0.5) == 0)
        assert len(service.predict("line", [{"x": 1}])) == 1
    assert result(service, job) == expected
    assert service.finish(job)["attempt"] == 1
