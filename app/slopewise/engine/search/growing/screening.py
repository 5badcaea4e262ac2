"""Scores every way to add one condition to each of many parent rules, with two matrix products.

A slot is one variable, seen through eight basis functions: the ramps between nine neighbouring
knots, or eight sets of levels. Any wider ramp or larger set is a weighted sum of those. So with the
parents P, the basis B, the residuals r and the curvatures h, the sums (P∘r)Bᵀ and (P²∘h)Bᵀ give
each candidate's G and H, and a Newton step on it would gain about G² / (H + ridge).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.search.rules import Among, Columns, Condition, Ramp, Rule
from slopewise.engine.search.standard_scores import Derivatives, Singles
from slopewise.engine.search.variables import CategoryVariable, NumberVariable

PIECES = 8
_STARTS, _ENDS = np.triu_indices(PIECES + 1, 1)
_TILE_ROWS = 8_192
# The best way to split k sets of noise gains about this much for each set after the second.
_SORTING_LUCK = 0.5


class Parent(NamedTuple):
    rule: Rule
    output: int
    """The one score on which its candidates are judged."""


@dataclass(frozen=True)
class RampSlot:
    variable: NumberVariable
    knots: Floats
    """Nine, of which the last may repeat."""

    @classmethod
    def of(cls, variable: NumberVariable, low: float, high: float, shift: float) -> "RampSlot":
        """Knots evenly spread between two ranks. `shift` moves the inner ones by under a step."""
        ranks = variable.ranks
        first, last = (
            max(int(ranks.searchsorted(low, "right")) - 1, 0),
            int(ranks.searchsorted(high)),
        )
        if min(last, len(ranks) - 1) - first <= PIECES:
            first = max(min((first + last - PIECES) // 2, len(ranks) - 1 - PIECES), 0)
            chosen = first + np.arange(PIECES + 1)
        else:
            marks = np.linspace(low, high, PIECES + 1)
            marks[1:-1] += shift * (high - low) / PIECES
            chosen = (ranks[1:] + ranks[:-1]).searchsorted(2 * marks)
        return cls(variable, variable.knots[chosen.clip(max=len(ranks) - 1)])

    def write(self, columns: Columns, out: Singles) -> None:
        number = columns.number(self.variable.subject)
        widths = np.diff(self.knots) / number.unit
        np.subtract(number.values, number.place(self.knots[:-1, None]), out=out)
        out *= ((widths > 0) / np.where(widths > 0, widths, 1)).astype("f4")[:, None]
        out.clip(np.float32(0), np.float32(1), out=out)

    def condition(self, choice: int) -> Ramp:
        return Ramp(self.variable.subject, *self.knots[[_STARTS[choice], _ENDS[choice]]].tolist())


@dataclass(frozen=True)
class LevelSlot:
    variable: CategoryVariable
    sets: Codes
    """By code: which of the eight sets it is in."""
    labels: Sequence[str | None]

    def write(self, columns: Columns, out: Singles) -> None:
        sets = self.sets.astype(np.int8).take(columns.category(self.variable.subject).codes)
        out[:] = sets == np.arange(PIECES, dtype=np.int8)[:, None]

    def condition(self, chosen: Mask) -> Among:
        """Listed from the side with fewer levels, unless that has some too rare to list."""
        variable, inside = self.variable, chosen[self.sets]
        listed = variable.listable
        negated = bool(2 * inside[listed].sum() > len(listed))
        if variable.is_gap:
            negated = not inside[1]
        elif variable.levels > len(listed):
            negated = bool(chosen[-1])
        levels = tuple(self.labels[code] for code in listed[inside[listed] != negated].tolist())
        return Among(variable.subject, levels, negated)


class Screen:
    """The best condition of each slot for each parent. Slots of ramps come first."""

    def __init__(
        self,
        columns: Columns,
        derivatives: Derivatives,
        parents: Sequence[Parent],
        ramps: Sequence[RampSlot],
        levels: Sequence[LevelSlot],
        ridge: float,
        caution: float,
    ) -> None:
        """A ramp over k pieces keeps 1 − `caution` / k of its gain, as narrow ones fit noise."""
        self.slots: list[RampSlot | LevelSlot] = [*ramps, *levels]
        sums: Floats = np.array([*_tile_sums(columns, derivatives, parents, self.slots)], "f8").sum(
            0
        )
        self._totals = sums[:, :, -1]
        by_slot = sums[:, :, :-1].reshape(2, len(parents), -1, PIECES).transpose(0, 2, 1, 3)
        self._ridge = ridge
        ramp_gains, self._ramps, ramp_flips, ramp_pulls = self._best(
            *_ramp_sums(by_slot[:, : len(ramps)], ramps), 1 - caution / (_ENDS - _STARTS)
        )
        set_sums, self._orders, counts = _set_sums(by_slot[:, len(ramps) :], ridge)
        set_gains, self._sizes, set_flips, set_pulls = self._best(*set_sums, 1)
        set_gains -= _SORTING_LUCK * derivatives.dispersion * (counts - 2).clip(min=0)
        self.gains: Floats = np.vstack([ramp_gains, set_gains])
        """Slots × parents."""
        self._flips = np.vstack([ramp_flips, set_flips])
        self.pulls: Floats = np.vstack([ramp_pulls, set_pulls, self._totals[0]])
        """With the sign of the weight that each wants, and last each parent's own."""
        self.own_gains: Floats = self._totals[0] ** 2 / (self._totals[1] + ridge)
        """Of each parent as it is."""

    def condition(self, slot: int, parent: int) -> Condition:
        found: Condition
        if isinstance(chosen := self.slots[slot], RampSlot):
            found = chosen.condition(self._ramps[slot, parent])
        else:
            place, sets = (slot - len(self._ramps), parent), np.zeros(PIECES, np.bool_)
            sets[self._orders[place][: self._sizes[place] + 1]] = True
            found = chosen.condition(sets)
        return found.opposite() if self._flips[slot, parent] else found

    def _best(
        self, residual: Floats, mean: Floats, square: Floats, favour: Floats | float
    ) -> tuple[Floats, Codes, Mask, Floats]:
        """From Σ Pr·c, Σ P²h·c and Σ P²h·c² for conditions c: slots × parents × choices.

        The gain is that of c beside its parent. Of c and 1 − c, the one that gains more alone wins.
        """
        total, weight = self._totals[0, :, None], self._totals[1, :, None] + 1e-12
        share = mean / weight
        spread = (square - share * mean).clip(min=0)
        gains = (residual - share * total) ** 2 / (spread + self._ridge) * favour
        best = gains.argmax(axis=2)[:, :, None]
        gain, residual, mean, square = (
            np.take_along_axis(sums, best, 2) for sums in (gains, residual, mean, square)
        )
        opposite = (total - residual) ** 2 / (np.abs(weight - 2 * mean + square) + self._ridge)
        flips = opposite > residual**2 / (square + self._ridge)
        pulls = (residual - mean / weight * total) * np.where(flips, -1, 1)
        return gain[:, :, 0], best[:, :, 0], flips[:, :, 0], pulls[:, :, 0]


def _tile_sums(
    columns: Columns,
    derivatives: Derivatives,
    parents: Sequence[Parent],
    slots: Sequence[RampSlot | LevelSlot],
) -> Iterator[Singles]:
    """2 × parents × (basis functions, and the constant), for one tile of rows after another."""
    rows, count = derivatives.residual.shape[1], len(parents)
    outputs = [parent.output for parent in parents] if len(derivatives.residual) > 1 else slice(1)
    tiles = -(-rows // _TILE_ROWS)
    for index in range(tiles):
        span = slice(rows * index // tiles, rows * (index + 1) // tiles)
        tile, size = columns.take(span), span.stop - span.start
        basis = np.empty((PIECES * len(slots) + 1, size), np.float32)
        basis[-1] = 1
        for place, slot in enumerate(slots):
            slot.write(tile, basis[PIECES * place : PIECES * (place + 1)])
        weighted = np.empty((2 * count, size), np.float32)
        values = tile.fill([parent.rule for parent in parents], weighted[count:])
        np.multiply(values, derivatives.residual[outputs, span], out=weighted[:count])
        values *= values
        values *= derivatives.curvature[outputs, span]
        yield (weighted @ basis.T).reshape(2, count, -1)


def _ramp_sums(sums: Floats, slots: Sequence[RampSlot]) -> tuple[Floats, Floats, Floats]:
    """For the ramp between each pair of knots. Its square is taken as straight between knots."""
    knots = np.array([slot.knots for slot in slots]).reshape(-1, PIECES + 1)
    starts, widths = knots[:, None, _STARTS], (knots[:, _ENDS] - knots[:, _STARTS])[:, None]
    heights = ((knots[:, :, None] - starts) / np.where(widths > 0, widths, np.inf)).clip(0, 1)
    rises, square_rises = np.diff(heights, axis=1), np.diff(heights**2, axis=1)
    return sums[0] @ rises, sums[1] @ rises, sums[1] @ square_rises


def _set_sums(sums: Floats, ridge: float) -> tuple[tuple[Floats, Floats, Floats], Codes, Codes]:
    """For each run of sets in the order of their residuals; that order; and how many have rows."""
    residual, curvature = sums
    orders = np.argsort(residual / (curvature + ridge), axis=2, kind="stable")
    ordered = (np.take_along_axis(part, orders, 2).cumsum(axis=2)[:, :, :-1] for part in sums)
    residual_runs, runs = ordered
    return (residual_runs, runs, runs), orders, np.count_nonzero(curvature > 1e-9, axis=2)
