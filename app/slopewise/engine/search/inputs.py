"""The numbers, categories and ratios that the search may use, clipped and coded at their finest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from slopewise.engine.data.roles import Roles
from slopewise.engine.data.table import Floats
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.shapes import Variable, finest_edges
from slopewise.engine.search.working_fit import WorkingFit
from slopewise.engine.steps import Clip
from slopewise.engine.terms.expressions import SECONDS_PER_DAY, Calendar, Key, Ratio, values_of
from slopewise.engine.terms.scope import Scope
from slopewise.engine.terms.survey import LARGEST_VALUE

# Log-likelihood by which outliers must bear out a linear term, to be left in it.
_LINEAR_TAIL = 2.0
# Each costs a fit, so only this many numbers, with the furthest outliers, are tried clipped.
_SUSPECTS = 24
_RATIOS = 6
_RATIO_COLUMNS, _RATIO_LEVELS = 200, 20
# Bins of two columns cannot resolve a ratio that varies this much less than either does.
_RATIO_SPREAD = 0.8


@dataclass(frozen=True)
class Bounds:
    """The limits within which a number is read."""

    low: float = -np.inf
    high: float = np.inf
    saving: float = 0
    """The log-likelihood that clipping saves the linear model."""

    @property
    def span(self) -> float:
        return self.high - self.low


UNLIMITED = Bounds()


@dataclass(frozen=True)
class SearchInputs:
    baseline: Baseline
    roles: Roles
    scope: Scope

    @cached_property
    def numbers(self) -> list[str]:
        """Columns and named results that are terms of the model, as numbers or in bins."""
        layout, linear = self.baseline.layout, self.baseline.positions
        terms = {key.name for key in self._model_keys}.union(linear)
        names = [c.name for c in self.roles.features if not c.is_discrete and c.name in terms]
        names += [step.name for step in layout.steps if step.name and step.name in linear]
        # Bins of the moment itself could only recall the past.
        return [
            n for n in dict.fromkeys(names) if n != self.roles.order_by and _varies(self.raw(n))
        ]

    @cached_property
    def keys(self) -> list[Key]:
        """Categories and calendar parts that are terms of the model."""
        categories = {column.name for column in self.roles.features if column.is_discrete}
        return [k for k in self._model_keys if k.name in categories or isinstance(k, Calendar)]

    def raw(self, name: str, limits: Bounds = UNLIMITED) -> Floats:
        """What bins read: NaN where it is missing."""
        values = values_of(self.scope.number(name).raw, self.baseline.sample.frame)
        return values.clip(limits.low, limits.high)

    def term(self, name: str, limits: Bounds) -> Floats:
        """What a linear term or a slope reads."""
        values = values_of(self.scope.number(name).filled, self.baseline.sample.frame)
        term: Floats = values.clip(limits.low, limits.high) / self.unit(name)
        return term

    def unit(self, name: str) -> float:
        return SECONDS_PER_DAY if self.scope.number(name).dates else 1

    @cached_property
    def _model_keys(self) -> list[Key]:
        groups = self.baseline.layout.keyed
        return list({key.name: key for group in groups for key in group.keys}.values())


def _varies(values: Floats) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def clip_outliers(inputs: SearchInputs, fit: WorkingFit) -> tuple[WorkingFit, dict[str, Bounds]]:
    """A number is held within its inliers or, if its outliers follow the line, its whole range."""
    baseline = inputs.baseline
    own = {step.name or step.column for step in baseline.layout.steps if isinstance(step, Clip)}
    ranges, inliers = {}, {}
    for name in inputs.numbers:
        if name in baseline.positions and name not in own:
            values = inputs.raw(name)
            distinct = np.unique(values[~np.isnan(values)])
            ranges[name], inliers[name] = _extent(distinct), _extent(_inliers(distinct))
    suspects = [name for name in ranges if inliers[name] != ranges[name]]
    suspects.sort(key=lambda name: inliers[name].span / ranges[name].span)
    for name in suspects[:_SUSPECTS]:
        trial = baseline.with_number(fit, name, inputs.term(name, inliers[name]))
        if (saving := fit.cost - trial.cost) > -_LINEAR_TAIL:
            fit, ranges[name] = trial, replace(inliers[name], saving=saving)
    return baseline.settled(fit) if suspects else fit, ranges


def _extent(ordered: Floats) -> Bounds:
    return Bounds(float(ordered[0]), float(ordered[-1]))


def _inliers(distinct: Floats) -> Floats:
    """No further from the middle 90% than it is wide.

    Repeats count once, or a column that is nearly all zeros would have no other inlier.
    """
    tail = len(distinct) // 20
    low, high = distinct[tail], distinct[-1 - tail]
    near = (distinct >= low - (high - low)) & (distinct <= high + (high - low))
    return np.compress(near, distinct)


def code_variables(inputs: SearchInputs, ranges: Mapping[str, Bounds]) -> list[Variable]:
    numbers = [_number(inputs, name, ranges.get(name, UNLIMITED)) for name in inputs.numbers]
    amounts = [v.name for v in numbers if v.levels > _RATIO_LEVELS and inputs.unit(v.name) == 1]
    ratios = islice(_ratios(inputs, amounts[:_RATIO_COLUMNS]), _RATIOS)
    coded = [*numbers, *(_keyed(inputs, key) for key in inputs.keys), *ratios]
    return [variable for variable in coded if np.ptp(variable.codes) > 0]


def _keyed(inputs: SearchInputs, key: Key) -> Variable:
    [column] = [column for column in inputs.roles.inputs if column.name in key.columns]
    codes, ordered = key.codes(inputs.baseline.sample.frame), isinstance(key, Calendar)
    # Levels that only other rows have are counted too, since the final fit will see them.
    levels = max(key.size - 1, 0 if ordered else column.distinct)
    codes = np.where(codes == key.size - 1, levels, codes).astype(np.intp)
    return Variable(key.name, codes, levels, column.missing > 0, ordered)


def _number(inputs: SearchInputs, name: str, limits: Bounds) -> Variable:
    sample, spec = inputs.baseline.sample, inputs.baseline.sample.spec
    complete = any(c.name == name and not (c.missing or c.codes) for c in inputs.roles.inputs)
    variable = _binned(name, inputs.raw(name, limits), not complete, inputs.unit(name))
    # Under any other spec a slope is not centred, and mostly repeats its cell's offset.
    centred = spec.intercept and spec.features.scaling != "none" and sample.likelihood.has_ridge
    if not (centred and variable.is_divisible and name in inputs.baseline.positions):
        return variable
    term = inputs.term(name, limits)
    return replace(variable, standardised=sample.centred(term) / (sample.deviation(term) or 1))


def _binned(name: str, values: Floats, has_missing: bool, unit: float) -> Variable:
    edges = finest_edges(values, unit)
    codes = np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, side="right"))
    return Variable(name, codes, len(edges) + 1, has_missing, ordered=True, edges=edges)


def _ratios(inputs: SearchInputs, names: list[str]) -> Iterator[Variable]:
    for over, under in _proportional_pairs({name: inputs.raw(name) for name in names}):
        above, below = (inputs.scope.number(name).raw for name in (over, under))
        values = values_of(Ratio(numerator=above, denominator=below), inputs.baseline.sample.frame)
        if np.fmax.reduce(np.abs(values)) < LARGEST_VALUE**0.5:
            name = inputs.scope.unused_name(f"{over}/{under}")
            yield replace(_binned(name, values, True, 1), ratio_of=(over, under))


def _proportional_pairs(columns: Mapping[str, Floats]) -> Iterator[tuple[str, str]]:
    """Positive amounts that grow together, such as rooms and households: the closest first."""
    floors = {name: np.nanquantile(values, 0.005) for name, values in columns.items()}
    # The larger over the smaller reads best: rooms per household.
    names = sorted((name for name in floors if floors[name] > 0), key=lambda name: -floors[name])
    if len(names) < 2:
        return
    logs = np.log([np.maximum(columns[name], floors[name]) for name in names])
    products = np.cov(np.nan_to_num(logs - np.nanmean(logs, axis=1, keepdims=True)))
    own = products.diagonal()
    spreads = (own + own[:, None] - 2 * products) / np.minimum.outer(own, own).clip(min=1e-100)
    for over, under in sorted(combinations(range(len(names)), 2), key=lambda pair: spreads[pair]):
        if 1e-9 < spreads[over, under] < _RATIO_SPREAD**2:
            yield names[over], names[under]
