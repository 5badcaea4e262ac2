"""A model's spec, jobs that are `like` it, and a new threshold without training."""

import re
from uuid import uuid4

import numpy as np
import polars as pl
import pytest

from slopewise.client import Client
from slopewise.errors import InvalidInputError
from tests.models.customers import customers
from tests.service import body, refusal


def test_a_model_keeps_its_spec_when_its_job_and_dataset_go(service):
    dataset = service.upload(customers(60))
    spec = {"features": {"columns": ["fee", "tenure"]}, "penalty": {"l1_ratio": 0.5}, "seed": 7}
    model = service.train(dataset, "spend", name=uuid4().hex, **spec)
    asked = service.get(f"/v1/jobs/{model['job_id']}")["spec"]
    service.client.delete(f"/v1/jobs/{model['job_id']}")
    service.client.delete(f"/v1/datasets/{dataset['id']}")
    assert service.get(f"/v1/models/{model['id']}")["spec"] == asked

    fresh = service.upload(customers(80))
    changes = {"penalty": {"strength": 0.1, "l1_ratio": None}, "validation": {"fraction": 0.3}}
    again = service.train(fresh, like=model["name"], seed=0, **changes)
    assert (again["name"], again["version"]) == (model["name"], 2)
    assert again["spec"] == asked | {
        "dataset_id": fresh["id"],
        "seed": 0,
        "penalty": asked["penalty"] | {"strength": 0.1},
        "validation": asked["validation"] | {"method": "holdout", "fraction": 0.3},
    }


def test_the_spec_travels_with_an_export(service, dataset, regression):
    exported = service.get(f"/v1/models/{regression['id']}/export") | {"name": uuid4().hex}
    imported = body(service.client.post("/v1/models", json=exported), 201)
    assert service.train(dataset, like=imported["id"])["weights"] == regression["weights"]
    bare = body(service.client.post("/v1/models", json=exported | {"spec": None}), 201)
    assert bare["spec"] is None
    assert refusal(service.post_job(dataset, like=bare["id"]), 422)["code"] == "no_spec"
    refusal(service.post_job(dataset, like="nothing@production"), 404)


def test_the_positive_class_stays_when_the_other_becomes_the_rarer(service):
    def pets(cats):
        return service.upload(
            [{"x": n % 7, "pet": "cat" if n < cats else "dog"} for n in range(40)]
        )

    model = service.train(pets(15), "pet", name=uuid4().hex)
    assert service.train(pets(25), like=model["id"])["positive_class"] == "cat"


def test_a_new_threshold_is_a_new_version_with_the_same_probabilities(service, train, regression):
    model, rows = train("churn"), customers(100)
    path = f"/v1/models/{model['id']}/versions"
    lower = body(service.client.post(path, json={"threshold": 0.2}), 201)
    assert (lower["version"], lower["threshold"], lower["spec"]["threshold"]) == (2, 0.2, 0.2)
    before, after = (service.predict(each["id"], rows) for each in (model, lower))
    assert [p["probabilities"] for p in before] == [p["probabilities"] for p in after]
    assert [p["value"] for p in before] != [p["value"] for p in after]
    positive = lower["positive_class"]
    for answer in after:
        assert (answer["value"] == positive) == (
            answer["probabilities"][str(positive).lower()] >= 0.2
        )
    scores = lower["metrics"]["validation"]
    assert (scores["recall"], scores["roc_auc"]) == (
        None,
        model["metrics"]["validation"]["roc_auc"],
    )
    path = f"/v1/models/{regression['id']}/versions"
    refusal(service.client.post(path, json={"threshold": 0.2}), 422)


def homes(seed, **factors):
    rng = np.random.default_rng(seed)
    area, age = rng.uniform(30, 200, 100).round(1), rng.integers(1, 90, 100)
    price = (100 + 3 * area - age + rng.normal(0, 25, 100)).round(2)
    table = pl.DataFrame({"area": area, "age": age, "price": price})
    return table.with_columns(pl.col(name) * factor for name, factor in factors.items())


@pytest.fixture(scope="module")
def prices(service):
    dataset = service.upload(homes(0).write_csv())
    return service.train(dataset, "price", name=uuid4().hex, features={"columns": ["area", "age"]})


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (homes(1, price=100), "'price' is about 100 times larger"),
        (homes(1, area=0.01), "'area' is about 100 times smaller"),
        (pl.concat([homes(1), homes(2), homes(3, area=100)]), "'area' is .* in some of the rows"),
        (homes(1).rename({"area": "surface"}), "'area' is gone, and 'surface' is new"),
        (homes(1).with_columns(age=None), "'age' has no values"),
        (homes(1).with_columns(age=pl.lit("old")), "'age' is a category"),
    ],
)
def test_rows_unlike_the_old_stop_a_job_unless_it_is_forced(service, prices, table, words):
    dataset = service.upload(table.write_csv())
    problem = refusal(service.post_job(dataset, like=prices["id"]), 422)
    assert problem["code"] == "columns_differ"
    assert re.search(words, problem["detail"]), problem["detail"]
    assert "force" not in service.train(dataset, like=prices["id"], force=True)["spec"]


def test_rows_are_checked_against_a_model_that_gives_no_settings(service, prices):
    check = {"check_against": prices["id"]}
    cents = service.upload(homes(1, price=100).write_csv())
    lost = service.upload(homes(1).drop("age").write_csv())
    for dataset, words in ((cents, "100 times larger"), (lost, "'age' is gone")):
        assert words in refusal(service.post_job(dataset, "area", **check), 422)["detail"]
    both = service.post_job(cents, like=prices["id"], **check)
    assert refusal(both, 422)["code"] == "invalid_spec"

    model = service.train(cents, "area", force=True, **check)
    assert model["name"] != prices["name"]
    assert model["spec"] == service.train(cents, "area")["spec"]


def test_an_input_may_go_if_the_job_leaves_it_out(service, prices):
    dataset = service.upload(homes(1, price=1.5).drop("age").write_csv())
    model = service.train(dataset, like=prices["id"], features={"exclude": ["age"]})
    assert [column["name"] for column in model["inputs"]] == ["area"]


def test_an_upload_like_a_model_refuses_a_renamed_input_and_reports_a_new_one(service, prices):
    def upload(table, **query):
        query["like"] = prices["id"]
        return service.client.post("/v1/datasets", params=query, content=table.write_csv())

    renamed = homes(1).rename({"area": "surface"})
    problem = refusal(upload(renamed), 422)
    assert problem["code"] == "columns_differ"
    assert "'area'" in problem["detail"]
    assert "'surface'" in problem["detail"]
    assert body(upload(renamed, force=True), 201)["column_count"] == 2
    with Client(service.url) as client:
        wider = homes(1).with_columns(garden=pl.col("age") % 2)
        model = client.retrain(prices["id"], homes(2), wider)
        assert ("columns_differ", ["garden"]) in [(f["code"], f["columns"]) for f in model.findings]
        with pytest.raises(InvalidInputError, match="'age' is gone from some"):
            client.retrain(prices["id"], homes(2), homes(3).drop("age"))
        with pytest.raises(InvalidInputError, match="100 times larger"):
            client.train(homes(1, price=100), "area", check_against=model)
        assert (
            client.retrain(prices["id"], homes(2, area=100), renamed, force=True).fit["rows"] == 200
        )


def test_the_task_stays_whatever_values_a_batch_happens_to_have(service):
    def claims(most):
        return service.upload([{"x": n % 7, "claims": n % (most + 1)} for n in range(60)])

    counts = service.train(claims(4), "claims", name=uuid4().hex)
    assert service.train(claims(1), like=counts["id"])["task"] == "regression"
    flags = service.train(claims(1), "claims", name=uuid4().hex)
    assert service.train(claims(2), like=flags["id"])["task"] == "classification"
    assert (
        "call for a regression"
        in refusal(service.post_job(claims(50), like=flags["id"]), 422)["detail"]
    )


def test_the_link_stays_when_new_rows_would_choose_the_other(service):
    def sales(is_multiplied):
        rng = np.random.default_rng(0)
        x = rng.uniform(0, 2, (300, 2))
        y = np.exp(x.sum(axis=1)) if is_multiplied else 1 + 5 * x.sum(axis=1)
        table = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y + rng.uniform(0, 1, 300)})
        return service.upload(table.write_csv())

    datasets = {"identity": sales(False), "log": sales(True)}
    for link, other in (("identity", "log"), ("log", "identity")):
        first = service.train(datasets[link], "y", name=uuid4().hex)
        second = service.train(datasets[other], like=first["id"])
        assert (first["link"], second["link"]) == (link, link)
        assert (second["floor"] is None) == (link == "log")
