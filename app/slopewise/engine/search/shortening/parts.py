"""Gathers a short model's terms into parts that read well, each of which is one step."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np

from slopewise.engine.search.long_model import Extent
from slopewise.engine.search.plain_terms import Bounds
from slopewise.engine.search.rules import (
    Among,
    Condition,
    Effect,
    Ramp,
    Range,
    Rule,
    Subject,
    effect_of,
)
from slopewise.engine.search.shortening.binned import Binned, BinnedCategory, BinnedNumber
from slopewise.engine.terms.expressions import Calendar, Levels
from slopewise.engine.terms.scope import Scope

MOST_CURVES, _RULES_TO_FOLD = 3, 4
# A curve still slopes at an end of its range if a knot lies within this share of that end. That
# slope is sure enough to extend if the next knot is over twice as far.
_NEAR_THE_END = 0.1


def is_worth_folding(conditions: Sequence[Condition], own_terms: int) -> bool:
    """Whether rules on a number and a category read better as a curve for each of a few levels.

    `conditions` are the rules' on the number. A few jumps read better as sentences, and a few rules
    do not warrant a second copy of a detailed curve.
    """
    has_jump = any(isinstance(condition, Range) for condition in conditions)
    return len(conditions) >= max(_RULES_TO_FOLD if has_jump else 2, own_terms)


class Part(NamedTuple):
    """Some terms of one effect that are written as one step."""

    fields: Mapping[str, Any] | None
    """The step, or None for a number that keeps its straight line."""
    terms: Sequence[Rule]
    """Terms that span what the step will fit."""
    lines: int
    sources: Sequence[Rule]
    """The short model's terms that it stands for."""
    effect: Effect

    @property
    def op(self) -> str | None:
        return self.fields["op"] if self.fields else None


@dataclass(frozen=True)
class PartWriter:
    """Decides how the terms of each effect are best written, and counts the lines they print."""

    scope: Scope
    variables: Sequence[Binned]
    straight: Collection[str]
    """The numbers that may stay straight lines."""
    monotone: Collection[str]
    bounds: Mapping[str, Bounds]
    _known: dict[tuple[Rule, ...], list[Part]] = field(default_factory=dict)

    def extent(self, rules: Sequence[Rule]) -> Extent:
        parts = self.parts(rules)
        return Extent(len({part.effect for part in parts}), sum(part.lines for part in parts))

    def parts(self, rules: Sequence[Rule]) -> list[Part]:
        by_effect = defaultdict[Effect, list[Rule]](list)
        for rule in rules:
            by_effect[effect_of(rule)].append(rule)
        parts = []
        for effect in [e for e, own in by_effect.items() if len(own) > 1]:
            if len(effect) == 2 and (part := self._curves_by(by_effect, *sorted(effect))):
                parts.append(part)
        for own in by_effect.values():
            if (key := tuple(own)) not in self._known:
                self._known[key] = list(self._alone(own) if len(own[0]) == 1 else _sentences(own))
            parts += self._known[key]
        return parts

    @cached_property
    def _by_subject(self) -> dict[Subject, Binned]:
        """A number stands before the variable that says where it is missing."""
        return {variable.subject: variable for variable in reversed(self.variables)}

    def _alone(self, rules: Sequence[Rule]) -> Iterator[Part]:
        conditions = [condition for [condition] in rules]
        variable = self._by_subject[conditions[0].subject]
        amounts = [condition for condition in conditions if not isinstance(condition, Among)]
        if isinstance(variable, BinnedCategory):
            match self.scope.keys(variable.subject.column):
                case (Levels() as key,):
                    yield _merge(variable, key, rules)
                case (Calendar() as key,) if len(rules) > 1:
                    yield _calendar_table(variable, key, rules)
                case _:
                    yield from _sentences(rules)
        elif any(isinstance(c, Ramp) or c.subject.name in self.straight for c in amounts):
            yield self._curve(variable, amounts, rules)
        # A single range reads best as a sentence, except in a tariff. A ratio has no `bin` step.
        elif amounts and variable.subject.is_column and (len(rules) > 1 or variable.least_share):
            yield self._bands(variable.subject, amounts, rules)
        else:
            yield from _sentences(rules)

    def _curve(
        self, variable: BinnedNumber, amounts: Sequence[Condition], rules: Sequence[Rule]
    ) -> Part:
        subject, knots = variable.subject, self._extended(variable, variable.curve_knots(amounts))
        gaps, gap_lines = self._gaps(subject)
        if subject.is_column and subject.column in self.straight:
            whole = Ramp(subject, *variable.knots[[0, -1]].tolist())
            return Part(None, [(whole,), *gaps], 1 + gap_lines, rules, effect_of(rules[0]))
        terms = [*((Ramp(subject, *ends),) for ends in pairwise(knots)), *gaps]
        fields = {"op": "curve", **subject.fields, "knots": knots}
        return Part(fields, terms, len(knots) + gap_lines, rules, effect_of(rules[0]))

    def _extended(self, variable: BinnedNumber, knots: Sequence[float]) -> list[float]:
        """Moves a drifting number's outer knots to its bounds, since a curve is flat past them."""
        bounds, extended = self.bounds.get(variable.subject.name), list(knots)
        if bounds is None or not bounds.drifts:
            return extended
        low, high = variable.knots[[0, -1]].tolist()
        near = _NEAR_THE_END * (high - low)
        if knots[0] <= low + near and knots[1] > low + 2 * near:
            extended[0] = bounds.low
        if knots[-1] >= high - near and knots[-2] < high - 2 * near:
            extended[-1] = bounds.high
        return extended

    def _bands(self, subject: Subject, amounts: Sequence[Condition], rules: Sequence[Rule]) -> Part:
        edges = sorted({edge for c in amounts if isinstance(c, Range) for edge in c.edges})
        gaps, gap_lines = self._gaps(subject)
        bands = [(Range(subject, *ends),) for ends in pairwise([-inf, *edges, inf])]
        fields = {"op": "bin", "column": subject.column, "strategy": "edges", "edges": edges}
        lines = len(bands) + max(gap_lines, 1)
        # Bands stay in order if the step at each edge has the right sign.
        if subject.column in self.monotone:
            bands = [(Range(subject, edge, inf),) for edge in edges]
        return Part(fields, [*bands, *gaps], lines, rules, effect_of(rules[0]))

    def _curves_by(self, by_effect: dict[Effect, list[Rule]], *pair: Subject) -> Part | None:
        """Folds a pair's rules into a curve for each level, if one side has few enough levels.

        Those curves can follow each side's own terms too, so all are taken out of `by_effect`.
        """
        rules = by_effect[frozenset(pair)]
        for along, by in (pair, pair[::-1]):
            variable, own = self._by_subject[along], by_effect.get(frozenset([along]), [])
            if not isinstance(variable, BinnedNumber) or variable.least_share or variable.size < 3:
                continue
            conditions = [c for rule in rules for c in rule if c.subject == along]
            if not is_worth_folding(conditions, len(own)):
                continue
            if not along.is_column or self._gaps(along)[1] or not (found := self._sides(by, rules)):
                continue
            sides, fields = found
            knots = variable.curve_knots([*conditions, *(condition for [condition] in own)])
            ramps = [(Ramp(along, *ends),) for ends in pairwise(knots)]
            terms = [(side, *ramp) for side in sides for ramp in [(), *ramps]]
            taken = [frozenset(pair), frozenset([along])]
            taken += [frozenset([by])] * (self._by_subject[by].size == len(sides))
            sources = [rule for effect in taken for rule in by_effect.pop(effect, [])]
            step = {"op": "curve", "column": along.column, "knots": knots, **fields}
            return Part(step, terms, len(sides) * len(knots) + 1, sources, frozenset(pair))
        return None

    def _sides(
        self, by: Subject, rules: Sequence[Rule]
    ) -> tuple[Sequence[Condition], dict[str, Any]] | None:
        """Returns the few levels or bands that would each get a curve, and the step's fields."""
        variable, keys = self._by_subject[by], self.scope.keys(by.column)
        if not by.is_column or by.column in self.monotone:
            return None
        if isinstance(variable, BinnedCategory):
            is_unmerged = bool(keys) and isinstance(keys[0], Levels) and not keys[0].merged
            sides = [Among(by, (label,), negated=False) for label in variable.labels]
            return (sides, {"by": by.column}) if is_unmerged and len(sides) <= MOST_CURVES else None
        tests = [condition for rule in rules for condition in rule if condition.subject == by]
        edges = sorted({edge for test in tests if isinstance(test, Range) for edge in test.edges})
        if len(edges) >= MOST_CURVES or not all(isinstance(test, Range) for test in tests):
            return None
        bands = [Range(by, *ends) for ends in pairwise([-inf, *edges, inf])]
        return None if self._gaps(by)[1] else (bands, {"by": by.column, "by_edges": edges})

    def _gaps(self, subject: Subject) -> tuple[list[Rule], int]:
        """Returns a term for any missing values and codes of a number, and their lines."""
        if not subject.is_column:
            return [], 0
        number = self.scope.number(subject.column)
        lines = (number.gaps is not None) + len(number.codes)
        return [(Among(subject, (None,), negated=False),)] if lines else [], lines


def _sentences(rules: Sequence[Rule]) -> Iterator[Part]:
    for rule in rules:
        fields = {"op": "rule", "when": [condition.written() for condition in rule]}
        yield Part(fields, [rule], 1, [rule], effect_of(rule))


def _calendar_table(variable: BinnedCategory, key: Calendar, rules: Sequence[Rule]) -> Part:
    terms = [(Among(variable.subject, (label,), negated=False),) for label in variable.labels]
    fields = {"op": "season", "column": key.column, "part": key.part}
    return Part(fields, terms, len(terms) + 1, rules, effect_of(rules[0]))


def _merge(variable: BinnedCategory, key: Levels, rules: Sequence[Rule]) -> Part:
    groups = variable.groups(condition for [condition] in rules)
    # Levels too rare to have been told apart join the rest, or else the largest group.
    has_rest = variable.size > len(variable.labels)
    rest = int(groups[-1] if has_rest else np.bincount(groups, variable.shares).argmax())
    known, lists = dict(zip(variable.labels, groups.tolist(), strict=False)), defaultdict(list)
    for level in key.levels:
        lists[known.get(level, rest)].append(level)
    cells: list[Sequence[str | None]] = [*lists.values(), *([[None]] if None in known else [])]
    merged = [levels for levels in lists.values() if len(levels) > 1]
    fields = {"op": "merge", "column": key.name, "levels": merged}
    terms = [(Among(variable.subject, tuple(levels), negated=False),) for levels in cells]
    # One more line says what a level that training never saw is given.
    return Part(fields, terms, len(cells) + 1, rules, effect_of(rules[0]))
