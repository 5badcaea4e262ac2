"""Chooses a size from a table of losses, by outer fold and size. Nothing here fits a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from slopewise.engine.model import Size
from slopewise.engine.search.long_model import Extent
from slopewise.engine.search.models_by_size import LONG, NO_EFFECTS, SizeLimit
from slopewise.engine.spec import Features

# Sizes up to this are always measured.
_ALWAYS_MEASURED = 10
# Sizes up to this are measured while they may still be chosen.
USUALLY_MEASURED = 20
# A size of n effects is hopeless if its loss exceeds the tolerance by this × (20 / n)².
_REACH = 0.015
# Where the loss is nearly all noise, a share of it may be all that a model saves. The tolerance
# is then a share of this many times the saving, but of no less than a tenth of the loss.
_SAVINGS = 10


class Measured(NamedTuple):
    """How one fold's model of one size did on that fold's test rows."""

    total: float
    """The weighted sum of the rows' losses."""
    weight: float
    """The sum of their weights."""
    extent: Extent


@dataclass(frozen=True)
class SizeLosses:
    """The losses of the short `sizes`, the long model and the one with no effects, by fold."""

    folds: Sequence[Mapping[SizeLimit, Measured]]
    sizes: Sequence[int]
    asked: Features
    is_squared_error: bool

    def loss(self, size: SizeLimit) -> float:
        """Returns the mean over all the folds' rows, or its root if it is a squared error."""
        measured = [fold[size] for fold in self.folds]
        mean = sum(each.total for each in measured) / sum(each.weight for each in measured)
        return float(mean**0.5 if self.is_squared_error else mean)

    def extent(self, size: SizeLimit) -> Extent:
        """Returns that of the median fold."""
        return sorted(fold[size].extent for fold in self.folds)[len(self.folds) // 2]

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
        """Returns the offered sizes as a model lists them.

        A size that is taken but not offered stands in for the choice, and is listed with its loss.
        """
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
        is_hopeless = self.excess(last) > _REACH * (USUALLY_MEASURED / last) ** 2
        is_settled = bool(asked) or self.choice() is not LONG
        return is_hopeless or (is_settled and last >= USUALLY_MEASURED)

    def _is_allowed(self, size: SizeLimit) -> bool:
        if size is not LONG:
            return size <= (self.asked.search_effects or inf)
        effects = max(fold[LONG].extent.effects for fold in self.folds)
        return not self.asked.search_bands and effects <= (self.asked.search_effects or inf)
