"""What solvers yield, and the line search that several share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.monitor import StepKind
from slopewise.engine.table import Floats

# Armijo's condition: a step must win at least this share of what its slope promises.
_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Update:
    point: Point
    rate: float | None = None
    kind: StepKind = "descent"


Updates = Iterator[Update]


def line_search(
    objective: Objective, point: Point, step: Callable[[float], Floats], rate: float = 1.0
) -> Update | None:
    """The first of ever shorter steps that lowers J enough, or None if rounding prevents any."""
    for _ in range(100):
        trial = objective.at(step(rate))
        slope = float(np.vdot(point.steepest, trial.weights - point.weights))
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
