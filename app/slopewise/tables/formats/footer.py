"""Totals and notes below a table, which would otherwise be trained on as rows."""

import math
import re

import polars as pl

from slopewise.tables.cells import normal, parse_number
from slopewise.tables.evidence import Kind, kind_of

MOST_FOOTER_ROWS = 100

TOTAL_LABEL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?tota(?:ls?|le|al|ux)(?: général| general| geral)?"
    r"|summe|gesamt(?:summe|ergebnis)?|итого|всего|合计|总计|合計|総計|합계",
    re.IGNORECASE,
)
_SUMMARY_LABEL = re.compile(
    rf"(?:{TOTAL_LABEL.pattern}|sum|average|avg|mean|median|count) ?[:.]?", re.IGNORECASE
)
_NOTE = re.compile(
    r"(?:sources?|notes?)\b|generated |exported |[*#©`\x1a]|\(?\d+ rows", re.IGNORECASE
)
_FEWEST_SUMMED_ROWS = 3


def count_footer_rows(cells: pl.DataFrame, lines: pl.Series, fields: pl.Series) -> int:
    """How many of the last rows are not data. `cells` is the end of the table, or all of it."""
    end = candidate = cells.height
    while candidate > max(1, cells.height - MOST_FOOTER_ROWS):
        candidate -= 1
        row = [normal(cell or "") for cell in cells.row(candidate)]
        if _is_total(row, cells.head(candidate)):
            end = candidate
        elif len(row) > 1 and not any(row[1:]) and kind_of(row[0]) is Kind.WORD:
            # A lone text is a note only on some sign; so is then every lone text below it.
            set_apart = lines[candidate] > lines[candidate - 1] + 1 or fields[candidate] == 1
            among_values = kind_of(normal(cells.item(0, 0) or "")).is_value
            if set_apart or among_values or _NOTE.match(row[0]):
                end = candidate
        else:
            break
    return cells.height - end


def _is_total(row: list[str], above: pl.DataFrame) -> bool:
    words = [position for position, text in enumerate(row) if kind_of(text) is Kind.WORD]
    if not words:
        return not row[0] and _summed_columns(row, above) > 1
    label = row[words[0]]
    if not (_SUMMARY_LABEL.fullmatch(label) or TOTAL_LABEL.search(label)):
        return False
    is_level = (above.to_series(words[0]).str.strip_chars() == label).any()
    if len(words) == 1 and _SUMMARY_LABEL.fullmatch(label) and not is_level:
        return True
    return _summed_columns(row, above) > 0


def _summed_columns(row: list[str], above: pl.DataFrame) -> int:
    """How many of the row's numbers are the sums of their columns."""
    if above.height < _FEWEST_SUMMED_ROWS:
        return 0
    numbers = [position for position, text in enumerate(row) if kind_of(text).is_number][-5:]
    return sum(
        any(_is_sum(row[position], above.to_series(position), mark) for mark in ".,")
        for position in numbers
    )


def _is_sum(text: str, column: pl.Series, decimal: str) -> bool:
    total = parse_number(text, decimal)
    if not total:
        return False
    parts = [parse_number(normal(cell), decimal) or 0 for cell in column.drop_nulls()]
    return total not in parts and math.isclose(total, sum(parts), rel_tol=1e-4)
