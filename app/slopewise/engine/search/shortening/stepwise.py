"""Stepwise regression on a teacher's scores, which chooses the terms of a short model.

One size takes three moves, each of which is a method of `Stepwise`:

1. `_overgrow` adds terms greedily, each for the most gain per line that it prints, until the model
   is a little too large. Every condition is then chosen again given all the rest.
2. `_cut` removes the weakest effects from a copy, until it is within the limits.
3. `_refill` spends the lines that this has freed on the effects that are left.
"""

import copy
import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from math import log
from typing import NamedTuple

from slopewise.engine.search.long_model import Extent
from slopewise.engine.search.rules import Condition, Effect, Ramp, Rule, effect_of, rule_of
from slopewise.engine.search.shortening.binned import BinnedNumber, Offer
from slopewise.engine.search.shortening.least_squares import LeastSquares
from slopewise.engine.search.shortening.offers import Candidate, Screener, best_offer
from slopewise.engine.search.shortening.prices import Thresholds
from slopewise.engine.search.shortening.pruning import prune
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.teacher import Teacher


class _NextTerm(NamedTuple):
    """The term `parent` × `condition`, and what it saves for each line of its price."""

    worth: float
    parent: Rule
    condition: Condition


class Stepwise:
    """A selection that goes on from one size to the next, so sizes must be asked for in order."""

    def __init__(
        self, teacher: Teacher, screener: Screener | None = None, restart_price: float | None = None
    ) -> None:
        self.teacher, self._screener = teacher, screener or Screener(teacher)
        self._is_restart = restart_price is not None
        self._effect_price = restart_price or SETTINGS.effect_price
        self._fit, self._least = LeastSquares(teacher), Thresholds.of(teacher, effects=0)
        self._line_worth = self._least.line
        """What the last term saved for each line, which any later change must match."""
        self._is_exhausted = False
        """Whether no term is left that meets the present thresholds."""

    def sized(
        self, limits: Extent, restart_prices: Sequence[float], exchanges: int
    ) -> LeastSquares:
        """Returns the best fit that it finds within the limits.

        Greedy selection depends much on its first choices, so it is also run afresh with each of
        `restart_prices` as the price of an effect. Those models spend every line that the limits
        allow, with no preference for curves. They are harder to read, so one wins only if it is
        clearly closer to the teacher, and better on the real outcomes by Schwarz's criterion.
        """
        continued = self._cut(limits, self._overgrow(limits), exchanges=0)
        restarts = (self._restart(price, limits, exchanges) for price in restart_prices)
        best = min(restarts, key=LeastSquares.error, default=continued)
        if not continued.error() - best.error() > SETTINGS.filling_gain * self.teacher.noise:
            return continued
        comparable, price = best.copy(), log(self.teacher.rows) / 2
        comparable.reweigh(continued.weights)
        return best if comparable.criterion(price) < continued.criterion(price) else continued

    def _restart(self, effect_price: float, limits: Extent, exchanges: int) -> LeastSquares:
        fresh = Stepwise(self.teacher, self._screener, effect_price)
        for part in (4, 2):
            fresh._overgrow(Extent(limits.effects // part, limits.lines // part))
        return fresh._cut(limits, fresh._overgrow(limits), exchanges)

    def _overgrow(self, limits: Extent) -> Extent:
        """Grows a little beyond the limits, and returns how far it was allowed to."""
        least = Thresholds.of(self.teacher, limits.effects)
        self._is_exhausted &= least == self._least
        self._least = least
        spare = max(round(SETTINGS.spare * limits.effects), 1)
        overgrown = Extent(limits.effects + spare, limits.lines + limits.lines // 10)
        if limits.effects and self.teacher.variables and not self._is_exhausted:
            self._is_exhausted = self._grow_and_refine(overgrown)
        return overgrown

    def _cut(self, limits: Extent, overgrown: Extent, exchanges: int) -> LeastSquares:
        """Returns a copy that is cut to the limits.

        A tight limit on effects favours pairs over single curves, which a larger model would never
        be rid of. So the selection itself is left as it is, for the next size to go on from.

        A restart is cut `exchanges` times, and overgrows again in between.
        """
        cut, most_lines = copy.copy(self), overgrown.lines
        cut._fit = self._fit.copy()
        if exchanges:
            cut._refill(limits, most_lines, least_worth=0)
            for _ in range(exchanges - 1):
                cut._grow(Extent(overgrown.effects, most_lines * 6 // 5), is_filling=True)
                cut._refill(limits, most_lines, least_worth=0)
        elif self._extent().effects > limits.effects:
            cut._refill(limits, most_lines, least_worth=self._line_worth)
        prune(cut._fit, limits, self._least)
        if (with_products := _with_products(cut._fit)) is not cut._fit:
            cut._fit = with_products
            cut._refill(limits, limits.lines, least_worth=0)
        return cut._fit

    def _refill(self, limits: Extent, most_lines: int, least_worth: float) -> None:
        """Drops the effects beyond the limits, and lets the others take over some of their work.

        The model may have up to `most_lines` meanwhile, of which the weakest then go.
        """
        meanwhile = Extent(limits.effects, most_lines)
        prune(self._fit, meanwhile, self._least)
        if self._fit.terms:
            self._grow_and_refine(meanwhile, is_filling=True, least_worth=least_worth)
        prune(self._fit, limits, self._least)

    def _grow_and_refine(
        self, limits: Extent, *, is_filling: bool = False, least_worth: float = 0
    ) -> bool:
        """Does as `_grow` does. If that adds terms, every condition is then chosen again."""
        before = len(self._fit.terms)
        is_exhausted = self._grow(limits, is_filling=is_filling, least_worth=least_worth)
        if len(self._fit.terms) > before:
            for slot, rule in list(self._fit.terms.items()):
                for condition in () if rule in self._fit.corners else rule:
                    self._choose_again(slot, condition)
        return is_exhausted

    def _grow(self, limits: Extent, *, is_filling: bool, least_worth: float = 0) -> bool:
        """Adds terms in rounds, each of which starts by screening the candidates again.

        It ends when the lines are spent, or at a term that saves less than `least_worth` for each
        line. It also ends at a term that needs one effect too many, but *filling* passes over
        those. Returns whether it ran out of terms that pay before any of that.
        """
        fit, extent, added = self._fit, self._extent(), 1
        while added and extent.lines < limits.lines:
            # Weights that followed the fit in full could swing from round to round.
            fit.reweigh((fit.weights + self.teacher.row_weights(fit.fitted())) / 2)
            heap, added = self._screener.heap(fit, self._least, self._effect_price), 0
            while added < max(SETTINGS.round_growth * len(fit.terms), 4):
                known, is_full = set(map(effect_of, fit.rules)), extent.effects >= limits.effects
                if not (best := self._next_term(heap, known, only_known=is_filling and is_full)):
                    break
                if best.worth < least_worth:
                    return False
                self._line_worth = max(best.worth, self._least.line)
                rule = rule_of([*best.parent, best.condition])
                if is_full and effect_of(rule) not in known:
                    return False
                slot = fit.add(rule)
                for condition in best.parent:
                    self._choose_again(slot, condition)
                added, extent = added + 1, self._extent()
                if extent.lines >= limits.lines:
                    break
        return not added

    def _next_term(
        self, heap: list[Candidate], known: Collection[Effect], *, only_known: bool
    ) -> _NextTerm | None:
        """Returns the best of the first few candidates. `known` are the model's effects so far."""
        if not (measured := self._measure(heap, known, only_known=only_known)):
            return None
        (best, offer), *others = sorted(measured)
        # The winner may have another term to give, though probably a smaller one.
        heapq.heappush(heap, best._replace(negated_worth=best.negated_worth / 2))
        for other, _ in others:
            heapq.heappush(heap, other)
        subject = best.variable.subject
        may_stand_alone = subject not in self.teacher.settled and (
            not only_known or frozenset([subject]) in known
        )
        # Rules are cheap by the line, and many of them would otherwise imitate one curve.
        if best.parent and may_stand_alone and not self._is_restart:
            alone = best_offer(self._fit, (), best.variable, self._least.line)
            if alone.gain > SETTINGS.alone_share * offer.gain:
                return _NextTerm(-best.negated_worth, (), alone.condition)
        return _NextTerm(-best.negated_worth, best.parent, offer.condition)

    def _measure(
        self, heap: list[Candidate], known: Collection[Effect], *, only_known: bool
    ) -> list[tuple[Candidate, Offer]]:
        """Pops candidates until one beats the next one's estimate. Returns those that pay."""
        measured, tried = list[tuple[Candidate, Offer]](), 0
        products = set(map(effect_of, self._fit.corners))
        while heap and tried < SETTINGS.patience * (1 if measured else 4):
            if measured and min(measured)[0].negated_worth <= heap[0].negated_worth:
                break
            candidate = heapq.heappop(heap)
            is_new = (effect := candidate.effect) not in known
            # No chart shows three subjects, so such an effect is a single sentence.
            if effect in products or (only_known if is_new else len(effect) > 2):
                continue
            offer, tried = best_offer(self._fit, candidate.parent, candidate.variable), tried + 1
            needed = max(self._least.line * max(offer.price, 1), self._least.effect * is_new)
            if offer.gain >= needed:
                price = offer.price + self._effect_price * len(effect) * is_new
                measured.append((candidate._replace(negated_worth=-offer.gain / price), offer))
        return measured

    def _choose_again(self, slot: int, condition: Condition) -> None:
        """Replaces one condition of a term with the best on its variable, given all the rest."""
        parent = tuple(other for other in self._fit.terms[slot] if other != condition)
        put_back = self._fit.remove(slot)
        offer = best_offer(self._fit, parent, self.teacher.variable(condition), self._line_worth)
        if offer.condition == condition or not offer.gain:
            put_back()
        else:
            self._fit.add(rule_of([*parent, offer.condition]), slot)

    def _extent(self) -> Extent:
        return self.teacher.writer.extent(self._fit.rules)


def _with_products(fit: LeastSquares) -> LeastSquares:
    """Tries the product of each pair of numbers that has several rules."""
    for effect, count in Counter(map(effect_of, fit.rules)).items():
        # With a weight for each class, least squares is too rough a guide so far out.
        if len(effect) == 2 and count > 1 and fit.outputs == 1:
            fit = _with_product(fit, effect)
    return fit


def _with_product(fit: LeastSquares, pair: Effect) -> LeastSquares:
    """Replaces the rules on two numbers by their product, if Akaike's criterion agrees.

    With u and v rising over each number's whole range, uv, u(1 − v) and (1 − u)v span the product
    and both slopes. Greedy selection misses these *corners*, since they only help together.
    """
    ramps = [
        Ramp(number.subject, *number.knots[[0, -1]].tolist())
        for number in map(fit.teacher.number, sorted(pair))
        if isinstance(number, BinnedNumber) and not number.least_share
    ]
    if len(ramps) < 2 or any(subject.column in fit.teacher.data.monotone for subject in pair):
        return fit
    (u, v), product = ramps, fit.copy()
    for slot in [slot for slot, rule in fit.terms.items() if effect_of(rule) == pair]:
        product.remove(slot)
    corners = list(map(rule_of, ((u, v), (u, v.opposite()), (u.opposite(), v))))
    product.corners = fit.corners | set(corners)
    for corner in corners:
        product.add(corner)
    product.reweigh(product.weights)
    return product if product.criterion() < fit.criterion() else fit
