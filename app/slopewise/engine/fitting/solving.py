"""Runs the spec's solver on every training row."""

from dataclasses import dataclass, replace
from functools import partial

from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.problem import Job, Problem
from slopewise.engine.fitting.tuning import Tuned
from slopewise.engine.objective.design import Design
from slopewise.engine.objective.loss import MeanLoss
from slopewise.engine.objective.objective import Objective
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.solvers.loop import Descent, Observer, descend
from slopewise.engine.solvers.updates import SolverOptions


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    objective: Objective
    tuned: Tuned
    descent: Descent
    coef: Floats


def solve(job: Job, problem: Problem, tuned: Tuned, held: Design | None) -> Fitted:
    objective = problem.objective(tuned.penalty)
    if SOLVERS[job.spec.solver.method].is_stochastic:
        objective = replace(objective, loss=objective.loss.by_rows)
    objective = replace(objective, loss=objective.loss.conditioned(objective.penalty))
    observer = Observer(
        job.progress.monitor.record,
        job.progress.stage("fitting", 0.6 if tuned.path else 0.1, 0.9),
        None if held is None else partial(_held_cost, problem, problem.loss_on(held)),
    )
    descent = descend(objective, solver_options(job, problem), observer)
    return Fitted(problem, objective, tuned, descent, objective.balanced(descent.point.coef))


def _held_cost(problem: Problem, held: MeanLoss, coef: Floats) -> float:
    return held.value(problem.design.with_fallbacks(coef))


def solver_options(job: Job, problem: Problem) -> SolverOptions:
    spec = job.spec
    return SolverOptions(spec.solver.as_run(), problem.scaler, spec.seed, job.limits.max_iterations)
