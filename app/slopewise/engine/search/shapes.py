"""What the search chooses among: variables, ways to bin them, and tables of cells made of those."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import log2, prod

import numpy as np
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.terms.groups import grid_neighbours

FINEST_BINS = 256
# Beyond this distance between neighbours' indices, renumbering the cells is worth its cost.
_NARROW_BAND = 48
# The most multiplications that one factorisation may take.
_FACTOR_WORK = 6e6


def even_cuts(counts: Codes, bins: int) -> Codes:
    """Indices that split `counts` into about `bins` equal runs. A crowd gets a run to itself."""
    if len(counts) <= bins:
        return np.arange(1, len(counts))
    largest = np.sort(counts)[::-1][: bins - 1]
    remaining = counts.sum() - np.concatenate([[0], largest.cumsum()])
    quota = (remaining / np.arange(bins, 0, -1)).min()
    capped = np.minimum(counts, quota)
    return np.flatnonzero(np.diff((capped.cumsum() - capped / 2) // quota)) + 1


def finest_edges(values: Floats, unit: float = 1) -> Floats:
    """Edges near the quantiles, moved a little to be round numbers of `unit`."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    cuts = even_cuts(counts, FINEST_BINS)
    if not len(cuts):
        return np.empty(0)
    runs = np.diff(cuts, prepend=0, append=len(distinct))
    reach = (np.minimum(runs[:-1], runs[1:]) - 1) // 2
    low, high = distinct[cuts - 1 - reach], distinct[cuts + reach]
    edges = roundest(low / unit, high / unit) * unit
    return np.unique(np.where((low < edges) & (edges <= high), edges, high))


def roundest(low: Floats, high: Floats) -> Floats:
    """The number with the fewest digits in each (low, high], and of those the most central."""
    chosen, middle = high.copy(), low / 2 + high / 2
    with np.errstate(all="ignore"):
        finest = -np.floor(np.log10(high - low))
        for digits in (finest + 1, finest, finest - 1, finest - 2):
            # Powers of ten are exact only above one, so the smaller ones are divided by.
            up, down = 10.0 ** digits.clip(min=0), 10.0 ** -digits.clip(max=0)
            rounded = np.floor(middle * up / down + 0.5) * down / up
            chosen = np.where((low < rounded) & (rounded <= high), rounded, chosen)
    return chosen


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, a calendar part or a ratio, coded at its finest."""

    name: str
    codes: Codes
    levels: int
    """Codes below this are values, and this one is missing."""
    has_missing: bool
    """In any row of the table, searched or not."""
    ordered: bool = False
    edges: Floats | None = None
    """Between the codes of a number, which can therefore be merged into wider bins."""
    standardised: Floats | None = None
    """The number itself, if it can be given a slope."""
    ratio_of: tuple[str, ...] = ()
    _axes: dict[int, "Binning"] = field(default_factory=dict)

    @property
    def is_divisible(self) -> bool:
        return self.edges is not None and self.levels > 2

    def axis(self, bins: int) -> "Binning":
        """About that many bins of equal counts. A category keeps all its levels."""
        if bins not in self._axes:
            fixed = self.edges is None
            cuts = range(1, self.levels) if fixed else even_cuts(self._counts, bins).tolist()
            self._axes[bins] = Binning(self, tuple(cuts))
        return self._axes[bins]

    @cached_property
    def _counts(self) -> Codes:
        return np.bincount(self.codes, minlength=self.levels)[: self.levels]


@dataclass(frozen=True)
class Binning:
    variable: Variable
    cuts: tuple[int, ...]
    """The variable's codes at which a new bin starts."""

    @property
    def bins(self) -> int:
        return len(self.cuts) + 1

    @property
    def size(self) -> int:
        """The bins, and one for missing."""
        return len(self.cuts) + 2

    @cached_property
    def lookup(self) -> Codes:
        """The bin of each of the variable's codes."""
        codes = np.arange(self.variable.levels)
        return np.append(np.searchsorted(self.cuts, codes, side="right"), self.bins)

    def resized(self, doublings: int) -> "Binning":
        return self.variable.axis(2 ** max(round(log2(self.bins)) + doublings, 1))


@dataclass(frozen=True)
class Shape:
    """A table with a weight in each cell: an offset or, given `slope`, a slope on that number."""

    axes: tuple[Binning, ...]
    slope: Variable | None = None

    @classmethod
    def of(cls, axes: Iterable[Binning], slope: Variable | None = None) -> "Shape":
        """In this order of axes, neighbouring cells have the nearest indices."""
        order = sorted(axes, key=lambda a: (a.variable.ordered, -a.bins, a.variable.name))
        return cls(tuple(order), slope)

    @property
    def variables(self) -> tuple[Variable, ...]:
        read = [axis.variable for axis in self.axes]
        return tuple(dict.fromkeys([*read, self.slope] if self.slope else read))

    @property
    def order(self) -> int:
        return len(self.axes) + (self.slope is not None)

    @property
    def family(self) -> tuple[frozenset[Variable], Variable | None]:
        """What shapes share if they differ only in their bins."""
        return frozenset(axis.variable for axis in self.axes), self.slope

    @property
    def width(self) -> int:
        """The most terms that it can add to a model."""
        return prod(axis.bins + axis.variable.has_missing for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(axis.size for axis in self.axes)

    def without(self, variable: Variable) -> "Shape":
        return Shape(tuple(a for a in self.axes if a.variable is not variable), self.slope)

    def along(self, axis: Binning) -> "Shape":
        """With one more axis, or with new bins for one that it has."""
        return Shape.of([*self.without(axis.variable).axes, axis], self.slope)

    def codes(self, rows: int) -> Codes:
        """The first rows' bins as one number each, in C order."""
        codes, stride = np.zeros(rows, np.intp), 1
        for axis in reversed(self.axes):
            codes += (axis.lookup * stride).take(axis.variable.codes[:rows])
            stride *= axis.size
        return codes

    def values(self, rows: int) -> Floats | None:
        """What multiplies the first rows' coef."""
        if self.slope is None or self.slope.standardised is None:
            return None
        return self.slope.standardised[:rows]


def sum_by_cell(cells: Codes, size: int, values: Floats) -> Floats:
    """The sum in each cell of each row of `values`."""
    return np.array([np.bincount(cells, row, size) for row in values])


def occupied(shape: Shape, rows: int) -> tuple[Codes, Codes]:
    """The combined codes that the first rows have, and each row's index among them."""
    codes = shape.codes(rows)
    seen = np.bincount(codes) > 0
    return np.flatnonzero(seen), (seen.cumsum() - 1).take(codes)


@dataclass(frozen=True)
class BandedCholesky:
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
        pairs = grid_neighbours(seen, [(axis.size, axis.variable.ordered) for axis in shape.axes])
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
        return sum_by_cell(self.cells, self.size, weighted)

    def scores(self, coef: Floats) -> Floats:
        scores: Floats = coef.take(self.cells, axis=1)
        return scores if self.values is None else scores * self.values

    def penalty(self, coef: Floats, ridge: float, smoothing: float) -> float:
        jumps = coef[:, self.pairs[:, 0]] - coef[:, self.pairs[:, 1]]
        return float(ridge * np.vdot(coef, coef) + smoothing * np.vdot(jumps, jumps)) / 2

    def factor(self, curvatures: Floats, ridge: float, smoothing: float) -> BandedCholesky:
        """Of the penalised Hessian, or of just its diagonal if the band is too wide."""
        band = self.band if smoothing and self.can_smooth else 0
        matrix = np.zeros((len(curvatures), self.size, band + 1))
        matrix[:, :, 0] = curvatures + (ridge + smoothing * self.degrees)
        if band:
            lower, upper = self.pairs.T
            matrix[:, lower, upper - lower] = -smoothing
        return BandedCholesky(
            dpbtrf(matrix.reshape(-1, band + 1).T, lower=True, overwrite_ab=True)[0]
        )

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
