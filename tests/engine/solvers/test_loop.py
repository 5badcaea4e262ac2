import re

import numpy as np
import pytest

from slopewise.errors import InvalidInputError
from tests.engine.fits import PLAIN, fit, standard_matrix, synthetic

METHODS = ["auto", "gd", "momentum", "sgd", "adam", "lbfgs", "newton"]
LINE = {"x": np.arange(50.0), "y": 3 * np.arange(50.0) + 7}
SCALINGS = {
    "standard": lambda x: (x - x.mean(0)) / x.std(0),
    "minmax": lambda x: (x - x.min(0)) / np.ptp(x, axis=0),
    "maxabs": lambda x: x / np.abs(x).max(0),
    "mean": lambda x: (x - x.mean(0)) / np.ptp(x, axis=0),
    "none": lambda x: x,
}


def textbook_costs(x, y, rate, strength, l1_ratio, steps):
    x, costs = np.column_stack([np.ones(len(y)), x]), []
    theta, penalised = np.zeros(x.shape[1]), np.arange(x.shape[1]) > 0
    l1, l2 = strength * l1_ratio * penalised, strength * (1 - l1_ratio) * penalised
    for _ in range(steps + 1):
        costs.append(np.mean((x @ theta - y) ** 2) / 2 + l1 @ np.abs(theta) + l2 @ theta**2 / 2)
        theta = theta - rate * (x.T @ (x @ theta - y) / len(y) + l2 * theta)
        theta = np.sign(theta) * np.maximum(np.abs(theta) - rate * l1, 0)
    return costs


@pytest.mark.parametrize("l1_ratio", [0, 0.6])
@pytest.mark.parametrize("scaling", SCALINGS)
def test_gd_is_the_textbook_update_on_the_scaled_features(scaling, l1_ratio):
    columns, rate = synthetic("regression"), 1e-6 if scaling == "none" else 0.1
    numbers = SCALINGS[scaling](np.column_stack([columns[name] for name in "abc"]))
    x = np.hstack([numbers, standard_matrix(columns)[:, 3:]])
    result = fit(
        columns,
        features={"scaling": scaling},
        penalty={"strength": 0.2, "l1_ratio": l1_ratio},
        solver={"method": "gd", "learning_rate": rate, "max_iterations": 40, "tolerance": 0},
    )
    expected = textbook_costs(x, columns["y"], rate, 0.2, l1_ratio, 40)
    assert result.costs == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("method", METHODS)
def test_tolerance_zero_runs_every_iteration(method, task):
    solver = {"method": method, "max_iterations": 60, "tolerance": 0}
    result = fit(synthetic(task, rows=60), solver=solver, **PLAIN)
    assert [entry.iteration for entry in result.history] == list(range(61))
    assert result.model.fit.iterations == 60


@pytest.mark.parametrize("method", ["gd", "momentum", "sgd", "adam"])
def test_divergence_suggests_a_rate_that_works(method):
    with pytest.raises(InvalidInputError) as failure:
        fit(LINE, solver={"method": method, "learning_rate": 1e6}, **PLAIN)
    assert failure.value.code == "diverged"
    rate = float(re.search(r"learning_rate` ([\d.e+-]+),", failure.value.detail)[1])
    result = fit(LINE, solver={"method": method, "learning_rate": rate}, **PLAIN)
    assert result.weights["x"] == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize("rate", [2.01, 1e300])
def test_slow_and_instant_divergence_both_fail(rate):
    with pytest.raises(InvalidInputError, match="too large"):
        fit(LINE, solver={"method": "gd", "learning_rate": rate, "max_iterations": 20}, **PLAIN)


def test_an_oscillating_cost_is_diagnosed():
    solver = {"method": "gd", "learning_rate": 7.2, "max_iterations": 101}
    result = fit(synthetic("binary"), solver=solver, **PLAIN)
    assert "oscillates" in result.finding("not_converged").message


def test_a_run_cut_short_succeeds_and_is_validated_where_it_stopped():
    solver = {"method": "gd", "learning_rate": 0.001, "max_iterations": 5}
    model = fit(synthetic("regression"), solver=solver).model
    assert (model.fit.converged, model.fit.stopped) == (False, "max_iterations")
    assert model.metrics.validation.rmse == pytest.approx(model.metrics.train.rmse, rel=0.01)


def test_the_default_descends_and_then_solves_exactly():
    result = fit(synthetic("regression"))
    kinds = [entry.kind for entry in result.history]
    assert kinds == ["start", *["descent"] * (len(kinds) - 2), "exact"]
    assert len(set(result.costs)) > 5


def test_a_seed_repeats_a_stochastic_run():
    def weights(seed):
        solver = {"method": "sgd", "max_iterations": 3}
        return fit(synthetic("binary"), solver=solver, seed=seed, **PLAIN).weights

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_the_cost_surface_is_j_around_the_path(task):
    columns = {name: synthetic(task)[name] for name in "ay"}
    result = fit(columns, solver={"method": "gd"}, penalty={"strength": 0.1})
    surface, y = result.model.surface, columns["y"]
    z = surface.x[3] + surface.y[20] * SCALINGS["standard"](columns["a"])
    losses = (z - y) ** 2 / 2 if task == "regression" else np.logaddexp(0, z) - y * z
    assert surface.values[20][3] == pytest.approx(losses.mean() + 0.05 * surface.y[20] ** 2)
    assert surface.parameters == ("intercept", "a")
    assert (surface.path[0], len(surface.path)) == ((0, 0), len(result.history))


def test_a_rate_alone_means_gd_and_is_reported_where_it_means_nothing():
    assert fit(LINE, solver={"learning_rate": 0.5}).model.fit.solver == "gd"
    assert fit(LINE, solver={"method": "newton", "learning_rate": 0.5}).codes == ["unused_setting"]
