"""Runs the chosen solver from zero weights: keeps its history, stops it and explains failure."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from math import floor, isfinite, log10
from typing import Literal

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.features.scaling import Basis
from slopewise.engine.monitor import Iteration, Monitor
from slopewise.engine.plan import STOCHASTIC_METHODS
from slopewise.engine.solvers.auto import auto, plain_lbfgs
from slopewise.engine.solvers.exact import exact_solution
from slopewise.engine.solvers.gd import accelerated, gd, gd_with_line_search, momentum, stable_rate
from slopewise.engine.solvers.newton import newton
from slopewise.engine.solvers.stochastic import MiniBatches, default_batch_size
from slopewise.engine.solvers.updates import Update, Updates
from slopewise.engine.spec import Solver, SolverMethod
from slopewise.engine.table import Floats
from slopewise.errors import InvalidInputError

Stop = Literal["tolerance", "exact", "precision", "max_iterations"]

# The gap to the optimal cost is about the square of the tolerance.
DEFAULTS: dict[SolverMethod, tuple[float, int]] = {
    "auto": (1e-9, 5_000),
    "gd": (1e-6, 10_000),
    "momentum": (1e-6, 10_000),
    "sgd": (5e-3, 500),
    "adam": (5e-3, 500),
    "lbfgs": (1e-8, 2_000),
    "newton": (1e-9, 100),
}
# Where a pass is dear, `auto` does not polish digits that the rows' own noise makes meaningless.
_LARGE_TOLERANCE = 1e-5
_LARGE_SIZE = 2_000_000
# A run has diverged once its cost is this many times where it began.
_BLOWN_UP = 1e6


@dataclass(frozen=True)
class Descent:
    point: Point
    method: str
    stopped: Stop
    converged: bool
    costs: tuple[float, ...]
    trail: tuple[Floats, ...]
    """θ at every iteration, for a model small enough to draw."""
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class Course:
    """How to descend, and who is watching."""

    solver: Solver
    basis: Basis
    seed: int
    monitor: Monitor
    most_iterations: int
    validation_cost: Callable[[Floats], float] | None = None
    progress: Callable[[float], None] = lambda fraction: None


def descend(objective: Objective, course: Course) -> Descent:
    solver, started = course.solver, time.perf_counter()
    default_tolerance, default_steps = _defaults(objective, solver.method)
    tolerance = default_tolerance if solver.tolerance is None else solver.tolerance
    steps = solver.max_iterations or min(default_steps, course.most_iterations)
    ends_exactly = solver.method in ("auto", "newton") and isinstance(objective.data, SquaresLoss)
    update = Update(objective.at(objective.zeros()), kind="start")
    updates = _updates(objective, update.point, course, steps)
    costs: list[float] = []
    trail: list[Floats] = []
    stopped: Stop = "max_iterations"
    while True:
        point = update.point
        if costs and not point.cost <= _BLOWN_UP * costs[0]:
            raise _diverged(objective, course, len(costs))
        # At the optimum, rounding can put the exact step a hair above the step before it.
        costs.append(min(point.cost, costs[-1]) if update.kind == "exact" else point.cost)
        if objective.free.sum() * len(point.weights) == 2:
            trail.append(course.basis.theta(point.weights))
        _record(course, update, len(costs) - 1, costs[-1], time.perf_counter() - started)
        course.progress(max(len(costs) / (steps + 1), _closeness(point, tolerance)))
        if update.kind == "exact":
            stopped = "exact"
        elif 0 < tolerance >= point.optimality and not ends_exactly:
            stopped = "tolerance"
        if len(costs) > steps or (tolerance and stopped != "max_iterations"):
            break
        following = next(updates, None)
        if following is None and tolerance:
            stopped = "precision"
            break
        update = following or Update(point, rate=0)
    if costs[-1] > costs[0] and solver.learning_rate != "auto":
        raise _diverged(objective, course, len(costs) - 1)
    near = max(tolerance or default_tolerance, _nearest_possible(solver.method, stopped))
    converged = stopped == "exact" or point.optimality <= near
    stopped = "max_iterations" if not tolerance else stopped
    findings = () if converged else (_not_converged(objective, course, costs),)
    method = _method_name(objective, solver.method)
    point = replace(point, cost=costs[-1])
    return Descent(point, method, stopped, converged, tuple(costs), tuple(trail), findings)


def _defaults(objective: Objective, method: SolverMethod) -> tuple[float, int]:
    tolerance, steps = DEFAULTS[method]
    recipe, rows = objective.recipe, objective.data.design.rows
    size = rows * len(recipe.parts) * objective.data.loss.outputs
    if method == "auto" and (size > _LARGE_SIZE or not objective.is_narrow):
        return (_LARGE_TOLERANCE if size > _LARGE_SIZE / 10 else 1e-7), steps
    return tolerance, steps


def _nearest_possible(method: SolverMethod, stopped: Stop) -> float:
    """A run this near has converged, whatever was asked: noise or rounding bars the way on."""
    if method in STOCHASTIC_METHODS:
        return 0.02
    return 1e-4 if stopped == "precision" else 1e-7


def _updates(objective: Objective, point: Point, course: Course, steps: int) -> Updates:
    solver, basis = course.solver, course.basis
    rate = None if solver.learning_rate == "auto" else solver.learning_rate
    match solver.method:
        case "auto":
            yield from auto(objective, point, steps, exhaustive=solver.tolerance == 0)
        case "gd" if rate is None:
            yield from gd_with_line_search(objective, point, basis)
        case "gd" if rate is not None:
            yield from gd(objective, point, basis, rate)
        case "momentum" if rate is None:
            yield from accelerated(objective, point, basis)
        case "momentum" if rate is not None:
            yield from momentum(objective, point, basis, rate)
        case "sgd":
            yield from _mini_batches(objective, course).sgd(point, rate)
        case "adam":
            yield from _mini_batches(objective, course).adam(point, rate)
        case "lbfgs":
            yield from plain_lbfgs(objective, point)
        case "newton" if isinstance(objective.data, SquaresLoss):
            yield Update(exact_solution(objective, point), kind="exact")
        case "newton":
            yield from newton(objective, point)


def _mini_batches(objective: Objective, course: Course) -> MiniBatches:
    size = course.solver.batch_size or default_batch_size(objective.data.design.rows)
    return MiniBatches(objective, course.basis, size, course.seed, course.monitor.checkpoint)


def _method_name(objective: Objective, method: SolverMethod) -> str:
    if method != "auto":
        return method
    proximal = objective.penalty.has_l1 and objective.is_narrow and not objective.is_quadratic
    return "newton" if proximal else "lbfgs"


def _record(course: Course, update: Update, iteration: int, cost: float, seconds: float) -> None:
    point = update.point
    held = course.validation_cost(point.weights) if course.validation_cost else None
    with np.errstate(over="ignore"):
        norm = float(np.linalg.norm(course.basis.gradient(point.steepest)))
    course.monitor.record(
        Iteration(
            iteration=iteration,
            kind=update.kind,
            cost=cost,
            validation_cost=held if held is not None and isfinite(held) else None,
            gradient_norm=norm if isfinite(norm) else None,
            learning_rate=update.rate,
            seconds=seconds,
        )
    )
    course.monitor.checkpoint()


def _closeness(point: Point, tolerance: float) -> float:
    """How many of the digits that the tolerance asks for have been won."""
    if not 0 < tolerance < point.optimality < 1:
        return 0
    return log10(point.optimality) / log10(tolerance)


def _working_rate(objective: Objective, course: Course) -> float:
    """Rounded down to two digits, so that it can be typed."""
    match course.solver.method:
        case "sgd":
            rate = _mini_batches(objective, course).sgd_rate() / 4
        case "adam":
            rate = _mini_batches(objective, course).adam_rate() / 4
        case _:
            rate = stable_rate(objective, course.basis)
    exponent = floor(log10(rate)) - 1
    return float(f"{floor(rate / 10**exponent)}e{exponent}")


def _diverged(objective: Objective, course: Course, iteration: int) -> InvalidInputError:
    return InvalidInputError(
        "diverged",
        f"The cost rose instead of falling, as of iteration {iteration}: the learning rate is too "
        f"large for these features. Try `solver.learning_rate` {_working_rate(objective, course):g}"
        ', or "auto".',
    )


def _not_converged(objective: Objective, course: Course, costs: list[float]) -> Finding:
    solver, recent = course.solver, costs[len(costs) // 2 :]
    rises = sum(later > earlier * (1 + 1e-12) for earlier, later in pairwise(recent))
    if solver.learning_rate != "auto" and rises:
        cause = "batches are noisy" if solver.method in STOCHASTIC_METHODS else "steps overshoot"
        rate = min(_working_rate(objective, course), solver.learning_rate / 2)
        advice = (
            f"The cost oscillates because its {cause}. "
            f'Lower `solver.learning_rate` to {rate:g}, or use "auto".'
        )
    elif solver.learning_rate != "auto" and (
        (rate := _working_rate(objective, course)) > 2 * solver.learning_rate
    ):
        advice = f"Raise `solver.max_iterations`, or raise `solver.learning_rate` to {rate:g}."
    elif solver.method == "auto":
        advice = "Raise `solver.max_iterations` or `penalty.strength`."
    else:
        advice = "Raise `solver.max_iterations`, scale the features or use the solver 'auto'."
    message = f"Training stopped short of the optimum after {len(costs) - 1:,} iterations. {advice}"
    return Finding(code="not_converged", message=message)
