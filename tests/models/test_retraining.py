"""A model's spec, jobs that are `like` it, and a new threshold without training."""

from uuid import uuid4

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
