import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from slopewise.errors import InvalidInputError
from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.frames import table_of

DAY = 86_400.0
X = np.linspace(1, 9, 40)
Z = np.random.default_rng(0).uniform(1, 5, 40)


def stepped(columns, *steps, **spec):
    return fit(columns, features={"steps": steps}, **(spec or PLAIN))


def test_polynomial_matches_scikit_learn():
    columns = {name: synthetic("regression")[name] for name in "bcy"}
    columns["b"][:9] = np.nan
    x = np.column_stack([np.nan_to_num(columns["b"], nan=np.nanmean(columns["b"])), columns["c"]])
    x = StandardScaler().fit_transform(PolynomialFeatures(3, include_bias=False).fit_transform(x))
    x = np.column_stack([x, np.isnan(columns["b"])])
    step = {"op": "polynomial", "columns": ["b", "c"], "degree": 3}
    result = stepped(columns, step, penalty={"strength": 0.01})
    assert result.scores(columns) == pytest.approx(Ridge(3).fit(x, columns["y"]).predict(x))
    assert {"b=(missing)", "b^2", "b*c", "b^2*c", "c^3"} < result.weights.keys()


def test_interactions_only():
    step = {"op": "polynomial", "columns": ["x", "z"], "interactions_only": True}
    weights = stepped({"x": X, "z": Z, "y": X * Z}, step).weights
    assert weights == pytest.approx({"intercept": 0, "x": 0, "z": 0, "x*z": 1}, abs=1e-9)


@pytest.mark.parametrize(
    ("step", "term", "values"),
    [
        ({"op": "log", "column": "x"}, "log(x)", np.log(X)),
        ({"op": "log1p", "column": "x", "as": "soft"}, "soft", np.log1p(X)),
        ({"op": "sqrt", "column": "x"}, "sqrt(x)", np.sqrt(X)),
        ({"op": "product", "columns": ["x", "z"], "as": "area"}, "area", X * Z),
        ({"op": "ratio", "columns": ["x", "z"]}, "x/z", X / Z),
        ({"op": "clip", "column": "x", "min": 3, "max": 7}, "x", X.clip(3, 7)),
    ],
)
def test_a_derived_number_recovers_its_weight(step, term, values):
    assert stepped({"x": X, "z": Z, "y": 4 * values}, step).weights[term] == pytest.approx(4)


def test_a_named_result_feeds_later_steps():
    steps = {"op": "log", "column": "x", "as": "l"}, {"op": "polynomial", "columns": ["l"]}
    assert stepped({"x": X, "y": np.log(X) ** 2}, *steps).weights["l^2"] == pytest.approx(1)


def test_outside_its_domain_a_function_is_missing():
    result = stepped({"x": X - 2, "y": Z}, {"op": "log", "column": "x"})
    assert "log(x)=(missing)" in result.weights
    assert result.finding("undefined_values").columns == ("x",)
    assert np.isfinite(result.scores({"x": [-5, 0, None]})).all()


def test_clip_defaults_to_the_training_range():
    result = stepped({"x": X, "y": 2 * X}, {"op": "clip", "column": "x"})
    assert result.scores({"x": [-50, 500]}) == pytest.approx([2, 18])
    assert (result.model.steps[0].min, result.model.steps[0].max) == (1, 9)


@pytest.mark.parametrize(
    ("strategy", "edges"), [("quantile", np.quantile(Z, [0.25, 0.5, 0.75])), ("uniform", None)]
)
def test_learned_edges(strategy, edges):
    expected = np.linspace(Z.min(), Z.max(), 5)[1:-1] if edges is None else edges
    result = stepped(
        {"z": Z, "y": X}, {"op": "bin", "column": "z", "bins": 4, "strategy": strategy}
    )
    assert result.model.steps[0].edges == pytest.approx(expected)
    assert "z" not in result.weights


def test_a_crowded_value_has_a_bin_to_itself():
    x = np.concatenate([np.zeros(90), np.arange(1.0, 11)])
    result = stepped(
        {"x": x, "y": (x > 0) * 5 + np.sin(x)}, {"op": "bin", "column": "x", "bins": 4}
    )
    assert result.model.steps[0].edges == (1,)


def test_bins_include_their_lower_edge_and_give_missing_its_own():
    columns = {"age": [10, 20, 30, 40, 50, 60, None, None], "y": [1, 1, 2, 2, 3, 3, 9, 9]}
    result = stepped(columns, {"op": "bin", "column": "age", "edges": [30, 50]})
    assert result.scores({"age": [-5, 29.9, 30, 50, 300, None]}) == pytest.approx(
        [1, 1, 2, 3, 3, 9]
    )
    assert list(result.weights) == ["intercept", "age=[30, 50)", "age=[50, inf)", "age=(missing)"]


def test_smoothing_and_penalty_factor_enter_j_as_stated():
    y, indicators = np.sin(X), np.eye(4)[np.digitize(X, [3, 5, 7])]
    step = {"op": "bin", "column": "x", "edges": [3, 5, 7], "smoothing": 0.2, "penalty_factor": 3}
    design, differences = np.column_stack([np.ones(40), indicators]), np.diff(np.eye(5)[1:], axis=0)
    curvature = design.T @ design / 40 + 0.03 * np.diag([0, 1, 1, 1, 1])
    expected = np.linalg.solve(curvature + 0.2 * differences.T @ differences, design.T @ y / 40)
    result = stepped({"x": X, "y": y}, step, penalty={"strength": 0.01})
    assert list(result.weights.values()) == pytest.approx(expected)


def test_a_cross_has_the_combinations_seen_and_averages_over_the_rest():
    columns = {"x": [1, 1, 9, 9, 1, 1], "k": list("aaaabb"), "y": [1, 1, 4, 4, 10, 10]}
    features = {
        "columns": [],
        "steps": [{"op": "cross", "columns": ["x", "k"], "edges": {"x": [5]}}],
    }
    result = fit(columns, features=features, penalty={"strength": 1e-9})
    assert len(result.weights) == 4
    assert result.scores({"x": [1, 9, 9, 1], "k": list("aabz")}) == pytest.approx([1, 4, 5, 5])


def test_listed_slopes_and_indicators_add_up_to_the_prediction():
    columns = {"x": X, "k": np.tile(["a", "b"], 20)}
    columns["y"] = np.where(columns["k"] == "a", 2 * X, 30 - X)
    result = stepped(columns, {"op": "cross", "columns": ["x", "k"]}, penalty={"strength": 1e-9})
    w = result.weights
    assert w["intercept"] + w["k=b"] + 4 * (w["x"] + w["x*k=b"]) == pytest.approx(26)


def test_terms_that_read_alike_stay_apart():
    columns = {"a": ["b=c", "d"] * 4, "a=b": ["c", "c", "e", "e"] * 2, "y": [3, 2, 1, 0] * 2}
    assert fit(columns, penalty={"strength": 1e-9}).scores(columns) == pytest.approx(
        columns["y"], abs=1e-6
    )


@pytest.mark.parametrize(
    ("days", "every", "parts"),
    [(13, 1, set()), (14, 1, {"weekday"}), (3, 1 / 24, {"hour"}), (730, 1, {"weekday", "month"})],
)
def test_a_datetime_gives_a_trend_and_the_cycles_seen_twice(days, every, parts):
    elapsed = np.arange(0, days, every)
    table = table_of({"t": (19_000 + elapsed) * DAY, "y": 3 * elapsed}, t="datetime")
    weights = fit(table, **PLAIN).weights
    assert weights["t"] == pytest.approx(3)
    assert {term[2:].split("=")[0] for term in weights if "=" in term} == parts


def test_values_too_large_to_square_are_refused():
    with pytest.raises(InvalidInputError, match="'x' are of size"):
        stepped({"x": X * 1e100, "y": Z}, {"op": "polynomial", "columns": ["x"], "degree": 4})


def test_an_empty_bin_is_never_the_reference():
    step = {"op": "bin", "column": "x", "edges": [0, 5, 500]}
    result = stepped({"x": X, "y": (X >= 5) * 4 + Z / 10}, step)
    assert list(result.weights) == ["intercept", "x=[5, 500)"]
    assert result.codes == []
