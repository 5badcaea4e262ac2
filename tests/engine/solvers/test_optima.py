"""Every solver ends at the optimum that scikit-learn finds."""

from functools import cache

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import log_softmax
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from tests.engine.fits import fit, standard_matrix, synthetic

STRENGTH = 0.02
TASKS = ["regression", "binary", "softmax", "one_vs_rest"]
GAPS = {"auto": 1e-8, "gd": 1e-4, "momentum": 1e-4, "lbfgs": 1e-4, "newton": 1e-4}


def peer_cost(x, y, task, l1_ratio, strength=STRENGTH):
    if task == "one_vs_rest":
        return sum(peer_cost(x, y == label, "binary", l1_ratio) for label in np.unique(y))
    if task == "regression":
        lasso = ElasticNet(strength, l1_ratio=l1_ratio, tol=1e-12, max_iter=100_000)
        peer = (lasso if l1_ratio else Ridge(strength * len(y))).fit(x, y)
        loss = np.mean((peer.predict(x) - y) ** 2) / 2
    else:
        solver = "saga" if l1_ratio else "newton-cg"
        options = {"l1_ratio": l1_ratio, "tol": 1e-10, "max_iter": 100_000, "random_state": 0}
        peer = LogisticRegression(C=1 / (strength * len(y)), solver=solver, **options).fit(x, y)
        scores = peer.decision_function(x)
        scores = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
        loss = -log_softmax(scores, axis=1)[np.arange(len(y)), peer.classes_.searchsorted(y)].mean()
    sizes = np.abs(peer.coef_)
    return loss + strength * (l1_ratio * sizes.sum() + (1 - l1_ratio) / 2 * (sizes**2).sum())


@cache
def optimum(task, l1_ratio):
    columns = synthetic(task)
    return peer_cost(standard_matrix(columns), columns["y"], task, l1_ratio)


def solve(task, method, l1_ratio=0, strength=STRENGTH, **solver):
    return fit(
        synthetic(task),
        multiclass="one_vs_rest" if task == "one_vs_rest" else "softmax",
        penalty={"strength": strength, "l1_ratio": l1_ratio},
        solver={"method": method, **solver},
        validation={"method": "none"},
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("method", GAPS)
@pytest.mark.parametrize("task", TASKS)
def test_deterministic_solvers(task, method, l1_ratio):
    result = solve(task, method, l1_ratio)
    # With L1 the peer itself stops up to 1e-7 short.
    assert -1e-6 < result.model.fit.cost / optimum(task, l1_ratio) - 1 < GAPS[method]
    assert result.model.fit.converged
    assert result.costs == sorted(result.costs, reverse=True)
    assert result.costs[-1] == result.model.fit.cost
    assert result.codes == []


@pytest.mark.parametrize("method", ["sgd", "adam"])
@pytest.mark.parametrize("task", TASKS)
def test_stochastic_solvers(task, method):
    result = solve(task, method)
    assert result.model.fit.cost == pytest.approx(optimum(task, 0), rel=0.02)
    assert result.model.fit.converged


@pytest.mark.parametrize("method", GAPS)
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_l1_gives_exact_zeros(task, method):
    weights = solve(
        task, method, l1_ratio=1, strength=0.3 if task == "regression" else 0.05
    ).weights
    assert weights["c"] == 0
    assert weights["a"] > 0


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("task", ["regression", "binary", "softmax"])
def test_a_model_too_wide_for_a_full_hessian(task, l1_ratio):
    columns = synthetic(task, rows=2_500)
    columns["shop"] = np.char.add("s", (np.arange(2_500) % 1_550).astype(str))
    shops = columns["shop"][:, None] == np.unique(columns["shop"])
    x = csr_matrix(np.hstack([standard_matrix(columns), shops]))
    strength = 0.02 if l1_ratio else 1e-3
    penalty = {"strength": strength, "l1_ratio": l1_ratio}
    result = fit(columns, penalty=penalty, validation={"method": "none"})
    # Under this much L1 no shop has a weight, so the peer can be spared them.
    x = standard_matrix(columns) if l1_ratio else x.toarray() if task == "regression" else x
    expected = peer_cost(x, columns["y"], task, l1_ratio, strength)
    assert result.model.fit.cost == pytest.approx(expected, rel=1e-8)


def test_a_large_table_starts_from_a_sample_and_still_ends_at_the_optimum():
    columns = synthetic("binary", rows=120_000)
    result = fit(columns, penalty={"strength": STRENGTH}, validation={"method": "none"})
    assert [entry.kind for entry in result.history[:3]] == ["start", "warm_start", "descent"]
    expected = peer_cost(standard_matrix(columns), columns["y"], "binary", 0)
    assert result.model.fit.cost == pytest.approx(expected, rel=1e-8)


def test_wide_smoothed_crosses_reach_the_optimum_in_a_few_steps():
    edges = {"a": np.linspace(400, 600, 60).tolist(), "b": np.linspace(-0.3, 0.3, 60).tolist()}
    steps = [
        {"op": "cross", "columns": ["a", "b"], "edges": edges, "smoothing": 1e-3},
        {"op": "bin", "column": "a", "edges": edges["a"], "smoothing": 1e-3},
    ]
    spec = {"features": {"steps": steps}, "penalty": {"strength": 1e-4}}
    spec["validation"] = {"method": "holdout"}
    columns = synthetic("regression", rows=20_000)
    quick, plain = (fit(columns, solver={"method": m}, **spec).model.fit for m in ("auto", "lbfgs"))
    assert quick.cost == pytest.approx(plain.cost, rel=1e-9)
    assert quick.iterations < 10 < plain.iterations


@pytest.mark.extended
def test_many_classes_on_many_rows_reach_the_optimum_and_are_tuned_in_few_passes():
    random = np.random.default_rng(0)
    x = random.normal(size=(45_000, 36))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = (x @ random.normal(size=(36, 20)) / 6 + random.gumbel(size=(45_000, 20))).argmax(axis=1)
    columns = {f"x{index}": column for index, column in enumerate(x.T)}
    result = fit(columns | {"y": y}, task="classification")
    inverse = 1 / (result.model.penalty.strength * len(y))
    peer = LogisticRegression(C=inverse, tol=1e-8).fit(x, y)
    assert result.probabilities(columns) == pytest.approx(peer.predict_proba(x), abs=1e-4)
    assert result.model.metrics.validation.log_loss < 1.02 * result.model.metrics.train.log_loss
    assert result.model.fit.passes < 70
