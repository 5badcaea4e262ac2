"""How a quantity is written. Dates, times of day and durations are all held as seconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from slopewise.engine.model import Clock, Input, Model
from slopewise.engine.terms.expressions import (
    SECONDS_PER_DAY,
    Clamp,
    Difference,
    Expression,
    Fill,
    Source,
    edge_label,
)
from slopewise.wording import counted

Inputs = Mapping[str, Input]
Unit = Literal["unit", "second", "minute", "hour", "day"]

_SIZES = {"unit": 1, "second": 1, "minute": 60, "hour": 3_600, "day": SECONDS_PER_DAY}
# A slope is per minute, unless the longest duration lies outside these.
_BRIEF, _LONG = 120, 36_000
_NO_TIME = 1e12


@dataclass(frozen=True)
class Notation:
    kind: Literal["number", "datetime"] | Clock = "number"
    unit: Unit = "unit"
    """What a slope is per."""

    @property
    def size(self) -> int:
        """How many of the stored numbers make one unit."""
        return _SIZES[self.unit]

    @property
    def is_clock(self) -> bool:
        return self.kind in ("time_of_day", "duration")

    def exact(self, value: float) -> str:
        """Writes a knot or an edge, since a row on the edge must fall on the right side."""
        if not (self.is_clock and abs(value) < _NO_TIME):
            return edge_label(float(value), self.kind == "datetime").removesuffix("T00:00:00")
        sign, size = "-" * bool(value < 0), abs(Decimal(repr(float(value))))
        days, rest = divmod(int(size), SECONDS_PER_DAY) if self.unit == "day" else (0, int(size))
        fraction = f"{size % 1:f}"[1:].rstrip("0").removesuffix(".")
        clock = f"{rest // 60 % 60:02}:{rest % 60:02}{fraction}"
        if self.kind == "time_of_day":
            return f"{sign}{rest // 3_600:02}:{clock.removesuffix(':00')}"
        clock = f"{rest // 3_600}:{clock}"
        if self.unit == "day" and (days or not size):
            return f"{sign}{counted(days, 'day')} {clock}".removesuffix(" 0:00:00")
        return sign + clock

    def rounded(self, value: float) -> str:
        """Writes a mean or a weight, whose last digits change no prediction that anyone sees."""
        if self.kind == "number":
            return self.exact(float(f"{value:.8g}"))
        is_fine = self.unit == "second" or (self.kind == "duration" and abs(value) < 60)
        return self.exact(round(value, 3 if is_fine else 0) + 0.0)

    def near(self, value: float, span: float) -> str:
        """Writes a figure for a reader, to a ten-thousandth of the span that it is used over."""
        if self.kind != "number":
            return self.rounded(value)
        shortened = (float(f"{value:.{digits}g}") for digits in range(3, 17))
        error = min(1e-4 * abs(span), 0.5)
        return self.exact(next((x for x in shortened if abs(x - value) <= error), value))

    def ramp_end(self, value: float, width: float, is_brief: bool) -> str:
        """A ramp has no jump, so its ends need only the digits that its width can feel."""
        if is_brief and self.kind == "number":
            return self.near(value, width)
        is_felt = abs(float(f"{value:.8g}") - value) > 1e-7 * abs(width)
        return self.exact(value) if is_felt or self.kind != "number" else self.rounded(value)

    def counting(self, words: str, unit: Unit) -> str:
        """Names a time as a plain number, which can be multiplied."""
        if not self.is_clock:
            return words
        return f"{words} in {unit}s{' since midnight' * (self.kind == 'time_of_day')}"


PLAIN, DATES = Notation(), Notation("datetime", "day")


def of_column(column: Input) -> Notation:
    if column.clock is None:
        return DATES if column.type == "datetime" else PLAIN
    if column.clock == "time_of_day":
        return Notation("time_of_day", "hour")
    longest = column.max or 0
    unit: Unit = "second" if longest < _BRIEF else "minute" if longest < _LONG else "hour"
    return Notation("duration", unit)


def in_brief(value: float, column: Input) -> str:
    """Writes a value of the column, with the digits that tell most of its rows apart."""
    middle = column.edges[-1] - column.edges[0] if column.edges else 0
    span = middle or (column.max or 0) - (column.min or 0)
    return of_column(column).near(value, span or value)


def of_target(model: Model) -> Notation:
    return Notation(model.target_clock) if model.target_clock else PLAIN


def notation_of(expression: Expression, inputs: Inputs) -> Notation:
    match expression:
        case Source():
            return of_column(inputs[expression.name])
        case Fill() | Clamp():
            return notation_of(expression.of, inputs)
        case Difference():
            left, right = (notation_of(x, inputs) for x in (expression.left, expression.right))
            if left == right == DATES or (left.is_clock and right.is_clock):
                return Notation("duration", left.unit)
    return PLAIN
