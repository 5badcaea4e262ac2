"""Scores fits on rows that they did not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from slopewise.engine.cost.objective import MeanLoss
from slopewise.engine.design import Block, Design
from slopewise.engine.folds import LARGE_TABLE_ROWS
from slopewise.engine.metrics import Scoring, Tally, tally
from slopewise.engine.supervised.problem import Problem
from slopewise.engine.supervised.selection import Trial
from slopewise.engine.table import Floats

# On a large table one fold is kept untouched for the score, and the next tunes the strength.
_UNTOUCHED, _TUNING = 0, 1


@dataclass(frozen=True)
class Unseen:
    """How a fit did on rows that it was not given."""

    method: Literal["cv", "holdout", "dataset"]
    folds: int | None
    scoring: Scoring
    total: Tally


def tuning_trials(problem: Problem, held: Design | None, table_rows: int) -> list[Trial]:
    if held is not None:
        return [Trial(problem.data, problem.loss_on(held), 1)]
    if table_rows > LARGE_TABLE_ROWS:
        return [_trial(problem, _TUNING, also_without=_UNTOUCHED)]
    return [_trial(problem, fold) for fold in scored_folds(problem.design, table_rows)]


def scored_folds(design: Design, table_rows: int) -> list[int]:
    if design.folds < 2:
        return []
    folds = [_UNTOUCHED] if table_rows > LARGE_TABLE_ROWS else range(design.folds)
    return [fold for fold in folds if 0 < design.counts[fold].sum() < design.rows]


def without(data: MeanLoss, *folds: int) -> MeanLoss:
    return data.within(~np.isin(np.arange(data.design.folds + 1), folds))


def score_rows(problem: Problem, design: Design, weights: Floats) -> Tally:
    scoring = replace(problem.goal.scoring, rows=design.rows)
    return design.reduce(partial(_tally, scoring, problem.design.with_fallbacks(weights)))


def score_held_out(problem: Problem, held: Design, weights: Floats) -> Unseen:
    total, given = score_rows(problem, held, weights), problem.spec.validation.method == "dataset"
    return Unseen("dataset" if given else "holdout", None, problem.goal.scoring, total)


def score_out_of_fold(problem: Problem, folds: list[int], fits: Sequence[Floats]) -> Unseen:
    """`fits` holds, for each fold, the weights of a fit without it."""
    scoring = replace(problem.goal.scoring, rows=int(problem.design.counts[folds].sum()))
    weights = dict(zip(folds, fits, strict=True))
    total = problem.design.reduce(partial(_tally_folds, scoring, weights))
    if len(folds) == 1:
        return Unseen("holdout", None, scoring, total)
    return Unseen("cv", len(folds), scoring, total)


def _trial(problem: Problem, fold: int, also_without: int | None = None) -> Trial:
    design, left_out = problem.design, [fold] if also_without is None else [fold, also_without]
    test = problem.data.within(np.arange(design.folds + 1) == fold)
    return Trial(without(problem.data, *left_out), test, float(design.totals[fold].sum()))


def _tally(scoring: Scoring, weights: Floats, block: Block) -> Tally:
    with np.errstate(over="ignore", invalid="ignore"):
        return tally(scoring, block.matrix.scores(weights), block.targets, block.weights)


def _tally_folds(scoring: Scoring, weights: Mapping[int, Floats], block: Block) -> Tally:
    first, *others = (
        _tally(scoring, fitted, block.take(np.flatnonzero(block.folds == fold)))
        for fold, fitted in weights.items()
    )
    return sum(others, first)
