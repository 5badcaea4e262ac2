"""`slopewise serve` with several API processes on one port."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from tests.api.test_operations import metric
from tests.faults.processes import is_gone, running
from tests.service import body, refusal, wait_until

PREDICTIONS = {"route": "/v1/models/{ref}/predict", "status": "200"}


@pytest.fixture(scope="module")
def api(start_module_service):
    """The read key makes it generate a full key, which every process must then ask for."""
    service = start_module_service(api_processes=2, read_key="reader")
    key = (service.data_dir / "api-key").read_text().strip()
    service.client.headers["Authorization"] = f"Bearer {key}"
    for slope in (2, 3):
        rows = [{"x": x, "y": slope * x} for x in range(5)]
        service.train(service.upload(rows), "y", name="line", penalty={"strength": 0})
    return service


@contextmanager
def a_client_of_each(api):
    """Each client keeps one connection, which a different process has accepted."""
    processes = [psutil.Process(api.process.pid), *running(api, "slopewise.server")]
    clients = {}
    with ExitStack() as stack:

        def reaches_all():
            limits = httpx.Limits(keepalive_expiry=None)
            client = httpx.Client(
                base_url=api.url,
                headers=api.client.headers,
                limits=limits,
                trust_env=False,
                timeout=120,
            )
            stream = stack.enter_context(client).get("/health").extensions["network_stream"]
            address = stream.get_extra_info("client_addr")
            for process in processes:
                if address in [each.raddr for each in process.net_connections()]:
                    clients.setdefault(process.pid, client)
            return len(clients) == 2

        wait_until(reaches_all)
        yield list(clients.values())


def predict(client, ref, x=1):
    return client.post(f"/v1/models/{ref}/predict", json=[{"x": x}])


def test_every_process_asks_for_the_key(api):
    with a_client_of_each(api) as clients:
        for client in clients:
            refusal(client.get("/v1/jobs", headers={"Authorization": "Bearer guess"}), 401)


def test_a_move_and_a_deletion_hold_in_every_process_at_once(api):
    with a_client_of_each(api) as clients:
        for turn in range(8):
            version = 1 + turn % 2
            body(clients[turn // 4].put("/v1/aliases/line/live", json={"version": version}))
            for client in clients:
                (answer,) = body(predict(client, "line@live"))["predictions"]
                assert answer["value"] == pytest.approx(1 + version)
        assert clients[0].delete("/v1/models/line@2?force=true").status_code == 204
        for client in clients:
            refusal(predict(client, "line@live"), 404)


def test_metrics_and_traffic_add_up_and_outlive_a_process(api):
    def counts():
        return (
            metric(api, "slopewise_requests_total", **PREDICTIONS),
            metric(api, "slopewise_prediction_warnings_total", code="out_of_range"),
        )

    requests, warnings = counts()
    with a_client_of_each(api) as clients:
        for client in clients * 5:
            body(predict(client, "line@1", x=99))
        wait_until(lambda: counts() == (requests + 10, warnings + 10))
    wait_until(lambda: api.get("/v1/models/line@1/traffic")["warnings"] == {"out_of_range": 10})

    (lost,) = running(api, "slopewise.server")
    lost.kill()
    wait_until(lambda: set(running(api, "slopewise.server")) - {lost})
    with a_client_of_each(api) as clients:
        for client in clients:
            assert 'warnings_total{code="out_of_range"} 10.0' in client.get("/metrics").text


def test_nothing_is_left_after_a_stop(api):
    (other,) = running(api, "slopewise.server")
    counts, children = Path(other.environ()["PROMETHEUS_MULTIPROC_DIR"]), api.children()
    api.stop()
    assert api.process.returncode == 0
    wait_until(lambda: all(map(is_gone, children)))
    assert not counts.exists()
    assert "Traceback" not in api.log()
