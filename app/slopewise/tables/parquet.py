"""The stored form of a table: uncompressed Parquet that reads at the speed of a copy.

Numbers and datetimes are float64, with NaN for missing. A category is two columns: in each row
group, one starts with that group's levels, and the other holds each row's position among them.
Writing therefore keeps no dictionary of the whole table, and reading hashes levels, not rows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from slopewise.engine.table import BOOLEAN_LEVELS, MISSING_CODE, Codes, Frame
from slopewise.errors import ConflictError, UnavailableError
from slopewise.tables.cells import EPOCH
from slopewise.tables.columns import Typed
from slopewise.tables.info import FORMAT_VERSION, Profile, TableInfo
from slopewise.tables.schema import Rule

_EXACT_INTEGERS = 2**53


# The prefixes also keep polars from taking a name such as `*` for a pattern.
def _values(name: str) -> str:
    return f"values:{name}"


def _levels(name: str) -> str:
    return f"levels:{name}"


def write_table(
    path: Path, rules: Sequence[Rule], groups: Iterator[Sequence[Typed]], group_rows: int
) -> None:
    """Write groups of `group_rows` rows as they come."""
    frames = (_group_frame(rules, group) for group in groups)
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
                file, compression="uncompressed", statistics=False, row_group_size=group_rows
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

    `location` is a local path or an object store's URL, and never comes from a user.
    """

    location: str
    info: TableInfo
    storage_options: Mapping[str, str] | None = field(default=None, repr=False)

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
        stop = min(stop, self.rows)
        rows = max(stop - start, 0)
        numbers = [name for name in names if not self._profiles[name].is_discrete]
        discrete = [name for name in names if self._profiles[name].is_discrete]
        stored = self._slice([_values(name) for name in numbers], start, rows)
        values = {name: stored[_values(name)].to_numpy() for name in numbers}
        for name, (positions, levels) in self._discrete(discrete, start, rows).items():
            codes = levels.cast(self._coding(name)[1]).to_physical().to_numpy().astype(np.int32)
            values[name] = np.append(codes, np.int32(MISSING_CODE)).take(positions)
        ordered = {name: values[name] for name in names}
        return Frame(rows, ordered, {name: self.levels(name) for name in discrete})

    def records(self, offset: int, limit: int) -> list[dict[str, Any]]:
        """Rows as JSON values: None for missing, and datetimes in ISO 8601."""
        rows = min(limit, self.rows - offset)
        if rows <= 0:
            return []
        discrete = self._discrete([c.name for c in self.columns if c.is_discrete], offset, rows)
        stored = self._slice(
            [_values(c.name) for c in self.columns if not c.is_discrete], offset, rows
        )
        columns = [
            _shown_levels(column, *discrete[column.name])
            if column.is_discrete
            else _shown_numbers(column, stored[_values(column.name)].to_list())
            for column in self.columns
        ]
        return [dict(zip(self._profiles, row, strict=True)) for row in zip(*columns, strict=True)]

    @cached_property
    def _profiles(self) -> dict[str, Profile]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _codings(self) -> dict[str, tuple[tuple[str, ...], pl.Enum]]:
        return {}

    def _coding(self, name: str) -> tuple[tuple[str, ...], pl.Enum]:
        if name not in self._codings:
            levels: tuple[str, ...] = BOOLEAN_LEVELS
            if self._profiles[name].type == "category":
                found = self._scan().select(pl.col(_levels(name)).drop_nulls().unique())
                levels = _in_order(_collect(found).to_series().to_list())
            self._codings.setdefault(name, (levels, pl.Enum(levels)))
        return self._codings[name]

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(
            self.location,
            glob=False,
            hive_partitioning=False,
            storage_options=dict(self.storage_options) if self.storage_options else None,
            credential_provider=None,
        )

    def _slice(self, columns: Sequence[str], start: int, rows: int) -> dict[str, pl.Series]:
        if not columns:
            return {}
        return _collect(
            self._scan().select(list(dict.fromkeys(columns))).slice(start, rows)
        ).to_dict()

    def _discrete(
        self, names: Sequence[str], start: int, rows: int
    ) -> dict[str, tuple[Codes, pl.Series]]:
        """For each column, the rows' positions in the levels of their row groups, end to end."""
        size = self.info.group_rows
        skipped = start % size
        columns = [column(name) for name in names for column in (_values, _levels)]
        stored = self._slice(columns, start - skipped, math.ceil((skipped + rows) / size) * size)
        found = {}
        for name in names:
            positions, levels = stored[_values(name)].to_numpy(), stored[_levels(name)]
            if len(positions) > size:
                before = np.cumsum(np.append(0, levels.is_not_null().to_numpy()))[:-1:size]
                shift = np.repeat(before, size)[: len(positions)]
                positions = np.where(positions == MISSING_CODE, MISSING_CODE, positions + shift)
            found[name] = positions[skipped : skipped + rows], levels.drop_nulls()
        return found


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect(engine="streaming")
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


def _shown_levels(column: Profile, positions: Codes, levels: pl.Series) -> list[Any]:
    texts = levels.gather(pl.Series(positions).replace(MISSING_CODE, None))
    return (texts == "true" if column.type == "boolean" else texts).to_list()


def _shown_numbers(column: Profile, values: list[float]) -> list[Any]:
    def show(value: float) -> Any:
        if column.type == "datetime":
            return iso_datetime(value)
        return int(value) if column.whole and abs(value) < _EXACT_INTEGERS else value

    return [None if math.isnan(value) else show(value) for value in values]


def iso_datetime(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=seconds)).isoformat() + "Z"
