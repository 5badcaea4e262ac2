"""A group of terms: its entries in the design matrix, its labels and its neighbours."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from slopewise.documents import Document
from slopewise.engine.data.table import Codes, Column, Floats, Frame, Row
from slopewise.engine.terms.expressions import (
    UNSEEN,
    Bins,
    Calendar,
    Expression,
    Key,
    Levels,
    sources,
    values_of,
)

# Up to this many combinations are looked up in a table; beyond it they are searched for.
_DIRECT_LOOKUP = 1 << 20


def combine(keys: Sequence[Key], frame: Frame) -> Codes:
    """Returns each row's codes as one number, in C order. It is UNSEEN if any code is."""
    if len(keys) == 1:
        return keys[0].codes(frame)
    combined = np.zeros(frame.rows, np.int64)
    unseen = np.zeros(frame.rows, np.bool_)
    for key in keys:
        codes = key.codes(frame)
        combined = combined * key.size + codes
        unseen |= codes == UNSEEN
    return np.where(unseen, UNSEEN, combined)


class Entries(NamedTuple):
    """A group's part of the design matrix, row after row, as in a compressed sparse row matrix."""

    cells: Codes
    """Indices into the group's cells, or UNSEEN."""
    values: Floats | None
    """None where every one is 1."""
    starts: Codes | None = None
    """Where each row's entries start, and the last one's end. None for one entry in each row."""
    spelling: csr_array | None = None
    """If given, `cells` index its rows instead, and the group's part is the product with it."""

    def matrix(self, cells: int) -> csr_array:
        """Returns rows × (cells + 1), the last for UNSEEN. With `spelling`, rows × its rows."""
        starts = np.arange(len(self.cells) + 1) if self.starts is None else self.starts
        values = np.ones(len(self.cells)) if self.values is None else self.values
        width = cells + 1 if self.spelling is None else self.spelling.shape[0]
        return csr_array(
            (values, self.cells % (width or 1), starts), shape=(len(starts) - 1, width)
        )


class Terms(Document):
    """One term per cell: `value − center`, or 1 without a value, on the rows in that cell.

    A plain number has no keys and the single cell `()`. A category has one key and no value.
    A cross has several keys, and a slope per category has both keys and a value.
    A text has neither, and its own kind of group in `text_group`.
    """

    keys: tuple[Key, ...] = ()
    cells: tuple[tuple[int, ...], ...] = ((),)
    """Combinations of the keys' codes, in increasing order."""
    value: Expression | None = None
    """Never missing: every path through it passes a `Fill`."""
    value_name: str = ""
    center: float = 0
    reference: tuple[int, ...] = ()
    """Indices of the cells whose weight is held at zero. They are not listed as terms."""

    @cached_property
    def columns(self) -> tuple[str, ...]:
        read = [name for key in self.keys for name in key.columns]
        return tuple(dict.fromkeys([*(sources(self.value) if self.value else ()), *read]))

    @property
    def is_number(self) -> bool:
        """Whether it is a plain number, which is a single term and a dense column of X."""
        return self.value is not None and not self.keys

    @property
    def is_table(self) -> bool:
        """Whether its cells divide the rows among them, as levels and bins do."""
        return bool(self.keys)

    @property
    def spans_the_constant(self) -> bool:
        """Whether the terms add up to 1 in every row."""
        return self.is_table and self.value is None and not self.reference

    def label(self, cell: int) -> str:
        """Names a term: `area`, `city=Paris`, `area*city=Paris`."""
        codes = zip(self.keys, self.cells[cell], strict=True)
        parts = [f"{key.name}={key.label(code)}" for key, code in codes]
        return "*".join([self.value_name, *parts] if self.value else parts)

    def cells_by_term(self) -> dict[str, int]:
        """Returns every way for a spec to name a term. A merged cell goes by any of its levels."""
        cells = {self.label(cell): cell for cell in range(len(self.cells))}
        if len(self.keys) == 1 and isinstance(key := self.keys[0], Levels) and key.merged:
            prefix = f"{self.value_name}*" if self.value else ""
            for cell, (code,) in enumerate(self.cells):
                members = key.members[code] if code < key.size - 1 else ()
                cells |= {f"{prefix}{key.name}={key.levels[at]}": cell for at in members}
        return cells

    def entries(self, frame: Frame) -> Entries:
        """Returns all that the design matrix and the model's scores know of these terms."""
        return Entries(self.locate(frame), None if self.value is None else self.multiplier(frame))

    def neighbours(self) -> Codes:
        """Returns the pairs of cells that smoothing draws together: pairs × 2."""
        axes = [(key.size, isinstance(key, Bins | Calendar)) for key in self.keys]
        return grid_neighbours(self._combined, axes)

    def locate(self, frame: Frame) -> Codes:
        """Returns each row's index into `cells`, or UNSEEN."""
        return self.find(combine(self.keys, frame))

    def find(self, combined: Codes) -> Codes:
        """Does the same for combinations of the keys' codes, as `combine` numbers them."""
        if self._lookup is not None:
            return self._lookup.take(combined)
        found = np.searchsorted(self._combined, combined).clip(max=len(self.cells) - 1)
        return np.where(self._combined[found] == combined, found, UNSEEN)

    def multiplier(self, frame: Frame) -> Floats:
        """Returns what each row's weight is multiplied by."""
        if self.value is None:
            return np.ones(frame.rows)
        return values_of(self.value, frame) - self.center

    def but(self, **changes: Any) -> Self:
        """Returns a changed copy. Validating would copy every cell, all known to be sound."""
        changed = self.model_copy(update=changes)
        for cached in changed.__dict__.keys() - type(self).__pydantic_fields__.keys():
            del changed.__dict__[cached]
        return changed

    @cached_property
    def _combined(self) -> Codes:
        sizes = [key.size for key in self.keys]
        strides = np.array([prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.int64)
        return np.array(self.cells, np.int64).reshape(len(self.cells), len(sizes)) @ strides

    @cached_property
    def _lookup(self) -> Codes | None:
        size = prod(key.size for key in self.keys)
        if size > _DIRECT_LOOKUP:
            return None
        # One entry more than there are combinations, which UNSEEN (-1) indexes.
        table = np.full(size + 1, UNSEEN, np.int32)
        table[self._combined] = np.arange(len(self.cells))
        return table


@dataclass(frozen=True)
class Summary:
    """A number over the training rows. With no value in any row, it is a constant zero."""

    mean: float = 0
    min: float = 0
    max: float = 0
    has_missing: bool = False
    is_empty: bool = False

    @classmethod
    def of(cls, column: Column) -> "Summary":
        if column.mean is None or column.min is None or column.max is None:
            return cls(has_missing=True, is_empty=True)
        return cls(column.mean, column.min, column.max, column.missing > 0)

    @property
    def is_constant(self) -> bool:
        # A computed constant, such as 0.3x / x, wobbles in its last bits.
        return self.max - self.min <= 1e-15 * max(abs(self.min), abs(self.max))


class TrainingGroup(Terms):
    """Terms on their way to being fitted. A step drafts them, and the layout settles the rest."""

    has_own_strength: ClassVar[bool] = False
    """Whether it is penalised apart, as a text's thousands of rare terms need to be."""
    is_factored: ClassVar[bool] = False
    """Whether its entries are so many that they are held as a product of two matrices. It is then
    costly to encode, and too costly to multiply by other terms."""

    penalty_factor: float = 1
    smoothing: float = 0
    strength: float | None = None
    """Its own λ, if it has one and that is not left to validation."""
    optional: bool = False
    """Left out without a finding if it turns out not to vary."""
    is_cyclic: bool = False
    """Whether its last cell and its first are neighbours, as December and January are."""
    is_scaled: bool = True
    """False for a curve's segments: a segment with few rows must not get a weaker penalty."""
    summary: Summary | None = None
    """Of the terms' value, if they have one."""
    start: int = 0
    """The first cell's position in a row of coefficients."""
    slope_sign: int = 0
    """1 or −1 if every cell's slope is held to that sign."""
    directions: tuple[int, ...] = ()
    """For a monotone table, by key: 1 if its weights may only rise along it, −1 fall, else 0."""

    @property
    def positions(self) -> slice:
        return slice(self.start, self.start + len(self.cells))

    @property
    def width(self) -> int:
        """Its positions in a row of coefficients, with the one for UNSEEN if it has that."""
        return len(self.cells) + (not self.is_number)

    @property
    def printed_lines(self) -> int:
        """About how many lines it takes in the model's table."""
        return self.width

    def keyless_cells(self) -> Codes:
        """Returns its cells as rows of codes, where it has no keys for the rows to decide them."""
        return np.zeros((1, 0), np.int64)

    def with_weights(self, **fitted: Any) -> "Group":
        """Returns these terms as a model stores them, given the other fields of `Group`."""
        return Group.model_construct(**{n: getattr(self, n) for n in Terms.model_fields}, **fitted)

    def cell_scales(self, shares: Floats, squares: Floats) -> Floats | float:
        """Returns the scale of each term, given its share of the rows and its mean square."""
        return 1

    def as_stored(self, coef: Floats) -> Floats:
        """Returns a fit's weights (outputs × terms), with its own as a model is to keep them."""
        return coef

    def neighbours(self) -> Codes:
        pairs = super().neighbours()
        if not (self.is_cyclic and len(pairs) > 1):
            return pairs
        return np.vstack([pairs, [pairs[0, 0], pairs[-1, 1]]])

    @property
    def spans_the_constant(self) -> bool:
        return super().spans_the_constant and not self.directions

    def entries(self, frame: Frame) -> Entries:
        if not self.directions:
            return super().entries(frame)
        rows = self.accumulation[self.locate(frame) % (len(self.cells) + 1)]
        return Entries(rows.indices, None, rows.indptr)

    @cached_property
    def accumulation(self) -> csr_array:
        """T, such that a monotone table's weights are Tθ. The last position is for UNSEEN.

        A cell adds up its own θ and that of every cell which it may not be lower than. So the
        table is in order if θ ≥ 0 in all but the lowest cell of each line.
        """
        places = {cell: place for place, cell in enumerate(self.cells)}
        rows = [[places[other] for other in self.at_or_below(cell)] for cell in self.cells]
        rows.append([len(rows)])
        starts = np.cumsum([0, *map(len, rows)])
        return csr_array((np.ones(starts[-1]), np.concatenate(rows), starts))

    def at_or_below(self, cell: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """Returns the cells of a monotone table whose weights may not exceed this one's."""
        return product(
            *(
                (code,)
                if not way or code == key.size - 1
                else range(code + 1)
                if way > 0
                else range(code, key.size - 1)
                for key, way, code in zip(self.keys, self.directions, cell, strict=True)
            )
        )

    @property
    def signs(self) -> Floats:
        """The sign that each coefficient is held to, or 0."""
        if not self.directions:
            return np.full(len(self.cells), float(self.slope_sign))
        return np.where(np.diff(self.accumulation.indptr)[:-1] > 1, 1.0, 0.0)

    def most_terms(self, rows: int) -> int:
        """Returns a bound that needs no cells. It does not count a term for missing values."""
        cells = prod(key.size - 1 for key in self.keys)
        return min(cells, rows) if len(self.keys) > 1 else cells


class Group(Terms):
    """Terms with their fitted weights, in original units: one weight per output of the model."""

    most_in_summary: ClassVar[int | None] = None
    """How many of its `listed_cells` may be among a model's largest weights. None is all."""

    weights: tuple[tuple[float, ...], ...]
    """By cell, then by output."""
    fallback: tuple[float, ...]
    """The weight of a row in none of the cells: the average over the training rows."""
    mean: tuple[float, ...]
    """The group's average contribution over the training rows."""
    shares: tuple[float, ...]
    """The share of training rows in each cell."""
    rows: tuple[int, ...] = ()
    """The training rows in each cell, if there are keys."""
    observed: tuple[float | None, ...] = ()
    """Their mean target per unit of exposure, or the positive class's share of them."""
    exposure: tuple[float, ...] = Field((), exclude_if=lambda totals: not totals)
    """Their total exposure, if the model has one."""
    std_errors: tuple[float | None, ...] | None = None
    fixed: tuple[int, ...] = Field((), exclude_if=lambda cells: not cells)
    """Indices of the cells whose weights a person gave."""
    moments: tuple[tuple[float, ...], ...] = Field((), exclude=True)
    """Models of the first format have these for their rules. Nothing reads them."""

    def unmerged(self) -> "Group":
        """Returns a group that scores the same, with a cell for each level of any merged key."""
        if not any(isinstance(key, Levels) and key.merged for key in self.keys):
            return self
        weights = {
            single: weight
            for cell, weight in zip(self.cells, self.weights, strict=True)
            for single in product(*map(_members, self.keys, cell))
        }
        cells = tuple(sorted(weights))
        return Group(
            keys=tuple(key.unmerged() if isinstance(key, Levels) else key for key in self.keys),
            cells=cells,
            weights=tuple(weights[cell] for cell in cells),
            shares=(),
            **{n: getattr(self, n) for n in ("value", "value_name", "center", "fallback", "mean")},
        )

    def contribution(self, frame: Frame) -> Floats:
        """Returns what the group adds to each row's raw scores: rows × outputs."""
        if not self.keys:
            return self.table[:1] * self.multiplier(frame)[:, None]
        entries = self.entries(frame)
        weights: Floats = self.table.take(entries.cells, axis=0)
        return weights if entries.values is None else weights * entries.values[:, None]

    def row_weights(
        self, codes: Sequence[Callable[[Row], int]]
    ) -> Callable[[Row], Sequence[float]]:
        """Compiles the look-up of one row's weights, from the functions that give its codes."""
        if not codes:
            only = self.weights[0]
            return lambda row: only
        table, fallback = dict(zip(self.cells, self.weights, strict=True)), self.fallback
        if len(codes) == 1:
            code = codes[0]
            return lambda row: table.get((code(row),), fallback)
        return lambda row: table.get(tuple([code(row) for code in codes]), fallback)

    def listed_cells(self, groups: Sequence["Group"]) -> list[int]:
        """Returns the cells to list as weights, in order. `groups` are all of the model's."""
        reference = set(self.reference)
        return [cell for cell in range(len(self.cells)) if cell not in reference]

    @cached_property
    def table(self) -> Floats:
        """The weights, and last the fallback."""
        return np.array([*self.weights, self.fallback])


def _members(key: Key, code: int) -> Sequence[int]:
    return key.members[code] if isinstance(key, Levels) else (code,)


def grid_neighbours(cells: Codes, axes: Sequence[tuple[int, bool]]) -> Codes:
    """Returns pairs of cells that follow each other along an ordered axis. Missing has none.

    `cells` are combined codes in increasing order. An axis is a size, and whether it is ordered.
    """
    pairs, stride = [np.empty((0, 2), np.intp)], 1
    for size, ordered in reversed(axes):
        if ordered:
            codes = cells // stride % size
            lines = cells - codes * stride
            present = np.flatnonzero(codes < size - 1)
            order = present[np.argsort(lines[present], kind="stable")]
            pairs.append(np.column_stack([order[:-1], order[1:]])[np.diff(lines[order]) == 0])
        stride *= size
    return np.concatenate(pairs)
