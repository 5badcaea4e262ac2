"""Rows counted into the cells that training described: bins and levels of the inputs and the score.

Counts hold no value that a caller sent, and those of different rows merge by addition. Stored
traffic is in this order of cells, so changing it for a stored model needs a migration.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Frame, Row
from slopewise.engine.model import Input, Model, NumberHistogram, ScoreShares
from slopewise.engine.terms.expressions import Bins

Counts = NDArray[np.int64]

_MOST_LEVELS = 100
_FEWEST_ROWS_COMPARED = 1_000
# Cells outside training's range start this many of a histogram's `margin` away from it, and their
# rows are taken to lie this many away. Those in the nearest cell are as good as inside.
_OUTER_BOUNDS, _OUTER_VALUES = (1, 10, 100), (0, 5, 30, 300)
_NO_LEVEL = "\0"


class NumberCells:
    """Cells below training's range, within it and above it, and then one for missing.

    Time moves on, so every datetime is in one cell.
    """

    def __init__(self, column: Input, histogram: NumberHistogram | None = None) -> None:
        self.name, missing = column.name, column.shares[-1]
        self.is_ordered = column.type == "number"
        self._edges = column.edges if self.is_ordered else ()
        inner, shares, values = _deciles(column)
        steps, distances = list[float](), [inner[-1] - inner[0] if self.is_ordered else 0]
        if histogram and self.is_ordered:
            inner, shares, values = histogram.bounds, histogram.shares, histogram.medians
            steps = [histogram.margin * step for step in _OUTER_BOUNDS]
            distances = [histogram.margin * step for step in _OUTER_VALUES]
        lowest, highest = inner[0], inner[-1]
        self._bounds = [*(lowest - x for x in steps[::-1]), *inner, *(highest + x for x in steps)]
        self._missing, self._outer = len(self._bounds) + 1, len(distances)
        self.expected = np.array([*[0] * self._outer, *shares, *[0] * self._outer, missing], float)
        below, above = [lowest - x for x in distances[::-1]], [highest + x for x in distances]
        self._values = np.array([*below, *values, *above, np.nan])
        far = max(len(steps), 1)
        self.outside = {
            f"below {lowest:.6g}, the lowest value in training": slice(far),
            f"above {highest:.6g}, the highest value in training": slice(-1 - far, -1),
        }
        self.unknown = {"missing": slice(-1, None)}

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
        present = np.count_nonzero(values >= -inf)
        least, most = np.fmin.reduce(values), np.fmax.reduce(values)
        from_each = [
            np.count_nonzero(values >= bound)
            if least < bound <= most
            else present * (bound <= most)
            for bound in self._bounds
        ]
        return np.append(-np.diff([present, *from_each, 0]), len(values) - present)

    def examples(self, cells: Codes) -> Frame:
        """Returns a column with a value that is typical of each of these cells."""
        return Frame(len(cells), {self.name: self._values[cells]})

    def binned(self, shares: Floats) -> Floats:
        """Sums by decile, with rows outside the range in the bins at its ends, and then missing."""
        bins = np.searchsorted(self._edges, [-inf, *self._bounds], "right")
        bins = np.append(bins, len(self._edges) + 1)
        return np.asarray(shares @ (bins[:, None] == np.arange(len(self._edges) + 2)))

    def ranges(self, shares: Floats) -> Floats:
        """Returns the bins, and then all below each inner bound, where a shift shows best."""
        below = shares.cumsum(axis=-1)[..., self._outer : -2 - self._outer]
        return np.concatenate([self.binned(shares), below], axis=-1)

    def range_labels(self) -> list[str]:
        key = Bins.on_column(self.name, self._edges)
        bins = [f"in {key.label(code)}" for code in range(len(self._edges) + 1)]
        below = (f"below {bound:.6g}" for bound in self._bounds[self._outer : -self._outer])
        return [*(bins if self._edges else ["present"]), "missing", *below]


def _deciles(column: Input) -> tuple[Sequence[float], Sequence[float], Sequence[float]]:
    """Returns the bounds, shares and typical values of a datetime, or a number's deciles."""
    if column.type != "number":
        return (-inf, inf), [1 - column.shares[-1]], [float(column.typical or 0)]
    lowest = min((-inf if column.min is None else column.min, *column.codes))
    highest = max((inf if column.max is None else column.max, *column.codes))
    bounds = sorted((lowest, *column.edges, nextafter(highest, inf)))
    return bounds, column.shares[:-1], [low / 2 + high / 2 for low, high in pairwise(bounds)]


class LevelCells:
    """A cell for each of the commonest levels, then for the rarer ones, missing and unseen."""

    is_ordered = False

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
        self.outside: dict[str, slice] = {}
        self.unknown = {"missing": slice(-2, -1), "levels that training never saw": slice(-1, None)}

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

    def examples(self, cells: Codes) -> Frame:
        """Returns a column with each cell's level. A rarer one is scored much as an unseen one."""
        codes = np.where(cells == self._missing, MISSING_CODE, cells.clip(max=self._rarer))
        return Frame(len(cells), {self.name: codes}, {self.name: (*self._common, _NO_LEVEL)})

    def binned(self, shares: Floats) -> Floats:
        return shares

    ranges = binned

    def range_labels(self) -> list[str]:
        return [*map(repr, self._common), "rarer levels", *self.unknown]

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self._levels)


class ScoreCells:
    """A cell for each bin of the raw score or, of several scores, for each being the highest."""

    def __init__(self, scores: ScoreShares) -> None:
        self.expected, self.is_ordered = np.array(scores.shares), bool(scores.edges)
        self.in_validation = np.array(scores.unseen or scores.shares)

    def ranges(self, shares: Floats) -> Floats:
        if not self.is_ordered:
            return shares
        return np.concatenate([shares, shares.cumsum(axis=-1)[..., :-1]], axis=-1)


InputCells = NumberCells | LevelCells


class Histograms:
    """Every cell of one model, end to end: the inputs' in order, the score's and the lead's."""

    def __init__(self, model: Model) -> None:
        self.model, self.training_rows = model, model.fit.sample_rows
        self.scores, self.leads = model.score_shares, model.lead_shares
        self.inputs: list[InputCells] = [
            LevelCells(column, self.training_rows)
            if column.is_discrete
            else NumberCells(column, model.histograms.get(column.name))
            for column in model.used_inputs
            if column.shares
        ]
        self._starts = np.cumsum([0, *(len(cells.expected) for cells in self.inputs)]).tolist()
        self._first_lead = self._starts[-1] + (len(self.scores.shares) if self.scores else 0)
        self.size: int = self._first_lead + (len(self.leads.shares) if self.leads else 0)
        self._finders = [
            (start, cells.cell, cells.name)
            for start, cells in zip(self._starts, self.inputs, strict=False)
        ]

    def count(self, frame: Frame, scores: Floats) -> Counts:
        """`scores` are raw, rows × outputs."""
        parts = [cells.counts(frame) for cells in self.inputs]
        if self.scores:
            parts.append(count_scores(scores, self.scores.edges))
        if self.leads:
            parts.append(count_scores(leads_of(scores), self.leads.edges))
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def positions(self, row: Row, scores: Sequence[float]) -> list[int]:
        """Returns the cells that `count` would add one to for this row, found without numpy."""
        found = [start + cell(row[name]) for start, cell, name in self._finders]
        if self.scores:
            edges, is_single = self.scores.edges, len(scores) == 1
            cell = bisect_right(edges, scores[0]) if is_single else scores.index(max(scores))
            found.append(self._starts[-1] + cell)
        if self.leads:
            second, first = sorted(scores)[-2:]
            found.append(self._first_lead + bisect_right(self.leads.edges, first - second))
        return found

    def split(self, counts: Counts) -> tuple[list[Counts], Counts, Counts]:
        """Returns each input's counts, the score's and the lead's. The last axis is the cells."""
        *inputs, scores, leads = np.split(counts, [*self._starts[1:], self._first_lead], axis=-1)
        return inputs, scores, leads


def leads_of(scores: Floats) -> Floats:
    """Returns each row's highest score less its second highest: rows × 1."""
    return np.diff(np.partition(scores, -2, axis=1)[:, -2:], axis=1)


def count_scores(scores: Floats, edges: Sequence[float]) -> Counts:
    """`scores` are raw, rows × outputs."""
    if scores.shape[1] == 1:
        return np.bincount(np.searchsorted(edges, scores[:, 0], "right"), minlength=len(edges) + 1)
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1])
