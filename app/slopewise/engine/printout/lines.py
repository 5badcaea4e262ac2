"""The lines of a model's table, and the parts that one group prints as: a table, slope or rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from typing import Literal, NamedTuple, Protocol

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.model import Outcome
from slopewise.engine.printout import phrases
from slopewise.engine.printout.notation import DATES, PLAIN, Inputs, Notation, notation_of
from slopewise.engine.printout.phrases import Units
from slopewise.engine.terms.effects import Subjects, as_subject, key_subjects
from slopewise.engine.terms.expressions import (
    MISSING_LABEL,
    SECONDS_PER_DAY,
    UNSEEN,
    Bins,
    Calendar,
    Clamp,
    Expression,
    Fill,
    Function,
    Key,
    Ramp,
    conditions,
    sources,
    values_of,
)
from slopewise.engine.terms.groups import Group

LineKind = Literal["base", "level", "knot", "slope", "rule"]
OTHER_LABEL = "(other)"
NO_ROWS = Outcome(0, None, None)


class Line(NamedTuple):
    """A row that matches it gains `weights`, times the amount of a slope or a rule.

    At a knot it gains `weights`, plus `slopes` times how far it lies past the knot.
    """

    kind: LineKind
    level: str
    text: str
    """The level as a reader would say it."""
    weights: Sequence[float]
    """By output."""
    slopes: Sequence[float] | None = None
    times: str | None = None
    """What a slope is multiplied by, in words."""
    outcome: Outcome | None = None
    std_error: float | None = None
    term: str | None = None
    """The weight's name in the model's list, if the line is one weight."""
    levels: tuple[str, ...] = ()
    at: float | None = None
    """The knot, or the lower edge of a band."""
    is_fixed: bool = False
    """Whether a person fixed its weight."""

    def adds(self, amount: float) -> Floats:
        if self.slopes is None:
            return np.multiply(self.weights, amount)
        return np.add(self.weights, np.multiply(self.slopes, amount))


class Part(Protocol):
    """Lines of which a row matches at most one."""

    @property
    def size(self) -> int:
        """How many lines are printed. Any line after those is for a case that training lacked."""

    def notes(self, units: Units) -> list[str]:
        """Says how the lines apply, and what a missing value counts as."""

    @property
    def to_base(self) -> Floats:
        """The constant that it hands to the base, so that its own weights read simply."""

    def line(self, index: int) -> Line: ...

    def locate(self, frame: Frame) -> tuple[Codes, Floats]:
        """Returns each row's line, or UNSEEN for none, and the amount for `Line.adds`."""


@dataclass(frozen=True)
class RulePart:
    group: Group
    value: Expression
    inputs: Inputs
    size: int = 1

    @property
    def is_phased(self) -> bool:
        return any(isinstance(condition, Ramp) for condition in conditions(self.value))

    def notes(self, units: Units) -> list[str]:
        phasing = (
            "A condition that is phased in is met in proportion, from 0 where it starts to 1 where "
            f"it holds in full. {units.scaling(f'the {units.name}', 'each such share')}."
        )
        return [phasing] * self.is_phased + phrases.gap_notes([self.value], self.inputs, units)

    @property
    def to_base(self) -> Floats:
        return np.multiply(self.group.weights[0], -self.group.center)

    def line(self, index: int) -> Line:
        group, exact = self.group, phrases.sentence(self.value, self.inputs)
        text = phrases.sentence(self.value, self.inputs, is_brief=True)
        [error] = group.std_errors or [None]
        line = Line("rule", exact, text, group.weights[0], std_error=error, term=group.label(0))
        return line._replace(is_fixed=bool(group.fixed))

    def locate(self, frame: Frame) -> tuple[Codes, Floats]:
        shares = values_of(self.value, frame)
        return np.where(shares > 0, 0, UNSEEN), shares


@dataclass(frozen=True)
class CellsPart:
    """A line for each cell of a group. A plain slope is a group with a value and one cell."""

    group: Group
    subjects: Subjects
    """Those of its effect, in the order of the effect's name."""
    inputs: Inputs
    total: Outcome

    @property
    def size(self) -> int:
        return len(self._cells)

    def notes(self, units: Units) -> list[str]:
        group = self.group
        read = [key.of for key in group.keys if isinstance(key, Bins)]
        if group.value is None:
            notes = [
                "The line for a missing value applies as well as the others."
            ] * self._marks_missing
            if any(isinstance(key, Calendar) and key.part == "week" for key in group.keys):
                notes.append("Week 1 starts on 1 January, and week 52 takes the year's spare days.")
            return notes + phrases.gap_notes(read, self.inputs, units)
        applying = units.scaling(f"the {units.name} per {self._unit}", f"{self._times_in(units)}.")
        return [applying, *phrases.gap_notes([group.value, *read], self.inputs, units)]

    @property
    def to_base(self) -> Floats:
        return np.multiply(self.group.weights[0], self._origin - self.group.center)

    def fullest(self, most: int) -> list[int]:
        """Returns the lines with the most rows, in order. The line for other values stays."""
        shares, cells = (*self.group.shares, 2), self._cells
        return sorted(nlargest(most, range(self.size), key=lambda line: shares[cells[line]]))

    def line(self, index: int) -> Line:
        group, cell = self.group, self._cells[index]
        kind: LineKind = "level" if group.value is None else "slope"
        if cell == UNSEEN:
            label = " × ".join([*self._per_unit, self._other_label])
            return Line(
                kind,
                label,
                label,
                self._per_step(group.fallback),
                times=self._times,
                outcome=NO_ROWS,
            )
        codes = [(key, group.cells[cell][axis], name) for axis, key, name in self._axes]
        level = [name + phrases.cell_label(key, code, self.inputs) for key, code, name in codes]
        text = [name + phrases.cell_text(key, code, self.inputs) for key, code, name in codes]
        error = group.std_errors[cell] if group.std_errors else None
        line = Line(
            kind,
            " × ".join([*self._per_unit, *level]),
            " × ".join([*self._per_unit, *text]),
            self._per_step(group.weights[cell]),
            times=self._times,
            outcome=self._outcome(cell),
            std_error=error and error * self._notation.size,
            term=group.label(cell),
            is_fixed=cell in group.fixed,
        )
        if len(codes) != 1:
            return line
        [(key, code, _)] = codes
        has_edge = isinstance(key, Bins) and 0 < code <= len(key.edges)
        at = key.edges[code - 1] if isinstance(key, Bins) and has_edge else None
        return line._replace(levels=phrases.levels_on(key, code), at=at)

    def locate(self, frame: Frame) -> tuple[Codes, Floats]:
        group = self.group
        lines = np.full(len(group.cells) + 1, UNSEEN)
        lines[list(self._cells)] = np.arange(self.size)
        amounts = group.multiplier(frame) + (group.center - self._origin)
        return lines[group.locate(frame)], amounts / self._notation.size

    @cached_property
    def _notation(self) -> Notation:
        """That of a time which multiplies the weights, and so needs a larger unit than seconds."""
        value = self.group.value
        notation = PLAIN if value is None else notation_of(value, self.inputs)
        return notation if notation.is_clock else PLAIN

    def _per_step(self, weights: Sequence[float]) -> Sequence[float]:
        size = self._notation.size
        return weights if size == 1 else [weight * size for weight in weights]

    def _outcome(self, cell: int) -> Outcome:
        group = self.group
        if not group.keys:
            return self.total
        return Outcome(
            group.rows[cell] if group.rows else round(group.shares[cell] * self.total.rows),
            group.observed[cell] if group.observed else None,
            group.exposure[cell] if group.exposure else None,
        )

    @cached_property
    def _cells(self) -> Sequence[int]:
        """The cell that each line prints. UNSEEN stands for a row in none of them."""
        group, count = self.group, len(self.group.cells)
        if self._marks_missing:
            return [1]
        is_full = not group.keys or (self._is_ordered and count == group.keys[0].size)
        return range(count) if is_full else [*range(count), UNSEEN]

    @cached_property
    def _marks_missing(self) -> bool:
        match self.group:
            case Group(keys=(Bins(edges=()),), cells=((0,), (1,)), value=None):
                return not any(self.group.weights[0])
        return False

    @property
    def _is_ordered(self) -> bool:
        """Whether its one key has a code for every value, as bins and calendar parts do."""
        return len(self.group.keys) == 1 and isinstance(self.group.keys[0], Bins | Calendar)

    @property
    def _other_label(self) -> str:
        group = self.group
        has_all = self._is_ordered and group.cells == tuple(zip(range(group.keys[0].size - 1)))
        return MISSING_LABEL if has_all else OTHER_LABEL

    @cached_property
    def _axes(self) -> list[tuple[int, Key, str]]:
        """Each key's position, the key and what its labels start with, in the name's order."""
        keys = self.group.keys
        order = sorted(enumerate(keys), key=lambda at: self.subjects.index(key_subjects(at[1])[0]))
        return [(axis, key, key_prefix(key, self.inputs)) for axis, key in order]

    @cached_property
    def _date(self) -> Expression | None:
        """The datetime, if the group is a slope along one."""
        value = self.group.value
        return value.of if isinstance(value, Function) and value.op == "days" else None

    @cached_property
    def _origin(self) -> float:
        """The value at which a slope adds nothing. A date's is its first day, and not 1970."""
        if self.group.keys:
            return self.group.center
        if self._date is None:
            return 0.0
        return (self.inputs[sources(self._date)[0]].min or 0) // SECONDS_PER_DAY

    @property
    def _unit(self) -> str:
        return self._notation.unit if self._date is None else "day"

    @cached_property
    def _times(self) -> str | None:
        return self._times_in(phrases.WEIGHTS)

    def _times_in(self, units: Units) -> str | None:
        value, origin = self.group.value, self._origin
        if value is None:
            return None
        if self._date is not None:
            start = DATES.rounded(origin * SECONDS_PER_DAY)
            return f"the days from {start} to {phrases.quantity(self._date, self.inputs)}"
        words, notation = phrases.quantity(value, self.inputs), self._notation
        if not origin:
            return notation.counting(words, notation.unit)
        distance = f"({words} minus {phrases.mean_text(origin, value, self.inputs, units)})"
        return f"{distance} in {notation.unit}s" if notation.is_clock else distance

    @cached_property
    def _per_unit(self) -> list[str]:
        value = self._date or self.group.value
        if value is None:
            return []
        is_all = _is_subject(value) and len(self.subjects) <= len(self.group.keys) + 1
        of = "" if is_all else f" of {phrases.quantity(value, self.inputs)}"
        return [f"per {self._unit}{of}"]


def key_prefix(key: Key, inputs: Inputs) -> str:
    """Names what is binned, unless it is the subject itself, which the effect's name gives."""
    if not isinstance(key, Bins):
        return ""
    of = key.of
    # A clip that lies beyond every edge moves no row to another bin.
    while isinstance(of, Clamp) and all(of.min < edge <= of.max for edge in key.edges):
        of = of.of
    return "" if _is_subject(of) else f"{phrases.quantity(key.of, inputs)}: "


def _is_subject(expression: Expression) -> bool:
    while isinstance(expression, Fill):
        expression = expression.of
    return as_subject(expression) is not None
