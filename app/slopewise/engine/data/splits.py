"""Says which rows train, which tune and which are scored. `splitting.py` decides that for a job.

Each row has a *fold*. A *trial* is one train/test split, which fits some folds and tests on others.
An *outer fold* is a trial whose test rows give the reported score. As in nested cross-validation,
it makes its choices on *inner* trials among its own training rows.

Folds form a grid. *Periods* divide the rows by time, and *sides* divide them at random or by group.
An unordered table has one period, and a dated table without groups has one side. By default, that
table has these three outer folds, where x trains and T is tested:

    period  0  1  2  3  4  5  6  7  8  9  10 11
            x  x  x  T  T  T
            x  x  x  x  x  x  T  T  T
            x  x  x  x  x  x  x  x  x  T  T  T

The last of them makes its choices on these inner trials, where v is tested:

            x  x  x  x  x  x  x  v  v
            x  x  x  x  x  v  v  v
            x  x  x  v  v  v
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.copies import Copies
from slopewise.engine.data.sampling import (
    Hashes,
    row_hashes,
    row_uniforms,
    uniforms_of,
)
from slopewise.engine.data.table import Floats, Frame, Mask

Folds = NDArray[np.int8]
Method = Literal["forward", "cv", "holdout", "dataset", "none"]

# A row that always trains: the only one of its class, or one with no date and no group.
NEVER_VALIDATED = -1
# A row that is only scored, and one that a split neither fits nor scores.
HELD_OUT, UNUSED = -2, -3


@dataclass(frozen=True, eq=False)
class Trial:
    """Marks the folds to fit and to test, so `train[folds]` marks the rows to fit.

    Each mask has one more entry at its end, which NEVER_VALIDATED reaches as the index −1.
    """

    train: Mask
    test: Mask
    inner: tuple["Trial", ...] = ()


@dataclass(frozen=True)
class FoldAssigner:
    """Gives each row its fold: period × sides + side, or as listed in `assigned`."""

    seed: int
    sides: int = 1
    held_fraction: float = 0
    """The share of rows to hold out at random."""
    keys: tuple[str, ...] = ()
    """Rows that are equal in these columns share a side."""
    run: int = 1
    """Each run of this many neighbouring rows shares a side too."""
    order_by: str | None = None
    placeholders: tuple[float, ...] = ()
    """Dates, such as 9999-12-31, that leave a row undated."""
    cutoffs: tuple[float, ...] = ()
    """Where each period after the first begins. A horizon's windows add their edges to these."""
    held_from: float = np.inf
    """Rows from this moment on are held out."""
    assigned: Folds | None = None
    parts: int = 1
    """`Split.of` then divides each fold at random, row by row, into this many."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that `of` reads."""
        ordering = () if self.order_by is None else (self.order_by,)
        return (*self.keys, *ordering) if self.assigned is None else ()

    def of(self, frame: Frame, start: int) -> Folds:
        """Returns the fold of each row of a frame that begins at row `start` of the table."""
        if self.assigned is not None:
            return self.assigned[start : start + frame.rows]
        folds, held = np.zeros(frame.rows, np.int8), self.held_fraction
        if self.sides > 1 or held:
            drawn = uniforms_of(self.units(frame, start), self.seed)
            sides = (drawn - held) / (1 - held or 1) * self.sides
            folds = np.where(drawn < held, HELD_OUT, sides).astype(np.int8)
        if self.order_by is not None:
            moments = self.moments(frame)
            undated = np.isnan(moments)
            # No trial tests the first period, so there an undated row only keeps its group's side.
            periods = np.where(undated, 0, np.searchsorted(self.cutoffs, moments, "right"))
            folds += (periods * self.sides).astype(np.int8)
            folds[moments >= self.held_from] = HELD_OUT
            folds[undated & (not self.keys)] = NEVER_VALIDATED
        return folds

    def moments(self, frame: Frame) -> Floats:
        """Returns each row's place in the order, or NaN if it has none."""
        moments = frame.values[str(self.order_by)]
        return np.where(np.isin(moments, self.placeholders), np.nan, moments)

    def units(self, frame: Frame, start: int) -> Hashes:
        """Returns a hash that is equal for rows that must stay together. Keyless rows are apart."""
        runs = np.arange(start, start + frame.rows, dtype=np.uint64) // np.uint64(self.run)
        if not self.keys:
            return runs
        keyless = frame.is_missing(self.keys[0]) & (len(self.keys) == 1)
        return np.where(keyless, runs, row_hashes(frame, self.keys))


@dataclass(frozen=True)
class Split:
    """Each row's fold, and the trials that score and tune on those folds."""

    method: Method
    assigner: FoldAssigner
    folds: int = 1
    outer_folds: tuple[Trial, ...] = ()
    """Their test rows give the reported score, unless rows are held out for it."""
    tuning: tuple[Trial, ...] = ()
    """The inner trials, which make the choices for a fit on every training row."""
    holds_out: bool = False
    is_large: bool = False
    horizon: float = 0
    """How far past its training rows a trial is tested, in the units of `order_by`."""
    copies: Copies | None = None
    outer_fold: Trial | None = None
    """If this is an outer fold's own split, that fold. Only its training rows may be read."""
    spare_folds: tuple[Trial, ...] = ()
    """Outer folds that give no reported score, on which a search compares its sizes."""

    @property
    def seed(self) -> int:
        return self.assigner.seed

    @property
    def is_forward(self) -> bool:
        """Whether choices are judged on later rows."""
        return bool(self.assigner.cutoffs)

    def of(self, frame: Frame, start: int) -> Folds:
        """Returns each row's fold, or HELD_OUT or UNUSED if this split does not train on it."""
        folds, trial, parts = self.assigner.of(frame, start), self.outer_fold, self.assigner.parts
        if parts > 1:
            part = row_uniforms(start, start + frame.rows, self.seed, purpose=2) * parts
            folds = np.where(folds < 0, folds, folds * parts + part).astype(np.int8)
        if trial is None:
            return folds
        others = np.where(trial.test[folds], np.int8(HELD_OUT), np.int8(UNUSED))
        narrowed = np.where(trial.train[folds], folds, others)
        return np.where(folds < NEVER_VALIDATED, np.int8(UNUSED), narrowed)

    def for_outer_fold(self, trial: Trial) -> "Split":
        """Returns the split that trains on a trial's training rows and holds out its test rows."""
        return replace(self, outer_folds=(), tuning=trial.inner, holds_out=True, outer_fold=trial)

    def shuffled_within(self, parts: int) -> "Split":
        """Returns a split that scores the same rows, but whose search ignores groups of rows."""

        def divided(trial: Trial) -> Trial:
            train, test = (
                np.append(x[:-1].repeat(parts), x[-1]) for x in (trial.train, trial.test)
            )
            return Trial(train, test, tuple(map(divided, trial.inner)))

        outer, tuning = (tuple(map(divided, trials)) for trials in (self.outer_folds, self.tuning))
        assigner = replace(self.assigner, parts=parts)
        return replace(
            self, assigner=assigner, folds=self.folds * parts, outer_folds=outer, tuning=tuning
        )

    def search_masks(self, folds: Folds) -> list[tuple[Mask, Mask]]:
        """Returns the search's trials as training and test masks, for rows with these folds."""
        if self.is_forward:
            pairs = [(trial.train[folds], trial.test[folds]) for trial in self.tuning]
        else:
            pairs = [(folds != fold, folds == fold) for fold in range(self.folds)]
        return [(train, test) for train, test in pairs if train.any() and test.any()]


def all_held_out(seed: int) -> Split:
    """Returns the split of a validation dataset, all of whose rows are held out."""
    return Split("dataset", FoldAssigner(seed, held_fraction=1), holds_out=True)
