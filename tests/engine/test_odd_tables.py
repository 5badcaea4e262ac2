"""Random specs on tiny, degenerate tables end in a sound model or a clear refusal."""

import random

import numpy as np
import pytest

from slopewise.errors import InvalidInputError
from tests.engine.fits import fit, public_table
from tests.engine.frames import table_of


def odd_column(pick, rows):
    numbers = np.random.default_rng(pick.getrandbits(32)).normal(size=rows)
    column = pick.choice(
        [
            numbers,
            numbers * pick.choice([1e-12, 1e12, 1e40]),
            numbers + 1e9,
            np.round(numbers),
            (numbers > 1) * 1.0,
            np.full(rows, 0.1),
        ]
    ).copy()
    column[[pick.random() < pick.choice([0, 0, 0.2, 0.9]) for _ in range(rows)]] = np.nan
    return column


def odd_table(pick):
    rows = pick.choice([2, 3, 5, 12, 40])
    labels = pick.choice([["p", "q"], ["p", "q", "r", None], ["p"] * 9 + ["q"]])
    columns = {name: odd_column(pick, rows) for name in "ab"}
    columns["k"] = ["p", *pick.choices(labels, k=rows - 1)]
    columns["t"] = np.array([1.7e9 + pick.randrange(10**8) for _ in range(rows)])
    columns["w"] = np.array(pick.choices([0, 0.5, 1, 3], k=rows), float)
    columns["y"] = pick.choice([odd_column(pick, rows), ["q", *pick.choices(labels, k=rows - 1)]])
    return table_of(columns, t="datetime")


def odd_spec(pick):
    tuning = {"penalty_factor": pick.choice([1, 1, 0, 1e6]), "smoothing": pick.choice([0, 0, 1])}
    steps = [
        {"op": "polynomial", "columns": ["a", "b"], "degree": 3},
        {"op": "bin", "column": "a", "bins": 3, "strategy": pick.choice(["quantile", "uniform"])},
        {"op": "bin", "column": "t", "edges": [1.75e9], "keep": True},
        {"op": "cross", "columns": ["a", "k"]},
        {"op": "cross", "columns": ["b", "k", "t.month"], "edges": {"b": [0]}},
        {"op": "clip", "column": "b"},
        {"op": pick.choice(["log", "sqrt"]), "column": "a"},
        {"op": "ratio", "columns": ["a", "b"]},
    ]
    method = pick.choice(["auto"] * 4 + ["gd", "momentum", "sgd", "adam", "lbfgs", "newton"])
    return {
        "features": {
            "steps": [step | tuning for step in pick.sample(steps, pick.choice([0, 1, 3]))],
            "scaling": pick.choice(["standard", "standard", "minmax", "maxabs", "mean", "none"]),
            "search": pick.random() < 0.1,
        },
        "intercept": pick.random() < 0.8,
        "penalty": {
            "strength": pick.choice(["auto", 0, 0.1]),
            "l1_ratio": pick.choice([0, 0, 0.5, 1]),
        },
        "solver": {"method": method, "max_iterations": None if method == "auto" else 10},
        "validation": pick.choice([{}, {"method": "none"}, {"fraction": 0.5}, {"order_by": "t"}]),
        "multiclass": pick.choice(["softmax", "one_vs_rest"]),
        "weight_column": pick.choice([None, None, "w"]),
    }


def check(seed):
    pick = random.Random(seed)
    table, spec = odd_table(pick), odd_spec(pick)
    try:
        result = fit(table, **spec)
    except InvalidInputError as refusal:
        assert refusal.code != "invalid_model"  # noqa: PT017
        return
    assert np.isfinite(result.model.scores(table.frame)).all()
    assert result.costs[-1] <= result.costs[0]


@pytest.mark.parametrize("seed", range(40))
def test_a_few(seed):
    check(seed)


@pytest.mark.extended
@pytest.mark.parametrize("first", range(40, 800, 40))
def test_many(first):
    for seed in range(first, first + 40):
        check(seed)


def test_rows_whose_target_is_a_code_are_left_out():
    table = public_table("tables/AirQualityUCI.csv")
    model = fit(table, "NO2(GT)", features={"columns": ["PT08.S3(NOx)"]}).model
    assert model.fit.rows == np.count_nonzero(table.frame.values["NO2(GT)"] != -200) == 7_715
