"""One recipe's models at every size: its long model, and the short ones distilled from it."""

from dataclasses import dataclass, field
from typing import Final, NamedTuple

from slopewise.engine.fitting.fit import Fitted
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.long_model import Extent, LongModel
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.short_model import ShortModel
from slopewise.engine.search.shortening.stepwise import Stepwise
from slopewise.engine.search.shortening.teacher import Teacher

SizeLimit = int | None
"""The most effects that a model may have, or `LONG`."""
LONG: Final = None
NO_EFFECTS = 0
_SHORT_SIZES = (1, 2, 3, 5, 7, 10, 14, 20, 30, 45)


class Chosen(NamedTuple):
    recipe: Recipe
    fitted: Fitted | None
    """The recipe's fit, if measuring its size has made that already."""


def short_sizes(asked: int | None) -> list[int]:
    """Returns the sizes that are tried, in order, with any that the user asked for."""
    return sorted({*_SHORT_SIZES, asked or 1})


@dataclass(eq=False)
class ModelsBySize:
    """Makes each model when it is first wanted, since most of them never are.

    It uses no `cached_property`, under whose lock the folds' threads would take turns.
    """

    data: SearchData
    long_recipe: Recipe
    penalty: FittedPenalty
    """The penalty that goes with the steps of any size."""
    is_final: bool
    """Whether these are for the final recipe, which gets more effort than an outer fold."""
    _long: LongModel | None = None
    _stepwise: Stepwise | None = None
    _shorts: dict[int, ShortModel] = field(default_factory=dict)

    def long(self) -> LongModel:
        if self._long is None:
            # Two classes must agree on which is positive.
            family = self.data.likelihood.family if self.data.is_classes else None
            self._long = LongModel.of(self.long_recipe, family)
        return self._long

    def short(self, effects: int) -> ShortModel:
        """Returns the model of at most that many effects. Each size grows from the one below it."""
        smaller = (size for size in short_sizes(self.data.asked.search_effects) if size < effects)
        for size in (*smaller, effects):
            if size not in self._shorts:
                self._shorts[size] = self._next_short(size)
        return self._shorts[effects]

    def extent(self, size: SizeLimit) -> Extent:
        return self.long().extent if size is LONG else self.short(size).extent

    def chosen(self, size: SizeLimit) -> Chosen:
        """Returns the model of that size as steps. Its weights are left to ordinary training."""
        if size is LONG:
            return Chosen(self.long_recipe, self._long.fitted if self._long else None)
        steps = self.short(size).as_steps(self.penalty)
        return Chosen(self.data.recipe.with_searched(steps, self.penalty), None)

    def _next_short(self, effects: int) -> ShortModel:
        if self._stepwise is None:
            rows = SETTINGS.final_rows if self.is_final else SETTINGS.fold_rows
            self._stepwise = Stepwise(Teacher(self.data, self.long(), rows))
        prices = SETTINGS.restart_prices if effects == self.data.asked.search_effects else ()
        effort = (prices, SETTINGS.exchanges) if self.is_final else (prices[:1], 1)
        room = self._room(effects, Extent.of(self._stepwise.teacher.kept.groups))
        return ShortModel.of(self._stepwise.sized(room, *effort))

    def _room(self, effects: int, kept: Extent) -> Extent:
        """Returns what a model of that many effects has left to spend, beside its kept terms."""
        asked = self.data.asked
        each = SETTINGS.band_lines if asked.search_bands else SETTINGS.lines
        free = max(effects - kept.effects, 0)
        lines = max(each * max(effects, 2) - kept.lines, each * free - 1)
        return Extent(free, min(lines, asked.search_width, self.data.room // 2))
