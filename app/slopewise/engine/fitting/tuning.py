"""Chooses the penalty's strength: fit along a path from strong to weak, and keep the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import log10
from typing import cast

import numpy as np

from slopewise.engine.data.splits import Split, Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.metrics import finite
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Report
from slopewise.engine.objective.design import Design
from slopewise.engine.objective.hessian import DenseHessian
from slopewise.engine.objective.loss import MeanLoss
from slopewise.engine.objective.objective import Objective
from slopewise.engine.solvers.auto import CurvatureCache, preconditioned_descent, settle

# Fits that only serve to be compared need not be polished.
_TOLERANCE = 3e-4
# The measure adds up over terms, and here it leaves a loss within about 0.3% of the optimum's.
_TEXT_TOLERANCE = 8e-3
_STEPS = 300
_AS_GOOD = 2e-5
# An iterative path ends this many powers of ten beyond its best point.
_PATIENCE_DECADES = 1.9
# It never ends above this many units of strength, where a standardised term is still held back.
_FAINT = 0.01
_LASSO_POINTS = 100
_ROWS_PER_WEIGHT, _ROWS_PER_CLASS = 10, 100
# Beyond this many terms, a direct solve costs enough that its path ends early too.
_QUICK_WIDTH = 200
_ROWS_TO_SHOW_A_TRIAL = 20_000


@dataclass(frozen=True)
class Candidate:
    penalty: FittedPenalty
    loss: float | None
    coef: Floats


@dataclass(frozen=True)
class Choice:
    """The penalty that a scoring trial's own training rows chose."""

    penalty: FittedPenalty
    coef: Floats | None = None
    """A fit at that penalty which never saw the trial's test rows."""
    is_fitted: bool = False
    """Whether that fit had all of the trial's training rows."""


@dataclass(frozen=True)
class Tuned:
    penalty: FittedPenalty
    choices: Mapping[Trial, Choice]
    """By scoring trial."""
    path: Sequence[Candidate] = ()
    """Empty if the spec fixed the strength."""


@dataclass
class _Chooser:
    """Follows the path's losses on some trials, and remembers the best point so far."""

    trials: Sequence[Trial]
    rows: bytes
    """The training folds that it chooses for."""
    losses: list[float] = field(default_factory=list)
    best: int = 0
    choice: Choice | None = None

    def see(
        self, penalty: FittedPenalty, loss: float, fits: Mapping[bytes, Floats], *, is_whole: bool
    ) -> None:
        """A weaker penalty must be better beyond rounding. With no loss to go by, it wins."""
        self.losses.append(loss)
        lowest = self.losses[self.best]
        if (
            self.choice
            and np.isfinite(lowest)
            and not loss < lowest * (1 - _AS_GOOD) - 1e-14 * self.losses[0]
        ):
            return
        start = fits[self.trials[0].train.tobytes()] if self.trials else None
        self.best = len(self.losses) - 1
        self.choice = Choice(penalty, fits.get(self.rows, start), is_whole and self.rows in fits)

    def is_well_past_the_best(self, strength: float) -> bool:
        assert self.choice is not None
        decades = log10(self.choice.penalty.strength / strength)
        return decades > _PATIENCE_DECADES and self.losses[-1] > 1.001 * self.losses[self.best]

    def has_levelled_off(self) -> bool:
        """Whether the last strength gained nothing, once some strength has gained something."""
        first, *rest = self.losses
        return len(rest) > 1 and rest[-2] < 0.999 * first and rest[-1] > rest[-2] * (1 - _AS_GOOD)


def tune(problem: Problem, split: Split, progress: Report) -> Tuned:
    """One path serves the model and, each by its own inner trials, every scoring trial."""
    asked, design = problem.spec.penalty, problem.design
    scoring = design.usable(split.scoring)
    if asked.strength != "auto":
        fixed = FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio)
        return Tuned(fixed, {trial: Choice(fixed) for trial in scoring})
    everything = np.ones(design.folds + 1, np.bool_)
    choosers = [_Chooser(informative(design, split.tuning), everything.tobytes())]
    choosers += [_Chooser(informative(design, t.inner), t.train.tobytes()) for t in scoring]
    path = _trace_path(problem, choosers, split.is_large, progress)
    own, *choices = (cast("Choice", chooser.choice) for chooser in choosers)
    return Tuned(own.penalty, dict(zip(scoring, choices, strict=True)), path)


def informative(design: Design, trials: Sequence[Trial]) -> list[Trial]:
    """From one row, a trial learns a constant whatever the strength."""
    return [trial for trial in design.usable(trials) if design.counts[trial.train].sum() > 1]


def _trace_path(
    problem: Problem,
    choosers: Sequence[_Chooser],
    is_large: bool,
    progress: Report,
) -> list[Candidate]:
    """Each strength's fits start from the last one's."""
    design, loss = problem.design, problem.loss
    # Where every step is a pass over a large table, the path is coarser and ends sooner.
    iterative = loss.gram_at_hand is None
    share = _sampled_share(problem)
    costly = iterative and (is_large or share < 1)
    stops_early = iterative or design.layout.width > _QUICK_WIDTH
    penalties = _penalties(problem)[:: 2 if costly else 1]
    # A lightly penalised term comes in first, and its harm says nothing of the terms to follow.
    all_in = _FAINT * problem.family.loss_scale(design.target_mean, design.target_variance)

    def rows_of(folds: Mask) -> MeanLoss:
        return loss.within(folds).sampled if share < 1 else loss.within(folds)

    trials = list(dict.fromkeys(trial for chooser in choosers for trial in chooser.trials))
    subjects = {trial.train.tobytes(): rows_of(trial.train) for trial in trials}
    # The weights shown are for all the rows or, where passes are slow, for the first trial's.
    if not (trials and iterative and design.rows > _ROWS_TO_SHOW_A_TRIAL):
        subjects = {choosers[0].rows: loss} | subjects
    tests = {trial: rows_of(trial.test) for trial in trials}
    sizes = {trial: design.totals[trial.test].sum() for trial in trials}
    path: list[Candidate] = []
    # A ridge stands for a prior, whose strength in a mean loss is inverse to the number of rows.
    restated = [p.model_copy(update={"strength": p.strength / share}) for p in penalties]
    for penalty, coefs in zip(
        penalties, fit_along(problem, [*subjects.values()], restated), strict=True
    ):
        fits = dict(zip(subjects, coefs, strict=True))
        losses = {t: tests[t].value(design.with_fallbacks(fits[t.train.tobytes()])) for t in trials}
        for chooser in choosers:
            total = sum(sizes[trial] for trial in chooser.trials)
            summed = sum(losses[trial] * sizes[trial] for trial in chooser.trials)
            chooser.see(penalty, summed / total if total else np.inf, fits, is_whole=share == 1)
        path.append(Candidate(penalty, finite(choosers[0].losses[-1]), coefs[0]))
        progress(len(path) / len(penalties))
        may_stop = stops_early and penalty.strength <= all_in
        if may_stop and all(
            chooser.is_well_past_the_best(penalty.strength)
            or (costly and chooser.has_levelled_off())
            for chooser in choosers
        ):
            break
    return path


def _sampled_share(problem: Problem) -> float:
    """Of the rows, those that choose the strength: all, unless the sample can do as well."""
    design, weights = problem.design, problem.family.outputs * problem.design.layout.width
    is_ridge = problem.loss.gram_at_hand is None and not problem.spec.penalty.l1_ratio
    rarest = design.counts.sum(axis=0).min() * design.sample.rows / design.rows
    is_ample = design.sample.rows >= _ROWS_PER_WEIGHT * weights and rarest >= _ROWS_PER_CLASS
    share = design.sample.rows / design.rows
    return share if is_ridge and is_ample and share < 0.5 else 1


def fit_along(
    problem: Problem,
    subjects: Sequence[MeanLoss],
    penalties: Sequence[FittedPenalty],
    starts: Sequence[Floats] = (),
) -> Iterator[list[Floats]]:
    """At each penalty in turn, the optimum for each set of rows."""
    start = problem.objective(penalties[0]).start()
    fits = list(starts) or [start] * len(subjects)
    caches = [CurvatureCache() for _ in subjects]
    for penalty in penalties:
        shaped = problem.objective(penalty).penalty
        fits = list(map(_optimum, [Objective(data, shaped) for data in subjects], fits, caches))
        yield fits


def fit_all(
    problem: Problem,
    subjects: Sequence[MeanLoss],
    penalty: FittedPenalty,
    starts: Sequence[Floats] = (),
) -> list[Floats]:
    return next(fit_along(problem, subjects, [penalty], starts))


def _optimum(objective: Objective, start: Floats, cache: CurvatureCache) -> Floats:
    if objective.has_direct_solve:
        gradient = objective.loss.gradient(start) + objective.penalty.gradient(start)
        hessian = cast("DenseHessian", cache.recall(objective, start))
        return objective.penalty.newton_target(hessian, gradient, start)
    point = objective.at(start)
    tolerance = _TEXT_TOLERANCE if objective.layout.texts else _TOLERANCE
    return settle(preconditioned_descent(objective, point, cache), point, tolerance, _STEPS).coef


def _penalties(problem: Problem) -> list[FittedPenalty]:
    """Strongest first. An elastic net is mixed on the standardised target, then restated."""
    ratio, shape, design = problem.spec.penalty.l1_ratio, problem.shape, problem.design
    penalised = shape.factors > 0
    if not penalised.any():
        return [FittedPenalty(strength=1e-8, l1_ratio=ratio)]
    unit = problem.family.score_scale(design.target_variance)
    variances = design.moments.variance / shape.scale**2
    spreads = variances[penalised].clip(min=1e-300) / shape.factors[penalised]
    numeric = spreads[: penalised[: 1 + len(design.layout.numeric)].sum()]
    highest = round(log10(1e2 * problem.family.curvature_scale(design.target_mean) * spreads.max()))
    least = 1e-8 * problem.family.loss_scale(design.target_mean, design.target_variance)
    lowest = round(log10(least * min(numeric.min(initial=np.inf), spreads.max())))
    top, bottom, points = 10.0**highest, 10.0**lowest, min(2 * (highest - lowest) + 1, 60)
    if ratio > 0:
        top = _strength_that_zeroes_all(problem) / (unit * max(ratio, 1e-3)) or top
        bottom = (
            top * 1e-6 * max(ratio, 1e-3) * min(numeric.min(initial=1) / spreads.max(), 1) ** 0.5
        )
        points = _LASSO_POINTS if problem.loss.gram_at_hand is not None else _LASSO_POINTS // 4
    mix = ratio * unit + 1 - ratio
    return [
        FittedPenalty(strength=strength * mix, l1_ratio=min(ratio * unit / mix, 1))
        for strength in np.geomspace(top, max(bottom, top * 1e-30), points)
    ]


def _strength_that_zeroes_all(problem: Problem) -> float:
    """The largest gradient of a penalised weight, when only the intercept is fitted."""
    design, shape, family = problem.design, problem.shape, problem.family
    coef = np.zeros((family.outputs, design.layout.width))
    if design.layout.intercept:
        totals = problem.loss.by_rows.weighting.by_class(design)
        coef[:, 0] = family.constant(design.baseline(family, totals))
    gradient = np.abs(problem.loss.value_and_gradient(coef)[1]).max(axis=0)
    penalised = shape.factors > 0
    return float((gradient[penalised] / (shape.scale * shape.factors)[penalised]).max())
