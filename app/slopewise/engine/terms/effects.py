"""Sorts a model's groups into effects, and gives each row's score and each effect's part of it.

A subject is one thing that a term reads: a column, a calendar part, or the ratio or difference of
two columns. An effect is all the groups that read one set of subjects. Nothing moves between
effects, so what an effect contributes is what its own lines in the model's table add.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.table import Codes, Floats, Frame, Mask
from slopewise.engine.terms.expressions import (
    Bins,
    Difference,
    Expression,
    Indicator,
    Key,
    Ratio,
    Source,
    children,
    conditions,
    is_plain_column,
    sources,
    values_of,
)
from slopewise.engine.terms.groups import Group, Terms
from slopewise.engine.terms.polynomials import Conditions, Monomial, Polynomials

_SUBJECT_VALUES = 2_000_000


class Subject(NamedTuple):
    name: str
    """Such as `age`, `date.hour`, `rooms/households` or `high-low`."""
    columns: tuple[str, ...]

    @property
    def is_column(self) -> bool:
        return self.columns == (self.name,)


Subjects = tuple[Subject, ...]


def subjects_of(terms: Terms) -> Subjects:
    """Returns what the terms read, each once, with their value's subjects first."""
    if terms.value is None and not terms.keys:
        return tuple(Subject(name, (name,)) for name in terms.columns)
    own = () if terms.value is None else value_subjects(terms.value)
    return tuple(dict.fromkeys([*own, *(s for key in terms.keys for s in key_subjects(key))]))


def key_subjects(key: Key) -> Subjects:
    return value_subjects(key.of) if isinstance(key, Bins) else (Subject(key.name, key.columns),)


def value_subjects(expression: Expression) -> Subjects:
    if isinstance(expression, Indicator):
        return key_subjects(expression.key)
    if subject := as_subject(expression):
        return (subject,)
    return tuple(dict.fromkeys(s for child in children(expression) for s in value_subjects(child)))


def as_subject(expression: Expression) -> Subject | None:
    """Returns the subject that the expression is, if it is a column or compares two columns."""
    if isinstance(expression, Source):
        return Subject(expression.name, (expression.name,))
    if isinstance(expression, Ratio | Difference) and all(
        map(is_plain_column, children(expression))
    ):
        sign = "/" if isinstance(expression, Ratio) else "-"
        names = (sources(child)[0] for child in children(expression))
        return Subject(sign.join(names), sources(expression))
    return None


def columns_of(subjects: Subjects) -> tuple[str, ...]:
    return tuple(sorted({name for subject in subjects for name in subject.columns}))


def _is_joint_rule(group: Group) -> bool:
    """Whether it is a rule on several subjects. A long model has hundreds, scored together."""
    return not group.keys and len(set(map(value_subjects, conditions(group.value)))) > 1


@dataclass(frozen=True)
class Decomposition:
    """Groups ready to be scored and explained: rules all together, and the `plain` ones in turn."""

    groups: Sequence[Group]

    @cached_property
    def members(self) -> dict[Subjects, list[Group]]:
        """Each effect's groups, under its subjects in sorted order."""
        members = defaultdict[Subjects, list[Group]](list)
        for group, subjects in zip(self.groups, self._subjects_by_group, strict=True):
            members[subjects].append(group)
        return dict(members)

    @cached_property
    def effects(self) -> list[tuple[str, ...]]:
        """The columns that each effect reads. Every list of effects here is in this order."""
        return list(map(columns_of, self.members))

    @cached_property
    def plain(self) -> list[Group]:
        return list(compress(self.groups, ~self._are_rules))

    @cached_property
    def subjects(self) -> list[Expression]:
        """All that the rules read from a row."""
        return self._conditions.subjects

    def scores(self, base: Sequence[float], frame: Frame) -> Floats:
        """Returns rows × outputs. Groups add in order, so no row depends on its batch."""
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
        for rule, monomial in zip(self._rules, self._monomials, strict=True):
            for terms, weight in zip(sums, rule.weights[0], strict=True):
                terms[monomial] += weight
                terms[()] -= weight * rule.center
        return Polynomials(self._conditions, sums)

    def contributions(self, frame: Frame, outputs: int) -> Floats:
        """Returns effects × rows × outputs, which add up to the scores less their means."""
        plain = np.empty((len(self.plain), frame.rows, outputs))
        for values, group in zip(plain, self.plain, strict=True):
            values[:] = group.contribution(frame)
        return self.share(plain, self._subject_values(frame))

    def share(self, plain: Floats, subjects: Floats) -> Floats:
        """Does the same from subjects × rows and the plain groups' parts, which it changes."""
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
    def _subjects_by_group(self) -> list[Subjects]:
        return [tuple(sorted(subjects_of(group))) for group in self.groups]

    @cached_property
    def _are_rules(self) -> Mask:
        return np.array(list(map(_is_joint_rule, self.groups)), np.bool_)

    @cached_property
    def _rules(self) -> list[Group]:
        return list(compress(self.groups, self._are_rules))

    @cached_property
    def _conditions(self) -> Conditions:
        return Conditions(conditions(rule.value) for rule in self._rules)

    @cached_property
    def _monomials(self) -> list[Monomial]:
        return [tuple(sorted(positions)) for positions in self._conditions.positions]

    @cached_property
    def _places(self) -> Codes:
        """The position of each group's effect."""
        places = {subjects: place for place, subjects in enumerate(self.members)}
        return np.array([places[subjects] for subjects in self._subjects_by_group], np.intp)

    @cached_property
    def _plain_effects(self) -> tuple[csr_array, Floats]:
        """Effects × plain groups, with a 1 where a group belongs; and the groups' means."""
        count = len(self.plain)
        entries = np.ones(count), (self._places[~self._are_rules], np.arange(count))
        means = np.array([[group.mean] for group in self.plain]) if count else np.zeros(1)
        return csr_array(entries, shape=(len(self.effects), count)), means

    @cached_property
    def _rule_effects(self) -> Polynomials:
        """By effect and then by output."""
        outputs = len(self.groups[0].mean)
        sums = [defaultdict[Monomial, float](float) for _ in range(len(self.effects) * outputs)]
        places = self._places[self._are_rules].tolist()
        for rule, monomial, place in zip(self._rules, self._monomials, places, strict=True):
            for output, weight in enumerate(rule.weights[0]):
                terms = sums[place * outputs + output]
                terms[monomial] += weight
                terms[()] -= weight * rule.center + rule.mean[output]
        return Polynomials(self._conditions, sums)
