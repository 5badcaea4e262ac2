"""Learns a `LearnedSpread` from the errors on rows that a fit did not see.

Each table joins only if its likelihood ratio is far beyond chance, so that the errors which chose
it can also give the quantiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.special import expit, ndtri, stdtrit, xlogy

from slopewise.engine.data.distribution import Distribution, cell_sums
from slopewise.engine.data.rows import Batch, join
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Poisson, Regression
from slopewise.engine.families.spread import Factors, LearnedSpread, with_scores
from slopewise.engine.fitting.trials import ScoredSample
from slopewise.engine.model import Input, Model
from slopewise.engine.reporting.uncertainty import light_weight
from slopewise.engine.terms.expressions import UNSEEN, Bins, Key, Levels
from slopewise.engine.terms.groups import Terms, combine

_MOST_INPUTS, _MOST_ROWS = 20, 10_000
_ROUNDS = 8
# The fewest rows that can tell a scale, a distribution, and one tail from the other.
_SCALE_ROWS, _SHAPE_ROWS, _SKEW_ROWS = 10, 150, 100
# The rows in no cell share a distribution of their own, if there are this many.
_LEFT_OVER_ROWS = 50
_PROBABILITIES = expit(np.linspace(-7.6, 7.6, 63))
_SHAPE_CUTS = (0.05, 0.25, 0.5, 0.75, 0.95)
# u of an outcome at the floor, which any lower limit that is above the floor misses.
_AT_THE_FLOOR = -1e9


@dataclass(frozen=True)
class _Keyed:
    key: Key
    codes: Codes
    """By row, with UNSEEN last."""
    counts: Codes

    @classmethod
    def of(cls, key: Key, frame: Frame) -> "_Keyed":
        codes = key.codes(frame)
        codes = np.where(codes == UNSEEN, key.size, codes)
        return cls(key, codes, np.bincount(codes, minlength=key.size + 1))


def with_intervals(
    model: Model,
    family: Family,
    scored: Sequence[ScoredSample],
    own: Batch,
    *,
    has_periods: bool,
    is_count: bool,
) -> Model:
    """Learns a spread unless the model has an exact one, and drops a floor that it does not need.

    `own` is a sample of the training rows.
    """
    target = model.target
    if not isinstance(family, Regression) or target is None or model.spread is not None:
        return model
    inputs = _ranked_inputs(model)
    rows = join([_with_only(part.rows, inputs) for part in scored])
    kept = np.flatnonzero(rows.thinning(_MOST_ROWS))
    scores = np.concatenate([part.scores[0] for part in scored])
    frame = with_scores(rows.frame, target, scores).take(kept)
    periods = np.arange(len(scored)).repeat([part.rows.rows for part in scored])[kept]
    actual = rows.targets[kept]
    if family.is_quadratic and rows.row_weights is not None and len(kept):
        actual = _as_if_light(family.answer(scores[None, kept]), actual, rows.row_weights[kept])
    spread = _learn(family, frame, actual, target, inputs, periods if has_periods else None)
    if spread is not None and is_count and isinstance(family, Poisson):
        spread = spread.model_copy(update={"counts": True})
    floor = model.floor
    if floor is not None and scores.min(initial=0) >= 0:
        scores = model.scores(own.frame)[:, 0]
        if spread is not None:
            frame = with_scores(own.frame, target, scores)
            # A new row may have the low prediction of one row here, and the width of another.
            scores = scores + spread.margins(frame, scores, coverage=1)[:, 0].min(initial=0)
        floor = floor if scores.min(initial=0) < 0 else None
    return model.model_copy(update={"spread": spread, "floor": floor})


def _as_if_light(predicted: Floats, actual: Floats, row_weights: Floats) -> Floats:
    """Restates each outcome with the error of a light row, if weights are precisions."""
    light = light_weight(errors := actual - predicted, row_weights)
    return actual if light is None else predicted + errors * np.sqrt(row_weights / light)


def _with_only(rows: Batch, inputs: Sequence[Input]) -> Batch:
    values = {column.name: rows.frame.values[column.name] for column in inputs}
    return replace(rows, frame=replace(rows.frame, values=values))


def _ranked_inputs(model: Model) -> list[Input]:
    """Returns the most important inputs. A date has no bins that later rows could fall in."""
    inputs = {c.name: c for c in model.used_inputs if c.shares and c.type != "datetime"}
    names = dict.fromkeys(name for effect in model.importance for name in effect.columns)
    return [inputs[name] for name in names if name in inputs][:_MOST_INPUTS]


def _learn(
    family: Regression,
    frame: Frame,
    actual: Floats,
    target: str,
    inputs: Sequence[Input],
    periods: Codes | None,
) -> LearnedSpread | None:
    """Fits the scale of the errors, and then their shape.

    The frame has the raw scores as `target`. `periods` is given if new rows will be later.
    """
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        predicted = family.answer(frame.values[target][None])
        errors = (actual - predicted) / predicted ** (family.power / 2)
    usable = np.flatnonzero(np.abs(errors) < 1e140)
    if not len(usable):
        return None
    if len(usable) < frame.rows:
        frame, actual, errors = frame.take(usable), actual[usable], errors[usable]
    unit = float(np.abs(errors).mean())
    errors = errors / (unit or 1)
    fine = _candidates(frame, target, inputs, min(frame.rows // 50, 20), 10, _SCALE_ROWS)
    factors, scales = _fit_scale(np.abs(errors), fine)
    errors = errors / scales
    if periods is not None:
        unit *= _widening(errors, periods[usable], fine)
    # Which way the last periods drifted says little of the next.
    if frame.rows < _SKEW_ROWS or periods is not None:
        shapes, samples = Terms(), [np.concatenate([errors, -errors])] * 2
    else:
        if family.lowest_limit is not None:
            errors = np.where(actual <= family.lowest_limit, _AT_THE_FLOOR, errors)
        coarse = _candidates(frame, target, inputs, min(frame.rows // 250, 10), 3, _SHAPE_ROWS)
        shapes = _fit_shapes(errors, coarse, frame)
        cells = shapes.locate(frame)
        samples = [errors[cells == cell] for cell in (*range(len(shapes.cells)), UNSEEN)]
        samples[-1] = samples[-1] if len(samples[-1]) >= _LEFT_OVER_ROWS else errors
    return LearnedSpread(
        unit=unit,
        power=family.power / 2,
        factors=factors,
        shapes=shapes,
        probabilities=_PROBABILITIES.tolist(),
        quantiles=[_quantiles(sample, errors).tolist() for sample in samples],
    )


def _candidates(
    frame: Frame, target: str, inputs: Sequence[Input], bands: int, bins: int, fewest: int
) -> list[_Keyed]:
    """Returns keys to try: `bands` of the score, `bins` of numbers, and levels of `fewest` rows."""
    keys: list[Key] = []
    if bands > 1:
        edges = Distribution(frame.values[target], None).edges(bands)
        keys.append(Bins.on_column(target, edges))
    for name, deciles in ((column.name, column.edges) for column in inputs):
        if name in frame.levels:
            codes = frame.values[name]
            common = np.flatnonzero(np.bincount(codes[codes >= 0]) >= fewest)
            keys.append(Levels(name=name, levels=[frame.levels[name][code] for code in common]))
        elif bands > 1:
            step = ceil(len(deciles) / min(bins, bands)) or 1
            edges = deciles[step - 1 :: step][: min(bins, bands) - 1]
            keys.append(Bins.on_column(name, edges))
    return [_Keyed.of(key, frame) for key in keys]


def _fit_scale(sizes: Floats, candidates: Sequence[_Keyed]) -> tuple[list[Factors], Floats]:
    """Multiplies in one table a round, the one that best explains what is left of the sizes."""
    scales, tables = np.ones(len(sizes)), dict[int, Floats]()
    for _ in range(_ROUNDS if candidates and sizes.any() else 0):
        left = sizes / scales
        left /= left.mean()
        trials = [_scale_table(left, keyed) for keyed in candidates]
        best = int(np.argmax([evidence for evidence, _ in trials]))
        evidence, values = trials[best]
        if evidence <= 0:
            break
        tables[best] = tables.get(best, 1) * values
        scales *= values[candidates[best].codes]
    return [Factors(key=candidates[i].key, values=v.tolist()) for i, v in tables.items()], scales


def _scale_table(sizes: Floats, keyed: _Keyed) -> tuple[float, Floats]:
    """Returns the evidence that gamma sizes of mean 1 differ by cell, and the cells' factors."""
    length = keyed.key.size + 1
    counts = keyed.counts
    sums, squares = cell_sums(keyed.codes, (sizes, sizes**2), length)
    known = counts >= _SCALE_ROWS
    if known.sum() < 2:
        return 0, np.ones(length)
    means = np.where(known, sums / counts.clip(min=1), 1).clip(min=0.01)
    dispersion = max((squares / means**2 - counts)[known].sum() / counts[known].sum(), 0.1)
    freedom, logs = int(known.sum()) - 1, np.log(means)
    evidence = _beyond_chance(2 * counts @ (means - 1 - logs) / dispersion, freedom)
    # Empirical Bayes: a cell's logarithm is drawn toward 0 by its share of noise.
    between = max((counts @ logs**2 - dispersion * freedom) / counts.sum(), 1e-3)
    return evidence, np.exp(logs * counts / (counts + dispersion / between))


def _widening(errors: Floats, periods: Codes, candidates: Sequence[_Keyed]) -> float:
    """Returns how much wider the limits must be for rows in later periods.

    The part of the errors that a period's rows share was only seen k times, once a period. So that
    part is given Student's prediction limit on k values, in place of the normal one.
    """
    seen, shared = len(np.unique(periods)), 0.0
    for cells in (periods, *(keyed.codes * (periods.max() + 1) + periods for keyed in candidates)):
        counts, sums, squares = (np.bincount(cells, x) for x in (None, errors, errors**2))
        # Products of different rows of a cell, which noise alone adds nothing to.
        shared = max(shared, ((sums**2 - squares) / (counts - 1).clip(min=1)).sum())
    share, freedom = min(shared / (errors @ errors or 1), 1), max(seen, 2)
    ratio = (1 + 1 / freedom) * (stdtrit(freedom, 0.95) / ndtri(0.95)) ** 2
    return float(np.sqrt(1 - share + share * ratio))


def _fit_shapes(errors: Floats, candidates: Sequence[_Keyed], frame: Frame) -> Terms:
    """Returns the cross of up to two keys by which the errors' distribution differs most."""
    parts = np.quantile(errors, _SHAPE_CUTS).searchsorted(errors)
    keys, codes, reached = list[Key](), np.zeros(len(errors), np.int64), 0.0
    for _ in range(2 if candidates else 0):
        crossed = [codes * (keyed.key.size + 1) + keyed.codes for keyed in candidates]
        evidence = [_dependence(cells, parts) for cells in crossed]
        best = int(np.argmax(evidence))
        if evidence[best] <= reached:
            break
        keys, codes, reached = [*keys, candidates[best].key], crossed[best], evidence[best]
    if not keys:
        return Terms()
    combined, counts = np.unique(combine(keys, frame), return_counts=True)
    kept = combined[(counts >= _SHAPE_ROWS) & (combined != UNSEEN)]
    cells = np.column_stack(np.unravel_index(kept, [key.size for key in keys]))
    return Terms(keys=keys, cells=cells.tolist()) if len(kept) else Terms()


def _dependence(cells: Codes, parts: Codes) -> float:
    """Returns the G-test's evidence that parts differ by cell. Small cells count as one."""
    width = len(_SHAPE_CUTS) + 1
    table = np.bincount(cells * width + parts, minlength=(cells.max() + 1) * width)
    table = table.reshape(-1, width)
    large, pooled = table[table.sum(axis=1) >= _SHAPE_ROWS], table.sum(axis=0)
    if (rest := pooled - large.sum(axis=0)).sum() >= _LEFT_OVER_ROWS:
        large = np.vstack([large, rest])
    expected = np.outer(large.sum(axis=1), pooled / pooled.sum()).clip(min=1e-300)
    return _beyond_chance(2 * xlogy(large, large / expected).sum(), len(large) * (width - 1))


def _beyond_chance(statistic: float, freedom: int) -> float:
    """Returns how far a χ² statistic is above what a few dozen tries would give by luck."""
    return float(statistic - freedom - 4 * (2 * freedom) ** 0.5 - 6)


def _quantiles(sample: Floats, pooled: Floats) -> Floats:
    """Returns a cell's quantiles at `_PROBABILITIES`.

    A new value is under the k-th smallest of n with probability k / (n + 1). Further out than a
    cell's own rows reach, its tails are no shorter than those of all rows.
    """
    own, everyone = (
        np.interp(_PROBABILITIES * (len(x) + 1), np.arange(1, len(x) + 1), np.sort(x))
        for x in (sample, pooled)
    )
    reach = 1 / (len(sample) + 1)
    own = np.where(reach > _PROBABILITIES, np.minimum(own, everyone), own)
    own = np.where(1 - reach < _PROBABILITIES, np.maximum(own, everyone), own)
    return np.maximum.accumulate(own)
