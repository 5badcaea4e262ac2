"""The variables that the search may use, as the user's own steps have left them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from slopewise.engine.expressions import SECONDS_PER_DAY, Calendar, Key, Ratio, evaluate, sources
from slopewise.engine.features.scope import Number, Scope
from slopewise.engine.plan import Plan
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.edges import finest_edges, inlier_range
from slopewise.engine.search.fits import Fit
from slopewise.engine.search.shapes import Variable
from slopewise.engine.steps import Clip
from slopewise.engine.table import Floats

_RATIOS = 6
_RATIO_COLUMNS, _RATIO_LEVELS = 200, 20
# Bins of two columns cannot resolve a ratio that varies this much less than either does.
_RATIO_SPREAD = 0.8
# Log-likelihood by which outliers must bear out a linear term, to be left in it.
_LINEAR_TAIL = 2.0
# Each costs a fit, so only this many numbers, with the furthest outliers, are tried clipped.
_SUSPECTS = 24


@dataclass(frozen=True)
class Range:
    """The limits within which a number's linear term and slopes read it."""

    low: float
    high: float
    saving: float = 0
    """The log-likelihood that clipping saves the linear model."""

    @property
    def span(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Inputs:
    baseline: Baseline
    plan: Plan
    scope: Scope

    @cached_property
    def numbers(self) -> dict[str, Number]:
        """Columns and named results that are terms of the model, as numbers or in bins."""
        recipe = self.baseline.recipe
        names = [column.name for column in self.plan.features if not column.is_discrete]
        binned = {key.name for part in recipe.keyed for key in part.terms.keys}
        linear = self.baseline.positions
        names = [name for name in names if name in linear or name in binned]
        names += [step.name for step in recipe.steps if step.name and step.name in linear]
        numbers = {name: self.scope.number(name) for name in names}
        return {name: number for name, number in numbers.items() if _varies(self._raw(number))}

    def clipped(self, fit: Fit) -> tuple[Fit, dict[str, Range]]:
        """Hold each number within its inliers, unless its outliers follow its linear term."""
        steps = self.baseline.recipe.steps
        own = {step.name or step.column for step in steps if isinstance(step, Clip)}
        raw = {name: self._raw(number) for name, number in self.numbers.items() if name not in own}
        ranges = {name: Range(float(np.nanmin(x)), float(np.nanmax(x))) for name, x in raw.items()}
        inliers = {name: Range(*inlier_range(x)) for name, x in raw.items()}
        suspects = [name for name in raw if inliers[name] != ranges[name]]
        suspects.sort(key=lambda name: inliers[name].span / ranges[name].span)
        for name in suspects[:_SUSPECTS]:
            trial = fit
            if name in self.baseline.positions:
                trial = self.baseline.with_number(fit, name, self.term(name, inliers[name]))
            if (saving := fit.cost - trial.cost) > -_LINEAR_TAIL:
                fit, ranges[name] = trial, replace(inliers[name], saving=saving)
        return self.baseline.settled(fit) if suspects else fit, ranges

    def variables(self, ranges: Mapping[str, Range]) -> list[Variable]:
        numbers = [self._number(name, ranges.get(name)) for name in self.numbers]
        keyed = [self._keyed(key) for key in self._keys()]
        found = [*numbers, *keyed, *islice(self._ratios(numbers), _RATIOS)]
        return [variable for variable in found if np.ptp(variable.codes) > 0]

    def term(self, name: str, limits: Range | None) -> Floats:
        number = self.numbers[name]
        values = evaluate(number.filled, self.baseline.sample.frame)
        values = values if limits is None else values.clip(limits.low, limits.high)
        return values / SECONDS_PER_DAY if number.dates else values

    def _raw(self, number: Number) -> Floats:
        return evaluate(number.raw, self.baseline.sample.frame)

    def _keys(self) -> Iterator[Key]:
        names = {column.name for column in self.plan.features if column.is_discrete}
        keys = (key for part in self.baseline.recipe.keyed for key in part.terms.keys)
        for key in dict.fromkeys(keys):
            if (key.name in names or isinstance(key, Calendar)) and self.scope.keys(key.name) == (
                key,
            ):
                yield key

    def _has_missing(self, columns: tuple[str, ...]) -> bool:
        return any(column.missing for column in self.plan.inputs if column.name in columns)

    def _keyed(self, key: Key) -> Variable:
        codes = key.codes(self.baseline.sample.frame).astype(np.intp)
        ordered = isinstance(key, Calendar)
        distinct = [column.distinct for column in self.plan.inputs if column.name == key.name]
        # Levels that only other rows have are counted too, since the final fit will see them.
        levels = max([key.size - 1, *distinct])
        codes[codes == key.size - 1] = levels
        return Variable(key.name, codes, levels, self._has_missing(key.columns), ordered)

    def _number(self, name: str, limits: Range | None) -> Variable:
        number, sample = self.numbers[name], self.baseline.sample
        raw = self._raw(number)
        raw = raw if limits is None else raw.clip(limits.low, limits.high)
        gaps = self._has_missing(sources(number.raw)) or sources(number.raw) != (name,)
        variable = _binned(name, raw, gaps, SECONDS_PER_DAY if number.dates else 1)
        spec = sample.spec
        # In any other spec a slope is not centred, and mostly repeats its cell's offset.
        centred = spec.intercept and spec.features.scaling != "none" and sample.task.has_ridge
        if not (centred and variable.is_divisible):
            return variable
        term = self.term(name, limits)
        return replace(variable, standardised=sample.centred(term) / (sample.deviation(term) or 1))

    def _ratios(self, numbers: list[Variable]) -> Iterator[Variable]:
        """Of amounts that grow together, such as people and households: the closest pairs first."""
        names = [v.name for v in numbers if v.levels > _RATIO_LEVELS]
        raw = {name: self._raw(self.numbers[name]) for name in names[:_RATIO_COLUMNS]}
        floors = {name: np.nanquantile(x, 0.005) for name, x in raw.items()}
        names = [name for name in raw if floors[name] > 0 and not self.numbers[name].dates]
        if len(names) < 2:
            return
        logs = np.log([np.maximum(raw[name], floors[name]) for name in names])
        products = np.cov(np.nan_to_num(logs - np.nanmean(logs, axis=1, keepdims=True)))
        own = products.diagonal()
        spreads = (own + own[:, None] - 2 * products) / (np.minimum.outer(own, own) + 1e-300)
        for pair in sorted(combinations(range(len(names)), 2), key=lambda pair: spreads[pair]):
            # The larger over the smaller reads best: rooms per household.
            over, under = sorted((names[index] for index in pair), key=lambda name: -floors[name])
            if 1e-9 < spreads[pair] < _RATIO_SPREAD**2:
                ratio = Ratio(numerator=self.numbers[over].raw, denominator=self.numbers[under].raw)
                values = evaluate(ratio, self.baseline.sample.frame)
                name = self.scope.unused_name(f"{over}/{under}")
                yield replace(_binned(name, values, True, 1), ratio_of=(over, under))


def _varies(values: Floats) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def _binned(name: str, values: Floats, has_missing: bool, unit: float) -> Variable:
    edges = finest_edges(values, unit)
    codes = np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, side="right"))
    return Variable(name, codes, len(edges) + 1, has_missing, ordered=True, edges=edges)
