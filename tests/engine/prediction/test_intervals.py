import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from slopewise.engine.inspection.weights import Listing
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from tests.engine.frames import frame_of, table_of


def draw(rng, count, noise="normal"):
    x, shop = rng.normal(1000, 5, count), rng.integers(3, size=count)
    errors = rng.normal(size=count) if noise == "normal" else rng.exponential(size=count)
    return {"x": x, "shop": ["abc"[code] for code in shop], "y": x * (2 + shop / 9) + 3 * errors}


def fit(columns, **spec):
    return train(Spec(target="y", **spec), table_of(columns))


def limits(model, columns, coverage):
    return np.array(Predictor(model).predict(frame_of(columns), Options(interval=coverage)).limits)


@pytest.mark.parametrize(
    ("formula", "spec"),
    [
        ("y ~ x + shop", {}),
        ("y ~ x * shop", {"features": {"steps": [{"op": "cross", "columns": ["x", "shop"]}]}}),
        ("y ~ x - 1", {"features": {"columns": ["x"]}, "intercept": False}),
    ],
)
def test_least_squares_agrees_with_statsmodels(formula, spec):
    rng = np.random.default_rng(0)
    seen, new = draw(rng, 25), draw(rng, 10)
    model = fit(seen, penalty={"strength": 0}, **spec)
    oracle = smf.ols(formula, pd.DataFrame(seen)).fit()
    expected = oracle.get_prediction(pd.DataFrame(new)).conf_int(obs=True, alpha=0.1)
    assert limits(model, new, 0.9) == pytest.approx(expected, rel=1e-9)

    listing = Listing(model)
    weights = [listing.intercept] * spec.get("intercept", True) + listing.page()
    found = sorted((w.weight, w.p_value, w.lower, w.upper) for w in weights)
    expected = sorted(np.column_stack([oracle.params, oracle.pvalues, oracle.conf_int()]).tolist())
    assert np.array(found) == pytest.approx(np.array(expected), rel=1e-6)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(("strength", "noise"), [(0, "normal"), (0.01, "skewed")])
def test_an_interval_holds_its_share_of_new_outcomes(strength, noise, coverage):
    rng = np.random.default_rng(1)
    model = fit(draw(rng, 4_000, noise), penalty={"strength": strength})
    new = draw(rng, 20_000, noise)
    lower, upper = limits(model, new, coverage).T
    held = np.mean((lower <= new["y"]) & (new["y"] <= upper))
    assert held == pytest.approx(coverage, abs=4 * np.sqrt(coverage * (1 - coverage) / 4_000))
