"""Gradient descent on the scaled features, θ ← θ − α∇J, and the same with momentum."""

from functools import partial

import numpy as np

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.cost.penalties import shrink
from slopewise.engine.features.scaling import Basis
from slopewise.engine.solvers.updates import Update, Updates, line_search
from slopewise.engine.table import Floats

MOMENTUM = 0.9


def gd(objective: Objective, point: Point, basis: Basis, rate: float) -> Updates:
    theta = basis.theta(point.weights)
    while True:
        theta = _stepped(objective, point, basis, theta, rate)
        point = objective.at(basis.weights(theta))
        yield Update(point, rate)


def gd_with_line_search(objective: Objective, point: Point, basis: Basis) -> Updates:
    """Each step first tries the rate that would have suited the last (Barzilai and Borwein)."""
    rate = stable_rate(objective, basis)
    while update := line_search(objective, point, partial(_weights, objective, point, basis), rate):
        yield update
        step = basis.theta(update.point.weights - point.weights)
        change = basis.gradient(update.point.gradient - point.gradient)
        curve = np.vdot(step, change)
        rate = float(curve / np.vdot(change, change)) if curve > 0 else 2 * rate
        point = update.point


def momentum(objective: Objective, point: Point, basis: Basis, rate: float) -> Updates:
    """The heavy ball, which stops and starts again whenever it would roll uphill."""
    theta = previous = basis.theta(point.weights)
    while True:
        moved = _stepped(objective, point, basis, theta + MOMENTUM * (theta - previous), rate)
        reached = objective.at(basis.weights(moved))
        if reached.cost > point.cost and theta is not previous:
            previous = theta
            continue
        previous, theta, point = theta, moved, reached
        yield Update(point, rate)


def accelerated(objective: Objective, point: Point, basis: Basis) -> Updates:
    """Nesterov's momentum, which builds up from nothing after each restart, at the rate 1/L."""
    rate, streak = stable_rate(objective, basis), 0
    earlier = point
    while True:
        # A plain step from each of the last two points, extrapolated, is the step from the point
        # ahead: exactly so for least squares, and it saves evaluating J there.
        now, before = (
            basis.theta(p.weights) - rate * basis.gradient(p.gradient) for p in (point, earlier)
        )
        ahead = now + streak / (streak + 3) * (now - before)
        reached = objective.at(basis.weights(_shrunk(objective, basis, ahead, rate)))
        if reached.cost < point.cost:
            earlier, point, streak = point, reached, streak + 1
            yield Update(point, rate)
        elif streak:
            streak = 0
        elif reached.cost > point.cost * (1 + 1e-12):
            rate /= 2
        else:
            return


def stable_rate(objective: Objective, basis: Basis) -> float:
    """1/L, where L bounds J's curvature in any direction. Descent is stable below 2/L."""
    free, bound = objective.free, objective.data.loss.curvature_bound
    vector = np.random.default_rng(0).normal(size=(1, len(free))) * free
    largest = 0.0
    # Power iteration. It approaches L from below, and the factor of two leaves room for that.
    for iteration in range(100):
        weights = basis.weights(vector / (np.linalg.norm(vector) or 1))
        product = (
            bound * objective.data.gram_times(weights) + objective.penalty.evaluate(weights)[1]
        )
        vector = basis.gradient(product) * free
        previous, largest = largest, float(np.linalg.norm(vector))
        if iteration >= 10 and largest <= 1.001 * previous:
            break
    return 1 / largest if 0 < largest < np.inf else 1.0


def _stepped(
    objective: Objective, point: Point, basis: Basis, theta: Floats, rate: float
) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return _shrunk(objective, basis, theta - rate * basis.gradient(point.gradient), rate)


def _shrunk(objective: Objective, basis: Basis, theta: Floats, rate: float) -> Floats:
    penalty = objective.penalty
    return shrink(theta, rate * penalty.l1 / basis.scale) if penalty.has_l1 else theta


def _weights(objective: Objective, point: Point, basis: Basis, rate: float) -> Floats:
    return basis.weights(_stepped(objective, point, basis, basis.theta(point.weights), rate))
