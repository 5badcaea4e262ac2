"""Fits trials on a design matrix that is already built, and scores rows by any fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import ScoredRows, Tally
from slopewise.engine.fitting.fit import (
    SolverFit,
    solver_options,
)
from slopewise.engine.fitting.fold_fits import fit_on
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.tuning import FoldPenalty
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.solvers.loop import Observer, descend

# Up to this many scores for each row, scoring every row is quicker than gathering each fit's own.
_STACKED_SCORES = 10


@dataclass(frozen=True)
class ScoredSample:
    """A sample of rows, with their raw scores."""

    rows: Batch
    scores: Floats


def score_rows(problem: Problem, design: Design, coef: Floats) -> Tally:
    """Scores every row of `design`, which has the problem's own terms."""
    coef = problem.design.with_fallbacks(coef)
    return design.reduce(partial(tally_block, problem.family, problem.baseline, design.rows, coef))


def score_sample(
    problem: Problem, design: Design, coef: Floats, folds: Mask | None = None
) -> tuple[ScoredSample, ...]:
    """Scores the design's sample, or its rows in some folds. Only a regression needs them."""
    if problem.target.classes:
        return ()
    sample = design.sample
    with np.errstate(over="ignore", invalid="ignore"):
        scores = design.sample_block.matrix.scores(problem.design.with_fallbacks(coef))
    if folds is None:
        return (ScoredSample(sample, scores),)
    rows = np.flatnonzero(folds[sample.folds])
    return (ScoredSample(sample.take(rows), scores[:, rows]),)


def fit_trial(fitted: SolverFit, problem: Problem, trial: Trial, chosen: FoldPenalty) -> Floats:
    """Fits a trial's training rows. It never starts from weights that saw the test rows."""
    if fitted.stopped_far:
        # The user's solver runs again, so that it stops short as it did for the model.
        objective = problem.objective(chosen.penalty).within(trial.train)
        return descend(objective, solver_options(problem), Observer()).point.coef
    if chosen.is_fitted and chosen.coef is not None:
        return chosen.coef
    return fit_on(problem, trial.train, chosen.penalty, chosen.coef)


def tally_block(
    family: Family, baseline: Floats, all_rows: int, coef: Floats, block: Block
) -> Tally:
    return family.tally(scored_block(block, coef), baseline, all_rows)


def scored_block(block: Block, coef: Floats) -> ScoredRows:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = block.matrix.scores(coef)
    return ScoredRows(scores, block.targets, block.row_weights_or_ones, block.exposures)


def score_trials(
    problem: Problem, trials: Sequence[Trial], families: Sequence[Family], fits: Sequence[Floats]
) -> tuple[Tally, ...]:
    """Scores each trial's test rows by its own fit and family, all in one pass."""
    rows = sum(int(problem.design.counts[trial.test].sum()) for trial in trials)
    tally = partial(_tally_trials, trials, families, fits, problem.baseline, rows)
    return problem.design.reduce(tally)


def _tally_trials(
    trials: Sequence[Trial],
    families: Sequence[Family],
    fits: Sequence[Floats],
    baseline: Floats,
    all_rows: int,
    block: Block,
) -> tuple[Tally, ...]:
    tested = [np.flatnonzero(trial.test[block.folds]) for trial in trials]
    if sum(map(len, fits)) <= _STACKED_SCORES:
        every = scored_block(block, np.vstack(fits))
        by_fit = zip(np.split(every.scores, len(fits)), tested, strict=True)
        kept = (replace(every, scores=scores).take(rows) for scores, rows in by_fit)
    else:
        kept = (
            scored_block(block.take(rows), coef) for coef, rows in zip(fits, tested, strict=True)
        )
    return tuple(f.tally(k, baseline, all_rows) for f, k in zip(families, kept, strict=True))
