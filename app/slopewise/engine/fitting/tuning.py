"""Chooses the penalty's strengths, by a coordinate search on the loss of unseen rows.

With one strength, `coordinate_search.py` follows one line, which is the regularisation path. A
text's thousands of rare terms want a strength unlike that of a few columns, so each of its groups
adds a coordinate. This file decides which lines to follow, and on which trials.

The model and each outer fold search by their own inner trials, so scored rows choose nothing.
They visit much the same strengths, and share their fits.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil, log10

import numpy as np

from slopewise.engine.data.splits import Split, Trial
from slopewise.engine.data.table import Floats
from slopewise.engine.families.metrics import finite
from slopewise.engine.fitting.coordinate_search import (
    LEAST_GAIN,
    LEAST_GROUP_GAIN,
    CoordinateSearch,
    LineSearch,
    Walk,
)
from slopewise.engine.fitting.fold_fits import FoldFits
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.strengths import Strengths
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Report
from slopewise.engine.objective.design import Design

# Steps and distances are in powers of ten, and a positive step strengthens the penalty.

# A whole path is traced for a lasso, which needs each fit to start the next, and for least squares
# of up to this many terms, whose fits cost next to nothing.
_QUICK_WIDTH = 100
_RIDGE_STEP = 0.5
# A lasso's path has this many points from a Gram matrix, and that many from the rows.
_LASSO_POINTS, _DESCENDED_LASSO_POINTS = 100, 25
# A costly path ends this far beyond its best point, once it is worse by that share.
_PATIENCE, _WORSE = 1.9, 1e-3
# It never ends above this strength, in units of the loss's curvature, where terms are held back.
_FAINT = 0.01

# Any other ridge is sought from its usual strength. The loss may dip twice, once for the numbers
# and once for rare levels, so the search goes on strengthening until it is worse by this share.
_CLEARLY_WORSE = 0.05
# It stops weakening at a step that gains less than this, since the next would gain far less.
_PLATEAU = 1e-3

# A text's steps lengthen, so that a useless one is soon penalised away.
_GROUP_STEPS = (0.5, 0.5, 0.5, 1, 1, 1, 1)
# These move the strength of all other terms, and a text's words against its n-grams.
_SHARED_STEPS = (1,) * 8
_BALANCE_STEPS = (0.25,) * 3

# A path shows fits to every row where they are cheap, and otherwise the first trial's fits.
_MOST_ROWS_SHOWN, _MOST_WEIGHTS_SHOWN = 20_000, 200
# The progress bar is halfway after this many of the solver's steps.
_USUAL_STEPS = 150


@dataclass(frozen=True)
class PathFit:
    """A point of the regularisation path."""

    penalty: FittedPenalty
    loss: float | None
    coef: Floats


@dataclass(frozen=True)
class FoldPenalty:
    """The penalty that an outer fold's own training rows chose."""

    penalty: FittedPenalty
    coef: Floats | None = None
    """A fit at or near that penalty, which never saw the trial's test rows."""
    is_fitted: bool = False
    """Whether that fit is at the penalty, and had all of the trial's training rows."""


@dataclass(frozen=True)
class Tuned:
    penalty: FittedPenalty
    by_outer_fold: Mapping[Trial, FoldPenalty]
    """It is empty if each outer fold learns its own terms, and so is tuned by itself."""
    path: Sequence[PathFit] = ()
    """It is empty if the spec fixed the strength."""
    start: Floats | None = None
    """A fit to some of the rows near that penalty, from which a fit to all of them may start."""


def tune(problem: Problem, split: Split, report: Report) -> Tuned:
    """Chooses the model's penalty and, by its own inner trials, each outer fold's."""
    asked, design = problem.spec.penalty, problem.design
    outer_folds = design.usable(split.outer_folds)
    if asked.strength != "auto":
        fixed = FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio)
        return Tuned(fixed, {trial: FoldPenalty(fixed) for trial in outer_folds})

    steps = count(1)
    search = _choose_search(
        problem, split, lambda: report(1 - 1 / (1 + next(steps) / _USUAL_STEPS))
    )
    fits, trials = search.fits, _tuning_trials(search.fits, split)
    best, visited = search.run(trials)

    every_fold = np.ones(design.folds + 1, np.bool_)
    shown = trials[0].train if trials and not _shows_every_row(fits, split) else every_fold
    path = [
        PathFit(fits.strengths.penalty(at), finite(fits.loss(trials, at)), fits.coef(shown, at))
        for at in visited
    ]
    shared = () if problem.recipe.learns_terms_per_origin else outer_folds
    by_outer_fold = {outer: _fold_penalty(search, outer) for outer in shared}
    return Tuned(fits.strengths.penalty(best), by_outer_fold, path, fits.nearest(shown, best))


def _tuning_trials(fits: FoldFits, split: Split) -> list[Trial]:
    """Returns the trials that choose the model's own penalty."""
    design = fits.problem.design
    trials = informative(design, split.tuning)
    if split.is_forward or not fits.strengths.is_prior:
        return trials
    # The inner trials are fitted in any case, and a prior suits any number of rows. Each is
    # tested on its outer fold's test rows, so that every fold has one say.
    outer_folds = design.usable(split.outer_folds)
    reused = [Trial(inner.train, outer.test) for outer in outer_folds for inner in outer.inner]
    return informative(design, reused) or trials


def informative(design: Design, trials: Sequence[Trial]) -> list[Trial]:
    """Leaves out a trial that trains on one row, which learns a constant whatever the strength."""
    return [trial for trial in design.usable(trials) if design.counts[trial.train].sum() > 1]


def _fold_penalty(search: CoordinateSearch, outer: Trial) -> FoldPenalty:
    fits, inner = search.fits, informative(search.fits.problem.design, outer.inner)
    setting, _ = search.run(inner)
    penalty = fits.penalty(outer.train, setting)
    if fits.has_full_fit(outer.train, setting):
        return FoldPenalty(penalty, fits.coef(outer.train, setting), is_fitted=True)
    return FoldPenalty(penalty, fits.nearest(inner[0].train, setting) if inner else None)


def _shows_every_row(fits: FoldFits, split: Split) -> bool:
    """An outer fold's path is never shown, so it gets no fits of its own."""
    problem, design = fits.problem, fits.problem.design
    is_small = problem.family.outputs * design.layout.width <= _MOST_WEIGHTS_SHOWN
    is_quick = problem.loss.gram_at_hand is not None or design.rows <= _MOST_ROWS_SHOWN
    return split.outer_fold is None and is_quick and (is_small or not fits.strengths.is_prior)


def _choose_search(problem: Problem, split: Split, on_step: Callable[[], None]) -> CoordinateSearch:
    """Returns the search that suits the problem: by group, down a whole path, or from the usual."""
    layout = problem.design.layout
    if layout.penalised_apart:
        fits = FoldFits(Strengths.by_group(problem), on_step)
        return CoordinateSearch(fits, lambda point: _lines_by_group(problem, point))
    is_quick = problem.loss.gram_at_hand is not None and layout.width <= _QUICK_WIDTH
    if is_quick or problem.spec.penalty.l1_ratio or not problem.shape.factors.any():
        strengths = Strengths.from_the_strongest(problem)
        walks = [[_whole_path(strengths, is_quick=is_quick, is_large=split.is_large)]]
    else:
        strengths = Strengths.from_the_usual(problem)
        decades = ceil(strengths.highest - strengths.lowest)
        coarse = [Walk((1,) * decades, _CLEARLY_WORSE), Walk((-1,) * decades, -_PLATEAU)]
        walks = [coarse, [Walk((-_RIDGE_STEP,), 0), Walk((_RIDGE_STEP,), 0)]]
    return CoordinateSearch(
        FoldFits(strengths, on_step), lambda _: (LineSearch(np.ones(1), x) for x in walks)
    )


def _whole_path(strengths: Strengths, *, is_quick: bool, is_large: bool) -> Walk:
    problem, design, decades = strengths.problem, strengths.problem.design, -strengths.lowest
    is_direct = problem.loss.gram_at_hand is not None
    steps = round(decades / _RIDGE_STEP)
    if problem.spec.penalty.l1_ratio:
        steps = (_LASSO_POINTS if is_direct else _DESCENDED_LASSO_POINTS) - 1
    faint = _FAINT * problem.family.loss_scale(design.target_mean, design.target_variance)
    reach = log10(strengths.origin / faint)
    # Where every step is a pass over a large table, the path is coarser and ends once it is level.
    if is_large and not is_direct:
        return Walk((-2 * decades / (steps or 1),) * (steps // 2), -LEAST_GAIN, _RIDGE_STEP, reach)
    return Walk(
        (-decades / (steps or 1),) * steps, np.inf if is_quick else _WORSE, _PATIENCE, reach
    )


def _lines_by_group(problem: Problem, point: Floats) -> Iterator[LineSearch]:
    """Moves all the texts, the other terms, each text, and last its words against its n-grams."""
    layout = problem.design.layout
    # A strong lasso keeps no term, so its loss is level until the first one enters.
    weakening = 1e-5 if problem.spec.penalty.l1_ratio else -LEAST_GROUP_GAIN

    def line(direction: Floats, steps: Sequence[float]) -> LineSearch:
        return LineSearch(
            direction, [Walk([-s for s in steps], weakening), Walk(steps, -LEAST_GROUP_GAIN)]
        )

    columns = [group.columns for group in layout.untuned]
    texts = [np.array([0.0, *(c == own for c in columns)]) for own in dict.fromkeys(columns)]
    shared = np.eye(1 + len(columns))[0]
    has_others = any(group.penalty_factor and not group.has_own_strength for group in layout.groups)
    if (together := sum(texts, shared * (not has_others))).any():
        yield line(together, _GROUP_STEPS)
    if has_others:
        yield line(shared, _SHARED_STEPS)
    for text in texts if (has_others and point[0]) or len(texts) > 1 else ():
        yield line(text, _GROUP_STEPS)
    for text in texts:
        if text.sum() == 2:
            yield line(text * (-1) ** text.cumsum(), _BALANCE_STEPS)
