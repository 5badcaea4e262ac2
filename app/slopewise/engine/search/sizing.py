"""Chooses a searched model's size by the loss, at each size, on the outer folds' test rows.

The model takes the shortest size that is nearly as good as the best. Each outer fold takes the size
that the other folds' test rows choose in the same way, so its own test rows have no direct say.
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
from slopewise.engine.search.models_by_size import Limit, ModelsBySize, limits_with
from slopewise.engine.search.rules import Columns
from slopewise.engine.search.threads import Map
from slopewise.engine.spec import Features

# Sizes up to this are always measured, and so are those up to the second while they may be chosen.
_ALWAYS_MEASURED, _USUALLY_MEASURED = 10, 20
# A size of n effects is hopeless if its loss exceeds the tolerance by this × (20 / n)².
_REACH = 0.015
# This many folds, with that many test rows each, are enough to tell that no short model will do,
# if every size exceeds the tolerance by this share of the loss.
_FIRST_FOLDS, _FIRST_FOLD_ROWS, _CLEAR_MISS = 2, 300, 0.02
_MOST_TEST_ROWS = 250_000
# Where the loss is nearly all noise, a share of it may be all that a model saves. The tolerance
# is then a share of this many times the saving, but of no less than a tenth of the loss.
_SAVINGS = 10
# A short model is poor if it is this many times further from its long model than any fold's.
_UNUSUAL = 1.25


def choose_sizes(
    final: ModelsBySize, outer: Sequence[ModelsBySize], map_fits: Map, report: Report
) -> list[Recipe]:
    """Returns the model's recipe, with the loss at each size, and then each outer fold's."""
    folds = [fold for fold in map(FoldLosses, outer) if fold.rows.rows]
    # A lone fold has no others to choose its size for it.
    if len(folds) < 2:
        return [models.recipe(_largest_allowed(models)) for models in (final, *outer)]
    losses = _measure_enough_folds(folds, map_fits, report)

    def sized(models: ModelsBySize) -> tuple[Limit, Recipe]:
        others = [fold for fold in losses.folds if fold.models is not models]
        limit = _size_chosen_by(SizeLosses(others, losses.limits), models)
        return limit, models.recipe(limit)

    (taken, chosen), *own = map_fits(sized, [final, *outer])
    return [chosen.with_sizes(losses.listed(taken)), *(recipe for _, recipe in own)]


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

    def total(self, limit: Limit) -> float:
        """Returns the weighted sum of the rows' losses. A limit of 0 gives the smallest model."""
        # Neighbouring sizes often have the same terms.
        key = None if limit is None else self.models.short(limit).terms
        if key not in self._totals:
            with np.errstate(over="ignore", invalid="ignore"):
                total = float(self._row_losses(self._scores(limit)) @ self.row_weights)
            self._totals[key] = total if np.isfinite(total) else inf
        return self._totals[key]

    def _scores(self, limit: Limit) -> Floats:
        long, frame = self.models.long(), self.rows.frame
        if limit is None:
            return long.scores(long.layout.groups, frame)
        short = self.models.short(limit)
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
    """The loss at each of `limits` and of the long model, pooled over some folds."""

    folds: Sequence[FoldLosses]
    limits: Sequence[int]

    @property
    def asked(self) -> Features:
        return self.folds[0].models.data.asked

    def loss(self, limit: Limit) -> float:
        weight = sum(float(fold.row_weights.sum()) for fold in self.folds)
        mean = sum(fold.total(limit) for fold in self.folds) / weight
        return float(mean**0.5 if self.folds[0].is_squared_error else mean)

    def extent(self, limit: Limit) -> Extent:
        """Returns that of the median fold."""
        return sorted(fold.models.extent(limit) for fold in self.folds)[len(self.folds) // 2]

    def choice(self) -> Limit:
        """Returns the shortest allowed size that is within the tolerance, or else the best."""
        allowed = [limit for limit in self.offered if self._is_allowed(limit)]
        good = (limit for limit in allowed if self.excess(limit) <= 0)
        return next(good, min(allowed, key=self.loss))

    def excess(self, limit: Limit) -> float:
        """Returns how far a size's loss lies beyond the tolerance, as a share of the best loss."""
        best = min(map(self.loss, self.offered)) or 1e-300
        scale = np.clip(_SAVINGS * (self.loss(0) - best), best / _SAVINGS, best)
        return float(self.loss(limit) - best - self.asked.search_tolerance * scale) / best

    @cached_property
    def offered(self) -> list[Limit]:
        """The sizes that differ from one another and from the long model, shortest first."""
        long, is_long_allowed = self.extent(None), self._is_allowed(None)
        offered: list[Limit] = []
        for limit in self.limits:
            extent = self.extent(limit)
            if is_long_allowed and extent.effects >= long.effects and extent.lines >= long.lines:
                continue
            if not offered or extent > self.extent(offered[-1]):
                offered.append(limit)
            elif limit == self.asked.search_effects and self.loss(limit) < self.loss(offered[-1]):
                # The size that was asked for had more effort, so it can be better but no longer.
                offered[-1] = limit
        return offered if self.asked.search_bands else [*offered, None]

    def listed(self, taken: Limit) -> tuple[Size, ...]:
        """Returns the offered sizes as a model lists them."""
        chosen = taken if taken in self.offered else self.choice()
        return tuple(
            Size(
                **self.extent(limit)._asdict(),
                loss=min(self.loss(limit), 1e300),
                chosen=limit == chosen,
            )
            for limit in self.offered
        )

    @property
    def is_enough(self) -> bool:
        """Whether measuring a larger short model would be of no use."""
        last, asked = self.limits[-1], self.asked.search_effects or 0
        if last < asked:
            return False
        best = min(self.limits, key=self.loss)
        has_levelled_off = best in self.limits[:-2] and self.excess(best) <= 0
        if has_levelled_off or last < _ALWAYS_MEASURED:
            return has_levelled_off
        is_hopeless = self.excess(last) > _REACH * (_USUALLY_MEASURED / last) ** 2
        is_settled = bool(asked) or self.choice() is not None
        return is_hopeless or (is_settled and last >= _USUALLY_MEASURED)

    def _is_allowed(self, limit: Limit) -> bool:
        if limit is not None:
            return limit <= (self.asked.search_effects or inf)
        effects = max(fold.models.extent(None).effects for fold in self.folds)
        return not self.asked.search_bands and effects <= (self.asked.search_effects or inf)


def _measure_enough_folds(folds: Sequence[FoldLosses], map_fits: Map, report: Report) -> SizeLosses:
    """Starts with two folds, which spares the rest where only the long model is good enough."""
    asked, first = folds[0].models.data.asked, folds[-_FIRST_FOLDS:]
    may_stay_long = not (asked.search_effects or asked.search_bands)
    if may_stay_long and min(fold.rows.rows for fold in first) >= _FIRST_FOLD_ROWS:
        losses = _measure_sizes(first, map_fits, report)
        if len(first) == len(folds) or min(map(losses.excess, losses.limits)) >= _CLEAR_MISS:
            return losses
    return _measure_sizes(folds, map_fits, report)


def _measure_sizes(folds: Sequence[FoldLosses], map_fits: Map, report: Report) -> SizeLosses:
    """Measures ever larger sizes, until a larger one would be of no use."""
    limits = limits_with(folds[0].models.data.asked.search_effects)
    for count, limit in enumerate(limits, 1):
        list(map_fits(partial(_measure, (None, 0, limit)), folds))
        report(count / len(limits))
        if (losses := SizeLosses(folds, limits[:count])).is_enough:
            break
    return losses


def _measure(limits: Sequence[Limit], fold: FoldLosses) -> list[float]:
    return list(map(fold.total, limits))


def _size_chosen_by(others: SizeLosses, models: ModelsBySize) -> Limit:
    """Returns the size for `models` that other folds' losses favour."""
    if (limit := others.choice()) is None:
        # This long model may have more effects than the folds' had.
        return _largest_allowed(models)
    # Stepwise selection can go wrong on one set of rows, so a poor model takes a larger size.
    asked, usual = others.asked, max(fold.models.short(limit).error for fold in others.folds)
    most_error = _UNUSUAL * usual + asked.search_tolerance
    limits = [x for x in limits_with(asked.search_effects) if x <= (asked.search_effects or inf)]
    for size in limits[: limits.index(limit) + 3]:
        # The smaller sizes are made too, since each grows from the one before it.
        if models.short(size).error <= most_error and size >= limit:
            return size
    return limit


def _largest_allowed(models: ModelsBySize) -> Limit:
    asked = models.data.asked
    if asked.search_bands:
        return asked.search_effects or _USUALLY_MEASURED
    is_too_long = asked.search_effects and models.extent(None).effects > asked.search_effects
    return asked.search_effects if is_too_long else None
