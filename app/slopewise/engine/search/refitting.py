"""Moves all of a fit's weights together, so that overlapping tables share what they explain.

The method is conjugate gradients from the current weights, with each table's own Hessian as the
preconditioner. The search needs a few warm iterations after each change, not an optimum.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from slopewise.engine.cost.losses import Softmax
from slopewise.engine.features.matrix import Matrix, keyed_matrix
from slopewise.engine.search.fits import Fit, Table
from slopewise.engine.table import Floats

# An iteration that expects to gain less log-likelihood than this is not made.
_SETTLED = 1e-3
_HALVINGS = 12
# A classifier's curvature is measured again after this many iterations.
_RENEWAL = 8

Solver = Callable[[Floats], Floats]


def refit(fit: Fit, iterations: int) -> Fit:
    tables = list(fit.tables.values())
    bounds = np.cumsum([0, fit.coefficients.shape[1], *(table.grid.size for table in tables)])
    blocks = [slice(start, stop) for start, stop in pairwise(bounds)]
    weights = np.hstack([fit.coefficients, *(table.weights for table in tables)])
    matrix, penalty = _matrix(fit, tables, blocks[1:]), _penalty(fit, tables, blocks[1:])
    fit, weights = _descend(fit, weights, matrix, penalty, blocks, iterations)
    moved = {
        table.grid: replace(table, weights=weights[:, block])
        for table, block in zip(tables, blocks[1:], strict=True)
    }
    return replace(fit, coefficients=weights[:, blocks[0]], tables=moved)


def _descend(
    fit: Fit,
    weights: Floats,
    matrix: Matrix,
    penalty: csr_array,
    blocks: Sequence[slice],
    iterations: int,
) -> tuple[Fit, Floats]:
    for iteration in range(iterations):
        fit.task.checkpoint()
        if iteration == 0 or (iteration % _RENEWAL == 0 and not fit.task.is_regression):
            solvers = _solvers(fit)
            direction, last_downhill, last_gain = np.zeros_like(weights), 0 * weights, np.inf
        restraint = (penalty @ weights.T).T
        downhill = matrix.sums(fit.pull) - restraint
        steps = zip(solvers, blocks, strict=True)
        steepest = np.hstack([solve(downhill[:, block]) for solve, block in steps])
        if (gain := float(np.vdot(downhill, steepest))) < _SETTLED:
            break
        momentum = max((gain - np.vdot(last_downhill, steepest)) / last_gain, 0)
        direction, last_downhill, last_gain = steepest + momentum * direction, downhill, gain
        change = matrix.scores(direction)
        slope, bend = np.vdot(direction, restraint), np.vdot(direction.T, penalty @ direction.T)
        rate = np.vdot(downhill, direction) / (_bend(fit, change) + bend)
        for _ in range(_HALVINGS):
            moved = replace(fit, scores=fit.scores + rate * change)
            if moved.cost + rate * slope + rate**2 / 2 * bend <= fit.cost:
                fit, weights = moved, weights + rate * direction
                break
            rate /= 2
    return fit, weights


def _bend(fit: Fit, change: Floats) -> float:
    """The cost's second derivative along a change in the scores."""
    if isinstance(fit.task.loss, Softmax):
        shares = softmax(fit.scores, axis=0)
        by_row = (shares * np.square(change - (shares * change).sum(axis=0))).sum(axis=0)
    else:
        by_row = (fit.task.loss.curvature(fit.scores) * np.square(change)).sum(axis=0)
    return float(by_row @ fit.row_weights) + 1e-300


def _matrix(fit: Fit, tables: Sequence[Table], blocks: Sequence[slice]) -> Matrix:
    shape, first = (len(tables), fit.task.rows), fit.coefficients.shape[1]
    positions, values = np.empty(shape, np.int32), np.ones(shape)
    for index, (table, block) in enumerate(zip(tables, blocks, strict=True)):
        positions[index] = table.grid.cells + (block.start - first)
        if table.grid.values is not None:
            values[index] = table.grid.values
    width = sum(table.grid.size for table in tables)
    return Matrix(fit.numbers.values, keyed_matrix(positions.T, values.T, width))


def _penalty(fit: Fit, tables: Sequence[Table], blocks: Sequence[slice]) -> csr_array:
    """The Hessian of all the penalties."""
    diagonals = [np.zeros(1), fit.strength * fit.numbers.penalty_factors]
    pairs, links = [np.empty((0, 2), np.intp)], [np.empty(0)]
    for table, block in zip(tables, blocks, strict=True):
        diagonals.append(table.ridge + table.smoothing * table.grid.degrees)
        pairs.append(table.grid.pairs + block.start)
        links.append(np.full(len(table.grid.pairs), -table.smoothing))
    diagonal, (lower, upper) = np.concatenate(diagonals), np.concatenate(pairs).T
    own = np.arange(len(diagonal))
    places = np.concatenate([own, lower, upper]), np.concatenate([own, upper, lower])
    return csr_array((np.concatenate([diagonal, *links, *links]), places))


def _solvers(fit: Fit) -> list[Solver]:
    curvature = fit.residuals.curvature
    totals = curvature.sum(axis=1, keepdims=True) + 1e-9
    variances, directions = fit.numbers.spectrum
    factors = fit.numbers.penalty_factors
    ridges = fit.strength * (factors if directions is None else factors @ np.square(directions))
    stiffness = totals * (variances + 1e-12) + ridges

    def solve_numbers(sums: Floats) -> Floats:
        if directions is None:
            solved = sums[:, 1:] / stiffness
        else:
            solved = (sums[:, 1:] @ directions / stiffness) @ directions.T
        return np.hstack([sums[:, :1] / totals * fit.task.has_intercept, solved])

    factored = (
        table.grid.factor(table.grid.sums(curvature, 2), table.ridge + 1e-9, table.smoothing)
        for table in fit.tables.values()
    )
    return [solve_numbers, *(factor.solve for factor in factored)]
