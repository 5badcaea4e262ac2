"""Makes a round's shortlist of new rules: draws bases and parents, screens them, takes the best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.bases import PIECES, Basis, LevelBasis, RampBasis
from slopewise.engine.search.growing.parents import Parent, RulesSoFar, draw_parents
from slopewise.engine.search.growing.screening import Screen
from slopewise.engine.search.rules import (
    Among,
    Columns,
    Condition,
    Ramp,
    Rule,
    Subject,
    columns_of,
    required_sign,
    rule_of,
)
from slopewise.engine.search.scaled_scores import Derivatives
from slopewise.engine.search.variables import CategoryVariable, NumberVariable, Variable

# A round has about this many bases, and a few more that look closely at one of the model's ramps.
_BASES = 16
_CLOSE_BASES = 4
# This share of the bases goes evenly to all variables, whatever they have shown.
_EXPLORING_SHARE = 0.2
# The more variables v there are, the more ways a narrow ramp has to be lucky. So its gain is
# discounted by 1 − `_FEW_VARIABLES` / v, within these limits.
_FEW_VARIABLES = 4
_DISCOUNT_LIMITS = 0.2, 0.75
# No basis supplies more than this many times its even share of a shortlist.
_CROWDING = 4
# Where variables outnumber the bases, each round also looks for a few pairs that interact.
_PAIRS = 4
_PAIR_ROWS = 4_000
_PAIR_VARIABLES = 1_000


@dataclass(frozen=True, eq=False)
class Candidates:
    data: SearchData
    level_effects: Mapping[Subject, Floats]
    """For each category, the effect that each level has by itself: outputs × codes."""
    random: np.random.Generator

    def shortlist(
        self,
        columns: Columns,
        derivatives: Derivatives,
        model: RulesSoFar,
        ridge: float,
        length: int,
    ) -> list[Rule]:
        """Returns the new rules that promise most on these rows, each judged by itself."""
        bases = self._bases(model)
        aimed = [*self._close_looks(model), *self._interacting_pairs(columns, derivatives)]
        bases += [basis for _, basis in aimed]
        wanted = [parent for parent, _ in aimed]
        parents = draw_parents(model, wanted, bases, self.data.most_columns, self.random)
        discount = float(np.clip(1 - _FEW_VARIABLES / len(self.data.variables), *_DISCOUNT_LIMITS))
        screen = Screen(columns, derivatives, parents, bases, ridge, discount)
        return list(islice(self._best_first(screen, parents, set(model.rules), length), length))

    def _bases(self, model: RulesSoFar) -> list[Basis]:
        """Draws several bases for a variable only if it has more detail than one can show."""
        bases: list[Basis] = []
        for variable, count in zip(self.data.variables, self._basis_counts(model), strict=True):
            if isinstance(variable, NumberVariable):
                shifts = self.random.random(min(count, 1 + (len(variable.knots) - 2) // PIECES))
                bases += [RampBasis.of(variable, shift=shift - 0.5) for shift in shifts.tolist()]
            else:
                repeats = range(min(count, 1 + (variable.levels - 1) // PIECES))
                bases += [self._basis(variable) for _ in repeats]
        return bases

    def _basis_counts(self, model: RulesSoFar) -> list[int]:
        """Shares the bases out by the root of each variable's importance. At first all get one."""
        variables = self.data.variables
        if not model.rules:
            return [1] * len(variables)
        used = dict.fromkeys((variable.subject for variable in variables), 0.0)
        norms = np.linalg.norm(model.importance, axis=0).tolist()
        for rule, norm in zip(model.rules, norms, strict=True):
            for condition in rule:
                used[condition.subject] += norm
        importance = np.array([used[variable.subject] for variable in variables])
        shares = np.sqrt(importance / (importance.sum() or 1) + _EXPLORING_SHARE / len(variables))
        # This is systematic sampling, so each count is within one of its expectation.
        order = self.random.permutation(len(shares))
        ends = (shares[order].cumsum() * (_BASES / shares.sum()) + self.random.random()).astype(int)
        counts: list[int] = np.diff(ends, prepend=0)[np.argsort(order)].tolist()
        return counts

    def _basis(self, variable: Variable) -> Basis:
        if isinstance(variable, NumberVariable):
            return RampBasis.of(variable)
        labels = self.data.columns.category(variable.subject).labels
        return LevelBasis.drawn(variable, labels, self.level_effects[variable.subject], self.random)

    def _close_looks(self, model: RulesSoFar) -> Iterator[tuple[Parent, Basis]]:
        """Yields a few rules without one of their ramps, each with fine knots where that was."""
        for rule, output in model.draw(_CLOSE_BASES, self.random):
            if not isinstance(ramp := rule[self.random.integers(len(rule))], Ramp):
                continue
            if len((number := self.data.numbers[ramp.subject]).knots) > PIECES:
                low, high = sorted(np.interp([ramp.start, ramp.end], number.knots, number.ranks))
                margin = (high - low) * self.random.random() / 2
                basis = RampBasis.of(number, max(low - margin, 0), min(high + margin, 1))
                yield Parent(tuple(c for c in rule if c is not ramp), output), basis

    def _interacting_pairs(
        self, columns: Columns, derivatives: Derivatives
    ) -> Iterator[tuple[Parent, Basis]]:
        """Yields a parent and a basis for each pair whose product follows the residuals r.

        Among many variables, chance would seldom bring two together that matter only as a pair.
        With a bounded, centred value u of each, one matrix product gives Σ r·uᵢ·uⱼ for all pairs.
        """
        if len(self.data.variables) <= _BASES or self.data.most_columns < 2:
            return
        output = int(self.random.integers(len(derivatives.residual)))
        residual = derivatives.residual[output, :_PAIR_ROWS]
        some = columns.take(slice(len(residual)))
        chosen = self.random.permutation(len(self.data.variables))[:_PAIR_VARIABLES]
        variables = [self.data.variables[index] for index in chosen.tolist()]
        values = np.array([some.meets(self._broad_condition(variable)) for variable in variables])
        values -= values.mean(axis=1, keepdims=True)
        weighted = values * residual
        errors = np.sqrt(np.square(weighted) @ np.square(values).T)
        z_scores = np.triu(np.abs(weighted @ values.T) / (errors + 1e-20), 1)
        # The largest of n normal scores is about √(2 log n), and there are about v² pairs.
        luck = np.sqrt(4 * np.log(len(variables)))
        for place in np.argpartition(-z_scores, _PAIRS, axis=None)[:_PAIRS].tolist():
            if z_scores.flat[place] > luck:
                first, second = (self._basis(variables[i]) for i in divmod(place, len(variables)))
                yield Parent((first.random_half(self.random),), output), second

    def _broad_condition(self, variable: Variable) -> Condition:
        """Returns a ramp over the bulk of a number, or a random part of a category."""
        if isinstance(variable, CategoryVariable):
            return self._basis(variable).random_half(self.random)
        low, high = variable.ranks.searchsorted([0.05, 0.95])
        ends = variable.knots[[max(low - 1, 0), min(high, len(variable.knots) - 1)]]
        return Ramp(variable.subject, *ends.tolist())

    def _best_first(
        self, screen: Screen, parents: Sequence[Parent], taken: set[Rule], length: int
    ) -> Iterator[Rule]:
        """Yields the screened rules that are new and allowed, in order of their gain."""
        gains, monotone = screen.gains, self.data.monotone
        quotas = [max(_CROWDING * length // len(gains), _CROWDING)] * len(gains)
        parent_columns = [columns_of(parent.rule) for parent in parents]

        def keeps_order(rule: Rule, direction: float) -> bool:
            return (sign := required_sign(rule, monotone)) is not None and sign * direction >= 0

        ranked = np.argsort(-gains, axis=None, kind="stable")[: np.count_nonzero(gains > 0)]
        for place in ranked.tolist():
            basis, parent = divmod(place, len(parents))
            if not quotas[basis]:
                continue
            rule, direction = parents[parent].rule, screen.directions[basis, parent]
            if basis < len(screen.bases):
                subject = screen.bases[basis].variable.subject
                if len(parent_columns[parent].union(subject.columns)) > self.data.most_columns:
                    continue
                condition = screen.condition(basis, parent)
                # Beside its parent, the opposite condition does the same with the other sign.
                if monotone and not keeps_order(_extended(rule, condition), direction):
                    condition, direction = condition.opposite(), -direction
                rule = _extended(rule, condition)
            if rule and rule not in taken and _is_coherent(rule) and keeps_order(rule, direction):
                taken.add(rule)
                quotas[basis] -= 1
                yield rule


def _extended(rule: Rule, condition: Condition) -> Rule:
    """Adds a condition. Two lists of one column become one, and an empty one gives no rule."""
    if not isinstance(condition, Among):
        return rule_of([*rule, condition])
    earlier = [c for c in rule if isinstance(c, Among) and c.subject == condition.subject]
    if earlier:
        first, second = sorted([*earlier, condition], key=lambda among: among.negated)
        if first.negated:
            levels = tuple(dict.fromkeys([*first.levels, *second.levels]))
        else:
            levels = tuple(x for x in first.levels if (x in second.levels) != second.negated)
        condition = first._replace(levels=levels)
    return rule_of([*(c for c in rule if c not in earlier), condition]) if condition.levels else ()


def _is_coherent(rule: Rule) -> bool:
    """Whether any number with two conditions has them as a window, and not at cross purposes."""
    pairs = (pair for pair in combinations(rule, 2) if pair[0].subject == pair[1].subject)
    return all(_is_window(*pair) for pair in pairs)


def _is_window(first: Condition, second: Condition) -> bool:
    """Whether one ramp has risen all the way before the other begins to fall."""
    if not (isinstance(first, Ramp) and isinstance(second, Ramp)) or first.rises == second.rises:
        return False
    rising, falling = (first, second) if first.rises else (second, first)
    return rising.end <= falling.end
