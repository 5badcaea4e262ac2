"""The cells of xls and xlsb files, which are streams of records. See [MS-XLS] and [MS-XLSB]."""

from collections.abc import Iterator
from pathlib import Path
from struct import unpack_from
from zipfile import ZipFile

import olefile

from slopewise.errors import InvalidInputError
from slopewise.tables.formats.damage import damaged, library_reading, open_member
from slopewise.tables.formats.workbooks.survey import Filled, number_formats
from slopewise.tables.formats.workbooks.xml_books import linked_parts

Records = Iterator[tuple[int, bytes]]

_END, _PASSWORD, _SHEET, _STYLE, _FORMAT, _DIMENSIONS = 0x0A, 0x2F, 0x85, 0xE0, 0x41E, 0x200
_NUMBERS, _RUN_OF_NUMBERS, _OTHER_CELLS = (0x203, 0x27E, 0x06), 0xBD, (0xFD, 0x204, 0x205, 0xD6)
_XLS_ROWS, _XLS_COLUMNS = 65_536, 256

_B_ROW, _B_FORMAT, _B_STYLE, _B_SHEET, _B_CELL_STYLES = 0, 44, 47, 156, 617
_B_NUMBERS, _B_CELLS = (2, 5, 9), range(2, 12)


def xls_cells(path: Path) -> Iterator[Filled]:
    stream = _xls_stream(path)
    starts, ids, custom = [], [], {}
    for kind, data in _xls_records(stream, 0):
        if kind == _PASSWORD:
            raise _locked()
        if kind == _SHEET:
            starts.append(unpack_from("<I", data)[0])
        elif kind == _STYLE:
            ids.append(unpack_from("<2xH", data)[0])
        elif kind == _FORMAT:
            codec = "utf-16-le" if data[4:5] == b"\1" else "latin-1"
            custom[unpack_from("<H", data)[0]] = data[5:].decode(codec, "replace")
    formats, read = number_formats(ids, custom), 0
    for sheet, start in enumerate(starts):
        for kind, data in _xls_records(stream, start):
            if (read := read + 4 + len(data)) > len(stream):
                raise damaged("its sheets overlap")
            if kind in _NUMBERS or kind in _OTHER_CELLS:
                row, column, style = unpack_from("<3H", data)
                yield Filled(sheet, row, column, formats.get(style) if kind in _NUMBERS else None)
            elif kind == _RUN_OF_NUMBERS:
                row, first = unpack_from("<2H", data)
                for column, at in enumerate(range(4, len(data) - 2, 6), first):
                    yield Filled(sheet, row, column, formats.get(unpack_from("<H", data, at)[0]))
            elif kind == _DIMENSIONS and len(data) == 14:
                _, height, _, width = unpack_from("<2I2H", data)
                if height > _XLS_ROWS or width > _XLS_COLUMNS + 1:
                    raise damaged("a sheet is larger than the format allows")


def _xls_stream(path: Path) -> bytes:
    with path.open("rb") as file, library_reading(), olefile.OleFileIO(file) as container:
        names = [name for name in ("Workbook", "Book") if container.exists(name)]
        # A stream that claims more than the file holds would be read round and round.
        fits = bool(names) and container.get_size(names[0]) <= path.stat().st_size
        stream = container.openstream(names[0]).read() if fits else b""
    if not names:
        raise _locked()
    if not stream:
        raise damaged("its sheets are cut off")
    return stream


def _xls_records(stream: bytes, at: int) -> Records:
    while at + 4 <= len(stream):
        kind, size = unpack_from("<2H", stream, at)
        if kind == _END:
            return
        yield kind, stream[at + 4 : (at := at + 4 + size)]


def _locked() -> InvalidInputError:
    return InvalidInputError(
        "unsupported_format",
        "The file is a password-protected workbook, or an Office document that is no workbook. "
        "Save the table without a password, as CSV or xlsx.",
    )


def xlsb_cells(archive: ZipFile) -> Iterator[Filled]:
    ids, custom = list[int](), {}
    for kind, data in _xlsb_records(archive, "xl/styles.bin"):
        if kind == _B_CELL_STYLES:
            ids.clear()
        elif kind == _B_STYLE:
            ids.append(unpack_from("<2xH", data)[0])
        elif kind == _B_FORMAT:
            custom[unpack_from("<H", data)[0]] = _wide_text(data, 2)
    formats = number_formats(ids, custom)
    parts = linked_parts(archive, "xl/_rels/workbook.bin.rels")
    book = _xlsb_records(archive, "xl/workbook.bin")
    sheets = [parts.get(_wide_text(data, 8), "") for kind, data in book if kind == _B_SHEET]
    if len(set(sheets) - {""}) < len(sheets) - sheets.count(""):
        raise damaged("its sheets overlap")
    for sheet, part in enumerate(sheets):
        row = 0
        for kind, data in _xlsb_records(archive, part):
            if kind == _B_ROW:
                [row] = unpack_from("<I", data)
            elif kind in _B_CELLS:
                column, style = unpack_from("<IH", data)
                yield Filled(sheet, row, column, formats.get(style) if kind in _B_NUMBERS else None)


def _xlsb_records(archive: ZipFile, part: str) -> Records:
    if part not in archive.namelist():
        return
    with open_member(archive, part) as member:
        stream, at = member.read(), 0
    while at < len(stream):
        kind, at = _varint(stream, at, 2)
        size, at = _varint(stream, at, 4)
        yield kind, stream[at : (at := at + size)]


def _varint(stream: bytes, at: int, most_bytes: int) -> tuple[int, int]:
    """Seven bits a byte, the lowest first; and where it ends."""
    number = 0
    for place, byte in enumerate(stream[at : at + most_bytes]):
        number, at = number | (byte & 0x7F) << 7 * place, at + 1
        if byte < 0x80:
            break
    return number, at


def _wide_text(data: bytes, at: int) -> str:
    [length] = unpack_from("<I", data, at)
    return data[at + 4 : at + 4 + 2 * length].decode("utf-16-le", "replace")
