"""Backtests a dated table's candidate terms: fits each at several origins, and tests on later rows.

Every candidate is a ridge regression on one design, and they differ only in the penalty P:

    θ = (XᵀWX + P)⁻¹XᵀWr

So each origin's Gram matrix XᵀWX serves them all. r is the residual of the constant fit, −∂ℓ/∂z
(outputs × rows). For least squares that is the centred target, and under another link θ is in
proportion to the first Newton step.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.families.constant import class_totals, constant_on, intercept_only
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.objective.hessian import Cholesky, among
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.objective.penalty import PenaltyShape, difference_matrix
from slopewise.engine.objective.scaling import fit_scaler
from slopewise.engine.steps import Season, Step
from slopewise.engine.terms.expressions import SECONDS_PER_DAY, Bins, Calendar
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.layout import Layout, placed

# Origins lie at these quantiles of time, and each tests the next `_AHEAD` of the rows.
_ORIGINS, _AHEAD = np.arange(0.35, 0.96, 0.075), 0.2
# A test row weighs 1 / (`_NEAR` + how far ahead it is, as a share of the whole span). The rows just
# ahead say most about which terms are real, and least about luck.
_NEAR = 0.02
# The date's own terms are fitted beside at most this many of the others.
_OTHER_TERMS = 120


class TimeTerms(NamedTuple):
    """One candidate: its ridge, its trend, and the smoothing of each table of the date.

    Smoothing is in units of a cell's own rows, and None leaves a term out.
    """

    ridge: float = 1e-3
    trend: float | None = None
    """The share of the horizon for which a straight line runs on."""
    local_level: float | None = None
    season: float | None = None
    day: float | None = None
    monthday: float | None = None


class BacktestTrial(NamedTuple):
    """The rows on either side of one origin."""

    train: Mask
    test: Codes
    end: float
    """The last moment that trains."""


def backtest_trials(moments: Floats) -> list[BacktestTrial]:
    """Returns a trial for each origin, oldest first. They are many, as each is noisy and cheap."""
    starts, stops = (
        np.quantile(moments, (_ORIGINS + x).clip(max=1), method="lower") for x in (0, _AHEAD)
    )
    return [
        BacktestTrial(
            train, np.flatnonzero((moments >= start) & (moments <= stop)), moments[train].max()
        )
        for start, stop in zip(starts, stops, strict=True)
        if (train := moments < start).any()
    ]


class Backtest:
    """Fits candidates on a sample. `offered` has the step for each field of `TimeTerms`."""

    def __init__(
        self,
        recipe: Recipe,
        offered: Mapping[str, Step],
        sample: Batch,
        trials: Sequence[BacktestTrial],
    ) -> None:
        self.sample, self.trials, self.horizon = sample, trials, recipe.split.horizon
        self.column = str(recipe.job.plan.roles.order_by)
        self.moments = sample.frame.values[self.column]

        layout = _narrow(learn_terms(recipe.adding(list(offered.values())))[1], self.column)
        self.groups = {
            part: group
            for group in layout.groups
            if (part := _part_of(group, self.column, offered))
        }
        matrix, self._free = encode(layout, sample.frame), layout.free
        self._residuals, self.curvature = _at_the_constant(recipe, sample, matrix)
        self._matrix = replace(matrix, offsets=None)

        row_weights, span = sample.row_weights_or_ones, np.ptp(self.moments)
        [mean], [square] = self._matrix.sums_and_squares((row_weights / row_weights.sum())[None])
        self._ridge = PenaltyShape.of(layout, fit_scaler(layout, mean, square, "standard").scale)
        self._sums = list(self._running_sums())
        self._tests = [(trial.test, self._matrix.take(trial.test)) for trial in trials]
        self._test_weights = [
            row_weights[trial.test] / (_NEAR + np.abs(self.moments[trial.test] - trial.end) / span)
            for trial in trials
        ]
        # A perfect fit would otherwise have a loss of log 0.
        self._floor = 1e-12 * float(np.square(self._residuals).sum())
        self._fits: dict[TimeTerms, list[Floats]] = {}
        self.losses = cache(lambda terms: self.losses_from(self._errors(terms, self._tests)))

    def errors(self, terms: TimeTerms) -> list[Floats]:
        """Returns each trial's r − Xθ on every row: outputs × rows."""
        every = np.arange(self.sample.rows), self._matrix
        return self._errors(terms, [every] * len(self.trials))

    def losses_from(self, errors: Sequence[Floats]) -> Floats:
        """Returns the log of each trial's weighted squared error, so that no trial dominates.

        Each of `errors` is outputs × that trial's test rows.
        """
        pairs = zip(errors, self._test_weights, strict=True)
        return np.log([np.square(e).sum(axis=0) @ weights + self._floor for e, weights in pairs])

    def _errors(self, terms: TimeTerms, parts: Sequence[tuple[Codes, Matrix]]) -> list[Floats]:
        """Returns each trial's errors on some rows, which are given with their part of X."""
        errors = []
        for coef, trial, (rows, matrix) in zip(
            self._solved(terms), self.trials, parts, strict=True
        ):
            scores = matrix.scores(coef)
            if terms.trend is not None:
                # The line runs on for its share of the horizon, and is level after that.
                beyond = (self.moments[rows] - trial.end - terms.trend * self.horizon).clip(min=0)
                scores -= coef[:, self.groups["trend"].positions] * beyond / SECONDS_PER_DAY
            errors.append(self._residuals[:, rows] - scores)
        return errors

    def _running_sums(self) -> Iterator[tuple[Floats, Floats]]:
        """Yields XᵀWX (terms × terms) and XᵀWr (outputs × terms) by trial, each divided by Σw."""
        gram, sums, counted = np.zeros(1), np.zeros(1), np.zeros(self.sample.rows, np.bool_)
        for trial in self.trials:
            rows, counted = np.flatnonzero(trial.train & ~counted), trial.train
            added, row_weights = self._matrix.take(rows), self.sample.row_weights_or_ones[rows]
            gram = gram + added.gram(row_weights)
            sums = sums + added.sums(self._residuals[:, rows] * row_weights)
            yield gram / gram[0, 0], sums / gram[0, 0]

    def _solved(self, terms: TimeTerms) -> list[Floats]:
        """Returns each trial's θ: outputs × terms. How far a trend runs on does not change it."""
        terms = terms._replace(trend=None if terms.trend is None else 0)
        if terms not in self._fits:
            free, smoothed = self._free.copy(), []
            for part, group in self.groups.items():
                if (smoothing := getattr(terms, part)) is None:
                    free[group.positions] = False
                elif group.keys:
                    smoothed.append(
                        (group.neighbours() + group.start, smoothing / len(group.cells))
                    )
            shape = replace(self._ridge, differences=difference_matrix(smoothed, self._ridge.scale))
            penalty = among(shape.at(terms.ridge, 0).dense_hessian(), free)
            self._fits[terms] = [np.zeros_like(sums) for _, sums in self._sums]
            for coef, (gram, sums) in zip(self._fits[terms], self._sums, strict=True):
                factor = Cholesky(among(gram, free) + penalty)
                coef[:, free] = factor.solve(sums[:, free].T).T
        return self._fits[terms]


def _narrow(layout: Layout, name: str) -> Layout:
    """Keeps the date's own terms, and as many of the narrowest other groups as fit."""
    others = sorted((g for g in layout.groups if g.columns != (name,)), key=lambda g: len(g.cells))
    count = np.searchsorted(
        np.cumsum([len(group.cells) for group in others]), _OTHER_TERMS, "right"
    )
    own = [group for group in layout.groups if group.columns == (name,)]
    return replace(layout, groups=placed([*own, *others[:count]]), intercept=True)


def _part_of(group: TrainingGroup, name: str, offered: Mapping[str, Step]) -> str | None:
    """Returns the field of `TimeTerms` that governs a group, if any does."""
    if group.columns != (name,):
        return None
    if not group.keys:
        return "trend"
    key = group.keys[0]
    if isinstance(key, Calendar):
        seasons = {step.part: part for part, step in offered.items() if isinstance(step, Season)}
        return cast("dict[str, str]", seasons).get(key.part)
    return "local_level" if isinstance(key, Bins) and key.edges else None


def _at_the_constant(recipe: Recipe, sample: Batch, matrix: Matrix) -> tuple[Floats, float]:
    """Returns r = −∂ℓ/∂z (outputs × rows) and the mean of ∂²ℓ/∂z², at the constant fit."""
    family, totals = recipe.family_on(sample), class_totals(sample, len(recipe.job.target.classes))
    baseline = constant_on(family, sample, totals, matrix.offsets)
    if isinstance(family, Quantile):
        # Its gradient has only a sign, in which a steady trend looks like one step.
        return (sample.targets - baseline)[None], family.curvature_scale(float(baseline[0]))
    scores = matrix.scores(intercept_only(family, baseline, matrix.width))
    curvature = float(family.curvature(scores, sample.targets).mean())
    return -family.loss(scores, sample.targets)[1], curvature
