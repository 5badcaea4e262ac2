"""What solvers are given and what they yield, and the line search that several share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.monitor import StepKind
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.objective.preconditioners import Preconditioner
from slopewise.engine.objective.scaling import Scaler
from slopewise.engine.spec import Solver

# Armijo's condition: a step must win at least this share of what its slope promises.
_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 4 * np.finfo(np.float64).eps
# An exact search needs a slope of this share of the cost. It keeps a trial that is that near.
_FAR_FROM_ROUNDING, _NEARLY_EXACT = 1e-12, 1e-3


@dataclass(frozen=True)
class Update:
    point: Point
    rate: float | None = None
    kind: StepKind = "descent"


Updates = Iterator[Update]
Renewal = Callable[[Floats, int], Preconditioner]
"""Makes a new preconditioner at some weights, for a descent that has taken so many steps."""


@dataclass(frozen=True)
class SolverOptions:
    settings: Solver
    """As the spec has them."""
    scaler: Scaler
    """The coordinates that a learning rate applies in."""
    seed: int
    most_iterations: int

    @property
    def rate(self) -> float | None:
        return None if self.settings.learning_rate == "auto" else self.settings.learning_rate


def line_search(
    objective: Objective, point: Point, step: Callable[[float], Floats], rate: float = 1.0
) -> Update | None:
    """Backtracks to the first step s with J(θ + s) ≤ J(θ) + c∇Jᵀs (Armijo), if rounding allows."""
    for _ in range(100):
        trial = objective.at(step(rate))
        slope = float(np.vdot(point.subgradient, trial.coef - point.coef))
        change = trial.cost - point.cost
        if change < 0 and change <= _SUFFICIENT_DECREASE * slope:
            return Update(trial, rate)
        if abs(slope) <= _ROUNDING * point.cost:
            closer = change <= 0 and trial.optimality < point.optimality
            return Update(trial, rate) if closer else None
        # The lowest point of the parabola through what is known, kept within reason.
        fraction = -slope / (2 * (change - slope)) if np.isfinite(change) and slope < 0 else 0.1
        rate *= min(max(fraction, 0.01), 0.5)
    return None


def exact_line_search(objective: Objective, point: Point, direction: Floats) -> Update | None:
    """Finds the lowest point along a line of a quadratic J, with a single pass.

    The gradient changes linearly along the line, so one trial gives L and ∇L everywhere on it.
    """
    (loss, gradient), trial = point.loss, objective.loss.value_and_gradient(point.coef + direction)
    slope, change = float(np.vdot(point.gradient, direction)), trial[1] - gradient
    curve = float(np.vdot(change + objective.penalty.gradient(direction), direction))
    if not (0 < curve < np.inf and -slope > _FAR_FROM_ROUNDING * point.cost):
        return line_search(objective, point, lambda rate: point.coef + rate * direction)
    if abs((rate := -slope / curve) - 1) < _NEARLY_EXACT:
        return Update(objective.at(point.coef + direction, trial), 1.0)
    loss += rate * float(np.vdot(gradient + rate / 2 * change, direction))
    known = max(loss, 0), gradient + rate * change
    return Update(objective.at(point.coef + rate * direction, known), rate)
