"""Chooses the trend, local level and seasons of a dated table by how well they forecast.

A *local level* is a step function of time: bins of the date, each smoothed toward its neighbours. A
*series* is one value of a category, such as a shop, that gets a local level of its own.

A *trial* fits the rows before one forecast origin and tests on those after it. Coordinate descent
tries one term's options at a time, and `backtest.py` scores each on every trial. Its losses are
logarithms, so a gain is about the share of the squared error that is saved.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Column, Floats, Mask
from slopewise.engine.fitting.recipe import Proposer, Recipe, each
from slopewise.engine.proposers.backtest import Backtest, TimeTerms, backtest_trials
from slopewise.engine.steps import Bin, Cross, Season, Step, Trend, operands, rounded
from slopewise.engine.terms.expressions import SECONDS_PER_DAY

# The sample has as many rows as `_MOST_VALUES` allows, within these limits.
_FEWEST_ROWS, _MOST_ROWS = 2_000, 40_000
_MOST_VALUES = 2_000_000
# A change must save this share of the loss.
_LEAST_GAIN = 0.003
# A new term must save this many standard errors more.
_STANDARD_ERRORS = 1.0
# These are tried for each field of `TimeTerms`.
_OPTIONS: dict[str, tuple[Any, ...]] = {
    "local_level": (None, 30, 3, 0.3, 0.03),
    "trend": (None, 0, 0.5, 1),
    "season": (300, 30, 3, 0.3),
    "day": (None, 3, 0.3, 0.03),
    "monthday": (None, 3, 0.3, 0.01),
    "ridge": (1e-1, 1e-2, 1e-3, 1e-5),
}

YEAR = 365.25 * SECONDS_PER_DAY
# A season is judged only on test rows that reach this many years past the first row.
_YEARS_TO_RECUR = 1.05
# Days of the month are offered once the rows span this many months.
_FEWEST_MONTHS = 4

# A local level has up to this many bins of equal rows.
_BINS = 20
# So that none can recall single days, a bin has at least these moments and this share of the span.
_MOMENTS_PER_BIN = 3
_LEAST_BIN_SHARE = 0.02
# A local level is restrained by its smoothing. A ridge would pull its last bin back to the mean.
_LEVEL_RIDGE = 1e-3

# A series has fewer rows, so its bins are long in the past and short near the end.
_SERIES_QUANTILES = (0.2, 0.4, 0.55, 0.7, 0.8, 0.88, 0.94)
_MOST_SERIES = 5_000
_ROWS_PER_SERIES = 16
# A category is a set of series only if this share of its values × bins have rows.
_FILLED = 0.7
# Only this many of the largest categories are tried.
_CATEGORIES_TRIED = 4
_SERIES_SMOOTHING = (3, 0.3, 0.03)
# Those are compared with a smoothing so stiff that each series is constant.
_RIGID = 1e6
# Series add many terms, so they must save more.
_LEAST_SERIES_GAIN = 10 * _LEAST_GAIN


def _applies(recipe: Recipe) -> bool:
    """Whether the job is dated, and leaves both the strength and the date's steps open."""
    spec, roles = recipe.job.spec, recipe.job.plan.roles
    dated = any(c.name == roles.order_by and c.type == "datetime" for c in roles.features)
    own = any(roles.order_by in operands(step) for step in spec.features.steps)
    return recipe.split.is_forward and dated and spec.penalty.strength == "auto" and not own


def _with_time_steps(recipe: Recipe) -> Recipe:
    roles, name = recipe.job.plan.roles, str(recipe.job.plan.roles.order_by)
    rows = min(_MOST_ROWS, max(_MOST_VALUES // recipe.job.plan.row_size, _FEWEST_ROWS))
    sample = recipe.rows.sample([column.name for column in roles.inputs], rows)
    sample = sample.take(~np.isnan(recipe.split.assigner.moments(sample.frame)))
    trials = backtest_trials(sample.frame.values[name])
    if not trials or not np.ptp(sample.targets):
        return recipe.adding([Trend(column=name)])
    offered = _offered(name, sample.frame.values[name])
    backtest = Backtest(recipe, offered, sample, trials)
    # Days of the month are judged last, against all else that the date explains.
    best = _descend(backtest, _best_over_the_year(backtest), ["monthday"])
    return recipe.adding(
        [*_as_steps(backtest, best, offered), *_series_steps(backtest, best, roles.features)]
    )


def _offered(name: str, moments: Floats) -> dict[str, Step]:
    """Returns a step for every term that the span and spacing of the dates allow."""
    distinct = np.unique(moments)
    years, days_apart = np.ptp(distinct) / YEAR, np.median(np.diff(distinct)) / SECONDS_PER_DAY
    offered: dict[str, Step] = {"trend": Trend(column=name)}
    if edges := _edges(moments, np.arange(1, _BINS) / _BINS):
        offered["local_level"] = Bin(
            column=name, strategy="edges", edges=edges, keep=True, penalty_factor=_LEVEL_RIDGE
        )
    if years > 1 and days_apart < 100:
        offered["season"] = Season(column=name, part="week" if days_apart < 8 else "month")
    if years > 3 and days_apart < 2:
        offered["day"] = Season(column=name, part="day")
    if 12 * years > _FEWEST_MONTHS and days_apart < 2:
        offered["monthday"] = Season(column=name, part="monthday", penalty_factor=_LEVEL_RIDGE)
    return offered


def _edges(moments: Floats, quantiles: Sequence[float] | Floats) -> tuple[float, ...]:
    """Returns the bins' edges, chosen from the end back, at midnight if bins last for days."""
    distinct, edges = np.unique(moments), [float(moments.max())]
    shortest = _LEAST_BIN_SHARE * np.ptp(distinct)
    for edge in np.quantile(moments, quantiles, method="lower")[::-1].tolist():
        edge -= edge % SECONDS_PER_DAY if shortest > SECONDS_PER_DAY else 0
        before, until = distinct.searchsorted([edge, edges[-1]])
        if min(before, until - before) >= _MOMENTS_PER_BIN and edges[-1] - edge >= shortest:
            edges.append(edge)
    return tuple(edges[:0:-1])


def _best_over_the_year(backtest: Backtest) -> TimeTerms:
    """Returns the best trend and local level, and a season if it helps where it recurs."""
    # A local level and a trend explain much the same, so each gets its turn to go first.
    orders = ["local_level", "trend", "ridge"], ["trend", "local_level", "ridge"]
    found = (_descend(backtest, TimeTerms(), order) for order in orders)
    seasonless = min(found, key=lambda terms: backtest.losses(terms).mean())

    last_tested = np.array([backtest.moments[trial.test].max() for trial in backtest.trials])
    recurs = last_tested - backtest.moments.min() > _YEARS_TO_RECUR * YEAR
    if "season" not in backtest.groups or not recurs.any():
        return seasonless
    seasonal = _descend(
        backtest, TimeTerms(season=30), ["local_level", "trend", "season", "ridge"], recurs
    )
    # Days of the year are many, so they are tried once, at the end.
    seasonal = _descend(backtest, seasonal, ["day"], recurs)
    gains = backtest.losses(seasonless) - backtest.losses(seasonal)
    return seasonal if _sure_gain(gains[recurs], adds_terms=True) > _LEAST_GAIN else seasonless


def _descend(
    backtest: Backtest, best: TimeTerms, parts: Sequence[str], trials: Mask | slice = slice(None)
) -> TimeTerms:
    """Runs two rounds of coordinate descent, keeping the changes that pay on those trials."""
    for part in 2 * [part for part in parts if part == "ridge" or part in backtest.groups]:
        is_new, losses = getattr(best, part) is None, backtest.losses(best)
        gains = {
            rival: _sure_gain((losses - backtest.losses(rival))[trials], adds_terms=is_new)
            for rival in (best._replace(**{part: option}) for option in _OPTIONS[part])
        }
        rival = max(gains, key=gains.__getitem__)
        best = rival if gains[rival] > _LEAST_GAIN else best
    return best


def _as_steps(backtest: Backtest, terms: TimeTerms, offered: Mapping[str, Step]) -> Iterator[Step]:
    """Yields the chosen steps, with each smoothing restated in the units of the real loss."""
    days = (terms.trend or 0) * backtest.horizon / SECONDS_PER_DAY
    yield Trend(column=backtest.column, line=terms.trend is not None, days=rounded(days))
    for part in ("local_level", "season", "day", "monthday"):
        if (smoothing := getattr(terms, part)) is not None:
            smoothing *= backtest.curvature / len(backtest.groups[part].cells)
            yield offered[part].model_copy(update={"smoothing": rounded(smoothing)})


def _series_steps(backtest: Backtest, terms: TimeTerms, features: Sequence[Column]) -> list[Step]:
    """Proposes a local level for each value of one category, if its values drift apart."""
    if not (edges := _edges(backtest.moments, _SERIES_QUANTILES)):
        return []
    most = min(_MOST_SERIES, backtest.sample.rows // _ROWS_PER_SERIES)
    categories = [c for c in features if c.is_discrete and 1 < c.distinct <= most]
    bins, errors = len(edges) + 1, backtest.errors(terms)
    gains: dict[tuple[Column, float], float] = {}
    for column in sorted(categories, key=lambda column: -column.distinct)[:_CATEGORIES_TRIED]:
        codes = backtest.sample.frame.values[column.name] + 1
        cells = codes * bins + np.searchsorted(edges, backtest.moments, "right")
        if len(np.unique(cells)) < _FILLED * len(np.unique(codes)) * bins:
            continue
        losses = partial(_losses_with_series, backtest, errors, codes)
        steady = min(losses(_RIGID), backtest.losses(terms), key=np.mean)
        for smoothing in _SERIES_SMOOTHING:
            gains[column, smoothing] = _sure_gain(steady - losses(smoothing), adds_terms=True)
    if max(gains.values(), default=0) < _LEAST_SERIES_GAIN:
        return []
    (column, chosen), date = max(gains, key=gains.__getitem__), backtest.column
    chosen *= backtest.curvature / column.distinct / bins
    return [Cross(columns=(column.name, date), edges={date: edges}, smoothing=rounded(chosen))]


def _losses_with_series(
    backtest: Backtest, errors: Sequence[Floats], codes: Codes, smoothing: float
) -> Floats:
    """Returns each trial's loss once every series has a local level of its own.

    Its weights are (diag(n) + sDᵀD)⁻¹ Σe, where n and Σe are its rows and errors by bin, s
    is the smoothing, and D takes the differences of neighbouring bins.
    """
    left, series = [], int(codes.max()) + 1
    for error, trial in zip(errors, backtest.trials, strict=True):
        edges = _edges(backtest.moments[trial.train], _SERIES_QUANTILES)
        bins, row_weights = len(edges) + 1, backtest.sample.row_weights_or_ones * trial.train
        cells = codes * bins + np.searchsorted(edges, backtest.moments, "right")
        sums = cell_sums(cells, (row_weights * x for x in (1, *error)), series * bins)
        # This is series × bins × (n, then Σe by output), in units of an average cell's rows.
        sums = sums.T.reshape(series, bins, -1) / row_weights.sum() * (series - 1) * bins
        differences, identity = np.diff(np.eye(bins), axis=0), np.eye(bins)
        hessians = (
            sums[..., :1] + _LEVEL_RIDGE
        ) * identity + smoothing * differences.T @ differences
        fitted = np.linalg.solve(hessians, sums[..., 1:]).reshape(series * bins, -1)
        left.append(error[:, trial.test] - fitted[cells[trial.test]].T)
    return backtest.losses_from(left)


def _sure_gain(gains: Floats, *, adds_terms: bool) -> float:
    """Returns the mean gain over the trials, less its standard error if it adds terms.

    The trials' test rows overlap, so that error is a margin against luck and not a test.
    """
    return float(gains.mean() - adds_terms * _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


TIME_STEPS = Proposer(_applies, each(_with_time_steps))
