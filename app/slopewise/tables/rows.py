"""JSON rows, typed by a model's schema. This is prediction's hot path, so it avoids polars."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Frame
from slopewise.errors import InvalidInputError, nearest
from slopewise.tables.cells import UnreadableError, Value, cell_reader, name_matcher, normal
from slopewise.tables.schema import Schema
from slopewise.tables.wording import EXPECTED
from slopewise.wording import listed, shown

Row = Mapping[str, Any]
_NONE = type(None)


class Gap(NamedTuple):
    """A value that is missing for a reason worth a warning."""

    row: int
    """Counted from 0, within the rows that were read together."""
    column: str
    reason: Literal["absent", "stray"]
    text: str | None
    """The key that was probably meant for an absent field, or the stray text."""


class RowReader:
    """Types the fields `names` of JSON rows. Build it once for a model.

    Both methods raise InvalidInputError, naming row and field, for a value that cannot be read and
    for a row that has none of the fields.
    """

    def __init__(self, schema: Schema, names: Iterable[str]) -> None:
        self._rules = schema.rules(names)
        self._readers = {name: cell_reader(rule) for name, rule in self._rules.items()}
        self._known = frozenset(rule.name for rule in schema.columns)
        self._match = name_matcher(self._known)

    def read_one(self, row: Row, index: int = 0) -> tuple[dict[str, Value], list[Gap]]:
        """One row's values by name, as `cells.cell_reader` gives them."""
        try:
            return {name: read(row[name]) for name, read in self._readers.items()}, []
        except (KeyError, UnreadableError):
            gaps: list[Gap] = []
            row = self._completed(row, index, gaps)
            return {name: self._cell(name, row[name], index, gaps) for name in self._rules}, gaps

    def read(self, rows: Sequence[Row]) -> tuple[Frame, list[Gap]]:
        """Many rows as a frame, whose levels are those that occur in these rows."""
        gaps: list[Gap] = []
        try:
            columns = self._columns(rows)
        except KeyError:
            columns = self._columns([self._completed(r, i, gaps) for i, r in enumerate(rows)])
        values: dict[str, Floats | Codes] = {}
        levels = {}
        for name, cells in columns.items():
            if self._rules[name]["type"] in ("category", "boolean"):
                values[name], levels[name] = self._codes(name, cells, gaps)
            else:
                values[name] = self._numbers(name, cells, gaps)
        return Frame(len(rows), values, levels), gaps

    def _columns(self, rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
        if len(self._rules) < 2 or not rows:
            return {name: [row[name] for row in rows] for name in self._rules}
        columns = zip(*map(itemgetter(*self._rules), rows), strict=True)
        return dict(zip(self._rules, columns, strict=True))

    def _numbers(self, name: str, cells: Sequence[Any], gaps: list[Gap]) -> Floats:
        rule = self._rules[name]
        kinds = set(map(type, cells))
        if rule["type"] == "number" and not rule["missing"] and kinds <= {float, int, _NONE}:
            with suppress(OverflowError):
                numbers = np.array(cells, np.float64)
                nulls = cells.count(None) if _NONE in kinds else 0
                if np.count_nonzero(np.isfinite(numbers)) + nulls == len(cells):
                    return numbers
        typed, positions = self._typed(name, cells, gaps)
        return np.array(typed, np.float64)[positions]

    def _codes(
        self, name: str, cells: Sequence[Any], gaps: list[Gap]
    ) -> tuple[Codes, tuple[str, ...]]:
        typed, positions = self._typed(name, cells, gaps)
        levels = tuple(dict.fromkeys(str(value) for value in typed if value is not None))
        codes: dict[Value, int] = {level: code for code, level in enumerate(levels)}
        return np.array([codes.get(v, MISSING_CODE) for v in typed], np.int32)[positions], levels

    def _typed(self, name: str, cells: Sequence[Any], gaps: list[Gap]) -> tuple[list[Value], Codes]:
        """Typed values, and each row's position among them. Equal cells are typed once."""
        with suppress(TypeError, UnreadableError):
            distinct = defaultdict[Any, int](count().__next__)
            positions = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
            # True and 1 are one key to a dict, but two levels.
            if distinct.keys().isdisjoint((0, 1)) or len(set(map(type, cells)) - {_NONE}) == 1:
                return list(map(self._readers[name], distinct)), positions
        typed = [self._cell(name, cell, index, gaps) for index, cell in enumerate(cells)]
        return typed, np.arange(len(cells))

    def _cell(self, name: str, cell: Any, index: int, gaps: list[Gap]) -> Value:
        try:
            return self._readers[name](cell)
        except UnreadableError as error:
            rule = self._rules[name]
            if not (error.stray and rule["stray"]):
                raise unreadable(_place(index), name, cell, rule["type"]) from None
        gaps.append(Gap(index, name, "stray", str(cell)))
        return None

    def _completed(self, row: Row, index: int, gaps: list[Gap]) -> Row:
        """The row under the model's names, with null for each absent field."""
        if row.keys() >= self._rules.keys():
            return row
        row = {normal(key): cell for key, cell in row.items()} | dict(row)
        row |= {name: row[key] for key, name in self._match(row).items()}
        absent = near_misses(self._rules, row, self._known)
        if len(absent) == len(self._rules):
            raise no_inputs(_place(index), absent)
        gaps.extend(Gap(index, name, "absent", key) for name, key in absent.items())
        return dict.fromkeys(absent) | row


def _place(index: int) -> str:
    return f"Row {index + 1} (rows[{index}])"


def near_misses(
    names: Iterable[str], given: Collection[str], known: Collection[str]
) -> dict[str, str | None]:
    """Each name that is not given, with the unknown key that most resembles it."""
    unknown = tuple(key for key in given if key not in known and len(key) < 200)[:200]
    return {name: _nearest(name, unknown) for name in names if name not in given}


_nearest = lru_cache(maxsize=1024)(nearest)


def no_inputs(place: str, absent: Mapping[str, str | None]) -> InvalidInputError:
    return InvalidInputError(
        "no_inputs",
        f"{place} names none of the model's inputs, which are {listed(list(absent))}."
        + renaming_hint(absent),
    )


def missing_columns(
    absent: Mapping[str, str | None], given: Sequence[str], remedy: str = ""
) -> InvalidInputError:
    return InvalidInputError(
        "missing_columns",
        f"The data lacks columns that the model needs: {listed(list(absent), 30)}. "
        f"It has {listed(given)}.{renaming_hint(absent)}{remedy}",
    )


def renaming_hint(absent: Mapping[str, str | None]) -> str:
    slips = [f"{shown(key)} to {shown(name)}" for name, key in absent.items() if key is not None]
    return f" If they are the same, rename {', '.join(slips[:5])}." if slips else ""


def unreadable(place: str, name: str, cell: Any, kind: Any) -> InvalidInputError:
    return InvalidInputError(
        "invalid_value",
        f"{place} has {shown(cell)} for {shown(name)}, which must be {EXPECTED[kind]}. "
        "Correct it, or leave it empty if it is unknown.",
    )
