"""The whole model as a base and effects, each made of lines.

The table, the charts and the report are all drawn from this one description. A row's raw score is
the base, plus what it gains from the line that it matches in each part of each effect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.model import Model, Outcome
from slopewise.engine.printout.curves import CurvePart, fold_curve
from slopewise.engine.printout.importance import importance_by_name
from slopewise.engine.printout.lines import CellsPart, Line, Part, RulePart
from slopewise.engine.printout.notation import Inputs
from slopewise.engine.printout.phrases import WEIGHTS, Units
from slopewise.engine.terms.effects import Subjects, columns_of
from slopewise.engine.terms.expressions import UNSEEN, conditions
from slopewise.engine.terms.groups import Group
from slopewise.engine.terms.names import effect_names
from slopewise.engine.terms.text_group import TextGroup


@dataclass(frozen=True, eq=False)
class PrintedEffect:
    name: str
    subjects: Subjects
    """In the order of the name."""
    groups: Sequence[Group]
    model: Model
    inputs: Inputs

    @property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.subjects)

    @property
    def has_words(self) -> bool:
        """A text's terms have no lines, since a word's weight depends on its text's length."""
        return any(isinstance(group, TextGroup) for group in self.groups)

    @cached_property
    def parts(self) -> list[Part]:
        """Its curve, then its tables and slopes, and last its rules."""
        curve, others = fold_curve([] if self.has_words else self.groups, self.inputs)
        tables: list[Part] = [curve] if curve else []
        rules: list[Part] = []
        for group in others:
            if group.value is not None and not group.keys and conditions(group.value):
                rules.append(RulePart(group, group.value, self.inputs))
            else:
                tables.append(CellsPart(group, self.subjects, self.inputs, _total(self.model)))
        return tables + rules

    @property
    def tallied(self) -> list[Part]:
        """The parts whose rows no one group counts, so that training counts them afterwards."""
        return [part for part in self.parts if isinstance(part, CurvePart | RulePart)]

    @property
    def line_count(self) -> int:
        return sum(part.size for part in self.parts)

    def notes(self, units: Units = WEIGHTS) -> list[str]:
        return list(dict.fromkeys(note for part in self.parts for note in part.notes(units)))

    @cached_property
    def to_base(self) -> Floats:
        return sum((part.to_base for part in self.parts), np.zeros(len(self.model.base)))

    @property
    def average(self) -> Floats:
        """What its lines add to an average training row. `explain` measures from this."""
        return sum((np.array(group.mean) for group in self.groups), -self.to_base)

    def lines(self, most: int | None = None) -> Iterator[tuple[Part, Line]]:
        """Yields the lines, up to `most`. A table that is too long gives its fullest ones."""
        return islice(self._lines(most), most)

    def _lines(self, most: int | None) -> Iterator[tuple[Part, Line]]:
        outcomes = self.model.line_outcomes.get(self.name, ())
        is_known = len(outcomes) == sum(part.size for part in self.tallied)
        counted = iter(outcomes if is_known else ())
        for part in self.parts:
            if isinstance(part, CellsPart):
                shown = part.fullest(most) if most and part.size > most else range(part.size)
                yield from ((part, part.line(index)) for index in shown)
                continue
            errors = self.model.line_errors.get(self.name, ())
            has_errors = isinstance(part, CurvePart) and len(errors) == part.size
            for index in range(part.size):
                line = part.line(index)._replace(outcome=next(counted, None))
                yield part, line._replace(std_error=errors[index]) if has_errors else line

    def matches(self, row: Frame) -> list[tuple[Line, float]]:
        """Returns the lines that one row matches, each with its amount for `Line.adds`."""
        found = ((part, *part.locate(row)) for part in self.parts)
        return [(part.line(at.item()), x.item()) for part, at, x in found if at.item() != UNSEEN]


class Printout:
    """The exposure has no line, so the lines give the rate."""

    def __init__(self, model: Model) -> None:
        self.model = model
        inputs = {column.name: column for column in model.inputs}
        members, offset = model.decomposition.members, model.groups[len(model.fitted_groups) :]
        effects = []
        for name, subjects in effect_names(model.decomposition, model.steps).items():
            groups = members[tuple(sorted(subjects))]
            if groups := groups[:-1] if offset and groups[-1] is offset[0] else groups:
                effects.append(PrintedEffect(name, subjects, groups, model, inputs))
        self.importance = importance_by_name(
            model, {effect.name: effect.subjects for effect in effects}
        )
        """Of each effect, the most important first."""
        by_name = {effect.name: effect for effect in effects}
        self.effects = [by_name[entry.name] for entry in self.importance]

    @cached_property
    def base(self) -> Line:
        weights = sum((effect.to_base for effect in self.effects), np.array(self.model.base))
        return Line("base", "", "", weights.tolist(), outcome=_total(self.model))

    @property
    def line_count(self) -> int:
        return 1 + sum(effect.line_count for effect in self.effects)


def _total(model: Model) -> Outcome:
    return model.outcome or Outcome(model.fit.rows, None, None)
