"""θ ← θ − αH∇J, with H built from a preconditioner and the last few steps: L-BFGS.

Under a penalty with corners it is the orthant-wise form (Andrew and Gao, 2007): a coefficient that
would cross zero stops there.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.objective import NARROW, Objective, Point
from slopewise.engine.objective.preconditioners import Preconditioner
from slopewise.engine.objective.schur import SchurCurvature
from slopewise.engine.solvers.updates import (
    Renewal,
    SolverOptions,
    Update,
    Updates,
    exact_line_search,
    line_search,
)

# It remembers this many steps. A wide model with more weights than rows keeps fewer, since each
# costs a good part of a pass. Conjugate gradients need only the last.
_MEMORY, _WIDE_MEMORY, _CONJUGATE_MEMORY = 20, 6, 1
# While the optimality measure shrinks by this factor per step, new curvature would not pay.
_QUICK = 0.2

Pair = tuple[Floats, Floats]


def lbfgs(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    """Runs L-BFGS, preconditioned only by each term's own scale."""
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
    is_wide = objective.layout.width > max(objective.design.rows, NARROW)
    memory = _WIDE_MEMORY if is_wide else _MEMORY
    pairs: deque[Pair] = deque(maxlen=_CONJUGATE_MEMORY if _has_exact_steps(objective) else memory)
    steps = slow_steps = 0
    while point.optimality > 0:
        if renew is not None and slow_steps >= patience:
            preconditioner = renew(point.coef, steps)
            slow_steps, patience = 0, patience * 3 // 2 + 1
            pairs.clear()
        update = _step(objective, point, preconditioner, pairs)
        if update is None:
            if not pairs:
                return
            pairs.clear()
            continue
        pairs.append((update.point.coef - point.coef, update.point.gradient - point.gradient))
        slow_steps += update.point.optimality > _QUICK * point.optimality
        point, steps = update.point, steps + 1
        yield update


def _has_exact_steps(objective: Objective) -> bool:
    """Whether J is a quadratic on the rows. L-BFGS is then the method of conjugate gradients."""
    return objective.is_quadratic and objective.penalty.is_smooth and not objective.has_direct_solve


def _step(
    objective: Objective, point: Point, preconditioner: Preconditioner, pairs: Sequence[Pair]
) -> Update | None:
    if not objective.penalty.is_smooth:
        return line_search(objective, point, _orthant_path(objective, point, preconditioner, pairs))
    is_exact = _has_exact_steps(objective)
    direction = -_inverse_hessian_times(
        point.gradient, preconditioner.solve, pairs, rescales=not is_exact
    )
    if is_exact:
        return exact_line_search(objective, point, direction)
    return line_search(objective, point, lambda rate: point.coef + rate * direction)


def _orthant_path(
    objective: Objective, point: Point, preconditioner: Preconditioner, pairs: Sequence[Pair]
) -> Callable[[float], Floats]:
    """Returns the function that gives the weights to which a step of each length leads."""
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
    gradient: Floats,
    solve: Callable[[Floats], Floats],
    pairs: Sequence[Pair],
    *,
    rescales: bool = True,
) -> Floats:
    """Runs the two-loop recursion, over pairs of a step and the change in gradient it caused."""
    usable = [(s, y, curve) for s, y in pairs if (curve := np.vdot(s, y)) > 0]
    vector, shares = gradient.copy(), []
    for step, change, curve in reversed(usable):
        shares.append(np.vdot(step, vector) / curve)
        vector -= shares[-1] * change
    vector = solve(vector)
    if rescales and usable and (expected := np.vdot(usable[-1][1], solve(usable[-1][1]))) > 0:
        vector *= usable[-1][2] / expected
    for (step, change, curve), share in zip(usable, reversed(shares), strict=True):
        vector += (share - np.vdot(change, vector) / curve) * step
    return vector
