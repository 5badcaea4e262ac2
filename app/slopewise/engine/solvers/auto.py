"""The default: descent that picks its own steps, with as much curvature as is worth its cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import cast

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.objective.hessian import DenseHessian
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.objective.preconditioners import Curvature, Preconditioner
from slopewise.engine.objective.schur import SchurCurvature
from slopewise.engine.solvers.lbfgs import lbfgs, preconditioned_lbfgs
from slopewise.engine.solvers.newton import subsampled_newton
from slopewise.engine.solvers.updates import SolverOptions, Update, Updates

# Before a direct solve, descent goes on until it is this near, or for this long.
_NEAR, _DESCENT_STEPS = 1e-4, 100
# A sample's fit is worth starting from when the table is this many times larger.
_WARM_START_RATIO = 4
# Curvature is measured again after this many slow steps: soon where the whole Hessian is cheap, and
# late for least squares, whose Hessian does not change and can only be measured more fully.
_PATIENCE, _NARROW_PATIENCE, _QUADRATIC_PATIENCE = 10, 2, 30
# Where a pass is costly, digits that the rows' own noise makes meaningless are not polished.
# That is so above this many entries of X for all outputs, and more so for a text's rare terms.
_LARGE_SIZE, _LARGE_TOLERANCE, _TEXT_TOLERANCE = 2_000_000, 1e-5, 1e-3
# Fits that only serve to be compared need not be polished. The measure adds up over terms, so a
# text's looser tolerance still leaves its loss within about 0.3% of the optimum's.
_ROUGH_TOLERANCE, _ROUGH_TEXT_TOLERANCE, _ROUGH_STEPS = 3e-4, 8e-3, 300


def auto(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    if objective.has_direct_solve:
        yield from _descend_then_solve(objective, point, options)
        return
    design = objective.design
    if objective.is_narrow and design.rows > _WARM_START_RATIO * design.sample.rows:
        start = objective.at(_sample_fit(objective, point.coef))
        if start.cost < point.cost:
            point = start
            yield Update(point, kind="warm_start")
    yield from preconditioned_descent(objective, point)


def auto_tolerance(objective: Objective) -> float:
    if objective.layout.is_factored and not objective.is_narrow:
        return _TEXT_TOLERANCE
    size = objective.design.rows * len(objective.layout.groups) * objective.outputs
    # Unpenalised weights are read, and checked against other tools, digit by digit.
    if (size > _LARGE_SIZE and not objective.penalty.is_zero) or not objective.is_narrow:
        return _LARGE_TOLERANCE if size > _LARGE_SIZE / 10 else 1e-7
    return 1e-10 if objective.penalty.is_zero else 1e-9


def auto_method(objective: Objective) -> str:
    """Returns the method that `auto` turns out to be."""
    proximal = objective.is_narrow and not (objective.penalty.is_smooth or objective.is_quadratic)
    return "newton" if proximal else "lbfgs"


@dataclass
class LossCache:
    """Keeps what was last measured of one loss, for its fits at other strengths."""

    curvature: Curvature | None = None
    whole: tuple[Floats, DenseHessian] | None = None
    """The last ridge and its Hessian. A lasso's strength changes neither, so its factors last."""
    last: Point | None = None
    """Where the last fit ended, which is often where the next one starts."""

    def recall(self, objective: Objective, coef: Floats) -> Preconditioner:
        if self.whole and np.array_equal(self.whole[0], objective.penalty.l2):
            return self.whole[1]
        self.curvature = self.curvature or objective.curvature(coef)
        preconditioner = self.curvature.factored(objective.penalty)
        if isinstance(preconditioner, DenseHessian):
            self.whole = objective.penalty.l2, preconditioner
        return preconditioner

    def renew(self, objective: Objective, coef: Floats, steps: int) -> Preconditioner:
        self.curvature, self.whole = objective.curvature(coef, steps), None
        return self.recall(objective, coef)


def preconditioned_descent(
    objective: Objective, point: Point, cache: LossCache | None = None
) -> Updates:
    """Runs preconditioned L-BFGS, or proximal Newton on a narrow model under L1."""
    cache = cache or LossCache()
    preconditioner, renew = cache.recall(objective, point.coef), partial(cache.renew, objective)
    is_whole = isinstance(preconditioner, DenseHessian)
    if isinstance(preconditioner, DenseHessian) and not objective.penalty.is_smooth:
        return subsampled_newton(objective, point, preconditioner, renew)
    patience = _NARROW_PATIENCE if is_whole else _PATIENCE
    patience = _QUADRATIC_PATIENCE if objective.is_quadratic else patience
    return preconditioned_lbfgs(objective, point, preconditioner, renew, patience)


def rough_optimum(
    objective: Objective,
    start: Floats,
    cache: LossCache | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> Floats:
    """Comes as near to the optimum as a score on unseen rows can tell."""
    cache = cache or LossCache()
    if objective.has_direct_solve:
        on_step()
        gradient = objective.loss.gradient(start) + objective.penalty.gradient(start)
        hessian = cast("DenseHessian", cache.recall(objective, start))
        return objective.penalty.newton_target(hessian, gradient, start)
    point = objective.at(
        start, cache.last.loss if cache.last and cache.last.coef is start else None
    )
    tolerance = _ROUGH_TEXT_TOLERANCE if objective.layout.is_factored else _ROUGH_TOLERANCE
    updates = preconditioned_descent(objective, point, cache)
    cache.last = settle(updates, point, tolerance, _ROUGH_STEPS, on_step)
    return cache.last.coef


def settle(
    updates: Updates,
    point: Point,
    tolerance: float,
    steps: int,
    on_step: Callable[[], None] = lambda: None,
) -> Point:
    """Follows a solver to its end, when only the end matters."""
    for update in islice(updates, steps):
        on_step()
        point = update.point
        if point.optimality <= tolerance:
            break
    return point


def _descend_then_solve(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    """Descends before it solves directly, since a solve alone would leave no history to watch."""
    exhaustive = options.settings.tolerance == 0
    room = options.most_iterations - 1
    room = room if exhaustive else min(room, _DESCENT_STEPS)
    for update in islice(lbfgs(objective, point, options), room):
        point = update.point
        yield update
        if point.optimality <= _NEAR and not exhaustive:
            break
    yield Update(objective.solve_directly(point), kind="exact")


def _sample_fit(objective: Objective, coef: Floats) -> Floats:
    sampled = objective.sampled()
    point = sampled.at(coef)
    if objective.penalty.is_smooth:
        curvature = SchurCurvature.of(sampled.loss, sampled.penalty, coef, steps=0)
        updates = preconditioned_lbfgs(sampled, point, curvature.factored(sampled.penalty))
    else:
        updates = preconditioned_descent(sampled, point)
    # Nearer than this, the sample's optimum is no nearer to the table's.
    return settle(updates, point, tolerance=1e-2, steps=30).coef
