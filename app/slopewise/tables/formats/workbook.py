"""xlsx workbooks. A sheet is a grid of text, like a CSV file."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.tables.formats.damage import library_reading, open_archive, open_member
from slopewise.tables.formats.grid import grid_pieces, grid_source
from slopewise.tables.formats.headings import Record
from slopewise.tables.formats.layout import find_layout
from slopewise.tables.formats.percentages import percent_columns
from slopewise.tables.formats.source import (
    Reading,
    Source,
    check_density,
    no_rows,
    number_text,
)
from slopewise.tables.schema import ReadAs
from slopewise.wording import listed, shown

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d{1,12})["'][^>]*(?<!/)>""")
_FREE_CELLS = 5_000_000


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def open_workbook(reading: Reading) -> Source:
    _check_size(reading)
    with reading.path.open("rb") as file, library_reading():
        workbook = CalamineWorkbook.from_filelike(file)
    with workbook:
        sheet, findings = _choose_sheet(workbook, reading)
    layout = find_layout(_records(sheet, (reading.options.skip_rows or 0) + 1), reading)
    names = layout.header.names
    percents = _percent_positions(reading, sheet, reading.as_known(names))
    rules = reading.like.columns if reading.like else ()
    as_shown = [percents[r.name] for r in rules if r.percent == "written" and r.name in percents]
    source = grid_source(
        lambda: grid_pieces(_records(sheet, layout.first_line, as_shown), len(names)),
        layout,
        ReadAs(format="xlsx", sheet=sheet.name),
        reading,
        findings,
    )
    return replace(source, declared=dict.fromkeys(percents, "percent"))


def _percent_positions(reading: Reading, sheet: CalamineSheet, names: list[str]) -> dict[str, int]:
    first = sheet.start[1] + 1 if sheet.start else 1
    with open_archive(reading.path) as archive:
        columns = set(map(_column_number, percent_columns(archive, sheet.name)))
    return {name: position for position, name in enumerate(names) if first + position in columns}


def _check_size(reading: Reading) -> None:
    with open_archive(reading.path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        reading.limits.check("max_unpacked_bytes", size, f"The workbook unpacks to {size:,} bytes")
        for member in archive.infolist():
            with open_member(archive, member) as xml:
                _check_extent(xml)


def _check_extent(xml: IO[bytes]) -> None:
    """A sheet is loaded as a full rectangle, so one far cell could exhaust the memory."""
    filled, last_row, last_column = 0, 0, 0
    tail = b""
    while chunk := xml.read(1 << 20):
        cells = _FILLED_CELL.findall(tail + chunk)
        tail = chunk[-200:]
        filled += len(cells)
        last_row = max([last_row, *(int(row) for row in {row for _, row in cells})])
        last_column = max([last_column, *map(_column_number, {column for column, _ in cells})])
    check_density(last_row * last_column, filled, _FREE_CELLS)


def _column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(reversed(letters[:8])))


def _choose_sheet(
    workbook: CalamineWorkbook, reading: Reading
) -> tuple[CalamineSheet, list[Finding]]:
    if reading.options.sheet is not None:
        return _load(workbook, _sheet_name(workbook, reading.options.sheet)), []
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for name in names if (sheet := _load(workbook, name)).height]
    if not filled:
        raise no_rows()
    # A cover sheet or a sheet of notes often comes before the table.
    trained = reading.like and reading.like.read_as.sheet
    chosen = max(filled, key=lambda s: (s.name == trained, s.height > 1, s.width > 1))
    if not (others := [sheet.name for sheet in filled if sheet is not chosen]):
        return chosen, []
    message = (
        f"Only the sheet {shown(chosen.name)} was read. "
        f"To read another ({listed(others)}), set the option `sheet`."
    )
    remedies = tuple({"sheet": name} for name in others)
    return chosen, [Finding(code="other_sheets", message=message, remedies=remedies)]


def _load(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    with library_reading():
        return workbook.get_sheet_by_name(name, load_merged_cells=True)


def _sheet_name(workbook: CalamineWorkbook, wanted: str | int) -> str:
    names = workbook.sheet_names
    if isinstance(wanted, int) and wanted < len(names):
        return names[wanted]
    if isinstance(wanted, str) and wanted in names:
        return wanted
    raise InvalidInputError(
        "unknown_sheet",
        f"The workbook has no sheet {shown(wanted)}. "
        f"Its sheets are {listed(names)}.{did_you_mean(str(wanted), names)}",
    )


def _records(
    sheet: CalamineSheet, first_line: int, percents: Collection[int] = ()
) -> Iterator[Record]:
    """The sheet's rows. A cell merged down a column holds its value for each of those rows."""
    offset = sheet.start[1] if sheet.start else 0
    merges = defaultdict(list)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and 0 <= left - offset < sheet.width:
            merges[top].append((left - offset, bottom))
    carried: dict[int, tuple[str, int]] = {}
    for index, row in enumerate(_rows(sheet)):
        cells = [_text(cell) for cell in row]
        for column in percents:
            if type(row[column]) in (int, float):
                cells[column] = number_text(float(Decimal(cells[column]).scaleb(2))) + "%"
        for column, (text, bottom) in carried.items():
            if index <= bottom:
                cells[column] = text
        carried |= {column: (cells[column], bottom) for column, bottom in merges.get(index, ())}
        if index + 1 >= first_line:
            yield Record(index + 1, cells, index + 2)


def _rows(sheet: CalamineSheet) -> Iterator[Sequence[object]]:
    with library_reading():
        yield from sheet.iter_rows() if sheet.height else ()


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return number_text(cell)
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, timedelta):
        return number_text(cell.total_seconds())
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
