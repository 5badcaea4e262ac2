"""Quotes that were never meant as quoting, such as the two in `"Big box` and `Pipe 12"`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from slopewise.tables.cells import normal
from slopewise.tables.evidence import Kind, kind_of


def are_quotes_text(chunks: Iterable[str], delimiter: str) -> bool:
    """Whether a file is better read without quoting. `chunks` end where lines do.

    It is if a field opens a quote that its line does not close well, and yet each such line is a
    whole row. The lines of a quoted value that runs on never all are, unless it holds delimiters.
    """
    mark = f"\\x{ord(delimiter):02x}"
    field = rf'(?:"(?:[^"]|""|\\")*"|[^"{mark}]*)'
    widths, odd_widths = Counter[int](), set[int]()
    is_opened = False
    for chunk in chunks:
        if widths and '"' not in chunk:
            continue
        lines = pl.Series(re.split(r"\r\n?|\n", chunk) if "\r" in chunk else chunk.split("\n"))
        counts = lines.str.count_matches(delimiter, literal=True)
        opens = lines.str.contains(f'(?:^|{mark})"')
        odd = ~lines.str.contains(rf"\A{field}(?:{mark}{field})*\z")
        widths.update(counts.filter(lines != "").head(1000).to_list())
        odd_widths.update(counts.filter(odd).unique().to_list())
        if 2 * (opens & ~odd).sum() > len(lines):  # Its writer does quote, and slipped.
            return False
        is_opened = is_opened or (opens & odd).any()
    usual = max(widths, key=widths.__getitem__, default=0)
    return is_opened and usual > 0 and odd_widths == {usual}


def swallows_rows(lines: Sequence[str], cells: Sequence[str], delimiter: str) -> bool:
    """Whether each line of one record is a whole row, which holds values where the record does."""
    rows = [line.split(delimiter) for line in lines if line.strip()]
    if len(cells) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    alike = False
    for position, cell in enumerate(map(normal, cells)):
        column = [normal(row[position]) for row in rows]
        if kind_of(cell).is_value:
            if Kind.WORD in map(kind_of, column):
                return False
            alike = True
        alike = alike or (bool(cell) and column.count(cell) > 1)
    return alike
