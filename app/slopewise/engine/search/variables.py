"""What conditions may test: numbers with their knots, ratios, differences and categories."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.engine.data.roles import Roles
from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.rules import Columns, Subject
from slopewise.engine.terms.expressions import Calendar, Levels, values_of
from slopewise.engine.terms.layout import Layout

# A number has at most this many knots, which are found on the first rows.
_KNOTS = 256
_KNOT_ROWS = 50_000
# Only this many of a category's commonest levels are ever listed in a condition.
_LISTED_LEVELS = 100
# Gaps in a number are worth a condition from this many rows.
_LEAST_GAPS = 10
# Ratios and differences are sought among this many numbers, each with at least that many knots.
_PAIRED_NUMBERS, _PAIRED_KNOTS = 200, 12
_PAIRED_ROWS = 5_000
_MOST_RATIOS = _MOST_DIFFERENCES = 6
# Ramps on two columns cannot follow a ratio or a difference that varies this much less than either.
_PAIR_SPREAD = 0.9


@dataclass(frozen=True, eq=False)
class NumberVariable:
    subject: Subject
    knots: Floats
    """Where a ramp may start or end: round numbers near the quantiles."""
    ranks: Floats
    """Each knot's rank from 0 to 1, half by rows and half by position, so ties hide no value."""
    unit: float = 1
    """Knots are round in this unit, which is a minute for a time of day."""


@dataclass(frozen=True, eq=False)
class CategoryVariable:
    subject: Subject
    counts: Codes
    """How many rows have each code."""
    is_ordered: bool = False
    is_gap: bool = False
    """Whether it only says where a number is missing."""

    @cached_property
    def listable(self) -> Codes:
        """The codes of the levels that are common enough to be named in a condition."""
        commonest = np.argsort(-self.counts, kind="stable")[:_LISTED_LEVELS]
        return np.sort(commonest[self.counts[commonest] > 0])

    @cached_property
    def levels(self) -> int:
        return int(np.count_nonzero(self.counts))


Variable = NumberVariable | CategoryVariable


def number_names(layout: Layout, roles: Roles) -> list[str]:
    """Returns the columns and named results that are terms of the model, as lines or in bins."""
    linear = {group.value_name for group in layout.numeric}
    terms = linear.union(key.name for group in layout.keyed for key in group.keys)
    names = [c.name for c in roles.features if c.type in ("number", "datetime") and c.name in terms]
    names += [step.name for step in layout.steps if step.name and step.name in linear]
    return list(dict.fromkeys(names))


def find_variables(
    columns: Columns,
    layout: Layout,
    roles: Roles,
    *,
    is_forward: bool,
    unpaired: Mapping[str, int] | None,
) -> list[Variable]:
    """Keeps the `unpaired` numbers out of ratios and differences, or all if that is None."""
    scope, names = columns.scope, number_names(layout, roles)
    # A ramp on time would recall the past, and say nothing of the rows to come.
    usable = [
        n for n in names if not is_forward or not (n == roles.order_by or scope.number(n).dates)
    ]
    units = {column.name: 60 for column in roles.features if column.time_of_day}
    numbers = [v for n in usable if (v := _number(columns, Subject(n), units.get(n, 1)))]
    if unpaired is not None:
        amounts = [n.subject.column for n in numbers if len(n.knots) >= _PAIRED_KNOTS]
        amounts = [name for name in amounts if name not in unpaired][:_PAIRED_NUMBERS]
        numbers += filter(None, (_number(columns, pair) for pair in _pairs(columns, amounts)))
    return [*numbers, *_categories(columns, layout, roles, usable)]


def _categories(
    columns: Columns, layout: Layout, roles: Roles, numbers: Sequence[str]
) -> Iterator[CategoryVariable]:
    features = {column.name for column in roles.features}
    for key in {key.name: key for group in layout.keyed for key in group.keys}.values():
        is_part = isinstance(key, Calendar) and key.part != "day"
        is_usable = is_part or (isinstance(key, Levels) and key.name in features)
        if is_usable and columns.scope.keys(key.name) == (key,):
            codes, labels = columns.category(Subject(key.name))
            category = CategoryVariable(
                Subject(key.name), np.bincount(codes, None, len(labels)), is_part
            )
            if category.levels > 1:
                yield category
    for name in numbers:
        if (number := columns.scope.number(name)).gaps or number.codes:
            counts = np.bincount(columns.category(Subject(name)).codes, None, 2)
            if counts.min() >= _LEAST_GAPS:
                yield CategoryVariable(Subject(name), counts, is_gap=True)


def _number(columns: Columns, subject: Subject, unit: float = 1) -> NumberVariable | None:
    values = np.sort(columns.exact(subject)[:_KNOT_ROWS])
    knots = _knots(values, unit)
    number = columns.number(subject)
    with np.errstate(over="ignore"):
        scaled = number.place(knots)
    # Knots that single precision could not tell apart, or hold at all, are left out.
    distinct = np.append(True, np.diff(scaled) > 1e-5 * np.abs(scaled[1:]) + 1e-12)
    if len(knots := knots[distinct & (np.abs(scaled) < 1e12) & (np.abs(knots) < 1e140)]) < 2:
        return None
    rows = values.searchsorted(knots) + values.searchsorted(knots, "right")
    by_rows = (rows - rows[0]) / max(rows[-1] - rows[0], 1)
    return NumberVariable(subject, knots, (by_rows + np.linspace(0, 1, len(knots))) / 2, unit)


def _knots(ordered: Floats, unit: float) -> Floats:
    """Returns a number's values if they are few and repeat, or else round ones near quantiles."""
    distinct: Floats = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(distinct) <= min(_KNOTS, len(ordered)) // 2:
        return distinct
    # The values that fill most rows are kept exactly, since each may be a case of its own.
    marks = ordered[np.linspace(0, len(ordered) - 1, _KNOTS // 4).astype(int)]
    crowded = marks[1:][marks[1:] == marks[:-1]]
    bounds = distinct[
        np.linspace(0, len(distinct) - 1, min(_KNOTS, len(distinct) // 2)).astype(int)
    ]
    return np.unique(np.r_[distinct[0], crowded, roundest(bounds[:-1], bounds[1:], unit)])


def roundest(low: Floats, high: Floats, unit: float) -> Floats:
    """Returns the most central of the numbers with the fewest digits in each (low, high]."""
    chosen, middle = high.copy(), (low / 2 + high / 2) / unit
    with np.errstate(all="ignore"):
        finest = -np.floor(np.log10((high - low) / unit))
        for digits in (finest + 1, finest, finest - 1, finest - 2):
            # Powers of ten are exact only above one, so the smaller ones are divided by.
            up, down = 10.0 ** digits.clip(min=0), 10.0 ** -digits.clip(max=0)
            rounded = np.floor(middle * up / down + 0.5) * down / up * unit
            chosen = np.where((low < rounded) & (rounded <= high), rounded, chosen)
    return chosen


def _pairs(columns: Columns, names: Sequence[str]) -> Iterator[Subject]:
    """Yields ratios of amounts that grow together, then differences of numbers that do."""
    frame = columns.frame.take(slice(_PAIRED_ROWS))
    values = {name: values_of(columns.scope.number(name).filled, frame) for name in names}
    # The larger over the smaller reads best: rooms per household.
    names = sorted(names, key=lambda name: -float(values[name].mean()))
    positive = [n for n in names if values[n].min() > 0 and not columns.scope.number(n).dates]
    ratios = _close(positive, [np.log(values[name]) for name in positive])[:_MOST_RATIOS]
    differences = _close(names, [values[name] for name in names])
    room = min(len(names), _MOST_DIFFERENCES)
    yield from (Subject(above, over=below) for above, below in ratios)
    yield from [Subject(a, minus=b) for a, b in differences if (a, b) not in ratios][:room]


def _close(names: Sequence[str], values: Sequence[Floats]) -> list[tuple[str, str]]:
    """Returns the pairs whose difference varies less than either number, the closest first."""
    if len(names) < 2:
        return []
    products = np.cov(values)
    own, (first, second) = products.diagonal(), np.triu_indices(len(names), 1)
    least = np.minimum(own[first], own[second]).clip(min=1e-290)
    with np.errstate(over="ignore"):
        spreads = (own[first] + own[second] - 2 * products[first, second]) / least
    close = np.flatnonzero((spreads > 1e-9) & (spreads < _PAIR_SPREAD**2))
    return [(names[first[i]], names[second[i]]) for i in close[np.argsort(spreads[close])]]
