"""Chooses a searched model's size by the loss, at each size, on the outer folds' test rows.

The final recipe takes the shortest size that is nearly as good as the best. Each outer fold takes
the size that the other folds' test rows choose in the same way, even if those come later in time.
Its own test rows only help to decide how far up the sizes are measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import Size
from slopewise.engine.monitor import Report
from slopewise.engine.search.long_model import Extent
from slopewise.engine.search.models_by_size import (
    LONG,
    NO_EFFECTS,
    Chosen,
    ModelsBySize,
    SizeLimit,
    short_sizes,
)
from slopewise.engine.search.rules import Columns
from slopewise.engine.search.threads import Map
from slopewise.engine.spec import Features

# Sizes up to this are always measured.
_ALWAYS_MEASURED = 10
# Sizes up to this are measured while they may still be chosen.
_USUALLY_MEASURED = 20
# A size of n effects is hopeless if its loss exceeds the tolerance by this × (20 / n)².
_REACH = 0.015
# A few folds are enough to tell that no short model will do, if each has `_FIRST_FOLD_ROWS` test
# rows, and every size exceeds the tolerance by the share `_CLEAR_MISS` of the loss.
_FIRST_FOLDS = 2
_FIRST_FOLD_ROWS = 300
_CLEAR_MISS = 0.02
_MOST_TEST_ROWS = 250_000
# Where the loss is nearly all noise, a share of it may be all that a model saves. The tolerance
# is then a share of this many times the saving, but of no less than a tenth of the loss.
_SAVINGS = 10
# A short model is poor if it is this many times further from its long model than any fold's.
_UNUSUAL = 1.25
# A poor one gives way to one of this many next sizes.
_LARGER_SIZES_TRIED = 2


def choose_sizes(
    final: ModelsBySize, outer: Sequence[ModelsBySize], map_fits: Map, report: Report
) -> tuple[Recipe, list[Chosen]]:
    """Returns the final recipe, with the loss at each size, and each outer fold's choice."""
    folds = [fold for fold in map(FoldLosses, outer) if fold.rows.rows]
    # A lone fold has no others to choose its size for it.
    if len(folds) < 2:
        first, *rest = (models.chosen(_largest_allowed(models)) for models in (final, *outer))
        return first.recipe, rest
    losses = _measure_enough_folds(folds, map_fits, report)

    def choose(models: ModelsBySize) -> tuple[SizeLimit, Chosen]:
        others = [fold for fold in losses.folds if fold.models is not models]
        size = _size_chosen_by(SizeLosses(others, losses.sizes), models)
        return size, models.chosen(size)

    (size, chosen), *by_fold = map_fits(choose, [final, *outer])
    return chosen.recipe.with_sizes(losses.listed(size)), [each for _, each in by_fold]


class FoldLosses:
    """The losses of one outer fold's models, on that fold's test rows."""

    def __init__(self, models: ModelsBySize) -> None:
        self.models, job = models, models.long_recipe.job
        names = [column.name for column in job.plan.roles.inputs]
        self.rows = models.long_recipe.rows.others().sample(names, _MOST_TEST_ROWS)
        is_plain = job.spec.family in ("auto", "gaussian") and job.spec.exposure_column is None
        self.is_squared_error = is_plain and job.plan.task == "regression"
        """A link that validation chose is judged as the identity link is."""
        self._columns = Columns(models.data.columns.scope, self.rows.frame)
        self._kept_scores: Floats | None = None
        self._totals: dict[object, float] = {}

    @cached_property
    def row_weights(self) -> Floats:
        own, by_class = self.rows.row_weights_or_ones, self.models.long().class_weights
        return own if by_class is None else own * by_class[self.rows.targets]

    def total(self, size: SizeLimit) -> float:
        """Returns the weighted sum of the rows' losses."""
        # Neighbouring sizes often have the same terms.
        key = None if size is LONG else self.models.short(size).terms
        if key not in self._totals:
            with np.errstate(over="ignore", invalid="ignore"):
                total = float(self._row_losses(self._scores(size)) @ self.row_weights)
            self._totals[key] = total if np.isfinite(total) else inf
        return self._totals[key]

    def _scores(self, size: SizeLimit) -> Floats:
        long, frame = self.models.long(), self.rows.frame
        if size is LONG:
            return long.scores(long.layout.groups, frame)
        short = self.models.short(size)
        if self._kept_scores is None:
            self._kept_scores = long.scores(short.teacher.kept.groups, frame)
        return self._kept_scores + short.added_scores(self._columns)

    def _row_losses(self, scores: Floats) -> Floats:
        family, targets = self.models.long().family, self.rows.targets
        if isinstance(family, Classification):
            return family.log_loss(scores, targets)[0]
        if isinstance(family, Quantile):
            return family.pinball(targets - scores[0])
        if self.is_squared_error:
            return np.asarray(np.square(family.answer(scores) - targets))
        return 2 * family.loss(scores, targets)[0]


@dataclass(frozen=True)
class SizeLosses:
    """The loss at each of `sizes` and of the long model, pooled over some folds."""

    folds: Sequence[FoldLosses]
    sizes: Sequence[int]

    @property
    def asked(self) -> Features:
        return self.folds[0].models.data.asked

    def loss(self, size: SizeLimit) -> float:
        weight = sum(float(fold.row_weights.sum()) for fold in self.folds)
        mean = sum(fold.total(size) for fold in self.folds) / weight
        return float(mean**0.5 if self.folds[0].is_squared_error else mean)

    def extent(self, size: SizeLimit) -> Extent:
        """Returns that of the median fold."""
        return sorted(fold.models.extent(size) for fold in self.folds)[len(self.folds) // 2]

    def choice(self) -> SizeLimit:
        """Returns the shortest allowed size that is within the tolerance, or else the best."""
        allowed = [size for size in self.offered if self._is_allowed(size)]
        good = (size for size in allowed if self.excess(size) <= 0)
        return next(good, min(allowed, key=self.loss))

    def excess(self, size: SizeLimit) -> float:
        """Returns how far a size's loss lies beyond the tolerance, as a share of the best loss."""
        best = min(map(self.loss, self.offered)) or 1e-300
        scale = np.clip(_SAVINGS * (self.loss(NO_EFFECTS) - best), best / _SAVINGS, best)
        return float(self.loss(size) - best - self.asked.search_tolerance * scale) / best

    @cached_property
    def offered(self) -> list[SizeLimit]:
        """The sizes that differ from one another and from the long model, shortest first."""
        long, is_long_allowed = self.extent(LONG), self._is_allowed(LONG)
        offered: list[SizeLimit] = []
        for size in self.sizes:
            extent = self.extent(size)
            if is_long_allowed and extent.effects >= long.effects and extent.lines >= long.lines:
                continue
            if not offered or extent > self.extent(offered[-1]):
                offered.append(size)
            elif size == self.asked.search_effects and self.loss(size) < self.loss(offered[-1]):
                # The size that was asked for had more effort, so it can be better but no longer.
                offered[-1] = size
        return offered if self.asked.search_bands else [*offered, LONG]

    def listed(self, taken: SizeLimit) -> tuple[Size, ...]:
        """Returns the offered sizes as a model lists them."""
        chosen = taken if taken in self.offered else self.choice()
        return tuple(
            Size(
                **self.extent(size)._asdict(),
                loss=min(self.loss(size), 1e300),
                chosen=size == chosen,
            )
            for size in self.offered
        )

    @property
    def is_enough(self) -> bool:
        """Whether measuring a larger short model would be of no use."""
        last, asked = self.sizes[-1], self.asked.search_effects or 0
        if last < asked:
            return False
        best = min(self.sizes, key=self.loss)
        has_levelled_off = best in self.sizes[:-2] and self.excess(best) <= 0
        if has_levelled_off or last < _ALWAYS_MEASURED:
            return has_levelled_off
        is_hopeless = self.excess(last) > _REACH * (_USUALLY_MEASURED / last) ** 2
        is_settled = bool(asked) or self.choice() is not LONG
        return is_hopeless or (is_settled and last >= _USUALLY_MEASURED)

    def _is_allowed(self, size: SizeLimit) -> bool:
        if size is not LONG:
            return size <= (self.asked.search_effects or inf)
        effects = max(fold.models.extent(LONG).effects for fold in self.folds)
        return not self.asked.search_bands and effects <= (self.asked.search_effects or inf)


def _measure_enough_folds(folds: Sequence[FoldLosses], map_fits: Map, report: Report) -> SizeLosses:
    """Starts with two folds, which spares the rest where only the long model is good enough."""
    asked, first = folds[0].models.data.asked, folds[-_FIRST_FOLDS:]
    may_stay_long = not (asked.search_effects or asked.search_bands)
    if may_stay_long and min(fold.rows.rows for fold in first) >= _FIRST_FOLD_ROWS:
        losses = _measure_sizes(first, map_fits, report)
        if len(first) == len(folds) or min(map(losses.excess, losses.sizes)) >= _CLEAR_MISS:
            return losses
    return _measure_sizes(folds, map_fits, report)


def _measure_sizes(folds: Sequence[FoldLosses], map_fits: Map, report: Report) -> SizeLosses:
    """Measures ever larger sizes, until a larger one would be of no use."""
    sizes = short_sizes(folds[0].models.data.asked.search_effects)
    for count, size in enumerate(sizes, 1):
        list(map_fits(partial(_measure, (LONG, NO_EFFECTS, size)), folds))
        report(count / len(sizes))
        if (losses := SizeLosses(folds, sizes[:count])).is_enough:
            break
    return losses


def _measure(sizes: Sequence[SizeLimit], fold: FoldLosses) -> list[float]:
    return list(map(fold.total, sizes))


def _size_chosen_by(others: SizeLosses, models: ModelsBySize) -> SizeLimit:
    """Returns the size for `models` that other folds' losses favour."""
    if (size := others.choice()) is LONG:
        # This long model may have more effects than the folds' had.
        return _largest_allowed(models)
    # Stepwise selection can go wrong on one set of rows, so a poor model takes a larger size.
    asked, usual = others.asked, max(fold.models.short(size).error for fold in others.folds)
    most_error = _UNUSUAL * usual + asked.search_tolerance
    most = asked.search_effects or inf
    tried = [x for x in short_sizes(asked.search_effects) if size <= x <= most]
    good = (x for x in tried[: 1 + _LARGER_SIZES_TRIED] if models.short(x).error <= most_error)
    return next(good, size)


def _largest_allowed(models: ModelsBySize) -> SizeLimit:
    asked = models.data.asked
    if asked.search_bands:
        return asked.search_effects or _USUALLY_MEASURED
    is_too_long = asked.search_effects and models.extent(LONG).effects > asked.search_effects
    return asked.search_effects if is_too_long else LONG
