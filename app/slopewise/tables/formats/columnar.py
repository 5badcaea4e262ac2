"""Parquet files that users bring."""

from collections.abc import Iterator, Mapping
from functools import partial

import polars as pl

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError
from slopewise.tables.formats.arrow_types import Converter, converter, named_zone
from slopewise.tables.formats.damage import library_reading
from slopewise.tables.formats.source import (
    STORED,
    Declared,
    Header,
    Notes,
    Reading,
    Source,
    batched,
    no_rows,
)
from slopewise.tables.schema import ReadAs
from slopewise.wording import listed, shown

_PANDAS_INDEX = "__index_level_0__"
_BYTES_PER_VALUE = 8
_WINDOW_BYTES = 100_000_000
_LOADED_BYTES = 64_000_000
_FIRST_CELLS = 1_000
_DECLARED: dict[object, Declared] = {
    pl.Categorical: "levels",
    pl.Enum: "levels",
    pl.Duration: "duration",
    pl.Float32: "single",
}


def open_parquet(reading: Reading) -> Source:
    limits = reading.limits
    scan = pl.scan_parquet(reading.path.absolute(), glob=False, hive_partitioning=False)
    with library_reading():
        types = scan.collect_schema()
        rows = scan.select(pl.len()).collect().item() if types else 0
    header = Header.of(["" if name == _PANDAS_INDEX else name for name in types], limits)
    subject = "The Parquet file unpacks to too many bytes"
    limits.check("max_unpacked_bytes", rows * len(types) * _BYTES_PER_VALUE, subject)
    file_bytes = reading.path.stat().st_size
    row_bytes = max(file_bytes // max(rows, 1), len(types) * _BYTES_PER_VALUE)
    converters: dict[int, Converter] = {}
    declared: dict[str, Declared] = {}
    zones: dict[str, str] = {}
    known = reading.as_known(header.names)
    for position, (name, dtype) in enumerate(zip(known, types.values(), strict=True)):
        rule = reading.rules.get(name)
        if dtype.is_nested() and (rule or not reading.like):
            raise InvalidInputError(
                "nested_value",
                f"The column {shown(name)} holds lists or structs. Flatten it or leave it out.",
            )
        widen = bool(rule and rule.widened)
        if convert := converter(dtype, partial(_first_cells, scan, position), widen):
            converters[position] = convert
        if dtype.base_type() in _DECLARED:
            declared[name] = _DECLARED[dtype.base_type()]
        if zone := named_zone(dtype):
            zones[name] = zone
    names = [header.names[position] for position in converters]
    findings = list(header.findings)
    if left_out := [name for i, name in enumerate(header.names) if i not in converters]:
        message = (
            f"Left out, as raw bytes or of a type that cannot be read: {listed(left_out)}. "
            "To use such a column, save it as text, a date or a 64-bit number."
        )
        if not names:
            raise no_rows(message)
        findings.append(Finding(code="columns_left_out", message=message, columns=tuple(left_out)))

    def blocks(size: int, notes: Notes) -> Iterator[pl.DataFrame]:
        unpacked = 0
        window = max(_WINDOW_BYTES // row_bytes // size, 1) * size
        for start in range(0, rows, window):
            cells = _read(scan.slice(start, window), converters, file_bytes, reading.keep_types)
            for block in cells.iter_slices(size):
                unpacked += int(block[:, : len(names)].estimated_size())
                limits.check("max_unpacked_bytes", unpacked, subject)
                yield block

    read_as = ReadAs(format="parquet")
    return Source(read_as, names, blocks, findings, header.unnamed, declared=declared, zones=zones)


def _first_cells(scan: pl.LazyFrame, position: int) -> pl.Series:
    query = scan.select(pl.nth(position)).head(_FIRST_CELLS)
    with library_reading():
        return query.collect(engine="in-memory").to_series()


def _read(
    window: pl.LazyFrame, converters: Mapping[int, Converter], size: int, keep_types: bool
) -> pl.DataFrame:
    """A few columns at a time: polars loads all of a row group, which may be all `size` bytes."""
    columns: list[pl.Series] = []
    for positions in batched(converters, max(len(converters) * _LOADED_BYTES // size, 1)):
        query = window.select(pl.nth(positions))
        with library_reading():
            columns += query.collect(engine="in-memory").get_columns()
    pairs = enumerate(zip(converters.values(), columns, strict=True))
    cells = [convert(column).alias(str(i)) for i, (convert, column) in pairs]
    stored = [column.alias(STORED.format(i)) for i, column in enumerate(columns) if keep_types]
    return pl.DataFrame(cells + stored)
