"""Rows sorted into cells. A few sums per cell are all that fitting a table needs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from slopewise.engine.cost.penalties import neighbours
from slopewise.engine.search.shapes import Shape
from slopewise.engine.table import Codes, Floats

# Beyond this distance between neighbours' indices, renumbering the cells is worth its cost.
_NARROW_BAND = 48
# The most multiplications that one factorisation may take.
_FACTOR_WORK = 6e6


def cell_sums(cells: Codes, size: int, values: Floats) -> Floats:
    """The sum in each cell of each row of `values`."""
    return np.array([np.bincount(cells, row, size) for row in values])


def occupied(shape: Shape, rows: int) -> tuple[Codes, Codes]:
    """The combined codes that the first rows have, and each row's index among them."""
    codes = shape.codes(rows)
    seen = np.bincount(codes) > 0
    return np.flatnonzero(seen), (seen.cumsum() - 1).take(codes)


@dataclass(frozen=True)
class Factor:
    """The Cholesky factor of one banded matrix per output, laid end to end."""

    band: Floats

    def solve(self, sums: Floats) -> Floats:
        solution: Floats = dpbtrs(self.band, sums.ravel(), lower=True)[0]
        return solution.reshape(sums.shape)

    @property
    def log_determinant(self) -> float:
        return 2 * float(np.log(self.band[0]).sum())


@dataclass(frozen=True, eq=False)
class Grid:
    cells: Codes
    """By row."""
    size: int
    values: Floats | None
    """By row: what multiplies its cell's weight."""
    pairs: Codes
    """Neighbouring cells, the lower index first."""
    _determinants: dict[float, float] = field(default_factory=dict)

    @classmethod
    def of(cls, shape: Shape, rows: int) -> "Grid":
        seen, cells = occupied(shape, rows)
        pairs = neighbours(seen, [(axis.size, axis.variable.ordered) for axis in shape.axes])
        grid = cls(cells, len(seen), shape.values(rows), pairs)
        if grid.band <= _NARROW_BAND:
            return grid
        return min(grid, grid._renumbered(), key=lambda option: option.band)

    @cached_property
    def band(self) -> int:
        return int(np.diff(self.pairs).max(initial=0))

    @property
    def can_smooth(self) -> bool:
        return 0 < self.size * self.band**2 <= _FACTOR_WORK

    @cached_property
    def degrees(self) -> Codes:
        return np.bincount(self.pairs.ravel(), minlength=self.size)

    def sums(self, by_row: Floats, power: int = 1) -> Floats:
        """By output and cell, of `by_row` times the rows' values to that power."""
        weighted = by_row if self.values is None else by_row * self.values**power
        return cell_sums(self.cells, self.size, weighted)

    def scores(self, weights: Floats) -> Floats:
        scores: Floats = weights.take(self.cells, axis=1)
        return scores if self.values is None else scores * self.values

    def penalty(self, weights: Floats, ridge: float, smoothing: float) -> float:
        jumps = weights[:, self.pairs[:, 0]] - weights[:, self.pairs[:, 1]]
        return float(ridge * np.vdot(weights, weights) + smoothing * np.vdot(jumps, jumps)) / 2

    def factor(self, curvatures: Floats, ridge: float, smoothing: float) -> Factor:
        """Of the penalised Hessian, or of just its diagonal if the band is too wide."""
        band = self.band if smoothing and self.can_smooth else 0
        matrix = np.zeros((len(curvatures), self.size, band + 1))
        matrix[:, :, 0] = curvatures + (ridge + smoothing * self.degrees)
        if band:
            lower, upper = self.pairs.T
            matrix[:, lower, upper - lower] = -smoothing
        return Factor(dpbtrf(matrix.reshape(-1, band + 1).T, lower=True, overwrite_ab=True)[0])

    def log_determinant(self, ridge: float, smoothing: float) -> float:
        """Of the penalty's own Hessian."""
        if (ratio := smoothing / ridge) not in self._determinants:
            unit = self.factor(np.zeros((1, self.size)), 1, ratio)
            self._determinants[ratio] = unit.log_determinant
        return self._determinants[ratio] + self.size * float(np.log(ridge))

    def _renumbered(self) -> "Grid":
        ends = self.pairs.ravel(), self.pairs[:, ::-1].ravel()
        graph = csr_array((np.ones(self.pairs.size), ends), shape=(self.size, self.size))
        places = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        return Grid(places.take(self.cells), self.size, self.values, np.sort(places[self.pairs]))
