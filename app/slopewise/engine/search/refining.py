"""Turns a promising shape into the best table of its family: which bins, under which penalties."""

from collections.abc import Collection
from functools import partial
from math import log

import numpy as np

from slopewise.engine.search.edges import FINEST_BINS
from slopewise.engine.search.evidence import Histogram, Prior, cell_evidence
from slopewise.engine.search.finds import Find
from slopewise.engine.search.fits import Fit
from slopewise.engine.search.grids import Grid
from slopewise.engine.search.shapes import Axis, Shape, Variable
from slopewise.engine.table import Codes, Floats

# Bins are no finer than is of use: each edge and each cell must save this share of the loss.
_EDGE_SHARE, _CELL_SHARE = 1e-5, 1e-6
# A cut chosen among k places has flattered the evidence by about this share of log k.
_CHOICE_COST = 0.6
_PLACED_CUTS = 12
_FEW_CELLS, _PLACING_CELLS = 10, 10_000
# With less evidence than this in its first bins, a shape is not worth trying in others.
_PROMISING = 0.5


class Refiner:
    def __init__(self, fit: Fit, taken: Collection[Shape], widest: int) -> None:
        self._fit, self._taken, self._widest = fit, taken, widest
        self._choice_costs: dict[Axis, float] = {}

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
        task = self._fit.task
        task.checkpoint()
        grid = Grid.of(shape, task.rows)
        histogram = Histogram.of(grid, self._fit.residuals)
        prior, evidence = histogram.best_prior(start, has_ridge=task.has_ridge)
        edges = sum(len(axis.cuts) for axis in shape.axes if axis.variable.is_divisible)
        clutter = (_EDGE_SHARE * edges + _CELL_SHARE * grid.size) * self._fit.cost
        luck = sum(self._choice_costs.get(axis, 0) for axis in shape.axes)
        return Find(shape, grid, prior, evidence - clutter - luck)

    def _improved(self, best: Find, axis: Axis) -> Find | None:
        if axis in best.shape.axes:
            return None
        other = self._judge(best.shape.along(axis), best.prior)
        return other if other and other.evidence > best.evidence else None

    def _resized(self, best: Find, axis: Axis, doublings: int) -> Find | None:
        """Keep going in one direction for as long as it helps."""
        resized = axis.resized(doublings)
        better = self._improved(best, resized)
        return better and (self._resized(better, resized, doublings) or better)

    def _placed(self, best: Find, variable: Variable) -> Axis | None:
        rest = best.shape.without(variable)
        fine = variable.axis(FINEST_BINS if rest.size <= _FEW_CELLS else FINEST_BINS // 4)
        shape, rows = Shape((*rest.axes, fine), rest.slope), self._fit.task.rows
        if shape.size > _PLACING_CELLS:
            return None
        grid = Grid(shape.codes(rows), shape.size, shape.values(rows), np.empty((0, 2), np.intp))
        residuals, running = self._fit.residuals, partial(_running_sums, fine)
        pull, curvature = grid.sums(residuals.pull), grid.sums(residuals.curvature, 2)
        ridge = (best.prior.ridge + 2 * best.prior.smoothing) / 2
        places = _best_cuts(running(pull), running(curvature), ridge)
        if not places:
            return None
        axis = Axis(variable, tuple(fine.cuts[place - 1] for place in places))
        self._choice_costs[axis] = len(places) * _CHOICE_COST * log(fine.bins)
        return axis


def _running_sums(last: Axis, sums: Floats) -> Floats:
    """Row k holds, for each cell of the other axes, the sum over the last one's first k bins."""
    by_bin = sums.reshape(-1, last.size).T[:-1]
    return np.vstack([np.zeros(by_bin.shape[1]), by_bin.cumsum(axis=0)])


def _best_cuts(pull: Floats, curvature: Floats, ridge: float) -> list[int]:
    """Greedy cuts, each across all the other axes, while they gain more than luck would."""

    def evidence(low: int | Codes, high: int | Codes) -> Floats:
        within = (curvature[high] - curvature[low]).clip(min=0)
        total: Floats = cell_evidence(pull[high] - pull[low], within, ridge).sum(axis=-1)
        return total

    bins = len(pull) - 1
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
