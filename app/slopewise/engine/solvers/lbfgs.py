"""θ ← θ − αH∇J, with H built from a preconditioner and the last few steps: L-BFGS.

Under a penalty with corners it is the orthant-wise form (Andrew and Gao, 2007): a coefficient that
would cross zero stops there.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.objective.preconditioners import Preconditioner
from slopewise.engine.objective.schur import SchurCurvature
from slopewise.engine.solvers.updates import Renewal, SolverOptions, Updates, line_search

_MEMORY = 20
# With more weights than rows, each remembered step costs a good part of a pass.
_TEXT_MEMORY = 6
# While the optimality measure shrinks by this factor per step, new curvature would not pay.
_QUICK = 0.2

Pair = tuple[Floats, Floats]


def lbfgs(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    """Preconditioned only by each term's own scale."""
    loss, penalty = objective.loss, objective.penalty

    def measure(coef: Floats, steps: int) -> Preconditioner:
        return SchurCurvature.diagonal(loss, penalty, coef).factored(penalty)

    renew = None if objective.is_quadratic else measure
    return preconditioned_lbfgs(objective, point, measure(point.coef, 0), renew, patience=20)


def preconditioned_lbfgs(
    objective: Objective,
    point: Point,
    preconditioner: Preconditioner,
    renew: Renewal | None = None,
    patience: int = 4,
) -> Updates:
    """`renew` gives a new preconditioner, after `patience` slow steps and then ever more rarely."""
    pairs: deque[Pair] = deque(maxlen=_TEXT_MEMORY if objective.layout.texts else _MEMORY)
    steps = slow_steps = 0
    while point.optimality > 0:
        if renew is not None and slow_steps >= patience:
            preconditioner = renew(point.coef, steps)
            slow_steps, patience = 0, patience * 3 // 2 + 1
            pairs.clear()
        update = line_search(objective, point, _path(objective, point, preconditioner, pairs))
        if update is None:
            if not pairs:
                return
            pairs.clear()
            continue
        pairs.append((update.point.coef - point.coef, update.point.gradient - point.gradient))
        slow_steps += update.point.optimality > _QUICK * point.optimality
        point, steps = update.point, steps + 1
        yield update


def _path(
    objective: Objective, point: Point, preconditioner: Preconditioner, pairs: Sequence[Pair]
) -> Callable[[float], Floats]:
    """The weights that a step of each length leads to."""
    if objective.penalty.is_smooth:
        direction = -_inverse_hessian_times(point.gradient, preconditioner.solve, pairs)
        return lambda rate: point.coef + rate * direction
    nonsmooth = objective.penalty.nonsmooth
    orthant = np.where(point.coef, np.sign(point.coef), -np.sign(point.subgradient))
    moving = (orthant != 0) | ~nonsmooth
    masked = [(step * moving, change * moving) for step, change in pairs]
    solve = partial(_solve_within, preconditioner, moving)
    direction = -_inverse_hessian_times(point.subgradient, solve, masked)

    def stopping_at_zero(rate: float) -> Floats:
        coef = point.coef + rate * direction
        return np.where(nonsmooth & (coef * orthant <= 0), 0, coef)

    return stopping_at_zero


def _solve_within(preconditioner: Preconditioner, moving: Mask, gradient: Floats) -> Floats:
    return preconditioner.solve(gradient) * moving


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
