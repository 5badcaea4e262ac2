"""Tell a file's format from its content, and open it with the reader of that format."""

import re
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
from slopewise.tables.formats.workbooks.reading import open_workbook, workbook_format
from slopewise.wording import shown

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_OFFICE = b"\xd0\xcf\x11\xe0"
_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0{4}|....ftyp(?:hei|avi|mif)"
    rb"|(?:\xef\xbb\xbf)?(?:\s|<[?!][^>]*>)*<svg\b",
    re.DOTALL,
)
_OTHER_FORMATS = {
    _OFFICE: "a compressed workbook",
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
    if start.startswith(_OFFICE):
        return open_workbook(reading, "xls")
    if start.startswith(_ZIP):
        with open_archive(reading.path) as archive:
            kind = workbook_format(archive)
        if kind:
            return open_workbook(reading, kind)
        compression = "zip"
    _refuse_other_formats(_first_bytes(reading, compression))
    text = Text.of(reading, compression)
    with text.open() as stream:
        start_of_text = stream.read(1000)
    return open_json(text) if is_json(start_of_text) else open_delimited(text)


def _first_bytes(reading: Reading, compression: Compression) -> bytes:
    with open_bytes(reading, compression) as stream:
        return stream.read(1000)


def _refuse_other_formats(start: bytes) -> None:
    others = (
        what
        for magic, what in _OTHER_FORMATS.items()
        if start.lstrip().lower().startswith(magic.lower())
    )
    if what := "an image" if _IMAGE.match(start) else next(others, None):
        raise InvalidInputError(
            "unsupported_format",
            f"The file is {what}. Send the table as CSV, a workbook, Parquet, JSON or JSON Lines.",
        )


def _check_cell_lengths(block: pl.DataFrame, source: Source, start: int, reading: Reading) -> None:
    # No cell is longer than its whole column, which spares a wide table's short ones.
    most = reading.limits.max_cell_length
    for column in block.get_columns():
        if column.estimated_size() <= most or column.dtype != pl.String:
            continue
        if column.str.len_bytes().gt(most).any():
            lengths = column.str.len_chars()
            row, name = lengths.arg_max() or 0, source.names[int(column.name)]
            subject = f"Row {start + row + 1} has {lengths[row]:,} characters in {shown(name)}"
            reading.limits.check("max_cell_length", lengths[row], subject)
