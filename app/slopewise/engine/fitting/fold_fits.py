"""Makes the fits that tuning compares, for each set of training folds at each setting.

No fit is made twice, and each starts from the nearest one on the same folds. A fit on any other
folds has seen their test rows, and some of what it knew of them would remain.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import dist

import numpy as np

from slopewise.engine.data.splits import Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.strengths import LogStrengths, Strengths
from slopewise.engine.fitting.text_subspace import Subspace, SubspaceFit, TextRows
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.loss import MeanLoss
from slopewise.engine.objective.objective import Objective
from slopewise.engine.solvers.auto import LossCache, rough_optimum

# The design's sample stands in for a table that is over twice its size, if it has this many rows
# for each weight, and that many of each class.
_ROWS_PER_WEIGHT, _ROWS_PER_CLASS = 10, 100


@dataclass
class _Path:
    """The fits on one set of folds, at each setting that has been tried."""

    loss: MeanLoss
    share: float
    """The share of the problem's rows that they are fitted to."""
    subspace: Subspace | None
    cache: LossCache = field(default_factory=LossCache)
    fits: dict[LogStrengths, Floats | SubspaceFit] = field(default_factory=dict)


class FoldFits:
    def __init__(self, strengths: Strengths, on_step: Callable[[], None]) -> None:
        """`on_step` is called at least once for each fit, and at each step of a long one."""
        self.strengths, self.problem, self._on_step = strengths, strengths.problem, on_step
        self.is_sampled = _sample_will_do(self.problem)
        self._rows = TextRows.of(self.problem)
        self._paths: dict[bytes, _Path] = {}
        self._test_losses: dict[tuple[bytes, bytes, LogStrengths], float] = {}
        self._mean_losses: dict[bytes, MeanLoss] = {}

    def loss(self, trials: Sequence[Trial], setting: LogStrengths) -> float:
        """Returns the mean loss on the trials' test rows, or infinity if there is none."""
        sizes = [float(self.problem.design.totals[trial.test].sum()) for trial in trials]
        total = sum(
            self._test_loss(t, setting) * size for t, size in zip(trials, sizes, strict=True)
        )
        return total / sum(sizes) if trials and np.isfinite(total) else np.inf

    def coef(self, folds: Mask, setting: LogStrengths) -> Floats:
        fit = self._fit(folds, setting)
        return fit.coef if isinstance(fit, SubspaceFit) else fit

    def penalty(self, folds: Mask, setting: LogStrengths) -> FittedPenalty:
        """Returns the penalty for a fit on every row of those folds."""
        design = self.problem.design
        return self.strengths.penalty(setting, design.counts[folds].sum() / design.rows)

    def has_full_fit(self, folds: Mask, setting: LogStrengths) -> bool:
        """Whether `coef` is a fit to all of those folds' rows, and the quickest way to get one."""
        path = self._paths.get(folds.tobytes())
        return self._rows is not None or bool(path and setting in path.fits and not self.is_sampled)

    def nearest(self, folds: Mask, setting: LogStrengths) -> Floats:
        """Returns the fit on those folds at the nearest setting, or else the constant."""
        path = self._paths.get(folds.tobytes())
        if path and path.fits:
            # Most often it is the latest, and a lasso's path has a hundred to look through.
            latest = next(reversed(path.fits))
            is_beyond = not self.strengths.is_prior and setting < latest
            near = latest if is_beyond else min(path.fits, key=lambda at: dist(at, setting))
            return self.coef(folds, near)
        return constant_fit(self.problem, folds)

    def _test_loss(self, trial: Trial, setting: LogStrengths) -> float:
        key = trial.train.tobytes(), trial.test.tobytes(), setting
        if key not in self._test_losses:
            fit = self._fit(trial.train, setting)
            self._test_losses[key] = (
                fit.data.loss(fit.scores, trial.test)
                if isinstance(fit, SubspaceFit)
                else self._loss_on(trial.test).value(self.problem.design.with_fallbacks(fit))
            )
        return self._test_losses[key]

    def _fit(self, folds: Mask, setting: LogStrengths) -> Floats | SubspaceFit:
        path = self._paths.get(folds.tobytes()) or self._begin(folds)
        if setting not in path.fits:
            penalty = self.problem.objective(self.strengths.penalty(setting, path.share)).penalty
            if path.subspace:
                path.fits[setting] = path.subspace.fit(penalty, self._on_step)
            else:
                objective, start = Objective(path.loss, penalty), self.nearest(folds, setting)
                path.fits[setting] = rough_optimum(objective, start, path.cache, self._on_step)
        return path.fits[setting]

    def _begin(self, folds: Mask) -> _Path:
        loss = self._loss_on(folds)
        share = loss.design.counts[folds].sum() / self.problem.design.rows
        start = constant_fit(self.problem, folds)
        subspace = Subspace(self._rows, folds, start) if self._rows else None
        return self._paths.setdefault(folds.tobytes(), _Path(loss, share, subspace))

    def _loss_on(self, folds: Mask) -> MeanLoss:
        if (key := folds.tobytes()) not in self._mean_losses:
            loss = self.problem.loss.within(folds)
            self._mean_losses[key] = loss.sampled if self.is_sampled else loss
        return self._mean_losses[key]


def constant_fit(problem: Problem, folds: Mask) -> Floats:
    """Returns weights for a fit on those folds to start from, which are zero but for the base."""
    design, family = problem.design, problem.family
    if not (problem.target.classes or family.starts_at_constant):
        return np.zeros((family.outputs, design.layout.width))
    totals = design.totals[folds].sum(axis=0)
    # A class that these folds lack would otherwise start at a score of minus infinity.
    return design.constant_fit(family, totals + totals.mean() / 100)


def fit_on(
    problem: Problem, folds: Mask, penalty: FittedPenalty, start: Floats | None = None
) -> Floats:
    """Returns the optimum on those folds' rows, as nearly as a score can tell."""
    objective = problem.objective(penalty)
    return rough_optimum(objective.within(folds), objective.start() if start is None else start)


def _sample_will_do(problem: Problem) -> bool:
    design, weights = problem.design, problem.family.outputs * problem.design.layout.width
    is_ridge = problem.loss.gram_at_hand is None and not problem.spec.penalty.l1_ratio
    share = design.sample.rows / design.rows
    rarest = design.counts.sum(axis=0).min() * share
    is_ample = design.sample.rows >= _ROWS_PER_WEIGHT * weights and rarest >= _ROWS_PER_CLASS
    return bool(is_ridge and is_ample and share < 0.5 and not design.layout.penalised_apart)
