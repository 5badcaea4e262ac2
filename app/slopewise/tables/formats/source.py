"""What every format is asked, and what it answers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, TypeVar

import polars as pl

from slopewise.documents import Finding
from slopewise.engine.data.table import BLOCK_ROWS
from slopewise.errors import InvalidInputError
from slopewise.tables.cells import name_matcher, normal
from slopewise.tables.options import ReadLimits, ReadOptions
from slopewise.tables.schema import ReadAs, Rule, Schema
from slopewise.wording import shown

T = TypeVar("T")
Declared = Literal["percent", "duration", "levels", "single"]

LINE = "line"
"""In blocks of a text file or a sheet, the column that says where each row stood."""
FIELDS = "fields"
"""How many fields each row had before it was padded or cut to the table's width."""
STORED = "stored {}"
"""The name, by position, of a column in its file's own type."""

_BLOCK_BYTES = 48_000_000
_CELL_BYTES = 16
_FINDINGS_OF_A_KIND = 20


@dataclass(frozen=True)
class Reading:
    """A file and how to read it. `like` and `target` are a model's, when it scores the file."""

    path: Path
    options: ReadOptions
    limits: ReadLimits
    like: Schema | None = None
    target: str | None = None
    keep_empty_rows: bool = False
    """Whether `,,` is a row of missing values, so that answers line up with the file's rows."""
    keep_types: bool = False
    """Whether blocks of Parquet also hold each column as it was stored, named by STORED."""

    def as_known(self, names: Sequence[str]) -> list[str]:
        """The names, spelt as the model spells those that can only mean one of its columns."""
        meant = self._match(names) if self.like else {}
        return [meant.get(name, name) for name in names]

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """The model's, by column."""
        return {rule.name: rule for rule in self.like.columns} if self.like else {}

    @cached_property
    def _match(self) -> Callable[[Sequence[str]], dict[str, str]]:
        return name_matcher(self.rules)


@dataclass
class Notes:
    """What one pass over a file had to leave out or make up."""

    findings: list[Finding] = field(default_factory=list)
    footer_rows: int | None = None
    _counts: Counter[str] = field(default_factory=Counter)

    def add(self, code: str, message: str, *columns: str) -> None:
        self.keep(Finding(code=code, message=message, columns=columns))

    def keep(self, finding: Finding) -> None:
        self._counts[finding.code] += 1
        if self._counts[finding.code] <= _FINDINGS_OF_A_KIND:
            self.findings.append(finding)

    def summary(self) -> list[Finding]:
        return self.findings + [
            Finding(code=code, message=f"There are {extra:,} more findings of the kind {code}.")
            for code, count in self._counts.items()
            if (extra := count - _FINDINGS_OF_A_KIND) > 0
        ]


@dataclass(frozen=True)
class Source:
    """A table found in a file."""

    read_as: ReadAs
    names: Sequence[str]
    blocks: Callable[[int, Notes], Iterator[pl.DataFrame]]
    """One pass, in blocks of exactly that many rows but for the last, and any empty rows kept.

    A block's first columns are the table's, in order, each as text or as numbers.
    """
    findings: Sequence[Finding] = ()
    unnamed: frozenset[str] = frozenset()
    """Columns that are no part of the table unless they hold something."""
    row_bytes: int = 0
    declared: Mapping[str, Declared] = field(default_factory=dict)
    """What the file itself says that some columns' numbers are."""
    zones: Mapping[str, str] = field(default_factory=dict)
    """The time zones, other than UTC, that it names for some columns."""

    @property
    def block_rows(self) -> int:
        return rows_that_fit(self.row_bytes + _CELL_BYTES * len(self.names))


@dataclass(frozen=True)
class Header:
    """Distinct, normal names for a file's columns."""

    names: list[str]
    unnamed: frozenset[str] = frozenset()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, cells: Sequence[str], limits: ReadLimits) -> "Header":
        limits.check("max_columns", len(cells), f"The table has {len(cells):,} columns")
        limits.check(
            "max_cell_length", max(map(len, cells), default=0), "A column name is too long"
        )
        written = [normal(cell) for cell in cells]
        taken, uses = set(written), Counter[str]()
        names, notes = [], Notes()
        for position, cell in enumerate(written, 1):
            uses[cell] += 1
            name = cell
            if not cell or uses[cell] > 1:
                name = f"{cell}_{uses[cell]}" if cell else f"unnamed_{position}"
                while name in taken:
                    name += "_"
                taken.add(name)
            if cell and name != cell:
                message = (
                    f"Column {position} repeats the name {shown(cell)}, so it is called "
                    f"{shown(name)}. Rename it in the file to choose another name."
                )
                notes.add("duplicate_column", message, cell, name)
            names.append(name)
        unnamed = frozenset(name for name, cell in zip(names, written, strict=True) if not cell)
        return cls(names, unnamed, tuple(notes.summary()))


def rows_that_fit(row_bytes: int) -> int:
    """The largest even share of the engine's block that keeps a block's memory bounded."""
    sizes = (BLOCK_ROWS // parts for parts in (1, 2, 4, 8, 16, 40, 80, 200, 250, 400))
    return next((size for size in sizes if size * row_bytes <= _BLOCK_BYTES), 50)


def place(block: pl.DataFrame, row: int, start: int) -> str:
    """Where a block's row is, among the rows of data and in the file."""
    line = f" (line {block[LINE][row]})" if LINE in block else ""
    return f"row {start + row + 1}{line}"


def number_text(number: float) -> str:
    """A stored number as text that means the same under either decimal mark."""
    text = repr(number).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The next item is made on another core while this one is used. None of them is None."""
    with ThreadPoolExecutor(1, thread_name_prefix="read-ahead") as pool:
        ahead = pool.submit(next, items, None)
        while (item := ahead.result()) is not None:
            ahead = pool.submit(next, items, None)
            yield item


def unreadable_file(detail: str) -> InvalidInputError:
    return InvalidInputError("unreadable_file", detail)


def check_density(cells: int, filled: int, free: int = 50_000_000) -> None:
    """Refuse a small file that stands for a huge table of nothing. `free` cells always pass."""
    if cells > free + 20 * filled:
        raise unreadable_file(
            f"The table spans {cells:,} cells but is nearly empty. "
            "Delete the rows and columns that hold next to nothing."
        )


def no_rows(reason: str = "") -> InvalidInputError:
    return InvalidInputError(
        "no_rows", f"The file has no data rows. {reason or 'Send a table with at least one row.'}"
    )
