"""Chooses a searched model's size by the loss, at each size, on the outer folds' test rows.

1. `_measure_sizes` scores ever larger sizes in each fold, until a larger one would be of no use
   (`SizeLosses.is_enough`). That fills a table of losses, by fold and size.
2. Two folds go first. If they show that no short model will do, the others are not measured.
3. `SizeLosses.choice` takes the shortest size that is nearly as good as the best. The final recipe
   reads the whole table, and an outer fold only the other folds' rows, even if those come later.
4. If that is the long model, but this recipe's has more effects than were asked for, it takes the
   size that was asked for (`_largest_allowed`).
5. If it is a short one, but this recipe's is unusually far from its long model, it takes a larger
   size that is as close as the folds' were (`_unless_poor`).

A fold's own test rows reach its choice only by having trained other folds, and through 1 and 2.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.monitor import Report
from slopewise.engine.search.models_by_size import (
    LONG,
    NO_EFFECTS,
    Chosen,
    ModelsBySize,
    SizeLimit,
    short_sizes,
)
from slopewise.engine.search.size_losses import USUALLY_MEASURED, Measured, SizeLosses
from slopewise.engine.search.size_scoring import FoldScorer
from slopewise.engine.search.threads import Map

# A few folds are enough to tell that no short model will do, if each has `_FIRST_FOLD_ROWS` test
# rows, and every size exceeds the tolerance by the share `_CLEAR_MISS` of the loss.
_FIRST_FOLDS = 2
_FIRST_FOLD_ROWS = 300
_CLEAR_MISS = 0.02
# A short model is poor if it is this many times further from its long model than any fold's.
_UNUSUAL = 1.25
# A poor one gives way to one of this many next sizes.
_LARGER_SIZES_TRIED = 2


def choose_sizes(
    final: ModelsBySize, outer: Sequence[ModelsBySize], map_fits: Map, report: Report
) -> tuple[Recipe, list[Chosen]]:
    """Returns the final recipe, with the loss at each size, and each outer fold's choice."""
    scorers = [scorer for scorer in map(FoldScorer, outer) if scorer.rows.rows]
    # A lone fold has no others to choose its size for it.
    if len(scorers) < 2:
        first, *rest = (models.chosen(_largest_allowed(models)) for models in (final, *outer))
        return first.recipe, rest
    scorers, losses = _measure_enough_folds(scorers, map_fits, report)
    by_fold = {scorer.models: row for scorer, row in zip(scorers, losses.folds, strict=True)}

    def choose(models: ModelsBySize) -> tuple[SizeLimit, Chosen]:
        others = {fold: row for fold, row in by_fold.items() if fold is not models}
        rows = list(others.values())
        if models.data.recipe.split.is_forward and not models.is_final:
            rows = [_weighted_by_training(row, fold) for fold, row in others.items()]
        size = replace(losses, folds=rows).choice()
        # This long model may have more effects than the folds' had.
        size = _largest_allowed(models) if size is LONG else _unless_poor(size, models, [*others])
        return size, models.chosen(size)

    (size, chosen), *outer_choices = map_fits(choose, [final, *outer])
    return chosen.recipe.with_sizes(losses.listed(size)), [each for _, each in outer_choices]


def _measure_enough_folds(
    scorers: list[FoldScorer], map_fits: Map, report: Report
) -> tuple[list[FoldScorer], SizeLosses]:
    """Starts with two folds, which spares the rest where only the long model is good enough."""
    asked, first = scorers[0].models.data.asked, scorers[-_FIRST_FOLDS:]
    may_stay_long = not (asked.search_effects or asked.search_bands)
    if may_stay_long and min(scorer.rows.rows for scorer in first) >= _FIRST_FOLD_ROWS:
        losses = _measure_sizes(first, map_fits, report)
        if len(first) == len(scorers) or min(map(losses.excess, losses.sizes)) >= _CLEAR_MISS:
            return first, losses
    return scorers, _measure_sizes(scorers, map_fits, report)


def _measure_sizes(scorers: Sequence[FoldScorer], map_fits: Map, report: Report) -> SizeLosses:
    """Measures ever larger sizes, until a larger one would be of no use."""
    asked = scorers[0].models.data.asked
    sizes = short_sizes(asked.search_effects)
    for count in range(1, len(sizes) + 1):
        # A scorer remembers what it has measured, so only the last of these sizes takes time.
        folds = list(map_fits(partial(_measure, sizes[:count]), scorers))
        report(count / len(sizes))
        losses = SizeLosses(folds, sizes[:count], asked, scorers[0].is_squared_error)
        if losses.is_enough:
            break
    return losses


def _measure(sizes: Sequence[int], scorer: FoldScorer) -> Mapping[SizeLimit, Measured]:
    return {size: scorer.measure(size) for size in (LONG, NO_EFFECTS, *sizes)}


def _weighted_by_training(
    row: Mapping[SizeLimit, Measured], fold: ModelsBySize
) -> Mapping[SizeLimit, Measured]:
    """Weighs a dated fold's losses by its training rows, for when it advises another fold.

    The earliest fold's losses are large and mostly luck. They would decide a vote of only two.
    """
    rows = fold.data.batch.rows * fold.data.stands_for
    return {size: Measured(rows * x.total, rows * x.weight, x.extent) for size, x in row.items()}


def _unless_poor(size: int, models: ModelsBySize, others: Sequence[ModelsBySize]) -> int:
    """Stepwise selection can go wrong on one set of rows, so a poor model takes a larger size."""
    asked, usual = models.data.asked, max(fold.short(size).error for fold in others)
    most_error = _UNUSUAL * usual + asked.search_tolerance
    most = asked.search_effects or inf
    tried = [x for x in short_sizes(asked.search_effects) if size <= x <= most]
    good = (x for x in tried[: 1 + _LARGER_SIZES_TRIED] if models.short(x).error <= most_error)
    return next(good, size)


def _largest_allowed(models: ModelsBySize) -> SizeLimit:
    asked = models.data.asked
    if asked.search_bands:
        return asked.search_effects or USUALLY_MEASURED
    is_too_long = asked.search_effects and models.extent(LONG).effects > asked.search_effects
    return asked.search_effects if is_too_long else LONG
