"""The one loop around every solver: it keeps the history, stops, and explains failure."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import floor, log10
from typing import Literal

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.table import Floats
from slopewise.engine.families.metrics import finite
from slopewise.engine.monitor import Iteration
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.objective.scaling import Scaler
from slopewise.engine.solvers.catalog import SOLVERS, Algorithm
from slopewise.engine.solvers.updates import SolverOptions, Update, Updates
from slopewise.errors import InvalidInputError

Stop = Literal["tolerance", "exact", "precision", "max_iterations"]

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
class Observer:
    """Who is watching a descent. By default, nobody."""

    record: Callable[[Iteration], None] = lambda iteration: None
    progress: Callable[[float], None] = lambda fraction: None
    validation_cost: Callable[[Floats], float] | None = None


def descend(objective: Objective, options: SolverOptions, observer: Observer) -> Descent:
    """Runs the spec's solver from zero coefficients, until it stops."""
    solver, started = options.settings, time.perf_counter()
    algorithm = SOLVERS[solver.method]
    default = algorithm.tolerance
    default_tolerance = default(objective) if callable(default) else default
    tolerance = default_tolerance if solver.tolerance is None else solver.tolerance
    steps = solver.max_iterations or min(algorithm.iterations, options.most_iterations)
    ends_exactly = algorithm.solves_directly and objective.has_direct_solve
    update = Update(objective.at(objective.zeros()), kind="start")
    updates = _updates(algorithm, objective, update.point, replace(options, most_iterations=steps))
    costs: list[float] = []
    trail: list[Floats] = []
    stopped: Stop = "max_iterations"
    while True:
        point = update.point
        if costs and not point.cost <= _BLOWN_UP * costs[0]:
            raise _diverged(objective, options, len(costs))
        # At the optimum, rounding can put the exact step a hair above the step before it.
        costs.append(min(point.cost, costs[-1]) if update.kind == "exact" else point.cost)
        if objective.free.sum() * len(point.coef) == 2:
            trail.append(options.scaler.theta(point.coef))
        observer.record(_entry(update, costs, started, options.scaler, observer))
        observer.progress(max(len(costs) / (steps + 1), _closeness(point, tolerance)))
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
        raise _diverged(objective, options, len(costs) - 1)
    near = max(tolerance or default_tolerance, _nearest_possible(algorithm, stopped))
    converged = stopped == "exact" or point.optimality <= near
    stopped = "max_iterations" if not tolerance else stopped
    findings = () if converged else (_not_converged(objective, options, costs),)
    method = algorithm.reported_as(objective) if algorithm.reported_as else solver.method
    point = replace(point, cost=costs[-1])
    return Descent(point, method, stopped, converged, tuple(costs), tuple(trail), findings)


def _updates(
    algorithm: Algorithm, objective: Objective, point: Point, options: SolverOptions
) -> Updates:
    if (coef := objective.start()).any() and (start := objective.at(coef)).cost < point.cost:
        point = start
        yield Update(point, kind="warm_start")
    yield from algorithm.updates(objective, point, options)


def _nearest_possible(algorithm: Algorithm, stopped: Stop) -> float:
    """Returns the optimality that always counts as converged, as noise or rounding bars more."""
    if algorithm.is_stochastic:
        return 0.02
    return 1e-4 if stopped == "precision" else 1e-7


def _entry(
    update: Update, costs: Sequence[float], started: float, scaler: Scaler, observer: Observer
) -> Iteration:
    point = update.point
    held = observer.validation_cost(point.coef) if observer.validation_cost else None
    with np.errstate(over="ignore"):
        norm = float(np.linalg.norm(scaler.gradient(point.subgradient)))
    return Iteration(
        iteration=len(costs) - 1,
        kind=update.kind,
        cost=costs[-1],
        validation_cost=None if held is None else finite(held),
        gradient_norm=finite(norm),
        learning_rate=update.rate,
        seconds=time.perf_counter() - started,
    )


def _closeness(point: Point, tolerance: float) -> float:
    """Returns how many of the digits that the tolerance asks for have been won."""
    if not 0 < tolerance < point.optimality < 1:
        return 0
    return log10(point.optimality) / log10(tolerance)


def _working_rate(objective: Objective, options: SolverOptions) -> float:
    """Returns a safe rate, rounded down to two digits so that it can be typed."""
    rate = SOLVERS[options.settings.method].safe_rate(objective, options)
    exponent = floor(log10(rate)) - 1
    return float(f"{floor(rate / 10**exponent)}e{exponent}")


def _diverged(objective: Objective, options: SolverOptions, iteration: int) -> InvalidInputError:
    return InvalidInputError(
        "diverged",
        f"The cost rose instead of falling, as of iteration {iteration}: the learning rate is too "
        f"large for these features. Try `solver.learning_rate` "
        f'{_working_rate(objective, options):g}, or "auto".',
    )


def _not_converged(objective: Objective, options: SolverOptions, costs: list[float]) -> Finding:
    solver, recent = options.settings, costs[len(costs) // 2 :]
    rises = sum(later > earlier * (1 + 1e-12) for earlier, later in pairwise(recent))
    if solver.learning_rate != "auto" and rises:
        cause = "batches are noisy" if SOLVERS[solver.method].is_stochastic else "steps overshoot"
        rate = min(_working_rate(objective, options), solver.learning_rate / 2)
        advice = (
            f"The cost oscillates because its {cause}. "
            f'Lower `solver.learning_rate` to {rate:g}, or use "auto".'
        )
    elif solver.learning_rate != "auto" and (
        (rate := _working_rate(objective, options)) > 2 * solver.learning_rate
    ):
        advice = f"Raise `solver.max_iterations`, or raise `solver.learning_rate` to {rate:g}."
    elif solver.method == "auto":
        advice = "Raise `solver.max_iterations` or `penalty.strength`."
    else:
        advice = "Raise `solver.max_iterations`, scale the features or use the solver 'auto'."
    message = f"Training stopped short of the optimum after {len(costs) - 1:,} iterations. {advice}"
    return Finding(code="not_converged", message=message)
