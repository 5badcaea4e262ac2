"""A variable cut into a few cells, and the best condition on it, found from sums by cell.

Any condition is a vector c with a value for each cell. Given the residuals' sums s (cells ×
outputs) and the matrix K (cells × cells) of the cells' products beside the model's other terms, a
term with that condition would lower the weighted squared error by ½ |cᵀs|² / (cᵀKc + ridge).
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.search.rules import (
    Among,
    Columns,
    Condition,
    Level,
    Ramp,
    Range,
    Subject,
)
from slopewise.engine.search.variables import CategoryVariable, NumberVariable, roundest

# Prices are in lines of the printed table. A term that adds no line still has to be estimated.
_LEAST_PRICE = 0.5
# Each significant digit of a knot has a price, so that the roundest of equally good knots wins.
_DIGIT_PRICE = 0.04
# A jump in a curve prints as two knots that nearly coincide, so it must be clearly needed.
_JUMP_PRICE = 3
# A condition that nearly every row meets would only disguise a smaller rule as a larger one.
_MOST_MET = 0.9
# A ramp over less than this share of the rows reads better as a sharp step, except in a tail.
_NARROW = 0.08


class Sums(NamedTuple):
    """The sums by cell from which the gain of any condition follows."""

    residual: Floats
    """s: cells × outputs."""
    products: Floats
    """K: cells × cells."""
    shares: Floats
    """How the rows that meet the term's other conditions divide among the cells."""
    ridge: float


class Request(NamedTuple):
    """What kind of condition is wanted."""

    beside: Sequence[Condition] | None
    """For a term on this variable alone, the others like it. None for part of a larger rule."""
    curve: Sequence[Condition] | None
    """The conditions with which it will be printed as one curve, or None for a sentence."""
    sign: int = 0
    """The sign that the term's weight must have if the condition rises, or 0 if any will do."""
    parent_sign: int = 0
    """The sign that the term's other conditions demand of its weight, or 0."""
    rule_price: float = 1
    ramp_price: float = 1
    """The price of the rule if this condition is sharp, and if it is a ramp."""
    line_worth: float | None = None
    """What a line must save. Without it, the condition that saves most for its price wins."""


class Offer(NamedTuple):
    condition: Condition
    gain: float
    price: float


def _inverse(sizes: Floats, ridges: Floats | float) -> Floats:
    """Returns 1 / (cᵀKc + ridge), or 0 for a copy of a term, which would only halve its ridge."""
    return np.asarray((sizes > 2 * ridges) / (np.abs(sizes) + ridges))


def _has_ramp(conditions: Iterable[Condition]) -> bool:
    return any(isinstance(condition, Ramp) for condition in conditions)


def _best(gains: Floats, prices: Floats, request: Request) -> int:
    worth = request.line_worth
    return int((gains / prices if worth is None else gains - worth * prices).argmax())


def _signs_allowed(directions: Floats, rises: Floats, request: Request) -> Mask:
    """Marks the conditions whose weights would keep the model monotone. `rises` is 1, −1 or 0."""
    allowed: Mask = directions * request.parent_sign >= 0
    return allowed & (directions * rises * request.sign > 0) if request.sign else allowed


@dataclass(frozen=True, eq=False)
class BinnedNumber:
    subject: Subject
    codes: Codes
    """Each row's cell."""
    knots: Floats
    """Where each cell begins."""
    centres: Floats
    """The mean value in each cell, which stands for all of its rows."""
    just_below: Floats
    """For each knot, a round number between it and the values below it."""
    digits: Floats
    """How many significant digits each knot has."""
    shares: Floats
    least_share: float
    """The least share of the rows in a band, or 0 if ramps are allowed."""
    is_jagged: bool
    """Whether its single values matter, so that jumps are to be expected."""

    @classmethod
    def of(
        cls,
        variable: NumberVariable,
        columns: Columns,
        knots: Floats,
        least_share: float,
        *,
        is_jagged: bool,
    ) -> "BinnedNumber":
        values = columns.exact(variable.subject)
        codes = knots[1:].searchsorted(values, "right")
        counts, totals = cell_sums(codes, (np.ones(len(values)), values), len(knots))
        centres = np.where(counts > 0, totals / counts.clip(min=1), knots)
        centres[0] = max(centres[0], knots[0])
        highest = np.full(len(knots), -inf)
        np.maximum.at(highest, codes, values)
        below = -roundest(-knots[1:], -np.maximum(highest, knots)[:-1], variable.unit)
        shares = counts / len(values)
        return cls(
            variable.subject,
            codes,
            knots,
            centres,
            np.r_[knots[0], below],
            significant_digits(knots / variable.unit),
            shares,
            least_share,
            is_jagged,
        )

    @property
    def size(self) -> int:
        return len(self.knots)

    @property
    def order(self) -> Codes:
        return np.arange(self.size)

    def values(self, condition: Condition) -> Floats:
        """Returns how far each cell meets the condition."""
        if isinstance(condition, Range):
            return ((self.knots >= condition.low) & (self.knots < condition.high)).astype(float)
        assert isinstance(condition, Ramp)
        return ((self.centres - condition.start) / (condition.end - condition.start)).clip(0, 1)

    def curve_knots(self, conditions: Iterable[Condition]) -> list[float]:
        """Returns the knots of the curve that can follow them all. A jump takes two."""
        knots = set[float]()
        for condition in conditions:
            if isinstance(condition, Range):
                knots.update(condition.edges, map(self._just_below.__getitem__, condition.edges))
            elif isinstance(condition, Ramp):
                knots.update((condition.start, condition.end))
        return sorted(knots)

    def best(self, sums: Sums, request: Request) -> Offer:
        """Tries every range and ramp. Each is the difference of two steps, or of two hinges."""
        # The kinds are ranges, rising ramps and falling ones. Alone, the last only restate those.
        kinds = 1 if self.least_share or self.size == 2 else 3 if request.beside is None else 2
        basis, widths, is_valid = (part[:kinds] for part in self._differences)
        # For c = bᵢ − bⱼ, cᵀs and cᵀKc follow from those of the basis: kinds × ends × ends.
        by_end, products = basis @ sums.residual, basis @ sums.products @ basis.transpose(0, 2, 1)
        own = np.einsum("kii->ki", products)
        sizes, ridges = own[:, :, None] + own[:, None] - 2 * products, sums.ridge * widths
        residual = by_end[:, :, None] - by_end[:, None]
        gains = np.einsum("kijo,kijo->kij", residual, residual) * _inverse(sizes, ridges) * is_valid
        if request.beside is None:
            met = basis @ sums.shares
            gains *= np.square(met[:, :, None] - met[:, None]) < _MOST_MET**2 * widths
        if kinds > 1 and not _has_ramp(request.beside or ()):
            gains[1:] *= self._is_gradual
        if self.least_share:
            gains *= self._leaves_full_bands(request.beside or ())
        if request.sign and request.beside is not None:
            # Training keeps a whole curve in order, but a range with two ends can never be.
            gains *= self._rises[:kinds] != 0
        elif request.sign or request.parent_sign:
            gains *= _signs_allowed(residual[..., 0], self._rises[:kinds], request)
        prices = self._prices(request)[:kinds]
        best = _best(gains / 2, prices, request)
        kind, first, second = np.unravel_index(best, gains.shape)
        low, high = self._ends[first], self._ends[second]
        found: Condition = Range(self.subject, low if first else -inf, high)
        if kind:
            found = Ramp(self.subject, *((low, high) if kind == 1 else (high, low)))
        return Offer(found, float(gains.flat[best]) / 2, float(prices.flat[best]))

    @cached_property
    def _ends(self) -> list[float]:
        return [*self.knots.tolist(), inf]

    @cached_property
    def _just_below(self) -> dict[float, float]:
        return dict(zip(self.knots.tolist(), self.just_below.tolist(), strict=True))

    @cached_property
    def _differences(self) -> tuple[Floats, Floats, Floats]:
        """The basis of steps, hinges and reversed hinges at each end: 3 × ends × cells.

        With it come the squared height of each difference of two, and whether that difference is a
        condition at all. Both are 3 × ends × ends.
        """
        ends = np.arange(self.size + 1)
        unit = np.median(np.diff(self.knots))
        knots = (np.r_[self.knots, self.knots[-1]] - self.knots[self.size // 2]) / unit
        centres = (self.centres - self.knots[self.size // 2]) / unit
        beyond = centres.clip(max=knots[-1]) - knots[:, None]
        basis = np.array([ends[:-1] >= ends[:, None], beyond.clip(min=0), beyond.clip(max=0)])
        widths = np.square(knots[:, None] - knots) + 1e-30
        is_range = ends[:, None] < ends
        is_ramp = is_range & (ends < self.size)
        is_range[0, -1] = False
        heights = np.array([np.ones_like(widths), widths, widths])
        return basis, heights, 1.0 * np.array([is_range, is_ramp, is_ramp])

    @cached_property
    def _is_gradual(self) -> Mask:
        """Marks the ramps that a sharp step could not stand for: ends × ends."""
        below = np.r_[0, self.shares.cumsum()]
        inside, outside = below - below[:, None], np.minimum(below[:, None], 1 - below)
        is_gradual: Mask = inside > np.minimum(_NARROW, outside)
        return is_gradual

    @cached_property
    def _rises(self) -> Floats:
        """1 where a condition rises, −1 where it falls, and 0 for a range with two ends."""
        rises = np.zeros((3, self.size + 1, self.size + 1))
        rises[0, :, -1], rises[0, 0], rises[1], rises[2] = 1, -1, 1, -1
        return rises

    @cached_property
    def _digit_prices(self) -> Floats:
        return np.asarray(_DIGIT_PRICE * np.append(self.digits, 0))

    def _prices(self, request: Request) -> Floats:
        """Returns kinds × ends × ends. In a curve, each new knot or edge is a line."""
        by_end = np.tile(self._digit_prices, (3, 1))
        if (curve := request.curve) is not None:
            known = set(self.curve_knots(curve))
            is_new, is_new_below = (
                np.array([knot not in known for knot in knots.tolist()])
                for knots in (self.knots, self.just_below)
            )
            by_end[:, :-1] = (by_end[:, :-1] + 1) * is_new
            if self.is_jagged:
                by_end[0, :-1] += is_new_below * _has_ramp(curve)
            elif not self.least_share and self.size > 2:
                by_end[0, :-1] += is_new_below * (1 + _JUMP_PRICE * _has_ramp(curve))
            by_end[0, 0] = 0
        base = np.array([request.rule_price, request.ramp_price, request.ramp_price])
        base = base[:, None, None] * (request.beside is None)
        return np.asarray((base + by_end[:, :, None] + by_end[:, None]).clip(min=_LEAST_PRICE))

    def _leaves_full_bands(self, others: Collection[Condition]) -> Mask:
        """Marks the ranges after which every band still has enough rows: ends × ends."""
        below = np.r_[0, self.shares.cumsum()]
        edges = [edge for other in others if isinstance(other, Range) for edge in other.edges]
        taken = below[np.r_[0, self.knots.searchsorted(edges), self.size].astype(int)]
        distance = np.abs(below[:, None] - taken).min(axis=1)
        is_clear = (distance >= self.least_share) | (distance == 0)
        allowed: Mask = is_clear[:, None] & is_clear & (below - below[:, None] >= self.least_share)
        return allowed


@dataclass(frozen=True, eq=False)
class BinnedCategory:
    subject: Subject
    codes: Codes
    labels: Sequence[Level]
    """By cell. If levels are too many to list, one more cell holds the rest."""
    shares: Floats
    order: Codes
    """The cells, by the mean score of their rows."""
    least_share: float
    is_gap: bool

    @classmethod
    def of(
        cls, variable: CategoryVariable, columns: Columns, scores: Floats, least_share: float
    ) -> "BinnedCategory":
        codes, labels = columns.category(variable.subject)
        listed = variable.listable
        cells = np.full(len(labels), len(listed))
        cells[listed] = range(len(listed))
        codes, size = cells.take(codes), len(listed) + (variable.levels > len(listed))
        counts, totals = cell_sums(codes, (np.ones(len(codes)), scores), size)
        order = np.argsort(totals / (counts + 1), kind="stable")
        own = [labels[code] for code in listed.tolist()]
        shares = counts / len(codes)
        return cls(variable.subject, codes, own, shares, order, least_share, variable.is_gap)

    @property
    def size(self) -> int:
        return len(self.shares)

    def values(self, condition: Condition) -> Floats:
        assert isinstance(condition, Among)
        listed = set(condition.levels)
        is_listed = [label in listed for label in self.labels] + [False]
        return np.asarray(np.array(is_listed[: self.size]) != condition.negated, np.float64)

    def groups(self, conditions: Iterable[Condition]) -> Codes:
        """Numbers the cells, alike wherever the conditions cannot tell them apart."""
        groups = np.zeros(self.size, np.intp)
        for condition in conditions:
            groups = np.unique(2 * groups + self.values(condition), return_inverse=True)[1]
        return groups

    def best(self, sums: Sums, request: Request) -> Offer:
        """Sorts each group's cells by their residuals, and tries each head and each tail."""
        groups, sizes = self.groups(request.beside or ()), sums.products.diagonal() + sums.ridge
        output = int((np.square(sums.residual) / sizes[:, None]).sum(axis=0).argmax())
        means, together = sums.residual[:, output] / sizes, groups[:, None] == groups
        sets = np.vstack([means[:, None] <= means, means[:, None] >= means, np.eye(self.size)])
        sets *= np.tile(together, (3, 1))
        residual, inside = sets @ sums.residual, sets @ self.shares
        outside = np.tile(together @ self.shares, 3) - inside
        gains = np.square(residual).sum(axis=1) / 2
        gains *= _inverse(np.einsum("ij,ij->i", sets @ sums.products, sets), sums.ridge)
        gains *= np.minimum(inside, outside) > max(self.least_share, 1e-9)
        if request.beside is None:
            gains *= sets @ sums.shares < _MOST_MET
        if request.sign or request.parent_sign:
            is_true = np.array([label == "true" for label in self.labels] + [False])[: self.size]
            gains *= _signs_allowed(residual[:, 0], 2 * sets @ is_true - 1, request)
        count = sets.sum(axis=1)
        prices = request.rule_price + _DIGIT_PRICE * np.minimum(count, self.size - count) * (
            request.beside is None
        )
        best = _best(gains, prices, request)
        return Offer(self._condition(sets[best] > 0), float(gains[best]), float(prices[best]))

    def _condition(self, chosen: Mask) -> Among:
        """Lists the side with fewer levels, unless that side holds those too rare to list."""
        if self.is_gap:
            return Among(self.subject, (None,), negated=not chosen[-1])
        has_rest = self.size > len(self.labels)
        negated = bool(chosen[-1] if has_rest else 2 * chosen.sum() > self.size)
        levels = (
            label for label, is_in in zip(self.labels, chosen, strict=False) if is_in != negated
        )
        return Among(self.subject, tuple(levels), negated)


Binned = BinnedNumber | BinnedCategory


def significant_digits(numbers: Floats) -> Floats:
    """A last 5 counts as half a digit, so that 25 is rounder than 26."""
    digits = (f"{abs(number):.9e}".split("e")[0].replace(".", "").rstrip("0") for number in numbers)
    return np.array([len(text) - 0.5 * text.endswith("5") for text in digits])


def choose_knots(
    variable: NumberVariable, ramps: Iterable[tuple[Ramp, float]], most: int
) -> Floats:
    """Picks round knots, half spread over the rows and half where the weighted `ramps` lie."""
    knots = variable.knots
    if len(knots) <= most:
        return knots
    attention = np.zeros(len(knots))
    for ramp, weight in ramps:
        first, last = knots.searchsorted(sorted([ramp.start, ramp.end])).clip(max=len(knots) - 1)
        attention[first : last + 1] += weight / (last + 1 - first)
    marks = variable.ranks + attention.cumsum() / (attention.sum() or 1)
    stretches = np.minimum(marks / marks[-1] * (most - 2), most - 3).astype(int)
    order = np.lexsort((-attention, significant_digits(knots / variable.unit), stretches))
    chosen = knots[order[np.diff(stretches[order], prepend=-1) > 0]]
    [lowest] = roundest(2 * knots[:1] - knots[1:2], knots[:1], variable.unit)
    return np.unique(np.r_[lowest, chosen[chosen > knots[0]], knots[-1]])
