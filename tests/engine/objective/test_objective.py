"""Derivatives against finite differences, and the matrix against its written-out form."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.problem import build_problem
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.objective.loss import plain_loss_and_gradient
from slopewise.engine.objective.matrix import Matrix, side_by_side
from slopewise.engine.objective.objective import Objective
from slopewise.engine.spec import DEFAULT_LIMITS, Spec
from slopewise.engine.terms.groups import Entries
from tests.engine.fits import synthetic
from tests.engine.frames import table_of

STEPS = [
    {"op": "cross", "columns": ["c", "kind"]},
    {"op": "bin", "column": "a", "bins": 4, "keep": True, "smoothing": 0.3, "penalty_factor": 2},
]


def plain_hessian(family, x, y, row_weights, coef):
    """Returns ∇²L as a sum over rows of (∂²ℓ/∂z²) ⊗ xxᵀ, over `coef` flattened output by output."""
    scores, same = coef @ x.T, np.eye(len(coef))
    by_row = np.einsum("kl,ki->kli", same, family.curvature(scores, y))
    if family.couples_outputs:
        mean = family.mean(scores)
        by_row -= np.einsum("kl,ki,li->kli", 1 - same, mean, mean)
    hessian = np.einsum("kli,i,ia,ib->kalb", by_row, row_weights / row_weights.sum(), x, x)
    return hessian.reshape(coef.size, coef.size)


def problem_for(task, steps=STEPS, **spec):
    columns = synthetic(task, rows=80) | {"w": np.random.default_rng(1).uniform(0.5, 2, 80)}
    spec = Spec(target="y", weight_column="w", features={"steps": steps}, **spec)
    return build_problem(
        Recipe.as_asked(Job.of(spec, table_of(columns), LocalExecutor(), DEFAULT_LIMITS))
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
    data = problem.loss.by_rows if rows_kept else problem.loss
    objective = Objective(data, problem.shape.at(0.1, 0.3))
    weights = np.random.default_rng(2).normal(size=objective.zeros().shape) / 50 * objective.free

    slopes = central_differences(lambda w: objective.at(w).cost, weights).reshape(weights.shape)
    curves = central_differences(lambda w: data.gradient(w).ravel(), weights)

    assert objective.at(weights).subgradient == pytest.approx(slopes * objective.free, 1e-5, 1e-6)
    assert data.hessian(weights) == pytest.approx(curves, rel=1e-5, abs=1e-5)
    assert data.hessian_edges(weights)[1].ravel() == pytest.approx(curves.diagonal(), 1e-5, 1e-5)

    [block] = problem.design.reduce(lambda block: [block])
    rows = block.matrix.expand(slice(None)).T, block.targets, data.by_rows.weighting.of(block)
    loss, gradient = plain_loss_and_gradient(problem.family, *rows, weights)
    assert data.value(weights) == pytest.approx(loss, rel=1e-12)
    assert data.value_and_gradient(weights)[0] == pytest.approx(loss, rel=1e-12)
    assert data.value_and_gradient(weights)[1] == pytest.approx(gradient, rel=1e-9, abs=1e-9)
    assert data.hessian(weights) == pytest.approx(plain_hessian(problem.family, *rows, weights))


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


def test_the_gradient_of_least_squares_is_the_textbook_formula():
    random = np.random.default_rng(0)
    x, y, theta = random.normal(size=(30, 4)), random.normal(size=30), random.normal(size=4)
    _, [gradient] = plain_loss_and_gradient(Gaussian(), x, y, np.ones(30), theta[None])
    assert gradient == pytest.approx(x.T @ (x @ theta - y) / 30)


@pytest.mark.parametrize("cells", [6, 900], ids=["dense products", "sparse products"])
def test_rows_may_have_any_number_of_entries(cells):
    random = np.random.default_rng(4)
    filled = random.normal(size=(50, cells)) * (random.random((50, cells)) < 2 / cells)
    ragged, codes = csr_array(filled), random.integers(-1, 3, 50)
    groups = [Entries(codes, None), Entries(ragged.indices, ragged.data, ragged.indptr)]
    matrix = Matrix(random.normal(size=(2, 50)), side_by_side(groups, [3, cells], 50))
    full = np.vstack([np.ones(50), matrix.numeric, np.eye(4)[codes].T, filled.T, np.zeros(50)])
    rows, row_weights = random.permutation(50)[:20], random.random(50)

    assert np.array_equal(matrix.expand(slice(7, 99)), full[:, 7:])
    assert np.array_equal(matrix.take(rows).expand(slice(None)), full[:, rows])
    assert np.allclose(matrix.gram(row_weights), full * row_weights @ full.T)
