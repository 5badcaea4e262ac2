import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.service import LINE, wait_until


def samples(service):
    families = text_string_to_metric_families(service.client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def metric(service, name, **labels):
    found = [s for s in samples(service) if s.name == name and labels.items() <= s.labels.items()]
    return sum(sample.value for sample in found)


def logged(service, **fields):
    lines = service.log().splitlines()
    entries = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
    return [entry for entry in entries if fields.items() <= entry.items()]


def test_readiness_reports_the_database_and_the_workers(service):
    assert service.get("/health") == {"status": "ok"}
    wait_until(lambda: service.get("/ready")["workers"] == 1)
    assert service.get("/ready").items() >= {"status": "ready", "database": "ok"}.items()


def test_metrics_count_requests_jobs_and_warnings(service):
    watched = [
        ("slopewise_requests_total", {"route": "/v1/models/{ref}/predict", "status": "200"}),
        ("slopewise_request_duration_seconds_count", {"route": "/v1/datasets", "method": "POST"}),
        ("slopewise_prediction_warnings_total", {"code": "out_of_range"}),
    ]
    before = [metric(service, name, **labels) for name, labels in watched]
    model = service.train(service.upload(LINE), "y")
    service.predict(model["id"], [{"x": 1e6}, {"x": -1e6}, {"x": 2}])
    expected = [count + more for count, more in zip(before, (1, 1, 2), strict=True)]
    wait_until(lambda: [metric(service, name, **labels) for name, labels in watched] == expected)
    assert metric(service, "slopewise_job_duration_seconds_count", status="succeeded") >= 1
    assert metric(service, "slopewise_job_duration_seconds_sum", status="succeeded") > 0
    assert metric(service, "slopewise_database_up") == 1


def test_no_label_holds_a_users_text(service):
    for path in ("/zebra", "/v1/jobs/zebra", "/static/zebra", "/docs/assets/zebra"):
        assert service.client.get(path).status_code == 404
    assert service.client.request("PURGE", "/v1/jobs").status_code == 405
    labels = {value for sample in samples(service) for value in sample.labels.values()}
    assert "/v1/jobs/{job_id}" in labels
    assert not [value for value in labels if "zebra" in value or value == "PURGE"]


def test_a_request_can_be_followed_through_the_log_to_its_job(service):
    request = {"dataset_id": service.upload(LINE)["id"], "target": "y"}
    response = service.client.post("/v1/jobs", json=request, headers={"X-Request-Id": "trace-7"})
    assert response.headers["x-request-id"] == "trace-7"
    job = service.finish(response.json())
    (entry,) = wait_until(lambda: logged(service, event="request", request_id="trace-7"))
    assert (entry["method"], entry["path"], entry["status"]) == ("POST", "/v1/jobs", 202)
    assert logged(service, request_id="trace-7", job_id=job["id"])
    wait_until(lambda: len(logged(service, job_id=job["id"])) > 1)


def test_users_text_cannot_break_a_log_line(service):
    response = service.client.get("/one%0Atwo%1B", headers={"X-Request-Id": "two words"})
    request_id = response.headers["x-request-id"]
    assert request_id.isalnum()
    (entry,) = wait_until(lambda: logged(service, request_id=request_id))
    assert entry["path"] == "/one\ntwo\x1b"


def test_deleting_jobs_lowers_no_count(service):
    def histogram():
        found = [sample for sample in samples(service) if "job_duration" in sample.name]
        return {(sample.name, *sample.labels.values()): sample.value for sample in found}

    jobs = [service.finish(service.start_job(service.upload(LINE), "y")) for _ in range(2)]
    before = histogram()
    for job in jobs:
        assert service.client.delete(f"/v1/jobs/{job['id']}").status_code == 204
    assert histogram() == pytest.approx(before)
