"""Screens every way to extend a table by one variable, and refines the promising ones."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from math import log

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.evidence import (
    CellSums,
    Derivatives,
    Find,
    Prior,
    cell_evidence,
    rough_evidence,
)
from slopewise.engine.search.shapes import (
    FINEST_BINS,
    Binning,
    Grid,
    Shape,
    Variable,
    occupied,
    sum_by_cell,
)
from slopewise.engine.search.working_fit import WorkingFit

_ROWS = 40_000
_RESOLUTIONS = (2, 4, 8, 32)
# A category with more levels than this is only ever extended, never added.
_PARTNER_LEVELS = 64

Lead = tuple[float, Shape]
# Bins are no finer than is of use: each edge and each cell must save this share of the loss.
_EDGE_SHARE, _CELL_SHARE = 1e-5, 1e-6
# A cut chosen among k places has flattered the evidence by about this share of log k.
_CHOICE_COST = 0.6
_PLACED_CUTS = 12
_FEW_CELLS, _PLACING_CELLS = 10, 10_000
# With less evidence than this in its first bins, a shape is not worth trying in others.
_PROMISING = 0.5


class Screen:
    """Each variable is summed once in its finest bins, and those sums are merged for the rest."""

    def __init__(self, variables: Sequence[Variable], rows: int) -> None:
        self.rows = min(rows, _ROWS)
        self._fine = [
            axis for v in variables if (axis := v.axis(_RESOLUTIONS[-1])).bins <= _PARTNER_LEVELS
        ]
        self._codes = [Shape((axis,)).codes(self.rows).astype(np.int32) for axis in self._fine]
        coarse = [dict.fromkeys(map(axis.variable.axis, _RESOLUTIONS)) for axis in self._fine]
        self._axes = [axis for axes in coarse for axis in axes]
        self._starts = np.cumsum([0, *(axis.size for axis in self._axes)])[:-1]
        merges = [_merges(fine, list(axes)) for fine, axes in zip(self._fine, coarse, strict=True)]
        self._merge = csr_array(block_diag(merges or [csr_array(np.zeros((0, 0)))]))
        self._slopes = [variable for variable in variables if variable.standardised is not None]
        values = np.array([Shape((), variable).values(self.rows) for variable in self._slopes])
        self._values = np.ascontiguousarray(values.T)
        self._squares = np.square(self._values)

    def extensions(self, parent: Shape, derivatives: Derivatives) -> list[Lead]:
        """The parent with each other axis at its best resolution, and with each slope."""
        seen, cells = occupied(parent, self.rows)
        # With wider indices, each sparse matrix would be scanned and copied to narrow them.
        cells, by_row = cells.astype(np.int32), _by_row(parent, derivatives)
        leads = [*self._crossed(parent, cells, len(seen), by_row)]
        if parent.axes and parent.slope is None and self._slopes:
            leads += self._sloped(parent, cells, len(seen), by_row)
        return leads

    def _crossed(self, parent: Shape, cells: Codes, size: int, by_row: Floats) -> Iterator[Lead]:
        if not self._fine:
            return
        columns, ones = np.ascontiguousarray(by_row.T), np.ones(self.rows)
        fine = [
            (_membership(codes * size + cells, axis.size * size, ones) @ columns)
            for axis, codes in zip(self._fine, self._codes, strict=True)
        ]
        merged = self._merge @ np.concatenate(fine).reshape(self._merge.shape[1], -1)
        sums = merged.reshape(len(merged), size, 2, -1).transpose(2, 0, 1, 3)
        residual, curvature = sums.reshape(2, len(merged), -1)
        scores = rough_evidence(residual, curvature, self._starts)
        taken = {axis.variable for axis in parent.axes}
        for index in np.argsort(-scores, kind="stable"):
            if (axis := self._axes[index]).variable not in taken:
                taken.add(axis.variable)
                yield float(scores[index]), parent.along(axis)

    def _sloped(self, parent: Shape, cells: Codes, size: int, by_row: Floats) -> Iterator[Lead]:
        residual, curvature = (
            np.vstack([_membership(cells, size, row) @ values for row in rows]).T
            for rows, values in zip(np.split(by_row, 2), (self._values, self._squares), strict=True)
        )
        scores = rough_evidence(residual, curvature, np.arange(len(self._slopes)))
        for variable, score in zip(self._slopes, scores.tolist(), strict=True):
            if len((shape := Shape(parent.axes, variable)).variables) > 1:
                yield score, shape


def rough_score(shape: Shape, derivatives: Derivatives) -> float:
    """On the same scale as the scores of a screen."""
    by_row = _by_row(shape, derivatives)
    seen, cells = occupied(shape, by_row.shape[1])
    residual, curvature = sum_by_cell(cells, len(seen), by_row).reshape(2, 1, -1)
    return float(rough_evidence(residual, curvature, np.zeros(1, np.intp))[0])


def _by_row(shape: Shape, derivatives: Derivatives) -> Floats:
    """Each output's pull, and then each one's curvature."""
    residual, curvature = derivatives.residual[:, :_ROWS], derivatives.curvature[:, :_ROWS]
    if (values := shape.values(residual.shape[1])) is None:
        return np.vstack([residual, curvature])
    return np.vstack([residual * values, curvature * np.square(values)])


def _membership(cells: Codes, size: int, values: Floats) -> csc_array:
    """Cells × rows, with each row's value in its cell."""
    starts = np.arange(len(cells) + 1, dtype=np.int32)
    return csc_array((values, cells, starts), shape=(size, len(cells)))


def _merges(fine: Binning, coarse: Sequence[Binning]) -> csr_array:
    """Turns sums in fine bins into sums in the bins of each coarse axis, one after another."""
    firsts = [0, *fine.cuts, fine.variable.levels]
    return csr_array(np.vstack([np.eye(axis.size)[:, axis.lookup[firsts]] for axis in coarse]))


class Refiner:
    def __init__(self, fit: WorkingFit, taken: Collection[Shape], widest: int) -> None:
        self._fit, self._taken, self._widest = fit, taken, widest
        self._choice_costs: dict[Binning, float] = {}

    def refine(self, shape: Shape) -> Find | None:
        """Improve one axis at a time: finer, coarser, or cut where the residuals change."""
        best = self._judge(self._narrowed(shape), None)
        if best is None or best.evidence < _PROMISING:
            return best
        best = self._simplified(best)
        for axis in reversed(best.shape.axes):
            if axis.variable.is_divisible:
                best = self._resized(best, axis, 1) or self._resized(best, axis, -1) or best
                placed = self._placed(best, axis.variable)
                best = (self._improved(best, placed) if placed else None) or best
        return best

    def _simplified(self, best: Find) -> Find:
        """Drop axes that only ride on what the others explain."""
        for axis in best.shape.axes:
            if len((shape := best.shape.without(axis.variable)).variables) == shape.order > 0:
                simpler = self._judge(shape, best.prior)
                best = simpler if simpler and simpler.evidence >= best.evidence else best
        return best

    def _narrowed(self, shape: Shape) -> Shape:
        while shape.width > self._widest:
            wide = [axis for axis in shape.axes if axis.resized(-1).bins < axis.bins]
            if not wide:
                break
            shape = shape.along(max(wide, key=lambda axis: axis.bins).resized(-1))
        return shape

    def _judge(self, shape: Shape, start: Prior | None) -> Find | None:
        if shape in self._taken or shape.width > self._widest:
            return None
        likelihood = self._fit.likelihood
        grid = Grid.of(shape, likelihood.rows)
        cell_sums = CellSums.of(grid, self._fit.derivatives)
        prior, evidence = cell_sums.best_prior(start, has_ridge=likelihood.has_ridge)
        edges = sum(len(axis.cuts) for axis in shape.axes if axis.variable.is_divisible)
        clutter = (_EDGE_SHARE * edges + _CELL_SHARE * grid.size) * self._fit.cost
        luck = sum(self._choice_costs.get(axis, 0) for axis in shape.axes)
        return Find(shape, grid, prior, evidence - clutter - luck)

    def _improved(self, best: Find, axis: Binning) -> Find | None:
        if axis in best.shape.axes:
            return None
        other = self._judge(best.shape.along(axis), best.prior)
        return other if other and other.evidence > best.evidence else None

    def _resized(self, best: Find, axis: Binning, doublings: int) -> Find | None:
        """Keep going in one direction for as long as it helps."""
        resized = axis.resized(doublings)
        better = self._improved(best, resized)
        return better and (self._resized(better, resized, doublings) or better)

    def _placed(self, best: Find, variable: Variable) -> Binning | None:
        rest = best.shape.without(variable)
        fine = variable.axis(FINEST_BINS if rest.size <= _FEW_CELLS else FINEST_BINS // 4)
        shape, rows = Shape((*rest.axes, fine), rest.slope), self._fit.likelihood.rows
        if shape.size > _PLACING_CELLS:
            return None
        grid = Grid(shape.codes(rows), shape.size, shape.values(rows), np.empty((0, 2), np.intp))
        derivatives, running = self._fit.derivatives, partial(_running_sums, fine)
        residual, curvature = grid.sums(derivatives.residual), grid.sums(derivatives.curvature, 2)
        ridge = (best.prior.ridge + 2 * best.prior.smoothing) / 2
        places = _best_cuts(running(residual), running(curvature), ridge)
        if not places:
            return None
        axis = Binning(variable, tuple(fine.cuts[place - 1] for place in places))
        self._choice_costs[axis] = len(places) * _CHOICE_COST * log(fine.bins)
        return axis


def _running_sums(last: Binning, sums: Floats) -> Floats:
    """Row k holds, for each cell of the other axes, the sum over the last one's first k bins."""
    by_bin = sums.reshape(-1, last.size).T[:-1]
    return np.vstack([np.zeros(by_bin.shape[1]), by_bin.cumsum(axis=0)])


def _best_cuts(residual: Floats, curvature: Floats, ridge: float) -> list[int]:
    """Greedy cuts, each across all the other axes, while they gain more than luck would."""

    def evidence(low: int | Codes, high: int | Codes) -> Floats:
        within = (curvature[high] - curvature[low]).clip(min=0)
        total: Floats = cell_evidence(residual[high] - residual[low], within, ridge).sum(axis=-1)
        return total

    bins = len(residual) - 1
    cuts, gains = [0, bins], np.full(bins, -np.inf)
    changed = [(0, bins)]
    while len(cuts) - 2 < _PLACED_CUTS:
        for low, high in changed:
            inside = np.arange(low + 1, high)
            gains[inside] = evidence(low, inside) + evidence(inside, high) - evidence(low, high)
        if gains[place := int(gains.argmax())] < log(bins) / 2:
            break
        cuts, gains[place] = sorted([*cuts, place]), -np.inf
        changed = [(cuts[cuts.index(place) - 1], place), (place, cuts[cuts.index(place) + 1])]
    return cuts[1:-1]
