"""The stored form of a table: uncompressed Parquet that reads at the speed of a copy.

Numbers and datetimes are float64, with NaN for missing. A category is two columns: in each group
of rows, one starts with that group's levels, and the other holds each row's position among them.
Writing therefore keeps no dictionary of the whole table, and reading hashes levels, not rows.
"""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from slopewise.engine.data.table import (
    BOOLEAN_LEVELS,
    EXACT_INTEGERS,
    MISSING_CODE,
    Codes,
    Frame,
    Texts,
)
from slopewise.errors import ConflictError, UnavailableError
from slopewise.tables.cells import EPOCH
from slopewise.tables.columns import Typed
from slopewise.tables.formats.source import rows_that_fit
from slopewise.tables.info import FORMAT_VERSION, Profile, TableInfo
from slopewise.tables.schema import Rule

_VALUE_BYTES = 8
FEW_LEVELS = 1_000
"""A category with no more than this is cheap to list."""

# Otherwise polars waits minutes for a silent bucket. These are its only way to be told.
os.environ.setdefault("POLARS_HTTP_READ_TIMEOUT_SECONDS", "10")
os.environ.setdefault("POLARS_CLOUD_RETRY_TIMEOUT_MS", "10000")
_MOST_GROUPS_SAMPLED = 32


# The prefixes also keep polars from taking a name such as `*` for a pattern.
def _values(name: str) -> str:
    return f"values:{name}"


def _levels(name: str) -> str:
    return f"levels:{name}"


def write_table(path: Path, rules: Sequence[Rule], groups: Iterator[Sequence[Typed]]) -> None:
    """Write groups of rows as they come. All but the last are of one size."""
    frames = (_group_frame(rules, group) for group in groups)
    sink(path, frames, "uncompressed", rows_that_fit(_VALUE_BYTES * len(rules)))


def sink(
    path: Path,
    frames: Iterator[pl.DataFrame],
    compression: Literal["uncompressed", "lz4"],
    row_group: int | None = None,
) -> None:
    """Write frames of one schema as they come. There is at least one."""
    start = list(islice(frames, 2))
    failures: list[Exception] = []

    def stream(*_: Any) -> Iterator[pl.DataFrame]:
        # Polars would wrap an error raised in here, and lose its type.
        try:
            while start:
                yield start.pop(0)
            yield from frames
        except Exception as error:
            failures.append(error)

    rows = register_io_source(stream, schema=start[0].schema) if start[1:] else start[0].lazy()
    with path.open("wb") as file:
        try:
            rows.sink_parquet(
                file, compression=compression, statistics=False, row_group_size=row_group
            )
        except pl.exceptions.ComputeError as error:  # How polars reports a full disk.
            raise OSError(str(error)) from error
    if failures:
        raise failures[0]


def _group_frame(rules: Sequence[Rule], group: Sequence[Typed]) -> pl.DataFrame:
    columns = []
    for rule, typed in zip(rules, group, strict=True):
        columns.append(pl.Series(_values(rule.name), typed.values))
        if typed.levels is not None:
            padding = typed.levels.clear(len(typed.values) - len(typed.levels))
            columns.append(typed.levels.alias(_levels(rule.name)).append(padding))
    return pl.DataFrame(columns)


@dataclass(frozen=True)
class ParquetTable:
    """A stored table, for the engine and for display.

    `location` is a local path or an object store's URL, and never comes from a user. Polars
    takes an object store's address and keys from the `AWS_` environment variables.
    """

    location: str
    info: TableInfo

    def __post_init__(self) -> None:
        if self.info.format_version > FORMAT_VERSION:
            raise ConflictError(
                "newer_format",
                f"The dataset has format version {self.info.format_version}, and this Slopewise "
                f"reads up to {FORMAT_VERSION}. Upgrade Slopewise.",
            )

    @property
    def rows(self) -> int:
        return self.info.rows

    @property
    def columns(self) -> Sequence[Profile]:
        return self.info.columns

    def levels(self, name: str) -> tuple[str, ...]:
        return self._coding(name)[0]

    def read(self, names: Sequence[str], start: int, stop: int) -> Frame:
        rows = max(min(stop, self.rows) - start, 0)
        discrete = [name for name in names if self._profiles[name].is_discrete]
        stored = self._slice(map(_values, names), start, rows)
        values = {name: stored[_values(name)].to_numpy() for name in names}
        codes = {name: np.empty(rows, np.int32) for name in discrete}
        for name, span, levels in self._group_levels(discrete, values, start, rows):
            known = levels.cast(self._coding(name)[1]).to_physical().to_numpy().astype(np.int32)
            codes[name][span] = np.append(known, np.int32(MISSING_CODE)).take(values[name][span])
        return Frame(rows, values | codes, {name: self.levels(name) for name in discrete})

    def some_levels(self, name: str, most: int) -> Sequence[str]:
        if (name, most) not in self._some_levels:
            # Group by group, since a whole column of text may not fit in memory.
            found: list[str] = []
            for start in range(0, self.rows, self.info.group_rows):
                stored = self._slice([_levels(name)], start, min(most, self.info.group_rows))
                found += stored[_levels(name)].drop_nulls().to_list()
                if len(found) >= min(most / 2, self._profiles[name].distinct):
                    break
            self._some_levels[name, most] = found[:most]
        return self._some_levels[name, most]

    def texts(self, name: str, start: int, stop: int) -> Texts:
        rows = max(min(stop, self.rows) - start, 0)
        positions = self._slice([_values(name)], start, rows)[_values(name)].to_numpy()
        texts = np.full(rows, None, object)
        for _, span, levels in self._group_levels([name], {name: positions}, start, rows):
            present = positions[span] != MISSING_CODE
            texts[span][present] = levels.gather(positions[span][present]).to_numpy()
        return texts

    def records(self, offset: int, limit: int) -> list[dict[str, Any]]:
        """Rows as JSON values: None for missing, and datetimes in ISO 8601."""
        rows = min(limit, self.rows - offset)
        return self._records(offset, rows, np.arange(rows)) if rows > 0 else []

    def sample(self, count: int) -> list[dict[str, Any]]:
        """A seeded uniform sample, in file order. A very long table lends only some groups."""
        size = self.info.group_rows
        starts = range(0, self.rows, size)
        starts = starts[:: math.ceil(len(starts) / _MOST_GROUPS_SAMPLED)]
        eligible = size * (len(starts) - 1) + min(size, self.rows - starts[-1])
        chosen = np.random.default_rng(0).choice(eligible, min(count, eligible), replace=False)
        groups, places = np.divmod(np.sort(chosen), size)
        records = []
        for group in np.unique(groups):
            picked = places[groups == group]
            records += self._records(starts[group], int(picked[-1]) + 1, picked)
        return records

    def _records(self, offset: int, rows: int, picked: Codes) -> list[dict[str, Any]]:
        """Of the `rows` from `offset`, those at the increasing positions `picked`."""
        stored = self._slice(map(_values, self._profiles), offset, rows)
        values = {name: stored[_values(name)].to_numpy() for name in self._profiles}
        cells = {name: column[picked].tolist() for name, column in values.items()}
        discrete = [column.name for column in self.columns if column.is_discrete]
        for name, span, levels in self._group_levels(discrete, values, offset, rows):
            part = slice(*np.searchsorted(picked, [span.start, span.stop]))
            cells[name][part] = [
                None if p == MISSING_CODE else levels[p] for p in cells[name][part]
            ]
        rules = self.info.schema.columns
        local = {rule.name for rule in rules if rule.time_zone or rule.utc_offset is not None}
        return [
            {
                column.name: _shown(column, cell, column.name in local)
                for column, cell in zip(self.columns, row, strict=True)
            }
            for row in zip(*cells.values(), strict=True)
        ]

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _codings(self) -> dict[str, tuple[tuple[str, ...], pl.Enum]]:
        return {}

    @cached_property
    def _some_levels(self) -> dict[tuple[str, int], list[str]]:
        return {}

    def _coding(self, name: str) -> tuple[tuple[str, ...], pl.Enum]:
        if name not in self._codings:
            for each, levels in self._list_levels(self._profiles[name]).items():
                self._codings.setdefault(each, (levels, pl.Enum(levels)))
        return self._codings[name]

    def _list_levels(self, column: Profile) -> dict[str, tuple[str, ...]]:
        """Each query reads the whole footer, so one lists all the categories of few levels."""
        if column.type != "category":
            return {column.name: BOOLEAN_LEVELS}
        few = [c.name for c in self.columns if c.type == "category" and c.distinct <= FEW_LEVELS]
        names = few if column.name in few else [column.name]
        # Whole rows are made unique first, since polars can stream that.
        is_used = pl.any_horizontal(pl.all().is_not_null())
        rows = self._scan().select(map(_levels, names)).filter(is_used).unique()
        found = _collect(rows, "streaming")
        return {
            name: _in_order(levels.drop_nulls().unique().to_list())
            for name, levels in zip(names, found, strict=True)
        }

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(
            self.location, glob=False, hive_partitioning=False, credential_provider=None
        )

    def _slice(self, columns: Iterable[str], start: int, rows: int) -> dict[str, pl.Series]:
        query = self._scan().select(list(dict.fromkeys(columns))).slice(start, rows)
        return _collect(query, "in-memory").to_dict()

    def _group_levels(
        self, names: Sequence[str], positions: Mapping[str, Codes], start: int, rows: int
    ) -> Iterator[tuple[str, slice, pl.Series]]:
        """For each column and group: which of the rows are in it, and the levels they use."""
        size = self.info.group_rows
        for group in range(start - start % size, start + rows, size) if names and rows else ():
            span = slice(max(group - start, 0), group + size - start)
            counts = {name: int(positions[name][span].max()) + 1 for name in names}
            stored = self._slice(map(_levels, names), group, max(counts.values()))
            for name, count in counts.items():
                yield name, span, stored[_levels(name)].head(count)


def _collect(query: pl.LazyFrame, engine: Literal["in-memory", "streaming"]) -> pl.DataFrame:
    try:
        return query.collect(engine=engine)
    except OSError as error:
        raise UnavailableError(
            "storage_unavailable",
            f"The dataset's file cannot be read just now ({type(error).__name__}). "
            "Check that the storage is reachable, then try again.",
        ) from error


def _in_order(levels: list[str]) -> tuple[str, ...]:
    levels.sort()
    with suppress(ValueError):
        if all(math.isfinite(float(level)) for level in levels):
            levels.sort(key=float)
    return tuple(levels)


def _shown(column: Profile, cell: Any, is_local: bool) -> Any:
    if column.is_discrete:
        return cell == "true" if cell and column.type == "boolean" else cell
    if math.isnan(cell):
        return None
    if column.type == "datetime":
        return iso_datetime(cell).removesuffix("Z" if is_local else "")
    return int(cell) if column.whole and abs(cell) < EXACT_INTEGERS else cell


def iso_datetime(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=seconds)).isoformat() + "Z"
