"""Standard errors and R's coding of categories, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from slopewise.engine.prediction.predictor import Options, Predictor
from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.frames import frame_of


def assert_same_table(result, peer):
    ours = sorted(
        (t.weight, t.std_error, t.p_value, t.lower, t.upper) for t in result.terms.values()
    )
    theirs = np.column_stack([peer.params, peer.bse, peer.pvalues, peer.conf_int()])
    assert np.array(ours) == pytest.approx(np.array(sorted(theirs.tolist())), rel=1e-5, abs=1e-9)


@pytest.mark.parametrize(
    ("formula", "steps"),
    [
        ("a + b + c + kind + side", []),
        ("a + b + c + kind * side", [{"op": "cross", "columns": ["kind", "side"]}]),
        ("a + b + c * kind + side", [{"op": "cross", "columns": ["c", "kind"]}]),
    ],
)
@pytest.mark.parametrize(("task", "peer"), [("regression", smf.ols), ("binary", smf.logit)])
def test_weights_errors_and_limits(task, peer, formula, steps):
    columns = synthetic(task) | {"side": np.tile(["east", "west"], 150)}
    result = fit(columns, features={"steps": steps}, **PLAIN)
    model = peer(f"y ~ {formula}", pd.DataFrame(columns))
    assert_same_table(result, model.fit() if task == "regression" else model.fit(disp=0))


def test_without_an_intercept_the_first_category_keeps_every_level():
    columns = synthetic("regression")
    result = fit(columns, intercept=False, **PLAIN)
    peer = smf.ols("y ~ 0 + kind + a + b + c", pd.DataFrame(columns)).fit()
    assert result.weights["intercept"] == 0
    assert result.terms["kind=p"].std_error == pytest.approx(peer.bse["kind[p]"])


def test_fractional_weights_are_relative():
    columns, weights = synthetic("regression"), np.random.default_rng(0).uniform(0.001, 0.01, 300)
    peer = smf.wls("y ~ a + b + c + kind", pd.DataFrame(columns), weights=weights).fit()
    assert_same_table(fit(columns | {"w": weights}, weight_column="w", **PLAIN), peer)


def test_a_penalised_fit_claims_no_p_values():
    assert {term.p_value for term in fit(synthetic("regression")).terms.values()} == {None}


@pytest.mark.parametrize("validation", ["cv", "holdout", "none"])
def test_out_of_fold_intervals_cover_new_rows(validation):
    spec = {"penalty": {"strength": 0.01}, "validation": {"method": validation}}
    result, fresh = fit(synthetic("regression", 3_000), **spec), synthetic("regression", 20_000, 1)
    answers = Predictor(result.model).predict(frame_of(fresh), Options(interval=0.9))
    lower, upper = np.transpose(answers.limits)
    covered = (lower <= fresh["y"]) & (fresh["y"] <= upper)
    assert covered.mean() == pytest.approx(0.9, abs=0.03)
