"""A table's usable rows as blocks, each with its targets, weights and folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import ceil

import numpy as np

from slopewise.engine.data.blocks import Blocks, Executor, U, add
from slopewise.engine.data.roles import Roles
from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.splits import HELD_OUT, NEVER_VALIDATED, Folds, Split
from slopewise.engine.data.table import (
    BLOCK_ROWS,
    Codes,
    Floats,
    Frame,
    Mask,
    Table,
    concatenate,
    joined,
)
from slopewise.engine.data.target import Targets

# A block holds at most this many numbers, and is worth a second thread from that many.
_BLOCK_SIZE = 8_000_000
_TWO_THREAD_SIZE = 400_000
# Each block of text spells the common words again, and returns a long gradient.
_TWO_THREAD_TEXT_SIZE = 1_000_000


@dataclass(frozen=True)
class Batch:
    frame: Frame
    targets: Targets
    """Zeros for clustering."""
    row_weights: Floats | None
    folds: Folds
    uniforms: Floats
    """A seeded number in [0, 1) per row. A sample is the rows below some share."""

    @property
    def rows(self) -> int:
        return self.frame.rows

    @property
    def row_weights_or_ones(self) -> Floats:
        return np.ones(self.rows) if self.row_weights is None else self.row_weights

    def take(self, rows: Mask | Codes | slice) -> "Batch":
        row_weights = None if self.row_weights is None else self.row_weights[rows]
        return Batch(
            self.frame.take(rows),
            self.targets[rows],
            row_weights,
            self.folds[rows],
            self.uniforms[rows],
        )

    def sample(self, share: float) -> "Batch":
        return self if share >= 1 else self.take(np.flatnonzero(self.uniforms < share))

    def thinning(self, rows: int) -> Mask:
        """Marks a seeded choice of at most that many rows."""
        limit = np.partition(self.uniforms, rows)[rows] if self.rows > rows else 1
        return self.uniforms < limit

    def thinned(self, rows: int) -> "Batch":
        return self if self.rows <= rows else self.take(np.flatnonzero(self.thinning(rows)))


def join(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return Batch(
        concatenate([batch.frame for batch in batches]),
        np.concatenate([batch.targets for batch in batches]),
        joined([batch.row_weights for batch in batches]),
        np.concatenate([batch.folds for batch in batches]),
        np.concatenate([batch.uniforms for batch in batches]),
    )


@dataclass
class Passes:
    """Counts a job's passes over its rows."""

    count: int = 0


@dataclass(frozen=True)
class Rows:
    """The training rows of a table or, with `held_out`, the others."""

    table: Table
    roles: Roles
    split: Split
    row_size: int
    """How many numbers one row of the design matrix takes."""
    executor: Executor
    held_out: bool = False
    passes: Passes = field(default_factory=Passes)

    @property
    def is_whole_table(self) -> bool:
        """Whether these are all the rows, at equal weight, so that the profile describes them."""
        roles = self.roles
        gaps = (roles.target and roles.target.column.missing) or any(
            column.name == roles.exposure and (column.missing or not column.min)
            for column in self.table.columns
        )
        return not (gaps or self.split.holds_out or roles.weight is not None)

    def batches(self, names: Sequence[str]) -> Blocks[Batch]:
        """Returns blocks whose frames have at least the named columns."""
        read = tuple(dict.fromkeys([*names, *self.roles.helpers, *self.split.assigner.columns]))
        reader = partial(_read, self.table, read, self.roles, self.split, self.held_out)
        least = _TWO_THREAD_TEXT_SIZE if self.roles.texts else _TWO_THREAD_SIZE
        return self.executor.blocks(_spans(self.table.rows, self.row_size, least)).map(reader)

    def reduce(
        self, names: Sequence[str], function: Callable[[Batch], U], merge: Callable[[U, U], U] = add
    ) -> U:
        self.passes.count += 1
        return self.batches(names).reduce(function, merge)

    def sample(self, names: Sequence[str], rows: int) -> Batch:
        """Returns these rows' part of a seeded sample of about that many of the table's rows.

        So each fold's sample is a part of the model's. The rows are in table order.
        """
        return join(self.reduce(names, partial(_sampled, rows / self.table.rows)))

    def others(self) -> "Rows":
        return replace(self, held_out=True)


def _spans(rows: int, row_size: int, two_thread_size: int) -> list[tuple[int, int]]:
    """Returns row ranges that depend on the table alone, so that sums repeat on any machine."""
    pieces = ceil(min(rows, BLOCK_ROWS) * row_size / _BLOCK_SIZE)
    if rows < 2 * BLOCK_ROWS and rows * row_size > two_thread_size:
        count = min(2 * pieces, rows)
        return list(pairwise(rows * index // count for index in range(count + 1)))
    return list(pairwise([*range(0, rows, ceil(BLOCK_ROWS / pieces)), rows]))


def _read(
    table: Table,
    names: Sequence[str],
    roles: Roles,
    split: Split,
    held_out: bool,
    span: tuple[int, int],
) -> Batch:
    frame = table.read(names, *span)
    folds, drawn = split.of(frame, span[0]), row_uniforms(*span, split.seed, purpose=1)
    keep = roles.usable(frame) & (folds == HELD_OUT if held_out else folds >= NEVER_VALIDATED)
    if not keep.all():
        kept = np.flatnonzero(keep)
        frame, folds, drawn = frame.take(kept), folds[kept], drawn[kept]
    targets = np.zeros(frame.rows) if roles.target is None else roles.target.read(frame)
    row_weights = None if roles.weight is None else frame.values[roles.weight]
    return Batch(frame, targets, row_weights, np.zeros_like(folds) if held_out else folds, drawn)


def _sampled(share: float, batch: Batch) -> list[Batch]:
    return [batch.sample(share)]
