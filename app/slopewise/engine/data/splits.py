"""The roles of a table's columns, and which of its rows train, tune and score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.table import BLOCK_ROWS, Column, Floats, Frame, Mask, Table, concatenate
from slopewise.engine.data.target import Target
from slopewise.engine.spec import Spec
from slopewise.errors import InvalidInputError

Folds = NDArray[np.int8]

# The only row of a class is never validated: no fit could have learned it.
NEVER_VALIDATED = -1
HELD_OUT = -2

# Above this many rows, one split measures as well as five, and a hash of the row number is even
# enough without stratifying.
_LARGE_TABLE_ROWS = 250_000
# Above this many rows, a fit's own residuals are as wide as those of unseen rows.
_ROWS_TO_TRUST_RESIDUALS = 100_000
_UNTOUCHED_FRACTION = 0.2
_FOLDS = 5
_GOLDEN = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Roles:
    """What each column is read for."""

    features: tuple[Column, ...]
    """The columns that are terms of their own."""
    inputs: tuple[Column, ...]
    """Those, and the ones that only steps read."""
    target: Target | None
    weight: str | None = None
    order_by: str | None = None

    @property
    def helpers(self) -> tuple[str, ...]:
        """The columns that every pass reads, whatever terms it needs."""
        names = (self.target.column.name if self.target else None, self.weight, self.order_by)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that training reads."""
        return tuple(dict.fromkeys([*(column.name for column in self.inputs), *self.helpers]))

    def usable(self, frame: Frame) -> Mask:
        """The rows that have a target value and some weight."""
        keep = np.ones(frame.rows, np.bool_)
        if self.target is not None:
            keep = ~frame.is_missing(self.target.column.name)
        return keep if self.weight is None else keep & (frame.values[self.weight] > 0)


@dataclass(frozen=True)
class Trial:
    """The folds to fit, and others to judge that fit by. The last flag is for NEVER_VALIDATED."""

    train: Mask
    test: Mask


@dataclass(frozen=True)
class Split:
    """The rule for a large table, or each row's fold for a smaller one."""

    folds: int
    seed: int
    held_fraction: float = 0
    order_by: str | None = None
    cutoff: float = 0
    assigned: Folds | None = None
    is_large: bool = False

    def of(self, frame: Frame, start: int) -> Folds:
        """The fold of each row of a frame that begins at row `start`."""
        if self.assigned is not None:
            return self.assigned[start : start + frame.rows]
        if self.order_by is not None:
            return (frame.values[self.order_by] >= self.cutoff) * np.int8(HELD_OUT)
        if self.folds == 1 and not self.held_fraction:
            return np.zeros(frame.rows, np.int8)
        drawn = row_uniforms(start, start + frame.rows, self.seed)
        return np.where(drawn < self.held_fraction, HELD_OUT, drawn * self.folds).astype(np.int8)

    def scoring(self) -> list[Trial]:
        """The trials whose test rows give the reported score."""
        folds = range(0 if self.folds < 2 else 1 if self.is_large else self.folds)
        return [self._trial(fold) for fold in folds]

    def tuning(self) -> list[Trial]:
        """The trials that choose the strength. On a large table, the scored fold is in none."""
        return [self._trial(1, unused=0)] if self.is_large else self.scoring()

    def searching(self, rows: int) -> list[Mask]:
        """The test rows of each trial that judges what the search found, in a shuffled sample."""
        return [np.arange(rows) % _FOLDS == fold for fold in range(_FOLDS)]

    def _trial(self, fold: int, unused: int | None = None) -> Trial:
        folds = np.arange(self.folds + 1)
        return Trial(train=(folds != fold) & (folds != unused), test=folds == fold)


def split_rows(spec: Spec, table: Table, roles: Roles, *, validated: bool = False) -> Split:
    """Hold rows out if the spec asks for it, and otherwise deal them into the folds it needs.

    `validated` says that this spec has already been scored on unseen rows.
    """
    validation, held, is_large = spec.validation, 0.0, table.rows > _LARGE_TABLE_ROWS
    if validation.method == "holdout":
        held = validation.fraction
    elif validation.method == "cv" and spec.features.search:
        held = _UNTOUCHED_FRACTION
    folds = _FOLDS if is_large else validation.folds
    folds = folds if _needs_folds(spec, roles, table.rows, validated) else 1
    if roles.target is None or (folds == 1 and not held):
        return Split(1, spec.seed, is_large=is_large)
    if not is_large:
        return _assign(table, roles, roles.target, folds, held, spec.seed)
    if roles.order_by is None:
        return Split(1 if held else folds, spec.seed, held, is_large=True)
    cutoff = np.nanquantile(_thinned(table, roles.order_by, spec.seed), 1 - held)
    return Split(1, spec.seed, held, roles.order_by, float(cutoff), is_large=True)


def _needs_folds(spec: Spec, roles: Roles, rows: int, validated: bool) -> bool:
    if spec.features.search or spec.validation.method in ("holdout", "dataset"):
        return False
    is_regression = roles.target is not None and not roles.target.classes
    for_intervals = is_regression and rows <= _ROWS_TO_TRUST_RESIDUALS and not validated
    return for_intervals or spec.validation.method == "cv" or spec.penalty.strength == "auto"


def _assign(
    table: Table, roles: Roles, target: Target, folds: int, held: float, seed: int
) -> Split:
    order_by, frame = roles.order_by, table.read(roles.helpers, 0, table.rows)
    rows = np.flatnonzero(roles.usable(frame))
    assigned = np.full(table.rows, NEVER_VALIDATED, np.int8)
    if order_by is not None:
        # A row with no value there cannot be called late, so it trains.
        moments = np.nan_to_num(frame.values[order_by][rows], nan=-np.inf)
        assigned[rows[np.argsort(moments, kind="stable")][-_count(held, len(rows)) :]] = HELD_OUT
        return Split(1, seed, held, assigned=assigned)
    classes = target.read(frame.take(rows)) if target.classes else np.zeros(len(rows), np.intp)
    sizes = np.bincount(classes)
    # Shuffled within each class, so that dealing in turn gives every fold its share of each.
    order = np.argsort(classes + row_uniforms(0, table.rows, seed)[rows])
    dealt = rows[order[sizes[classes[order]] > 1]]
    if held:
        count = _count(held, len(dealt))
        assigned[dealt[((np.arange(count) + 0.5) * len(dealt) / count).astype(int)]] = HELD_OUT
        return Split(1, seed, held, assigned=assigned)
    folds = min(folds, int(sizes.max(initial=1)))
    assigned[dealt] = np.arange(len(dealt)) % folds
    return Split(folds, seed, assigned=assigned)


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
        keep = row_uniforms(start, stop, seed) < _LARGE_TABLE_ROWS / table.rows
        frames.append(table.read([name], start, stop).take(keep))
    return concatenate(frames).values[name]


def row_uniforms(start: int, stop: int, seed: int, purpose: int = 0) -> Floats:
    """A number in [0, 1) for each row from `start` up to `stop`, by the SplitMix64 hash.

    It depends only on the seed and the row number, so every executor agrees.
    """
    offset = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    bits = np.arange(start, stop, dtype=np.uint64) * np.uint64(_GOLDEN) + offset
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    uniform: Floats = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53
    return uniform
