"""Every solver, with its defaults and what it supports."""

from collections.abc import Callable
from dataclasses import dataclass

from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.solvers.auto import auto, auto_method, auto_tolerance
from slopewise.engine.solvers.gd import gd, gd_rate, momentum
from slopewise.engine.solvers.lbfgs import lbfgs
from slopewise.engine.solvers.newton import newton
from slopewise.engine.solvers.stochastic import adam, adam_rate, sgd, sgd_rate
from slopewise.engine.solvers.updates import SolverOptions, Updates
from slopewise.engine.spec import SolverMethod


@dataclass(frozen=True)
class Algorithm:
    updates: Callable[[Objective, Point, SolverOptions], Updates]
    tolerance: float | Callable[[Objective], float]
    """The gap to the optimal cost is about its square."""
    iterations: int
    safe_rate: Callable[[Objective, SolverOptions], float] = gd_rate
    """A learning rate to suggest in place of one that failed."""
    is_stochastic: bool = False
    """It draws batches from rows in memory, and its noise holds no coefficient at exactly zero."""
    solves_directly: bool = False
    """It ends with the objective's direct solve, if there is one."""
    most_coefficients: int | None = None
    """Set where it factors a square matrix of that size at every step."""
    reported_as: Callable[[Objective], str] | None = None


SOLVERS: dict[SolverMethod, Algorithm] = {
    "auto": Algorithm(auto, auto_tolerance, 5_000, solves_directly=True, reported_as=auto_method),
    "gd": Algorithm(gd, 1e-6, 10_000),
    "momentum": Algorithm(momentum, 1e-6, 10_000),
    "sgd": Algorithm(sgd, 5e-3, 500, sgd_rate, is_stochastic=True),
    "adam": Algorithm(adam, 5e-3, 500, adam_rate, is_stochastic=True),
    "lbfgs": Algorithm(lbfgs, 1e-8, 2_000),
    "newton": Algorithm(newton, 1e-9, 100, solves_directly=True, most_coefficients=6_000),
}
