"""Shares a model's scores among its effects, with as much as it can in single columns and pairs.

A rule is a product of factors Fₛ, one for each thing that it tests. With their training means μₛ
and dₛ = Fₛ − μₛ,

    ΠFₛ = Πμₛ + Σₛ dₛ·Π(other μ) + Σₛₜ dₛdₜ·Π(other μ) + the rest

Each sum's terms go to the effect of their own columns. So a column's curve is the average score as
that column varies, and a larger effect holds only what its columns do together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from math import prod, sqrt

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.terms.expressions import (
    Difference,
    Expression,
    Fill,
    Indicator,
    Ramp,
    Ratio,
    Source,
    children,
    conditions,
    sources,
    values_of,
)
from slopewise.engine.terms.groups import Group

EffectColumns = tuple[str, ...]
Part = tuple[int, ...]
"""Some of a rule's factors."""

MOST_FACTORS = 12
# A pair with no term of its own becomes an effect if it is this large, beside the largest part.
_WORTH_A_PAIR = 0.02


def subject(condition: Expression) -> tuple[str, ...]:
    """What it tests: a calendar part, the ratio or difference of two columns, or its columns."""
    if isinstance(condition, Indicator):
        return (condition.key.name,)
    if isinstance(condition, Ramp):
        of = condition.of.of if isinstance(condition.of, Fill) else condition.of
        if isinstance(of, Ratio | Difference) and all(map(_is_column, children(of))):
            return (("/" if isinstance(of, Ratio) else "-").join(sources(of)),)
    return sources(condition)


def _is_column(expression: Expression) -> bool:
    return isinstance(expression, Fill) and isinstance(expression.of, Source)


def factors_of(group: Group) -> list[list[Expression]]:
    """A rule's conditions, by their subject. Any other group has none."""
    by_subject = defaultdict(list)
    for condition in () if group.keys else conditions(group.value):
        by_subject[subject(condition)].append(condition)
    return list(by_subject.values())


def factor_values(factor: Sequence[Expression], frame: Frame) -> Floats:
    values: Floats = reduce(np.multiply, (values_of(condition, frame) for condition in factor))
    return values


def with_moments(group: Group, frame: Frame, row_weights: Floats | None) -> Group:
    """With what a rule needs to be taken apart, as measured on these training rows."""
    if not 1 < len(factors := factors_of(group)) <= MOST_FACTORS or not frame.rows:
        return group
    values = np.array([factor_values(factor, frame) for factor in factors])
    shares = np.ones(frame.rows) if row_weights is None else row_weights
    weighted = values * (shares / shares.sum())
    moments = weighted @ values.T
    np.fill_diagonal(moments, weighted.sum(axis=1))
    rows = (tuple(row[index:]) for index, row in enumerate(moments.clip(0, 1).round(6).tolist()))
    return group.model_copy(update={"moments": tuple(rows)})


@dataclass(frozen=True, eq=False)
class SharedRule:
    group: Group
    factors: Sequence[Sequence[Expression]]

    @cached_property
    def means(self) -> list[float]:
        return [row[0] for row in self.group.moments]

    @cached_property
    def parts(self) -> dict[Part, EffectColumns]:
        """Each single factor and each pair that is less than the whole, with its columns."""
        read = [{name for c in factor for name in sources(c)} for factor in self.factors]
        sizes = range(1, min(len(read), 3))
        parts = (part for size in sizes for part in combinations(range(len(read)), size))
        return {part: tuple(sorted(read[part[0]] | read[part[-1]])) for part in parts}

    def others(self, part: Part) -> float:
        return prod(mean for index, mean in enumerate(self.means) if index not in part)

    def size(self, part: Part) -> float:
        """A bound on the part's deviation, if its factors are independent."""
        spread = prod(self.means[index] * (1 - self.means[index]) for index in part)
        return max(map(abs, self.group.weights[0])) * self.others(part) * sqrt(spread)

    def value(self, part: Part, values: Mapping[int, Floats]) -> Floats:
        """What multiplies the rule's weights in this part, centred. `values` are by factor."""
        first, last = part[0], part[-1]
        centred = values[first] - self.means[first]
        if last != first:
            centred *= values[last] - self.means[last]
            centred -= (
                self.group.moments[first][last - first] - self.means[first] * self.means[last]
            )
        centred *= self.others(part)
        return centred


@dataclass(frozen=True)
class Decomposition:
    groups: Sequence[Group]

    @cached_property
    def rules(self) -> dict[int, tuple[SharedRule, dict[Part, EffectColumns]]]:
        """By position among the groups: each rule, and the parts that it gives away."""
        rules = {
            position: SharedRule(group, factors_of(group))
            for position, group in enumerate(self.groups)
            if group.moments
        }
        sizes = defaultdict[EffectColumns, float](float)
        for rule in rules.values():
            for part, columns in rule.parts.items():
                sizes[columns] += rule.size(part) ** 2
        least = _WORTH_A_PAIR**2 * max(sizes.values(), default=0)
        shown = {group.effect for group in self.groups}
        shown |= {columns for columns, size in sizes.items() if size > least}
        return {position: (rule, _given(rule, shown)) for position, rule in rules.items()}

    @cached_property
    def effects(self) -> tuple[EffectColumns, ...]:
        given = (columns for _, parts in self.rules.values() for columns in parts.values())
        return tuple(dict.fromkeys([*(group.effect for group in self.groups), *given]))

    def contributions(self, frame: Frame) -> Iterator[tuple[EffectColumns, Floats]]:
        """Rows × outputs, several for an effect. They add up to the scores less their means."""
        for position, group in enumerate(self.groups):
            if position not in self.rules:
                yield group.effect, group.contribution(frame) - group.mean
                continue
            rule, parts = self.rules[position]
            values = dict(enumerate(factor_values(factor, frame) for factor in rule.factors))
            rest = reduce(np.multiply, values.values()) - group.center
            for part, columns in parts.items():
                rest -= (given := rule.value(part, values))
                yield columns, given[:, None] * group.table[0]
            yield group.effect, rest[:, None] * group.table[0] - group.mean


def _given(rule: SharedRule, shown: Collection[EffectColumns]) -> dict[Part, EffectColumns]:
    return {part: read for part, read in rule.parts.items() if len(part) == 1 or read in shown}
