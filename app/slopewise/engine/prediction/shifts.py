"""Whether rows have really moved between an input's cells, and how far they did within training.

Chance is judged on both samples, so that neither a few fresh rows nor a small training table
raises an alarm. Counts are cells, or samples × cells.
"""

import numpy as np
from scipy.special import rel_entr

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.prediction.histograms import Counts, Histograms, InputCells

FALSE_ALARM_RATE = 1e-3
"""A bound for all of a model's inputs, shared among every comparison that is made."""
_MOST_SPANS, _FEWEST_SPAN_ROWS = 50, 50


def real_changes(histograms: Histograms, before: Floats, after: Floats, rows: Counts) -> Floats:
    """`after − before`, or 0 where that is within chance.

    The log likelihood ratio of two shares against one exceeds t by chance at about e⁻ᵗ.
    """
    before, after, m = before.clip(0, 1), after.clip(0, 1), histograms.training_rows
    pooled = ((m * before + rows * after) / (m + rows)).clip(1e-15, 1 - 1e-15)

    def surprise(share: Floats) -> Floats:
        return np.asarray(rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))

    evidence = np.log(4 * histograms.size / FALSE_ALARM_RATE)
    return np.where(m * surprise(before) + rows * surprise(after) > evidence, after - before, 0)


def shift(histograms: Histograms, cells: InputCells, counts: Counts) -> tuple[Floats, Floats]:
    """The share of rows that have really moved, and the change in each of the input's `ranges`."""
    rows = counts.sum(axis=-1, keepdims=True)
    change = real_changes(
        histograms, cells.ranges(cells.expected), cells.ranges(counts / rows), rows
    )
    if cells.edges:  # A number's ranges overlap, so the largest move stands alone.
        return np.abs(change).max(axis=-1), change
    return np.maximum(change.clip(min=0).sum(axis=-1), -change.clip(max=0).sum(axis=-1)), change


def measure_swings(histograms: Histograms, sample: Frame, order_by: str) -> dict[str, float]:
    """The largest shift of each input in any short span of the training rows, as a season gives."""
    count = min(sample.rows // _FEWEST_SPAN_ROWS, _MOST_SPANS)
    if count < 2:
        return {}
    spans = np.empty(sample.rows, np.intp)
    order = np.argsort(sample.values[order_by], kind="stable")
    spans[order] = np.arange(sample.rows) * count // sample.rows
    swings = {}
    for cells in histograms.inputs:
        size = len(cells.expected)
        counts = np.bincount(spans * size + cells.cells(sample), minlength=count * size)
        if swing := float(shift(histograms, cells, counts.reshape(count, size))[0].max()):
            swings[cells.name] = min(swing, 1)
    return swings
