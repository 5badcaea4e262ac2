"""Where the table starts in a grid of text, and what its columns are called."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError
from slopewise.tables.formats.headings import (
    MOST_TITLES,
    Record,
    count_titles,
    is_header,
    is_like_data,
    is_units,
)
from slopewise.tables.formats.source import Header, Reading, no_rows
from slopewise.tables.schema import Schema

_HEAD_ROWS = 100
_HEAD_CELLS = 100_000


@dataclass(frozen=True)
class Layout:
    titles: Sequence[Record]
    """Rows that are left out, above the first row of data."""
    heading: Record | None
    header: Header
    skip_rows: int
    first_line: int
    findings: Sequence[Finding] = ()


def find_layout(
    records: Iterable[Record], reading: Reading, skipped: Iterable[Record], quoted: bool = False
) -> Layout:
    """Lay out a grid from its first records, which follow those `skipped` by the option.

    `quoted` says that every cell of the first record was in quotes.
    """
    head, empty_lines = _head(records)
    layout = _lay_out(head, empty_lines, reading, quoted)
    body = [record for record in head if record.line >= layout.first_line]
    lost_names = layout.heading is None and reading.options.header is None
    above = [r for r in deque(skipped, _HEAD_ROWS) if len(r.cells) == len(head[-1].cells)]
    lost = [
        record.line
        for record in above
        if is_like_data(record, body)
        or (lost_names and record.next_line == head[0].line and all(record.texts))
    ]
    if not lost:
        return layout
    message = (
        f"The option `skip_rows` left out lines that look like part of the table, such as line "
        f"{lost[-1]}. It counts the lines above the header; lower it, or remove it."
    )
    finding = Finding(code="rows_left_out", message=message, remedies=({"skip_rows": None},))
    return replace(layout, findings=[finding])


def _lay_out(head: list[Record], empty_lines: list[int], reading: Reading, quoted: bool) -> Layout:
    options = reading.options
    if not head:
        raise no_rows()
    # Before the rows are studied, which takes seconds when they are far too wide.
    width = _usual_width(head)
    reading.limits.check("max_columns", width, f"The table has {width:,} columns")
    named = _naming_row(head, reading) if reading.like else None
    start = 0
    if options.skip_rows is None:
        start = count_titles(head) if named is None else named
    first, below = head[start], head[start + 1 :]
    has_header = options.header
    if has_header is None:
        has_header = start == named or is_header(first, below, reading.like)
    if not has_header:
        header = _numbered(head[start:], reading)
        return Layout(head[:start], None, header, first.line - 1, first.line)
    if not below:
        raise no_rows(
            "Its only row was taken for column names; set `header` to false if it is data."
        )
    units = below[:1] if options.skip_rows is None and is_units(below[0], below[1:]) else []
    header = Header.of(_names(first, below, quoted), reading.limits)
    above = [first, *units][-1].line
    first_line = min(line for line in (*empty_lines, below[len(units)].line) if line > above)
    return Layout(head[:start] + units, first, header, first.line - 1, first_line)


def _head(records: Iterable[Record]) -> tuple[list[Record], list[int]]:
    """The first records that hold more than a ruler, and the lines of empty ones among them."""
    head: list[Record] = []
    empty_lines = []
    cells = 0
    for record in records:
        if not record.filled:
            empty_lines.append(record.line)
        elif not _is_ruler("".join(record.texts)):
            head.append(record)
            cells += len(record.cells)
        if len(head) == _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) > 5):
            break
    return head, empty_lines


def _usual_width(head: Sequence[Record]) -> int:
    return Counter(len(record.cells) for record in head).most_common(1)[0][0]


def _names(heading: Record, below: Sequence[Record], quoted: bool) -> Sequence[str]:
    """The header's cells, lined up with the rows where NumPy and R leave them one out of step."""
    cells, widths = heading.cells, {len(record.cells) for record in below}
    if cells[0] == "#" and widths == {len(cells) - 1}:
        return cells[1:]
    if widths != {len(cells) + 1} or not any(record.texts[-1] for record in below):
        return cells
    labels = [record.texts[0] for record in below]
    numbered = len(labels) > 2 and labels == [str(row + 1) for row in range(len(labels))]
    return ["", *cells] if numbered or (quoted and len(set(labels)) == len(labels)) else cells


def _is_ruler(text: str) -> bool:
    return not text.strip("-=+:| ") and ("---" in text or "===" in text)


def _naming_row(head: Sequence[Record], reading: Reading) -> int | None:
    """The row that names most of a model's columns, if any row names one."""
    rows = [record.texts for record in head[:MOST_TITLES]]
    counts = [len(reading.rules.keys() & row) for row in rows]
    if max(counts) < 2:
        counts = [len(reading.rules.keys() & reading.as_known(row)) for row in rows]
    best = counts.index(max(counts))
    is_data = counts[best] * 2 <= head[best].filled and head[best].has_values
    return best if counts[best] and not is_data else None


def _numbered(head: Sequence[Record], reading: Reading) -> Header:
    """Names for a file with no header: numbers, or a model's own names if the width is right."""
    width = _usual_width(head)
    used = max(i + 1 for record in head for i, text in enumerate(record.texts) if text)
    used = min(used, width)
    names = [f"column_{position}" for position in range(1, width + 1)]
    if reading.like:
        known = _names_by_width(reading.like, reading.target, used, width)
        names[: len(known)] = known
        used = len(known)
    header = Header.of(names, reading.limits)
    return Header(header.names, frozenset(header.names[used:]))


def _names_by_width(like: Schema, target: str | None, used: int, width: int) -> list[str]:
    names = [rule.name for rule in like.columns]
    inputs = [name for name in names if name != target]
    # Empty cells at the end of each row may be a target left blank, or a trailing delimiter.
    target_is_last = names[: len(inputs)] == inputs
    for choice in (names, inputs) if target_is_last or used != len(inputs) else (inputs, names):
        if used <= len(choice) <= width:
            return choice
    raise InvalidInputError(
        "wrong_width",
        f"The file has no header and {used} columns, but the training file had {len(names)}"
        + (f" ({len(inputs)} without the target)" if inputs != names else "")
        + ". Add a header that names the columns, or give them all in the training file's order.",
    )
