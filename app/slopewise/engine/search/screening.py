"""A quick look at every way to extend a table by one more variable."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array

from slopewise.engine.search.evidence import Residuals, rough_evidence
from slopewise.engine.search.grids import cell_sums, occupied
from slopewise.engine.search.shapes import Axis, Shape, Variable
from slopewise.engine.table import Codes, Floats

_ROWS = 40_000
_RESOLUTIONS = (2, 4, 8, 32)
# A category with more levels than this is only ever extended, never added.
_PARTNER_LEVELS = 64

Lead = tuple[float, Shape]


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

    def extensions(self, parent: Shape, residuals: Residuals) -> list[Lead]:
        """The parent with each other axis at its best resolution, and with each slope."""
        seen, cells = occupied(parent, self.rows)
        # With wider indices, each sparse matrix would be scanned and copied to narrow them.
        cells, by_row = cells.astype(np.int32), _by_row(parent, residuals)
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
        pull, curvature = sums.reshape(2, len(merged), -1)
        scores = rough_evidence(pull, curvature, self._starts)
        taken = {axis.variable for axis in parent.axes}
        for index in np.argsort(-scores, kind="stable"):
            if (axis := self._axes[index]).variable not in taken:
                taken.add(axis.variable)
                yield float(scores[index]), parent.along(axis)

    def _sloped(self, parent: Shape, cells: Codes, size: int, by_row: Floats) -> Iterator[Lead]:
        pull, curvature = (
            np.vstack([_membership(cells, size, row) @ values for row in rows]).T
            for rows, values in zip(np.split(by_row, 2), (self._values, self._squares), strict=True)
        )
        scores = rough_evidence(pull, curvature, np.arange(len(self._slopes)))
        for variable, score in zip(self._slopes, scores.tolist(), strict=True):
            if len((shape := Shape(parent.axes, variable)).variables) > 1:
                yield score, shape


def rough_score(shape: Shape, residuals: Residuals) -> float:
    """On the same scale as the scores of a screen."""
    by_row = _by_row(shape, residuals)
    seen, cells = occupied(shape, by_row.shape[1])
    pull, curvature = cell_sums(cells, len(seen), by_row).reshape(2, 1, -1)
    return float(rough_evidence(pull, curvature, np.zeros(1, np.intp))[0])


def _by_row(shape: Shape, residuals: Residuals) -> Floats:
    """Each output's pull, and then each one's curvature."""
    pull, curvature = residuals.pull[:, :_ROWS], residuals.curvature[:, :_ROWS]
    if (values := shape.values(pull.shape[1])) is None:
        return np.vstack([pull, curvature])
    return np.vstack([pull * values, curvature * np.square(values)])


def _membership(cells: Codes, size: int, values: Floats) -> csc_array:
    """Cells × rows, with each row's value in its cell."""
    starts = np.arange(len(cells) + 1, dtype=np.int32)
    return csc_array((values, cells, starts), shape=(size, len(cells)))


def _merges(fine: Axis, coarse: Sequence[Axis]) -> csr_array:
    """Turns sums in fine bins into sums in the bins of each coarse axis, one after another."""
    firsts = [0, *fine.cuts, fine.variable.levels]
    return csr_array(np.vstack([np.eye(axis.size)[:, axis.lookup[firsts]] for axis in coarse]))
