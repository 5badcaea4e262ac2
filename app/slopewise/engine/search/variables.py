"""Codes the inputs for the search, and adds the ratios that may be worth binning."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from slopewise.engine.expressions import Calendar, Key, Ratio, evaluate
from slopewise.engine.features.survey import LARGEST_VALUE
from slopewise.engine.search.edges import finest_edges
from slopewise.engine.search.inputs import UNLIMITED, Inputs, Range
from slopewise.engine.search.shapes import Variable
from slopewise.engine.table import Floats

_RATIOS = 6
_RATIO_COLUMNS, _RATIO_LEVELS = 200, 20
# Bins of two columns cannot resolve a ratio that varies this much less than either does.
_RATIO_SPREAD = 0.8


def code_variables(inputs: Inputs, ranges: Mapping[str, Range]) -> list[Variable]:
    numbers = [_number(inputs, name, ranges.get(name, UNLIMITED)) for name in inputs.numbers]
    amounts = [v.name for v in numbers if v.levels > _RATIO_LEVELS and inputs.unit(v.name) == 1]
    ratios = islice(_ratios(inputs, amounts[:_RATIO_COLUMNS]), _RATIOS)
    coded = [*numbers, *(_keyed(inputs, key) for key in inputs.keys), *ratios]
    return [variable for variable in coded if np.ptp(variable.codes) > 0]


def _keyed(inputs: Inputs, key: Key) -> Variable:
    [column] = [column for column in inputs.plan.inputs if column.name in key.columns]
    codes, ordered = key.codes(inputs.baseline.sample.frame), isinstance(key, Calendar)
    # Levels that only other rows have are counted too, since the final fit will see them.
    levels = max(key.size - 1, 0 if ordered else column.distinct)
    codes = np.where(codes == key.size - 1, levels, codes).astype(np.intp)
    return Variable(key.name, codes, levels, column.missing > 0, ordered)


def _number(inputs: Inputs, name: str, limits: Range) -> Variable:
    sample, spec = inputs.baseline.sample, inputs.baseline.sample.spec
    complete = any(column.name == name and not column.missing for column in inputs.plan.inputs)
    variable = _binned(name, inputs.raw(name, limits), not complete, inputs.unit(name))
    # Under any other spec a slope is not centred, and mostly repeats its cell's offset.
    centred = spec.intercept and spec.features.scaling != "none" and sample.task.has_ridge
    if not (centred and variable.is_divisible and name in inputs.baseline.positions):
        return variable
    term = inputs.term(name, limits)
    return replace(variable, standardised=sample.centred(term) / (sample.deviation(term) or 1))


def _binned(name: str, values: Floats, has_missing: bool, unit: float) -> Variable:
    edges = finest_edges(values, unit)
    codes = np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, side="right"))
    return Variable(name, codes, len(edges) + 1, has_missing, ordered=True, edges=edges)


def _ratios(inputs: Inputs, names: list[str]) -> Iterator[Variable]:
    for over, under in _proportional_pairs({name: inputs.raw(name) for name in names}):
        above, below = (inputs.scope.number(name).raw for name in (over, under))
        values = evaluate(Ratio(numerator=above, denominator=below), inputs.baseline.sample.frame)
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
