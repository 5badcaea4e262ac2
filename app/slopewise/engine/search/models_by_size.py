"""One recipe's models at every size: its long model, and the short ones distilled from it."""

from dataclasses import dataclass, field

from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.long_model import Extent, LongModel
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.short_model import ShortModel
from slopewise.engine.search.shortening.stepwise import Stepwise
from slopewise.engine.search.shortening.teacher import Teacher

Limit = int | None
"""A size, as the most effects that a model may have. None stands for the long model."""
_LIMITS = (1, 2, 3, 5, 7, 10, 14, 20, 30, 45)


def limits_with(asked: int | None) -> list[int]:
    """Returns the sizes that are tried, in order, with any that the user asked for."""
    return sorted({*_LIMITS, asked or 1})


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
    """Whether these are for the model itself, which gets more effort than an outer fold."""
    fitted_long: LongModel | None = None
    _stepwise: Stepwise | None = None
    _shorts: dict[int, ShortModel] = field(default_factory=dict)

    def long(self) -> LongModel:
        if self.fitted_long is None:
            # Two classes must agree on which is positive.
            family = self.data.likelihood.family if self.data.is_classes else None
            self.fitted_long = LongModel.of(self.long_recipe, family)
        return self.fitted_long

    def short(self, effects: int) -> ShortModel:
        """Returns the model of at most that many effects. Each size grows from the last."""
        if self._stepwise is None:
            rows = SETTINGS.final_rows if self.is_final else SETTINGS.fold_rows
            self._stepwise = Stepwise(Teacher(self.data, self.long(), rows))
        if effects not in self._shorts:
            is_asked = effects == self.data.asked.search_effects
            prices, exchanges = SETTINGS.restart_prices if is_asked else (), SETTINGS.exchanges
            if not self.is_final:
                prices, exchanges = prices[:1], 1
            room = self._room(effects, Extent.of(self._stepwise.teacher.kept.groups))
            self._shorts[effects] = ShortModel.of(self._stepwise.sized(room, prices, exchanges))
        return self._shorts[effects]

    def extent(self, limit: Limit) -> Extent:
        return self.long().extent if limit is None else self.short(limit).extent

    def recipe(self, limit: Limit) -> Recipe:
        """Returns the model of that size as steps. Its weights are left to ordinary training."""
        if limit is None:
            return self.long_recipe
        *_, short = (self.short(each) for each in limits_with(limit) if each <= limit)
        return self.data.recipe.adding(short.as_steps(self.penalty)).with_penalty(self.penalty)

    def _room(self, effects: int, kept: Extent) -> Extent:
        """Returns what a model of that many effects has left to spend, beside its kept terms."""
        asked = self.data.asked
        each = SETTINGS.band_lines if asked.search_bands else SETTINGS.lines
        free = max(effects - kept.effects, 0)
        lines = max(each * max(effects, 2) - kept.lines, each * free - 1)
        return Extent(free, min(lines, asked.search_width, self.data.room // 2))
