"""Tells real outcomes from codes and typing errors, among a target's values that stand apart."""

from collections.abc import Sequence

import numpy as np

from slopewise.engine.data.codes import spelt_codes
from slopewise.engine.data.distribution import Distribution, cell_sums
from slopewise.engine.data.extremes import Extremes
from slopewise.engine.data.sampling import row_uniforms, sample_rows
from slopewise.engine.data.table import (
    Codes,
    Column,
    Floats,
    Frame,
    Mask,
    Table,
    concatenate,
    read_blocks,
)
from slopewise.engine.families.metrics import roc_auc

# Inputs are judged on about this many rows, a number in that many bins. A level sets rows apart
# only in a category with few of them.
_ROWS, _BINS, _FEW_LEVELS = 2_000, 10, 20
# Inputs explain which rows hold a value if they rank them this well, by this many standard errors.
_AREA, _STANDARD_ERRORS = 0.8, 3
# The tail's index comes from a sample of this many rows, by that many of its largest values.
_TAIL_SAMPLE, _TAIL_VALUES = 20_000, 20
# No tail is taken to be lighter than this, and a value less likely than that is an error.
_LIGHTEST_TAIL, _IMPOSSIBLE = 0.15, 1e-7


def target_codes(table: Table, target: Column, inputs: Sequence[Column]) -> tuple[float, ...]:
    """A code is spelt like one, and either other columns use it or nothing predicts it."""
    codes = []
    for code in spelt_codes(target):
        sharing = [c for c in table.columns if code in c.codes and c.name != target.name]
        ordinary = [c for c in inputs if c not in sharing and c.type != "datetime"]
        # One other column may just restate the target, as a list price does a price.
        if len(sharing) > 1 or not _are_explained(table, target, [code], ordinary):
            codes.append(code)
    return tuple(codes)


def are_mistakes(table: Table, found: Extremes, inputs: Sequence[Column]) -> bool:
    """Whether the target's own tail rules these values out, and no input accounts for them."""
    name = found.column.name
    values = sample_rows(table, [name], _TAIL_SAMPLE, seed=0).values[name]
    rest = values[(values >= found.low) & (values <= found.high)]
    if len(rest) < _TAIL_VALUES or max(_chance(rest, x) for x in found.values) > _IMPOSSIBLE:
        return False
    return not _are_explained(table, found.column, found.values, inputs)


def _chance(rest: Floats, value: float) -> float:
    """Returns the chance that a Pareto tail reaches that value: (largest / value)^(1/ξ).

    Sizes are measured from the median, and ξ is Hill's estimate from the largest few.
    """
    median = float(np.median(rest))
    sizes = np.sort((rest - median) * np.sign(value - median))
    top = sizes[-min(_TAIL_VALUES, len(sizes) // 4) :]
    if top[0] <= 0:
        return 1
    tail = max(float(np.log(top[1:] / top[0]).mean()), _LIGHTEST_TAIL)
    return float((top[-1] / abs(value - median)) ** (1 / tail))


def _are_explained(
    table: Table, target: Column, values: Sequence[float], inputs: Sequence[Column]
) -> bool:
    """Whether the inputs tell the rows that hold these values from the others."""
    frame = _both_kinds(table, target, values, inputs)
    holds = np.isin(frame.values[target.name], values)
    if not inputs or holds.all() or not holds.any():
        return False
    if any(_sets_apart(frame, column, holds) for column in inputs):
        return True
    # Each half of the rows is ranked by what the other half shows, column by column and by all.
    halves = np.where(holds, holds.cumsum(), (~holds).cumsum()) % 2
    odds = [_log_odds(_cells(frame, column.name), holds, halves) for column in inputs]
    area = max(roc_auc(z, holds, np.ones(frame.rows)) or 0 for z in (*odds, np.sum(odds, axis=0)))
    error = np.sqrt((1 / holds.sum() + 1 / (~holds).sum()) / 12)
    return bool(area > max(_AREA, 0.5 + _STANDARD_ERRORS * error))


def _both_kinds(
    table: Table, target: Column, values: Sequence[float], inputs: Sequence[Column]
) -> Frame:
    """Returns a sample of the rows with an outcome, and the first rows that hold the values."""
    frames, room = [], _ROWS
    for start, frame in read_blocks(table, [target.name, *(column.name for column in inputs)]):
        holds = np.isin(frame.values[target.name], values)
        drawn = row_uniforms(start, start + frame.rows, seed=0) < _ROWS / table.rows
        kept = np.where(holds, holds.cumsum() <= room, drawn & target.has_amount(frame))
        frames.append(frame.take(kept))
        room -= int(holds.sum())
    return concatenate(frames)


def _sets_apart(frame: Frame, column: Column, holds: Mask) -> bool:
    """Whether those rows alone have some levels, or lie well outside the others' range."""
    values, present = frame.values[column.name], ~frame.is_missing(column.name)
    own, others = values[holds], values[~holds & present]
    if not (present[holds].all() and len(others)):
        return False
    if column.is_discrete:
        return column.distinct <= _FEW_LEVELS and not np.isin(own, others).any()
    margin = np.ptp(others) / 2
    return bool(((own < others.min() - margin) | (own > others.max() + margin)).all())


def _cells(frame: Frame, name: str) -> Codes:
    values = frame.values[name]
    if name in frame.levels:
        return np.asarray(values + 1)
    edges = Distribution(values, None).edges(_BINS)
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values, "right"))


def _log_odds(cells: Codes, holds: Mask, halves: Codes) -> Floats:
    """Returns the log-odds of each row's cell in the other half, against all rows: naive Bayes."""
    size, share = 2 * (int(cells.max()) + 1), holds.mean()
    yes, no = cell_sums(2 * cells + halves, (holds, ~holds), size)
    odds: Floats = np.log((yes / share + 1) / (no / (1 - share) + 1))[2 * cells + 1 - halves]
    return odds
