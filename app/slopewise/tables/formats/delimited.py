"""CSV and its kin. Regular stretches go to polars; the `csv` module reads the rest exactly."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from slopewise.tables.formats.content import Text
from slopewise.tables.formats.delimiters import SAMPLE_CHARACTERS, are_quoted_names, find_delimiter
from slopewise.tables.formats.grid import grid_pieces, grid_source, text_columns
from slopewise.tables.formats.headings import Record
from slopewise.tables.formats.layout import find_layout
from slopewise.tables.formats.quotes import are_quotes_text, swallows_rows
from slopewise.tables.formats.source import FIELDS, LINE, Source, unreadable_file
from slopewise.tables.options import ReadLimits
from slopewise.tables.schema import ReadAs

CHUNK_CHARACTERS = 1 << 23
_SAMPLE_LINES = 60
_ROW_CHARACTERS = 1 << 24
_SEP_LINE = re.compile(r'"?sep=([ -!#-~\t])"?[,;\t]*\s*', re.IGNORECASE)
# Exports write ="007" so that a spreadsheet keeps the zeros.
_TEXT_FORMULA = re.compile(r'\A="([^"]*)"\Z')
_ESCAPE = re.compile(r"\\.")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")

# The limit is the whole process's. Rows are bounded as they are read instead.
csv.field_size_limit(2**31 - 1)


def open_delimited(text: Text) -> Source:
    reading, options = text.reading, text.reading.options
    with text.open() as stream:
        declared = _SEP_LINE.fullmatch(stream.readline(100))
    skipped = max(options.skip_rows or 0, 1 if declared else 0)
    with text.open() as stream:
        lines = _lines(stream, reading.limits)
        above = deque(enumerate(islice(lines, skipped), 1), _SAMPLE_LINES)
        sample = _sample(lines)
        delimiter = options.delimiter or (
            declared[1] if declared else find_delimiter(sample, reading.like)
        )
        dialect = _Dialect(delimiter, _quoting(text, delimiter), reading.limits)
        records = dialect.records(chain(sample, lines), skipped + 1)
        layout = find_layout(
            records, reading, dialect.each_line(above), are_quoted_names(sample[0], delimiter)
        )

    def pieces() -> Iterator[pl.DataFrame]:
        with text.open() as stream:
            for _ in islice(_lines(stream, reading.limits), layout.first_line - 1):
                pass
            yield from dialect.pieces(stream, layout.first_line, len(layout.header.names))

    read_as = ReadAs(
        format="csv",
        compression=text.compression,
        encoding=text.encoding,
        delimiter=delimiter,
        quoting=dialect.quoting is not False,
    )
    return grid_source(pieces, layout, read_as, reading, text.findings, len(sample[-1]))


def _quoting(text: Text, delimiter: str) -> bool | None:
    """None while quotes are only presumed to be quoting. Tab-separated files often have none."""
    reading = text.reading
    is_suspect = delimiter == "\t" or (reading.like and reading.like.read_as.quoting is False)
    if reading.options.quoting is not None or not is_suspect:
        return reading.options.quoting
    with text.open() as stream:
        return False if are_quotes_text(_chunks(stream, reading.limits), delimiter) else None


def _chunks(stream: IO[str], limits: ReadLimits) -> Iterator[str]:
    """Whole lines. Nothing is read ahead, so the caller may take more from the stream."""
    while chunk := stream.read(CHUNK_CHARACTERS):
        yield chunk + next(_lines(stream, limits), "")


def _check_row_length(length: int, limits: ReadLimits, subject: str) -> None:
    """A row may hold many cells, but one this long has a cell over the limit or no end."""
    if length > limits.max_cell_length + _ROW_CHARACTERS:
        limits.check("max_cell_length", length, subject)


def _lines(stream: IO[str], limits: ReadLimits) -> Iterator[str]:
    while line := stream.readline(limits.max_cell_length + _ROW_CHARACTERS + 1):
        _check_row_length(len(line), limits, "A line has too many characters")
        yield line


def _sample(lines: Iterator[str]) -> list[str]:
    sample: list[str] = []
    length = 0
    for line in lines:
        sample.append(line)
        length += len(line)
        if len(sample) == _SAMPLE_LINES or (length > SAMPLE_CHARACTERS and len(sample) > 3):
            break
    start = "".join(line[:SAMPLE_CHARACTERS] for line in sample)
    if len(_CONTROL.findall(start)) > len(start) / 20 + 1:
        raise unreadable_file(
            "The file is not text. Send CSV, xlsx, Parquet or JSON, or set the option `encoding`."
        )
    return sample or [""]


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quoting: bool | None
    limits: ReadLimits

    def each_line(self, lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
        """Numbered lines, each as a record whatever its quotes."""
        for number, line in lines:
            yield Record(number, next(self._reader([self._spaced(line)]), []), number + 1)

    def _reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoting is False else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )

    def _spaced(self, line: str) -> str:
        return line.replace("\t", " ").strip() if self.delimiter == " " else line

    def pieces(self, stream: IO[str], line: int, width: int) -> Iterator[pl.DataFrame]:
        rest = _lines(stream, self.limits)

        def starting_in(chunk: str) -> Iterator[Record]:
            """The chunk's records. The last may run on past it, inside quotes."""
            nonlocal line
            lines = io.StringIO(chunk, newline="").readlines()
            end = line + len(lines)
            for record in self.records(chain(lines, rest), line):
                yield record
                if (line := record.next_line) >= end:
                    return

        for chunk in _chunks(stream, self.limits):
            if (piece := self._regular(chunk, line, width)) is None:
                yield from grid_pieces(starting_in(chunk), width)
            else:
                line += piece.height
                yield piece

    def _regular(self, chunk: str, line: int, width: int) -> pl.DataFrame | None:
        """The chunk's rows, if each is one line of exactly `width` well-formed fields."""
        if self.delimiter == " " or not self._suits_polars(chunk):
            return None
        columns = text_columns(width)
        # Behind a header, polars cannot mistake the first bytes for a compressed file.
        data = (self.delimiter.join(columns) + "\n" + chunk).encode()
        if _count(data, "\n") * width > len(data):
            return None  # Padding so many short rows could exhaust the memory.
        try:
            quote = None if self.quoting is False else '"'
            piece = pl.read_csv(data, separator=self.delimiter, quote_char=quote, schema=columns)
        except pl.exceptions.PolarsError:
            return None
        if piece.to_series(-1).has_nulls() and self._has_short_row(piece, data):
            return None
        lines = pl.Series(LINE, np.arange(line, line + piece.height))
        return piece.hstack([lines, pl.Series(FIELDS, np.full(piece.height, width))])

    def _suits_polars(self, chunk: str) -> bool:
        if '"' not in chunk and "\r" not in chunk:
            return True
        if self.quoting is False:
            return chunk.count("\r") == chunk.count("\r\n")
        mark = f"\\x{ord(self.delimiter):02x}"
        field = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{mark}]*)'
        pattern = rf"\A{field}(?:(?:{mark}|\r?\n){field})*\z"
        text = pl.Series([chunk]).str
        has_formula = text.contains('"=""', literal=True).item()
        return not has_formula and bool(text.contains(pattern).item())

    def _has_short_row(self, piece: pl.DataFrame, data: bytes) -> bool:
        """Polars pads short rows in silence, so the delimiters are counted."""
        marks = _count(data, self.delimiter)
        if b'"' in data:
            quoted = pl.all().str.count_matches(self.delimiter, literal=True).sum()
            marks -= sum(piece.select(quoted).row(0))
        return marks != (piece.height + 1) * (piece.width - 1)

    def records(self, lines: Iterable[str], line: int) -> Iterator[Record]:
        """Records from `line`, except blank lines. No line is taken before it is needed."""
        taken: list[str] = []

        def feed() -> Iterator[str]:
            length = 0
            for text in lines:
                length = length + len(text) if taken else 0
                _check_row_length(length, self.limits, f"The quote on line {line} runs on")
                text = self._spaced(text)
                taken.append(self._unescaped(text) if '\\"' in text and not taken else text)
                yield taken[-1]
            if taken:
                raise self._open_quote(line)

        for cells in self._reader(feed()):
            # A stray quote would swallow rows up to the next one; a real cell ends at a delimiter.
            if len(taken) > 1 and not self._closes_its_quotes(taken):
                raise self._open_quote(line)
            if taken[1:] and self.quoting is None and swallows_rows(taken, cells, self.delimiter):
                raise self._stray_quotes(line, line + len(taken) - 1)
            if any('="' in text for text in taken):
                cells = [_TEXT_FORMULA.sub(r"\1", cell) for cell in cells]
            start, line = line, line + len(taken)
            taken.clear()
            if cells:
                yield Record(start, cells, line)

    def _unescaped(self, line: str) -> str:
        """Databases write a quote as \\". A row is read so only if it makes no sense otherwise."""
        doubled = _ESCAPE.sub(lambda pair: '""' if pair[0] == '\\"' else pair[0], line)
        is_escaped = not self._closes_its_quotes([line]) and self._closes_its_quotes([doubled])
        return doubled if is_escaped else line

    def _closes_its_quotes(self, lines: list[str]) -> bool:
        try:
            list(self._reader(lines, strict=True))
        except csv.Error:
            return False
        return True

    def _open_quote(self, line: int) -> Exception:
        return unreadable_file(
            f"A quote in the row on line {line} is never closed. "
            'Close it, and write a quote inside a quoted value twice (""), not as \\". '
            "If quotes are just text in this file, set the option `quoting` to false."
        )

    def _stray_quotes(self, first: int, last: int) -> Exception:
        return unreadable_file(
            f"A quote on line {first} closes on line {last}, yet each of those lines looks like a "
            "row. Set the option `quoting` to false if they are rows, or to true if they are one."
        )
