"""Which rows train, which are held out and which fold each is in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.sampling import chances
from slopewise.engine.spec import Spec
from slopewise.engine.table import BLOCK_ROWS, Floats, Frame, Mask, Table, concatenate
from slopewise.engine.target import Target
from slopewise.errors import InvalidInputError

Folds = NDArray[np.int8]

# The only row of a class is never validated: no fit could have learned it.
NEVER_VALIDATED = -1
HELD_OUT = -2
# Above this many rows, one split measures as well as five, and a hash of the row number is even
# enough without stratifying.
LARGE_TABLE_ROWS = 250_000
UNTOUCHED_FRACTION = 0.2


@dataclass(frozen=True)
class Split:
    """The rule for a large table, or each row's fold for a smaller one."""

    folds: int
    seed: int
    held_fraction: float = 0
    order_by: str | None = None
    cutoff: float = 0
    assigned: Folds | None = None

    def of(self, frame: Frame, start: int) -> Folds:
        """The fold of each row of a frame that begins at row `start`."""
        if self.assigned is not None:
            return self.assigned[start : start + frame.rows]
        if self.order_by is not None:
            return (frame.values[self.order_by] >= self.cutoff) * np.int8(HELD_OUT)
        if self.folds == 1 and not self.held_fraction:
            return np.zeros(frame.rows, np.int8)
        drawn = chances(start, start + frame.rows, self.seed)
        return np.where(drawn < self.held_fraction, HELD_OUT, drawn * self.folds).astype(np.int8)


def usable(frame: Frame, spec: Spec) -> Mask:
    """The rows that have a target value and some weight."""
    keep = np.ones(frame.rows, np.bool_) if spec.target is None else ~frame.is_missing(spec.target)
    return keep if spec.weight_column is None else keep & (frame.values[spec.weight_column] > 0)


def split_rows(spec: Spec, table: Table, target: Target | None, folds: int) -> Split:
    """Hold rows out if the spec asks for it, and otherwise deal them into `folds` folds."""
    validation, held = spec.validation, 0.0
    if validation.method == "holdout":
        held = validation.fraction
    elif validation.method == "cv" and spec.features.search:
        held = UNTOUCHED_FRACTION
    if target is None or (folds == 1 and not held):
        return Split(1, spec.seed)
    if table.rows <= LARGE_TABLE_ROWS:
        return _assign(spec, table, target, folds, held)
    if validation.order_by is None:
        return Split(1 if held else folds, spec.seed, held)
    cutoff = np.nanquantile(_thinned(table, validation.order_by, spec.seed), 1 - held)
    return Split(1, spec.seed, held, validation.order_by, float(cutoff))


def _assign(spec: Spec, table: Table, target: Target, folds: int, held: float) -> Split:
    order_by = spec.validation.order_by
    names = {name for name in (spec.target, spec.weight_column, order_by) if name is not None}
    frame = table.read(sorted(names), 0, table.rows)
    rows = np.flatnonzero(usable(frame, spec))
    assigned = np.full(table.rows, NEVER_VALIDATED, np.int8)
    if order_by is not None:
        # A row with no value there cannot be called late, so it trains.
        moments = np.nan_to_num(frame.values[order_by][rows], nan=-np.inf)
        assigned[rows[np.argsort(moments, kind="stable")][-_count(held, len(rows)) :]] = HELD_OUT
        return Split(1, spec.seed, held, assigned=assigned)
    classes = target.read(frame.take(rows)) if target.classes else np.zeros(len(rows), np.intp)
    sizes = np.bincount(classes)
    # Shuffled within each class, so that dealing in turn gives every fold its share of each.
    order = np.argsort(classes + chances(0, table.rows, spec.seed)[rows])
    dealt = rows[order[sizes[classes[order]] > 1]]
    if held:
        count = _count(held, len(dealt))
        assigned[dealt[((np.arange(count) + 0.5) * len(dealt) / count).astype(int)]] = HELD_OUT
        return Split(1, spec.seed, held, assigned=assigned)
    folds = min(folds, int(sizes.max(initial=1)))
    assigned[dealt] = np.arange(len(dealt)) % folds
    return Split(folds, spec.seed, assigned=assigned)


def _count(fraction: float, rows: int) -> int:
    if rows < 3:
        raise InvalidInputError(
            "too_few_rows",
            'The table has too few rows to hold any out. Set `validation.method` to "none".',
        )
    return min(max(round(fraction * rows), 1), rows - 2)


def _thinned(table: Table, name: str, seed: int) -> Floats:
    frames = []
    for start in range(0, table.rows, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, table.rows)
        keep = chances(start, stop, seed) < LARGE_TABLE_ROWS / table.rows
        frames.append(table.read([name], start, stop).take(keep))
    return concatenate(frames).values[name]
