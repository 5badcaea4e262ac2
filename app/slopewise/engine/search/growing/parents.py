"""Draws the *parents* of a round: the rules to which screening tries to add one condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from slopewise.engine.data.table import Floats
from slopewise.engine.search.growing.bases import Basis, RampBasis
from slopewise.engine.search.rules import Among, Condition, Rule, Subject, columns_of, rule_of

_PARENTS = 72
# The empty rule, once for each output, is at most this many of them.
_MOST_EMPTY = _PARENTS // 4
# At least this many are random, since columns can matter together and not alone.
_LEAST_RANDOM = _PARENTS // 8
_MOST_CONDITIONS = 6
# A rule of the model has these chances to lose one of its conditions, and to have one reversed.
_SHORTENING_CHANCE = 0.35
_REVERSING_CHANCE = 0.3
# A rule with no room for another column is shortened more often.
_FULL_SHORTENING_CHANCE = 0.8


class Parent(NamedTuple):
    rule: Rule
    output: int
    """The one score on which its candidates are judged."""


@dataclass(frozen=True)
class RulesSoFar:
    """The rules that the model has, near which more are sought."""

    rules: Sequence[Rule]
    importance: Floats
    """How far each rule moves each score: outputs × rules."""

    def draw(self, count: int, random: Generator) -> list[Parent]:
        """Draws rules in proportion to their importance, each with an output that it moves."""
        if not self.importance.any():
            return []
        norms = np.linalg.norm(self.importance, axis=0)
        chances = (np.square(self.importance) / (norms + 1e-30)).ravel().cumsum()
        drawn = chances.searchsorted(random.random(count) * chances[-1]).tolist()
        return [Parent(self.rules[place % len(norms)], place // len(norms)) for place in drawn]


def draw_parents(
    model: RulesSoFar,
    wanted: Sequence[Parent],
    bases: Sequence[Basis],
    most_columns: int,
    random: Generator,
) -> list[Parent]:
    """Returns the empty rule, those `wanted`, variations of the model's rules, and random ones."""
    outputs = len(model.importance)
    empty = [Parent((), output) for output in random.permutation(outputs)[:_MOST_EMPTY].tolist()]
    near = dict.fromkeys([*empty, *wanted, *_variations(model, most_columns, random)])
    at_random = [
        Parent(rule, int(random.integers(outputs)))
        for rule in _random_rules(bases, random)
        if len(columns_of(rule)) < most_columns
    ]
    return list(dict.fromkeys([*islice(near, _PARENTS - _LEAST_RANDOM), *at_random]))[:_PARENTS]


def _variations(model: RulesSoFar, most_columns: int, random: Generator) -> Iterator[Parent]:
    """Yields the model's rules as they are, without one condition, or with one reversed."""
    drawn = model.draw(3 * _PARENTS // 2, random)
    uniforms = random.random((len(drawn), 2)).tolist()
    for (rule, output), (draw, place) in zip(drawn, uniforms, strict=True):
        at = int(place * len(rule))
        rest = rule[:at] + rule[at + 1 :]
        is_full = len(rule) >= _MOST_CONDITIONS or (
            draw < _FULL_SHORTENING_CHANCE and len(columns_of(rule)) >= most_columns
        )
        if is_full or (draw < _SHORTENING_CHANCE and rest):
            yield Parent(rest, output)
        elif draw > 1 - _REVERSING_CHANCE:
            yield Parent(rule_of([*rest, rule[at].opposite()]), output)
        else:
            yield Parent(rule, output)


def _random_rules(bases: Sequence[Basis], random: Generator) -> list[Rule]:
    """Returns rules that half of the rows meet, and then pairs of those, which a quarter meet."""
    bases = sorted(bases, key=lambda basis: not isinstance(basis, RampBasis))
    by_subject: dict[Subject, Condition] = {}
    for index in random.permutation(len(bases)).tolist():
        by_subject.setdefault(bases[index].variable.subject, bases[index].random_half(random))
    halves = [half for half in by_subject.values() if not isinstance(half, Among) or half.levels]
    pairs = list(combinations(halves, 2))
    quarters = (pairs[index] for index in random.permutation(len(pairs))[:_PARENTS])
    return [*((half,) for half in halves), *map(rule_of, quarters)]
