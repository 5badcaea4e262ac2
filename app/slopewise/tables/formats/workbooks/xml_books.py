"""The cells of xlsx and ods files, which are archives of XML."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

from slopewise.tables.formats.damage import damaged, open_member
from slopewise.tables.formats.source import check_density
from slopewise.tables.formats.workbooks.survey import (
    FREE_CELLS,
    UNSAVED,
    Filled,
    Merge,
    number_formats,
)
from slopewise.tables.options import ReadLimits

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d{1,12})["'][^>]*(?<!/)>""")
_SAMPLED_ELEMENTS = 100_000


def check_xlsx_extent(xml: IO[bytes]) -> None:
    """By a pattern, since parsing every cell would take longer than loading them."""
    filled, last_row, last_column = 0, 0, 0
    tail = b""
    while chunk := xml.read(1 << 20):
        cells = _FILLED_CELL.findall(tail + chunk)
        tail = chunk[-200:]
        filled += len(cells)
        last_row = max([last_row, *(int(row) for row in {row for _, row in cells})])
        last_column = max([last_column, *map(_column_number, {column for column, _ in cells})])
    check_density(last_row * last_column, filled, FREE_CELLS)


def first_xlsx_cells(archive: ZipFile, sheet: int) -> Iterator[Filled]:
    """The first numbers and formulas of one sheet, with no row."""
    book = _tree(archive, "xl/workbook.xml")
    links = [v for e in book.iterfind("{*}sheets/*") for k, v in e.items() if k.endswith("}id")]
    parts = linked_parts(archive, "xl/_rels/workbook.xml.rels")
    if sheet >= len(links) or links[sheet] not in parts:
        return
    styles = _tree(archive, "xl/styles.xml")
    custom = {
        _integer(entry.get("numFmtId")): entry.get("formatCode", "")
        for entry in styles.iterfind("{*}numFmts/*")
    }
    ids = (_integer(style.get("numFmtId")) for style in styles.iterfind("{*}cellXfs/*"))
    formats = number_formats(ids, custom)
    # Programs that cannot calculate leave a result empty or 0, and ask the spreadsheet to fill it.
    unsaved = ("", "0") if book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None else ("",)
    with open_member(archive, parts[links[sheet]]) as xml:
        for _, cell in islice(ElementTree.iterparse(xml), _SAMPLED_ELEMENTS):
            if len(cell) and cell.tag.endswith("}c") and cell.get("t", "n") == "n":
                column = _column_number(cell.get("r", "").rstrip("0123456789").encode()) - 1
                if cell.find("{*}f") is not None and cell.findtext("{*}v", "") in unsaved:
                    yield Filled(sheet, 0, column, UNSAVED)
                elif cell.findtext("{*}v"):
                    yield Filled(sheet, 0, column, formats.get(_integer(cell.get("s")), ""))


def linked_parts(archive: ZipFile, links: str) -> dict[str, str]:
    """The archive's members, by the ids that a workbook's part `links` gives them."""
    members = {name.lower(): name for name in archive.namelist()}
    targets = {
        link.get("Id", ""): "xl/" + link.get("Target", "").removeprefix("/").removeprefix("xl/")
        for link in _tree(archive, links)
    }
    return {link: members[to.lower()] for link, to in targets.items() if to.lower() in members}


def ods_cells(archive: ZipFile, limits: ReadLimits, merges: list[Merge]) -> Iterator[Filled]:
    """Equal neighbours are stored once, so each run gives its last cell. It fills `merges` too."""
    sheet = row = column = row_size = size = 0
    cells: list[tuple[int, str | None]] = []
    with open_member(archive, "content.xml") as xml:
        for _, element in ElementTree.iterparse(xml):
            tag = _local(element.tag)
            if tag not in ("table", "table-row", "table-cell", "covered-table-cell"):
                continue
            fields = {_local(name): value for name, value in element.items()}
            if tag == "table":
                sheet, row = sheet + 1, 0
            elif tag == "table-row":
                row += (repeats := _repeats(fields.get("number-rows-repeated")))
                yield from (Filled(sheet, row - 1, position, look) for position, look in cells)
                size += repeats * row_size
                limits.check("max_unpacked_bytes", size, "The workbook unpacks to too many bytes")
                cells, column, row_size = [], 0, 0
            else:
                column += (repeats := _repeats(fields.get("number-columns-repeated")))
                if len(element) or any("value" in name or name == "formula" for name in fields):
                    text, stored = "".join(element.itertext()), fields.get("string-value", "")
                    first = max(column - repeats, column - limits.max_columns)
                    look = _ods_look(fields, text)
                    cells += [(at, look) for at in (range(first, column) if look else [column - 1])]
                    down, across = (
                        _integer(fields.get(f"number-{way}-spanned")) for way in ("rows", "columns")
                    )
                    if down > 1 and across <= 1:
                        merges += [
                            Merge(sheet, at, row, row + down - 1) for at in range(first, column)
                        ]
                    row_size += repeats * (len(text) + len(stored))
            element.clear()


def _ods_look(fields: dict[str, str], shown: str) -> str | None:
    """From the text that the cell shows. `12345` does not say whether zeros would fill it up."""
    match fields.get("value-type"):
        case None if "formula" in fields:
            return UNSAVED
        case "percentage":
            return "0%"
        case "float" if shown.isdigit():
            return "0" * len(shown) if shown[0] == "0" and shown != "0" else None
        case "float":
            return ""
    return None


def _tree(archive: ZipFile, name: str) -> ElementTree.Element:
    if name not in archive.namelist():
        return ElementTree.Element("absent")
    with open_member(archive, name) as xml:
        return ElementTree.parse(xml).getroot()


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _integer(text: str | None) -> int:
    return int(text) if text and re.fullmatch("[0-9]{1,18}", text) else 0


def _repeats(text: str | None) -> int:
    if text is not None and not _integer(text):
        raise damaged(f"a row or a cell is repeated {text} times")
    return _integer(text) or 1


def _column_number(letters: bytes) -> int:
    return sum((letter & 31) * 26**place for place, letter in enumerate(reversed(letters[:8])))
