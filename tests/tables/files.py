"""Files for tests, and frames turned back into plain values."""

import io
import math

import openpyxl

from slopewise.engine.data.table import MISSING_CODE


def column(cells, name="x"):
    """A CSV file in which `name` holds these cells, beside a row counter."""
    quoted = ('"' + str(cell).replace('"', '""') + '"' for cell in cells)
    return f"n,{name}\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(quoted))


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def parquet(frame, **options):
    content = io.BytesIO()
    frame.write_parquet(content, **options)
    return content.getvalue()


def values(frame, name):
    cells = frame.values[name].tolist()
    if name in frame.levels:
        return [None if code == MISSING_CODE else frame.levels[name][code] for code in cells]
    return [None if math.isnan(cell) else cell for cell in cells]
