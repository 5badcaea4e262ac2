"""The database and the bucket go away, and come back."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from uuid import uuid4

import pytest

from tests.faults.processes import extra_worker
from tests.scale.servers import LOOPBACK, Nginx, Standby
from tests.service import LINE, body, refusal, wait_until

pytestmark = pytest.mark.extended

# Far above the service's timeouts, for a busy machine's sake, and far below for ever.
BOUNDED_SECONDS = 45


@contextmanager
def steady_predictions(service, ref):
    """Gives the list that their values go into. One failure fails the block."""
    values, enough = [], threading.Event()

    def predict():
        while not enough.wait(0.01):
            values.append(service.predict(ref, [{"x": 1}])[0]["value"])

    with ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(predict) for _ in range(4)]
        try:
            yield values
        finally:
            enough.set()
    for client in clients:
        client.result()


def wait_for_more(values):
    count = len(values)
    wait_until(lambda: len(values) > count + 40)


def promote(service, version):
    body(service.client.put("/v1/aliases/line/live", json={"version": version}))


def assert_refused_in_time(service, path, code):
    started = time.monotonic()
    assert refusal(service.client.get(path), 503)["code"] == code
    assert time.monotonic() - started < BOUNDED_SECONDS


def test_no_prediction_fails_while_postgresql_restarts_or_freezes(postgresql, start_service):
    service = start_service(database_url=postgresql.url)
    for slope in (2, 3):
        rows = [{"x": x, "y": slope * x} for x in range(5)]
        newest = service.train(service.upload(rows), "y", name="line", penalty={"strength": 0})
    promote(service, 1)
    with steady_predictions(service, "line@live") as values:
        wait_for_more(values)
        postgresql.crash()
        wait_for_more(values)
        assert_refused_in_time(service, "/v1/jobs", "database_unavailable")
        for ref in (newest["id"], "line@2"):
            assert service.predict(ref, [{"x": 1}])[0]["value"] == pytest.approx(3)
        postgresql.start()
        wait_until(lambda: service.client.get("/ready").is_success)
        wait_for_more(values)
        with postgresql.frozen():
            assert_refused_in_time(service, "/ready", "database_unavailable")
            wait_for_more(values)
    assert {round(value) for value in values} == {2}

    wait_until(lambda: service.client.get("/ready").is_success)
    promote(service, 2)
    postgresql.crash()
    assert service.predict("line@live", [{"x": 1}])[0]["value"] == pytest.approx(3)
    postgresql.start()
    assert service.train(service.upload(LINE), "y")
    assert "Traceback" not in service.log()


def test_an_idle_process_has_followed_the_changes_before_an_outage(postgresql, start_service):
    busy = start_service(database_url=postgresql.url)
    idle = start_service(workers=0, database_url=postgresql.url, log_level="debug")

    def train(slope):
        rows = [{"x": x, "y": slope * x} for x in range(5)]
        return busy.train(busy.upload(rows), "y", name="line", penalty={"strength": 0})

    first = train(2)
    promote(busy, 1)
    for ref in ("line", "line@live", first["id"]):
        assert idle.predict(ref, [{"x": 1}])[0]["value"] == pytest.approx(2)
    train(3)
    promote(busy, 2)
    assert busy.client.delete("/v1/models/line@1").status_code == 204
    changes = '"changes":5'  # Two versions, two moves and a deletion.
    wait_until(lambda: changes in idle.log())

    postgresql.crash()
    for ref in ("line", "line@live"):
        assert idle.predict(ref, [{"x": 1}])[0]["value"] == pytest.approx(3)
    for ref in ("line@1", first["id"]):
        refusal(idle.client.post(f"/v1/models/{ref}/predict", json=[{"x": 1}]), 503)


def test_the_service_follows_a_failover_by_itself(postgresql, start_service):
    def set_read_only(value):
        """Only new sessions follow this setting, so those in a pool stay as they began."""
        postgresql.run_sql(
            "SET default_transaction_read_only = off",
            f"ALTER DATABASE postgres SET default_transaction_read_only = {value}",
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid <> pg_backend_pid() "
            f"AND datname = 'postgres' AND '{value}'::boolean",
        )

    service = start_service(database_url=postgresql.url, lease_seconds=4)
    dataset = service.upload(LINE)
    service.train(dataset, "y", name="line")

    set_read_only("on")
    assert "read-only" in refusal(service.client.get("/ready"), 503)["detail"]
    assert refusal(service.post_job(dataset, "y"), 503)["code"] == "database_unavailable"
    assert service.get("/v1/jobs")["items"]
    assert service.predict("line", LINE)
    wait_until(lambda: "heartbeat failed" in service.log())

    set_read_only("off")
    assert service.train(dataset, "y", name="line")["version"] == 2
    wait_until(lambda: service.get("/ready")["workers"] == 1)
    assert "Traceback" not in service.log()


def test_of_several_servers_the_primary_is_used(postgresql, start_service):
    with closing(Standby(postgresql)) as standby:
        hosts = "&".join(f"host={LOOPBACK}:{each.port}" for each in (standby.start(), postgresql))
        service = start_service(workers=0, database_url=f"postgresql://postgres@/postgres?{hosts}")
        service.upload(LINE)
        postgresql.stop()
        refusal(service.client.get("/ready"), 503)
        standby.run_sql("SELECT pg_promote()")
        service.upload(LINE)
        assert len(service.get("/v1/datasets")["items"]) == 2
        service.stop()


@pytest.fixture(scope="module")
def gate(s3):
    """Stands before the bucket, has no bulk delete, and refuses while a status's file exists."""
    with closing(Nginx()) as nginx:
        yield nginx.start(
            f"""server {{
                listen {LOOPBACK}:{nginx.port};
                if (-f {nginx.folder}/403) {{ return 403; }}
                if (-f {nginx.folder}/503) {{ return 503; }}
                if ($args ~ ^delete) {{ return 501; }}
                location / {{
                    proxy_pass {s3.environment["AWS_ENDPOINT"]};
                    proxy_set_header Host $http_host;
                }}
            }}"""
        )


@pytest.fixture(scope="module")
def service(gate, start_module_service):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            patch.setenv(name, f"http://{LOOPBACK}:{gate.port}")
        return start_module_service(workers=0, storage_url=f"s3://tables/{uuid4().hex}")


@contextmanager
def refusing(gate, status):
    (gate.folder / status).touch()
    try:
        yield
    finally:
        (gate.folder / status).unlink()


@pytest.mark.parametrize(("trouble", "tries"), [("403", 4), ("503", 1), ("silence", 1)])
def test_a_job_waits_for_the_bucket(service, gate, trouble, tries):
    dataset = service.upload(LINE)
    job = service.start_job(dataset, "y")

    def waiting():
        now = service.get(f"/v1/jobs/{job['id']}")
        assert now["status"] in ("queued", "running"), now
        return now["attempt"] >= tries and now["waiting_for"]

    def assert_refused(path):
        assert_refused_in_time(service, path, "storage_unavailable")

    with ExitStack() as working:
        with gate.frozen() if trouble == "silence" else refusing(gate, trouble):
            working.enter_context(extra_worker(service))
            with ThreadPoolExecutor() as threads:
                list(threads.map(assert_refused, ["/ready", f"/v1/datasets/{dataset['id']}/rows"]))
            assert wait_until(waiting)["code"] == "storage_unavailable"
        job = service.finish(job)
    assert (job["status"], job["waiting_for"]) == ("succeeded", None)


def test_files_are_deleted_from_a_store_with_no_bulk_delete(service, s3):
    dataset = service.upload(LINE)
    folder = f"{service.env['SLOPEWISE_STORAGE_URL'].removeprefix('s3://tables/')}/{dataset['id']}"
    assert s3.holds(f"{folder}/original")
    assert service.client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert not s3.holds(f"{folder}/original")
    assert not s3.holds(f"{folder}/table.parquet")
