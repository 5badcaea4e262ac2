"""Derivatives against finite differences, and the matrix against its written-out form."""

import numpy as np
import pytest

from slopewise.engine.blocks import LocalExecutor
from slopewise.engine.cost.objective import Objective
from slopewise.engine.monitor import Monitor
from slopewise.engine.run import Run
from slopewise.engine.spec import DEFAULT_LIMITS, Spec
from slopewise.engine.supervised.fitting import problem_of
from tests.engine.fits import synthetic
from tests.engine.frames import table_of

STEPS = [
    {"op": "cross", "columns": ["c", "kind"]},
    {"op": "bin", "column": "a", "bins": 4, "keep": True, "smoothing": 0.3, "penalty_factor": 2},
]


def problem_for(task, steps=STEPS, **spec):
    columns = synthetic(task, rows=80) | {"w": np.random.default_rng(1).uniform(0.5, 2, 80)}
    spec = Spec(target="y", weight_column="w", features={"steps": steps}, **spec)
    return problem_of(
        Run(spec, table_of(columns), None, LocalExecutor(), Monitor(), DEFAULT_LIMITS)
    )


def central_differences(function, weights):
    nudges = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    return np.array([(function(weights + h) - function(weights - h)) / 2e-6 for h in nudges])


@pytest.mark.parametrize("rows_kept", [False, True])
@pytest.mark.parametrize(
    ("task", "spec"),
    [
        ("regression", {}),
        ("binary", {"class_weight": "balanced"}),
        ("multiclass", {}),
        ("multiclass", {"multiclass": "one_vs_rest"}),
    ],
)
def test_gradient_and_hessian_match_finite_differences(task, spec, rows_kept):
    problem = problem_for(task, **spec)
    data = problem.row_loss(problem.design) if rows_kept else problem.data
    objective = Objective(data, problem.shape.at(0.1, 0.3))
    weights = np.random.default_rng(2).normal(size=objective.zeros().shape) / 50 * objective.free

    slopes = central_differences(lambda w: objective.at(w).cost, weights).reshape(weights.shape)
    curves = central_differences(lambda w: data.evaluate(w)[1].ravel(), weights)

    assert objective.at(weights).steepest == pytest.approx(slopes * objective.free, 1e-5, 1e-6)
    assert data.hessian(weights) == pytest.approx(curves, rel=1e-5, abs=1e-5)
    assert data.curved_moments(weights)[1].ravel() == pytest.approx(curves.diagonal(), 1e-5, 1e-5)


@pytest.mark.parametrize("bins", [3, 500], ids=["dense products", "sparse products"])
def test_products_match_the_written_out_matrix(bins):
    steps = [STEPS[0], {"op": "bin", "column": "a", "bins": bins, "strategy": "uniform"}]
    block = problem_for("regression", steps).design.sample_block
    matrix, random = block.matrix, np.random.default_rng(3)
    full = np.vstack([np.ones(matrix.rows), matrix.numeric, matrix.keyed.toarray().T])
    weights, values = random.normal(size=(2, matrix.width)), random.random((2, matrix.rows))
    with_target = np.vstack([full, block.targets])

    assert np.allclose(matrix.scores(weights), weights @ full)
    assert np.allclose(matrix.sums(values), values @ full.T)
    assert np.allclose(
        matrix.gram(values[0], block.targets), with_target * values[0] @ with_target.T
    )
