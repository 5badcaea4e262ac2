"""The estimators behave as scikit-learn expects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)

from slopewise.engine.spec import Spec
from slopewise.sklearn import SlopewiseClassifier, SlopewiseRegressor
from tests.data import ROOT

HOUSES = pd.read_csv(ROOT / "examples" / "houses.csv")
X, PRICE = HOUSES.drop(columns="price"), HOUSES["price"]
EXPECTED_TO_FAIL = {
    "check_sample_weight_equivalence_on_dense_data": (
        "The penalty is chosen by validation, and repeated rows fall into other folds than one "
        "weighted row does."
    )
}


@pytest.mark.extended
@parametrize_with_checks(
    [SlopewiseClassifier(), SlopewiseRegressor()], expected_failed_checks=lambda _: EXPECTED_TO_FAIL
)
def test_scikit_learns_own_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check skips itself.
    check(estimator)


@pytest.mark.parametrize("kind", [SlopewiseClassifier, SlopewiseRegressor])
def test_at_a_fixed_strength_a_weight_is_a_repeated_row(kind):
    estimator = kind(penalty={"strength": 0.1}, solver={"method": "newton"})
    check_sample_weight_equivalence_on_dense_data(kind.__name__, estimator)


def test_every_field_of_a_job_that_needs_no_service_is_a_parameter():
    parameters = {*SlopewiseClassifier().get_params(), *SlopewiseRegressor().get_params()}
    left_out = {"target", "task", "clusters", "executor", "learning_curve"}
    of_an_earlier_version = {"refit", "origin", "inherited"}
    assert Spec.model_fields.keys() - parameters == left_out | of_an_earlier_version


def test_a_pipeline_is_cross_validated():
    scaled = make_column_transformer((StandardScaler(), ["area"]), remainder="passthrough")
    pipeline = make_pipeline(scaled, SlopewiseRegressor())

    scores = cross_val_score(pipeline, X, PRICE, cv=2)

    assert scores == pytest.approx(cross_val_score(SlopewiseRegressor(), X, PRICE, cv=2))
    assert scores.min() > 0.8


def test_a_grid_search_reaches_fields_inside_parameters():
    estimator = SlopewiseRegressor(penalty={"l1_ratio": 0}, validation={"method": "none"})
    grid = {"penalty__strength": np.array([1_000, 0])}

    search = GridSearchCV(estimator, grid, cv=2).fit(X, PRICE)

    assert search.best_estimator_.penalty == {"l1_ratio": 0, "strength": 0}
    assert estimator.penalty == {"l1_ratio": 0}
    with pytest.raises(ValueError, match="Invalid parameter 'penalti'"):
        estimator.set_params(penalti__strength=1)
    with pytest.raises(ValueError, match="Did you mean 'strength'"):
        clone(estimator).set_params(penalty__strenght=1).fit(X, PRICE)


def test_a_pickle_holds_json_and_no_class_of_the_engine():
    fitted = SlopewiseClassifier().fit(X, PRICE.median() < PRICE)

    pickled = pickle.dumps(fitted)

    assert b"slopewise.engine" not in pickled
    assert b"slopewise.models" not in pickled
    assert (pickle.loads(pickled).predict_proba(X) == fitted.predict_proba(X)).all()
