"""A workbook's sheet is a grid of text, like a CSV file."""

import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.tables.formats.damage import library_reading, open_archive, open_member, unpacking
from slopewise.tables.formats.grid import grid_pieces, grid_source
from slopewise.tables.formats.headings import Record
from slopewise.tables.formats.layout import find_layout
from slopewise.tables.formats.source import Declared, Reading, Source, no_rows, number_text
from slopewise.tables.formats.workbooks.binary_books import xls_cells, xlsb_cells
from slopewise.tables.formats.workbooks.survey import (
    UNSAVED,
    Looks,
    Merge,
    padded_columns,
    percent_columns,
    survey,
)
from slopewise.tables.formats.workbooks.xml_books import (
    check_xlsx_extent,
    first_xlsx_cells,
    ods_cells,
)
from slopewise.tables.schema import Format, ReadAs
from slopewise.wording import listed, shown

_MAIN_PARTS: dict[str, Format] = {
    "xl/workbook.xml": "xlsx",
    "xl/workbook.bin": "xlsb",
    "content.xml": "ods",
}
_CELL_BYTES = 6
_FIRST_ROWS = 100


def workbook_format(archive: zipfile.ZipFile) -> Format | None:
    found = _MAIN_PARTS.keys() & archive.namelist()
    return _MAIN_PARTS[found.pop()] if len(found) == 1 else None


def open_workbook(reading: Reading, kind: Format) -> Source:
    merges: list[Merge] = []
    surveyed = _survey(reading, kind, merges)
    with reading.path.open("rb") as file, library_reading():
        workbook = CalamineWorkbook.from_filelike(file)
    with workbook:
        sheet, findings = _choose_sheet(workbook, reading, kind)
        number = workbook.sheet_names.index(sheet.name)
    merges = [merge for merge in merges if merge.sheet == number]
    for (top, left), (bottom, right) in () if kind == "ods" else sheet.merged_cell_ranges:
        if left == right:
            merges.append(Merge(number, left, top, bottom))
    if kind == "xlsx":
        with open_archive(reading.path) as archive:
            surveyed = survey(first_xlsx_cells(archive, number), 0)
    offset = sheet.start[1] if sheet.start else 0
    looks = {column - offset: counts for column, counts in surveyed.get(number, {}).items()}
    skipped = reading.options.skip_rows or 0
    above = islice(_records(sheet, merges, 1), skipped)
    layout = find_layout(_records(sheet, merges, skipped + 1), reading, above)
    names = dict(enumerate(reading.as_known(layout.header.names)))
    looks = {position: counts for position, counts in looks.items() if position in names}
    rules = {i: reading.rules[name] for i, name in names.items() if name in reading.rules}
    percents = percent_columns(looks)
    as_shown = [i for i in percents if i in rules and rules[i].percent == "written"]
    # A model that took such a column for numbers goes on doing so.
    widths = {
        i: n for i, n in padded_columns(looks).items() if not (i in rules and rules[i].decimal)
    }
    source = grid_source(
        lambda: grid_pieces(
            _records(sheet, merges, layout.first_line, as_shown, widths), len(names)
        ),
        layout,
        ReadAs(format=kind, sheet=sheet.name),
        reading,
        [*findings, *_unsaved_formulas(looks, names)],
    )
    declared: dict[str, Declared] = {names[position]: "percent" for position in percents}
    for row in islice(_rows(sheet), layout.first_line + _FIRST_ROWS):
        declared |= {
            n: "duration"
            for n, c in zip(names.values(), row, strict=False)
            if isinstance(c, timedelta)
        }
    return replace(source, declared=declared)


def _survey(reading: Reading, kind: Format, merges: list[Merge]) -> Mapping[int, Looks]:
    """Refuses a workbook that is too large to load. An xlsx sheet's looks are left for later.

    Calamine does not report the merged cells of ods, so they are added to `merges`.
    """
    if kind == "xls":
        size = reading.path.stat().st_size
        reading.limits.check("max_unpacked_bytes", size, f"The workbook holds {size:,} bytes")
        with unpacking():
            return survey(xls_cells(reading.path), size // _CELL_BYTES)
    with open_archive(reading.path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        reading.limits.check("max_unpacked_bytes", size, f"The workbook unpacks to {size:,} bytes")
        if kind != "xlsx":
            cells = (
                xlsb_cells(archive)
                if kind == "xlsb"
                else ods_cells(archive, reading.limits, merges)
            )
            return survey(cells, size // _CELL_BYTES)
        for member in archive.infolist():
            with open_member(archive, member) as xml:
                check_xlsx_extent(xml)
    return {}


def _unsaved_formulas(looks: Looks, names: Mapping[int, str]) -> Iterator[Finding]:
    if columns := tuple(names[i] for i, counts in sorted(looks.items()) if UNSAVED in counts):
        message = (
            f"The workbook holds formulas in {listed(columns)} but not their results, so those "
            "cells are missing or 0. Open it in a spreadsheet program, and save it again."
        )
        yield Finding(code="unsaved_formulas", message=message, columns=columns)


def _choose_sheet(
    workbook: CalamineWorkbook, reading: Reading, kind: Format
) -> tuple[CalamineSheet, list[Finding]]:
    if reading.options.sheet is not None:
        return _load(workbook, _sheet_name(workbook, reading.options.sheet), kind), []
    names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    filled = [sheet for name in names if (sheet := _load(workbook, name, kind)).height]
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


def _load(workbook: CalamineWorkbook, name: str, kind: Format) -> CalamineSheet:
    with library_reading():
        return workbook.get_sheet_by_name(name, load_merged_cells=kind != "ods")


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
    sheet: CalamineSheet,
    merges: Sequence[Merge],
    first_line: int,
    percents: Collection[int] = (),
    widths: Mapping[int, int] | None = None,
) -> Iterator[Record]:
    """The sheet's rows. A cell merged down a column holds its value for each of those rows."""
    offset = sheet.start[1] if sheet.start else 0
    starting = defaultdict(list)
    for merge in merges:
        if 0 <= merge.column - offset < sheet.width:
            starting[merge.top].append((merge.column - offset, merge.bottom))
    carried: dict[int, tuple[str, int]] = {}
    for index, row in enumerate(_rows(sheet)):
        cells = [_text(cell) for cell in row]
        for column in percents:
            if type(row[column]) in (int, float):
                cells[column] = number_text(float(Decimal(cells[column]).scaleb(2))) + "%"
        for column, width in (widths or {}).items():
            if type(row[column]) in (int, float) and cells[column].isdigit():
                cells[column] = cells[column].zfill(width)
        for column, (text, bottom) in carried.items():
            if index <= bottom:
                cells[column] = text
        carried |= {column: (cells[column], bottom) for column, bottom in starting.get(index, ())}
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
