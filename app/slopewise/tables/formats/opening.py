"""Tell a file's format from its content, and open it with the reader of that format."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from slopewise.errors import InvalidInputError
from slopewise.tables.formats.columnar import open_parquet
from slopewise.tables.formats.content import Compression, Text, open_bytes
from slopewise.tables.formats.damage import open_archive
from slopewise.tables.formats.delimited import open_delimited
from slopewise.tables.formats.records import is_json, open_json
from slopewise.tables.formats.source import Notes, Reading, Source, no_rows
from slopewise.tables.formats.workbook import is_workbook, open_workbook
from slopewise.wording import shown

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    b"%PDF-": "a PDF document",
    b"SQLite format 3": "an SQLite database",
    b"ARROW1\0": "an Arrow file",
    b"\x93NUMPY": "a NumPy array",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml": "an XML document",
    b"-- MySQL dump": "a database dump in SQL",
    b"-- MariaDB dump": "a database dump in SQL",
    b"--\n-- PostgreSQL database dump": "a database dump in SQL",
    b"version https://git-lfs": "a Git LFS pointer, not the data that it stands for",
    _GZIP: "compressed twice",
    _ZIP: "a compressed workbook or archive",
    _PARQUET: "a compressed Parquet file",
}


def open_source(reading: Reading) -> Source:
    """The table in a file. A pass over its blocks gives at least one row, or is refused."""
    source = _open(reading)

    def blocks(size: int, notes: Notes) -> Iterator[pl.DataFrame]:
        rows = 0
        for block in source.blocks(size, notes):
            _check_cell_lengths(block, source, rows, reading)
            rows += block.height
            yield block
        if not rows:
            raise no_rows()

    return replace(source, blocks=blocks)


def _open(reading: Reading) -> Source:
    start = _first_bytes(reading, None)
    compression: Compression = "gzip" if start.startswith(_GZIP) else None
    if start.startswith(_PARQUET):
        return open_parquet(reading)
    if start.startswith(_ZIP):
        with open_archive(reading.path) as archive:
            if is_workbook(archive):
                return open_workbook(reading)
        compression = "zip"
    _refuse_other_formats(_first_bytes(reading, compression))
    text = Text.of(reading, compression)
    with text.open() as stream:
        start_of_text = stream.read(1000)
    return open_json(text) if is_json(start_of_text) else open_delimited(text)


def _first_bytes(reading: Reading, compression: Compression) -> bytes:
    with open_bytes(reading, compression) as stream:
        return stream.read(100)


def _refuse_other_formats(start: bytes) -> None:
    for magic, what in _OTHER_FORMATS.items():
        if start.lstrip().lower().startswith(magic.lower()):
            raise InvalidInputError(
                "unsupported_format",
                f"The file is {what}. Send the table as CSV, xlsx, Parquet, JSON or JSON Lines.",
            )


def _check_cell_lengths(block: pl.DataFrame, source: Source, start: int, reading: Reading) -> None:
    longest = block.select(pl.col(pl.String).str.len_bytes().max())
    for column in longest.iter_columns():
        if (column.item() or 0) > reading.limits.max_cell_length:
            lengths = block[column.name].str.len_chars()
            row, name = lengths.arg_max() or 0, source.names[int(column.name)]
            subject = f"Row {start + row + 1} has {lengths[row]:,} characters in {shown(name)}"
            reading.limits.check("max_cell_length", lengths[row], subject)
