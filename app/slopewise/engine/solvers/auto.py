"""The default: descent that picks its own steps, with as much curvature as is worth its cost."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count, islice

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.solvers.curvature import Curvature, FullCurvature, LightCurvature
from slopewise.engine.solvers.exact import exact_solution
from slopewise.engine.solvers.lbfgs import lbfgs
from slopewise.engine.solvers.newton import thrifty_newton
from slopewise.engine.solvers.single_precision import SingleCurvature
from slopewise.engine.solvers.updates import Update, Updates
from slopewise.engine.table import Floats

# Least squares descends until it is this near, or for this long, and then solves exactly.
_NEAR = 1e-4
_DESCENT_STEPS = 100
# A sample's fit is worth starting from when the table is this many times larger.
_WARM_START_RATIO = 4
# Curvature comes from the sample this many times, and after that from every row.
_SAMPLED_RENEWALS = 4


def auto(objective: Objective, point: Point, steps: int, exhaustive: bool) -> Updates:
    """`steps` is how many updates there is room for; `exhaustive` asks for all of them."""
    if isinstance(objective.data, SquaresLoss):
        yield from _least_squares(objective, point, steps, exhaustive)
        return
    design = objective.data.design
    if objective.is_narrow and design.rows > _WARM_START_RATIO * design.sample.rows:
        start = objective.at(_sample_fit(objective, point.weights))
        if start.cost < point.cost:
            point = start
            yield Update(point, kind="warm_start")
    yield from guided(objective, point)


def guided(objective: Objective, point: Point, curvature: Curvature | None = None) -> Updates:
    """Descent guided by curvature, which a like problem can supply."""
    measure = _measurer(objective)
    curvature = curvature or measure(point.weights)
    if objective.penalty.has_l1 and isinstance(curvature, FullCurvature):
        return thrifty_newton(objective, point, curvature)
    if objective.is_quadratic:
        return lbfgs(objective, point, curvature)
    return lbfgs(objective, point, curvature, measure, patience=2 if objective.is_narrow else 6)


def curvature_at(objective: Objective, weights: Floats, *, sampled: bool = True) -> Curvature:
    if objective.is_narrow:
        return FullCurvature.of(objective, weights, sampled=sampled)
    if SingleCurvature.suits(objective):
        return SingleCurvature(objective)
    return LightCurvature(objective, weights, correlated=True)


def plain_lbfgs(objective: Objective, point: Point) -> Updates:
    """L-BFGS that knows only each term's own scale."""

    def measure(weights: Floats) -> Curvature:
        return LightCurvature(objective, weights, correlated=False)

    renew = None if objective.is_quadratic else measure
    return lbfgs(objective, point, measure(point.weights), renew, patience=20)


def settle(updates: Updates, point: Point, tolerance: float, steps: int) -> Point:
    """Follow a solver to its end, when only the end matters."""
    for update in islice(updates, steps):
        point = update.point
        if point.optimality <= tolerance:
            break
    return point


def _measurer(objective: Objective) -> Callable[[Floats], Curvature]:
    calls = count()
    return lambda weights: curvature_at(objective, weights, sampled=next(calls) < _SAMPLED_RENEWALS)


def _least_squares(objective: Objective, point: Point, steps: int, exhaustive: bool) -> Updates:
    room = steps - 1 if exhaustive else min(steps - 1, _DESCENT_STEPS)
    for update in islice(plain_lbfgs(objective, point), room):
        point = update.point
        yield update
        if point.optimality <= _NEAR and not exhaustive:
            break
    yield Update(exact_solution(objective, point), kind="exact")


def _sample_fit(objective: Objective, weights: Floats) -> Floats:
    sampled = replace(objective, data=objective.data.sampled)
    point = sampled.at(weights)
    # Nearer than this, the sample's optimum is no nearer to the table's.
    light = LightCurvature(sampled, weights, correlated=True)
    updates = guided(sampled, point) if objective.penalty.has_l1 else lbfgs(sampled, point, light)
    return settle(updates, point, tolerance=1e-2, steps=30).weights
