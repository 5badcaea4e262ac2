"""Shares a model's scores among its effects, with as much as it can in single columns and pairs.

A rule is a product of factors Fₛ, one for each thing that it tests. With their training means μₛ
and dₛ = Fₛ − μₛ,

    ΠFₛ = Πμₛ + Σₛ dₛ·Π(other μ) + Σₛₜ dₛdₜ·Π(other μ) + the rest

Each sum's terms go to the effect of their own columns. So a column's curve is the average score as
that column varies, and a larger effect holds only what its columns do together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations
from math import prod, sqrt

import numpy as np
from scipy.sparse import csr_array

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
from slopewise.engine.terms.polynomials import Conditions, Monomial, Polynomials

EffectColumns = tuple[str, ...]
Part = tuple[int, ...]
"""Some of a rule's factors."""

MOST_FACTORS = 12
# A pair with no term of its own becomes an effect if it is this large, beside the largest part.
_WORTH_A_PAIR = 0.02
_SUBJECT_VALUES = 2_000_000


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

    def expansion(self, part: Part) -> dict[Part, float]:
        """What multiplies the rule's weights in this part: a coefficient by product of factors."""
        first, last, others = part[0], part[-1], self.others(part)
        if first == last:
            return {part: others, (): -others * self.means[first]}
        a, b = self.means[first], self.means[last]
        covariance = self.group.moments[first][last - first] - a * b
        return {
            part: others,
            (first,): -others * b,
            (last,): -others * a,
            (): others * (a * b - covariance),
        }

    def value(self, part: Part, values: Mapping[int, Floats]) -> Floats:
        """The same on some rows. `values` are by factor."""
        terms = self.expansion(part).items()
        return np.asarray(sum(coef * prod(values[at] for at in these) for these, coef in terms))


@dataclass(frozen=True)
class Decomposition:
    """Groups ready to be scored and shared: rules all together, and the `plain` ones in turn."""

    groups: Sequence[Group]

    @cached_property
    def plain(self) -> list[Group]:
        return [group for group in self.groups if not group.moments]

    @cached_property
    def subjects(self) -> list[Expression]:
        """All that the rules read from a row."""
        return self._conditions.subjects

    @cached_property
    def rules(self) -> dict[int, tuple[SharedRule, dict[Part, EffectColumns]]]:
        """By position among the groups: each rule, and the parts that it gives away."""
        sizes = defaultdict[EffectColumns, float](float)
        for rule in self._rules.values():
            for part, columns in rule.parts.items():
                sizes[columns] += rule.size(part) ** 2
        least = _WORTH_A_PAIR**2 * max(sizes.values(), default=0)
        shown = {group.effect for group in self.groups}
        shown |= {columns for columns, size in sizes.items() if size > least}
        return {position: (rule, _given(rule, shown)) for position, rule in self._rules.items()}

    @cached_property
    def effects(self) -> dict[EffectColumns, int]:
        """Each with its position."""
        given = (columns for _, parts in self.rules.values() for columns in parts.values())
        effects = dict.fromkeys([*(group.effect for group in self.groups), *given])
        return {effect: place for place, effect in enumerate(effects)}

    def scores(self, base: Sequence[float], frame: Frame) -> Floats:
        """Rows × outputs. Groups add in order, so no row depends on its batch."""
        scores = np.tile(np.array(base), (frame.rows, 1))
        for group in self.plain:
            scores += group.contribution(frame)
        if self.subjects:
            step = _SUBJECT_VALUES // len(self.subjects) + 1
            for start in range(0, frame.rows, step):
                rows = slice(start, start + step)
                scores[rows] += self.rule_scores.at(self._subject_values(frame.take(rows))).T
        return scores

    @cached_property
    def rule_scores(self) -> Polynomials:
        """What the rules add to each output."""
        sums = [defaultdict[Monomial, float](float) for _ in self.groups[0].mean]
        for rule, factors in zip(self._rules.values(), self._factors, strict=True):
            whole = _monomial(factors, range(len(factors)))
            for terms, weight in zip(sums, rule.group.weights[0], strict=True):
                terms[whole] += weight
                terms[()] -= weight * rule.group.center
        return Polynomials(self._conditions, sums)

    def contributions(self, frame: Frame, outputs: int) -> Floats:
        """Effects × rows × outputs. They add up to the scores less their means."""
        plain = np.empty((len(self.plain), frame.rows, outputs))
        for values, group in zip(plain, self.plain, strict=True):
            values[:] = group.contribution(frame)
        return self.share(plain, self._subject_values(frame))

    def share(self, plain: Floats, subjects: Floats) -> Floats:
        """The same, from each plain group's contribution (which is spoilt) and subjects × rows."""
        groups, rows, outputs = plain.shape
        adding, means = self._plain_effects
        plain -= means
        effects: Floats = adding @ plain.reshape(groups, rows * outputs)
        effects = effects.reshape(len(effects), rows, outputs)
        if self.subjects:
            sums = self._rule_effects.at(subjects)
            effects += sums.reshape(len(effects), outputs, rows).transpose(0, 2, 1)
        return effects

    def _subject_values(self, frame: Frame) -> Floats:
        values = [values_of(subject, frame) for subject in self.subjects]
        return np.array(values).reshape(len(values), frame.rows)

    @cached_property
    def _rules(self) -> dict[int, SharedRule]:
        numbered = enumerate(self.groups)
        return {at: SharedRule(group, factors_of(group)) for at, group in numbered if group.moments}

    @cached_property
    def _conditions(self) -> Conditions:
        return Conditions(factor for rule in self._rules.values() for factor in rule.factors)

    @cached_property
    def _factors(self) -> list[list[Monomial]]:
        """By rule and then by factor."""
        positions = iter(self._conditions.positions)
        return [[next(positions) for _ in rule.factors] for rule in self._rules.values()]

    @cached_property
    def _plain_effects(self) -> tuple[csr_array, Floats]:
        """Effects × plain groups, with a 1 where a group belongs; and the groups' means."""
        count, places = len(self.plain), [self.effects[group.effect] for group in self.plain]
        entries = np.ones(count), (np.array(places, np.intp), np.arange(count))
        means = np.array([[group.mean] for group in self.plain]) if count else np.zeros(1)
        return csr_array(entries, shape=(len(self.effects), count)), means

    @cached_property
    def _rule_effects(self) -> Polynomials:
        """By effect and then by output."""
        outputs = len(self.groups[0].mean)
        sums = [defaultdict[Monomial, float](float) for _ in range(len(self.effects) * outputs)]
        for (rule, parts), factors in zip(self.rules.values(), self._factors, strict=True):
            group = rule.group
            own = self.effects[group.effect]
            terms = [(own, _monomial(factors, range(len(factors))), 1.0), (own, (), -group.center)]
            for part, columns in parts.items():
                for these, coef in rule.expansion(part).items():
                    monomial = _monomial(factors, these)
                    terms += [(self.effects[columns], monomial, coef), (own, monomial, -coef)]
            for output, weight in enumerate(group.weights[0]):
                sums[own * outputs + output][()] -= group.mean[output]
                for effect, monomial, coef in terms:
                    sums[effect * outputs + output][monomial] += weight * coef
        return Polynomials(self._conditions, sums)


def _monomial(factors: Sequence[Monomial], part: Iterable[int]) -> Monomial:
    return tuple(sorted([condition for index in part for condition in factors[index]]))


def _given(rule: SharedRule, shown: Collection[EffectColumns]) -> dict[Part, EffectColumns]:
    return {part: read for part, read in rule.parts.items() if len(part) == 1 or read in shown}
