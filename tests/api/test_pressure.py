"""Ordinary requests that could cost far more than their size, sent to a service under a cap."""

import json
import resource
import socket
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from slopewise.settings import MIB, Settings
from slopewise.store import queue
from slopewise.store.handle import open_store
from tests import large
from tests.service import LINE, body, wait_until
from tests.store.rows import iterations

pytestmark = pytest.mark.extended

SPARE_MEMORY = 600 * MIB
MODEST = 100 * MIB


@pytest.fixture(scope="module")
def api(start_module_service):
    service = start_module_service(workers=0)
    large.add_model(service, "wide", large.with_inputs(200))
    service.predict("wide", [{"x0": 1}])
    service.upload(LINE)
    # Processes that it starts from now on inherit the cap. Only Linux can set it from outside.
    if psutil.LINUX:
        process = psutil.Process(service.process.pid)
        cap = process.memory_info().data + SPARE_MEMORY
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
    return service


def processor_seconds(service):
    """Unlike the clock's, these do not depend on what else the machine is doing."""
    return sum(psutil.Process(service.process.pid).cpu_times()[:2])


@contextmanager
def sent(service, *requests):
    """Connections that have sent these bytes."""
    with ExitStack() as stack:
        address = "127.0.0.1", service.port
        opened = [stack.enter_context(socket.create_connection(address, 120)) for _ in requests]
        for connection, request in zip(opened, requests, strict=True):
            connection.sendall(request)
        yield opened


def head(line, length=0):
    return f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.mark.parametrize("count", [20_000, 100_000])
def test_rows_with_few_of_many_inputs(api, count):
    rows = [{"x0": 1, "x1": n % 9} for n in range(count)]
    with large.growth(api) as grown:
        response = api.client.post("/v1/models/wide/predict", json={"rows": rows})
    predictions = body(response)["predictions"]
    assert [found["value"] for found in predictions] == [1 + row["x1"] for row in rows]
    (warning,) = predictions[-1]["warnings"]
    assert "'x2' is absent, as are 'x3', 'x4', 'x5' and 194 more" in warning["message"]
    assert len(response.content) < 250 * count
    assert grown.bytes < MODEST


def test_an_error_in_a_late_batch_names_its_row(api):
    rows = [{"x0": 1}] * 12_000 + [{"x0": "soon"}]
    problem = body(api.client.post("/v1/models/wide/predict", json={"rows": rows}), 422)
    assert "rows[12000]" in problem["detail"]


def test_a_row_of_misnamed_fields(api):
    before = processor_seconds(api)
    (found,) = api.predict("wide", [{"x0": 1} | {f"x{n}z": 1 for n in range(1, 700)}])
    assert "rename 'x1z' to 'x1'" in found["warnings"][0]["message"]
    assert processor_seconds(api) - before < 0.5


def test_lists_hold_summaries_and_large_models_are_viewed_elsewhere(api):
    document = large.with_classes(1_000)
    table = "\n".join(",".join(f"{start}{n}" for n in range(2_000)) for start in ("c", 1, 2))
    with large.growth(api) as grown:
        for _ in range(3):
            assert large.add_model(api, "classes", document)["metrics"]["train"]["confusion"]
        api.upload(table)
        models, datasets = api.client.get("/v1/models"), api.client.get("/v1/datasets")
    assert body(models)["items"][0]["metrics"]["train"]["accuracy"] == 1
    assert body(datasets)["items"][0]["column_count"] == 2_000
    assert len(models.content) + len(datasets.content) < 20_000
    assert grown.bytes < MODEST


def test_a_long_history(api):
    job = api.start_job(api.upload(LINE), "y")
    url = api.env.get("SLOPEWISE_DATABASE_URL")
    with open_store(Settings(data_dir=api.data_dir, database_url=url)) as store:
        attempt = queue.claim(store, "worker", 1_000)
        queue.fail(store, attempt, iterations(*range(100_000)), "diverged", "It did.")
    with large.growth(api) as grown:
        items = api.get(f"/v1/jobs/{job['id']}/history", limit=99_999)["items"]
    assert [item["iteration"] for item in items] == list(range(99_999))
    assert grown.bytes < MODEST / 4


def test_idle_streams_cost_next_to_nothing(api):
    job = api.start_job(api.upload(LINE), "y")
    with sent(api, *[head(f"GET /v1/jobs/{job['id']}/events")] * 200) as streams:
        assert all(stream.recv(12) == b"HTTP/1.1 200" for stream in streams)
        wait_until(lambda: psutil.Process(api.process.pid).cpu_percent(1) < 15)
        before = processor_seconds(api)
        time.sleep(2)
        assert processor_seconds(api) - before < 0.3
        body(api.client.post(f"/v1/jobs/{job['id']}/cancel"))
        for stream in streams:
            with stream.makefile("rb") as lines:
                assert b"event: end\n" in lines


def test_work_for_a_client_that_hung_up_is_dropped(api):
    request = json.dumps({"rows": [{"x0": 1}] * 900_000, "explain": True}).encode()
    with sent(api, head("POST /v1/models/wide/predict", len(request)) + request):
        wait_until(lambda: list(api.data_dir.glob("scratch/*/answer")))
        children = api.children()
    wait_until(lambda: not all(child.is_running() for child in children))
    wait_until(lambda: not list(api.data_dir.glob("scratch/*")))
    assert api.predict("wide", [{"x0": 1}] * 5_000)


def test_uploads_that_go_silent(start_service):
    service = start_service(workers=0, read_timeout_seconds=2)
    if psutil.LINUX:
        psutil.Process(service.process.pid).rlimit(resource.RLIMIT_NOFILE, (1_024, 1_024))
    starts = [b"x,y\n" + b"1,2\n" * (20_000 if n % 2 else 1) for n in range(340)]
    uploads = [head("POST /v1/datasets", MIB) + start for start in starts]
    with sent(service, b"POST /v1/datasets HTTP/1.1\r\nHo", *uploads) as (headless, *silent):
        assert service.get("/health") == {"status": "ok"}
        assert {connection.recv(12) for connection in silent} == {b"HTTP/1.1 408"}
        assert headless.recv(1) == b""
    assert service.upload(LINE)["rows"] == 4
    assert '"level":"error"' not in service.log()
