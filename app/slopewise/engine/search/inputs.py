"""The numbers and categories that the search may use, as the user's own steps have left them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.engine.expressions import SECONDS_PER_DAY, Calendar, Key, evaluate
from slopewise.engine.features.scope import Scope
from slopewise.engine.plan import Plan
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.table import Floats


@dataclass(frozen=True)
class Range:
    """The limits within which a number is read."""

    low: float = -np.inf
    high: float = np.inf
    saving: float = 0
    """The log-likelihood that clipping saves the linear model."""

    @property
    def span(self) -> float:
        return self.high - self.low


UNLIMITED = Range()


@dataclass(frozen=True)
class Inputs:
    baseline: Baseline
    plan: Plan
    scope: Scope

    @cached_property
    def numbers(self) -> list[str]:
        """Columns and named results that are terms of the model, as numbers or in bins."""
        recipe, linear = self.baseline.recipe, self.baseline.positions
        terms = {key.name for key in self._model_keys}.union(linear)
        names = [c.name for c in self.plan.features if not c.is_discrete and c.name in terms]
        names += [step.name for step in recipe.steps if step.name and step.name in linear]
        return [name for name in dict.fromkeys(names) if _varies(self.raw(name))]

    @cached_property
    def keys(self) -> list[Key]:
        """Categories and calendar parts that are terms of the model."""
        categories = {column.name for column in self.plan.features if column.is_discrete}
        return [k for k in self._model_keys if k.name in categories or isinstance(k, Calendar)]

    def raw(self, name: str, limits: Range = UNLIMITED) -> Floats:
        """What bins read: NaN where it is missing."""
        values = evaluate(self.scope.number(name).raw, self.baseline.sample.frame)
        return values.clip(limits.low, limits.high)

    def term(self, name: str, limits: Range) -> Floats:
        """What a linear term or a slope reads."""
        values = evaluate(self.scope.number(name).filled, self.baseline.sample.frame)
        term: Floats = values.clip(limits.low, limits.high) / self.unit(name)
        return term

    def unit(self, name: str) -> float:
        return SECONDS_PER_DAY if self.scope.number(name).dates else 1

    @cached_property
    def _model_keys(self) -> list[Key]:
        parts = self.baseline.recipe.keyed
        return list({key.name: key for part in parts for key in part.terms.keys}.values())


def _varies(values: Floats) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
