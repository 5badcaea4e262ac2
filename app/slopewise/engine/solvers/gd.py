"""θ ← θ − α∇J(θ): batch gradient descent on the scaled features, with or without momentum.

θ is outputs × terms. Under a penalty with corners, each step ends with its proximal operator.
"""

from functools import partial

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.objective.scaling import Scaler
from slopewise.engine.solvers.updates import SolverOptions, Update, Updates, line_search

MOMENTUM = 0.9


def gd(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    if options.rate is None:
        return _with_line_search(objective, point, options.scaler)
    return _with_fixed_rate(objective, point, options.scaler, options.rate)


def momentum(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    if options.rate is None:
        return _nesterov(objective, point, options.scaler)
    return _heavy_ball(objective, point, options.scaler, options.rate)


def gd_rate(objective: Objective, options: SolverOptions) -> float:
    return stable_rate(objective, options.scaler)


def _with_fixed_rate(objective: Objective, point: Point, scaler: Scaler, rate: float) -> Updates:
    theta = scaler.theta(point.coef)
    while True:
        theta = _stepped(objective, point, scaler, theta, rate)
        point = objective.at(scaler.coef(theta))
        yield Update(point, rate)


def _with_line_search(objective: Objective, point: Point, scaler: Scaler) -> Updates:
    """Tries Barzilai and Borwein's α = sᵀy / yᵀy, for the last step s and gradient change y."""
    rate = stable_rate(objective, scaler)
    while update := line_search(
        objective, point, partial(_coef_after, objective, point, scaler), rate
    ):
        yield update
        step = scaler.theta(update.point.coef - point.coef)
        change = scaler.gradient(update.point.gradient - point.gradient)
        curve = np.vdot(step, change)
        rate = float(curve / np.vdot(change, change)) if curve > 0 else 2 * rate
        point = update.point


def _heavy_ball(objective: Objective, point: Point, scaler: Scaler, rate: float) -> Updates:
    """Runs Polyak's heavy ball, θ ← θ + β(θ − θ₋₁) − α∇J(θ), restarting whenever J would rise."""
    theta = previous = scaler.theta(point.coef)
    while True:
        moved = _stepped(objective, point, scaler, theta + MOMENTUM * (theta - previous), rate)
        reached = objective.at(scaler.coef(moved))
        if reached.cost > point.cost and theta is not previous:
            previous = theta
            continue
        previous, theta, point = theta, moved, reached
        yield Update(point, rate)


def _nesterov(objective: Objective, point: Point, scaler: Scaler) -> Updates:
    """Runs Nesterov's method at α = 1/L, with β = k/(k + 3) at k steps from a restart."""
    rate, streak = stable_rate(objective, scaler), 0
    earlier = point
    while True:
        # A plain step from each of the last two points, extrapolated, is the step from the point
        # ahead: exactly so for least squares, and it saves evaluating J there.
        now, before = (
            scaler.theta(p.coef) - rate * scaler.gradient(p.gradient) for p in (point, earlier)
        )
        ahead = now + streak / (streak + 3) * (now - before)
        reached = objective.at(scaler.coef(objective.prox(ahead, rate, scaler)))
        if reached.cost < point.cost:
            earlier, point, streak = point, reached, streak + 1
            yield Update(point, rate)
        elif streak:
            streak = 0
        elif reached.cost > point.cost * (1 + 1e-12):
            rate /= 2
        else:
            return


def stable_rate(objective: Objective, scaler: Scaler) -> float:
    """Returns 1/L, where L bounds J's curvature in any direction. Descent is stable below 2/L."""
    free, bound = objective.free, objective.curvature_scale
    vector = np.random.default_rng(0).normal(size=(1, len(free))) * free
    largest = 0.0
    # Power iteration. It approaches L from below, and the factor of two leaves room for that.
    for iteration in range(100):
        coef = scaler.coef(vector / (np.linalg.norm(vector) or 1))
        product = bound * objective.loss.gram_times(coef) + objective.penalty.gradient(coef)
        vector = scaler.gradient(product) * free
        previous, largest = largest, float(np.linalg.norm(vector))
        if iteration >= 10 and largest <= 1.001 * previous:
            break
    return 1 / largest if 0 < largest < np.inf else 1.0


def _stepped(
    objective: Objective, point: Point, scaler: Scaler, theta: Floats, rate: float
) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return objective.prox(theta - rate * scaler.gradient(point.gradient), rate, scaler)


def _coef_after(objective: Objective, point: Point, scaler: Scaler, rate: float) -> Floats:
    return scaler.coef(_stepped(objective, point, scaler, scaler.theta(point.coef), rate))
