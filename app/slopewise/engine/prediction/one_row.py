"""Raw scores for one row in plain Python, where numpy's cost per call would be most of the work.

A model is compiled once into closures. They do the arithmetic of `Model.scores` in the same order,
so the two agree to the last bit; a property test holds them to that.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from math import floor, isnan, nan, prod, sqrt
from time import gmtime
from typing import assert_never

import numpy as np

from slopewise.engine.data.table import Floats, Row
from slopewise.engine.model import Model
from slopewise.engine.terms.expressions import (
    DAYS_OF_YEAR,
    SECONDS_PER_DAY,
    UNSEEN,
    Bins,
    Calendar,
    CalendarPart,
    Clamp,
    Difference,
    Expression,
    Fill,
    Function,
    Indicator,
    Key,
    Levels,
    Product,
    Ramp,
    Ratio,
    Source,
    children,
)
from slopewise.engine.terms.groups import Group, Terms

# The logarithms are numpy's, whose last bit can differ from the math module's.
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "log": lambda x: float(np.log(x)) if x > 0 else nan,
    "log1p": lambda x: float(np.log1p(x)) if x > -1 else nan,
    "sqrt": lambda x: sqrt(x) if x >= 0 else nan,
    "days": lambda x: x / SECONDS_PER_DAY,
}
_DAY_CODES = {(day.month, day.day): code for code, day in enumerate(DAYS_OF_YEAR)}
_CALENDAR: dict[CalendarPart, Callable[[int], int]] = {
    "month": lambda seconds: gmtime(seconds).tm_mon - 1,
    "weekday": lambda seconds: (seconds // SECONDS_PER_DAY + 3) % 7,
    "hour": lambda seconds: seconds // 3600 % 24,
    "week": lambda seconds: min((gmtime(seconds).tm_yday - 1) // 7, 51),
    "day": lambda seconds: _DAY_CODES[gmtime(seconds)[1:3]],
    "monthday": lambda seconds: (
        30 if gmtime(seconds + SECONDS_PER_DAY).tm_mday == 1 else gmtime(seconds).tm_mday - 1
    ),
}


Weighted = list[tuple[Sequence[float], float]]
"""By plain group: a row's weight for each output, and what that is multiplied by."""


class RowScorer:
    def __init__(self, model: Model) -> None:
        self._base, parts = model.base, model.decomposition
        self._groups = [
            (group.row_weights(list(map(compile_code, group.keys))), _multiplier(group))
            for group in parts.plain
        ]
        self._subjects = list(map(_number, parts.subjects))
        self._rules = parts.rule_scores if parts.subjects else None

    def weighted(self, row: Row) -> Weighted:
        return [(weights(row), times(row) if times else 1.0) for weights, times in self._groups]

    def subjects(self, rows: Sequence[Row]) -> Floats:
        """Returns what the rules read: subjects × rows."""
        return np.array([[subject(row) for subject in self._subjects] for row in rows]).T

    def scores(self, rows: Sequence[Weighted], subjects: Floats) -> Floats:
        """Returns raw scores: rows × outputs."""
        totals = []
        for terms in rows:
            for output, total in enumerate(self._base):
                # Not `sum`, which rounds differently from Python 3.12 on.
                for weights, multiplier in terms:
                    total += weights[output] * multiplier
                totals.append(total)
        scores = np.array(totals).reshape(len(rows), -1)
        return scores if self._rules is None else scores + self._rules.at(subjects).T

    def contributions(self, rows: Sequence[Weighted]) -> Floats:
        """Returns what each group adds: plain groups × rows × outputs."""
        values = [w * times for group in zip(*rows, strict=True) for ws, times in group for w in ws]
        return np.array(values).reshape(len(self._groups), len(rows), len(self._base))


def compile_cell(terms: Terms) -> Callable[[Row], int]:
    """Returns a row's index into `cells`, or UNSEEN."""
    places = {cell: place for place, cell in enumerate(terms.cells)}
    codes = list(map(compile_code, terms.keys))
    return lambda row: places.get(tuple([code(row) for code in codes]), UNSEEN)


def _multiplier(group: Group) -> Callable[[Row], float] | None:
    if group.value is None:
        return None
    value, center = _number(group.value), group.center
    return lambda row: value(row) - center


def compile_code(key: Key) -> Callable[[Row], int]:
    missing = key.size - 1
    match key:
        case Levels(name=name):
            positions = dict([*key.positions.items(), (None, missing)])
            return lambda row: positions.get(row[name], UNSEEN)
        case Bins(edges=edges):
            value = _number(key.of)
            return lambda row: missing if isnan(x := value(row)) else bisect_right(edges, x)
        case Calendar(column=name):
            part = _CALENDAR[key.part]
            return lambda row: missing if (x := row[name]) is None else part(floor(x))
        case _:
            assert_never(key)


def _number(expression: Expression) -> Callable[[Row], float]:
    if isinstance(expression, Source):
        name, codes_left_out = expression.name, expression.without
        if codes_left_out:
            return lambda row: nan if (x := row[name]) is None or x in codes_left_out else x
        return lambda row: nan if (x := row[name]) is None else x
    if isinstance(expression, Fill) and isinstance(of := expression.of, Source) and not of.without:
        name, value = of.name, expression.value
        return lambda row: value if (x := row[name]) is None else x
    if isinstance(expression, Indicator) and isinstance(key := expression.key, Levels):
        name, levels, negated = key.name, (*key.levels, None), expression.negated
        chosen = {levels[code]: float(not negated) for code in expression.codes}
        otherwise = float(negated)
        return lambda row: chosen.get(row[name], otherwise)
    if isinstance(expression, Indicator):
        code, codes, negated = (
            compile_code(expression.key),
            set(expression.codes),
            expression.negated,
        )
        return lambda row: float((code(row) in codes) != negated)
    parts = [_number(child) for child in children(expression)]
    first, last = parts[0], parts[-1]
    match expression:
        case Fill(value=value):
            return lambda row: value if isnan(x := first(row)) else x
        case Clamp(min=low, max=high):
            return lambda row: x if isnan(x := first(row)) else min(max(x, low), high)
        case Function():
            function = _FUNCTIONS[expression.op]
            return lambda row: function(first(row))
        case Product():
            return lambda row: prod([part(row) for part in parts])
        case Ratio():
            return lambda row: first(row) / (last(row) or nan)
        case Difference():
            return lambda row: first(row) - last(row)
        case Ramp(start=start, end=end):
            (low, high), width = expression.limits, end - start
            return lambda row: (
                ((low if (x := first(row)) < low else high if x > high else x) - start) / width
            )
        case _:
            assert_never(expression)
