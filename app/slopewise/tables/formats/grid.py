"""The rows of a grid of text (a CSV file or a sheet) that belong to its table."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import polars as pl

from slopewise.documents import Finding
from slopewise.errors import InvalidInputError
from slopewise.tables.cells import normal
from slopewise.tables.formats.empty_rows import EmptyRows
from slopewise.tables.formats.footer import MOST_FOOTER_ROWS, count_footer_rows
from slopewise.tables.formats.headings import Record
from slopewise.tables.formats.layout import Layout
from slopewise.tables.formats.source import (
    FIELDS,
    LINE,
    Notes,
    Reading,
    Source,
    batched,
    check_density,
)
from slopewise.tables.formats.subtotals import split_subtotals
from slopewise.tables.schema import ReadAs
from slopewise.wording import counted, shown

_PIECE_CELLS = 500_000


def text_columns(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}


def grid_pieces(records: Iterable[Record], width: int) -> Iterator[pl.DataFrame]:
    """Records as pieces of a grid: `width` columns of text, then LINE and FIELDS."""
    rows = fields = 0
    for batch in batched(records, _PIECE_CELLS // (width + 10) + 1):
        rows += len(batch)
        fields += sum(len(record.cells) for record in batch)
        check_density(rows * width, fields, free=10 * _PIECE_CELLS)
        yield _piece(batch, width)


def _piece(records: Sequence[Record], width: int) -> pl.DataFrame:
    rows, fields = [], []
    for record in records:
        cells, count = record.cells, len(record.cells)
        if count != width:
            while count > width and not cells[count - 1].strip():
                count -= 1
            cells = [*cells[:width], *[""] * (width - count)]
        rows.append(cells)
        fields.append(count)
    columns = {name: [row[i] for row in rows] for i, name in enumerate(text_columns(width))}
    return pl.DataFrame(
        columns | {LINE: [record.line for record in records], FIELDS: fields},
        schema={**text_columns(width), LINE: pl.Int64, FIELDS: pl.Int64},
    )


def grid_source(
    pieces: Callable[[], Iterable[pl.DataFrame]],
    layout: Layout,
    read_as: ReadAs,
    reading: Reading,
    findings: Sequence[Finding],
    row_bytes: int = 0,
) -> Source:
    """The table in a grid, whose `pieces` start at the layout's first line."""
    width = len(layout.header.names)

    def blocks(size: int, notes: Notes) -> Iterator[pl.DataFrame]:
        for title in layout.titles:
            why = "as a heading, not a row of data"
            _left_out(notes, title.line, title.cells, why, "skip_rows")
        held, empty = None, EmptyRows(width, reading.keep_empty_rows)
        rows = (_without_headings(empty.take_from(piece), layout, notes) for piece in pieces())
        for piece in _without_subtotals(rows, width, reading, notes):
            held = piece if held is None else held.vstack(piece)
            while held.height >= size + MOST_FOOTER_ROWS:
                yield empty.restore(_checked(held.head(size), layout, notes), notes)
                held = held.slice(size)
        if held is not None:
            for block in _without_footer(held, width, reading, notes).iter_slices(size):
                yield empty.restore(_checked(block, layout, notes), notes)
        if (
            width == 1 and read_as.format == "csv"
        ):  # Only there is a last empty row written on purpose.
            yield from empty.rest(size)

    decisions = {"header": layout.heading is not None, "skip_rows": layout.skip_rows}
    return Source(
        read_as.model_copy(update=decisions),
        layout.header.names,
        blocks,
        [*findings, *layout.findings, *layout.header.findings],
        layout.header.unnamed,
        row_bytes,
    )


def _without_headings(piece: pl.DataFrame, layout: Layout, notes: Notes) -> pl.DataFrame:
    """Files that were joined end to end repeat their header."""
    heading = layout.heading
    if heading is None or len(heading.cells) != len(layout.header.names):
        return piece
    if heading.filled < 2 or heading.has_values:
        return piece
    last = max(position for position, text in enumerate(heading.texts) if text)
    suspects = piece.to_series(last).str.ends_with(heading.cells[last].lstrip())
    if not suspects.any():
        return piece
    repeats = [
        line
        for *cells, line, _ in piece.filter(suspects).iter_rows()
        if [normal(cell or "") for cell in cells] == heading.texts
    ]
    for line in repeats:
        notes.add("rows_left_out", f"Line {line} repeats the header, and was left out.")
    return piece.filter(~pl.col(LINE).is_in(repeats)) if repeats else piece


def _without_subtotals(
    pieces: Iterator[pl.DataFrame], width: int, reading: Reading, notes: Notes
) -> Iterator[pl.DataFrame]:
    if (footer := reading.options.skip_footer) == 0:
        yield from pieces
        return
    count, first = 0, ""
    for piece, subtotals in split_subtotals(pieces, width, footer or 0):
        if subtotals.height and not count:
            *cells, line, _ = subtotals.row(0)
            first = f"line {line} ({shown(_joined(cells))})"
        count += subtotals.height
        yield piece
    if count:
        message = (
            f"Left out, as the sums of the rows above them: {counted(count, 'subtotal')}, such as "
            f"{first}. Set `skip_footer` to 0 to keep every row."
        )
        notes.keep(Finding(code="rows_left_out", message=message, remedies=({"skip_footer": 0},)))


def _joined(cells: Sequence[str | None]) -> str:
    return ", ".join(filter(None, (normal(cell or "") for cell in cells)))


def _without_footer(last: pl.DataFrame, width: int, reading: Reading, notes: Notes) -> pl.DataFrame:
    count = reading.options.skip_footer
    found = (
        0
        if count == 0
        else count_footer_rows(last[:, :width], last[LINE], last[FIELDS], reading.like)
    )
    if count is None:
        count = found
        for *cells, line, _ in map(last.row, range(last.height - count, last.height)):
            _left_out(notes, line, cells, "as a total or a note below the table", "skip_footer")
    elif count > found:
        for *cells, line, _ in last.tail(count).head(count - found).iter_rows():
            if all(cells):
                _left_out(notes, line, cells, "as asked, though it looks like data", "skip_footer")
    notes.footer_rows = count
    return last.head(max(last.height - count, 0))


def _left_out(notes: Notes, line: int, cells: Sequence[str | None], why: str, option: str) -> None:
    text = _joined(cells)
    message = f"Line {line} ({shown(text)}) was left out {why}. Set `{option}` to change that."
    notes.add("rows_left_out", message)


def _checked(block: pl.DataFrame, layout: Layout, notes: Notes) -> pl.DataFrame:
    """The block, once no row has too many fields and those with too few are noted."""
    names, unnamed = layout.header.names, layout.header.unnamed
    lines, fields = block[LINE].to_numpy(), block[FIELDS].to_numpy()
    if (long := fields > len(names)).any():
        raise InvalidInputError(
            "ragged_row",
            f"Line {lines[long][0]} has {fields[long][0]} fields, but the table has "
            f"{counted(len(names), 'column')}. Put quotes around any value that holds the "
            "delimiter, or set `delimiter`, `skip_rows` or `skip_footer`.",
        )
    named = max((i + 1 for i, name in enumerate(names) if name not in unnamed), default=0)
    short = fields < named
    for line, count in zip(lines[short], fields[short], strict=True):
        message = (
            f"Line {line} has only {count} of {named} fields, so its last values are missing. "
            "Check that no field in the middle was lost."
        )
        notes.add("short_row", message, names[count])
    return block
