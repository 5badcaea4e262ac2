"""Totals and notes below a table, which would otherwise be trained on as rows."""

import math
import re

import polars as pl

from slopewise.tables.cells import normal, parse_number
from slopewise.tables.evidence import Kind, kind_of
from slopewise.tables.schema import Schema

MOST_FOOTER_ROWS = 100

TOTAL_LABEL = re.compile(
    r"(?:(?:grand|sub)[ -]?)?tota(?:ls?|le|al|ux)(?: général| general| geral)?"
    r"|summe|gesamt(?:summe|ergebnis)?|итого|всего|合计|总计|合計|総計|합계",
    re.IGNORECASE,
)
_STATISTIC = re.compile(r"sum|average|avg|mean|median|count", re.IGNORECASE)
_NOTE = re.compile(
    r"(?:sources?|notes?)\b|generated |exported |[*#©`\x1a]|\(?\d+ rows", re.IGNORECASE
)
_ROW_COUNT = re.compile(r"\(\d+ rows?(?: affected)?\)")
_FEWEST_SUMMED_ROWS = 3


def count_footer_rows(
    cells: pl.DataFrame, lines: pl.Series, fields: pl.Series, like: Schema | None
) -> int:
    """How many of the last rows are not data. `cells` is the end of the table, or all of it.

    A lone text or a row labelled `Average` may be data, so it goes only on some further sign, or
    with a total or a note above it.
    """
    levels = {level for rule in like.columns for level in rule.not_totals} if like else set()
    end = candidate = cells.height
    while candidate > max(1, cells.height - MOST_FOOTER_ROWS):
        candidate -= 1
        row = [normal(cell or "") for cell in cells.row(candidate)]
        if _is_total(row, cells.head(candidate), levels) or _ROW_COUNT.fullmatch("".join(row)):
            end = candidate
        elif len(row) > 1 and not any(row[1:]) and kind_of(row[0]) is Kind.WORD:
            set_apart = lines[candidate] > lines[candidate - 1] + 1 or fields[candidate] == 1
            among_values = kind_of(normal(cells.item(0, 0) or "")).is_value
            if set_apart or (among_values and " " in row[0]) or _NOTE.match(row[0]):
                end = candidate
        elif not _STATISTIC.fullmatch(row[0].rstrip(":.")):
            break
    return cells.height - end


def _is_total(row: list[str], above: pl.DataFrame, levels: set[str]) -> bool:
    words = [position for position, text in enumerate(row) if kind_of(text) is Kind.WORD]
    if not words:
        return not row[0] and _summed_columns(row, above) > 1
    label, column = row[words[0]].rstrip(":."), above.to_series(words[0]).str.strip_chars()
    if not (_STATISTIC.fullmatch(label) or TOTAL_LABEL.search(label)):
        return False
    is_unique = len(words) == 1 and not (column == row[words[0]]).any()
    is_label = TOTAL_LABEL.fullmatch(label) and label not in levels
    is_no_level = is_label or kind_of(column[0] or "").is_value
    return bool(is_unique and is_no_level) or _summed_columns(row, above) > 0


def _summed_columns(row: list[str], above: pl.DataFrame) -> int:
    """How many of the row's last numbers are the sums of their columns."""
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
