import io

import numpy as np
import polars as pl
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


def seen(found):
    return [f["message"] for f in found["findings"] if f["code"] == "seen_in_training"]


def noisy(rows, seed):
    """Only one of the inputs matters, so a model of them all is flattered by its own rows."""
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.normal(size=(rows, 30)), schema=[f"x{n}" for n in range(30)])
    return table.with_columns(
        shop=rng.choice(list("ABC"), rows), y=table["x0"] + rng.normal(size=rows)
    )


def test_a_comparison_leaves_out_training_rows_however_they_come_back(service):
    old, new = noisy(80, 0), noisy(40, 1)
    steady = service.train(
        service.upload(noisy(400, 2).write_csv()), "y", features={"columns": ["x0"]}
    )
    dataset = service.upload(old.write_csv())
    flattered = service.train(dataset, "y", penalty={"strength": 0})
    service.client.delete(f"/v1/datasets/{dataset['id']}")

    def compare(table, model=flattered, against=steady):
        return body(evaluation(service, model, service.upload(table), against=against["id"]))

    fair = compare(new.write_csv())
    assert (seen(fair), fair["comparison"]["rows"]) == ([], 40)
    assert fair["comparison"]["metrics"] == fair["metrics"]
    mixed = pl.concat([old, new, old.head(20)]).sort("x5").select(reversed(old.columns))
    mixed.with_row_index("id").write_parquet(parquet := io.BytesIO())
    found = compare(parquet.getvalue())
    assert seen(found)[0].startswith(f"100 of 140 rows trained {flattered['name']}@")
    assert found["metrics"]["rmse"] < fair["metrics"]["rmse"]
    for field in ("rows", "difference", "lower", "upper"):
        assert found["comparison"][field] == pytest.approx(fair["comparison"][field])
    mirror = compare(mixed.write_csv(), steady, flattered)["comparison"]
    assert mirror["other_metrics"]["rmse"] == pytest.approx(fair["metrics"]["rmse"])

    alone = old.sort("y").write_csv()
    gap = compare(alone)["comparison"]
    assert (gap["rows"], gap["better"], gap["difference"], gap["metrics"]) == (0, None, None, None)
    plain = body(evaluation(service, flattered, service.upload(alone)))
    assert seen(plain)[0].startswith("80 of 80 rows")


def test_a_new_threshold_knows_the_same_rows(service, train, dataset):
    path = f"/v1/models/{train('churn')['id']}/versions"
    copy = body(service.client.post(path, json={"threshold": 0.2}), 201)
    assert seen(body(evaluation(service, copy, dataset)))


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
