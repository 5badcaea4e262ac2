"""Newton's method: step to the minimum of the local quadratic, L1 included."""

import numpy as np

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.solvers.active_set import minimise_with_l1
from slopewise.engine.solvers.curvature import FullCurvature
from slopewise.engine.solvers.updates import Update, Updates, line_search
from slopewise.engine.table import Floats

# While the optimality measure shrinks by this factor per step, old curvature will do.
_QUICK = 0.25
# A sample's curvature that has needed this many renewals is not a good enough likeness.
_SAMPLED_RENEWALS = 8


def newton(objective: Objective, point: Point) -> Updates:
    while point.optimality > 0:
        update = _step(objective, point, FullCurvature.of(objective, point.weights, sampled=False))
        if update is None:
            return
        point = update.point
        yield update


def thrifty_newton(objective: Objective, point: Point, curvature: FullCurvature) -> Updates:
    """The same on a sample's curvature, measured again only when progress slows."""
    renewals = 0
    while point.optimality > 0 and (update := _step(objective, point, curvature)):
        yield update
        if update.point.optimality > _QUICK * point.optimality:
            renewals += 1
            sampled = renewals < _SAMPLED_RENEWALS
            curvature = FullCurvature.of(objective, update.point.weights, sampled=sampled)
        point = update.point


def quadratic_minimum(
    objective: Objective, weights: Floats, gradient: Floats, curvature: FullCurvature
) -> Floats:
    if not objective.penalty.has_l1:
        return weights - curvature.solve(gradient)
    free, minimum = curvature.free, np.zeros_like(weights)
    l1 = objective.penalty.l1[None].repeat(len(weights), axis=0)
    minimum[free] = minimise_with_l1(curvature, gradient[free], weights[free], l1[free])
    return minimum


def _step(objective: Objective, point: Point, curvature: FullCurvature) -> Update | None:
    goal = quadratic_minimum(objective, point.weights, point.gradient, curvature)
    return line_search(objective, point, lambda rate: (1 - rate) * point.weights + rate * goal)
