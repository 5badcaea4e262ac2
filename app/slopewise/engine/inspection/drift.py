"""How far the inputs and the score have moved since training. It needs no labels.

A move is reported when it is both large and beyond chance. Chance is judged on both samples, so
that neither a few fresh rows nor a small training table raises an alarm.
"""

import numpy as np
from scipy.special import rel_entr

from slopewise.documents import Document, Finding
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.prediction.census import Census, Counts, InputCells, NumberCells

LARGE_MOVE = 0.1
"""The share of rows that must have moved."""
FALSE_ALARM_RATE = 1e-3
"""A bound for a whole evaluation, shared among every comparison that it makes."""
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


def measure_drift(census: Census, counts: Counts) -> Drift:
    if not counts.any():
        return Drift()
    by_input, scores = census.split(counts)
    evidence = np.log(4 * len(counts) / FALSE_ALARM_RATE)
    columns, findings = [], []
    for cells, seen in zip(census.inputs, by_input, strict=True):
        columns.append(ColumnDrift(column=cells.name, psi=psi(cells.expected, seen)))
        if move := _largest_move(cells, seen, census.training_rows, evidence):
            message = (
                f"{cells.name!r} has moved since training: {move}. If these rows are like the "
                "ones you will score, retrain on them; if not, check how they were collected."
            )
            findings.append(Finding(code="drift", message=message, columns=(cells.name,)))
    return Drift(
        drift=sorted(columns, key=lambda column: -column.psi),
        score_psi=census.scores and psi(np.array(census.scores.shares), scores),
        findings=findings,
    )


def psi(expected: Floats, counts: Counts) -> float:
    """Σ (a − e) ln(a / e) over the cells' shares. An empty cell would make it infinite."""
    before, after = ((x / (x.sum() or 1)).clip(min=_LEAST_SHARE) for x in (expected, counts))
    return float((after - before) @ np.log(after / before))


def _largest_move(
    cells: InputCells, counts: Counts, training_rows: int, evidence: float
) -> str | None:
    before, after = cells.expected, counts / counts.sum()
    edges = cells.edges if isinstance(cells, NumberCells) else ()
    if edges:  # A shift shows best in the share below each edge.
        before, after = (np.r_[shares, shares.cumsum()[:-2]] for shares in (before, after))
    real = _beyond_chance(before, training_rows, after, counts.sum(), evidence)
    change = np.where(real, after - before, 0)
    # A number's ranges overlap, so the largest move stands alone. A category's moves add up.
    gained, lost = change.clip(min=0), (-change).clip(min=0)
    if (np.abs(change).max() if edges else max(gained.sum(), lost.sum())) < LARGE_MOVE:
        return None
    # Of a loss and the gain that mirrors it, the gain says more.
    most = int((gained if gained.max() > lost.max() - 1e-9 else lost).argmax())
    name = [*cells.labels(), *(f"below {edge:.6g}" for edge in edges)][most]
    return f"{after[most]:.0%} of rows are {name}, against {before[most]:.0%} in training"


def _beyond_chance(before: Floats, m: float, after: Floats, n: float, evidence: float) -> Mask:
    """The log likelihood ratio of two shares against one. It exceeds t by chance at about e⁻ᵗ."""
    before, after = before.clip(0, 1), after.clip(0, 1)
    pooled = ((m * before + n * after) / (m + n)).clip(1e-15, 1 - 1e-15)

    def surprise(share: Floats) -> Floats:
        return np.asarray(rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))

    return m * surprise(before) + n * surprise(after) > evidence
