import pytest

from tests.models.customers import customers
from tests.service import body, refusal


def evaluation(service, model, dataset, **fields):
    path = f"/v1/models/{model['id']}/evaluate"
    return service.client.post(path, json={"dataset_id": dataset["id"], **fields})


@pytest.fixture(scope="module")
def fresh(service):
    """With a column that no model has seen."""
    rows = customers(600)[300:]
    return service.upload([row | {"shop": "AB"[n % 2]} for n, row in enumerate(rows)])


def test_the_better_model_is_named_from_either_side(service, train, regression, fresh):
    weak = train("spend", features={"columns": ["contract"]})
    found = body(evaluation(service, regression, fresh, against=f"{weak['name']}@1", by="shop"))
    mirror = body(evaluation(service, weak, fresh, against=regression["id"]))
    gap = found["comparison"]
    assert gap["better"] == mirror["comparison"]["better"] == regression["id"]
    assert (gap["against"], gap["upper"]) == (weak["id"], -mirror["comparison"]["lower"])
    squares = [each["metrics"]["rmse"] ** 2 for each in (found, mirror)]
    assert gap["difference"] == pytest.approx((squares[0] - squares[1]) / 2)
    assert [(s["value"], s["rows"], s["metrics"]["rows"]) for s in found["slices"]] == [
        ("A", 150, 150),
        ("B", 150, 150),
    ]
    assert "seen_in_training" not in [finding["code"] for finding in found["findings"]]


def test_rows_that_trained_a_model_are_recognised_in_another_upload(service, regression, fresh):
    copy = service.upload(customers(300))
    both = body(service.client.post("/v1/datasets", json={"from": [fresh["id"], copy["id"]]}), 201)
    found = body(evaluation(service, regression, both, against=regression["id"]))
    assert found["comparison"]["better"] is None
    assert found["findings"][0]["code"] == "seen_in_training"


def test_every_kind_of_model_measures_drift_without_labels(service, any_model):
    inputs = [column["name"] for column in any_model["inputs"] if column["used"]]
    rows = [
        {name: row[name] for name in [*inputs, "contract"]} | {"tenure": 500}
        for row in customers(200)
    ]
    found = body(evaluation(service, any_model, service.upload(rows), by="contract"))
    assert (found["metrics"] is None) == (any_model["task"] != "clustering")
    assert [each["column"] for each in found["drift"]][:1] == ["tenure"]
    assert (len(found["drift"]), found["score_psi"] > 0) == (len(inputs), True)
    assert [(f["code"], f["columns"]) for f in found["findings"]] == [("drift", ["tenure"])]
    assert sum(part["rows"] for part in found["slices"]) == 200


def test_what_cannot_be_evaluated_is_refused(service, regression, classifier, fresh):
    for fields, status, words in [
        ({"against": classifier["id"]}, 409, "a classification of 'churn'"),
        ({"against": "nothing"}, 404, "no model"),
        ({"by": "shops"}, 422, "Did you mean 'shop'"),
        ({"by": "shop", "period": "week"}, 422, "applies to a datetime"),
        ({"period": "week"}, 422, "`by`"),
    ]:
        assert words in refusal(evaluation(service, regression, fresh, **fields), status)["detail"]
