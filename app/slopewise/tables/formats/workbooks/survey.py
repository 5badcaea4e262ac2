"""What calamine does not report: how large a workbook is once loaded, and how numbers are shown.

A sheet is loaded as a full rectangle, so one far cell could exhaust the memory.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slopewise.tables.formats.source import check_density

FREE_CELLS = 5_000_000
UNSAVED = "="
"""In place of a number format, for a formula whose result the file does not hold."""

_PERCENT_IDS = (9, 10)
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')

Looks = Mapping[int, Counter[str]]
"""By column from 0, how many of a sheet's numbers have each format."""


class Filled(NamedTuple):
    """A cell that holds something. Positions count from 0."""

    sheet: int
    row: int
    column: int
    look: str | None
    """The format of a number, or UNSAVED."""


class Merge(NamedTuple):
    """A cell that is merged down its column, from the row `top` to the row `bottom`."""

    sheet: int
    column: int
    top: int
    bottom: int


def number_formats(ids: Iterable[int], custom: Mapping[int, str]) -> dict[int, str]:
    """The format of each style, without its literal text. Only percentages are built in."""
    known = dict.fromkeys(_PERCENT_IDS, "0%") | dict(custom)
    return {style: _LITERAL.sub("", known.get(number, "")) for style, number in enumerate(ids)}


def survey(cells: Iterable[Filled], most_cells: int) -> Mapping[int, Looks]:
    """Each sheet's looks. `most_cells` is how many the file has room for."""
    looks = defaultdict[int, defaultdict[int, Counter[str]]](lambda: defaultdict(Counter))
    sheet = height = width = earlier = filled = 0
    for cell in cells:
        if cell.sheet != sheet:
            sheet, earlier, height, width = cell.sheet, earlier + height * width, 0, 0
            check_density(earlier, min(filled, most_cells), FREE_CELLS)
        height, width, filled = max(height, cell.row + 1), max(width, cell.column + 1), filled + 1
        if cell.look is not None:
            looks[sheet][cell.column][cell.look] += 1
    check_density(earlier + height * width, min(filled, most_cells), FREE_CELLS)
    return looks


def percent_columns(looks: Looks) -> set[int]:
    """Those in which at least half of the numbers are shown as percentages."""
    return {
        column
        for column, counts in looks.items()
        if 2 * sum(count for look, count in counts.items() if "%" in look) >= counts.total()
    }


def padded_columns(looks: Looks) -> dict[int, int]:
    """Those whose format fills numbers up with zeros, as `00000` does, and to how many digits."""
    usual = {column: counts.most_common(1)[0][0] for column, counts in looks.items()}
    return {column: len(look) for column, look in usual.items() if re.fullmatch("0{2,30}", look)}
