"""Starting and stopping `slopewise serve`."""

import signal
import socket
import subprocess

import pytest

from tests.faults.processes import is_gone, result, slow, state, wait_for_fitting
from tests.service import COMMAND, ENDLESS, LINE, environment, wait_until


def test_a_busy_port_is_one_clear_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        command = [COMMAND, "serve", "--port", str(port)]
        run = subprocess.run(
            command, cwd=tmp_path, env=environment(), capture_output=True, text=True
        )
    assert run.returncode != 0
    (line,) = run.stderr.splitlines()
    assert f"port {port}: Address already in use" in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.extended
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_however_it_ends_no_process_stays_and_the_job_is_handed_back(start_service, ending):
    service = start_service(lease_seconds=1_000)
    job = service.start_job(service.upload(LINE), "y", **ENDLESS)
    wait_for_fitting(service, job)
    children = service.children()
    service.process.send_signal(ending)
    assert service.process.wait() == (-ending if ending == signal.SIGKILL else 0)
    wait_until(lambda: all(map(is_gone, children)))
    assert f"{service.url}/docs" in service.log()
    assert "Traceback" not in service.log()
    service.workers = 0
    assert state(service.start(), job)["status"] == "queued"


@pytest.mark.extended
def test_killing_everything_changes_no_history_and_no_prediction(start_service):
    service = start_service(lease_seconds=3)
    dataset = service.upload(LINE)
    finished = service.start_job(dataset, "y", name="line", **slow())
    expected, predicted = result(service, finished), service.predict("line", [{"x": 100}])
    interrupted = service.start_job(dataset, "y", name="line", **slow())
    wait_for_fitting(service, interrupted)
    service.kill()
    service.start()
    assert result(service, finished) == result(service, interrupted) == expected
    assert service.predict("line@1", [{"x": 100}]) == predicted
    assert len(service.get("/v1/models")["items"]) == 2
