"""The training rows, encoded by a layout, with the sums that everything after needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from slopewise.engine.data.blocks import Blocks, LocalExecutor, U, add
from slopewise.engine.data.rows import Batch, Passes, Rows, join
from slopewise.engine.data.splits import Folds, Trial
from slopewise.engine.data.table import Codes, Floats, Mask, joined
from slopewise.engine.data.target import Targets
from slopewise.engine.families.constant import constant_prediction, intercept_only
from slopewise.engine.families.family import Family
from slopewise.engine.objective.matrix import Matrix, encode, stacked
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.layout import Layout
from slopewise.errors import InvalidInputError

# A seeded sample stays at hand for whatever need not see every row.
_SAMPLE_ROWS = 20_000
_SAMPLE_SIZE = 4_000_000
_SMALL_SAMPLE_SIZE = 300_000
_TEXT_ROWS = 1_000


@dataclass(frozen=True)
class Block:
    matrix: Matrix
    targets: Targets
    row_weights: Floats | None
    folds: Folds
    exposures: Floats | None = None
    sample: Batch | None = None

    @property
    def row_weights_or_ones(self) -> Floats:
        return np.ones(self.matrix.rows) if self.row_weights is None else self.row_weights

    def by_fold_and_class(self, folds: int, classes: int, values: Floats) -> Floats:
        """Sums a value by fold and class. Rows that are never validated count as the last fold."""
        slots = self.folds.astype(np.intp) % folds * classes + (self.targets if classes > 1 else 0)
        return (
            np.bincount(slots, values, folds * classes).astype(np.float64).reshape(folds, classes)
        )

    def take(self, rows: Codes) -> "Block":
        row_weights = None if self.row_weights is None else self.row_weights[rows]
        exposures = None if self.exposures is None else self.exposures[rows]
        return Block(
            self.matrix.take(rows), self.targets[rows], row_weights, self.folds[rows], exposures
        )

    def by_fold(self) -> Iterator[tuple[int, "Block"]]:
        """Yields each fold that it has, with that fold's rows."""
        present = np.unique(self.folds).tolist()
        for fold in present:
            yield fold, self if len(present) == 1 else self.take(np.flatnonzero(self.folds == fold))

    def within(self, folds: Mask) -> "Block":
        return self.take(np.flatnonzero(folds[self.folds]))


@dataclass(frozen=True)
class Moments:
    """Of each term over the rows, by their weights."""

    mean: Floats
    square: Floats
    shares: Floats
    """The share of rows in a keyed term's cell; 1 for any other term."""

    @cached_property
    def variance(self) -> Floats:
        return (self.square - self.mean**2).clip(min=0)


@dataclass(frozen=True)
class Design:
    layout: Layout
    blocks: Blocks[Block]
    moments: Moments
    counts: Codes
    """Rows by fold and class. The last fold is the rows never validated."""
    totals: Floats
    """Their weight, likewise. Regression and clustering have one class."""
    target_mean: float
    target_variance: float
    exposure_mean: float
    cell_outcomes: Floats
    """3 × keyed terms: the `row_outcomes` of each cell's rows, added up."""
    sample: Batch
    passes: Passes

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def folds(self) -> int:
        return len(self.counts) - 1

    @cached_property
    def row_entries(self) -> float:
        """The mean number of entries in a row of X."""
        return float(self.moments.shares.sum())

    @cached_property
    def sample_block(self) -> Block:
        # Where the sample is every row, joining the blocks is quicker than encoding it again.
        is_whole = self.sample.rows == self.rows
        return self.whole_block() if is_whole else _block(self.layout, 0, self.sample)

    def whole_block(self) -> Block:
        """Gathers every row into one block, for a table that is known to be small."""
        blocks = self.blocks.reduce(_listed)
        return Block(
            stacked([block.matrix for block in blocks]),
            np.concatenate([block.targets for block in blocks]),
            joined([block.row_weights for block in blocks]),
            np.concatenate([block.folds for block in blocks]),
            joined([block.exposures for block in blocks]),
        )

    @cached_property
    def small_sample(self) -> Batch:
        """A part of the sample small enough to sort every column of."""
        return self.sample.thinned(
            max(_SMALL_SAMPLE_SIZE // (len(self.sample.frame.values) or 1), 2_000)
        )

    def outcomes_by_cell(self, group: TrainingGroup) -> Floats:
        """Returns one keyed group's part of `cell_outcomes`: 3 × cells."""
        first = group.start - self.layout.first_keyed
        return self.cell_outcomes[:, first : first + len(group.cells)]

    def scoring_sample(self, rows: int) -> Batch:
        """Returns at most that many rows for a model to score, and fewer if they have text."""
        return self.small_sample.thinned(min(rows, _TEXT_ROWS) if self.layout.is_factored else rows)

    @cached_property
    def numeric_gram(self) -> Floats:
        """Sums of products of the constant and the numeric terms, over the sample."""
        numeric = self.sample_block.matrix.numeric
        sums = numeric.sum(axis=1, keepdims=True)
        return np.block([[np.array([[self.sample.rows]]), sums.T], [sums, numeric @ numeric.T]])

    @property
    def class_totals(self) -> Floats:
        totals: Floats = self.totals.sum(axis=0)
        return totals

    def baseline(self, family: Family, totals: Floats | None = None) -> Floats:
        """Returns the constant prediction, for these weights by class or else the rows' own."""
        totals = self.class_totals if totals is None else totals
        return constant_prediction(
            family, totals, self.target_mean, self.exposure_mean, self.sample
        )

    def constant_fit(self, family: Family, totals: Floats | None = None) -> Floats:
        """Returns the weights that predict `baseline`, or zeros if there is no intercept."""
        if not self.layout.intercept:
            return np.zeros((family.outputs, self.layout.width))
        return intercept_only(family, self.baseline(family, totals), self.layout.width)

    def reduce(self, function: Callable[[Block], U], merge: Callable[[U, U], U] = add) -> U:
        self.passes.count += 1
        return self.blocks.reduce(function, merge)

    def with_fallbacks(self, coef: Floats) -> Floats:
        """Returns the weights, with each group's average in its position for unseen cells."""
        coef, whole = coef.copy(), coef + self.layout.fixed
        for cells in (group.positions for group in self.layout.keyed):
            coef[:, cells.stop] = whole[:, cells] @ self.moments.shares[cells]
        return coef

    def of_sample(self, folds: Mask | None) -> "Design":
        """Returns the sample's rows in those folds, in memory. The moments stay the table's."""
        block, (count, classes) = self.sample_block, self.totals.shape
        rows = np.arange(block.matrix.rows) if folds is None else np.flatnonzero(folds[block.folds])
        halves = [block.take(half) for half in np.array_split(rows, 2)]
        totals = sum(
            half.by_fold_and_class(count, classes, half.row_weights_or_ones) for half in halves
        )
        counts = sum(
            half.by_fold_and_class(count, classes, np.ones(half.matrix.rows)) for half in halves
        )
        return replace(
            self,
            blocks=LocalExecutor().blocks(halves),
            totals=np.asarray(totals),
            counts=np.asarray(counts, np.int64),
            sample=self.sample.take(rows),
            passes=Passes(),
        )

    def usable(self, trials: Sequence[Trial]) -> list[Trial]:
        """Returns the trials that have both training rows and test rows."""
        return [t for t in trials if self.counts[t.train].any() and self.counts[t.test].any()]


def build_design(rows: Rows, layout: Layout) -> Design:
    sample_rows = min(_SAMPLE_ROWS, max(_SAMPLE_SIZE // rows.row_size, 500))
    names = [column.name for column in rows.roles.inputs]
    share = sample_rows / rows.table.rows
    blocks = rows.batches(names).map(partial(_block, layout, share)).keep()
    target = rows.roles.target
    classes = len(target.classes) if target else 0
    center = target.column.mean or 0 if target and not classes else 0
    rows.passes.count += 1
    summarise = partial(_sums, rows.split.folds + 1, classes, center)
    sums, squares, cells, counts, totals, offsets, outcomes, samples = blocks.reduce(summarise)
    weight = totals.sum()
    if not weight:
        raise InvalidInputError(
            "too_few_rows",
            f"No {'validation' if rows.held_out else 'training'} row has both a target value and "
            "a weight above zero.",
        )
    offset, offset_square, exposure = offsets / weight
    return Design(
        layout=layout,
        blocks=blocks,
        moments=Moments(sums / weight, squares / weight, cells / weight),
        counts=counts,
        totals=totals,
        target_mean=center + offset,
        target_variance=max(offset_square - offset**2, 0),
        exposure_mean=1 if layout.offset is None else exposure,
        cell_outcomes=outcomes,
        sample=join(samples),
        passes=rows.passes,
    )


def row_outcomes(rows: Batch | Block, exposures: Floats | None) -> Floats:
    """Returns 3 × rows: 1, the weighted target wy, and the weighted exposure we behind it."""
    row_weights = rows.row_weights_or_ones
    at_risk = row_weights if exposures is None else row_weights * exposures
    return np.array([np.ones(len(row_weights)), row_weights * rows.targets, at_risk])


def _block(layout: Layout, sample_share: float, batch: Batch) -> Block:
    # Copied, since a view would keep the whole of the table's block alive.
    row_weights = None if batch.row_weights is None else batch.row_weights.copy()
    matrix = encode(layout, batch.frame)
    exposures = None if matrix.offsets is None else np.exp(matrix.offsets)
    if layout.fixed.any():
        matrix = replace(matrix, offsets=matrix.scores(layout.fixed[None])[0])
    block = Block(matrix, batch.targets.copy(), row_weights, batch.folds, exposures)
    return replace(block, sample=batch.sample(sample_share))


def _listed(block: Block) -> list[Block]:
    return [replace(block, sample=None)]


def _sums(
    folds: int, classes: int, center: float, block: Block
) -> tuple[Floats, Floats, Floats, Codes, Floats, Floats, Floats, list[Batch]]:
    """Returns one block's part of every sum in a `Design`, in the order that they are unpacked."""
    matrix, row_weights = block.matrix.plain, block.row_weights_or_ones
    [sums], [squares] = matrix.sums_and_squares(row_weights[None])
    cells = np.full(matrix.width, sums[0])
    keyed = slice(matrix.first_keyed, None)
    cells[keyed] = matrix.counts(row_weights[None])[0] if matrix.has_slopes else sums[keyed]
    totals = block.by_fold_and_class(folds, classes or 1, row_weights)
    counts = (
        totals
        if block.row_weights is None
        else block.by_fold_and_class(folds, classes or 1, np.ones(matrix.rows))
    )
    offsets = block.targets - center
    assert block.sample is not None
    outcomes = np.zeros((3, 0))
    if matrix.width > matrix.first_keyed:
        outcomes = matrix.counts(row_outcomes(block, block.exposures))
    exposure = 0 if (exposures := block.exposures) is None else exposures @ row_weights
    target_sums = np.array([offsets @ row_weights, offsets**2 @ row_weights, exposure])
    return (
        sums,
        squares,
        cells,
        counts.astype(np.int64),
        totals,
        target_sums,
        outcomes,
        [block.sample],
    )
