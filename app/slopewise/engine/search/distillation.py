"""Distils a long model into a short one: a few terms whose sum follows the long model's scores.

The target z is the long model's scores, which have no noise to chase. The short model minimises
½ Σ w |z − Xθ|² + ½ ridge |θ|² by stepwise regression. It keeps P = (XᵀWX + ridge)⁻¹, so the exact
worth of adding, changing or removing a term takes one pass over the rows at most.
"""

import copy
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from math import inf, log

import numpy as np
from scipy.sparse import csc_array

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.search.binned import (
    Binned,
    BinnedCategory,
    BinnedNumber,
    Offer,
    Request,
    Sums,
)
from slopewise.engine.search.rules import (
    Among,
    Condition,
    Effect,
    Ramp,
    Range,
    Rule,
    Subject,
    columns_of,
    effect_of,
    required_sign,
    rule_of,
)
from slopewise.engine.search.sample import Singles
from slopewise.engine.search.short_steps import MOST_CURVES, Extent, is_worth_folding

Queue = list[tuple[float, int, Rule, Binned]]
"""A heap of parents and variables to extend them by, each under its negated worth."""


@dataclass(frozen=True)
class Settings:
    """The constants of distillation. Prices are in lines, and noise is one row's variance."""

    lines: int = 12
    band_lines: int = 6
    """The lines that a model may have for each effect, without bands and with them."""
    band_share: float = 0.02
    band_rows: int = 20
    """A band or a merged level of a tariff holds at least this share, and this many rows."""
    fold_rows: int = 6_000
    final_rows: int = 12_000
    """The rows whose scores are followed, for an outer fold and for the model itself."""
    variables: int = 40
    cells: int = 48
    fine_cells: int = 128
    """A number is cut into `cells`, or keeps up to this many values if each may matter."""
    least_gain: float = 0.4
    """What a line must save, in units of noise. Estimating its weight will cost about a half."""
    strictness: tuple[float, float, float] = (14, 0.4, 5)
    """Among n effects, each must save the first over n, held between the second and the third.

    The best of v idle columns saves about log v by luck, so above twenty variables these grow as
    that does. A very short model thus takes only effects that are beyond doubt, and validation can
    choose a longer one that gives others a chance. Below 1, less is asked of each line too.
    """
    luck: float = 10
    """If a subject has no term of its own, its k rules must save this × √k together."""
    refuted: float = 0.1
    """A term goes if the real outcomes bear out less than this share of what it saves."""
    effect_price: float = 2
    """The price of a new effect, for each subject in it."""
    rule_price: float = 1.5
    """Each further condition multiplies a term's price by this, since rules are harder to read."""
    ramp_price: float = 0.25
    """A rule with k ramps costs this × k² more."""
    alone_share: float = 0.8
    """A variable gets a term of its own, in place of a rule, if that saves this share as much."""
    spare: float = 0.3
    """A model first gains this share too many effects, so a late find can displace an early one."""
    restart_prices: tuple[float, ...] = (2, 1, 4)
    """At a size that the user asks for, selection starts again with each as the effect price."""
    exchanges: int = 2
    """How often a restart of the model itself gains those spare effects and is cut back."""
    filling_gain: float = 0.005
    """The share of a row's noise by which that must lower the error, to be worth its rules."""
    round_growth: float = 0.35
    """The candidates are screened again once the model has grown by this share."""
    patience: int = 5
    """How many candidates are measured exactly for each term that is added."""
    parents: int = 60
    screening_steps: int = 8
    """Screening tries this many parents, each with this many steps on every variable."""
    optimism: float = 1.5
    """A screened gain ignores how the model would adjust, which raises it by about this factor."""
    weak_ridge: float = 0.01
    """In units of noise. It suits a product's corners, which lie far out and have large weights."""
    refit_rows: int = 40_000
    refit_rounds: int = 5
    refit_steps: int = 4
    """The effort of the quick fit to real outcomes by which a size is priced."""


SETTINGS = Settings()
# Single-precision sums leave errors of about this share of a term's own square.
_JITTER = 2e-5
# Those errors add up as P is updated, so it is worked out afresh after this many new terms.
_UPDATES = 25


def _price(parent: Rule, kind: type) -> float:
    """Returns the price, in lines, of a term with one more condition of that kind."""
    ramps = sum(isinstance(condition, Ramp) for condition in parent) + (kind is Ramp)
    return SETTINGS.rule_price ** len(parent) + SETTINGS.ramp_price * ramps**2 * bool(parent)


@dataclass(frozen=True)
class Lesson:
    """What a short model is to follow, and within which limits."""

    variables: Sequence[Binned]
    scores: Singles
    """z: rows × outputs."""
    residual: Singles
    """The negative gradient of the real outcomes' loss at z: rows × outputs."""
    row_weights: Callable[[Singles], Singles]
    """Gives w, from the short model's own scores."""
    hints: Sequence[Rule]
    """The long model's most useful rules, whose parts are tried as parents."""
    noise: float
    """The variance of a real row's outcome about z, which sets the ridge and a line's worth."""
    has_every_row: bool
    most_columns: int
    monotone: Mapping[str, int]
    settled: Collection[Subject]
    """Those that may have no terms of their own."""
    has_intercept: bool
    extent: Callable[[Sequence[Rule]], Extent]
    """Counts the effects and lines that these terms would print as."""


class ShortModel:
    """Its terms stand in slots. Slot 0 is the intercept, and an empty slot has zeros in P."""

    _inverse: Floats
    """P: slots × slots."""
    _updates: int
    _sums: Floats
    """XᵀWz: slots × outputs."""

    def __init__(self, lesson: Lesson, restart_price: float | None = None) -> None:
        self._prefers_curves = restart_price is None
        self._effect_price = restart_price or SETTINGS.effect_price
        self._lesson, self._outputs = lesson, lesson.scores.shape[1]
        self._variables = {(v.subject, isinstance(v, BinnedCategory)): v for v in lesson.variables}
        self._terms: dict[int, Rule] = {}
        self._met: dict[Condition, Singles] = {}
        self._corners = frozenset[Rule]()
        """The terms of plain products, which are complete as they are."""
        self._parts = cache(partial(_usable_parts, lesson))
        rows = len(lesson.scores)
        self._table = np.hstack([lesson.scores, np.full((rows, 1), lesson.has_intercept, "f4")])
        """Rows × (outputs + slots): z beside X, so that one sparse product sums them both."""
        self.weights = lesson.row_weights(lesson.scores)
        self._strictness = SETTINGS.strictness[-1]
        self._line_worth, self._is_complete = self._least_gain, False
        self._basis, self._firsts = _screening_basis(lesson.variables, rows)
        self._invert()

    @property
    def rules(self) -> list[Rule]:
        return list(self._terms.values())

    @property
    def error(self) -> float:
        """The mean of w|z − Xθ|² over the rows."""
        squares = np.square(self._lesson.scores - self._fitted()).sum(axis=1, dtype=np.float64)
        return float(squares @ self.weights) / len(squares)

    @property
    def _least_gain(self) -> float:
        return SETTINGS.least_gain * min(self._strictness, 1) * self._lesson.noise

    @property
    def _least_effect_gain(self) -> float:
        luck = max(log(len(self._variables) or 1) / 3, 1)
        return self._strictness * luck * self._lesson.noise

    def saving(self, rules: Collection[Rule]) -> float:
        """Returns what these terms save together, beside the others."""
        return self._saving([slot for slot, rule in self._terms.items() if rule in rules])

    def sized(self, limits: Extent, restarts: Sequence[float], exchanges: int) -> "ShortModel":
        """Returns a model within the limits. Each call must allow at least as much as the last.

        A tight limit on effects favours pairs over plain curves, which a larger model would never
        be rid of. So this one grows only while its best term needs no effect beyond the limit, and
        a copy is cut to size.

        Greedy selection depends much on its first choices, so it is run afresh at each effect price
        in `restarts`. Those models spend every line that the limits allow, with no preference for
        curves. They are harder to read, so one must be clearly closer, and fit the real outcomes
        better for its size, to win.
        """
        plain = self._cut(limits, self._advance(limits), 0)
        rivals = (ShortModel(self._lesson, price)._filled(limits, exchanges) for price in restarts)
        filled = min(rivals, key=lambda rival: rival.error, default=plain)
        is_closer = plain.error - filled.error > SETTINGS.filling_gain * self._lesson.noise
        return filled if is_closer and filled._beats(plain) else plain

    def _beats(self, other: "ShortModel") -> bool:
        """Compares them by Schwarz's criterion, both under the other's row weights."""
        own, price = self._copy(), log(len(self._table)) / 2
        own.weights = other.weights
        own._invert()
        return own._criterion(price) < other._criterion(price)

    def _filled(self, limits: Extent, exchanges: int) -> "ShortModel":
        for part in (4, 2):
            self._advance(Extent(limits.effects // part, limits.lines // part))
        return self._cut(limits, self._advance(limits), exchanges)

    def _advance(self, limits: Extent) -> Extent:
        """Grows a little beyond the limits, and returns how far it was allowed to."""
        total, low, high = SETTINGS.strictness
        strictness = min(max(total / max(limits.effects, 1), low), high)
        self._is_complete &= strictness == self._strictness
        self._strictness = strictness
        spare = max(round(SETTINGS.spare * limits.effects), 1)
        roomy = Extent(limits.effects + spare, limits.lines + limits.lines // 10)
        if limits.effects and self._variables and not self._is_complete and self._grow(roomy):
            self._refine()
        return roomy

    def _cut(self, limits: Extent, roomy: Extent, exchanges: int) -> "ShortModel":
        tight, cut = roomy._replace(effects=limits.effects), self._copy()
        is_cut = self._lesson.extent(self.rules).effects > limits.effects
        for exchange in range(exchanges or is_cut):
            if exchange:
                cut._grow(Extent(roomy.effects, roomy.lines + roomy.lines // 5), least_worth=0)
            cut._prune(tight)
            # The effects that are left can take over some of the work of those that went.
            if cut._terms and cut._grow(tight, least_worth=0 if exchanges else self._line_worth):
                cut._refine()
            cut._prune(limits)
        cut._prune(limits)
        return cut._with_products(limits)

    def _copy(self) -> "ShortModel":
        own = copy.copy(self)
        own._terms, own._table, own._sums = dict(self._terms), self._table.copy(), self._sums.copy()
        return own

    def _with_products(self, limits: Extent) -> "ShortModel":
        """Tries a plain product for each pair of several rules, and spends the lines it frees."""
        model = self
        for effect, count in Counter(map(effect_of, self.rules)).items():
            # With a weight for each class, least squares is too rough a guide so far out.
            if len(effect) == 2 and count > 1 and self._outputs == 1:
                model = model._with_product(effect)
        if model is not self:
            model._prune(limits)
            if model._terms and model._grow(limits, least_worth=0):
                model._refine()
            model._prune(limits)
        return model

    def _with_product(self, pair: Effect) -> "ShortModel":
        """Replaces the rules on two numbers by their plain product, if the outcomes prefer that.

        With u and v rising over each number's whole range, uv, u(1 − v) and (1 − u)v span the
        product and both slopes. Greedy selection misses them, since they only help together.
        """
        numbers = [self._variables.get((subject, False)) for subject in sorted(pair)]
        ramps = [
            Ramp(number.subject, *number.knots[[0, -1]].tolist())
            for number in numbers
            if isinstance(number, BinnedNumber) and not number.least_share
        ]
        if len(ramps) < 2 or any(subject.column in self._lesson.monotone for subject in pair):
            return self
        (u, v), product = ramps, self._copy()
        for slot in [slot for slot, rule in self._terms.items() if effect_of(rule) == pair]:
            product._remove(slot)
        corners = list(map(rule_of, ((u, v), (u, v.opposite()), (u.opposite(), v))))
        product._corners = self._corners | set(corners)
        for corner in corners:
            product._add(corner)
        product._invert()
        return product if product._criterion() < self._criterion() else self

    def _real_sums(self) -> Floats:
        """Returns Xᵀ(Wz + r), for the residuals r: the sums that the real outcomes would give."""
        sums: Floats = self._sums + (self._lesson.residual.T @ self._table[:, self._outputs :]).T
        return sums

    def _criterion(self, price: float = 1) -> float:
        """Returns the real outcomes' loss, less a constant, plus price × noise for each weight.

        The default price gives Akaike's criterion.
        """
        sums, weights = self._real_sums(), len(self._terms) * self._outputs
        return float(price * self._lesson.noise * weights - np.vdot(sums, self._inverse @ sums) / 2)

    def _grow(self, limits: Extent, least_worth: float | None = None) -> bool:
        """Adds terms greedily, and says whether it added any.

        It ends at the first term that needs one effect too many. Given `least_worth`, it passes
        over such terms instead, and ends at the first that is worth less than that.
        """
        fill = least_worth is not None
        lesson, before, added = self._lesson, len(self._terms), 1
        extent = lesson.extent(self.rules)
        while added and extent.lines < limits.lines:
            # Weights that followed the fit in full could swing from round to round.
            self.weights = (self.weights + lesson.row_weights(self._fitted())) / 2
            self._invert()
            queue, added = self._screen(), 0
            while added < max(SETTINGS.round_growth * len(self._terms), 4):
                known, is_full = set(map(effect_of, self.rules)), extent.effects >= limits.effects
                if not (best := self._best(queue, known, only_known=fill and is_full)):
                    break
                if best[0] < (least_worth or 0):
                    return len(self._terms) > before
                self._line_worth, parent, condition = max(best[0], self._least_gain), *best[1:]
                rule = rule_of([*parent, condition])
                if is_full and effect_of(rule) not in known:
                    return len(self._terms) > before
                slot = self._add(rule)
                for earlier in parent:
                    self._choose_again(slot, earlier)
                added, extent = added + 1, lesson.extent(self.rules)
                if extent.lines >= limits.lines:
                    break
        self._is_complete = not (added or fill)
        return len(self._terms) > before

    def _best(
        self, queue: Queue, known: Collection[Effect], *, only_known: bool
    ) -> tuple[float, Rule, Condition] | None:
        """Measures the first few in the queue. Returns the best one's worth and what to add."""
        measured: list[tuple[float, int, Rule, Binned, Offer]] = []
        scans = 0
        while queue and scans < SETTINGS.patience * (1 if measured else 4):
            if measured and min(measured)[0] <= queue[0][0]:
                break
            _, place, parent, variable = heapq.heappop(queue)
            effect = effect_of(parent) | {variable.subject}
            if effect in map(effect_of, self._corners):
                continue
            # No chart shows three subjects, so such an effect is a single sentence.
            if len(effect) > 2 if effect in known else only_known:
                continue
            offer, scans = self._scan(parent, variable), scans + 1
            least = 0 if effect in known else self._least_effect_gain
            if offer.gain >= max(self._least_gain * max(offer.price, 1), least):
                price = offer.price + self._effect_price * len(effect) * (effect not in known)
                measured.append((-offer.gain / price, place, parent, variable, offer))
        if not measured:
            return None
        (cost, place, parent, variable, offer), *others = sorted(measured)
        for entry in [(cost / 2, place, parent, variable), *(other[:4] for other in others)]:
            heapq.heappush(queue, entry)
        may_stand_alone = variable.subject not in self._lesson.settled and (
            not only_known or frozenset([variable.subject]) in known
        )
        # Rules are cheap by the line, and many of them would otherwise imitate one plain curve.
        if parent and may_stand_alone and self._prefers_curves:
            alone = self._scan((), variable, self._least_gain)
            if alone.gain > SETTINGS.alone_share * offer.gain:
                return -cost, (), alone.condition
        return -cost, parent, offer.condition

    def _screen(self) -> Queue:
        """Returns a heap of parents and variables, by what a coarse step on each would save."""
        lesson, parents = self._lesson, self._parents()
        residual = lesson.scores - self._fitted()
        values = np.array([self._values(parent) for parent in parents])
        weighted = values * self.weights
        outputs = np.argsort(-(self.weights @ np.square(residual)))[:3]
        squares = (weighted * values) @ self._basis
        shares = squares / (squares[:, -1:] + 1e-20)
        gains = np.zeros_like(squares)
        for output in outputs:
            pulls = (weighted * residual[:, output]) @ self._basis
            gains += np.square(pulls - shares * pulls[:, -1:])
        gains /= 2 * (squares * (1 - shares).clip(min=0) + lesson.noise)
        best = SETTINGS.optimism * np.maximum.reduceat(gains[:, :-1], self._firsts, axis=1)
        # A curve's next knot lies close to its others, where a coarse step says nothing.
        curves = {rule[0].subject for rule in self.rules if len(rule) == 1}
        for column, variable in enumerate(lesson.variables):
            if variable.subject in curves:
                offer = self._scan((), variable)
                best[0, column] = offer.gain / offer.price
        queue, known = Queue(), set(map(effect_of, self.rules))
        read = [(effect_of(parent), columns_of(parent)) for parent in parents]
        least_new = self._least_effect_gain / 2
        for place in np.flatnonzero(best > self._least_gain).tolist():
            row, column = divmod(place, best.shape[1])
            (subjects, columns), variable = read[row], lesson.variables[column]
            if variable.subject in (subjects or lesson.settled):
                continue
            if len(columns.union(variable.subject.columns)) <= lesson.most_columns:
                is_new = subjects | {variable.subject} not in known
                if is_new and best.flat[place] < least_new:
                    continue
                price = SETTINGS.rule_price ** len(subjects)
                price += is_new * self._effect_price * (1 + len(subjects))
                queue.append((-float(best.flat[place]) / price, place, parents[row], variable))
        heapq.heapify(queue)
        return queue

    def _parents(self) -> list[Rule]:
        """The rules that a new condition may extend: parts of the best terms, and of the hints."""
        ranked = sorted(self._terms, key=self._savings().__getitem__, reverse=True)
        own, hints = (
            dict.fromkeys(part for rule in rules for part in self._parts(rule))
            for rules in ([self._terms[slot] for slot in ranked], self._lesson.hints)
        )
        some_hints = list(hints)[: max(SETTINGS.parents // 3, SETTINGS.parents - len(own))]
        return list(dict.fromkeys([(), *some_hints, *own]))[: SETTINGS.parents]

    def _refine(self) -> None:
        for slot, rule in list(self._terms.items()):
            for condition in () if rule in self._corners else rule:
                self._choose_again(slot, condition)

    def _choose_again(self, slot: int, condition: Condition) -> None:
        """Replaces one condition of a term with the best on its variable, given all the rest."""
        rule, inverse = self._terms[slot], self._inverse
        parent = tuple(other for other in rule if other != condition)
        self._remove(slot)
        offer = self._scan(parent, self._variable(condition), self._line_worth)
        if offer.condition == condition or not offer.gain:
            self._terms[slot], self._inverse = rule, inverse
        else:
            self._add(rule_of([*parent, offer.condition]), slot)

    def _prune(self, limits: Extent) -> None:
        """Removes the weakest effect, or else the weakest term, until all fit and pay their way."""
        lesson, real_sums = self._lesson, self._real_sums()
        while self._terms:
            if (extent := lesson.extent(self.rules)).effects > limits.effects:
                self._remove_weakest_effect()
                continue
            coef, worth = self._coef(), self._savings()
            for slot, rule in self._terms.items():
                sign = required_sign(rule, lesson.monotone) or 0
                is_sound = len(rule) == 1 or coef[slot, 0] * sign >= 0
                worth[slot] *= is_sound / _price(rule[1:], type(rule[0]))
            worth[self._refuted(real_sums)] = 0
            weakest = min(self._terms, key=worth.__getitem__)
            if worth[weakest] < self._least_gain or extent.lines > limits.lines:
                self._remove(weakest)
            elif not (self._remove_weakest_effect(self._least_effect_gain) or self._remove_lucky()):
                break

    def _remove_lucky(self) -> bool:
        """Removes a subject that only rules read, unless they save more than luck would.

        Such a rule was the best of thousands, and the best of n idle terms saves about log n.
        """
        slots = defaultdict[Subject, list[int]](list)
        for slot, rule in self._terms.items():
            for subject in effect_of(rule):
                slots[subject].append(slot)
        in_rules = (own for own in slots.values() if all(len(self._terms[s]) > 1 for s in own))
        least = SETTINGS.luck * self._lesson.noise
        lucky = next((own for own in in_rules if self._saving(own) < least * len(own) ** 0.5), [])
        for slot in lucky:
            self._remove(slot)
        return bool(lucky)

    def _refuted(self, real_sums: Floats) -> Mask:
        """Marks the terms that only copy a fault of the long model, such as a blurred step.

        Given every row, each term must pay its way on the real outcomes, as in Akaike's test.
        Given a sample, one goes only if they bear out almost none of a large saving.
        """
        savings, real = self._savings(), self._savings(real_sums)
        is_refuted: Mask = (savings > self._lesson.noise) & (real < SETTINGS.refuted * savings)
        least = min(self._strictness / 2, 1) ** 2 * self._lesson.noise
        return is_refuted | (real < least * self._lesson.has_every_row)

    def _remove_weakest_effect(self, least_gain: float = inf) -> bool:
        """Removes it if it saves less than that, and says whether it did."""
        slots = defaultdict[Effect, list[int]](list)
        for slot, rule in self._terms.items():
            slots[effect_of(rule)].append(slot)
        weakest = min(slots.values(), key=self._saving)
        if is_weak := self._saving(weakest) < least_gain:
            for slot in weakest:
                self._remove(slot)
        return is_weak

    def _scan(self, parent: Rule, variable: Binned, line_worth: float | None = None) -> Offer:
        """Finds the best condition on a variable to multiply a parent by.

        With A the cells' products with the terms, K = diag(Σwp²) − APAᵀ and s = Σwpz − Aθ.
        """
        lesson, values, codes = self._lesson, self._values(parent), variable.codes
        is_met = values != 0
        starts = np.zeros(len(values) + 1, np.int32)
        is_met.cumsum(out=starts[1:])
        if parent:
            rows = np.flatnonzero(is_met)
            values, codes = values.take(rows), codes.take(rows)
            weighted = values * self.weights.take(rows)
        else:
            weighted = self.weights
        by_cell = csc_array((weighted, codes, starts), (variable.size, len(is_met))) @ self._table
        by_cell = by_cell.astype(np.float64)
        sums, across = by_cell[:, : self._outputs], by_cell[:, self._outputs :]
        squares = np.bincount(codes, weighted * values, variable.size) * (1 - _JITTER)
        spanned = across @ self._inverse
        products = np.diag(squares) - spanned @ across.T
        own = (r[0] for r in self.rules if len(r) == 1 and r[0].subject == variable.subject)
        alone = [condition for condition in own if self._variable(condition) is variable]
        request = Request(
            beside=None if parent else alone,
            curve=self._curve_by(parent, variable, alone) if parent else alone,
            sign=lesson.monotone.get(variable.subject.column, 0),
            parent_sign=required_sign(parent, lesson.monotone) or 0,
            rule_price=_price(parent, Range),
            ramp_price=_price(parent, Ramp),
            line_worth=line_worth,
        )
        return variable.best(
            Sums(
                sums - spanned @ self._sums,
                products,
                squares / (squares.sum() + 1e-300),
                lesson.noise,
            ),
            request,
        )

    def _curve_by(
        self, parent: Rule, variable: Binned, alone: Sequence[Condition]
    ) -> list[Condition] | None:
        """Returns the ramps and ranges of the curve by level that a term is likely to join."""
        if len(parent) > 1 or self._variable(parent[0]).size > MOST_CURVES:
            return None
        effect = effect_of(parent) | {variable.subject}
        rules = [rule for rule in self._terms.values() if effect_of(rule) == effect]
        own = [
            condition
            for rule in rules
            for condition in rule
            if condition.subject == variable.subject
        ]
        return [*own, *alone] if is_worth_folding(own, len(alone)) else None

    def _add(self, rule: Rule, slot: int | None = None) -> int:
        """P gains uuᵀ / d, where u is −1 at the new slot and PXᵀWx elsewhere."""
        if slot is None:
            slot = min(set(range(1, len(self._inverse) + 1)) - self._terms.keys())
        if slot == len(self._inverse):
            more = 4 + slot // 8
            self._table = np.hstack([self._table, np.zeros((len(self._table), more), "f4")])
            self._inverse = np.pad(self._inverse, (0, more))
            self._sums = np.pad(self._sums, ((0, more), (0, 0)))
        self._table[:, self._outputs + slot] = values = self._values(rule)
        products = ((values * self.weights) @ self._table).astype(np.float64)
        self._sums[slot], across = np.split(products, [self._outputs])
        direction = self._inverse @ across
        left = max(across[slot] - direction @ across, 0) + _JITTER * across[slot]
        left += self._ridge(rule)
        direction[slot] = -1
        self._inverse = self._inverse + np.outer(direction, direction / left)
        self._terms[slot], self._updates = rule, self._updates + 1
        if self._updates >= _UPDATES:
            self._invert()
        return slot

    def _remove(self, slot: int) -> None:
        """P loses ppᵀ / pⱼ, where p is its own column for that slot."""
        column = self._inverse[slot]
        self._inverse = self._inverse - np.outer(column, column / column[slot])
        self._inverse[slot] = self._inverse[:, slot] = 0
        del self._terms[slot]

    def _invert(self) -> None:
        rooted = self._table * np.sqrt(self.weights)[:, None]
        products = (rooted.T @ rooted).astype(np.float64)[self._outputs :]
        self._sums, gram = np.hsplit(products, [self._outputs])
        slots = [0, *self._terms]
        filled, same = np.ix_(slots, slots), np.eye(len(slots))
        ridges = np.array([self._ridge(rule) for rule in [(), *self.rules]])
        self._inverse, self._updates = np.zeros_like(gram), 0
        self._inverse[filled] = Cholesky(gram[filled] + ridges * same, _JITTER).solve(same)

    def _ridge(self, rule: Rule) -> float:
        """The intercept is left free, and a product's corners nearly so."""
        share = SETTINGS.weak_ridge if rule in self._corners else 1
        return self._lesson.noise * (share if rule else 1e-6)

    def _coef(self) -> Floats:
        """θ = PXᵀWz: slots × outputs."""
        coef: Floats = self._inverse @ self._sums
        return coef

    def _fitted(self) -> Singles:
        fitted: Singles = self._table[:, self._outputs :] @ self._coef().astype(np.float32)
        return fitted

    def _savings(self, sums: Floats | None = None) -> Floats:
        """Returns ½|θⱼ|² / Pⱼⱼ for each slot, by which the error would rise without its term."""
        squares: Floats = np.square(self._coef() if sums is None else self._inverse @ sums).sum(1)
        return np.asarray(squares / (2 * self._inverse.diagonal().clip(min=1e-300)))

    def _saving(self, slots: Sequence[int]) -> float:
        """Returns ½ θₛᵀ(Pₛₛ)⁻¹θₛ, by which the error would rise without these terms."""
        coef = self._inverse[slots] @ self._sums
        return float(np.vdot(coef, Cholesky(self._inverse[np.ix_(slots, slots)]).solve(coef))) / 2

    def _variable(self, condition: Condition) -> Binned:
        return self._variables[condition.subject, isinstance(condition, Among)]

    def _values(self, rule: Rule) -> Singles:
        values = np.ones(len(self._table), np.float32)
        for condition in rule:
            if condition not in self._met:
                variable = self._variable(condition)
                self._met[condition] = variable.values(condition).astype("f4").take(variable.codes)
            values *= self._met[condition]
        return values


def _usable_parts(lesson: Lesson, rule: Rule) -> list[Rule]:
    """Returns the parts of a rule, and the opposites of its conditions, that can be extended."""
    parts = [part for size in (1, 2) for part in combinations(rule, size)]
    parts += [(condition.opposite(),) for condition in rule]
    return [
        part
        for part in parts
        if len(effect_of(part)) == len(part)
        and len(columns_of(part)) < lesson.most_columns
        and required_sign(part, lesson.monotone) is not None
    ]


def _screening_basis(variables: Sequence[Binned], rows: int) -> tuple[Singles, list[int]]:
    """Returns a few steps for each variable and then 1 (rows × steps), and where each begins."""
    steps, firsts = list[Singles](), []
    for variable in variables:
        places = np.argsort(variable.order)
        below = np.r_[0, variable.shares[variable.order].cumsum()[:-1]]
        marks = np.linspace(0.03, 0.97, SETTINGS.screening_steps)
        cuts = np.unique(below.searchsorted(marks).clip(1, variable.size - 1))
        table = places >= cuts[:, None]
        if isinstance(variable, BinnedCategory) and variable.size > 2:
            commonest = np.argsort(-variable.shares)[: SETTINGS.screening_steps]
            table = np.vstack([table, np.eye(variable.size, dtype=np.bool_)[commonest]])
        firsts.append(len(steps))
        steps += list(table.astype(np.float32).take(variable.codes, axis=1))
    return np.array([*steps, np.ones(rows, np.float32)]).T, firsts
