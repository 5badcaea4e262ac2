"""How far the inputs and the score have moved since training. It needs no labels.

A move is reported when it is beyond chance, and well beyond the input's swings within training.
"""

import numpy as np

from slopewise.documents import Document, Finding
from slopewise.engine.data.table import Floats
from slopewise.engine.prediction.histograms import Counts, Histograms, InputCells
from slopewise.engine.prediction.shifts import real_changes, shift

LARGE_MOVE = 0.1
"""The share of rows that must have moved."""
_LEAST_SHARE = 1e-4


class ColumnDrift(Document):
    column: str
    psi: float
    """The population stability index. By custom, under 0.1 is stable and over 0.25 has moved."""


class Drift(Document):
    drift: tuple[ColumnDrift, ...] = ()
    """Every input against the training rows, the furthest moved first."""
    score_psi: float | None = None
    """The same for the score. Null for a model stored without the distribution of its scores."""
    findings: tuple[Finding, ...] = ()


def measure_drift(histograms: Histograms, counts: Counts) -> Drift:
    if not counts.any():
        return Drift()
    by_input, scores = histograms.split(counts)
    columns, findings = [], []
    for cells, seen in zip(histograms.inputs, by_input, strict=True):
        index = psi(cells.binned(cells.expected), cells.binned(seen / seen.sum()))
        columns.append(ColumnDrift(column=cells.name, psi=index))
        if move := _largest_move(histograms, cells, seen):
            message = (
                f"{cells.name!r} has moved since training: {move}. If these rows are like the "
                "ones you will score, retrain on them; if not, check how they were collected."
            )
            findings.append(Finding(code="drift", message=message, columns=(cells.name,)))
    return Drift(
        drift=sorted(columns, key=lambda column: -column.psi),
        score_psi=histograms.scores
        and psi(np.array(histograms.scores.shares), scores / scores.sum()),
        findings=findings,
    )


def psi(expected: Floats, actual: Floats) -> float:
    """Σ (a − e) ln(a / e) over the cells' shares. An empty cell would make it infinite."""
    before, after = ((x / (x.sum() or 1)).clip(min=_LEAST_SHARE) for x in (expected, actual))
    return float((after - before) @ np.log(after / before))


def _largest_move(histograms: Histograms, cells: InputCells, counts: Counts) -> str | None:
    before, after = cells.expected, counts / counts.sum()
    # No season explains values that are gone, or unlike any in training.
    gains = real_changes(histograms, before, after, counts.sum())
    most = max(cells.strange, key=lambda cell: gains[cell])
    if gains[most] >= LARGE_MOVE:
        name = cells.strange[most]
    else:
        moved, change = shift(histograms, cells, counts)
        if moved < LARGE_MOVE + histograms.swings.get(cells.name, 0):
            return None
        # Of a loss and the gain that mirrors it, the gain says more.
        most = int(change.argmax() if change.max() > -change.min() - 1e-9 else change.argmin())
        name, before, after = cells.range_labels()[most], cells.ranges(before), cells.ranges(after)
    return f"{after[most]:.0%} of rows are {name}, against {before[most]:.0%} in training"
