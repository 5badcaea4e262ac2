"""The small language that steps compile to. Numpy reads it here; the exports translate it.

An expression gives a number per row, or missing. Missing spreads upward until a `Fill`.
A key gives a code per row, which picks a weight from a table.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, reduce
from itertools import chain, repeat
from typing import Annotated, Literal, Self, assert_never

import numpy as np
from pydantic import Field

from slopewise.documents import Document
from slopewise.engine.data.table import Codes, Column, Floats, Frame
from slopewise.engine.steps import Edges

SECONDS_PER_DAY = 86_400
UNSEEN = -1
MISSING_LABEL = "(missing)"
_LEVELS_SHOWN = 6
# Of the years 1 to 9999.
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799


class Source(Document):
    """A number or datetime column."""

    op: Literal["column"] = "column"
    name: str
    without: tuple[float, ...] = Field((), max_length=20, exclude_if=lambda codes: not codes)
    """Codes, such as −999, that count as missing here."""


class Fill(Document):
    op: Literal["fill"] = "fill"
    of: "Expression"
    value: float


class Clamp(Document):
    op: Literal["clip"] = "clip"
    of: "Expression"
    min: float
    max: float


class Function(Document):
    """Missing outside its domain. `days` turns a datetime's seconds into days."""

    op: Literal["log", "log1p", "sqrt", "days"]
    of: "Expression"


class Product(Document):
    """Multiplied from left to right."""

    op: Literal["product"] = "product"
    factors: tuple["Expression", ...] = Field(min_length=2)


class Ratio(Document):
    """Missing where the denominator is zero."""

    op: Literal["ratio"] = "ratio"
    numerator: "Expression"
    denominator: "Expression"


class Difference(Document):
    op: Literal["difference"] = "difference"
    left: "Expression"
    right: "Expression"


class Ramp(Document):
    """0 at `start` and 1 at `end`: straight between them, and level beyond."""

    op: Literal["ramp"] = "ramp"
    of: "Expression"
    start: float
    end: float

    @property
    def limits(self) -> tuple[float, float]:
        return min(self.start, self.end), max(self.start, self.end)


class Indicator(Document):
    """1 where the key has one of the codes and otherwise 0, or the reverse. Never missing."""

    op: Literal["indicator"] = "indicator"
    key: "Key"
    codes: tuple[int, ...]
    negated: bool = False


Expression = Annotated[
    Source | Fill | Clamp | Function | Product | Ratio | Difference | Ramp | Indicator,
    Field(discriminator="op"),
]


def children(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Source() | Indicator():
            return ()
        case Difference():
            return expression.left, expression.right
        case Product():
            return expression.factors
        case Ratio():
            return expression.numerator, expression.denominator
        case _:
            return (expression.of,)


def sources(expression: Expression) -> tuple[str, ...]:
    """Returns the columns that an expression reads, each once."""
    while isinstance(expression, Ramp | Fill):
        expression = expression.of
    if isinstance(expression, Source):
        return (expression.name,)
    if isinstance(expression, Indicator):
        return expression.key.columns
    return tuple(dict.fromkeys(name for child in children(expression) for name in sources(child)))


def is_plain_column(expression: Expression) -> bool:
    """Whether it is one column in that column's own units, though perhaps filled or clipped."""
    while isinstance(expression, Fill | Clamp):
        expression = expression.of
    return isinstance(expression, Source)


def conditions(expression: Expression | None) -> tuple[Expression, ...]:
    """Returns the factors of a rule, each from 0 to 1. Any other expression has none."""
    factors = expression.factors if isinstance(expression, Product) else (expression,)
    return tuple(filter(None, factors)) if all(map(_is_condition, factors)) else ()


def is_missing(of: Expression, *, negated: bool = False) -> Fill:
    """Returns 1 where it is missing, or the reverse, by clamping any number and filling a gap."""
    present = float(negated)
    return Fill(of=Clamp(of=of, min=present, max=present), value=1 - present)


def amounts(column: Column) -> Source:
    """Returns the column's values that lie on one scale, which its codes do not."""
    return Source(name=column.name, without=column.codes)


def has_code(name: str, code: float) -> Product:
    """Returns an expression that is 1 where the column holds the code, and otherwise 0."""
    hidden, shown = Source(name=name, without=(code,)), Source(name=name)
    return Product(factors=(is_missing(hidden), is_missing(shown, negated=True)))


def _is_condition(expression: Expression | None) -> bool:
    if isinstance(expression, Fill) and isinstance(held := expression.of, Clamp):
        return held.min == held.max == 1 - expression.value and held.min in (0, 1)
    return isinstance(expression, Ramp | Indicator)


def values_of(expression: Expression, frame: Frame) -> Floats:
    """Returns one value per row, NaN for missing. The result may be the frame's own array."""
    # A searched model has thousands of ramps, so they do not wait their turn below.
    if isinstance(expression, Ramp):
        ramp: Floats = values_of(expression.of, frame).clip(*expression.limits)
        ramp -= expression.start
        ramp /= expression.end - expression.start
        return ramp
    if isinstance(expression, Fill):
        given = values_of(expression.of, frame)
        missing = np.isnan(given)
        return np.where(missing, expression.value, given) if missing.any() else given
    values = [values_of(child, frame) for child in children(expression)]
    match expression:
        case Source():
            column, codes = frame.values[expression.name], expression.without
            return np.where(np.isin(column, codes), np.nan, column) if codes else column
        case Clamp():
            return np.clip(values[0], expression.min, expression.max)
        case Function():
            return _apply(expression.op, values[0])
        case Product():
            with np.errstate(over="ignore", invalid="ignore"):
                return reduce(np.multiply, values)
        case Ratio():
            with np.errstate(over="ignore", invalid="ignore"):
                return values[0] / np.where(values[1] == 0, np.nan, values[1])
        case Difference():
            with np.errstate(over="ignore", invalid="ignore"):
                return values[0] - values[1]
        case Indicator(key=key, negated=negated):
            # One entry more than the key has codes, which UNSEEN (-1) indexes.
            table = np.full(key.size + 1, float(negated))
            table[list(expression.codes)] = not negated
            return table.take(key.codes(frame))
        case _:
            assert_never(expression)


def _apply(function: Literal["log", "log1p", "sqrt", "days"], x: Floats) -> Floats:
    match function:
        case "log":
            return np.log(np.where(x > 0, x, np.nan))
        case "log1p":
            return np.log1p(np.where(x > -1, x, np.nan))
        case "sqrt":
            return np.sqrt(np.where(x >= 0, x, np.nan))
        case "days":
            return x / SECONDS_PER_DAY


class Levels(Document):
    """A category's position in `levels`; then missing; UNSEEN for any other value."""

    kind: Literal["levels"] = "levels"
    name: str
    levels: tuple[str, ...]
    merged: tuple[int, ...] = Field((), exclude_if=lambda codes: not codes)
    """Where levels share codes: each level's code, in place of its position."""

    @cached_property
    def size(self) -> int:
        return (max(self.merged) + 1 if self.merged else len(self.levels)) + 1

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each level's code."""
        return dict(zip(self.levels, self.merged or range(len(self.levels)), strict=True))

    @cached_property
    def members(self) -> list[list[int]]:
        """For each code, the positions of its levels. Missing comes last in both."""
        members: list[list[int]] = [[] for _ in range(self.size - 1)]
        for position, code in enumerate(self.positions.values()):
            members[code].append(position)
        return [*members, [len(self.levels)]]

    def unmerged(self) -> "Levels":
        return Levels.model_construct(name=self.name, levels=self.levels) if self.merged else self

    def codes(self, frame: Frame) -> Codes:
        theirs = frame.levels[self.name]
        if theirs == self.levels and not self.merged:
            ours = np.arange(self.size, dtype=np.int32)
        else:
            known = map(self.positions.get, theirs, repeat(UNSEEN))
            ours = np.fromiter(chain(known, [self.size - 1]), np.int32, len(theirs) + 1)
        # The frame's code for missing is -1, which indexes the last entry.
        return ours.take(frame.values[self.name])

    def label(self, code: int) -> str:
        if code == self.size - 1:
            return MISSING_LABEL
        if not self.merged:
            return self.levels[code]
        return level_list([self.levels[position] for position in self.members[code]])


def level_list(levels: Sequence[str]) -> str:
    """Writes one level as it is, and several as a set that is cut short if it is long."""
    shown = list(levels)
    if len(shown) > _LEVELS_SHOWN + 1:
        shown[_LEVELS_SHOWN:] = [f"{len(shown) - _LEVELS_SHOWN} more"]
    return shown[0] if len(shown) == 1 else f"{{{', '.join(shown)}}}"


class Bins(Document):
    """How many edges are at or below the value; then missing. With no edges: is it missing?"""

    kind: Literal["bins"] = "bins"
    name: str
    of: Expression
    edges: Edges
    dates: bool = False
    """Whether the edges are seconds since 1970, to be shown as dates."""

    @classmethod
    def on_column(cls, name: str, edges: Sequence[float], *, dates: bool = False) -> Self:
        return cls(name=name, of=Source(name=name), edges=edges, dates=dates)

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    @property
    def columns(self) -> tuple[str, ...]:
        return sources(self.of)

    def codes(self, frame: Frame) -> Codes:
        values = values_of(self.of, frame)
        codes = np.searchsorted(np.array(self.edges), values, side="right")
        return np.where(np.isnan(values), self.size - 1, codes)

    def label(self, code: int) -> str:
        if code == self.size - 1:
            return MISSING_LABEL
        lower = f"[{self._edge(code - 1)}" if code else "(-inf"
        return f"{lower}, {self._edge(code) if code < len(self.edges) else 'inf'})"

    def _edge(self, index: int) -> str:
        return edge_label(self.edges[index], self.dates)


def edge_label(edge: float, dates: bool) -> str:
    if dates and _FIRST_SECOND <= edge <= _LAST_SECOND:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=edge)
        return moment.isoformat().removesuffix("+00:00")
    return repr(edge).removesuffix(".0")


CalendarPart = Literal["month", "weekday", "hour", "week", "day", "monthday"]
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
DAYS_OF_YEAR = [date(2000, 1, 1) + timedelta(days) for days in range(366)]
"""Of a leap year, so that a date has one code in every year."""
CALENDAR_LABELS: dict[CalendarPart, tuple[str, ...]] = {
    "month": tuple(str(month) for month in range(1, 13)),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(str(hour) for hour in range(24)),
    "week": tuple(str(week) for week in range(1, 53)),
    "day": tuple(f"{day.day} {_MONTHS[day.month - 1]}" for day in DAYS_OF_YEAR),
    "monthday": (*(str(day) for day in range(1, 31)), "last"),
}


_MONTH_STARTS = np.flatnonzero([day.day == 1 for day in DAYS_OF_YEAR])


def _days_into(seconds: Codes, unit: Literal["Y", "M"]) -> Codes:
    days = (seconds // SECONDS_PER_DAY).astype("M8[D]")
    return np.asarray((days - days.astype(f"M8[{unit}]")).astype(np.int64))


class Calendar(Document):
    """A datetime's part, from 0 for January, Monday or midnight; then missing.

    Weeks are counted from 1 January, and the last takes the year's spare days.
    """

    kind: Literal["calendar"] = "calendar"
    column: str
    part: CalendarPart

    @property
    def name(self) -> str:
        return f"{self.column}.{self.part}"

    @property
    def size(self) -> int:
        return len(CALENDAR_LABELS[self.part]) + 1

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def codes(self, frame: Frame) -> Codes:
        moments = frame.values[self.column]
        seconds = np.floor(np.nan_to_num(moments)).astype(np.int64)
        match self.part:
            case "month":
                codes = seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
            case "weekday":
                codes = seconds // SECONDS_PER_DAY + 3  # 1970 began on a Thursday.
            case "hour":
                codes = seconds // 3600
            case "week":
                codes = np.minimum(_days_into(seconds, "Y") // 7, 51)
            case "day":
                months = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64) % 12
                codes = _MONTH_STARTS[months] + _days_into(seconds, "M")
            case "monthday":
                is_last = _days_into(seconds + SECONDS_PER_DAY, "M") == 0
                codes = np.where(is_last, 30, _days_into(seconds, "M"))
        return np.where(np.isnan(moments), self.size - 1, codes % (self.size - 1))

    def label(self, code: int) -> str:
        return (*CALENDAR_LABELS[self.part], MISSING_LABEL)[code]


Key = Annotated[Levels | Bins | Calendar, Field(discriminator="kind")]
