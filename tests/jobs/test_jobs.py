from uuid import uuid4

import pytest

from slopewise.api.validation import parse
from slopewise.jobs.schemas import JobRequest
from slopewise.jobs.service import default_name
from tests.service import LINE, body, refusal

DESCENT = {"method": "gd", "learning_rate": 0.1, "max_iterations": 30, "tolerance": 0}


def test_a_job_goes_from_queued_to_a_model(service, line):
    response = service.post_job(line, "y")
    job = body(response, 202)
    assert (job["status"], job["model_id"], job["error"]) == ("queued", None, None)
    ended = service.get(response.headers["location"], wait=60)
    assert (ended["status"], ended["progress"]) == ("succeeded", 1)
    assert ended["created_at"].endswith("Z")
    assert service.get(f"/v1/models/{ended['model_id']}")["job_id"] == job["id"]


def test_a_jobs_spec_can_be_posted_again(service, line):
    steps = [{"op": "log", "column": "x", "as": "log_x"}]
    first = service.finish(
        service.start_job(line, "y", name=uuid4().hex, features={"steps": steps})
    )
    second = service.finish(body(service.client.post("/v1/jobs", json=first["spec"]), 202))
    assert second["spec"] == first["spec"]
    one, two = (service.get(f"/v1/models/{job['model_id']}") for job in (first, second))
    assert (one["version"], two["version"]) == (1, 2)
    assert one["weights"] == two["weights"]


@pytest.mark.parametrize(
    ("spec", "status", "words"),
    [
        ({"target": "Y"}, 422, "Did you mean 'y'?"),
        ({"target": None}, 422, "target"),
        ({"target": "y\0"}, 422, "'y\\x00'"),
        ({"features": {"exclude": ["z"]}}, 422, "'z'"),
        ({"executor": "dask"}, 422, "SLOPEWISE_DASK_ADDRESS"),
        ({"dataset_id": "ds_\0"}, 404, "There is no dataset"),
        ({"validation": {"dataset_id": "ds_gone"}}, 404, "'ds_gone'"),
        ({"name": "prices@2"}, 422, "Try 'prices-2'."),
        ({"name": "a/b"}, 422, "Try 'a-b'."),
        ({"name": ".."}, 422, "starts with a letter"),
        ({"name": "a\r\nb"}, 422, "Try 'a-b'."),
        ({"name": "mdl_1"}, 422, "Only ids"),
    ],
)
def test_a_spec_is_checked_when_it_is_posted(service, line, spec, status, words):
    response = service.post_job(line, **{"target": "y"} | spec)
    assert words in refusal(response, status)["detail"]


def test_a_validation_dataset_is_checked_when_it_is_posted(service, line):
    other = service.upload([{"x": 1, "z": 2}, {"x": 2, "z": 3}])
    response = service.post_job(line, "y", validation={"dataset_id": other["id"]})
    assert "'y'" in refusal(response, 422)["detail"]


@pytest.mark.parametrize(
    ("dataset", "target", "name"),
    [
        ("houses.csv", "price", "houses-price"),
        ("Q1 sales@eu.csv.gz", "Price (€/m²)", "q1-sales-eu-price-m²"),
        ("sales 2024/25", "y", "sales-2024-25-y"),
        ("sales v1.2", "y", "sales-v1-2-y"),
        ("房价.xlsx", "价格", "房价-价格"),
        ("shops", None, "shops-clusters"),
        ("mdl_x.csv", "y", "mdl-x-y"),
        ("???", "%", "model"),
        ("d" * 200, "t" * 200, f"{'d' * 49}-{'t' * 49}"),
    ],
)
def test_a_made_name_is_one_that_a_user_could_give(dataset, target, name):
    assert default_name(dataset, target) == name
    assert parse(JobRequest, {"dataset_id": "ds", "name": name}).name == name


def test_a_name_in_any_script_works_as_a_ref(service):
    model = service.train(service.upload(LINE, "कीमत été.csv"), "y")
    assert service.get(f"/v1/models/{model['name']}@{model['version']}")["id"] == model["id"]
    assert service.client.get(f"/v1/models/{model['name']}/export?format=json").is_success


def test_history_is_read_in_pieces(service, line):
    job = service.finish(service.start_job(line, "y", solver=DESCENT, penalty={"strength": 0}))
    path = f"/v1/jobs/{job['id']}/history"
    items = service.get(path)["items"]
    assert [item["iteration"] for item in items] == list(range(31))
    assert (items[0]["kind"], items[0]["cost"]) == ("start", pytest.approx((9 + 25 + 49 + 81) / 8))
    assert service.get(path, after=9, limit=5)["items"] == items[10:15]
    assert service.get(path, after=10**30)["items"] == []


def test_a_running_job_shows_its_history_and_can_be_cancelled(service, running):
    path = f"/v1/jobs/{running['id']}"
    job = service.get(path)
    assert (job["status"], job["stage"]) == ("running", "fitting")
    assert job["id"] in [
        found["id"] for found in service.get("/v1/jobs", status="running")["items"]
    ]
    for _ in range(2):
        cancelled = body(service.client.post(f"{path}/cancel"))
        assert (cancelled["status"], cancelled["model_id"]) == ("cancelled", None)
    assert service.get(f"{path}/history", limit=1)["items"]


def test_a_failed_job_says_why_and_makes_no_model(service, line):
    solver = DESCENT | {"learning_rate": 1e6}
    job = service.finish(service.start_job(line, "y", solver=solver, penalty={"strength": 0}))
    assert (job["status"], job["error"]["code"], job["model_id"]) == ("failed", "diverged", None)


def test_a_finished_job_cannot_be_cancelled_and_its_model_outlives_it(service, line):
    model = service.train(line, "y")
    path = f"/v1/jobs/{model['job_id']}"
    assert refusal(service.client.post(f"{path}/cancel"), 409)["code"] == "job_finished"
    assert service.client.delete(path).status_code == 204
    for gone in (path, f"{path}/history", f"{path}/events"):
        refusal(service.client.get(gone), 404)
    assert service.predict(model["id"], [{"x": 1}])


def test_a_retry_with_the_same_key_is_the_same_job(service):
    dataset = service.upload(LINE)
    key = {"Idempotency-Key": uuid4().hex}

    def send(target):
        request = {"dataset_id": dataset["id"], "target": target}
        return service.client.post("/v1/jobs", json=request, headers=key)

    job = service.finish(body(send("y"), 202))
    assert body(send("y"), 202) == job
    assert refusal(send("x"), 422)["code"] == "idempotency_key_reused"
    assert service.get("/v1/jobs", dataset_id=dataset["id"])["items"] == [job]
