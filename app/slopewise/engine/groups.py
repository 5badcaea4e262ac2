"""A group of terms, of which at most one applies to any row."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from slopewise.documents import Document
from slopewise.engine.expressions import UNSEEN, Expression, Key, evaluate, sources
from slopewise.engine.table import Codes, Floats, Frame

# Up to this many combinations are looked up in a table; beyond it they are searched for.
_DIRECT_LOOKUP = 1 << 20


def combine(keys: Sequence[Key], frame: Frame) -> Codes:
    """Each row's combination of codes as one number, in C order. UNSEEN if any code is."""
    if len(keys) == 1:
        return keys[0].codes(frame)
    combined = np.zeros(frame.rows, np.int64)
    unseen = np.zeros(frame.rows, np.bool_)
    for key in keys:
        codes = key.codes(frame)
        combined = combined * key.size + codes
        unseen |= codes == UNSEEN
    return np.where(unseen, UNSEEN, combined)


class Terms(Document):
    """One term per cell: `value − center`, or 1 without a value, on the rows in that cell.

    A plain number has no keys and the single cell `()`. A category has one key and no value.
    A cross has several keys, and a slope per category has both keys and a value.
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

    def label(self, cell: int) -> str:
        """How a term reads: `area`, `city=Paris`, `area*city=Paris`."""
        codes = zip(self.keys, self.cells[cell], strict=True)
        parts = [f"{key.name}={key.label(code)}" for key, code in codes]
        return "*".join([self.value_name, *parts] if self.value else parts)

    def locate(self, frame: Frame) -> Codes:
        """Each row's index into `cells`, or UNSEEN."""
        combined = combine(self.keys, frame)
        if self._lookup is not None:
            return self._lookup.take(combined)
        found = np.searchsorted(self._combined, combined).clip(max=len(self.cells) - 1)
        return np.where(self._combined[found] == combined, found, UNSEEN)

    def multiplier(self, frame: Frame) -> Floats:
        """What each row's weight is multiplied by."""
        if self.value is None:
            return np.ones(frame.rows)
        return evaluate(self.value, frame) - self.center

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


class Group(Terms):
    """Terms with their fitted weights, in original units: one weight per output of the model."""

    weights: tuple[tuple[float, ...], ...]
    """By cell, then by output."""
    fallback: tuple[float, ...]
    """The weight of a row in none of the cells: the average over the training rows."""
    mean: tuple[float, ...]
    """The group's average contribution over the training rows."""
    shares: tuple[float, ...]
    """The share of training rows in each cell."""
    std_errors: tuple[float | None, ...] | None = None

    @property
    def effect(self) -> tuple[str, ...]:
        """The columns of the effect that this group is part of, in one order for all groups."""
        return tuple(sorted(self.columns))

    def contribution(self, frame: Frame) -> Floats:
        """What the group adds to each row's raw scores: rows × outputs."""
        table = self._table
        weights: Floats = table.take(self.locate(frame), axis=0) if self.keys else table[:1]
        return weights if self.value is None else weights * self.multiplier(frame)[:, None]

    @cached_property
    def _table(self) -> Floats:
        return np.array([*self.weights, self.fallback])
