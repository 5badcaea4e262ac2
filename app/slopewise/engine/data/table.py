"""What the engine needs from a table, wherever its rows are kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from slopewise.documents import Document

Floats = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Texts = NDArray[np.object_]
Row = Mapping[str, Any]
"""One row's typed cells by column: numbers and levels, with None for missing."""

ColumnType = Literal["number", "category", "boolean", "datetime"]
BOOLEAN_LEVELS = ("false", "true")
MISSING_CODE = -1
# Floats hold every whole number below this.
EXACT_INTEGERS = 2**53
# Tables are read in blocks of this many rows. Not a power of two: columns that far apart in
# memory would all compete for the same cache lines.
BLOCK_ROWS = 50_000


class Column(Document):
    """A column's profile over every row of its table."""

    name: str
    type: ColumnType
    missing: int
    distinct: int
    """Different values, not counting missing. May be an estimate above 1,000."""
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    whole: bool = False
    """Whether every value is a whole number."""
    codes: tuple[float, ...] = Field((), exclude_if=lambda codes: not codes)
    """Values such as −999 that are no amounts. Each has a term of its own, off the line."""
    time_of_day: bool = Field(False, exclude_if=lambda is_time: not is_time)
    """Whether the numbers are seconds since midnight."""

    @property
    def is_discrete(self) -> bool:
        return self.type in ("category", "boolean")

    def has_amount(self, frame: "Frame") -> Mask:
        """Returns the rows whose value is neither missing nor a code."""
        present = ~frame.is_missing(self.name)
        return present & ~np.isin(frame.values[self.name], self.codes) if self.codes else present


@dataclass(frozen=True)
class Frame:
    """Some rows, by column.

    Numbers are float64 with NaN for missing, and so are datetimes, as seconds since 1970.
    Categories and booleans are integer codes into `levels`, with MISSING_CODE for missing.
    Free text is such a category, or strings with None for missing.
    """

    rows: int
    values: Mapping[str, NDArray[Any]]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def take(self, rows: Mask | Codes | slice) -> "Frame":
        values = {name: column[rows] for name, column in self.values.items()}
        return Frame(len(np.empty(self.rows, np.bool_)[rows]), values, self.levels)

    def is_missing(self, name: str) -> Mask:
        column = self.values[name]
        if column.dtype == object:
            return np.array([text is None for text in column], np.bool_)
        missing: Mask = column == MISSING_CODE if name in self.levels else np.isnan(column)
        return missing

    def texts(self, name: str) -> Texts:
        column = self.values[name]
        if name not in self.levels:
            return column
        levels = self.levels[name]
        texts = (None if code == MISSING_CODE else levels[code] for code in column.tolist())
        return np.fromiter(texts, object, self.rows)


def concatenate(frames: Sequence[Frame]) -> Frame:
    """Joins frames of one table, end to end."""
    first = frames[0]
    values = {
        name: np.concatenate([frame.values[name] for frame in frames]) for name in first.values
    }
    return Frame(sum(frame.rows for frame in frames), values, first.levels)


def joined(parts: Sequence[Floats | None]) -> Floats | None:
    """Joins the values that blocks have for their rows, if they have any."""
    present = [part for part in parts if part is not None]
    return np.concatenate(present) if present else None


class Table(Protocol):
    """Rows that never change. Small when pickled, and safe to read from several threads."""

    @property
    def rows(self) -> int: ...

    @property
    def columns(self) -> Sequence[Column]: ...

    def levels(self, name: str) -> tuple[str, ...]:
        """Returns a discrete column's values, sorted by value if all are numbers, or as text."""

    def read(self, names: Sequence[str], start: int, stop: int) -> Frame:
        """Reads rows `start` up to `stop`, with codes into `levels`. Arrays may be read-only."""

    def some_levels(self, name: str, most: int) -> Sequence[str]:
        """Returns a few of a category's values. Like `texts`, it never lists them all."""

    def texts(self, name: str, start: int, stop: int) -> Texts:
        """Returns those rows of a category, as strings."""


def columns_by_name(table: Table) -> dict[str, Column]:
    return {column.name: column for column in table.columns}


def read_blocks(table: Table, names: Sequence[str]) -> Iterator[tuple[int, Frame]]:
    """Yields every row in bounded memory: each block, with the index of its first row."""
    for start in range(0, table.rows, BLOCK_ROWS):
        yield start, table.read([*dict.fromkeys(names)], start, min(start + BLOCK_ROWS, table.rows))


@dataclass(frozen=True)
class View:
    """A table that passes each question to another. Subclasses say how its rows are read."""

    table: Table

    @property
    def rows(self) -> int:
        return self.table.rows

    def levels(self, name: str) -> tuple[str, ...]:
        return self.table.levels(name)

    def some_levels(self, name: str, most: int) -> Sequence[str]:
        return self.table.some_levels(name, most)

    def texts(self, name: str, start: int, stop: int) -> Texts:
        return self.table.texts(name, start, stop)


@dataclass(frozen=True)
class MemoryTable:
    """A table whose rows are already arrays."""

    frame: Frame
    columns: Sequence[Column]

    @classmethod
    def of(cls, frame: Frame, types: Mapping[str, ColumnType] | None = None) -> "MemoryTable":
        """Profiles a frame. A column not named in `types` is a category or a number."""
        named = types or {}
        return cls(frame, [_profile(frame, name, named.get(name)) for name in frame.values])

    @property
    def rows(self) -> int:
        return self.frame.rows

    def levels(self, name: str) -> tuple[str, ...]:
        return self.frame.levels[name]

    def read(self, names: Sequence[str], start: int, stop: int) -> Frame:
        values = {name: self.frame.values[name][start:stop] for name in names}
        levels = {name: self.levels(name) for name in names if name in self.frame.levels}
        return Frame(min(stop, self.rows) - start, values, levels)

    def some_levels(self, name: str, most: int) -> Sequence[str]:
        levels = self.levels(name)
        return levels[:: len(levels) // most + 1]

    def texts(self, name: str, start: int, stop: int) -> Texts:
        return self.read([name], start, stop).texts(name)


def _profile(frame: Frame, name: str, kind: ColumnType | None) -> Column:
    present = frame.values[name][~frame.is_missing(name)]
    column = Column(
        name=name,
        type=kind or ("category" if name in frame.levels else "number"),
        missing=frame.rows - len(present),
        distinct=len(np.unique(present)),
    )
    if column.is_discrete or not len(present):
        return column
    extent = {"min": present.min(), "max": present.max(), "mean": present.mean()}
    whole = bool((present == np.floor(present)).all())
    return column.model_copy(update={key: float(x) for key, x in extent.items()} | {"whole": whole})
