"""A monotone effect holds for the whole model, whatever the other inputs are."""

import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

from slopewise.engine.steps import operands
from slopewise.errors import InvalidInputError
from tests.engine.fits import PLAIN, fit
from tests.engine.frames import table_of

STEPS = [
    {"op": "bin", "column": "x", "bins": 8, "keep": True, "smoothing": 0.01},
    {"op": "bin", "column": "z", "edges": [-9, -1, 0, 1, 9]},
    {"op": "clip", "column": "x", "min": 1, "max": 2, "as": "ramp"},
    {"op": "log", "column": "x"},
    {"op": "cross", "columns": ["x", "kind"], "edges": {"x": [0.5, 1, 2, 3]}},
    {"op": "cross", "columns": ["x", "z"], "edges": {"x": [1, 2, 3], "z": [-1, 0, 1]}},
    {"op": "cross", "columns": ["kind", "x", "w"], "edges": {"x": [1, 2], "w": [0]}},
    {"op": "cross", "columns": ["x", "kind"], "slope": "x"},
    {"op": "cross", "columns": ["w", "x"], "edges": {"w": [-1, 1]}, "slope": "x"},
    {"op": "cross", "columns": ["flag", "kind"]},
]


def wavy(random, rows=300):
    """The truth goes up and down with every column, and differently by kind."""
    x, z, w = random.uniform(0.1, 4, rows), *random.normal(size=(2, rows))
    kind, flag = random.choice(list("abc"), rows, p=[0.6, 0.38, 0.02]), random.random(rows) < 0.5
    turn = np.where(kind == "a", 1, -1)
    y = np.sin(3 * x) + turn * (x / 2 + flag) + z * w + np.cos(2 * z) + random.normal(size=rows) / 4
    x[random.random(rows) < 0.05] = np.nan
    return {"x": x, "z": z, "w": w, "kind": kind, "flag": flag, "y": y}


def assert_monotone(result, monotone, random):
    others = {
        "x": random.choice([np.nan, -3, 0.3, 1.5, 2.5, 9], 60),
        "z": random.choice([np.nan, -20, -0.5, 0.5, 2], 60),
        "w": random.choice([np.nan, -5, -0.5, 0.5, 5], 60),
        "kind": random.choice(np.array(["a", "b", "c", "new", None]), 60),
        "flag": random.random(60) < 0.5,
    }
    for name, way in monotone.items():
        line = np.array([False, True]) if name == "flag" else np.r_[-1e6, -12:12:0.125, 1e6]
        rows = {key: values.repeat(len(line)) for key, values in others.items()}
        scores = result.scores(rows | {name: np.tile(line, 60)}).reshape(60, -1)
        assert (np.diff(scores) * (1 if way == "increasing" else -1) >= -1e-12).all()


@pytest.mark.parametrize("seed", range(24))
def test_no_recipe_breaches_a_constraint(seed):
    random = np.random.default_rng(seed)
    columns, family = wavy(random), ("auto", "auto", "poisson", "quantile")[seed % 4]
    if seed % 4 == 1:
        columns["y"] = columns["y"] > 0
    elif family == "poisson":
        columns["y"] = random.poisson(np.exp(columns["y"] / 2))
    monotone = {name: random.choice(["increasing", "decreasing"]) for name in ("x", "z", "flag")}
    features = {"monotone": monotone, "steps": [s for s in STEPS if random.random() < 0.5]}
    penalty = {"strength": (0, 1e-3, 0.05)[seed % 3], "l1_ratio": random.choice([0, 0.5])}
    solver = {"method": random.choice(["auto", "newton", "gd", "lbfgs"]), "max_iterations": 40}
    spec = {"penalty": penalty, "solver": solver, "validation": {"method": "holdout"}}
    result = fit(table_of(columns, flag="boolean"), family=family, features=features, **spec)
    assert_monotone(result, monotone, random)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.extended) for n in range(1, 8))]
)
def test_the_search_breaches_no_constraint(seed):
    random = np.random.default_rng(seed)
    columns, family = wavy(random, 600), ("auto", "auto", "poisson", "quantile")[seed % 4]
    if seed % 4 == 1:
        columns["y"] = columns["y"] > 0
    elif family == "poisson":
        columns["y"] = random.poisson(np.exp(columns["y"] / 2))
    monotone = {name: random.choice(["increasing", "decreasing"]) for name in ("x", "z", "flag")}
    features = {"monotone": monotone, "search": True}
    result = fit(table_of(columns, flag="boolean"), family=family, features=features)
    assert any(set(operands(step)) & monotone.keys() for step in result.model.steps)
    assert_monotone(result, monotone, random)


@pytest.mark.parametrize("way", ["increasing", "decreasing"])
def test_unpenalised_bins_are_an_isotonic_regression(way):
    random = np.random.default_rng(0)
    x = random.integers(12, size=400)
    y = (x / 3 + np.sin(2 * x) + random.normal(size=400)) * (1 if way == "increasing" else -1)
    steps = [{"op": "bin", "column": "x", "edges": list(range(1, 12))}]
    result = fit({"x": x, "y": y}, features={"steps": steps, "monotone": {"x": way}}, **PLAIN)
    peer = IsotonicRegression(increasing=way == "increasing").fit(x, y)
    assert result.scores({"x": x}) == pytest.approx(peer.predict(x), abs=1e-7)
    assert result.model.groups[0].shares == pytest.approx(np.bincount(x) / 400)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"op": "polynomial", "columns": ["x"]}, "can go either way"),
        ({"op": "product", "columns": ["x", "w"]}, "can go either way"),
        ({"op": "ratio", "columns": ["w", "x"]}, "can go either way"),
        ({"op": "log", "column": "z"}, "log is undefined"),
        ({"op": "cross", "columns": ["x", "w"], "edges": {"x": [1]}}, "its bins multiply 'w'"),
        ({"op": "bin", "column": "x", "bins": 300}, "300 bins"),
    ],
)
def test_a_step_that_could_breach_is_refused(step, cause):
    features = {"steps": [step], "monotone": {"x": "increasing", "z": "decreasing"}}
    with pytest.raises(InvalidInputError, match=cause):
        fit(wavy(np.random.default_rng(0)), features=features)


@pytest.mark.parametrize(
    ("name", "spec", "cause"),
    [
        ("kind", {}, "is a category"),
        ("y", {}, "not an input"),
        ("x", {"target": "kind"}, "two classes"),
        ("x", {"solver": {"method": "adam"}}, "exactly zero"),
    ],
)
def test_a_job_that_cannot_be_monotone_is_refused(name, spec, cause):
    with pytest.raises(InvalidInputError, match=cause):
        fit(wavy(np.random.default_rng(0)), features={"monotone": {name: "increasing"}}, **spec)


def test_the_exposure_cannot_be_constrained():
    features = {"columns": ["years"], "monotone": {"years": "decreasing"}}
    with pytest.raises(InvalidInputError, match="cannot take the exposure"):
        fit({"years": [1, 2, 3], "y": [0, 1, 3]}, exposure_column="years", features=features)
