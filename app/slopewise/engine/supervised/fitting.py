"""Fits a regression or a classification: choose the strength, descend, and score on unseen rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from slopewise.engine.cost.losses import Softmax
from slopewise.engine.cost.objective import MeanLoss, Objective
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Iteration, Monitor
from slopewise.engine.run import Run
from slopewise.engine.solvers.exact import with_enough_digits
from slopewise.engine.spec import Solver
from slopewise.engine.supervised.descent import Course, Descent, descend
from slopewise.engine.supervised.problem import Problem
from slopewise.engine.supervised.selection import Candidate, best, fit_all, trace_path
from slopewise.engine.supervised.validation import (
    Unseen,
    score_held_out,
    score_out_of_fold,
    scored_folds,
    tuning_trials,
    without,
)
from slopewise.engine.table import Floats

# A fit whose optimality measure is above this predicts noticeably unlike the optimum.
_FAR = 0.02


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    objective: Objective
    penalty: FittedPenalty
    descent: Descent
    weights: Floats
    path: Sequence[Candidate]
    unseen: Unseen | None = None


def fit(run: Run) -> Fitted:
    fitted = solve(run)
    run.reporter("scoring", 0.9, 1)
    return replace(fitted, unseen=_score_unseen(run, fitted))


def solve(run: Run) -> Fitted:
    run.reporter("preparing", 0, 0.1)
    problem, asked = problem_of(run), run.spec.penalty
    path: Sequence[Candidate] = ()
    if asked.strength == "auto":
        trials = tuning_trials(problem, run.held_design, run.table.rows)
        path = trace_path(problem, trials, run.reporter("validating", 0.1, 0.6))
        penalty = best(path).penalty
    else:
        penalty = FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio)
    objective = with_enough_digits(problem.objective(penalty.strength, penalty.l1_ratio))
    course = replace(
        _course(run, problem), progress=run.reporter("fitting", 0.6 if path else 0.1, 0.9)
    )
    if run.held_design is not None:
        held_cost = partial(_held_cost, problem, problem.loss_on(run.held_design))
        course = replace(course, validation_cost=held_cost)
    descent = descend(objective, course)
    return Fitted(
        problem, objective, penalty, descent, _balanced(objective, descent.point.weights), path
    )


def problem_of(run: Run) -> Problem:
    assert run.plan.target is not None
    return Problem(run.spec, run.plan.target, run.design)


def _held_cost(problem: Problem, held: MeanLoss, weights: Floats) -> float:
    return held.cost(problem.design.with_fallbacks(weights))


def _balanced(objective: Objective, weights: Floats) -> Floats:
    """Softmax ignores what all classes share, so make that zero wherever no penalty settles it."""
    if not isinstance(objective.data.loss, Softmax):
        return weights
    unsettled = (objective.penalty.l1 == 0) & (objective.penalty.diagonal == 0)
    balanced: Floats = weights - weights.mean(axis=0) * unsettled
    return balanced


def _course(run: Run, problem: Problem) -> Course:
    spec = run.spec
    return Course(
        spec.solver.as_run(), problem.basis, spec.seed, run.monitor, run.limits.max_iterations
    )


def _score_unseen(run: Run, fitted: Fitted) -> Unseen | None:
    problem = fitted.problem
    if run.held_design is not None:
        return score_held_out(problem, run.held_design, fitted.weights)
    stopped_far = fitted.descent.point.optimality > _FAR and run.spec.solver != Solver()
    if stopped_far and run.spec.validation.method == "none":
        return None
    refit = partial(_repeat_descent, run) if stopped_far else _fit_optima
    folds = scored_folds(problem.design, run.table.rows)
    return score_out_of_fold(problem, folds, refit(fitted, folds)) if folds else None


def _repeat_descent(run: Run, fitted: Fitted, folds: Sequence[int]) -> Sequence[Floats]:
    """The model is where its solver stopped, so that is what the folds must measure."""
    course = replace(_course(run, fitted.problem), monitor=_Unrecorded(run.monitor))
    objective = fitted.objective
    trials = (replace(objective, data=without(objective.data, fold)) for fold in folds)
    return [descend(trial, course).point.weights for trial in trials]


def _fit_optima(fitted: Fitted, folds: Sequence[int]) -> Sequence[Floats]:
    """No fold starts from weights that saw its rows: some of what they knew would remain."""
    problem, path = fitted.problem, fitted.path
    starts = best(path).trial_weights if path else ()
    if path and len(folds) > 1:
        return starts
    subjects = [without(problem.data, fold) for fold in folds]
    return fit_all(problem, subjects, fitted.penalty, starts)


@dataclass
class _Unrecorded(Monitor):
    watcher: Monitor

    def record(self, iteration: Iteration) -> None:
        """The history belongs to the fit that produces the model."""

    def checkpoint(self) -> None:
        self.watcher.checkpoint()
