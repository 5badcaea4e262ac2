"""An estimator and the service make the same model, and hand it to each other."""

import json
from functools import cache

import pandas as pd
import pytest
from sklearn.base import clone

from slopewise import Client
from slopewise.sklearn import SlopewiseClassifier, SlopewiseRegressor, load
from tests.data import ROOT

CASES = {
    "houses": (SlopewiseRegressor, "price", {"search": True}),
    "claims": (SlopewiseRegressor, "claims", {"exposure_column": "years"}),
    "churn": (SlopewiseClassifier, "churned", {"threshold": "f1", "weight_column": "months"}),
    "messages": (SlopewiseClassifier, "label", {}),
}


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


@cache
def fitted(name):
    kind, target, spec = CASES[name]
    table = pd.read_csv(ROOT / "examples" / f"{name}.csv", nrows=300)
    inputs = table.drop(columns=target)
    return kind(**spec).fit(inputs, table[target]), table, inputs


@pytest.mark.parametrize("name", CASES)
def test_the_same_table_and_spec_give_the_same_answers_and_findings(client, name):
    estimator, table, inputs = fitted(name)
    _, target, spec = CASES[name]

    model = client.train(table, target, **spec)

    served = client.predict_frame(model, inputs, explain=True, reasons=2).drop(columns=list(inputs))
    answers = estimator.predict_frame(inputs, explain=True, reasons=2)
    pd.testing.assert_frame_equal(answers, served, check_exact=True, check_dtype=False)
    assert list(estimator.predict(inputs)) == list(served["prediction"])
    assert estimator.findings_ == model.findings


def test_a_published_model_is_served_exported_and_retrained(client):
    estimator, table, inputs = fitted("churn")

    model = estimator.publish("published-churn", client)

    chances = [row.probabilities["yes"] for row in client.predict("published-churn", inputs)]
    assert chances == list(estimator.predict_proba(inputs)[:, 1])
    for options in ({"format": "sql", "keep": ["plan"]}, {"format": "python"}, {"format": "table"}):
        assert estimator.export(**options) == client.export(model, **options)
    assert client.retrain(model, table).threshold == model.threshold


@pytest.mark.parametrize("name", ["claims", "churn"])
def test_a_services_model_is_loaded_for_use_offline(client, name, tmp_path):
    estimator, table, inputs = fitted(name)
    model = estimator.publish(f"loaded-{name}", client)
    (tmp_path / "model.json").write_text(client.export(model))

    for loaded in (load(tmp_path / "model.json"), load(f"loaded-{name}", client)):
        assert type(loaded) is type(estimator)
        assert list(loaded.predict(table)) == list(estimator.predict(inputs))
    again = clone(loaded).fit(inputs, table[CASES[name][1]])
    assert list(again.predict(inputs)) == list(estimator.predict(inputs))


def test_a_damaged_export_is_refused(tmp_path):
    document = json.loads(fitted("churn")[0].export())
    document["model"]["base"] *= 2
    (tmp_path / "model.json").write_text(json.dumps(document))

    with pytest.raises(ValueError, match="base"):
        load(tmp_path / "model.json")
