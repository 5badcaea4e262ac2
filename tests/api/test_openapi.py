"""The OpenAPI document is complete, its examples work, and the service keeps to it."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.service import COMMAND, body, environment

FUZZ_SETTINGS = Path(__file__).with_name("schemathesis.toml")


@pytest.fixture(scope="module")
def document(service):
    return service.get("/openapi.json")


def examples(document, path):
    content = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]
    return [example["value"] for example in content["examples"].values()]


def post_example(service, path, example, dataset):
    text = json.dumps(example, ensure_ascii=False).replace("ds_…", dataset["id"])
    return service.client.post(path, json=json.loads(text))


@pytest.fixture(scope="module")
def houses(service, document):
    first = examples(document, "/v1/datasets")[0]
    return body(service.client.post("/v1/datasets", json=first), 201)


def test_every_route_is_described_with_its_errors(document):
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert operation.get("description"), path
            assert "application/problem+json" in operation["responses"]["4XX"]["content"], path


def test_every_reference_resolves(document):
    names = re.findall(r'"\$ref": "#/components/schemas/([^"]+)"', json.dumps(document))
    assert set(names) <= document["components"]["schemas"].keys()
    assert "$defs" not in json.dumps(document)


def test_no_two_schemas_share_a_name(document):
    # Pydantic tells such a pair apart by their modules, which generated clients then spell out.
    assert [name for name in document["components"]["schemas"] if "__" in name] == []


def test_every_dataset_example_works(service, document, houses):
    for example in examples(document, "/v1/datasets"):
        assert body(post_example(service, "/v1/datasets", example, houses), 201)["findings"] == []
    csv = document["paths"]["/v1/datasets"]["post"]["requestBody"]["content"]["text/csv"]["example"]
    assert service.upload(csv)["columns"] == houses["columns"]


def test_every_job_and_prediction_example_works(service, document, houses):
    for example in examples(document, "/v1/jobs"):
        job = service.finish(body(post_example(service, "/v1/jobs", example, houses), 202))
        assert job["status"] == "succeeded", (example, job["error"])
    for example in examples(document, "/v1/models/{ref}/predict"):
        answer = body(post_example(service, "/v1/models/prices/predict", example, houses))
        assert answer["predictions"][0]["warnings"] == []


@pytest.mark.extended
@pytest.mark.timeout(1200)
def test_schemathesis_finds_no_server_error_and_nothing_off_the_schema(start_service, tmp_path):
    service = start_service()
    document = service.get("/openapi.json")
    dataset = body(
        service.client.post("/v1/datasets", json=examples(document, "/v1/datasets")[0]), 201
    )
    prices = service.train(dataset, "price", name="prices")
    service.train(dataset, "city", name="cities")
    # Random jobs may be endless. The two above must not depend on how busy the machine is.
    service.stop()
    service.env["SLOPEWISE_MAX_JOB_SECONDS"] = "2"
    service.start()
    known = {"DATASET_ID": dataset["id"], "JOB_ID": prices["job_id"], "NO_PROXY": "*"}
    command = [COMMAND.with_name("schemathesis"), "--config-file", FUZZ_SETTINGS, "run"]
    # Deleting comes last, so that the other routes have something to work on.
    for methods in ("--exclude-method=DELETE", "--include-method=DELETE"):
        run = subprocess.run(
            [*command, f"{service.url}/openapi.json", methods],
            cwd=tmp_path,
            env=environment() | known,
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stdout + run.stderr
    assert "Traceback" not in service.log()
