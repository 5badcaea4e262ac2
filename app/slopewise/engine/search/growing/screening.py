"""Scores every way to add one condition to each of many parent rules, with one matrix product.

Take the parents' values P, the basis functions B of `bases.py`, the residuals r and the curvatures
h. The sums (P∘r)Bᵀ and (P²∘h)Bᵀ give each candidate's G and H, and a Newton step on it would gain
in proportion to G² / (H + ridge).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.search.growing.bases import (
    ENDS,
    PIECES,
    STARTS,
    Basis,
    LevelBasis,
    RampBasis,
)
from slopewise.engine.search.growing.parents import Parent
from slopewise.engine.search.rules import Columns, Condition
from slopewise.engine.search.scaled_scores import Derivatives, Singles

# The sums are taken over this many rows at a time, which fit in the processor's cache.
_TILE_ROWS = 8_192
# The best way to split k sets of noise gains about this much for each set after the second.
_SORTING_LUCK = 0.5


class _Sums(NamedTuple):
    """The sums over the rows for conditions c beside parents P: bases × parents × conditions."""

    residual: Floats
    """Σ Pr·c."""
    curvature: Floats
    """Σ P²h·c."""
    square: Floats
    """Σ P²h·c²."""


class _Best(NamedTuple):
    """The best condition of each basis for each parent: bases × parents."""

    gains: Floats
    choices: Codes
    is_opposite: Mask
    """Whether 1 − c is the better way to write it."""
    directions: Floats
    """Its sign is that of the weight which the condition would get."""


class Screen:
    """Holds the best condition of each basis for each parent.

    `gains` and `directions` are (bases + 1) × parents. The ramps' bases come first, and the last
    row is for each parent as it stands.
    """

    def __init__(
        self,
        columns: Columns,
        derivatives: Derivatives,
        parents: Sequence[Parent],
        bases: Sequence[Basis],
        ridge: float,
        discount: float,
    ) -> None:
        """A ramp over k pieces keeps 1 − `discount` / k of its gain, as narrow ones fit noise."""
        ramps = [basis for basis in bases if isinstance(basis, RampBasis)]
        self.bases: list[Basis] = [*ramps, *(b for b in bases if isinstance(b, LevelBasis))]
        sums = np.array([*_tile_sums(columns, derivatives, parents, self.bases)], "f8").sum(axis=0)
        totals = sums[:, :, -1]
        by_piece = sums[:, :, :-1].reshape(2, len(parents), -1, PIECES).transpose(0, 2, 1, 3)
        of_ramps, of_sets = by_piece[:, : len(ramps)], by_piece[:, len(ramps) :]

        kept_share = 1 - discount / (ENDS - STARTS)
        self._ramps = _best(_ramp_sums(of_ramps, ramps), totals, ridge, kept_share)
        set_sums, self._set_orders = _set_sums(of_sets, ridge)
        self._sets = _best(set_sums, totals, ridge, 1)
        filled_sets = np.count_nonzero(of_sets[1] > 1e-9, axis=2)
        luck = _SORTING_LUCK * derivatives.dispersion * (filled_sets - 2).clip(min=0)

        own_gains = totals[0] ** 2 / (totals[1] + ridge)
        self.gains = np.vstack([self._ramps.gains, self._sets.gains - luck, own_gains])
        self.directions = np.vstack([self._ramps.directions, self._sets.directions, totals[0]])

    def condition(self, basis: int, parent: int) -> Condition:
        found: Condition
        if isinstance(chosen := self.bases[basis], RampBasis):
            best, place = self._ramps, (basis, parent)
            found = chosen.condition(best.choices[place])
        else:
            best, place = self._sets, (basis - len(self._ramps.gains), parent)
            sets = np.zeros(PIECES, np.bool_)
            sets[self._set_orders[place][: best.choices[place] + 1]] = True
            found = chosen.condition(sets)
        return found.opposite() if best.is_opposite[place] else found


def _best(sums: _Sums, totals: Floats, ridge: float, kept_share: Floats | float) -> _Best:
    """Picks the c that gains most beside its parent. `totals` is Σ Pr and Σ P²h: 2 × parents.

    Beside the parent, c and 1 − c gain the same. The one that gains more alone is written.
    """
    total, weight = totals[0, :, None], totals[1, :, None] + 1e-12
    mean = sums.curvature / weight
    centred_square = (sums.square - mean * sums.curvature).clip(min=0)
    gains = (sums.residual - mean * total) ** 2 / (centred_square + ridge) * kept_share
    best = gains.argmax(axis=2)[:, :, None]
    gain, residual, curvature, square = (np.take_along_axis(x, best, 2) for x in (gains, *sums))
    opposite = (total - residual) ** 2 / (np.abs(weight - 2 * curvature + square) + ridge)
    is_opposite = opposite > residual**2 / (square + ridge)
    directions = (residual - curvature / weight * total) * np.where(is_opposite, -1, 1)
    return _Best(gain[..., 0], best[..., 0], is_opposite[..., 0], directions[..., 0])


def _tile_sums(
    columns: Columns, derivatives: Derivatives, parents: Sequence[Parent], bases: Sequence[Basis]
) -> Iterator[Singles]:
    """Yields (P∘r)Bᵀ and (P²∘h)Bᵀ for each tile of rows: 2 × parents × (8 · bases + 1).

    The last basis function is the constant.
    """
    rows, count = derivatives.residual.shape[1], len(parents)
    outputs = [parent.output for parent in parents] if len(derivatives.residual) > 1 else slice(1)
    tiles = -(-rows // _TILE_ROWS)
    for index in range(tiles):
        span = slice(rows * index // tiles, rows * (index + 1) // tiles)
        tile, size = columns.take(span), span.stop - span.start
        functions = np.empty((PIECES * len(bases) + 1, size), np.float32)
        functions[-1] = 1
        for place, basis in enumerate(bases):
            basis.write(tile, functions[PIECES * place : PIECES * (place + 1)])
        weighted = np.empty((2 * count, size), np.float32)
        values = tile.fill([parent.rule for parent in parents], weighted[count:])
        np.multiply(values, derivatives.residual[outputs, span], out=weighted[:count])
        values *= values
        values *= derivatives.curvature[outputs, span]
        yield (weighted @ functions.T).reshape(2, count, -1)


def _ramp_sums(by_piece: Floats, bases: Sequence[RampBasis]) -> _Sums:
    """Returns the sums for every ramp. Its square is taken to be straight between knots."""
    knots = np.array([basis.knots for basis in bases]).reshape(-1, PIECES + 1)
    starts, widths = knots[:, None, STARTS], (knots[:, ENDS] - knots[:, STARTS])[:, None]
    heights = ((knots[:, :, None] - starts) / np.where(widths > 0, widths, np.inf)).clip(0, 1)
    rises, square_rises = np.diff(heights, axis=1), np.diff(heights**2, axis=1)
    residual, curvature = by_piece
    return _Sums(residual @ rises, curvature @ rises, curvature @ square_rises)


def _set_sums(by_piece: Floats, ridge: float) -> tuple[_Sums, Codes]:
    """Sorts the sets by their mean residual. Returns the cumulative sums, and that order."""
    orders = np.argsort(by_piece[0] / (by_piece[1] + ridge), axis=2, kind="stable")
    residual, curvature = (
        np.take_along_axis(part, orders, 2).cumsum(axis=2)[:, :, :-1] for part in by_piece
    )
    return _Sums(residual, curvature, curvature), orders
