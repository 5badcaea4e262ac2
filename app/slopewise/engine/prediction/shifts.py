"""Whether rows have really moved between cells, and how far they did within training.

Chance is judged on both samples, so that neither a few fresh rows nor a small training table
raises an alarm. Counts are cells, or samples × cells.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import rel_entr

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.prediction.histograms import Counts, Histograms, InputCells, ScoreCells

FALSE_ALARM_RATE = 1e-3
"""A bound for all of a model's inputs, shared among every comparison that is made."""
_MOST_SPANS, _FEWEST_SPAN_ROWS = 50, 50


@dataclass(frozen=True)
class Chance:
    """A test of later rows' shares against training's."""

    training_rows: int
    evidence: float
    """The log likelihood ratio of two shares against one exceeds t by chance at about e⁻ᵗ."""

    @classmethod
    def of(cls, histograms: Histograms, windows: int = 1) -> Self:
        """`windows` is how many sets of rows are tried."""
        tests = 4 * max(histograms.size, 1) * windows
        return cls(histograms.training_rows, np.log(tests / FALSE_ALARM_RATE))

    def real_changes(self, before: Floats, after: Floats, rows: Counts) -> Floats:
        """`after − before`, or 0 where that is within chance."""
        before, after, m = before.clip(0, 1), after.clip(0, 1), self.training_rows
        pooled = ((m * before + rows * after) / (m + rows)).clip(1e-15, 1 - 1e-15)

        def surprise(share: Floats) -> Floats:
            return np.asarray(rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))

        is_real = m * surprise(before) + rows * surprise(after) > self.evidence
        return np.where(is_real, after - before, 0)

    def shift(self, cells: InputCells | ScoreCells, counts: Counts) -> tuple[Floats, Floats]:
        """Returns the share of rows that really moved, and the change in each of the `ranges`."""
        rows = counts.sum(axis=-1, keepdims=True)
        before, after = cells.ranges(cells.expected), cells.ranges(counts / rows)
        if isinstance(cells, ScoreCells):  # Anything between training and validation is as usual.
            usual = np.sort([before, cells.ranges(cells.in_validation)], axis=0)
            before = after.clip(*usual)
        change = self.real_changes(before, after, rows)
        if cells.is_ordered:  # A number's ranges overlap, so the largest move stands alone.
            return np.abs(change).max(axis=-1), change
        gained, lost = change.clip(min=0).sum(axis=-1), -change.clip(max=0).sum(axis=-1)
        return np.maximum(gained, lost), change


def measure_swings(histograms: Histograms, sample: Frame, order_by: str) -> dict[str, float]:
    """Returns each input's largest shift in any short span of training rows, as a season gives."""
    count = min(sample.rows // _FEWEST_SPAN_ROWS, _MOST_SPANS)
    if count < 2:
        return {}
    spans = np.empty(sample.rows, np.intp)
    order = np.argsort(sample.values[order_by], kind="stable")
    spans[order] = np.arange(sample.rows) * count // sample.rows
    swings, chance = {}, Chance.of(histograms)
    for cells in histograms.inputs:
        size = len(cells.expected)
        counts = np.bincount(spans * size + cells.cells(sample), minlength=count * size)
        if swing := float(chance.shift(cells, counts.reshape(count, size))[0].max()):
            swings[cells.name] = min(swing, 1)
    return swings
