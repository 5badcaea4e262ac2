"""Views of a table that training reads in its place: with values blanked, or counts written out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slopewise.engine.data.table import (
    Codes,
    Column,
    Floats,
    Frame,
    Table,
    Texts,
    View,
    read_blocks,
)

# Counts are written out to about this many rows. Beyond it, each row stands for several.
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class _Blanked(View):
    columns: Sequence[Column]
    blanks: Mapping[str, Sequence[float]]

    def read(self, names: Sequence[str], start: int, stop: int) -> Frame:
        frame = self.table.read(names, start, stop)
        values = dict(frame.values)
        for name in self.blanks.keys() & names:
            values[name] = np.where(np.isin(values[name], self.blanks[name]), np.nan, values[name])
        return replace(frame, values=values)


def blanked(table: Table, blanks: Mapping[str, Sequence[float]]) -> Table:
    """Returns the table with those values of each numeric column missing, and no codes left."""
    numeric = {column.name for column in table.columns if not column.is_discrete}
    view = _Blanked(table, table.columns, {x: blanks[x] for x in blanks if x in numeric})

    def profiled(column: Column) -> Column:
        if column.name not in view.blanks:
            return column
        if not view.blanks[column.name]:
            return column.model_copy(update={"codes": ()})
        distinct = max(column.distinct - len(view.blanks[column.name]), 0)
        found = _extent(view, column.name) | {"distinct": distinct, "codes": ()}
        return column.model_copy(update=found)

    return replace(view, columns=[*map(profiled, table.columns)]) if view.blanks else table


def with_codes(table: Table, codes: Mapping[str, Sequence[float]]) -> Table:
    """Returns the table with those values as codes, and each such column's extent without them."""
    without = {column.name: column for column in blanked(table, codes).columns}

    def profiled(column: Column) -> Column:
        if column.name not in codes:
            return column
        kept = {"missing": column.missing, "codes": tuple(codes[column.name])}
        return without[column.name].model_copy(update=kept)

    return _Blanked(table, [*map(profiled, table.columns)], {}) if codes else table


def _extent(table: Table, name: str) -> dict[str, float | None]:
    count, total, low, high, whole = 0, 0.0, np.inf, -np.inf, True
    for _, frame in read_blocks(table, [name]):
        values = frame.values[name][~frame.is_missing(name)]
        count, total = count + len(values), total + float(values.sum())
        low, high = float(values.min(initial=low)), float(values.max(initial=high))
        whole = whole and bool((values == np.floor(values)).all())
    if not count:
        return {"missing": table.rows, "min": None, "max": None, "mean": None}
    extent = {"min": low, "max": high, "mean": min(max(total / count, low), high)}
    return {"missing": table.rows - count, "whole": whole, **extent}


@dataclass(frozen=True)
class _WrittenOut(View):
    columns: Sequence[Column]
    weight: str
    ends: Codes
    """Where each original row's repeats end."""

    @property
    def rows(self) -> int:
        return int(self.ends[-1])

    def texts(self, name: str, start: int, stop: int) -> Texts:
        first, last, owners = self._owners(start, stop)
        return self.table.texts(name, first, last)[owners - first]

    def read(self, names: Sequence[str], start: int, stop: int) -> Frame:
        first, last, owners = self._owners(start, stop)
        frame = self.table.read(names, first, last).take(owners - first)
        if self.weight not in names:
            return frame
        shares = frame.values[self.weight] / np.diff(self.ends, prepend=0)[owners]
        return replace(frame, values={**frame.values, self.weight: shares})

    def _owners(self, start: int, stop: int) -> tuple[int, int, Codes]:
        owners = self.ends.searchsorted(np.arange(start, min(stop, self.rows)), "right")
        return (int(owners[0]), int(owners[-1]) + 1, owners) if len(owners) else (0, 0, owners)


def repeats_of(counts: Floats) -> Codes:
    """Returns how many rows stand for each count. A blank has none."""
    counts = np.nan_to_num(counts).clip(min=0)
    return np.asarray(np.ceil(counts / max(counts.sum() / _MOST_ROWS, 1)), np.int64)


def written_out(table: Table, weight: str, names: Sequence[str]) -> Table:
    """Returns the table with each row repeated as often as `weight` counts it.

    Each case then gets a fold of its own. Otherwise a cell's positive cases would be predicted from
    its negative ones. The columns in `names` are profiled again.
    """
    if table.rows >= _MOST_ROWS:
        return table
    counts: Floats = table.read([weight], 0, table.rows).values[weight]
    repeats = repeats_of(counts)

    def profiled(column: Column) -> Column:
        missing = column.missing * int(repeats.sum()) // table.rows
        if column.name not in names:
            return column.model_copy(update={"missing": missing})
        frame = table.read([column.name], 0, table.rows)
        present = ~frame.is_missing(column.name) & (repeats > 0)
        values = frame.values[column.name][present]
        found: dict[str, float] = {"missing": int(repeats[~present].sum())}
        if not column.is_discrete and len(values):
            mean = float(np.average(values, weights=counts[present]))
            found |= {"min": float(values.min()), "max": float(values.max()), "mean": mean}
        return column.model_copy(update=found)

    return _WrittenOut(table, [*map(profiled, table.columns)], weight, repeats.cumsum())
