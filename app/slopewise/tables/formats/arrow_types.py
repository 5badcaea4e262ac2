"""Parquet's column types, as numbers or as the text that would be typed the same way."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import cast
from uuid import UUID

import polars as pl

from slopewise.tables.formats.damage import library_reading
from slopewise.tables.zones import known_zone, offset_text

# Without this, polars cannot open a file in which a column's zone is an offset such as +05:30.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

Converter = Callable[[pl.Series], pl.Series]

_MOST_DECIMAL_DIGITS = 38
_UUID_BYTES = 16
_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d):?(\d\d)?|Z|z|(?:Etc/)?(?:UTC|utc|GMT|Zulu)")
_FREQUENCY = re.compile(r"\d*([A-Za-z]+)(?:-([A-Z]{3}))?")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_PERIOD_MONTHS = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_PERIOD_SECONDS = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}


def converter(dtype: pl.DataType, first: Callable[[], pl.Series], widen: bool) -> Converter | None:
    """None for a column that holds nothing to learn from, or that polars cannot read.

    `first` reads some of its cells. `widen` keeps every binary digit of a 32-bit float.
    """
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() == "pandas.period":
            inner = _period(dtype.ext_metadata() or "")
        else:
            storage = cast("pl.DataType", dtype.ext_storage())
            inner = converter(storage, lambda: first().ext.storage(), widen)
        return inner and (lambda column: inner(column.ext.storage()))
    if dtype.is_integer() or dtype in (pl.Float64, pl.String):
        return lambda column: column
    if isinstance(dtype, pl.Decimal) and dtype.precision > _MOST_DECIMAL_DIGITS:
        return None
    if dtype.is_float() and not widen:  # By its shortest digits, 0.3 stays 0.3.
        return lambda column: column.cast(pl.String).cast(pl.Float64)
    if dtype.is_numeric():
        return lambda column: column.cast(pl.Float64)
    if isinstance(dtype, pl.Datetime):
        return _moments(dtype)
    if isinstance(dtype, pl.Duration):
        return lambda column: column.dt.total_microseconds() / 1e6
    if dtype == pl.Binary:
        return _bytes(first().drop_nulls().to_list())
    return _each(str) if dtype.is_nested() else _as_text


def _as_text(column: pl.Series) -> pl.Series:
    with library_reading():
        return column.cast(pl.String)


def _each(spell: Callable[[bytes], str]) -> Converter:
    return lambda column: pl.Series(
        [None if cell is None else spell(cell) for cell in column.to_list()], dtype=pl.String
    )


def named_zone(dtype: pl.DataType) -> str | None:
    """The time zone of a column of local times."""
    if not isinstance(dtype, pl.Datetime) or (offset := _fixed_offset(dtype)) == 0:
        return None
    with suppress(ValueError):
        return known_zone(offset_text(offset) if offset else dtype.time_zone or "")
    return None


def _fixed_offset(dtype: pl.Datetime) -> int | None:
    if not (offset := _OFFSET.fullmatch(dtype.time_zone or "")):
        return None
    sign, hours, minutes = offset.groups("0")
    return int(f"{sign}1") * (int(hours) * 60 + int(minutes)) * 60


def _moments(dtype: pl.Datetime) -> Converter:
    """With their offsets, so that the clock can be read as it was."""
    if (offset := _fixed_offset(dtype)) is None:
        return _as_text
    ticks = offset * {"ms": 10**3, "us": 10**6, "ns": 10**9}[dtype.time_unit]
    clock, suffix = pl.Datetime(dtype.time_unit), offset_text(offset)
    return lambda column: _as_text((column.to_physical() + ticks).cast(clock)) + suffix


def _period(metadata: str) -> Converter | None:
    """The start of each of pandas's periods, which it counts from the one that holds 1970."""
    with library_reading():
        written = str(json.loads(metadata)["freq"])
    frequency = _FREQUENCY.fullmatch(written)
    unit, end = frequency.groups() if frequency else ("", "")
    if unit in _PERIOD_MONTHS and end in (None, *_MONTHS):
        step, start = _PERIOD_MONTHS[unit], _MONTHS.index(end or "DEC") - 11 + 1970 * 12

        def months(column: pl.Series) -> pl.Series:
            month = column * step + start
            return (month // 12).cast(pl.String) + "-" + (month % 12 + 1).cast(pl.String) + "-1"

        return months
    if unit == "W" and end in _WEEKDAYS:
        step, start = 7 * 86_400, (_WEEKDAYS.index(end) - 10) * 86_400
    elif unit in _PERIOD_SECONDS:
        step, start = _PERIOD_SECONDS[unit], 0
    else:
        return None
    return lambda column: _as_text(((column * step + start) * 1000).cast(pl.Datetime("ms")))


def _bytes(first: list[bytes]) -> Converter | None:
    """Older writers store text as bytes, and polars does not say which bytes are a UUID."""
    if all(cell.decode(errors="ignore").encode() == cell for cell in first):
        return _each(lambda cell: cell.decode(errors="backslashreplace"))
    if all(len(cell) == _UUID_BYTES for cell in first):
        return _each(lambda cell: str(UUID(bytes=cell)) if len(cell) == _UUID_BYTES else cell.hex())
    return None
