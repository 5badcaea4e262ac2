"""Draws the parents and slots to screen, near what has paid so far, and lists the best finds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.search.growing.screening import PIECES, LevelSlot, Parent, RampSlot, Screen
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
from slopewise.engine.search.standard_scores import Derivatives
from slopewise.engine.search.variables import CategoryVariable, NumberVariable, Variable

# A round screens this many parents against that many slots, and a few that magnify a known ramp.
_PARENTS, _SLOTS, _ZOOMED_SLOTS = 72, 16, 4
_FEW_VARIABLES, _CAUTIONS = 4, (0.2, 0.75)
_MOST_CONDITIONS = 6
# The chances that a rule is a parent without one of its conditions, or with one reversed.
_SHORTENED, _REVERSED = 0.35, 0.3
# No slot supplies more than this many times its even share of a shortlist.
_CROWDING = 4
# Of the slots, this share goes evenly to all variables, whatever they have shown.
_EXPLORED = 0.2
# Among many variables, this many pairs a round are sought, on so many rows and variables.
_PAIRS, _PAIRED_ROWS, _PAIRED_VARIABLES = 4, 4_000, 1_000


@dataclass(frozen=True, eq=False)
class Candidates:
    variables: Sequence[Variable]
    effects: Mapping[Subject, Floats]
    """For each category, how its levels compare alone: outputs × codes."""
    most_columns: int
    monotone: Mapping[str, int]
    random: np.random.Generator

    def shortlist(
        self,
        columns: Columns,
        derivatives: Derivatives,
        rules: Sequence[Rule],
        sizes: Floats,
        ridge: float,
        length: int,
    ) -> list[Rule]:
        """`sizes` is how far each of the model's rules moves each score: outputs × rules."""
        ramps, levels, zoomed = self._slots(columns, rules, sizes)
        outputs = len(derivatives.residual)
        for first, second, output in self._telling_pairs(columns, derivatives):
            half, slot = (self._whole_slot(variable, columns) for variable in (first, second))
            zoomed.append(Parent((self._half(half),), output))
            ramps += [slot] if isinstance(slot, RampSlot) else []
            levels += [slot] if isinstance(slot, LevelSlot) else []
        drawn = dict.fromkeys([*self._roots(outputs), *zoomed, *self._relatives(rules, sizes)])
        drawn = dict.fromkeys(
            [*islice(drawn, _PARENTS * 7 // 8), *self._strangers([*ramps, *levels], outputs)]
        )
        parents = list(islice(drawn, _PARENTS))
        # The more variables there are, the more ways a narrow ramp has to be lucky.
        caution = float(np.clip(1 - _FEW_VARIABLES / len(self.variables), *_CAUTIONS))
        screen = Screen(columns, derivatives, parents, ramps, levels, ridge, caution)
        return list(islice(self._best(screen, parents, set(rules), length), length))

    def _best(
        self, screen: Screen, parents: Sequence[Parent], taken: set[Rule], length: int
    ) -> Iterator[Rule]:
        gains = np.vstack([screen.gains, screen.own_gains])
        quotas = [max(_CROWDING * length // len(gains), _CROWDING)] * len(gains)
        read = [columns_of(parent.rule) for parent in parents]
        best = np.argsort(-gains, axis=None, kind="stable")[: np.count_nonzero(gains > 0)]
        for slot, place in zip(
            *(part.tolist() for part in np.divmod(best, len(parents))), strict=True
        ):
            rule, pull = parents[place].rule, screen.pulls[slot, place]
            if not quotas[slot]:
                continue
            if slot < len(screen.slots):
                subject = screen.slots[slot].variable.subject
                if len(read[place].union(subject.columns)) > self.most_columns:
                    continue
                condition = screen.condition(slot, place)
                # Beside its parent, the opposite condition does the same with the other sign.
                if self.monotone and not self._is_allowed(_extended(rule, condition), pull):
                    condition, pull = condition.opposite(), -pull
                rule = _extended(rule, condition)
            if rule and rule not in taken and _is_coherent(rule) and self._is_allowed(rule, pull):
                taken.add(rule)
                quotas[slot] -= 1
                yield rule

    def _is_allowed(self, rule: Rule, pull: float) -> bool:
        """Whether a weight of that sign would keep the model monotone."""
        return (sign := required_sign(rule, self.monotone)) is not None and sign * pull >= 0

    def _telling_pairs(
        self, columns: Columns, derivatives: Derivatives
    ) -> Iterator[tuple[Variable, Variable, int]]:
        """Yields pairs whose product follows the residuals beyond chance, with the output.

        Where variables outnumber the slots, chance would seldom bring two together that matter only
        as a pair. With bounded, centred scores u, one product gives Σ r·uᵢ·uⱼ for all pairs.
        """
        if len(self.variables) <= _SLOTS or self.most_columns < 2:
            return
        output = int(self.random.integers(len(derivatives.residual)))
        residual = derivatives.residual[output, :_PAIRED_ROWS]
        some = columns.take(slice(len(residual)))
        chosen = self.random.permutation(len(self.variables))[:_PAIRED_VARIABLES]
        variables = [self.variables[index] for index in chosen.tolist()]
        scores = np.array([some.meets(self._spread(variable, columns)) for variable in variables])
        scores -= scores.mean(axis=1, keepdims=True)
        weighted = scores * residual
        errors = np.sqrt(np.square(weighted) @ np.square(scores).T)
        z_scores = np.triu(np.abs(weighted @ scores.T) / (errors + 1e-20), 1)
        # The largest of n normal scores is about √(2 log n).
        chance = np.sqrt(4 * np.log(len(variables)))
        for place in np.argpartition(-z_scores, _PAIRS, axis=None)[:_PAIRS].tolist():
            first, second = divmod(place, len(variables))
            if z_scores[first, second] > chance:
                yield variables[first], variables[second], output

    def _spread(self, variable: Variable, columns: Columns) -> Condition:
        """Returns a ramp over the bulk of a number, or a random part of a category."""
        if isinstance(variable, CategoryVariable):
            return self._half(self._level_slot(variable, columns))
        low, high = variable.ranks.searchsorted([0.05, 0.95])
        ends = variable.knots[[max(low - 1, 0), min(high, len(variable.knots) - 1)]]
        return Ramp(variable.subject, *ends.tolist())

    def _whole_slot(self, variable: Variable, columns: Columns) -> RampSlot | LevelSlot:
        if isinstance(variable, NumberVariable):
            return RampSlot.of(variable, 0, 1, 0)
        return self._level_slot(variable, columns)

    def _roots(self, outputs: int) -> list[Parent]:
        return [Parent((), k) for k in self.random.permutation(outputs)[: _PARENTS // 4].tolist()]

    def _draw(self, sizes: Floats, count: int) -> list[tuple[int, int]]:
        """Rules by their size, each with an output by its weight there."""
        if not sizes.any():
            return []
        totals = np.linalg.norm(sizes, axis=0)
        chances = (np.square(sizes) / (totals + 1e-30)).ravel().cumsum()
        drawn = chances.searchsorted(self.random.random(count) * chances[-1])
        return list(zip(*(part.tolist() for part in np.divmod(drawn, len(totals))), strict=True))

    def _relatives(self, rules: Sequence[Rule], sizes: Floats) -> Iterator[Parent]:
        drawn = self._draw(sizes, 3 * _PARENTS // 2)
        for (output, index), (way, place) in zip(
            drawn, self.random.random((len(drawn), 2)).tolist(), strict=True
        ):
            rule = rules[index]
            at = int(place * len(rule))
            rest = rule[:at] + rule[at + 1 :]
            is_full = len(rule) >= _MOST_CONDITIONS or (
                way < 0.8 and len(columns_of(rule)) >= self.most_columns
            )
            if is_full or (way < _SHORTENED and rest):
                rule = rest
            elif way > 1 - _REVERSED:
                rule = rule_of([*rest, rule[at].opposite()])
            yield Parent(rule, output)

    def _strangers(self, slots: Sequence[RampSlot | LevelSlot], outputs: int) -> Iterator[Parent]:
        """Halves of the rows, and then quarters: columns can matter together and not alone."""
        halves: dict[Subject, Condition] = {}
        for index in self.random.permutation(len(slots)).tolist():
            halves.setdefault(slots[index].variable.subject, self._half(slots[index]))
        usable = [half for half in halves.values() if not isinstance(half, Among) or half.levels]
        pairs = list(combinations(usable, 2))
        rules = [
            *((half,) for half in usable),
            *(pairs[i] for i in self.random.permutation(len(pairs))[:_PARENTS]),
        ]
        for rule in rules:
            if len(columns_of(rule)) < self.most_columns:
                yield Parent(rule_of(rule), int(self.random.integers(outputs)))

    def _half(self, slot: RampSlot | LevelSlot) -> Condition:
        if isinstance(slot, LevelSlot):
            return slot.condition(
                self.random.permutation(PIECES) % 2 == 0
                if slot.variable.levels > PIECES
                else np.arange(PIECES) == self.random.integers(slot.variable.levels)
            )
        knots, ranks = slot.variable.knots, slot.variable.ranks
        start = min(max(int(ranks.searchsorted(0.35)) - 1, 0), len(knots) - 2)
        ends = float(knots[start]), float(knots[max(int(ranks.searchsorted(0.65)), start + 1)])
        return Ramp(slot.variable.subject, *(ends if self.random.random() < 0.5 else ends[::-1]))

    def _slots(
        self, columns: Columns, rules: Sequence[Rule], sizes: Floats
    ) -> tuple[list[RampSlot], list[LevelSlot], list[Parent]]:
        """Also the parents that the zoomed slots look at: their rules, less the zoomed ramp."""
        ramps, levels, zoomed = [], [], []
        for variable, count in zip(self.variables, self._shares(rules, sizes), strict=True):
            if isinstance(variable, NumberVariable):
                shifts = self.random.random(min(count, 1 + (len(variable.knots) - 2) // PIECES))
                ramps += [RampSlot.of(variable, 0, 1, shift - 0.5) for shift in shifts.tolist()]
            else:
                repeats = range(min(count, 1 + (variable.levels - 1) // PIECES))
                levels += [self._level_slot(variable, columns) for _ in repeats]
        for output, index in self._draw(sizes, _ZOOMED_SLOTS):
            ramp = rules[index][self.random.integers(len(rules[index]))]
            if (
                isinstance(ramp, Ramp)
                and len((number := self._numbers[ramp.subject]).knots) > PIECES
            ):
                low, high = sorted(np.interp([ramp.start, ramp.end], number.knots, number.ranks))
                margin = (high - low) * self.random.random() / 2
                ramps.append(RampSlot.of(number, max(low - margin, 0), min(high + margin, 1), 0))
                zoomed.append(Parent(tuple(c for c in rules[index] if c is not ramp), output))
        return ramps, levels, zoomed

    def _shares(self, rules: Sequence[Rule], sizes: Floats) -> list[int]:
        """Slots by variable. The first round looks at every one."""
        if not rules:
            return [1] * len(self.variables)
        used = dict.fromkeys((variable.subject for variable in self.variables), 0.0)
        for rule, size in zip(rules, np.linalg.norm(sizes, axis=0).tolist(), strict=True):
            for condition in rule:
                used[condition.subject] += size
        shown = np.array([used[variable.subject] for variable in self.variables])
        shares = np.sqrt(shown / (shown.sum() or 1) + _EXPLORED / len(shown))
        order = self.random.permutation(len(shares))
        ends = (shares[order].cumsum() * (_SLOTS / shares.sum()) + self.random.random()).astype(int)
        counts: list[int] = np.diff(ends, prepend=0)[np.argsort(order)].tolist()
        return counts

    def _level_slot(self, variable: CategoryVariable, columns: Columns) -> LevelSlot:
        """Few levels have a set each. Many are drawn singly, or dealt by order or by effect."""
        labels = columns.category(variable.subject).labels
        listed, sets = variable.listable, np.full(len(labels), PIECES - 1)
        room = PIECES - (variable.levels > len(listed))
        if variable.levels <= PIECES:
            sets[listed] = np.arange(len(listed))
        elif (way := self.random.random()) < 0.4:
            chances = np.sqrt(variable.counts[listed])
            sets[self.random.choice(listed, PIECES - 1, False, chances / chances.sum())] = range(
                PIECES - 1
            )
        else:
            if variable.is_ordered and way < 0.7:
                order = np.roll(listed, self.random.integers(len(listed)))
            else:
                effects = self.random.choice(self.effects[variable.subject])
                order = listed[np.argsort(effects[listed], kind="stable")]
            counts = variable.counts[order] * self.random.uniform(0.5, 1.5, len(order))
            sets[order] = (counts.cumsum() - counts / 2) * room // counts.sum()
        return LevelSlot(variable, sets, labels)

    @cached_property
    def _numbers(self) -> dict[Subject, NumberVariable]:
        return {v.subject: v for v in self.variables if isinstance(v, NumberVariable)}


def _extended(rule: Rule, condition: Condition) -> Rule:
    """A rule keeps one list of levels for a column. It is empty if no level is left."""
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
