"""Parquet files that users bring."""

from collections.abc import Iterator

import polars as pl

from slopewise.errors import InvalidInputError
from slopewise.tables.formats.source import Header, Notes, Reading, Source
from slopewise.tables.schema import ReadAs
from slopewise.tables.wording import shown

_PANDAS_INDEX = "__index_level_0__"
_BYTES_PER_VALUE = 8


def open_parquet(reading: Reading) -> Source:
    limits = reading.limits
    scan = pl.scan_parquet(reading.path.absolute(), glob=False, hive_partitioning=False)
    types = scan.collect_schema()
    header = Header.of(["" if name == _PANDAS_INDEX else name for name in types], limits)
    rows = scan.select(pl.len()).collect().item() if types else 0
    subject = "The Parquet file unpacks to too many bytes"
    limits.check("max_unpacked_bytes", rows * len(types) * _BYTES_PER_VALUE, subject)
    typed = {rule.name for rule in reading.like.columns} if reading.like else set(header.names)
    for name, dtype in zip(header.names, types.values(), strict=True):
        if dtype.is_nested() and name in typed:
            raise InvalidInputError(
                "nested_value",
                f"The column {shown(name)} holds lists or structs. Flatten it or leave it out.",
            )

    def blocks(size: int, notes: Notes) -> Iterator[pl.DataFrame]:
        unpacked = 0
        for start in range(0, rows, size):
            columns = scan.slice(start, size).collect().get_columns()
            block = pl.DataFrame([_cells(c).alias(str(i)) for i, c in enumerate(columns)])
            unpacked += int(block.estimated_size())
            limits.check("max_unpacked_bytes", unpacked, subject)
            yield block

    return Source(ReadAs(format="parquet"), header.names, blocks, header.findings, header.unnamed)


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
    return column.cast(pl.String)
