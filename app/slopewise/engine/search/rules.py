"""Rules as the search holds them. A rule is a product of conditions, each between 0 and 1.

A search evaluates many thousands, so these are plain tuples that work on columns cached in single
precision. Those that it keeps become `steps.Condition`s, by `written`, for training to compile.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from slopewise.engine import steps
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.terms.expressions import CALENDAR_LABELS, Calendar, Levels, values_of
from slopewise.engine.terms.scope import Scope

Level = str | None
# Stands for every value of a number, in a variable that only says whether it is missing.
PRESENT = ""
# Scaled values are held within this, so that their squares fit in single precision.
_LARGEST = 1e15


class Subject(NamedTuple):
    """A column or a calendar part, or the ratio or the difference of two numbers."""

    column: str
    over: str = ""
    minus: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(filter(None, self))

    @property
    def is_column(self) -> bool:
        return not (self.over or self.minus)

    @property
    def name(self) -> str:
        return ("/" if self.over else "-").join(self.columns)

    @property
    def fields(self) -> dict[str, str]:
        """The fields by which a step names it."""
        return {name: value for name, value in self._asdict().items() if value}


class Ramp(NamedTuple):
    """Runs straight from 0 at `start` to 1 at `end`, and is level beyond them."""

    subject: Subject
    start: float
    end: float

    def opposite(self) -> "Ramp":
        return Ramp(self.subject, self.end, self.start)

    @property
    def rises(self) -> bool:
        return self.start < self.end

    def written(self) -> steps.Condition:
        ends = {"from": self.start, "to": self.end}
        return steps.Condition.model_validate(self.subject.fields | ends)


@dataclass(frozen=True)
class Range:
    """Is met from `low` up to, but not at, `high`. Either may be infinite."""

    subject: Subject
    low: float
    high: float

    def opposite(self) -> "Range":
        """Returns the rows below it or, if it has no lower end, those above."""
        ends = (-inf, self.low) if self.rises else (self.high, inf)
        return Range(self.subject, *ends)

    @property
    def rises(self) -> bool:
        return self.low > -inf

    @property
    def edges(self) -> list[float]:
        return [end for end in (self.low, self.high) if isfinite(end)]

    def written(self) -> steps.Condition:
        ends = {"at_least": self.low, "below": self.high}
        given = {name: end for name, end in ends.items() if isfinite(end)}
        return steps.Condition.model_validate(self.subject.fields | given)


class Among(NamedTuple):
    """Is met by the listed levels or, if negated, by all others. None is a missing value."""

    subject: Subject
    levels: tuple[Level, ...]
    negated: bool

    def opposite(self) -> "Among":
        return Among(self.subject, self.levels, not self.negated)

    @property
    def rises(self) -> bool:
        """Whether a boolean meets it when true."""
        return ("true" in self.levels) != self.negated

    def written(self) -> steps.Condition:
        listed = {"not_in" if self.negated else "in": self.levels}
        return steps.Condition.model_validate({"column": self.subject.column} | listed)


Condition = Ramp | Range | Among
Rule = tuple[Condition, ...]
"""Its conditions stand in the order of `rule_of`, so that equal rules compare equal."""
Effect = frozenset[Subject]
"""The subjects that a term reads. All the terms of one effect share a chart."""


def rule_of(conditions: Iterable[Condition]) -> Rule:
    return tuple(sorted(conditions, key=lambda c: (c.subject, c[1] if type(c) is Ramp else np.inf)))


def read_rule(step: steps.RuleStep) -> Rule:
    """Returns the conditions of a rule that the search wrote."""

    def read(condition: steps.Condition) -> Condition:
        subject = Subject(condition.column, condition.over or "", condition.minus or "")
        if condition.start is not None and condition.end is not None:
            return Ramp(subject, condition.start, condition.end)
        levels = condition.among or condition.not_among or ()
        return Among(subject, levels, condition.among is None)

    return rule_of(map(read, step.when))


def effect_of(rule: Rule) -> Effect:
    return frozenset(condition.subject for condition in rule)


def columns_of(rule: Rule) -> set[str]:
    return {name for condition in rule for name in condition.subject if name}


def required_sign(rule: Rule, monotone: Mapping[str, int]) -> int | None:
    """Returns the sign of a weight that keeps the model monotone: 0 for any, None for neither."""
    signs = {
        monotone[c.subject.column] * (1 if c.rises else -1)
        for c in rule
        if c.subject.column in monotone
    }
    return None if len(signs) > 1 else signs.pop() if signs else 0


class Scaled(NamedTuple):
    """A number, as (x − origin) / unit, which single precision can hold."""

    values: Singles
    origin: float
    unit: float

    def place(self, points: Floats) -> Singles:
        """Scales and rounds points as the values were, so that each equals those that lie on it."""
        return ((points - self.origin) / self.unit).astype(np.float32)


class Coded(NamedTuple):
    codes: Codes
    labels: Sequence[Level]


@dataclass(frozen=True)
class Columns:
    """The searched rows, or some of them, read as conditions read them."""

    scope: Scope
    frame: Frame
    whole: "Columns | None" = None
    """The columns of which these are the given `rows`, or None if they are the whole frame."""
    rows: Codes | slice | None = None
    _numbers: dict[Subject, Scaled] = field(default_factory=dict)
    _categories: dict[Subject, Coded] = field(default_factory=dict)

    def take(self, rows: Codes | slice) -> "Columns":
        return Columns(self.scope, self.frame, self, rows)

    def exact(self, subject: Subject) -> Floats:
        """Returns a number in double precision, over the whole frame, with its gaps filled."""
        first, *others = (
            values_of(self.scope.number(name).filled, self.frame) for name in subject.columns
        )
        if subject.over:
            with np.errstate(over="ignore"):
                return np.divide(first, others[0], out=np.zeros_like(first), where=others[0] != 0)
        return first - others[0] if others else first

    def number(self, subject: Subject) -> Scaled:
        if subject not in self._numbers:
            if self.whole is None:
                self._numbers[subject] = _scaled(self.exact(subject))
            else:
                whole = self.whole.number(subject)
                self._numbers[subject] = whole._replace(values=whole.values[self.rows])
        return self._numbers[subject]

    def category(self, subject: Subject) -> Coded:
        if subject not in self._categories:
            if self.whole is None:
                self._categories[subject] = self._coded(subject.column)
            else:
                whole = self.whole.category(subject)
                self._categories[subject] = whole._replace(codes=whole.codes[self.rows])
        return self._categories[subject]

    def meets(self, condition: Condition) -> Singles:
        """Returns how far each row meets a condition, from 0 to 1."""
        if isinstance(condition, Among):
            codes, labels = self.category(condition.subject)
            listed = set(condition.levels)
            table = np.array([(label in listed) != condition.negated for label in labels], "f4")
            return table.take(codes)
        values, origin, unit = number = self.number(condition.subject)
        if isinstance(condition, Range):
            low, high = number.place(np.array([condition.low, condition.high]))
            return np.asarray((values >= low) & (values < high), np.float32)
        ramp = values - np.float32((condition.start - origin) / unit)
        ramp *= np.float32(unit / (condition.end - condition.start))
        clipped: Singles = ramp.clip(_ZERO, _ONE, out=ramp)
        return clipped

    def values(self, rules: Sequence[Rule], rows: int) -> Singles:
        """Returns how far each of these rows meets each rule: rules × rows."""
        return self.fill(rules, np.empty((len(rules), rows), np.float32))

    def fill(self, rules: Sequence[Rule], out: Singles) -> Singles:
        """Writes each rule's values to a row of `out`."""
        for rule, row in zip(rules, out, strict=True):
            row[:] = self.meets(rule[0]) if rule else 1
            for condition in rule[1:]:
                row *= self.meets(condition)
        return out

    def _coded(self, name: str) -> Coded:
        match self.scope.keys(name):
            case (Levels() as key,):
                return Coded(key.unmerged().codes(self.frame).astype(np.intp), (*key.levels, None))
            case (Calendar() as key,):
                return Coded(key.codes(self.frame), (*CALENDAR_LABELS[key.part], None))
        gaps = np.isnan(values_of(self.scope.number(name).raw, self.frame))
        return Coded(gaps.astype(np.intp), (PRESENT, None))


_ZERO, _ONE = np.float32(0), np.float32(1)


def _scaled(values: Floats) -> Scaled:
    some = np.sort(values[:1_000])
    origin = float(some[len(some) // 2])
    unit = float(some[-1 - len(some) // 10] - some[len(some) // 10] or np.ptp(values) or 1)
    with np.errstate(over="ignore"):
        return Scaled(
            ((values - origin) / unit).clip(-_LARGEST, _LARGEST).astype("f4"), origin, unit
        )
