"""Rows counted into the cells that training described: bins and levels of the inputs and the score.

Counts hold no value that a caller sent, and those of different rows merge by addition. Stored
traffic is in this order of cells, so a change to it needs a migration.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.distribution import Distribution
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.model import Input, Model, ScoreShares
from slopewise.engine.prediction.one_row import Row
from slopewise.engine.terms.expressions import Bins, Source

Counts = NDArray[np.int64]

_MOST_LEVELS = 100
_SCORE_BINS = 10
_FEWEST_ROWS_COMPARED = 1_000


class NumberCells:
    """A cell for below training's range, each bin, above the range, and missing.

    Time moves on, so every datetime is in one bin.
    """

    def __init__(self, column: Input) -> None:
        self.name, missing, is_number = column.name, column.shares[-1], column.type == "number"
        self.edges = column.edges if is_number else ()
        lowest = column.min if is_number and column.min is not None else -inf
        highest = column.max if is_number and column.max is not None else inf
        self._bounds = sorted((lowest, *self.edges, nextafter(highest, inf)))
        self._missing = len(self._bounds) + 1
        self.expected = np.r_[0, column.shares[:-1] if self.edges else 1 - missing, 0, missing]
        self.strange = {
            0: f"below {lowest:.6g}, the lowest value in training",
            -2: f"above {highest:.6g}, the highest value in training",
            -1: "missing",
        }

    def cell(self, value: Any) -> int:
        return self._missing if value is None else bisect_right(self._bounds, value)

    def cells(self, frame: Frame) -> Codes:
        values = frame.values[self.name]
        places = np.searchsorted(self._bounds, values, "right")
        return np.where(np.isnan(values), self._missing, places)

    def counts(self, frame: Frame) -> Counts:
        """A comparison with each bound is many times quicker than a search for each row."""
        values = frame.values[self.name]
        if len(values) < _FEWEST_ROWS_COMPARED:
            return np.bincount(self.cells(frame), minlength=len(self.expected))
        from_each = [np.count_nonzero(values >= bound) for bound in (-inf, *self._bounds)]
        return np.append(-np.diff([*from_each, 0]), len(values) - from_each[0])

    def binned(self, shares: Floats) -> Floats:
        """With the rows outside the range in the bins at its ends."""
        bins = np.delete(shares, [0, self._missing - 1], axis=-1)
        bins[..., 0] += shares[..., 0]
        bins[..., -2] += shares[..., -2]
        return bins

    def ranges(self, shares: Floats) -> Floats:
        """The bins, and then all that is below each edge, where a shift shows best."""
        bins = self.binned(shares)
        return np.concatenate([bins, bins.cumsum(axis=-1)[..., :-2]], axis=-1)

    def range_labels(self) -> list[str]:
        key = Bins(name=self.name, of=Source(name=self.name), edges=self.edges)
        bins = [f"in {key.label(code)}" for code in range(len(self.edges) + 1)]
        below = (f"below {edge:.6g}" for edge in self.edges)
        return [*(bins if self.edges else ["present"]), "missing", *below]


class LevelCells:
    """A cell for each of the commonest levels, then for the rarer ones, missing and unseen."""

    edges = ()

    def __init__(self, column: Input, training_rows: int) -> None:
        self.name, self._levels = column.name, column.levels
        shares = np.array(column.shares[:-1])
        common = sorted(nlargest(_MOST_LEVELS, range(len(shares)), column.shares.__getitem__))
        self._common = [column.levels[code] for code in common]
        self._cells = {level: cell for cell, level in enumerate(self._common)}
        self._rarer, self._missing, self._unseen = range(len(common), len(common) + 3)
        # New levels are expected as often as training saw levels only once (Good and Turing).
        is_single = shares * training_rows < 1.5
        unseen = shares[is_single].sum()
        # What they gain, the levels seen once lose.
        rarer = np.delete(shares * ~is_single, common).sum()
        self.expected = np.r_[shares[common], rarer, column.shares[-1], unseen]
        self.strange = {-2: "missing", -1: "levels that training never saw"}

    def cell(self, value: Any) -> int:
        if (cell := self._cells.get(value)) is not None:
            return cell
        if value is None:
            return self._missing
        return self._rarer if value in self._known else self._unseen

    def cells(self, frame: Frame) -> Codes:
        # The code for missing, -1, indexes the last entry.
        table = np.array([*map(self.cell, frame.levels[self.name]), self._missing])
        cells: Codes = table.take(frame.values[self.name])
        return cells

    def counts(self, frame: Frame) -> Counts:
        return np.bincount(self.cells(frame), minlength=len(self.expected))

    def binned(self, shares: Floats) -> Floats:
        return shares

    ranges = binned

    def range_labels(self) -> list[str]:
        return [*map(repr, self._common), "rarer levels", *self.strange.values()]

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self._levels)


InputCells = NumberCells | LevelCells


class Histograms:
    """Every cell of one model, end to end: the inputs' in order, and then the score's."""

    def __init__(self, model: Model) -> None:
        self.training_rows, self.scores = model.fit.sample_rows, model.score_shares
        self.swings = model.swings
        self.inputs: list[InputCells] = [
            NumberCells(column)
            if column.type in ("number", "datetime")
            else LevelCells(column, self.training_rows)
            for column in model.inputs
            if column.used and column.shares
        ]
        self._starts = np.cumsum([0, *(len(cells.expected) for cells in self.inputs)]).tolist()
        self.size: int = self._starts[-1] + (len(self.scores.shares) if self.scores else 0)
        self._finders = [
            (start, cells.cell, cells.name)
            for start, cells in zip(self._starts, self.inputs, strict=False)
        ]

    def count(self, frame: Frame, scores: Floats) -> Counts:
        """`scores` are raw, rows × outputs."""
        parts = [cells.counts(frame) for cells in self.inputs]
        if self.scores:
            cells = _score_cells(scores, self.scores.edges)
            parts.append(np.bincount(cells, minlength=len(self.scores.shares)))
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def positions(self, row: Row, scores: Sequence[float]) -> list[int]:
        """The cells that `count` would add one to for this row, found without numpy."""
        found = [start + cell(row[name]) for start, cell, name in self._finders]
        if self.scores:
            edges, is_single = self.scores.edges, len(scores) == 1
            cell = bisect_right(edges, scores[0]) if is_single else scores.index(max(scores))
            found.append(self._starts[-1] + cell)
        return found

    def split(self, counts: Counts) -> tuple[list[Counts], Counts]:
        """Each input's counts, and the score's."""
        *inputs, scores = np.split(counts, self._starts[1:])
        return inputs, scores


def describe_scores(scores: Floats) -> ScoreShares:
    """From the raw scores of training rows."""
    outputs = scores.shape[1]
    edges = Distribution(scores[:, 0], None).edges(_SCORE_BINS) if outputs == 1 else ()
    counts = np.bincount(_score_cells(scores, edges), minlength=max(outputs, len(edges) + 1))
    return ScoreShares(edges=edges, shares=(counts / len(scores)).tolist())


def _score_cells(scores: Floats, edges: Sequence[float]) -> Codes:
    if scores.shape[1] == 1:
        return np.searchsorted(edges, scores[:, 0], "right")
    return np.asarray(scores.argmax(axis=1))
