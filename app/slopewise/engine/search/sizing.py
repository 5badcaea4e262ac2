"""Chooses a searched model's size by the loss, at each size, on the outer folds' test rows.

The model takes the shortest size that is nearly as good as the best. Each outer fold takes the size
that the other folds' test rows choose in the same way, so its own test rows have no direct say.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Floats
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import Model, Size
from slopewise.engine.printout.effects import Printout
from slopewise.engine.search.ladder import Ladder, Short
from slopewise.engine.search.short_steps import Extent

Limit = int | None
"""The most effects, or None for the long model."""
Visit = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

_LIMITS = (1, 2, 3, 5, 7, 10, 14, 20, 30, 45)
# Sizes up to this are always measured, and so are those up to the second while they may be chosen.
_ALWAYS_MEASURED, _USUALLY_MEASURED = 10, 20
# A size of n effects is hopeless if its loss exceeds the tolerance by this × (20 / n)².
_REACH = 0.015
# Two folds with this many test rows can tell that no short model will do, if all of them
# exceed the tolerance by this share of the loss.
_SCOUTS, _SCOUTED_ROWS, _CLEAR_MISS = 2, 300, 0.02
_TEST_ROWS = 50_000
# Where the loss is nearly all noise, a share of it may be all that a model saves. The tolerance
# is then a share of this many times the saving, but of no less than a tenth of the loss.
_SAVINGS = 10
# A short model is poor if it is this many times further from its long model than any fold's.
_UNUSUAL = 1.25


@dataclass(frozen=True, eq=False)
class OuterFold:
    """A ladder, with the rows that its recipe holds out."""

    ladder: Ladder

    def extent(self, limit: Limit) -> Extent:
        return self.ladder.long_model.extent if limit is None else self.ladder.short(limit).extent

    def loss(self, limit: Limit) -> float:
        """Returns the weighted sum of the test rows' losses. A limit of 0 is the smallest model."""
        short = None if limit is None else self.ladder.short(limit)
        key = short and tuple(term for part in short.parts for term in part.terms)
        if key not in self._losses:
            with np.errstate(over="ignore", invalid="ignore"):
                total = float(self._row_losses(self._scorer(short)) @ self.row_weights)
            self._losses[key] = total if np.isfinite(total) else inf
        return self._losses[key]

    @cached_property
    def rows(self) -> Batch:
        recipe = self.ladder.long_recipe
        names = [column.name for column in recipe.job.plan.roles.inputs]
        return recipe.rows.others().sample(names, 5 * _TEST_ROWS)

    @cached_property
    def row_weights(self) -> Floats:
        rows, by_class = self.rows, self.ladder.long_model.class_weights
        own = np.ones(rows.rows) if rows.row_weights is None else rows.row_weights
        return own if by_class is None else own * by_class[rows.targets]

    @property
    def is_squared_error(self) -> bool:
        """A link that validation chose is judged as the identity link is."""
        job = self.ladder.long_recipe.job
        is_plain = job.spec.family in ("auto", "gaussian") and job.spec.exposure_column is None
        return is_plain and job.plan.task == "regression"

    @cached_property
    def _losses(self) -> dict[object, float]:
        return {}

    @cached_property
    def _scorer(self) -> Callable[[Short | None], Floats]:
        return self.ladder.scorer(self.rows.frame)

    def _row_losses(self, scores: Floats) -> Floats:
        family, targets = self.ladder.long_model.family, self.rows.targets
        if isinstance(family, Classification):
            return family.log_loss(scores, targets)[0]
        if isinstance(family, Quantile):
            return family.pinball(targets - scores[0])
        if self.is_squared_error:
            return np.asarray(np.square(family.answer(scores) - targets))
        return 2 * family.loss(scores, targets)[0]


@dataclass(frozen=True)
class SizeLosses:
    """The loss at each size, pooled over some folds."""

    folds: Sequence[OuterFold]
    limits: Sequence[int]

    def loss(self, limit: Limit) -> float:
        weight = sum(float(fold.row_weights.sum()) for fold in self.folds)
        mean = sum(fold.loss(limit) for fold in self.folds) / weight
        return float(mean**0.5 if self.folds[0].is_squared_error else mean)

    def extent(self, limit: Limit) -> Extent:
        """Returns that of the median fold."""
        return sorted(fold.extent(limit) for fold in self.folds)[len(self.folds) // 2]

    @cached_property
    def offered(self) -> list[Limit]:
        """The sizes that differ from one another and from the long model, shortest first."""
        features, longest = self.folds[0].ladder.long_recipe.spec.features, self.extent(None)
        offered: list[Limit] = []
        for limit in self.limits:
            extent = self.extent(limit)
            is_needed = features.search_bands or not self.is_allowed(None)
            if is_needed or extent.effects < longest.effects or extent.lines < longest.lines:
                if offered and extent <= self.extent(offered[-1]):
                    if limit != features.search_effects or self.loss(limit) >= self.loss(
                        offered[-1]
                    ):
                        continue
                    offered.pop()
                offered.append(limit)
        return offered if features.search_bands else [*offered, None]

    def is_allowed(self, limit: Limit) -> bool:
        features = self.folds[0].ladder.long_recipe.spec.features
        if limit is None and features.search_bands:
            return False
        effects = max(fold.extent(None).effects for fold in self.folds) if limit is None else limit
        return effects <= (features.search_effects or inf)

    def excess(self, limit: Limit) -> float:
        """Returns how far a size's loss lies beyond the tolerance, as a share of the best loss."""
        best = min(map(self.loss, self.offered)) or 1e-300
        scale = np.clip(_SAVINGS * (self.loss(0) - best), best / _SAVINGS, best)
        tolerance = self.folds[0].ladder.long_recipe.spec.features.search_tolerance
        return float(self.loss(limit) - best - tolerance * scale) / best

    def choice(self) -> Limit:
        allowed = [limit for limit in self.offered if self.is_allowed(limit)]
        good = (limit for limit in allowed if self.excess(limit) <= 0)
        return next(good, min(allowed, key=self.loss))

    @property
    def has_levelled_off(self) -> bool:
        """Whether a short model is within the tolerance, and the last two sizes added nothing."""
        best = min(self.limits, key=self.loss)
        return best in self.limits[:-2] and self.excess(best) <= 0

    @property
    def is_hopeless(self) -> bool:
        """Whether no larger short model is likely to come within the tolerance."""
        last = self.limits[-1]
        return self.excess(last) > _REACH * (_USUALLY_MEASURED / last) ** 2


def choose_sizes(
    final: Ladder, outer: Sequence[Ladder], visit: Visit, report: Callable[[float], None]
) -> list[Recipe]:
    """Returns the model's recipe, with the loss at each size, and then each outer fold's."""
    asked = final.long_recipe.spec.features
    folds = [fold for fold in map(OuterFold, outer) if fold.rows.rows]
    # A lone fold has no others to choose its size for it.
    if len(folds) < 2:
        return [_recipe(ladder, _largest_size(ladder)) for ladder in (final, *outer)]
    scouts = folds[-_SCOUTS:]
    is_free = not (asked.search_effects or asked.search_bands)
    is_scouted = is_free and min(fold.rows.rows for fold in scouts) >= _SCOUTED_ROWS
    losses = _climb(scouts if is_scouted else folds, visit, report)
    if len(losses.folds) < len(folds) and min(map(losses.excess, losses.limits)) < _CLEAR_MISS:
        losses = _climb(folds, visit, report)

    def sized(ladder: Ladder) -> tuple[Limit, Recipe]:
        others = [fold for fold in losses.folds if fold.ladder is not ladder]
        if (limit := SizeLosses(others, losses.limits).choice()) is None:
            # This long model may have more effects than the folds' had.
            limit = _largest_size(ladder)
        else:
            usual = max(fold.ladder.short(limit).error for fold in others)
            limit = _sound_size(ladder, limit, _UNUSUAL * usual + asked.search_tolerance)
        return limit, _recipe(ladder, limit)

    (taken, chosen), *own = visit(sized, [final, *outer])
    pick = taken if taken in losses.offered else losses.choice()
    sizes = tuple(
        Size(
            effects=effects, lines=lines, loss=min(losses.loss(limit), 1e300), chosen=limit == pick
        )
        for limit in losses.offered
        for effects, lines in [losses.extent(limit)]
    )
    chosen = replace(chosen, choices=replace(chosen.choices, sizes=sizes))
    return [chosen, *(recipe for _, recipe in own)]


def with_printed_size(model: Model) -> Model:
    """Gives the chosen size the model's own counts, in place of those of a typical fold."""
    if not model.sizes:
        return model
    printout = Printout(model)
    own = {"effects": len(printout.effects), "lines": printout.line_count}
    [chosen] = (size.model_copy(update=own) for size in model.sizes if size.chosen)
    at = [size.chosen for size in model.sizes].index(True)
    # A neighbour that the model has overtaken is no other size.
    shorter = (size for size in model.sizes[:at] if _counts(size) < _counts(chosen))
    longer = (size for size in model.sizes[at + 1 :] if _counts(size) > _counts(chosen))
    return model.model_copy(update={"sizes": (*shorter, chosen, *longer)})


def _counts(size: Size) -> Extent:
    return Extent(size.effects, size.lines)


def _climb(folds: Sequence[OuterFold], visit: Visit, report: Callable[[float], None]) -> SizeLosses:
    """Measures ever larger sizes, until a larger one would be of no use."""
    asked = folds[0].ladder.long_recipe.spec.features.search_effects or 0
    limits = _limits(asked)
    for count, limit in enumerate(limits, 1):
        list(visit(partial(_measure, (None, 0, limit)), folds))
        report(count / len(limits))
        losses = SizeLosses(folds, limits[:count])
        if limit >= asked and losses.has_levelled_off:
            break
        if limit >= max(asked, _ALWAYS_MEASURED):
            is_settled = bool(asked) or losses.choice() is not None
            if losses.is_hopeless or (is_settled and limit >= _USUALLY_MEASURED):
                break
    return losses


def _measure(limits: Sequence[Limit], fold: OuterFold) -> list[float]:
    fold.ladder.fit_long_model()
    return list(map(fold.loss, limits))


def _largest_size(ladder: Ladder) -> Limit:
    """Returns the largest size that the spec allows."""
    asked = ladder.long_recipe.spec.features
    if asked.search_bands:
        return asked.search_effects or _USUALLY_MEASURED
    is_too_long = asked.search_effects and ladder.long_model.extent.effects > asked.search_effects
    return asked.search_effects if is_too_long else None


def _sound_size(ladder: Ladder, limit: int, most_error: float) -> int:
    """Stepwise selection can go wrong on one set of rows, so a poor model takes the next size."""
    limits = _limits(ladder.long_recipe.spec.features.search_effects)
    allowed = (
        each for each in limits if each <= (ladder.long_recipe.spec.features.search_effects or inf)
    )
    tried = list(allowed)[: limits.index(limit) + 3]
    sound = (each for each in tried if ladder.short(each).error <= most_error and each >= limit)
    return next(sound, limit)


def _recipe(ladder: Ladder, limit: Limit) -> Recipe:
    if limit is None:
        return ladder.long_recipe
    # Each size grows from the one before it.
    shorts = [ladder.short(each) for each in _limits(limit) if each <= limit]
    return ladder.recipe(shorts[-1])


def _limits(asked: int | None) -> list[int]:
    return sorted({*_LIMITS, asked or 1})
