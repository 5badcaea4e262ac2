"""A file to be scored, typed block by block by a model's schema."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from slopewise.documents import Finding
from slopewise.engine.data.table import Frame
from slopewise.tables.cells import has_unseen_offset
from slopewise.tables.columns import ColumnReader, Typed, type_block
from slopewise.tables.formats.opening import open_source
from slopewise.tables.formats.source import STORED, Notes, Reading, Source, place, rows_that_fit
from slopewise.tables.inference import adapt_rules
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.rows import Gap, absences, missing_columns, near_misses, no_inputs, unreadable
from slopewise.tables.sampling import sample_of
from slopewise.tables.schema import Rule, Schema


@dataclass(frozen=True)
class Batch:
    """Some rows of the file, typed and as they came."""

    start: int
    """How many rows came before. The rows of `gaps` count from the batch's first."""
    frame: Frame
    gaps: list[Gap]
    names: Sequence[str]
    """All the file's columns, which `cells` holds in this order."""
    cells: pl.DataFrame
    findings: Sequence[Finding]
    """What reading the file has left out or made up since the batch before."""
    is_typed: bool = False
    """Whether `cells` have the types that their file gave them."""
    plain_numbers: Collection[int] = ()
    """The positions of the columns in which every cell is a bare number, with no comma."""

    def without_cells(self) -> "Batch":
        return replace(self, names=(), cells=pl.DataFrame(), plain_numbers=())


def read_batches(
    path: Path,
    schema: Schema,
    names: Sequence[str],
    target: str | None = None,
    options: ReadOptions | None = None,
    limits: ReadLimits | None = None,
    keep_empty_rows: bool = True,
    optional: Collection[str | None] = (),
    keep_types: bool = False,
) -> Iterator[Batch]:
    """Frames of the columns `names`, each with the levels that occur in it.

    A value that cannot be read raises InvalidInputError. So does a column that the file lacks,
    unless it is `optional`: then it is a gap in each row. `target` is the column that a file with
    no header may lack.
    """
    options = options or ReadOptions()
    limits = limits or ReadLimits()
    reading = Reading(path, options, limits, schema, target, keep_empty_rows, keep_types)
    source = open_source(reading)
    given = reading.as_known(source.names)
    absent = near_misses(names, given, reading.rules)
    if names and len(absent) == len(names):
        raise no_inputs("The file", absent)
    if needed := {name: absent[name] for name in absent if name not in optional}:
        remedy = " Add them, or set `allow_missing` to score their values as missing."
        raise missing_columns(needed, source.names, remedy)
    notes, readers = Notes(list(source.findings)), None
    start = reported = 0
    # The columns that it lacks take memory too.
    most_rows = min(source.block_rows, rows_that_fit(8 * len(absent) + 1))
    blocks = (block.iter_slices(most_rows) for block in source.blocks(source.block_rows, notes))
    for block in chain.from_iterable(blocks):
        cells = _input_cells(block, given, names)
        if readers is None:
            samples = {name: sample_of(column) for name, column in cells.items()}
            rules = adapt_rules(schema, samples, options, source.read_as).rules
            readers = [ColumnReader(rule) for rule in rules]
        group = type_block([cells[reader.rule.name] for reader in readers], readers)
        typed = {reader.rule.name: column for reader, column in zip(readers, group, strict=True)}
        gaps = [Gap(row, *gap[1:]) for gap in absences(absent) for row in range(len(block))]
        for rule in rules:
            gaps += _stray_gaps(rule, cells[rule.name], typed[rule.name], block, start)
            gaps += _unseen_offsets(rule, cells[rule.name])
        shown = _shown_columns(source, block, is_whole_file=start == 0 and block.height < most_rows)
        frame = _frame(block.height, {name: typed[name] for name in names})
        is_typed = STORED.format(0) in block
        echoed = block[[STORED.format(at) if is_typed else str(at) for at in shown.values()]]
        plain = {
            rule.name
            for rule in rules
            if rule.type == "number" and rule.decimal != "," and not typed[rule.name].noted
        }
        numbers = [index for index, at in enumerate(shown.values()) if given[at] in plain]
        findings = notes.findings[reported:]
        yield Batch(start, frame, gaps, list(shown), echoed, findings, is_typed, numbers)
        start, reported = start + block.height, len(notes.findings)


def _input_cells(
    block: pl.DataFrame, given: Sequence[str], names: Sequence[str]
) -> dict[str, pl.Series]:
    present = dict(zip(given, block.get_columns(), strict=False))
    nothing = pl.Series(dtype=pl.String).clear(block.height)
    return {name: present.get(name, nothing.alias(f"absent {name}")) for name in names}


def _shown_columns(source: Source, block: pl.DataFrame, is_whole_file: bool) -> dict[str, int]:
    """Each column's position. One with no name is left out if the whole file leaves it empty."""
    return {
        name: position
        for position, name in enumerate(source.names)
        if not (is_whole_file and name in source.unnamed and _is_empty(block.to_series(position)))
    }


def _is_empty(cells: pl.Series) -> bool:
    return not cells.cast(pl.String).str.strip_chars().str.len_bytes().sum()


def _stray_gaps(
    rule: Rule, cells: pl.Series, typed: Typed, block: pl.DataFrame, start: int
) -> list[Gap]:
    rows = typed.stray_rows.tolist()
    if rows and not rule.stray:
        where = place(block, rows[0], start).capitalize()
        raise unreadable(where, rule.name, cells[rows[0]], rule.type)
    return [Gap(row, rule.name, "stray", str(cells[row])) for row in rows]


def _unseen_offsets(rule: Rule, cells: pl.Series) -> list[Gap]:
    """An offset ends its cell, so one cell is judged for all that end alike."""
    if rule.time_zone or not rule.offsets:
        return []
    texts, plain = cells.cast(pl.String), rule.plain()
    ends = texts.str.strip_chars().str.tail(len("+01:00"))
    firsts = ends.arg_unique()
    is_unseen = [has_unseen_offset(text, plain) for text in texts.gather(firsts)]
    rows = ends.is_in(ends.gather(firsts).filter(is_unseen).to_list()).arg_true()
    return [Gap(row, rule.name, "offset", texts[row]) for row in rows]


def _frame(rows: int, columns: Mapping[str, Typed]) -> Frame:
    return Frame(
        rows,
        {name: typed.values for name, typed in columns.items()},
        {name: tuple(t.levels.to_list()) for name, t in columns.items() if t.levels is not None},
    )
