"""Fits the model itself, and scores its likenesses on rows that they did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from slopewise.engine.data.splits import Trial
from slopewise.engine.data.table import Floats
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Kept, Tally
from slopewise.engine.fitting.problem import Encoded, Job, Problem
from slopewise.engine.fitting.tuning import Tuned, best, fit_all
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.loss import MeanLoss
from slopewise.engine.objective.objective import Objective
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.solvers.loop import Descent, Observer, descend
from slopewise.engine.solvers.updates import SolverOptions
from slopewise.engine.spec import Solver

# A fit whose optimality measure is above this predicts noticeably unlike the optimum.
_FAR = 0.02


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    objective: Objective
    tuned: Tuned
    descent: Descent
    coef: Floats


@dataclass(frozen=True)
class Unseen:
    """How a fit did on rows that it was not given."""

    method: Literal["cv", "holdout", "dataset"]
    folds: int | None
    baseline: Floats
    total: Tally


def solve(job: Job, problem: Problem, tuned: Tuned, held: Design | None) -> Fitted:
    """Runs the spec's solver on every training row, and records its history."""
    objective = problem.objective(tuned.penalty)
    if SOLVERS[job.spec.solver.method].is_stochastic:
        objective = replace(objective, loss=objective.loss.by_rows)
    objective = replace(objective, loss=objective.loss.conditioned(objective.penalty))
    observer = Observer(
        job.progress.monitor.record,
        job.progress.stage("fitting", 0.6 if tuned.path else 0.1, 0.9),
        None if held is None else partial(_held_cost, problem, problem.loss_on(held)),
    )
    descent = descend(objective, _options(job, problem), observer)
    return Fitted(problem, objective, tuned, descent, objective.balanced(descent.point.coef))


def score_unseen(job: Job, fitted: Fitted, encoded: Encoded) -> Unseen | None:
    job.progress.stage("scoring", 0.9, 1)
    problem = fitted.problem
    if encoded.held is not None:
        return score_held_out(problem, encoded.held, fitted.coef)
    stopped_far = fitted.descent.point.optimality > _FAR and job.spec.solver != Solver()
    trials = problem.design.usable(encoded.split.scoring())
    if not trials or (stopped_far and job.spec.validation.method == "none"):
        return None
    fits = _repeat_descent(job, fitted, trials) if stopped_far else _fit_optima(fitted, trials)
    rows = sum(int(problem.design.counts[trial.test].sum()) for trial in trials)
    tally = partial(_tally, problem.family, problem.baseline, rows)
    total = problem.design.reduce(partial(_tally_trials, tally, trials, fits))
    if len(trials) == 1:
        return Unseen("holdout", None, problem.baseline, total)
    return Unseen("cv", len(trials), problem.baseline, total)


def score_rows(problem: Problem, design: Design, coef: Floats) -> Tally:
    coef = problem.design.with_fallbacks(coef)
    return design.reduce(partial(_tally, problem.family, problem.baseline, design.rows, coef))


def score_held_out(problem: Problem, held: Design, coef: Floats) -> Unseen:
    total, given = score_rows(problem, held, coef), problem.spec.validation.method == "dataset"
    return Unseen("dataset" if given else "holdout", None, problem.baseline, total)


def _held_cost(problem: Problem, held: MeanLoss, coef: Floats) -> float:
    return held.value(problem.design.with_fallbacks(coef))


def _options(job: Job, problem: Problem) -> SolverOptions:
    spec = job.spec
    return SolverOptions(spec.solver.as_run(), problem.scaler, spec.seed, job.limits.max_iterations)


def _repeat_descent(job: Job, fitted: Fitted, trials: Sequence[Trial]) -> Sequence[Floats]:
    """The model is where its solver stopped, so that is what the trials must measure."""
    options, objectives = (
        _options(job, fitted.problem),
        (fitted.objective.within(t.train) for t in trials),
    )
    return [descend(objective, options, Observer()).point.coef for objective in objectives]


def _fit_optima(fitted: Fitted, trials: Sequence[Trial]) -> Sequence[Floats]:
    """No trial starts from coefficients that saw its rows: some of what they knew would remain."""
    problem, path = fitted.problem, fitted.tuned.path
    starts = best(path).trial_coefs if path else ()
    if path and len(trials) > 1:
        return starts
    subjects = [problem.loss.within(trial.train) for trial in trials]
    return fit_all(problem, subjects, fitted.tuned.penalty, starts)


def _tally(family: Family, baseline: Floats, all_rows: int, coef: Floats, block: Block) -> Tally:
    with np.errstate(over="ignore", invalid="ignore"):
        scored = Kept(block.matrix.scores(coef), block.targets, block.row_weights_or_ones)
    return family.tally(scored, baseline, all_rows)


def _tally_trials(
    tally: Callable[[Floats, Block], Tally],
    trials: Sequence[Trial],
    fits: Sequence[Floats],
    block: Block,
) -> Tally:
    first, *others = (
        tally(coef, block.take(np.flatnonzero(trial.test[block.folds])))
        for trial, coef in zip(trials, fits, strict=True)
    )
    return sum(others, first)
