import sqlite3
from contextlib import closing
from uuid import uuid4

import pytest

from tests.models.customers import CUSTOMER, customers, to_csv
from tests.service import LINE, body, refusal


def url(model, route=""):
    return f"/v1/models/{model['id']}{route}"


def test_the_listed_weights_reproduce_a_prediction(service, train):
    steps = [{"op": "cross", "columns": ["fee", "contract"]}]
    model = train("spend", features={"columns": ["tenure", "fee", "contract"], "steps": steps})
    terms = {"tenure": 12, "fee": 50.5, "contract=Two year": 1, "fee*contract=Two year": 50.5}
    score = sum(weight["weight"] * terms.get(weight["term"], 0) for weight in model["weights"])
    (answer,) = service.predict(model["id"], [CUSTOMER])
    assert model["intercept"] + score == pytest.approx(answer["value"], rel=1e-12)


def test_metrics_are_those_of_the_task(regression, classifier, clustering):
    def names(model):
        return model["metrics"]["train"].keys() - {"rows"}

    assert names(regression) == {"rmse", "mae", "r2"}
    assert "roc_auc" in names(classifier)
    assert "rmse" not in names(classifier)
    assert names(clustering) == {"inertia", "silhouette"}
    assert regression["metrics"]["validation"]["method"] == "forward"


def test_three_classes_key_weights_by_class(multiclass):
    assert list(multiclass["intercept"]) == multiclass["classes"] == ["bronze", "gold", "silver"]
    assert all(list(w["weight"]) == multiclass["classes"] for w in multiclass["weights"])


def test_a_clustering_shows_centroids_and_predicts_each_as_its_own(service, clustering):
    assert (clustering["intercept"], clustering["weights"]) == (None, [])
    centers = [centroid["center"] for centroid in clustering["centroids"]]
    assert [answer["value"] for answer in service.predict(clustering["id"], centers)] == [0, 1, 2]


def test_steps_post_back_unchanged(train, classifier):
    again = train("churn", features={"steps": classifier["steps"]}, penalty=classifier["penalty"])
    assert again["steps"] == classifier["steps"]
    weights = [weight["weight"] for weight in classifier["weights"]]
    assert [weight["weight"] for weight in again["weights"]] == pytest.approx(weights, abs=1e-4)


def test_a_wide_model_lists_its_largest_weights_and_pages_through_all(service):
    rows = [{"shop": f"s{n % 5_100}", "y": 1000 * (n % 5_100 == 5_099)} for n in range(10_200)]
    spec = {"task": "regression", "penalty": {"strength": 1e-4}, "validation": {"method": "none"}}
    model = service.train(service.upload(rows), "y", **spec)
    assert (len(model["weights"]), model["weight_count"]) == (5_000, 5_100)
    assert "shop=s5099" in [weight["term"] for weight in model["weights"]]
    assert len(model["inputs"][0]["levels"]) == 1_000

    first = service.get(url(model, "/weights"), limit=3_000)
    second = service.get(url(model, "/weights"), limit=3_000, cursor=first["next_cursor"])
    assert second["next_cursor"] is None
    assert len({weight["term"] for weight in first["items"] + second["items"]}) == 5_100


def test_versions_are_listed_found_and_deleted(service):
    name, dataset = uuid4().hex, service.upload(LINE)
    first, second = (service.train(dataset, "y", name=name) for _ in range(2))
    listed = service.get("/v1/models", name=name)["items"]
    assert [item["version"] for item in listed] == [2, 1]
    assert listed[0].items() <= second.items()
    assert service.get(f"/v1/models/{name}@1") == first
    assert service.get(f"/v1/models/{name}") == second

    assert service.client.delete(f"/v1/models/{name}").status_code == 204
    refusal(service.client.post(url(second, "/predict"), json={"rows": LINE}), 404)
    assert service.get(f"/v1/models/{name}") == first


def test_evaluation_on_the_training_rows_gives_the_training_metrics(service, dataset, any_model):
    request = {"dataset_id": dataset["id"]}
    evaluation = body(service.client.post(url(any_model, "/evaluate"), json=request))
    trained = any_model["metrics"]["train"]
    assert evaluation["metrics"].keys() == trained.keys()
    for name in trained.keys() - {"confusion", "silhouette"}:
        assert evaluation["metrics"][name] == pytest.approx(trained[name])
    # A clustering has no answers to learn by heart, so it keeps no record of its rows.
    codes = [] if any_model["task"] == "clustering" else ["seen_in_training"]
    assert [finding["code"] for finding in evaluation["findings"]] == codes


def test_evaluation_reads_a_dataset_by_the_models_schema(service):
    rows = [{"code": code, "y": y} for code, y in [("007", 1), ("7", 2), ("8", 6)] * 10]
    model = service.train(service.upload(to_csv(rows)), "y", penalty={"strength": 0})
    numeric = service.upload("code,y\n7,2\n8,6\n")
    assert numeric["columns"][0]["type"] == "number"
    response = service.client.post(url(model, "/evaluate"), json={"dataset_id": numeric["id"]})
    assert body(response)["metrics"]["rmse"] == pytest.approx(0, abs=1e-9)


def test_views_of_a_model_are_served_where_it_has_them(service, regression, classifier):
    line = service.train(service.upload(LINE), "y")
    for model in (regression, classifier, line):
        for view in ("path", "surface"):
            response = service.client.get(url(model, f"/{view}"))
            assert response.status_code == (200 if model[f"has_{view}"] else 404)
    assert (classifier["has_path"], line["has_surface"]) == (True, True)
    assert service.get(url(classifier, "/boundary"), x="fee", y="tenure")["lines"]
    assert service.get(url(regression, "/effects"), limit=1)["items"][0]["name"] == "tenure"


def test_each_export_runs_and_agrees_with_the_service(service, classifier):
    rows = [row | {"tenure": edge} for row, edge in zip(customers(2), (12, 36), strict=True)]
    expected = [
        answer["probabilities"]["yes"] for answer in service.predict(classifier["id"], rows)
    ]

    module = {}
    exec(service.client.get(url(classifier, "/export?format=python")).text, module)
    found = [module["predict"](row)["probabilities"]["yes"] for row in rows]
    assert found == pytest.approx(expected, abs=1e-9)

    query = service.client.get(url(classifier, "/export?format=sql&table=t&keep=tenure")).text
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE t ({', '.join(CUSTOMER)})")
        db.executemany(f"INSERT INTO t VALUES (:{', :'.join(CUSTOMER)})", rows)
        _, found, kept = zip(*db.execute(query), strict=True)
    assert (found, kept) == (pytest.approx(expected, abs=1e-9), (12, 36))
