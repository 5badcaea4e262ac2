"""Type a block's columns in bulk.

Polars takes the cells whose reading is plain. Each other distinct cell goes through the rules in
`cells`, so a file and a JSON row cannot disagree.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats
from slopewise.tables.cells import (
    BLANKS,
    UnreadableError,
    Value,
    cell_reader,
    missing_numbers,
    normal,
)
from slopewise.tables.evidence import Cell
from slopewise.tables.rows import may_be_widened
from slopewise.tables.schema import Rule

_NO_ROWS: Codes = np.empty(0, np.intp)
_MOST_NOTED = 150
_FEW_LEVELS = 300
_MICROSECONDS = 1e6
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
        self._plain = dict(rule)
        self._read = cell_reader(self._plain)
        self._codes = list(missing_numbers(self._plain))
        self._blanks: set[Cell] = set()
        self._is_padded: bool | None = None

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

    def needs_only_a_cast(self, cells: pl.Series) -> bool:
        if self.rule.type != "number":
            return False
        if cells.dtype != pl.String:
            return True
        if self._is_padded is None:
            self._is_padded = any(
                cell and cell != cell.strip() for cell in cells.head(20).to_list()
            )
        return not self._is_padded and self.rule.decimal != ","

    def plain_numbers(self, cells: pl.Series) -> pl.Expr | None:
        """The cells of text that polars can read as the rule would, with null for the rest."""
        rule = self.rule
        if rule.type == "datetime" and cells.dtype == pl.String and not rule.missing:
            return _iso_microseconds(cells, rule.local)
        if rule.type != "number":
            return None
        column = pl.col(cells.name)
        if self._is_padded:
            column = column.str.strip_chars(" ")
        if rule.decimal == ",":
            column = column.str.replace_many([".", ","], ["_", "."])
        return column.cast(pl.Float64, strict=False)

    def finish(self, cells: pl.Series, plain: pl.Series | None) -> Typed:
        if self.rule.type in ("category", "boolean"):
            return self._levels(cells)
        values = np.full(len(cells), np.nan) if plain is None else plain.to_numpy()
        if self.rule.type == "datetime":
            values = values / _MICROSECONDS
        left = ~np.isfinite(values)
        if self._codes:
            left |= np.isin(values, self._codes)
        if self.rule.single:
            left |= may_be_widened(values)
        if cells.dtype == pl.String and self.rule.type == "number":
            left |= _padded_with_zeros(cells, values)
        if np.count_nonzero(left) == cells.null_count():
            return Typed(values)
        return self._numbers(cells, values.copy(), np.flatnonzero(left))

    def _numbers(self, cells: pl.Series, values: Floats, rows: Codes) -> Typed:
        distinct, codes = _factorize(cells.gather(rows))
        read, stray = self._read_each(distinct.to_list())
        values[rows] = np.array([*read, None], np.float64)[codes]
        return Typed(values, None, rows[np.isin(codes, stray)], _noted(distinct, codes, stray))

    def _levels(self, cells: pl.Series) -> Typed:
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
    pairs = list(zip(cells, readers, strict=True))
    # One expression for all of these, since polars plans each one apart.
    cast = {column.name for column, reader in pairs if reader.needs_only_a_cast(column)}
    expressions = [
        reader.plain_numbers(column) for column, reader in pairs if column.name not in cast
    ]
    expressions += [pl.col(list(cast)).cast(pl.Float64, strict=False)] if cast else []
    plain = pl.DataFrame(cells).select(e for e in expressions if e is not None).to_dict()
    return [reader.finish(column, plain.get(column.name)) for column, reader in pairs]


def _is_blank(read: Callable[[Cell], Value], cell: Cell) -> bool:
    try:
        return read(cell) is None
    except UnreadableError:
        return False


def _padded_with_zeros(cells: pl.Series, values: Floats) -> NDArray[np.bool_] | bool:
    """Cells such as `007`, which read as numbers but may make the column one of codes."""
    head = values[:100]
    if (head > np.floor(head)).any():
        return False
    # By order, since that is several times faster than a pattern. ":" follows "9".
    padded: NDArray[np.bool_] = cells.is_between("00", "0:").fill_null(False).to_numpy()
    return padded


def _iso_microseconds(cells: pl.Series, local: bool) -> pl.Expr | None:
    """Reads the cells that are in the same form of ISO 8601 as the first."""
    first = _ISO.fullmatch(str(cells.first(ignore_nulls=True)))
    if first is None:
        return None
    form, shape = "%Y-%m-%d", "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
    if first[1]:
        form, shape = f"{form}{first[1]}%H:%M:%S", f"{shape}{first[1]}[0-9]{{2}}(:[0-5][0-9]){{2}}"
    if first[2]:
        form, shape = f"{form}.%{len(first[2])}f", rf"{shape}\.[0-9]{{{len(first[2])}}}"
    column, zone = pl.col(cells.name), first[3] or ""
    clock = column.str.head(len(first[0]) - len(zone)) if zone else column
    if zone:
        zone = f"(?:{_OFFSET})" if local else r"(?:Z|\+00:00)"
    moments = clock.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    return pl.when(column.str.contains(f"^{shape}{zone}$")).then(moments.cast(pl.Int64))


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
