"""Chooses the trend, level and seasons of a dated table by how well they forecast.

A level is a step function of time: bins of the date, each smoothed toward its neighbours. An origin
is a moment that divides the rows to fit from the later rows to test.

Each candidate is ridge regression with other penalties on one design, θ = (XᵀWX + P)⁻¹XᵀWz, so an
origin's Gram matrix serves them all. z is the loss's slope at the constant fit, negated (outputs ×
rows): for least squares and quantiles the centred target, and otherwise the first Newton step.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Codes, Column, Floats, Mask
from slopewise.engine.families.constant import class_totals, constant_on, intercept_only
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Proposer, Recipe, each
from slopewise.engine.objective.hessian import Cholesky, among
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.objective.penalty import PenaltyShape, difference_matrix
from slopewise.engine.objective.scaling import fit_scaler
from slopewise.engine.steps import Bin, Cross, Season, Step, Trend, operands
from slopewise.engine.terms.expressions import SECONDS_PER_DAY, Bins, Calendar
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.layout import Layout, placed

_ROWS, _VALUES = 40_000, 2_000_000
_OTHER_TERMS = 120
# A season is judged only on test rows that reach this many years past the first row.
_CYCLES = 1.05
_FEWEST_MONTHS = 4
_YEAR = 365.25 * SECONDS_PER_DAY
# A level holds for a twentieth of the rows, and never for so short a time as to recall single days.
_LEVELS, _MOMENTS_PER_LEVEL, _LEAST_LEVEL_SHARE = 20, 3, 0.02
# A series has fewer rows, so its levels are long in the past and short near the end.
_SERIES_QUANTILES = (0.2, 0.4, 0.55, 0.7, 0.8, 0.88, 0.94)
_MOST_SERIES, _SERIES_TRIED, _ROWS_PER_SERIES = 5_000, 4, 16
# A category is a set of series only if this share of its values × levels have rows.
_FILLED = 0.7
# A change must save this share of the loss, and a new term this many standard errors more.
_WORTH, _STANDARD_ERRORS = 0.003, 1.0
# Origins lie at these quantiles of time, and each tests the next `_AHEAD` of the rows. A test row
# weighs 1 / (`_NEAR` + how far ahead it is, as a share of the whole span).
_ORIGINS, _AHEAD, _NEAR = np.arange(0.35, 0.96, 0.075), 0.2, 0.02
# The level is restrained by its smoothing. A ridge would pull the last one back to the mean.
_LEVEL_RIDGE = 1e-3


class _Settings(NamedTuple):
    """One candidate: its ridge, its trend, and the smoothing of each table of the date.

    Smoothing is in units of a cell's own rows, and None leaves a term out.
    """

    ridge: float = 1e-3
    trend: float | None = None
    """The share of the horizon for which a straight line runs on."""
    level: float | None = None
    season: float | None = None
    day: float | None = None
    monthday: float | None = None


_OPTIONS: dict[str, tuple[Any, ...]] = {
    "level": (None, 30, 3, 0.3, 0.03),
    "trend": (None, 0, 0.5, 1),
    "season": (300, 30, 3, 0.3),
    "day": (None, 3, 0.3, 0.03),
    "monthday": (None, 3, 0.3, 0.01),
    "ridge": (1e-1, 1e-2, 1e-3, 1e-5),
}
_SERIES_SMOOTHING = (3, 0.3, 0.03)


def _plans_ahead(recipe: Recipe) -> bool:
    """Whether the job is dated, and leaves both the strength and the date's steps open."""
    spec, roles = recipe.job.spec, recipe.job.plan.roles
    dated = any(c.name == roles.order_by and c.type == "datetime" for c in roles.features)
    own = any(roles.order_by in operands(step) for step in spec.features.steps)
    return recipe.split.is_forward and dated and spec.penalty.strength == "auto" and not own


def _with_time_steps(recipe: Recipe) -> Recipe:
    job, roles = recipe.job, recipe.job.plan.roles
    name, wanted = str(roles.order_by), min(_ROWS, max(_VALUES // job.plan.row_size, 2_000))
    sample = recipe.rows.sample([column.name for column in roles.inputs], wanted)
    sample = sample.take(~np.isnan(recipe.split.assigner.moments(sample.frame)))
    masks = _origins(sample.frame.values[name])
    if not masks or not np.ptp(sample.targets):
        return recipe.adding([Trend(column=name)])
    offered = _offered(name, sample.frame.values[name])
    contest = _Contest(recipe.adding(list(offered.values())), offered, sample, masks)
    chosen = contest.best()
    steps = [*contest.steps(chosen)]
    return recipe.adding([*steps, *_series_steps(contest, chosen, roles.features)])


def _origins(moments: Floats) -> list[tuple[Mask, Mask]]:
    """Returns each origin's training and test rows. Fits are noisy and cheap, so there are many."""
    starts, ends = (
        np.quantile(moments, (_ORIGINS + x).clip(max=1), method="lower") for x in (0, _AHEAD)
    )
    pairs = (
        (moments < a, (moments >= a) & (moments <= b)) for a, b in zip(starts, ends, strict=True)
    )
    return [(train, test) for train, test in pairs if train.any()]


def _offered(name: str, moments: Floats) -> dict[str, Step]:
    """Returns a step for every term that the span and spacing of the dates allow."""
    distinct = np.unique(moments)
    years, gap = np.ptp(distinct) / _YEAR, np.median(np.diff(distinct)) / SECONDS_PER_DAY
    offered: dict[str, Step] = {"trend": Trend(column=name)}
    if edges := _edges(moments, np.arange(1, _LEVELS) / _LEVELS):
        offered["level"] = Bin(
            column=name, strategy="edges", edges=edges, keep=True, penalty_factor=_LEVEL_RIDGE
        )
    if years > 1 and gap < 100:
        offered["season"] = Season(column=name, part="week" if gap < 8 else "month")
    if years > 3 and gap < 2:
        offered["day"] = Season(column=name, part="day")
    if 12 * years > _FEWEST_MONTHS and gap < 2:
        offered["monthday"] = Season(column=name, part="monthday", penalty_factor=_LEVEL_RIDGE)
    return offered


def _edges(moments: Floats, quantiles: Sequence[float] | Floats) -> tuple[float, ...]:
    """Returns the levels' edges, chosen from the end back, at midnight if levels last for days."""
    distinct, edges = np.unique(moments), [float(moments.max())]
    shortest = _LEAST_LEVEL_SHARE * np.ptp(distinct)
    for edge in np.quantile(moments, quantiles, method="lower")[::-1].tolist():
        edge -= edge % SECONDS_PER_DAY if shortest > SECONDS_PER_DAY else 0
        before, until = distinct.searchsorted([edge, edges[-1]])
        if min(before, until - before) >= _MOMENTS_PER_LEVEL and edges[-1] - edge >= shortest:
            edges.append(edge)
    return tuple(edges[:0:-1])


class _Contest:
    """Fits candidate settings at each origin, and compares their errors on the later rows."""

    def __init__(
        self,
        recipe: Recipe,
        offered: Mapping[str, Step],
        sample: Batch,
        masks: Sequence[tuple[Mask, Mask]],
    ) -> None:
        job, self._offered, self.masks, self.frame = recipe.job, offered, masks, sample.frame
        self.name = str(job.plan.roles.order_by)
        self.moments, self._horizon = sample.frame.values[self.name], recipe.split.horizon
        self.row_weights = sample.row_weights_or_ones
        layout = _narrow(learn_terms(recipe)[1], self.name)
        self._groups = {part: g for g in layout.groups if (part := _part_of(g, self.name, offered))}
        matrix, self._free = encode(layout, sample.frame), layout.free
        self.slopes, self.curvature = _at_the_constant(recipe, sample, matrix)
        self._matrix = replace(matrix, offsets=None)
        shares = self.row_weights / self.row_weights.sum()
        [mean], [square] = self._matrix.sums_and_squares(shares[None])
        self._ridge = PenaltyShape.of(layout, fit_scaler(layout, mean, square, "standard").scale)
        self._sums = list(self._running_sums())
        self._ends = [self.moments[train].max() for train, _ in masks]
        self.tested = [np.flatnonzero(test) for _, test in masks]
        self._tests = [(rows, self._matrix.take(rows)) for rows in self.tested]
        # The rows just ahead say most about which terms are real, and least about luck.
        self._test_weights = [
            self.row_weights[rows]
            / (_NEAR + np.abs(self.moments[rows] - end) / np.ptp(self.moments))
            for rows, end in zip(self.tested, self._ends, strict=True)
        ]
        self._floor = 1e-12 * float(np.square(self.slopes).sum())
        self.losses_of = cache(lambda settings: self.losses(self._errors(settings, self._tests)))
        self._fits: dict[_Settings, list[Floats]] = {}

    def best(self) -> _Settings:
        """Days of the month are judged last, against all else that the date explains."""
        return self._descend(self._best_over_the_year(), ("monthday",), slice(None))

    def _best_over_the_year(self) -> _Settings:
        """A season is judged only from origins whose test rows see the year come round again."""
        # A level and a trend explain much the same, so each gets its turn to go first.
        orders = ("level", "trend", "ridge"), ("trend", "level", "ridge")
        found = (self._descend(_Settings(), order, slice(None)) for order in orders)
        seasonless = min(found, key=lambda settings: self.losses_of(settings).mean())
        reach = np.array([self.moments[test].max() for _, test in self.masks]) - self.moments.min()
        if "season" not in self._groups or not (again := reach > _CYCLES * _YEAR).any():
            return seasonless
        seasonal = self._descend(_Settings(season=30), ("level", "trend", "season", "ridge"), again)
        # Days of the year are many, so they are tried once, at the end.
        seasonal = self._descend(seasonal, ("day",), again)
        gains = self.losses_of(seasonless) - self.losses_of(seasonal)
        return seasonal if _sure_gain(gains[again], True) > _WORTH else seasonless

    def _descend(self, best: _Settings, parts: Collection[str], origins: Mask | slice) -> _Settings:
        """Runs two rounds of coordinate descent, keeping each change that clearly pays."""
        for part in 2 * [part for part in parts if part == "ridge" or part in self._groups]:
            is_new, losses = getattr(best, part) is None, self.losses_of(best)
            rivals = (best._replace(**{part: option}) for option in _OPTIONS[part])
            gains = {r: _sure_gain((losses - self.losses_of(r))[origins], is_new) for r in rivals}
            rival = max(gains, key=gains.__getitem__)
            best = rival if gains[rival] > _WORTH else best
        return best

    def errors(self, settings: _Settings) -> list[Floats]:
        """Returns each origin's errors on every row."""
        every = np.arange(self.frame.rows), self._matrix
        return self._errors(settings, [every] * len(self.masks))

    def _errors(self, settings: _Settings, parts: Sequence[tuple[Codes, Matrix]]) -> list[Floats]:
        """Returns each origin's errors on some rows, which are given with their terms."""
        errors = []
        for coef, end, (rows, matrix) in zip(
            self._solved(settings), self._ends, parts, strict=True
        ):
            scores = matrix.scores(coef)
            if settings.trend is not None:
                beyond = (self.moments[rows] - end - settings.trend * self._horizon).clip(min=0)
                scores -= coef[:, self._groups["trend"].positions] * beyond / SECONDS_PER_DAY
            errors.append(self.slopes[:, rows] - scores)
        return errors

    def losses(self, errors: Sequence[Floats]) -> Floats:
        """Returns the log of each origin's weighted squared error, so that no origin dominates.

        Each of `errors` is outputs × that origin's test rows.
        """
        pairs = zip(errors, self._test_weights, strict=True)
        return np.log([np.square(e).sum(axis=0) @ weights + self._floor for e, weights in pairs])

    def steps(self, settings: _Settings) -> Iterator[Step]:
        days = (settings.trend or 0) * self._horizon / SECONDS_PER_DAY
        yield Trend(column=self.name, line=settings.trend is not None, days=_short(days))
        for part in ("level", "season", "day", "monthday"):
            if (smoothing := getattr(settings, part)) is not None:
                smoothing *= self.curvature / len(self._groups[part].cells)
                yield self._offered[part].model_copy(update={"smoothing": _short(smoothing)})

    def _running_sums(self) -> Iterator[tuple[Floats, Floats]]:
        """Yields XᵀWX (terms × terms) and XᵀWz (outputs × terms) by origin, each divided by Σw."""
        gram, sums, counted = np.zeros(1), np.zeros(1), np.zeros(self.frame.rows, np.bool_)
        for train, _ in self.masks:
            rows, counted = np.flatnonzero(train & ~counted), train
            added, row_weights = self._matrix.take(rows), self.row_weights[rows]
            gram = gram + added.gram(row_weights)
            sums = sums + added.sums(self.slopes[:, rows] * row_weights)
            yield gram / gram[0, 0], sums / gram[0, 0]

    def _solved(self, settings: _Settings) -> list[Floats]:
        """Returns each origin's θ: outputs × terms. How far a trend runs on does not change it."""
        settings = settings._replace(trend=None if settings.trend is None else 0)
        if settings not in self._fits:
            free, smoothed = self._free.copy(), []
            for part, group in self._groups.items():
                if (smoothing := getattr(settings, part)) is None:
                    free[group.positions] = False
                elif group.keys:
                    smoothed.append(
                        (group.neighbours() + group.start, smoothing / len(group.cells))
                    )
            shape = replace(self._ridge, differences=difference_matrix(smoothed, self._ridge.scale))
            penalty = among(shape.at(settings.ridge, 0).dense_hessian(), free)
            self._fits[settings] = [np.zeros_like(sums) for _, sums in self._sums]
            for coef, (gram, sums) in zip(self._fits[settings], self._sums, strict=True):
                factor = Cholesky(among(gram, free) + penalty)
                coef[:, free] = factor.solve(sums[:, free].T).T
        return self._fits[settings]


def _narrow(layout: Layout, name: str) -> Layout:
    """Keeps the date's own terms, and as many of the narrowest other groups as fit."""
    others = sorted((g for g in layout.groups if g.columns != (name,)), key=lambda g: len(g.cells))
    count = np.searchsorted(
        np.cumsum([len(group.cells) for group in others]), _OTHER_TERMS, "right"
    )
    own = [group for group in layout.groups if group.columns == (name,)]
    return replace(layout, groups=placed([*own, *others[:count]]), intercept=True)


def _part_of(group: TrainingGroup, name: str, offered: Mapping[str, Step]) -> str | None:
    if group.columns != (name,):
        return None
    if not group.keys:
        return "trend"
    key = group.keys[0]
    if isinstance(key, Calendar):
        seasons = {step.part: part for part, step in offered.items() if isinstance(step, Season)}
        return cast("dict[str, str]", seasons).get(key.part)
    return "level" if isinstance(key, Bins) and key.edges else None


def _at_the_constant(recipe: Recipe, sample: Batch, matrix: Matrix) -> tuple[Floats, float]:
    """Returns −∂ℓ/∂z by output and row, and the mean curvature."""
    family, totals = recipe.family_on(sample), class_totals(sample, len(recipe.job.target.classes))
    baseline = constant_on(family, sample, totals, matrix.offsets)
    if isinstance(family, Quantile):
        # Its slope has only a sign, in which a steady trend looks like one step.
        return (sample.targets - baseline)[None], family.curvature_scale(float(baseline[0]))
    scores = matrix.scores(intercept_only(family, baseline, matrix.width))
    return -family.loss(scores, sample.targets)[1], float(
        family.curvature(scores, sample.targets).mean()
    )


def _series_steps(contest: _Contest, chosen: _Settings, features: Sequence[Column]) -> list[Step]:
    """Proposes a level over time for each value of one category, if its values drift apart."""
    most = min(_MOST_SERIES, contest.frame.rows // _ROWS_PER_SERIES)
    series = [column for column in features if column.is_discrete and 1 < column.distinct <= most]
    edges, errors = _edges(contest.moments, _SERIES_QUANTILES), contest.errors(chosen)
    gains: dict[tuple[str, int, float], float] = {}
    for column in (
        sorted(series, key=lambda column: -column.distinct)[:_SERIES_TRIED] if edges else ()
    ):
        codes = contest.frame.values[column.name] + 1
        cells = codes * (len(edges) + 1) + np.searchsorted(edges, contest.moments, "right")
        if len(np.unique(cells)) < _FILLED * len(np.unique(codes)) * (len(edges) + 1):
            continue
        loss = partial(_loss_with_series, contest, errors, codes)
        steady = min(loss(1e6), contest.losses_of(chosen), key=np.mean)
        gains |= {
            (column.name, column.distinct, s): _sure_gain(steady - loss(s), True)
            for s in _SERIES_SMOOTHING
        }
    if max(gains.values(), default=0) < 10 * _WORTH:
        return []
    name, levels, smoothing = max(gains, key=gains.__getitem__)
    smoothing *= contest.curvature / levels / (len(edges) + 1)
    return [
        Cross(
            columns=(name, contest.name), edges={contest.name: edges}, smoothing=_short(smoothing)
        )
    ]


def _loss_with_series(
    contest: _Contest, errors: Sequence[Floats], codes: Codes, smoothing: float
) -> Floats:
    """Returns each origin's loss once every series has a smoothed level of its own.

    A series' levels are (diag(n) + sDᵀD)⁻¹ Σe, where n and Σe are its rows and errors by level, s
    is the smoothing, and D takes the differences of neighbouring levels.
    """
    left, series = [], int(codes.max()) + 1
    for error, (train, _), rows in zip(errors, contest.masks, contest.tested, strict=True):
        edges = _edges(contest.moments[train], _SERIES_QUANTILES)
        levels, row_weights = len(edges) + 1, contest.row_weights * train
        cells = codes * levels + np.searchsorted(edges, contest.moments, "right")
        sums = cell_sums(cells, (row_weights * x for x in (1, *error)), series * levels)
        sums = sums.T.reshape(series, levels, -1) / row_weights.sum() * (series - 1) * levels
        steps, same = np.diff(np.eye(levels), axis=0), np.eye(levels)
        hessians = (sums[..., :1] + 1e-3) * same + smoothing * steps.T @ steps
        fitted = np.linalg.solve(hessians, sums[..., 1:]).reshape(series * levels, -1)
        left.append(error[:, rows] - fitted[cells[rows]].T)
    return contest.losses(left)


def _sure_gain(gains: Floats, adds_terms: bool) -> float:
    """Returns the mean gain over the origins, less its standard error if it adds terms."""
    return float(gains.mean() - adds_terms * _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


def _short(number: float) -> float:
    return float(f"{number:.3g}")


TIME_STEPS = Proposer(_plans_ahead, each(_with_time_steps))
