"""L-BFGS: descent that learns curvature from its own last few steps.

With L1 it is the orthant-wise form (Andrew and Gao, 2007): a weight that would cross zero stops
there.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.solvers.curvature import Curvature
from slopewise.engine.solvers.updates import Updates, line_search
from slopewise.engine.table import Floats, Mask

_MEMORY = 20
# While the optimality measure shrinks by this factor per step, new curvature would not pay.
_QUICK = 0.2

Pair = tuple[Floats, Floats]


def lbfgs(
    objective: Objective,
    point: Point,
    curvature: Curvature,
    renew: Callable[[Floats], Curvature] | None = None,
    patience: int = 4,
) -> Updates:
    """`renew` measures curvature afresh, after `patience` slow steps and then ever more rarely."""
    pairs: deque[Pair] = deque(maxlen=_MEMORY)
    slow_steps = 0
    while point.optimality > 0:
        if renew is not None and slow_steps >= patience:
            curvature, slow_steps, patience = renew(point.weights), 0, patience * 3 // 2 + 1
            pairs.clear()
        update = line_search(objective, point, _path(objective, point, curvature, pairs))
        if update is None:
            if not pairs:
                return
            pairs.clear()
            continue
        pairs.append((update.point.weights - point.weights, update.point.gradient - point.gradient))
        slow_steps += update.point.optimality > _QUICK * point.optimality
        point = update.point
        yield update


def _path(
    objective: Objective, point: Point, curvature: Curvature, pairs: Sequence[Pair]
) -> Callable[[float], Floats]:
    """The weights that a step of each length leads to."""
    if not objective.penalty.has_l1:
        direction = -_inverse_hessian_times(point.gradient, curvature.solve, pairs)
        return lambda rate: point.weights + rate * direction
    kinked = objective.penalty.l1 > 0
    orthant = np.where(point.weights, np.sign(point.weights), -np.sign(point.steepest))
    moving = (orthant != 0) | ~kinked
    masked = [(step * moving, change * moving) for step, change in pairs]
    solve = partial(_solve_within, curvature, moving)
    direction = -_inverse_hessian_times(point.steepest, solve, masked)

    def stopping_at_zero(rate: float) -> Floats:
        weights = point.weights + rate * direction
        return np.where(kinked & (weights * orthant <= 0), 0, weights)

    return stopping_at_zero


def _solve_within(curvature: Curvature, moving: Mask, gradient: Floats) -> Floats:
    return curvature.solve(gradient) * moving


def _inverse_hessian_times(
    gradient: Floats, solve: Callable[[Floats], Floats], pairs: Sequence[Pair]
) -> Floats:
    """The two-loop recursion, over pairs of a step and the change in gradient that it caused."""
    usable = [(s, y, curve) for s, y in pairs if (curve := np.vdot(s, y)) > 0]
    vector, shares = gradient.copy(), []
    for step, change, curve in reversed(usable):
        shares.append(np.vdot(step, vector) / curve)
        vector -= shares[-1] * change
    vector = solve(vector)
    if usable and (expected := np.vdot(usable[-1][1], solve(usable[-1][1]))) > 0:
        vector *= usable[-1][2] / expected
    for (step, change, curve), share in zip(usable, reversed(shares), strict=True):
        vector += (share - np.vdot(change, vector) / curve) * step
    return vector
