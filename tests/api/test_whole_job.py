"""From a table to a good model, given nothing but the dataset and the target."""

from itertools import pairwise

import pytest

from tests.data import public
from tests.service import LINE


def train_on(service, file, target):
    return service.train(service.upload(public(f"tables/{file}")), target)


def history(service, model):
    return service.get(f"/v1/jobs/{model['job_id']}/history")["items"]


def test_california_is_fitted_by_a_real_descent(service):
    model = train_on(service, "california_housing.csv", "median_house_value")
    assert model["metrics"]["validation"]["r2"] > 0.62
    steps = history(service, model)
    costs = [step["cost"] for step in steps]
    assert sum(step["kind"] == "descent" for step in steps) >= 5
    assert all(later <= earlier * (1 + 1e-12) for earlier, later in pairwise(costs))
    assert costs[-1] == pytest.approx(model["fit"]["cost"])
    assert costs[-1] < costs[0] / 2


def test_telco_is_ranked_well_without_its_id_column(service):
    model = train_on(service, "Telco-Customer-Churn.csv", "Churn")
    assert model["metrics"]["validation"]["roc_auc"] > 0.84
    assert "customerID" not in [column["name"] for column in model["inputs"]]
    assert ["customerID"] in [f["columns"] for f in model["findings"] if f["code"] == "identifier"]


def test_penguins_are_told_apart(service):
    model = train_on(service, "penguins.csv", "species")
    assert model["metrics"]["validation"]["accuracy"] > 0.96


def test_four_rows_of_a_line_predict_far_along_it(service):
    model = service.train(service.upload(LINE), "y")
    (prediction,) = service.predict(model["id"], [{"x": 100}])
    assert prediction["value"] == pytest.approx(201, rel=0.001)


@pytest.mark.extended
def test_histories_and_predictions_outlive_a_kill(start_service):
    service = start_service()
    dataset = service.upload(LINE)
    model = service.train(dataset, "y")

    def everything():
        rows = service.get(f"/v1/datasets/{dataset['id']}/rows")
        return rows, history(service, model), service.predict(model["name"], [{"x": 2.5}])

    before = everything()
    service.kill()
    service.start()
    assert everything() == before
