"""Parquet files that users bring."""

from collections.abc import Iterator

import polars as pl

from slopewise.errors import InvalidInputError
from slopewise.tables.formats.damage import library_reading
from slopewise.tables.formats.source import Header, Notes, Reading, Source, batched
from slopewise.tables.schema import ReadAs
from slopewise.wording import shown

_PANDAS_INDEX = "__index_level_0__"
_BYTES_PER_VALUE = 8
_WINDOW_BYTES = 100_000_000
_LOADED_BYTES = 64_000_000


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
    typed = {rule.name for rule in reading.like.columns} if reading.like else set(header.names)
    for name, dtype in zip(header.names, types.values(), strict=True):
        if dtype.is_nested() and name in typed:
            raise InvalidInputError(
                "nested_value",
                f"The column {shown(name)} holds lists or structs. Flatten it or leave it out.",
            )

    def blocks(size: int, notes: Notes) -> Iterator[pl.DataFrame]:
        unpacked = 0
        window = max(_WINDOW_BYTES // row_bytes // size, 1) * size
        for start in range(0, rows, window):
            for block in _read(scan.slice(start, window), len(types), file_bytes).iter_slices(size):
                unpacked += int(block.estimated_size())
                limits.check("max_unpacked_bytes", unpacked, subject)
                yield block

    read_as = ReadAs(format="parquet")
    return Source(read_as, header.names, blocks, header.findings, header.unnamed)


def _read(window: pl.LazyFrame, width: int, file_bytes: int) -> pl.DataFrame:
    """A few columns at a time: polars loads all of a row group, which may be the whole file."""
    columns: list[pl.Series] = []
    for positions in batched(range(width), max(width * _LOADED_BYTES // file_bytes, 1)):
        query = window.select(pl.nth(positions))
        with library_reading():
            columns += query.collect(engine="in-memory").get_columns()
    return pl.DataFrame([_cells(column).alias(str(i)) for i, column in enumerate(columns)])


def _cells(column: pl.Series) -> pl.Series:
    """The column as numbers, or as the text that would be typed the same way."""
    dtype = column.dtype
    if dtype.is_integer() or dtype == pl.Float64:
        return column
    if dtype.is_numeric():
        return column.cast(pl.Float64)
    if isinstance(dtype, pl.Datetime):
        return column.cast(pl.Int64).cast(pl.Datetime(dtype.time_unit)).cast(pl.String)
    if isinstance(dtype, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if dtype.is_nested():
        return pl.Series(
            [None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String
        )
    with library_reading():
        return column.cast(pl.String)
