"""A limit on file size makes writes fail as they do on a full disk, and needs no privileges."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests import large
from tests.faults.processes import result, slow, wait_for_fitting, worker_and_trainer
from tests.service import LINE, body, refusal, wait_until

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


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_on_a_disk_that_is_really_full(small_disk, start_service):
    service = start_service(workers=0, data_dir=small_disk / "data", database_url=None)
    large.add_model(service, "line", large.with_inputs(1))
    dataset = service.upload(LINE)
    wait_until((service.data_dir / "reserve").exists)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(40 << 20))

    assert refusal(service.client.get("/ready"), 503)["code"] == "storage_unavailable"
    refusal(service.client.post("/v1/datasets", json={"rows": LINE}), 503)
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    request = {"content": '{"rows": [{"x0": 2}]}', "headers": as_curl_sends_it}
    assert body(service.client.post("/v1/models/line/predict", **request))["predictions"]
    assert service.client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert service.get("/ready")["storage"] == "ok"
