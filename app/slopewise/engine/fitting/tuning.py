"""Chooses the penalty's strengths, by a coordinate search on the loss of unseen rows.

A *setting* is the logarithm of each strength. It moves along one line at a time. With one
strength there is one line, which is the regularisation path. A text's thousands of rare terms want
a strength unlike that of a few columns, so each of its groups adds a coordinate.

The model and each outer fold search by their own inner trials, so scored rows choose nothing.
They visit much the same settings, and share their fits.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from math import ceil, log10

import numpy as np

from slopewise.engine.data.splits import Split, Trial
from slopewise.engine.data.table import Floats
from slopewise.engine.families.metrics import finite
from slopewise.engine.fitting.fold_fits import FoldFits
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.strengths import LogStrengths, Strengths
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Report
from slopewise.engine.objective.design import Design

# Steps and distances are in powers of ten, and a positive step strengthens the penalty.

# With one strength, a weaker penalty must save this share of the loss, which is above rounding.
_LEAST_GAIN = 2e-5
# A whole path is traced for a lasso, which needs each fit to start the next, and for least squares
# of up to this many terms, whose fits cost next to nothing.
_QUICK_WIDTH = 100
_RIDGE_STEP, _LASSO_POINTS, _DESCENDED_LASSO_POINTS = 0.5, 100, 25
# A costly path ends this far beyond its best point, once it is worse by that share. It never ends
# above the third figure, in units of the loss's curvature, where terms are still held back.
_PATIENCE, _WORSE, _FAINT = 1.9, 1e-3, 0.01
# Any other ridge is sought from its usual strength. The loss may dip twice, once for the numbers
# and once for rare levels, so the search goes on strengthening until it is worse by this share.
# It stops weakening at a step that gains less than that, since the next would gain far less.
_CLEARLY_WORSE, _PLATEAU = 0.05, 1e-3
# With a strength per group, steps lengthen so that a useless text is soon penalised away. A move
# must save this share of the loss, since the rough fits of a text differ by nearly as much.
_GROUP_STEPS, _SHARED_STEPS, _BALANCE_STEPS = (0.5, 0.5, 0.5, 1, 1, 1, 1), (1,) * 8, (0.25,) * 3
_LEAST_GROUP_GAIN = 2e-3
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


@dataclass(frozen=True)
class _Walk:
    """A walk from the start of a line, which ends when the loss is too far above the lowest."""

    steps: Sequence[float]
    slack: float
    """The share by which the loss may be above the lowest. Below zero, it has to keep falling."""
    patience: float = 0
    """The walk goes at least this far beyond its lowest point."""
    reach: float = 0
    """It also goes at least this far from its start."""


@dataclass(frozen=True)
class _LineSearch:
    direction: Floats
    walks: Sequence[_Walk]
    """A later walk is taken only if the start is still the best point."""


@dataclass(frozen=True)
class _CoordinateSearch:
    fits: FoldFits
    lines: Callable[[Floats], Iterator[_LineSearch]]
    """It yields each line to search. It is given the setting, which moves as they are searched."""

    def run(self, trials: Sequence[Trial]) -> tuple[LogStrengths, list[LogStrengths]]:
        """Returns the best setting, and those among which the shared strength was last chosen."""
        point = np.zeros(1 + len(self.fits.problem.design.layout.untuned))
        # The refinement moves the result off the grid of settings, to the foot of a parabola.
        refinement, path = np.zeros_like(point), set[LogStrengths]()
        for line in self.lines(point) if trials or not self._is_by_group else ():
            losses = self._follow(trials, point, line)
            if line.direction[0]:
                path |= {_setting(point + at * line.direction) for at in losses}
            best = self._best(losses)
            point += best * line.direction
            if self._is_by_group:
                # Searches share fits only while they keep to the same points, so this comes last.
                along = refinement @ line.direction / (line.direction @ line.direction)
                refinement += (_parabola_minimum(losses, best) - best - along) * line.direction
        return _setting(point + refinement), sorted(path, reverse=True)

    @property
    def _is_by_group(self) -> bool:
        return bool(self.fits.problem.design.layout.penalised_apart)

    def _follow(
        self, trials: Sequence[Trial], start: Floats, line: _LineSearch
    ) -> dict[float, float]:
        """Returns the losses by their distance along the line."""
        strengths, losses = self.fits.strengths, {0.0: self.fits.loss(trials, _setting(start))}
        for walk in line.walks:
            lowest = 0.0
            for at in accumulate(walk.steps):
                setting = _setting(start + at * line.direction)
                if not strengths.lowest - 1e-9 <= setting[0] <= strengths.highest:
                    break
                losses[at] = self.fits.loss(trials, setting)
                is_worse = losses[at] > losses[lowest] * (1 + walk.slack)
                if is_worse and abs(at - lowest) > walk.patience and abs(at) >= walk.reach:
                    break
                lowest = at if losses[at] < losses[lowest] else lowest
            if self._best(losses):
                break
        return losses

    def _best(self, losses: Mapping[float, float]) -> float:
        """Of nearly equal losses, returns the strongest penalty's or, by group, the nearest."""
        if self._is_by_group:
            return min(losses, key=lambda at: losses[at] * (1 + _LEAST_GROUP_GAIN * abs(at)))
        best, *weaker = sorted(losses, reverse=True)
        rounding = 1e-14 * losses[best] if np.isfinite(losses[best]) else 0
        for at in weaker:
            # With no loss to go by, the weakest penalty wins.
            if np.isinf(losses[best]) or losses[at] < losses[best] * (1 - _LEAST_GAIN) - rounding:
                best = at
        return best


def tune(problem: Problem, split: Split, progress: Report) -> Tuned:
    """Chooses the model's penalty and, by its own inner trials, each outer fold's."""
    asked, design = problem.spec.penalty, problem.design
    outer_folds = design.usable(split.outer_folds)
    if asked.strength != "auto":
        fixed = FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio)
        return Tuned(fixed, {trial: FoldPenalty(fixed) for trial in outer_folds})
    steps = count(1)
    search = _choose_search(
        problem, split, lambda: progress(1 - 1 / (1 + next(steps) / _USUAL_STEPS))
    )
    fits, trials = search.fits, informative(design, split.tuning)
    if fits.strengths.is_prior and not split.is_forward:
        # The inner trials are fitted in any case, and a prior suits any number of rows. Each is
        # tested on its outer fold's test rows, so that every fold has one say.
        reused = [Trial(inner.train, outer.test) for outer in outer_folds for inner in outer.inner]
        trials = informative(design, reused) or trials
    setting, settings = search.run(trials)
    everything = np.ones(design.folds + 1, np.bool_)
    first = trials[0].train if trials else everything
    shown = everything if _shows_every_row(fits, split) else first
    path = [
        PathFit(fits.strengths.penalty(at), finite(fits.loss(trials, at)), fits.coef(shown, at))
        for at in settings
    ]
    shared = () if problem.recipe.learns_terms_per_origin else outer_folds
    choices = {outer: _fold_penalty(search, outer) for outer in shared}
    return Tuned(fits.strengths.penalty(setting), choices, path, fits.nearest(shown, setting))


def informative(design: Design, trials: Sequence[Trial]) -> list[Trial]:
    """Leaves out a trial that trains on one row, which learns a constant whatever the strength."""
    return [trial for trial in design.usable(trials) if design.counts[trial.train].sum() > 1]


def _fold_penalty(search: _CoordinateSearch, outer: Trial) -> FoldPenalty:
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


def _choose_search(
    problem: Problem, split: Split, on_step: Callable[[], None]
) -> _CoordinateSearch:
    """Returns the search that suits the problem: by group, down a whole path, or from the usual."""
    layout = problem.design.layout
    if layout.penalised_apart:
        fits = FoldFits(Strengths.by_group(problem), on_step)
        return _CoordinateSearch(fits, lambda point: _lines_by_group(problem, point))
    is_quick = problem.loss.gram_at_hand is not None and layout.width <= _QUICK_WIDTH
    if is_quick or problem.spec.penalty.l1_ratio or not problem.shape.factors.any():
        strengths = Strengths.from_the_strongest(problem)
        walks = [[_whole_path(strengths, is_quick=is_quick, is_large=split.is_large)]]
    else:
        strengths = Strengths.from_the_usual(problem)
        decades = ceil(strengths.highest - strengths.lowest)
        coarse = [_Walk((1,) * decades, _CLEARLY_WORSE), _Walk((-1,) * decades, -_PLATEAU)]
        walks = [coarse, [_Walk((-_RIDGE_STEP,), 0), _Walk((_RIDGE_STEP,), 0)]]
    return _CoordinateSearch(
        FoldFits(strengths, on_step), lambda _: (_LineSearch(np.ones(1), x) for x in walks)
    )


def _whole_path(strengths: Strengths, *, is_quick: bool, is_large: bool) -> _Walk:
    problem, design, decades = strengths.problem, strengths.problem.design, -strengths.lowest
    is_direct = problem.loss.gram_at_hand is not None
    steps = round(decades / _RIDGE_STEP)
    if problem.spec.penalty.l1_ratio:
        steps = (_LASSO_POINTS if is_direct else _DESCENDED_LASSO_POINTS) - 1
    faint = _FAINT * problem.family.loss_scale(design.target_mean, design.target_variance)
    reach = log10(strengths.origin / faint)
    # Where every step is a pass over a large table, the path is coarser and ends once it is level.
    if is_large and not is_direct:
        return _Walk(
            (-2 * decades / (steps or 1),) * (steps // 2), -_LEAST_GAIN, _RIDGE_STEP, reach
        )
    return _Walk(
        (-decades / (steps or 1),) * steps, np.inf if is_quick else _WORSE, _PATIENCE, reach
    )


def _lines_by_group(problem: Problem, point: Floats) -> Iterator[_LineSearch]:
    """Moves all the texts, the other terms, each text, and last its words against its n-grams."""
    layout = problem.design.layout
    # A strong lasso keeps no term, so its loss is level until the first one enters.
    weakening = 1e-5 if problem.spec.penalty.l1_ratio else -_LEAST_GROUP_GAIN

    def line(direction: Floats, steps: Sequence[float]) -> _LineSearch:
        return _LineSearch(
            direction, [_Walk([-s for s in steps], weakening), _Walk(steps, -_LEAST_GROUP_GAIN)]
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


def _setting(point: Floats) -> LogStrengths:
    return tuple(point.tolist())


def _parabola_minimum(losses: Mapping[float, float], best: float) -> float:
    """Returns the lowest point of the parabola through the best point and its two neighbours."""
    places = sorted(losses)
    index = places.index(best)
    around = places[max(index - 1, 0) : index + 2]
    heights = [losses[at] for at in around]
    if len(around) < 3 or not np.isfinite(heights).all():
        return best
    curve, slope, _ = np.polyfit(around, heights, 2)
    return float(np.clip(-slope / (2 * curve), around[0], around[2])) if curve > 0 else best
