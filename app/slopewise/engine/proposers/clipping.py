"""Clips a number to the range of its ordinary values, where outliers would mislead the fit.

One far value can decide a slope alone. So a pilot is fitted to the other rows, and predicts the far
ones twice: as they are, and with the number clipped. The better prediction wins.

An outer fold judges by its own training rows, so that a row's outcome does not decide how that row
is scored. Only a fold that has no far value of a column judges by the model's rows. To clip the
number regardless would let one far row that lies on the line make an exact model score as useless.
The pilot itself is shared, and is fitted to the ordinary rows of every fold.

Where validation chose the log link, each other number is clipped just beyond its training range,
since a far value that first appears at prediction would be exponentiated. Under any link, a number
that only a few rows vary is clipped to its range, since those rows alone would set a whole line.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.engine.data.distribution import widened
from slopewise.engine.data.rows import Batch, join
from slopewise.engine.data.table import Column, Floats, Frame, Mask
from slopewise.engine.fitting.recipe import Choices, Proposer, Recipe, Recipes, each
from slopewise.engine.monitor import Report
from slopewise.engine.proposers.pilot import Pilot, free_numbers, pilot_sample, suits_a_pilot
from slopewise.engine.steps import Clip, Transform
from slopewise.engine.terms.expressions import amounts, values_of
from slopewise.wording import listed

Ranges = Mapping[Column, tuple[float, float]]
"""The lowest and the highest ordinary value of each column that has far ones."""
Chooser = Callable[[Mask], list[Clip]]
"""Chooses the clips, given which of the far rows it may learn from."""

# A value is far if it lies beyond these quantiles by as much again as lies between them.
_BULK = (0.01, 0.99)
# At most this many far rows are predicted, by a pilot of at least that many ordinary ones.
_MOST_FAR_ROWS, _FEWEST_ORDINARY_ROWS = 2_000, 20
# The share of all the rows' loss that a clip must save, or that it may cost for a doubted column.
_LEAST_GAIN = 0.01
# A number is nearly constant if at most this many sampled rows differ, and under that share.
_FEW_VARYING, _VARYING_SHARE = 10, 0.01


def _clip_outliers(recipes: Recipes, report: Report) -> Recipes:
    final = recipes.final
    columns = free_numbers(final)
    extremes = {found.column.name: found for found in final.job.cleaning.extremes}
    ranges = {c: (e.low, e.high) for c in columns if (e := extremes.get(c.name))}
    # The search bends a long tail as it needs.
    if final.spec.features.search and not ranges:
        return recipes
    sample = pilot_sample(final)
    if not final.spec.features.search:
        ranges = _fences(columns, sample.frame) | ranges
    if not ranges:
        return recipes
    ordinary = sample.take(~_is_far(ranges, sample.frame))
    if ordinary.rows < _FEWEST_ORDINARY_ROWS or not np.ptp(ordinary.targets):
        return recipes
    names = [column.name for column in final.job.plan.roles.inputs_without_text]
    far = final.rows.reduce(names, partial(_far_rows, ranges), _merged)
    pilot, choosers = Pilot(final, ordinary), list[tuple[Choices, Chooser]]()

    def adopt(recipe: Recipe) -> Recipe:
        choose = next((choose for choices, choose in choosers if choices == recipe.choices), None)
        if choose is None:
            choosers.append((recipe.choices, choose := _chooser(pilot, recipe, ranges, far)))
        outer_fold = recipe.split.outer_fold
        is_known = (
            np.ones(far.rows, np.bool_) if outer_fold is None else outer_fold.train[far.folds]
        )
        clips = choose(is_known)
        return _with_clips(recipe, clips).because(_why(clips)) if clips else recipe

    return recipes.map(adopt) if far.rows else recipes


def _with_clips(recipe: Recipe, clips: Sequence[Clip]) -> Recipe:
    """Puts the clips before any proposed logarithms, which must read the clipped numbers."""
    return recipe.with_steps([*recipe.job.spec.features.steps, *clips, *recipe.proposed_steps])


def _fences(columns: Sequence[Column], sample: Frame) -> dict[Column, tuple[float, float]]:
    """Returns the range of the ordinary values, for each column that has far ones."""
    ranges = {}
    for column in columns:
        values = values_of(amounts(column), sample)
        if len(values := np.sort(values[~np.isnan(values)])) < _FEWEST_ORDINARY_ROWS:
            continue
        low, high = values[(np.array(_BULK) * (len(values) - 1)).round().astype(int)].tolist()
        least, most = (values[0], values[-1]) if column.codes else (column.min, column.max)
        inside = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
        is_far = (least or 0) < 2 * low - high, (most or 0) > 2 * high - low
        if any(is_far) and high > low:
            ends = np.where(is_far, inside[[0, -1]], [least or 0, most or 0]).tolist()
            ranges[column] = (ends[0], ends[1])
    return ranges


def _is_far(ranges: Ranges, frame: Frame) -> Mask:
    is_far = np.zeros(frame.rows, np.bool_)
    for column, (low, high) in ranges.items():
        values = values_of(amounts(column), frame)
        is_far |= (values < low) | (values > high)
    return is_far


def _far_rows(ranges: Ranges, batch: Batch) -> Batch:
    return batch.take(np.flatnonzero(_is_far(ranges, batch.frame))).thinned(_MOST_FAR_ROWS)


def _merged(left: Batch, right: Batch) -> Batch:
    return join([left, right]).thinned(_MOST_FAR_ROWS)


def _chooser(pilot: Pilot, recipe: Recipe, ranges: Ranges, far: Batch) -> Chooser:
    """Frees one column at a time, with the others clipped, so each answers for its own values."""
    family = recipe.family_on(pilot.sample)
    losses_of = pilot.whole_fit(recipe.steps, family)
    clipped = {c.name: _clipped(far.frame.values[c.name], c, *ends) for c, ends in ranges.items()}

    def losses(values: Mapping[str, Floats]) -> Floats:
        frame = replace(far.frame, values={**far.frame.values, **values})
        return np.nan_to_num(losses_of(replace(far, frame=frame)), nan=np.inf)

    # These are clipped unless that is clearly worse: columns with extreme values and, since a log
    # link exponentiates a far value, any column that has no logarithm under one.
    doubted = {found.column.name for found in recipe.job.cleaning.extremes}
    if family.link == "log":
        doubted |= clipped.keys() - {s.column for s in recipe.steps if isinstance(s, Transform)}
    all_clipped = losses(clipped)
    freed = {c: losses({name: x for name, x in clipped.items() if name != c.name}) for c in ranges}
    margin = _LEAST_GAIN * losses_of(pilot.sample).mean() * recipe.job.table.rows

    def choose(is_known: Mask) -> list[Clip]:
        clips = []
        for column, (low, high) in ranges.items():
            is_far = _is_far({column: (low, high)}, far.frame)
            rows = is_known if is_far[is_known].any() else is_far
            saved = float(freed[column][rows].sum()) - float(all_clipped[rows].sum())
            if saved > (-margin if column.name in doubted else margin):
                clips.append(Clip(column=column.name, min=low, max=high))
        return clips

    return choose


def _clipped(values: Floats, column: Column, low: float, high: float) -> Floats:
    return np.where(np.isin(values, column.codes), values, values.clip(low, high))


def _why(clips: Sequence[Clip]) -> str:
    names = listed([clip.column for clip in clips])
    return (
        f"Far values of {names} are held at the ends of the ordinary range, because their rows do "
        "not bear out the line that the other rows follow."
    )


def _unclipped(recipe: Recipe) -> list[Column]:
    """Returns the numbers that have no clip or logarithm yet."""
    shaped = {step.column for step in recipe.steps if isinstance(step, Clip | Transform)}
    return [c for c in free_numbers(recipe) if c.name not in shaped and c.distinct > 1]


def _clip_nearly_constant(recipes: Recipes, report: Report) -> Recipes:
    """Each outer fold counts among its own training rows, and takes their range."""
    sample = pilot_sample(recipes.final)

    def adopt(recipe: Recipe) -> Recipe:
        fold = recipe.split.outer_fold
        rows = slice(None) if fold is None else fold.train[sample.folds]
        names = [
            column.name
            for column in _unclipped(recipe)
            if _is_nearly_constant(values_of(amounts(column), sample.frame)[rows])
        ]
        if not names:
            return recipe
        return _with_clips(recipe, [Clip(column=name) for name in names]).because(
            f"Values of {listed(names)} are held within their training range, because too few rows "
            "vary there to bear out a line."
        )

    return recipes.map(adopt)


def _is_nearly_constant(values: Floats) -> bool:
    if not len(values := values[~np.isnan(values)]):
        return False
    varying = np.count_nonzero(values != np.median(values))
    return bool(varying <= min(_FEW_VARYING, _VARYING_SHARE * len(values)))


def _clip_under_log_link(recipe: Recipe) -> Recipe:
    """Clips every number that is still free. No training row's value changes."""
    columns = _unclipped(recipe)
    if recipe.choices.family != "poisson" or not columns:
        return recipe
    return _with_clips(recipe, [*map(_just_beyond, columns)]).because(
        "Numbers are held a little beyond their training range, lest the log link multiply a far "
        "value many times over."
    )


def _just_beyond(column: Column) -> Clip:
    low, high = widened(column.min or 0, column.max or 0)
    # A profile's range includes the codes, whereas a clip's default limits do not.
    if column.codes or low == high:
        return Clip(column=column.name)
    return Clip(column=column.name, min=low, max=high)


def _has_free_numbers(recipe: Recipe) -> bool:
    return suits_a_pilot(recipe) and bool(free_numbers(recipe))


CLIP_OUTLIERS = Proposer(_has_free_numbers, _clip_outliers)
CLIP_NEARLY_CONSTANT = Proposer(_has_free_numbers, _clip_nearly_constant)
CLIP_UNDER_LOG_LINK = Proposer(
    lambda recipe: not recipe.spec.features.search, each(_clip_under_log_link)
)
