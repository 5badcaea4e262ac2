"""θ ← θ − α(∇²J)⁻¹∇J: Newton's method, or proximal Newton under a penalty with corners."""

from typing import cast

from slopewise.engine.objective.hessian import DenseHessian
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.solvers.updates import Renewal, SolverOptions, Update, Updates, line_search

# While the optimality measure shrinks by this factor per step, an old Hessian will do.
_QUICK = 0.25


def newton(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    if objective.has_direct_solve:
        yield Update(objective.solve_directly(point), kind="exact")
        return
    while point.optimality > 0 and (
        update := _step(objective, point, objective.hessian(point.coef))
    ):
        point = update.point
        yield update


def subsampled_newton(
    objective: Objective, point: Point, hessian: DenseHessian, renew: Renewal
) -> Updates:
    """Does the same on a sample's Hessian, which is measured again only when progress slows."""
    steps = 0
    while point.optimality > 0 and (update := _step(objective, point, hessian)):
        yield update
        steps += 1
        if update.point.optimality > _QUICK * point.optimality:
            hessian = cast("DenseHessian", renew(update.point.coef, steps))
        point = update.point


def _step(objective: Objective, point: Point, hessian: DenseHessian) -> Update | None:
    target = objective.penalty.newton_target(hessian, point.gradient, point.coef)
    return line_search(objective, point, lambda rate: (1 - rate) * point.coef + rate * target)
