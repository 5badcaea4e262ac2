"""The same sheet as xlsx, xls, xlsb and ods. A cell is a value, or a value and its format."""

import io
import struct
import zipfile
from datetime import datetime

import openpyxl
import xlwt
from odf import opendocument, table, text


def _cells(rows):
    for row, cells in rows.items() if isinstance(rows, dict) else enumerate(rows):
        for column, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            value, look = cell if isinstance(cell, tuple) else (cell, "General")
            if value is not None:
                yield row, column, value, "yyyy-mm-dd" if isinstance(value, datetime) else look


def _saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def xlsx(rows):
    book = openpyxl.Workbook()
    for row, column, value, look in _cells(rows):
        book.active.cell(row + 1, column + 1, value).number_format = look
    return _saved(book)


def xls(rows):
    book, styles = xlwt.Workbook(), {}
    sheet = book.add_sheet("Sheet")
    for row, column, value, look in _cells(rows):
        sheet.write(row, column, value, styles.setdefault(look, xlwt.easyxf(num_format_str=look)))
    return _saved(book)


def ods(rows):
    sheet, last_row = table.Table(name="Sheet"), -1
    for row, column, value, look in _cells(rows):
        if row > last_row + 1:
            sheet.addElement(gap := table.TableRow(numberrowsrepeated=row - last_row - 1))
            gap.addElement(table.TableCell())
        if row > last_row:
            sheet.addElement(line := table.TableRow())
            last_row, last_column = row, -1
        if column > last_column + 1:
            line.addElement(table.TableCell(numbercolumnsrepeated=column - last_column - 1))
        if isinstance(value, bool):
            cell = table.TableCell(valuetype="boolean", booleanvalue=value)
        elif isinstance(value, datetime):
            cell = table.TableCell(valuetype="date", datevalue=value.isoformat())
        elif isinstance(value, str):
            cell = table.TableCell(valuetype="string")
        else:
            cell = table.TableCell(valuetype="percentage" if "%" in look else "float", value=value)
        cell.addElement(text.P(text=str(value).zfill(look.count("0"))))
        line.addElement(cell)
        last_column = column
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet)
    return _saved(book)


def _record(kind, data=b""):
    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128, number >> 7])

    return varint(kind) + varint(len(data)) + data


def _wide(words):
    encoded = words.encode("utf-16-le")
    return struct.pack("<I", len(encoded) // 2) + encoded


def xlsb(rows):
    """Written by the specification, [MS-XLSB], since no well-kept library writes it."""
    looks, cells, last_row = {"General": 0}, [], -1
    for row, column, value, look in _cells(rows):
        if row > last_row:
            cells.append(_record(0, struct.pack("<I13x", last_row := row)))
        place = struct.pack("<2I", column, looks.setdefault(look, len(looks)))
        if isinstance(value, datetime):
            value = (value - datetime(1899, 12, 30)).total_seconds() / 86_400
        if isinstance(value, bool):
            cells.append(_record(4, place + bytes([value])))
        elif isinstance(value, str):
            cells.append(_record(6, place + _wide(value)))
        else:
            cells.append(_record(5, place + struct.pack("<d", value)))
    count = struct.pack("<I", len(looks))
    parts = {
        "_rels/.rels": [_link("officeDocument", "xl/workbook.bin")],
        "xl/_rels/workbook.bin.rels": [_link("worksheet", "worksheets/sheet1.bin")],
        "xl/workbook.bin": [
            *(_record(131), _record(143)),
            _record(156, struct.pack("<2I", 0, 1) + _wide("rId1") + _wide("Sheet")),
            *(_record(144), _record(157, bytes(26)), _record(132)),
        ],
        "xl/styles.bin": [
            _record(615, count),
            *(_record(44, struct.pack("<H", 164 + n) + _wide(look)) for look, n in looks.items()),
            *(_record(616), _record(617, count)),
            *(_record(47, struct.pack("<2H12x", 0, 164 + n)) for n in looks.values()),
            _record(618),
        ],
        "xl/worksheets/sheet1.bin": [
            *(_record(129), _record(148, bytes(16)), _record(145)),
            *(*cells, _record(146), _record(130)),
        ],
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, records in parts.items():
            archive.writestr(name, b"".join(records))
    return content.getvalue()


def _link(kind, target):
    schemas = "http://schemas.openxmlformats.org"
    return (
        f'<Relationships xmlns="{schemas}/package/2006/relationships"><Relationship Id="rId1" '
        f'Type="{schemas}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
        "</Relationships>"
    ).encode()


WRITERS = [xlsx, xls, xlsb, ods]
