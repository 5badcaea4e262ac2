"""Estimators, and the client's models and evaluations, draw themselves in a notebook."""

import pickle
from html import escape

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from slopewise import Client
from slopewise.sklearn import SlopewiseClassifier
from tests.data import ROOT

MARKUP = "<img src=x>"
TABLE = pd.read_csv(ROOT / "examples" / "churn.csv", nrows=400).replace("monthly", MARKUP)
TRAINING, LATER = TABLE[:200], TABLE[200:]


@pytest.fixture(scope="module")
def estimator():
    return SlopewiseClassifier().fit(TRAINING.drop(columns="churned"), TRAINING["churned"])


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


def test_a_fitted_estimator_shows_its_findings_and_effects(estimator):
    shown = estimator._repr_mimebundle_()["text/html"]

    assert shown.count("<svg") == 3
    assert "like an identifier" in shown
    assert escape(MARKUP) in shown
    assert MARKUP not in shown


def test_an_unfitted_estimator_and_a_pipeline_show_scikit_learns_diagram(estimator):
    for unfitted in (SlopewiseClassifier(), make_pipeline(estimator)):
        assert "sk-top-container" in unfitted._repr_mimebundle_()["text/html"]


def test_the_clients_models_show_the_same(estimator, client):
    model = estimator.publish("displayed", client)

    for each in (model, client.model("displayed"), next(client.models("displayed"))):
        assert each._repr_html_() == estimator._repr_html_()


def test_an_evaluation_shows_its_own_figures_above_the_model(estimator, client):
    model, other = (estimator.publish("evaluated", client) for _ in range(2))
    found = client.evaluate(model, LATER, against=other, by="contract")

    own, _, rest = found._repr_html_().partition(model._repr_html_())

    assert not rest
    for wanted in ("200 rows", "ROC AUC", f"{found.metrics['roc_auc']:.4g}", other.id, "PSI"):
        assert wanted in own
    assert escape(MARKUP) in own
    assert MARKUP not in own
    unlabelled = client.evaluate(model, LATER.drop(columns="churned"))
    assert "<h4>Metrics" not in unlabelled._repr_html_()


def test_a_model_that_cannot_reach_its_service_falls_back_to_text(estimator, service):
    with Client(service.url) as client:
        model, deleted = (estimator.publish("unreached", client) for _ in range(2))
        client.delete(deleted)
        copy = pickle.loads(pickle.dumps(model))
        assert copy == model
        assert copy._repr_html_() is None
        assert deleted._repr_html_() is None
    assert model._repr_html_() is None
