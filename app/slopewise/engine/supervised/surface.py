"""J on a grid around the path of descent, for a model with two parameters."""

import numpy as np

from slopewise.engine.cost.objective import Objective
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.model import CostSurface
from slopewise.engine.supervised.descent import Descent
from slopewise.engine.supervised.problem import Problem
from slopewise.engine.table import Floats

_GRID = 31
_PATH_POINTS = 500
_ROWS = 2_000


def cost_surface(problem: Problem, objective: Objective, descent: Descent) -> CostSurface | None:
    if not descent.trail or problem.goal.loss.outputs > 1:
        return None
    free = np.flatnonzero(objective.free)
    path = np.concatenate(descent.trail)[:, free]
    x, y = _axes(path)
    theta = np.zeros((_GRID**2, objective.recipe.width))
    theta[:, free] = np.column_stack([np.tile(x, _GRID), np.repeat(y, _GRID)])
    weights = problem.basis.weights(theta)
    costs = _losses(problem, weights) + objective.penalty.costs(weights)
    # Early steps are the long ones, so they are the ones to keep.
    kept = np.unique(np.geomspace(1, len(path), 4 * _PATH_POINTS).round().astype(int) - 1)
    return CostSurface(
        parameters=tuple(map(objective.recipe.label, free.tolist())),
        x=x.tolist(),
        y=y.tolist(),
        values=costs.reshape(_GRID, _GRID).tolist(),
        path=(path if len(path) <= 4 * _PATH_POINTS else path[kept]).tolist(),
    )


def _axes(path: Floats) -> Floats:
    """Centred on the end of the path, and wide enough to hold all of it."""
    reach = np.abs(path - path[-1]).max(axis=0)
    reach = np.maximum(reach, 0.1 * reach.max() or 1)
    axes: Floats = path[-1][:, None] + 1.25 * reach[:, None] * np.linspace(-1, 1, _GRID)
    return axes


def _losses(problem: Problem, weights: Floats) -> Floats:
    data = problem.data
    if isinstance(data, SquaresLoss):
        exact: Floats = 0.5 * np.square(data.with_target(weights) @ data.factor.T).sum(axis=1)
        return exact
    block = problem.design.sample_block
    block = block.take(np.flatnonzero(problem.design.sample.thinning(_ROWS)))
    counted = data.weighing.of(block)
    losses = (
        data.loss.evaluate(row[None], block.targets)[0] for row in block.matrix.scores(weights)
    )
    return np.array([np.average(by_row, weights=counted) for by_row in losses])
