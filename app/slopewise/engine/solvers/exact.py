"""The direct solution of least squares, to as many digits as the data has."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq
from scipy.linalg.lapack import dpocon, dpotrf

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.solvers.curvature import FullCurvature
from slopewise.engine.solvers.newton import quadratic_minimum
from slopewise.engine.table import Floats

# A solve from sums of products loses as many digits as their condition number has. A penalised
# fit can spare more: what it loses lies in directions that change no prediction.
_WORST_UNPENALISED = 1e6
_WORST_PENALISED = 1e11
# Standardised terms with a singular value below this are dependent, up to rounding.
DEPENDENT = 1e-12


def with_enough_digits(objective: Objective) -> Objective:
    """The same objective, factored from the rows by QR if their products would lose too much."""
    data, penalty = objective.data, objective.penalty
    if not isinstance(data, SquaresLoss) or penalty.has_l1:
        return objective
    matrix = data.gram.copy()
    matrix[:-1, :-1] += penalty.dense_hessian()
    # Unpenalised, the target counts too: a near-perfect fit needs QR for its tiny residual.
    used = np.append(objective.free, penalty.is_zero) & (matrix.diagonal() > 0)
    worst = _WORST_UNPENALISED if penalty.is_zero else _WORST_PENALISED
    if _condition(matrix[np.ix_(used, used)]) < worst:
        return objective
    return replace(objective, data=data.by_qr())


def exact_solution(objective: Objective, point: Point) -> Point:
    data = objective.data
    assert isinstance(data, SquaresLoss)
    if data.exact_factor is not None:
        return objective.at(_from_factor(objective, data))
    curvature = FullCurvature.of(objective, point.weights, sampled=False)
    # Each round after the first removes what rounding and the factor's nudge left behind.
    for _ in range(3):
        point = objective.at(quadratic_minimum(objective, point.weights, point.gradient, curvature))
    return point


def _from_factor(objective: Objective, data: SquaresLoss) -> Floats:
    """Of equally good weights, the smallest on standardised terms."""
    penalty, free = objective.penalty, objective.free
    roots = [np.diag(np.sqrt(penalty.l2))] if penalty.l2.any() else []
    roots += [] if penalty.differences is None else [penalty.differences.toarray()]
    rows = np.vstack([data.factor[:, :-1], *roots])[:, free]
    targets = np.zeros(len(rows))
    targets[: len(data.factor)] = data.factor[:, -1]
    weights = objective.zeros()
    if objective.recipe.intercept:
        weights[0, 0] = data.design.target_mean
    else:
        targets[: len(data.factor)] += data.design.target_mean * data.factor[:, 0]
    norms = np.linalg.norm(rows, axis=0)
    norms[norms == 0] = 1
    rows /= norms
    solution = np.zeros(len(norms))
    for _ in range(2):
        solution += lstsq(rows, targets - rows @ solution, DEPENDENT, lapack_driver="gelsy")[0]
    weights[0, free] += solution / norms
    return weights


def _condition(matrix: Floats) -> float:
    if not len(matrix):
        return 1
    norms = np.sqrt(matrix.diagonal())
    standard = matrix / np.outer(norms, norms)
    factor, failed = dpotrf(standard)
    reciprocal = 0 if failed else dpocon(factor, np.abs(standard).sum(axis=0).max())[0]
    return float(1 / reciprocal) if reciprocal else np.inf
