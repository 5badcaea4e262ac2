"""Finds terms to add to a short model. Each is a *parent* rule times one more condition.

`Screener` ranks every pair of a parent and a variable by a rough gain. `best_offer` then measures
one pair exactly.
"""

import heapq
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from slopewise.engine.search.rules import (
    Condition,
    Effect,
    Ramp,
    Range,
    Rule,
    columns_of,
    effect_of,
    required_sign,
)
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.shortening.binned import Binned, BinnedCategory, Offer, Request
from slopewise.engine.search.shortening.least_squares import LeastSquares
from slopewise.engine.search.shortening.parts import MOST_CURVES, is_worth_folding
from slopewise.engine.search.shortening.prices import Thresholds, term_price
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.teacher import Teacher


class Candidate(NamedTuple):
    """A parent and a variable to extend it by. The most promising sorts first."""

    negated_worth: float
    """Its worth is its gain for each line of its price."""
    tie_break: int
    parent: Rule
    variable: Binned

    @property
    def effect(self) -> Effect:
        return effect_of(self.parent) | {self.variable.subject}


def best_offer(
    fit: LeastSquares, parent: Rule, variable: Binned, line_worth: float | None = None
) -> Offer:
    """Returns the best condition on a variable by which to multiply a parent."""
    teacher, monotone = fit.teacher, fit.teacher.data.monotone
    own = (r[0] for r in fit.rules if len(r) == 1 and r[0].subject == variable.subject)
    alone = [condition for condition in own if teacher.variable(condition) is variable]
    request = Request(
        beside=None if parent else alone,
        curve=_curve_by_level(fit, parent, variable, alone) if parent else alone,
        sign=monotone.get(variable.subject.column, 0),
        parent_sign=required_sign(parent, monotone) or 0,
        rule_price=term_price(parent, Range),
        ramp_price=term_price(parent, Ramp),
        line_worth=line_worth,
    )
    return variable.best(fit.sums_by_cell(parent, variable), request)


def _curve_by_level(
    fit: LeastSquares, parent: Rule, variable: Binned, alone: Sequence[Condition]
) -> list[Condition] | None:
    """Returns the ramps and ranges of the curve by level that a term is likely to join."""
    if len(parent) > 1 or fit.teacher.variable(parent[0]).size > MOST_CURVES:
        return None
    effect = effect_of(parent) | {variable.subject}
    rules = (rule for rule in fit.rules if effect_of(rule) == effect)
    own = [c for rule in rules for c in rule if c.subject == variable.subject]
    return [*own, *alone] if is_worth_folding(own, len(alone)) else None


class Screener:
    """Tries a few coarse steps on each variable, for all parents in two matrix products."""

    def __init__(self, teacher: Teacher) -> None:
        self._teacher, self._parts_of = teacher, cache(self._usable_parts)
        steps = list(map(_coarse_steps, teacher.variables))
        self._basis = np.vstack([*steps, np.ones(teacher.rows, np.float32)]).T
        """Rows × (steps + 1), with the constant last."""
        self._firsts = np.cumsum([0, *map(len, steps)])[:-1]
        """Where each variable's steps begin."""

    def heap(self, fit: LeastSquares, least: Thresholds, effect_price: float) -> list[Candidate]:
        """Returns the candidates that may be worth measuring."""
        teacher, parents = self._teacher, self._parents(fit)
        gains, known = self._rough_gains(fit, parents), set(map(effect_of, fit.rules))
        read = [(effect_of(parent), columns_of(parent)) for parent in parents]
        heap = list[Candidate]()
        for place in np.flatnonzero(gains > least.line).tolist():
            row, column = divmod(place, gains.shape[1])
            (subjects, columns), variable = read[row], teacher.variables[column]
            if variable.subject in (subjects or teacher.settled):
                continue
            if len(columns.union(variable.subject.columns)) > teacher.most_columns:
                continue
            is_new = subjects | {variable.subject} not in known
            if not (is_new and gains.flat[place] < least.effect / 2):
                price = SETTINGS.rule_price ** len(subjects)
                price += is_new * effect_price * (1 + len(subjects))
                worth = float(gains.flat[place]) / price
                heap.append(Candidate(-worth, place, parents[row], variable))
        heapq.heapify(heap)
        return heap

    def _rough_gains(self, fit: LeastSquares, parents: Sequence[Rule]) -> Singles:
        """Returns ½G² / (H + ridge) for the best step beside its parent: parents × variables."""
        teacher, residual = self._teacher, fit.residual()
        values = np.array([teacher.values(parent) for parent in parents])
        weighted = values * fit.weights
        squares = (weighted * values) @ self._basis
        shares = squares / (squares[:, -1:] + 1e-20)
        gains = np.zeros_like(squares)
        for output in np.argsort(-(fit.weights @ np.square(residual)))[:3]:
            sums = (weighted * residual[:, output]) @ self._basis
            gains += np.square(sums - shares * sums[:, -1:])
        gains /= 2 * (squares * (1 - shares).clip(min=0) + teacher.noise)
        best: Singles = np.maximum.reduceat(gains[:, :-1], self._firsts, axis=1)
        best *= SETTINGS.optimism
        # A curve's next knot lies close to its others, where a coarse step says nothing.
        curves = {rule[0].subject for rule in fit.rules if len(rule) == 1}
        for column, variable in enumerate(teacher.variables):
            if variable.subject in curves:
                offer = best_offer(fit, (), variable)
                best[0, column] = offer.gain / offer.price
        return best

    def _parents(self, fit: LeastSquares) -> list[Rule]:
        """Returns the empty rule, and then parts of the teacher's best rules and of the model's."""
        ranked = sorted(fit.terms, key=fit.savings().__getitem__, reverse=True)
        own, hints = (
            dict.fromkeys(part for rule in rules for part in self._parts_of(rule))
            for rules in ([fit.terms[slot] for slot in ranked], self._teacher.hints)
        )
        some_hints = list(hints)[: max(SETTINGS.parents // 3, SETTINGS.parents - len(own))]
        return list(dict.fromkeys([(), *some_hints, *own]))[: SETTINGS.parents]

    def _usable_parts(self, rule: Rule) -> list[Rule]:
        """Returns a rule's parts, and the opposites of its conditions, that can be extended."""
        parts = [part for size in (1, 2) for part in combinations(rule, size)]
        parts += [(condition.opposite(),) for condition in rule]
        return [
            part
            for part in parts
            if len(effect_of(part)) == len(part)
            and len(columns_of(part)) < self._teacher.most_columns
            and required_sign(part, self._teacher.data.monotone) is not None
        ]


def _coarse_steps(variable: Binned) -> Singles:
    """Returns steps at a few quantiles, and a category's commonest levels: steps × rows."""
    below = np.r_[0, variable.shares[variable.order].cumsum()[:-1]]
    marks = np.linspace(0.03, 0.97, SETTINGS.screening_steps)
    cuts = np.unique(below.searchsorted(marks).clip(1, variable.size - 1))
    by_cell = np.argsort(variable.order) >= cuts[:, None]
    if isinstance(variable, BinnedCategory) and variable.size > 2:
        commonest = np.argsort(-variable.shares)[: SETTINGS.screening_steps]
        by_cell = np.vstack([by_cell, np.eye(variable.size, dtype=np.bool_)[commonest]])
    return np.asarray(by_cell.astype(np.float32).take(variable.codes, axis=1))
