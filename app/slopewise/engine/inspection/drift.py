"""Columns whose distribution has moved since training.

A move is reported when it is both large and beyond chance. Chance is judged on both samples, so
that neither a few fresh rows nor a small training table raises an alarm.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import rel_entr

from slopewise.documents import Finding
from slopewise.engine.data.table import Floats, Frame, Mask
from slopewise.engine.model import Input
from slopewise.engine.terms.expressions import Bins, Levels, Source

LARGE_MOVE = 0.1
"""The share of rows that must have moved."""
FALSE_ALARM_RATE = 1e-3
"""A bound for a whole evaluation, shared among every comparison that it makes."""


def count_cells(column: Input, frame: Frame) -> Floats:
    """Rows in each of the column's bins or levels, then missing ones, then unseen levels."""
    key = (
        Levels(name=column.name, levels=column.levels)
        if column.name in frame.levels
        else Bins(name=column.name, of=Source(name=column.name), edges=column.edges)
    )
    return np.bincount(key.codes(frame) % (key.size + 1), minlength=key.size + 1).astype(float)


def find_drift(
    columns: Sequence[Input], counts: Sequence[Floats], training_rows: int
) -> list[Finding]:
    """One finding per column that moved.

    `counts` are sums of `count_cells`, and `training_rows` is how many rows gave the shares.
    """
    comparisons = 2 * sum(len(cells) for cells in counts)
    evidence = np.log(2 * max(comparisons, 1) / FALSE_ALARM_RATE)
    findings = []
    for column, cells in zip(columns, counts, strict=True):
        if move := _largest_move(column, cells, training_rows, evidence):
            message = (
                f"{column.name!r} has moved since training: {move}. If these rows are like the "
                "ones you will score, retrain on them; if not, check how they were collected."
            )
            findings.append(Finding(code="drift", message=message, columns=(column.name,)))
    return findings


def _largest_move(column: Input, cells: Floats, training_rows: int, evidence: float) -> str | None:
    names, before, after = _comparable(column, cells / cells.sum(), training_rows)
    real = _beyond_chance(before, training_rows, after, cells.sum(), evidence)
    change = np.where(real, after - before, 0)
    # A number's ranges overlap, so the largest move stands alone. A category's moves add up.
    gained, lost = change.clip(min=0), (-change).clip(min=0)
    moved = np.abs(change).max() if column.type == "number" else max(gained.sum(), lost.sum())
    if moved < LARGE_MOVE:
        return None
    most = int(np.abs(change).argmax())
    return f"{after[most]:.0%} of rows are {names[most]}, against {before[most]:.0%} in training"


def _comparable(
    column: Input, shares: Floats, training_rows: int
) -> tuple[list[str], Floats, Floats]:
    """Sets of values, with the share of rows in each during training and now."""
    before, after = np.array(column.shares), shares[:-1]
    if column.type == "datetime":
        # Time moves on; only its absence is news.
        return ["missing"], before[-1:], after[-1:]
    if column.type == "number":
        key = Bins(name=column.name, of=Source(name=column.name), edges=column.edges)
        bins = len(column.edges) + 1
        names = [f"in {key.label(code)}" for code in range(bins)]
        names += ["missing", *(f"below {edge:.6g}" for edge in column.edges)]
        return names, np.r_[before, before.cumsum()[:-2]], np.r_[after, after.cumsum()[:-2]]
    # New levels are expected as often as training saw levels only once (Good and Turing).
    expected_new = before[:-1][before[:-1] * training_rows < 1.5].sum()
    names = [*map(repr, column.levels), "missing", "levels that training never saw"]
    return names, np.r_[before, expected_new], shares


def _beyond_chance(before: Floats, m: float, after: Floats, n: float, evidence: float) -> Mask:
    """The log likelihood ratio of two shares against one. It exceeds t by chance at about e⁻ᵗ."""
    before, after = before.clip(0, 1), after.clip(0, 1)
    pooled = ((m * before + n * after) / (m + n)).clip(1e-15, 1 - 1e-15)

    def surprise(share: Floats) -> Floats:
        return np.asarray(rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))

    return m * surprise(before) + n * surprise(after) > evidence
