"""All of a number's straight terms as one curve, with a line for each knot.

Slopes, clips, ramps, ranges and bins are each straight between their breakpoints, so their sum is
straight between the union of those. From knot k up to the next, it is

    weight[k] + slope[k] · (x − knot[k])

which also describes a jump at a knot, and a curve that carries on past its last one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import inf, isfinite

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.printout import phrases
from slopewise.engine.printout.lines import NO_ROWS, OTHER_LABEL, Line, key_prefix
from slopewise.engine.printout.notation import Inputs, Notation, notation_of
from slopewise.engine.printout.phrases import Units
from slopewise.engine.printout.subjects import on_subjects
from slopewise.engine.terms.effects import Subject, as_subject, key_subjects
from slopewise.engine.terms.expressions import (
    MISSING_LABEL,
    UNSEEN,
    Bins,
    Clamp,
    Difference,
    Expression,
    Fill,
    Function,
    Indicator,
    Key,
    Product,
    Ramp,
    Ratio,
    Source,
    children,
    values_of,
)
from slopewise.engine.terms.groups import Group, Terms

Span = tuple[float, float]
# A note spells out the cases that training lacked, unless there are more than this.
_MOST_IN_A_NOTE = 200


@dataclass(frozen=True)
class Shape:
    """How an expression varies along one number, if it is straight between its knots."""

    number: Expression
    """The column, with its codes left in, or the ratio or difference."""
    knots: frozenset[float] = frozenset()
    sloping: tuple[Span, ...] = ()
    """Where it is not level."""


def shape_of(expression: Expression) -> Shape | None:
    """Returns None for an expression that bends between knots, or that reads two subjects."""
    if held := _held(expression):
        number, (low, high) = held
        if low >= high:
            return Shape(number)
        return Shape(number, frozenset(filter(isfinite, (low, high))), ((low, high),))
    match expression:
        case Fill(of=of) | Function(op="days", of=of):
            return shape_of(of)
        case Ramp() if held := _held(expression.of):
            low, high = np.clip(expression.limits, *held[1]).tolist()
            return Shape(held[0], frozenset((low, high)), ((low, high),))
        case Indicator(key=Bins() as key):
            return _shape_of_bins(key)
        case Product():
            return _product([shape_of(factor) for factor in expression.factors])
    return None


def _held(expression: Expression) -> tuple[Expression, Span] | None:
    """Returns the number and its limits, if the expression is only that number held within them."""
    match expression:
        case Source():
            return Source(name=expression.name), (-inf, inf)
        case Fill():
            return _held(expression.of)
        case Clamp() if held := _held(expression.of):
            if expression.min == expression.max:
                return held[0], (expression.min, expression.max)
            number, (low, high) = held
            return number, (max(low, expression.min), min(high, expression.max))
    return (expression, (-inf, inf)) if as_subject(expression) else None


def _shape_of_bins(key: Bins) -> Shape | None:
    if not (held := _held(key.of)):
        return None
    number, (low, high) = held
    return Shape(number, frozenset(edge for edge in key.edges if low < edge <= high))


def _product(shapes: Sequence[Shape | None]) -> Shape | None:
    """A product is straight if no two of its factors slope in the same place."""
    known = [shape for shape in shapes if shape]
    spans = tuple(span for shape in known for span in shape.sloping)
    if len(known) < len(shapes) or len({shape.number for shape in known}) != 1:
        return None
    if any(max(a[0], b[0]) < min(a[1], b[1]) for a, b in combinations(spans, 2)):
        return None
    return Shape(known[0].number, frozenset().union(*(shape.knots for shape in known)), spans)


def _group_shape(group: Group, by: tuple[Key, ...]) -> Shape | None:
    """Returns the shape that the group has for each cell of the keys `by`."""
    if not all(key in group.keys for key in by):
        return None
    own = [key for key in group.keys if key not in by]
    shapes = [_shape_of_bins(key) if isinstance(key, Bins) else None for key in own]
    return _product(shapes if group.value is None else [*shapes, shape_of(group.value)])


def fold_curve(groups: Sequence[Group], inputs: Inputs) -> "tuple[CurvePart | None, list[Group]]":
    """Returns the curve that an effect's groups make, if any, and the groups that it leaves."""
    ramps = (g for g in groups if g.keys and isinstance(g.value, Ramp))
    first = next(ramps, None)
    by = first.keys if first else ()
    shapes = [_group_shape(group, by) for group in groups]
    bent = [(group, shape) for group, shape in zip(groups, shapes, strict=True) if shape]
    bent = [(group, shape) for group, shape in bent if shape.knots]
    if not bent:
        return None, list(groups)
    number = bent[0][1].number
    inside = [shape is not None and shape.number == number for shape in shapes]
    own = [shape for shape, is_in in zip(shapes, inside, strict=True) if shape and is_in]
    is_sloped = any(shape.sloping for shape in own)
    is_own_key = any(as_subject(number) in key_subjects(key) for key in by)
    # One set of bins, or one range, already reads as it should.
    if is_own_key or not (is_sloped or bent[1:]):
        return None, list(groups)
    folded = [group for group, is_in in zip(groups, inside, strict=True) if is_in]
    knots = np.array(sorted(frozenset().union(*(shape.knots for shape in own))))
    levels = Terms.model_construct(keys=by, cells=first.cells if first else ((),))
    others = [group for group, is_in in zip(groups, inside, strict=True) if not is_in]
    return CurvePart(folded, number, knots, is_sloped, levels, inputs), others


@dataclass(frozen=True, eq=False)
class CurvePart:
    """A curve for each of the `levels`, and last for any other level.

    Each has the same slots: below the first knot, from each knot up, missing, and each code.
    """

    groups: Sequence[Group]
    number: Expression
    knots: Floats
    is_sloped: bool
    """False if it is level between its knots, and so reads as bands."""
    levels: Terms
    """With no keys and one cell, unless the curve is `by` a category."""
    inputs: Inputs

    @property
    def size(self) -> int:
        return len(self.levels.cells) * len(self._printed)

    @cached_property
    def to_base(self) -> Floats:
        """A curve starts from 0, and a band that no term covers is 0."""
        if self.is_sloped:
            return np.array(self._heights[0][0, 1])
        plain = (group for group in self.groups if not group.keys)
        none = np.zeros(len(self.groups[0].mean))
        return sum((-group.center * np.array(group.weights[0]) for group in plain), none)

    def notes(self, units: Units) -> list[str]:
        notes = []
        if self.is_sloped:
            unit = self.notation.unit
            distance = "the distance" if unit == "unit" else f"the {unit}s"
            past = units.scaling(f"its slope per {unit}", f"{distance} past the knot")
            joining = "multiply its {} by that" if units.multiplies else "add that to its {}"
            notes += [
                f"Take the last knot at or below {self._name}. "
                f"{past}, and {joining.format(units.name)}.",
                "Below the first knot, that distance is negative."
                if 0 in self._printed
                else "Below the first knot, the curve is level.",
            ]
        if isinstance(self.number, Ratio):
            notes.append("The ratio is undefined where it would divide by zero.")
        if lumped := [code for code, slot in self._code_slots.items() if slot == self._missing]:
            shown = list(map(self._code_text, lumped))
            notes.append(f"{phrases.either(shown)} counts as missing.")
        unlisted = range(self.size, len(self._order))
        if self.levels.keys and (units.is_brief or len(unlisted) > _MOST_IN_A_NOTE):
            unlisted = unlisted[: -len([*self._printed, *self._unlisted_slots])]
            notes.append("A level that training lacked takes an average of these curves.")
        if 0 < len(unlisted) <= _MOST_IN_A_NOTE:
            cases = "; ".join(_in_brief(self.line(index), units) for index in unlisted)
            notes.append(f"For cases that training lacked: {cases}.")
        return notes + phrases.gap_notes(children(self.number), self.inputs, units)

    def line(self, index: int) -> Line:
        level, slot = self._order[index]
        heights, slopes = self._heights
        weights = (heights[level, slot] - self.to_base).tolist()
        if slot >= self._missing:
            is_ratio = not isinstance(self.number, Source)
            gap = "(undefined)" if is_ratio else MISSING_LABEL
            codes = [f"is {self._code_text(code)}" for code in self._codes]
            label = [gap, *codes][slot - self._missing]
            line = Line("level", label, label, weights)
        elif self.is_sloped:
            at = float(self.knots[max(slot - 1, 0)])
            label = f"{'at' if slot else 'below'} {self.notation.exact(at)}"
            line = Line("knot", label, label, weights, slopes[level, slot].tolist(), at=at)
        else:
            dates = self.notation.kind == "datetime"
            key = Bins(name="", of=self.number, edges=self.knots.tolist(), dates=dates)
            label = phrases.cell_label(key, slot, self.inputs)
            edge = key.edges[slot - 1] if slot else None
            line = Line("level", label, phrases.cell_text(key, slot, self.inputs), weights, at=edge)
        line = line if index < self.size else line._replace(outcome=NO_ROWS)
        return self._for_level(line, level) if self.levels.keys else line

    def locate(self, frame: Frame) -> tuple[Codes, Floats]:
        x = values_of(self.number, frame)
        slots = np.where(np.isnan(x), self._missing, self.knots.searchsorted(x, "right"))
        for code, slot in self._code_slots.items():
            slots[x == code] = slot
        past = (x - self.knots[(slots - 1).clip(0, len(self.knots) - 1)]) / self.notation.size
        if 0 not in self._printed:
            slots, past = slots.clip(min=1), past.clip(min=0)
        lines = np.full((len(self.levels.cells) + 1, self._slots), UNSEEN)
        lines[tuple(np.transpose(self._order))] = np.arange(len(self._order))
        amounts = np.where((slots < self._missing) & self.is_sloped, past, 1.0)
        return lines[self.levels.locate(frame), slots], amounts

    def _for_level(self, line: Line, level: int) -> Line:
        keys, labels, texts, members = self.levels.keys, [OTHER_LABEL], [OTHER_LABEL], None
        if level != UNSEEN:
            codes = list(zip(keys, self.levels.cells[level], strict=True))
            labels, texts = (
                [key_prefix(key, self.inputs) + write(key, c, self.inputs) for key, c in codes]
                for write in (phrases.cell_label, phrases.cell_text)
            )
            members = phrases.levels_on(*codes[0])
        return line._replace(
            level=" × ".join([line.level, *labels]),
            text=f"{line.text} for {' × '.join(texts)}",
            levels=members or (),
        )

    @cached_property
    def subject(self) -> Subject:
        subject = as_subject(self.number)
        assert subject is not None
        return subject

    @property
    def _name(self) -> str:
        return phrases.quantity(self.number, self.inputs)

    @cached_property
    def notation(self) -> Notation:
        return notation_of(self.number, self.inputs)

    def _code_text(self, code: float) -> str:
        return phrases.code_text(code, self.inputs[self.subject.name])

    @cached_property
    def _codes(self) -> tuple[float, ...]:
        return self.inputs[self.number.name].codes if isinstance(self.number, Source) else ()

    @property
    def _may_be_missing(self) -> bool:
        """A difference never is, since the gaps in its two columns are filled first."""
        return not isinstance(self.number, Difference)

    @property
    def _missing(self) -> int:
        """The slot of a missing value."""
        return len(self.knots) + 1

    @property
    def _slots(self) -> int:
        return self._missing + 1 + len(self._codes)

    @cached_property
    def _code_slots(self) -> dict[float, int]:
        """A code shares the line for missing values, unless some term tells the two apart."""
        slots = enumerate(self._codes, self._missing + 1)
        return {code: slot if self._differ(code, np.nan) else self._missing for slot, code in slots}

    @cached_property
    def _printed(self) -> list[int]:
        """The slots that have lines. They depend on the terms alone, and not on their weights."""
        first, has_gaps = float(self.knots[0]), self._missing in self._code_slots.values()
        if isinstance(self.number, Source):
            has_gaps = has_gaps or self.inputs[self.number.name].had_missing
        elif self._may_be_missing:
            has_gaps = self._differ(first, np.nan) or not self.is_sloped
        has_below = self._differ(first, first - max(abs(first), 1)) or not self.is_sloped
        codes = [slot for slot in self._code_slots.values() if slot != self._missing]
        return [*range(not has_below, self._missing + has_gaps), *codes]

    @property
    def _unlisted_slots(self) -> list[int]:
        gap = self._missing
        return [gap] if self._may_be_missing and gap not in self._printed else []

    @cached_property
    def _order(self) -> list[tuple[int, int]]:
        """The level and the slot of each line, with the printed lines first."""
        levels, unlisted = range(len(self.levels.cells)), self._unlisted_slots
        other = [UNSEEN] if self.levels.keys else []
        return [
            *((level, slot) for level in levels for slot in self._printed),
            *((level, slot) for level in levels for slot in unlisted),
            *((level, slot) for level in other for slot in [*self._printed, *unlisted]),
        ]

    @cached_property
    def _heights(self) -> tuple[Floats, Floats]:
        """The weights and the slopes, each as levels × slots × outputs."""
        knots, count = self.knots, len(self.knots)
        reach = np.maximum(np.abs(knots[[0, -1]]), 1)
        # Two points in each stretch give its slope. The stretch below the first knot runs to it.
        starts = np.r_[knots[0] - 2 * reach[0], knots]
        further = np.r_[knots[0] - reach[0], knots + np.r_[np.diff(knots) / 2, reach[1]]]
        is_inside = further < np.r_[knots, inf]
        values = self._values(np.r_[starts, np.nan, self._codes, further])
        heights, slopes = values[:, : self._slots], np.zeros_like(values[:, : self._slots])
        rises = values[:, self._slots :] - heights[:, : count + 1]
        runs = np.where(is_inside & (further > starts), further - starts, inf)
        slopes[:, : count + 1] = rises / runs[:, None]
        heights[:, 0] += slopes[:, 0] * (knots[0] - starts[0])
        return heights, slopes * self.notation.size

    @np.errstate(over="ignore", invalid="ignore")
    def _values(self, points: Floats) -> Floats:
        """What the groups add up to: levels × points × outputs."""
        terms = zip(self.groups, self._terms(points), strict=True)
        return np.asarray(sum(g.table[cells] * amounts[:, None] for g, (cells, amounts) in terms))

    def _differ(self, one: float, other: float) -> bool:
        terms = self._terms(np.array([one, other]))
        return any(x[0] != x[1] or (cells[:, 0] != cells[:, 1]).any() for cells, x in terms)

    def _terms(self, points: Floats) -> list[tuple[Codes, Floats]]:
        """For each group: its cells as levels × points, and what multiplies them at each point."""
        frame, by = Frame(len(points), {self.subject.name: points}), self.levels.keys
        known = np.array(self.levels.cells, np.int64).reshape(len(self.levels.cells), len(by))
        found: list[tuple[Codes, Floats]] = []
        for group, alone in zip(self.groups, self._on_the_subject, strict=True):
            cells = np.zeros((len(known) + 1, len(points)), np.int64)
            for key, own in zip(group.keys, alone.keys, strict=True):
                codes = known[:, by.index(key), None] if key in by else own.codes(frame)
                cells[:-1] = cells[:-1] * key.size + codes
            cells[:-1] = group.find(cells[:-1])
            cells[-1] = UNSEEN
            found.append((cells, alone.multiplier(frame)))
        return found

    @cached_property
    def _on_the_subject(self) -> list[Group]:
        return list(map(on_subjects, self.groups))


def _in_brief(line: Line, units: Units) -> str:
    words = f"{line.level} has the {units.name} {', '.join(map(units.weight, line.weights))}"
    if line.slopes and any(line.slopes):
        return f"{words} and the slope {', '.join(map(units.slope, line.slopes))}"
    return words
