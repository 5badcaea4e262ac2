"""Rules, and the parts that they give to smaller effects, in a form that can be drawn on a grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.model import Input
from slopewise.engine.terms.effects import (
    Decomposition,
    EffectColumns,
    Part,
    SharedRule,
    factor_values,
    factors_of,
    subject,
)
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    Calendar,
    Expression,
    Indicator,
    Levels,
    Ramp,
    Source,
    sources,
)

# A ratio's curve is drawn this share of its ramps' span beyond them, to show that it levels off.
_MARGIN = 0.1


@dataclass(frozen=True)
class Piece:
    """One part of a rule or, with `less`, the whole of it less those parts."""

    rule: SharedRule
    part: Part
    less: Sequence[Part] | None = None

    @property
    def conditions(self) -> list[Expression]:
        return [condition for index in self.part for condition in self.rule.factors[index]]

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for c in self.conditions for name in sources(c)))

    def centred(self, grid: Frame) -> Floats:
        """Rows × outputs."""
        rule, group = self.rule, self.rule.group
        values = {index: factor_values(rule.factors[index], grid) for index in self.part}
        if self.less is None:
            return rule.value(self.part, values)[:, None] * group.weights[0]
        rest = reduce(np.multiply, values.values()) - group.center
        rest -= sum(rule.value(part, values) for part in self.less)
        centred: Floats = rest[:, None] * group.weights[0] - group.mean
        return centred


def pieces(decomposition: Decomposition) -> Iterator[tuple[EffectColumns, Piece]]:
    """Of every rule. They read each ratio, difference and calendar part as a column of the grid."""
    for position, group in enumerate(decomposition.groups):
        if factors := factors_of(group):
            rule, parts = decomposition.rules.get(position, (SharedRule(group, factors), {}))
            rule = replace(rule, factors=[list(map(_on_its_own, factor)) for factor in factors])
            yield group.effect, Piece(rule, tuple(range(len(factors))), tuple(parts))
            yield from ((columns, Piece(rule, part)) for part, columns in parts.items())


def _on_its_own(condition: Expression) -> Expression:
    if isinstance(condition, Indicator) and isinstance(key := condition.key, Calendar):
        levels = Levels(name=key.name, levels=CALENDAR_LABELS[key.part])
        return condition.model_copy(update={"key": levels})
    if isinstance(condition, Ramp) and subject(condition) != sources(condition):
        return condition.model_copy(update={"of": Source(name=subject(condition)[0])})
    return condition


def knots(name: str, drawn: Sequence[Piece]) -> list[float]:
    """Where the pieces bend along one axis."""
    ramps = (c for piece in drawn for c in piece.conditions if isinstance(c, Ramp))
    return sorted({end for ramp in ramps if sources(ramp) == (name,) for end in ramp.limits})


def variable(name: str, drawn: Sequence[Piece], inputs: Mapping[str, Input]) -> Input:
    """A column, or a likeness of one for a calendar part, a ratio or a difference."""
    if name in inputs:
        return inputs[name]
    for condition in (condition for piece in drawn for condition in piece.conditions):
        key = condition.key if isinstance(condition, Indicator) else None
        if isinstance(key, Levels) and key.name == name:
            return Input(name=name, type="category", levels=key.levels)
    low, *_, high = knots(name, drawn)
    margin = _MARGIN * (high - low)
    least = 0 if low >= 0 else -np.inf
    return Input(name=name, type="number", min=max(low - margin, least), max=high + margin)
