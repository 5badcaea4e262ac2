"""Finds the few values of a column that lie far from all the others, as typing errors do."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.table import Codes, Column, Floats, Table, read_blocks

# The gap to the other values is this many times their whole range.
_GAP = 3
# At each end, at most this many different values and this share of the rows, or else one row.
_MOST_VALUES, _MOST_SHARE = 20, 0.02
_FEWEST_ROWS, _FEWEST_VALUES = 20, 10
_FIRST_ROWS, _ROWS_NAMED = 2_000, 5


@dataclass(frozen=True)
class Extremes:
    column: Column
    low: float
    high: float
    """The other values run from `low` to `high`."""
    values: tuple[float, ...]
    count: int
    """How many rows hold one of `values`."""
    examples: tuple[tuple[int, float], ...]
    """The first few of those rows, numbered from 1, each with its value."""
    placeholders: tuple[float, ...] = ()
    """Among a datetime's `values`, the commonest at each end if rows share it, as 9999-12-31."""


def find_extremes(table: Table, columns: Sequence[Column]) -> list[Extremes]:
    """Reads a whole column only if its profile reaches far beyond most of its first rows."""
    varied = [c for c in columns if not c.is_discrete and c.distinct > _FEWEST_VALUES]
    if table.rows < _FEWEST_ROWS or not varied:
        return []
    first = table.read([column.name for column in varied], 0, min(table.rows, _FIRST_ROWS))
    suspects = [c for c in varied if _may_have_any(c, first.values[c.name][c.has_amount(first)])]
    return [found for column in suspects if (found := _extremes(table, column))]


def _may_have_any(column: Column, some: Floats) -> bool:
    if column.type == "datetime":
        some = np.unique(some)
    if len(some) < _FEWEST_ROWS:
        return True
    cut = len(some) // 10
    low, high = np.partition(some, [cut, -1 - cut])[[cut, -1 - cut]].tolist()
    return bool(max(low - (column.min or 0), (column.max or 0) - high) > _GAP * (high - low))


def _extremes(table: Table, column: Column) -> Extremes | None:
    values, counts = _ends(table, column)
    rows = table.rows - column.missing
    most = max(int(_MOST_SHARE * rows), 1)
    lows, highs = (range(_few_enough(column, counts[::way], most) + 1) for way in (1, -1))
    # The most that will do, since two errors can hide each other.
    for below, above in (
        sorted(product(lows, highs), key=sum)[:0:-1] if rows >= _FEWEST_ROWS else ()
    ):
        if len(values) - below - above < _FEWEST_VALUES:
            continue
        low, high = float(values[below]), float(values[-1 - above])
        gaps = [low - values[below - 1]] * (below > 0) + [values[-above] - high] * (above > 0)
        if min(gaps) > _GAP * (high - low):
            far = (values < low) | (values > high)
            examples, count = _located(table, column, values[far]), int(counts[far].sum())
            shared = tuple(
                float(values[end][counts[end].argmax()])
                for end in (values < low, values > high)
                if column.type == "datetime" and counts[end].max(initial=0) > 1
            )
            return Extremes(column, low, high, tuple(values[far].tolist()), count, examples, shared)
    return None


def _few_enough(column: Column, counts: Codes, most: int) -> int:
    """Counts the first values that lie in `most` rows. One date may fill any number of rows."""
    rows = np.cumsum(counts)
    if column.type == "datetime":
        rows -= np.maximum.accumulate(counts) - 1
    return min(int((rows <= most).sum()), _MOST_VALUES)


def _ends(table: Table, column: Column) -> tuple[Floats, Codes]:
    """Returns the lowest and the highest different values in order, and how many rows hold each."""
    values, counts, kept = np.zeros(0), np.zeros(0, np.int64), _MOST_VALUES + _FEWEST_VALUES
    for _, frame in read_blocks(table, [column.name]):
        own, repeats = np.unique(
            frame.values[column.name][column.has_amount(frame)], return_counts=True
        )
        own, repeats = _trimmed(own, kept), _trimmed(repeats, kept)
        values, places = np.unique(np.append(values, own), return_inverse=True)
        counts = np.bincount(places, np.append(counts, repeats)).astype(np.int64)
        values, counts = _trimmed(values, kept), _trimmed(counts, kept)
    return values, counts


def _trimmed(ordered: NDArray[Any], kept: int) -> NDArray[Any]:
    return np.delete(ordered, np.s_[kept : max(len(ordered) - kept, kept)])


def _located(table: Table, column: Column, values: Floats) -> tuple[tuple[int, float], ...]:
    examples: list[tuple[int, float]] = []
    for start, frame in read_blocks(table, [column.name]):
        own = frame.values[column.name]
        places = np.flatnonzero(np.isin(own, values))[: _ROWS_NAMED - len(examples)]
        examples += zip((start + places + 1).tolist(), own[places].tolist(), strict=True)
    return tuple(examples)
