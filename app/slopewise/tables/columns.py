"""Type a block's columns in bulk.

Polars takes the cells whose reading is plain. Each other distinct cell goes through the rules in
`cells`, so a file and a JSON row cannot disagree.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Mask
from slopewise.tables.cells import (
    BLANKS,
    UnreadableError,
    Value,
    cell_reader,
    missing_numbers,
    normal,
)
from slopewise.tables.evidence import Cell
from slopewise.tables.formats.source import batched
from slopewise.tables.rows import may_be_widened
from slopewise.tables.schema import Rule
from slopewise.tables.zones import offset_text, transitions

_NO_ROWS: Codes = np.empty(0, np.intp)
_MOST_NOTED = 150
_FEW_LEVELS = 300
_MICROSECONDS = 1e6
_STACKED_CELLS = 50_000
# The start of the year 9999. Adding a time to a later day might pass the last moment that there is.
_LAST_YEAR = 253_370_764_800
_DAY_AND_TIME = (
    "^([ -9A-Za-z]{6,30}[ T])([0-9]{1,2}:[0-9]{2})(?::([0-5][0-9])(?:[.]([0-9]{1,6}))?)?"
    "( ?[AaPp][Mm])?( ?(?:Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?))?$"
)
_OFFSET = "Z|[-+][0-9]{2}:[0-9]{2}"
_ISO = re.compile(
    rf"\d{{4}}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.(\d{{3}}|\d{{6}}|\d{{9}}))?({_OFFSET})?)?"
)


@dataclass(frozen=True)
class Typed:
    """One column of a block: numbers with NaN for missing, or codes into `levels`."""

    values: NDArray[Any]
    levels: pl.Series | None = None
    stray_rows: Codes = field(default_factory=lambda: _NO_ROWS)
    """The rows that could not be read, and are missing in `values`."""
    noted: dict[Cell, int] = field(default_factory=dict)
    """Counts of some cells that were not plain, since they may call for another rule."""


class ColumnReader:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._blanks: set[Cell] = set()
        self._is_padded: bool | None = None

    @cached_property
    def _plain(self) -> dict[str, Any]:
        return self.rule.plain()

    @cached_property
    def _read(self) -> Callable[[Cell], Value]:
        return cell_reader(self._plain)

    def markers_met(self) -> set[str]:
        """Those of the rule's own markers of a missing value that some cell has held."""
        met = set()
        for marker in self.rule.missing:
            with_it, without = (
                cell_reader(self._plain | {"missing": markers}) for markers in ((marker,), ())
            )
            if marker in BLANKS or any(
                normal(str(cell)) == marker or (_is_blank(with_it, cell) > _is_blank(without, cell))
                for cell in self._blanks
            ):
                met.add(marker)
        return met

    def likeness(self, cells: pl.Series) -> Hashable:
        """Equal for columns that `plain_numbers` and `unsettled` can take as one."""
        rule = self.rule
        if rule.type != "number":
            return self
        return cells.dtype, rule.decimal, rule.missing, rule.single

    def plain_numbers(self, cells: pl.Series, rows: int) -> pl.Expr:
        """The cells that polars can read as the rule would, with null for the rest.

        `cells` are columns of that many `rows`, end to end.
        """
        rule, column, is_text = self.rule, pl.first(), cells.dtype == pl.String
        if rule.type == "datetime":
            moments = _iso_microseconds(cells, rule) if is_text and not rule.missing else None
            return pl.repeat(None, rows, dtype=pl.Float64) if moments is None else moments
        if is_text and self._is_padded is None:
            some = cells.gather_every(max(rows // 20, 1))
            self._is_padded = some.str.contains("^ | $").any()
        if is_text and self._is_padded:
            column = column.str.strip_chars(" ")
        if is_text and rule.decimal == ",":
            column = column.str.replace_many([".", ","], ["_", "."])
        return column.cast(pl.Float64, strict=False)

    def unsettled(self, cells: pl.Series, values: Floats) -> Mask:
        """Which plain `values`, of shape (columns, rows), need the rule after all."""
        left = ~np.isfinite(values)
        if self.rule.missing:
            left |= np.isin(values, list(missing_numbers(self._plain)))
        if self.rule.single:
            left |= may_be_widened(values)
        if cells.dtype == pl.String and self.rule.type == "number":
            left |= _padded_with_zeros(cells, values)
        return left

    def settle(self, cells: pl.Series, plain: Floats, rows: Codes) -> Typed:
        """The column's `plain` values, with those `rows` read by the rule."""
        distinct, codes = _factorize(cells.gather(rows))
        known = np.append(self._days_plus_times(distinct), np.nan)
        left = np.flatnonzero(np.isnan(known[:-1]))
        read, unread = self._read_each(distinct.gather(left).to_list())
        known[left], stray = np.array(read, np.float64), left[unread]
        values = plain.copy()
        values[rows] = known[codes]
        return Typed(values, None, rows[np.isin(codes, stray)], _noted(distinct, codes, stray))

    def _days_plus_times(self, cells: pl.Series) -> Floats:
        """Moments seldom repeat, but their days and minutes do, so the rule reads those apart.

        Any other cell gives NaN.
        """
        rule = self.rule
        is_dated = rule.type == "datetime" and cells.dtype == pl.String
        if not is_dated or rule.missing or len(cells) < _FEW_LEVELS:
            return np.full(len(cells), np.nan)

        def read_once_each(texts: pl.Series) -> Floats:
            distinct, codes = _factorize(texts)
            return np.array([*self._read_each(distinct.to_list())[0], None], np.float64)[codes]

        parts = cells.str.extract_groups(_DAY_AND_TIME).struct.unnest()
        day, minute, second, fraction, half, offset = parts
        moments = read_once_each(day + "00:00" + offset.fill_null(""))
        # A time zone's clock may change during the day.
        if rule.time_zone:
            moments[offset.is_not_null().to_numpy()] = np.nan
        moments[moments >= _LAST_YEAR] = np.nan
        moments += read_once_each("1970-01-01 " + minute + half.fill_null(""))
        within = (second.fill_null("") + fraction.fill_null("").str.pad_end(6, "0")).cast(int)
        return np.asarray((moments * _MICROSECONDS + within.to_numpy()) / _MICROSECONDS)

    def levels(self, cells: pl.Series) -> Typed:
        distinct, codes = _factorize(cells)
        irregular = self._irregular(distinct)
        read, stray = self._read_each(distinct.gather(irregular).to_list())
        stray_codes = irregular[stray]
        noted = _noted(distinct, codes, stray_codes)
        if not len(irregular):
            return Typed(codes, distinct, noted=noted)
        texts = (
            distinct.cast(pl.String).clone().scatter(irregular, pl.Series(read, dtype=pl.String))
        )
        levels, merged = _factorize(texts)
        values = np.append(merged, np.int32(MISSING_CODE))[codes]
        stray_rows = np.flatnonzero(np.isin(codes, stray_codes)) if len(stray) else _NO_ROWS
        return Typed(values, levels, stray_rows, noted)

    def _irregular(self, distinct: pl.Series) -> Codes:
        """The positions of the cells that may not be their own level."""
        rule = self.rule
        if distinct.dtype != pl.String or rule.type == "boolean" or rule.decimal:
            return np.arange(len(distinct))
        if len(distinct) < _FEW_LEVELS:
            return np.flatnonzero([self._read(cell) != cell for cell in distinct.to_list()])
        untidy = distinct.str.contains(r"[^ -~]|^ | $|\.0+$")
        if levels := self._plain.get("levels"):
            untidy |= ~distinct.is_in(levels)
        return np.flatnonzero((untidy | distinct.is_in([*BLANKS, *rule.missing])).to_numpy())

    def _read_each(self, cells: list[Cell]) -> tuple[list[Value], Codes]:
        """The cells' values, and the positions of those that have none."""
        values: list[Value] = []
        stray = []
        for cell in cells:
            try:
                values.append(self._read(cell))
                if values[-1] is None and len(self._blanks) < _MOST_NOTED:
                    self._blanks.add(cell)
            except UnreadableError:
                stray.append(len(values))
                values.append(None)
        return values, np.array(stray, np.intp)


def type_block(cells: Sequence[pl.Series], readers: Sequence[ColumnReader]) -> list[Typed]:
    """Short columns of numbers are typed end to end, as a call costs more than their cells."""
    typed: dict[int, Typed] = {}
    alike = defaultdict(list)
    for position, (column, reader) in enumerate(zip(cells, readers, strict=True)):
        if reader.rule.type in ("category", "boolean"):
            typed[position] = reader.levels(column)
        else:
            alike[reader.likeness(column)].append(position)
    rows = len(cells[0]) if cells else 0
    stacks = [stack for positions in alike.values() for stack in stacked(positions, rows)]
    joined = [pl.concat([cells[i] for i in stack], rechunk=len(stack) > 1) for stack in stacks]
    queries = [
        column.to_frame("cells").lazy().select(readers[stack[0]].plain_numbers(column, rows))
        for stack, column in zip(stacks, joined, strict=True)
    ]
    # All at once, so that polars spreads them over the cores.
    results = pl.collect_all(queries, engine="in-memory", optimizations=pl.QueryOptFlags.none())
    for stack, column, plain in zip(stacks, joined, results, strict=True):
        first, values = readers[stack[0]], plain.to_series().to_numpy().reshape(len(stack), rows)
        if first.rule.type == "datetime":
            values = values / _MICROSECONDS
        left = first.unsettled(column, values)
        is_settled = np.count_nonzero(left) == column.null_count()
        for index, position in enumerate(stack):
            own = cells[position]
            if is_settled or np.count_nonzero(left[index]) == own.null_count():
                typed[position] = Typed(values[index])
            else:
                unread = np.flatnonzero(left[index])
                typed[position] = readers[position].settle(own, values[index], unread)
    return [typed[position] for position in range(len(cells))]


def stacked(positions: list[int], rows: int) -> Iterator[list[int]]:
    """The positions of columns, in as many at a time as the processor's cache holds."""
    return batched(positions, max(_STACKED_CELLS // max(rows, 1), 1))


def _is_blank(read: Callable[[Cell], Value], cell: Cell) -> bool:
    try:
        return read(cell) is None
    except UnreadableError:
        return False


def _padded_with_zeros(cells: pl.Series, values: Floats) -> Mask | bool:
    """Cells such as `007`, which read as numbers but may make their column one of codes."""
    head = values[:, :100]
    may_be_codes = ~(head > np.floor(head)).any(axis=1, keepdims=True)
    if not may_be_codes.any():
        return False
    # By order, since that is several times faster than a pattern. ":" follows "9".
    padded: Mask = ((cells >= "00") & (cells <= "0:")).fill_null(False).to_numpy()
    return padded.reshape(values.shape) & may_be_codes


def _iso_microseconds(cells: pl.Series, rule: Rule) -> pl.Expr | None:
    """Reads the cells that are in the same form of ISO 8601 as the first."""
    first = _ISO.fullmatch(str(cells.first(ignore_nulls=True)))
    if first is None:
        return None
    form, shape = "%Y-%m-%d", "[1-8][0-9]{3}-[0-9]{2}-[0-9]{2}"
    if first[1]:
        form, shape = f"{form}{first[1]}%H:%M:%S", f"{shape}{first[1]}[0-9]{{2}}(:[0-5][0-9]){{2}}"
    if first[2]:
        form, shape = f"{form}.%{len(first[2])}f", rf"{shape}\.[0-9]{{{len(first[2])}}}"
    column, length = pl.first(), len(first[0]) - len(first[3] or "")
    clock = column.str.head(length) if first[3] else column
    moments = clock.str.to_datetime(form, time_unit="us", strict=False, cache=False).cast(pl.Int64)
    if first[3]:
        # A time with another offset is left to the rule, and so joins the column's evidence.
        offsets = {offset_text(offset): offset for offset in (*rule.offsets, 0)} | {"Z": 0}
        if rule.local and not rule.time_zone:
            offsets = {text: n for text, n in offsets.items() if n in rule.offsets}
        is_any = rule.local and not offsets
        shape += f"(?:{_OFFSET if is_any else '|'.join(map(re.escape, offsets))})"
        if rule.time_zone:
            written = column.str.slice(length).replace_strict(offsets, default=None)
            moments = _in_zone(moments - written * 1_000_000, rule.time_zone)
    return pl.when(column.str.contains(f"^{shape}$")).then(moments)


def _in_zone(unix_microseconds: pl.Expr, zone: str) -> pl.Expr:
    starts, offsets = (np.array(part, np.int64) * 1_000_000 for part in transitions(zone))

    def move(moments: pl.Series) -> pl.Series:
        passed = starts.searchsorted(moments.fill_null(0).to_numpy(), side="right")
        return moments + pl.Series(offsets[passed])

    return unix_microseconds.map_batches(move, pl.Int64)


def _factorize(cells: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The different cells, and each row's position among them. Null and NaN have none."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if len(distinct) == len(cells):
        return distinct, np.arange(len(cells), dtype=np.int32)
    if cells.dtype == pl.String:
        codes = cells.cast(pl.Enum(distinct)).to_physical()
    else:
        distinct, codes = distinct.sort(), cells.rank("dense") - 1
    return distinct, codes.cast(pl.Int32).fill_null(MISSING_CODE).to_numpy()


def _noted(distinct: pl.Series, codes: Codes, stray: Codes) -> dict[Cell, int]:
    counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    noted = dict(
        zip(distinct.head(_MOST_NOTED).to_list(), counts[:_MOST_NOTED].tolist(), strict=True)
    )
    return noted | {distinct[int(code)]: int(counts[code]) for code in stray[:_MOST_NOTED]}
