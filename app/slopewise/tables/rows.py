"""JSON rows, typed by a model's schema. This is prediction's hot path, so it avoids polars."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Frame, Mask
from slopewise.errors import InvalidInputError, Speller
from slopewise.tables.cells import (
    UnreadableError,
    Value,
    cell_reader,
    has_unseen_offset,
    name_matcher,
    normal,
)
from slopewise.tables.schema import Schema
from slopewise.tables.wording import EXPECTED
from slopewise.wording import listed, shown

Row = Mapping[str, Any]
_NONE = type(None)
_MOST_NAMED_SINGLY = 5
_MOST_COMPARISONS = 600
_MOST_KNOWN = 100
_LONGEST_KNOWN = 50


class Gap(NamedTuple):
    """A value that is missing, or is a time from an unknown place, and so is worth a warning."""

    row: int
    """Counted from 0, within the rows that were read together."""
    column: str
    reason: Literal["absent", "many_absent", "stray", "offset"]
    text: str | None
    """The key that was probably meant for an absent field, or else the cell's text.

    A row that lacks many fields has one gap for them all, and this says which they are.
    """


class _KnownTexts(dict[Any, Value]):
    """Types a column's cells, and remembers the first short texts: callers repeat a few levels.

    A list or an object raises TypeError, since it cannot be looked up.
    """

    def __init__(self, read: Callable[[Any], Value]) -> None:
        self._read = read

    def __missing__(self, cell: Any) -> Value:
        value = self._read(cell)
        if type(cell) is str and len(cell) <= _LONGEST_KNOWN and len(self) < _MOST_KNOWN:
            self[cell] = value
        return value


class RowReader:
    """Types the fields `names` of JSON rows. Build it once for a model.

    Both methods raise InvalidInputError, naming row and field, for a value that cannot be read and
    for a row that has none of the fields.
    """

    def __init__(self, schema: Schema, names: Iterable[str]) -> None:
        self._rules = schema.rules(names)
        self._readers = {name: cell_reader(rule) for name, rule in self._rules.items()}
        self._unplaced = {
            n: r for n, r in self._rules.items() if r["offsets"] and not r["time_zone"]
        }
        self._one_row_readers = {
            name: _KnownTexts(read).__getitem__ if self._is_discrete(name) else read
            for name, read in self._readers.items()
        }
        self._known = frozenset(rule.name for rule in schema.columns)
        self._match = name_matcher(self._known)

    def read_one(self, row: Row, index: int = 0) -> tuple[dict[str, Value], list[Gap]]:
        """One row's values by name, as `cells.cell_reader` gives them."""
        gaps: list[Gap] = []
        try:
            values = {name: read(row[name]) for name, read in self._one_row_readers.items()}
        except (KeyError, TypeError, UnreadableError):
            (row,) = self._completed([row], index, gaps)
            values = {name: self._cell(name, row[name], index, 0, gaps) for name in self._rules}
        for name in self._unplaced:
            gaps += self._unseen_offsets(name, [row[name]])
        return values, gaps

    def read(self, rows: Sequence[Row], start: int = 0) -> tuple[Frame, list[Gap]]:
        """Many rows as a frame, whose levels are those that occur in these rows.

        `start` is the first row's place in its request, for errors.
        """
        gaps: list[Gap] = []
        try:
            columns = self._columns(rows)
        except KeyError:
            columns = self._columns(list(self._completed(rows, start, gaps)))
        values: dict[str, Floats | Codes] = {}
        levels = {}
        for name, cells in columns.items():
            if self._is_discrete(name):
                values[name], levels[name] = self._codes(name, cells, start, gaps)
            else:
                values[name] = self._numbers(name, cells, start, gaps)
        for name in self._unplaced:
            gaps += self._unseen_offsets(name, columns[name])
        return Frame(len(rows), values, levels), gaps

    def _unseen_offsets(self, name: str, cells: Sequence[Any]) -> Iterator[Gap]:
        for row, cell in enumerate(cells):
            if has_unseen_offset(cell, self._rules[name]):
                yield Gap(row, name, "offset", str(cell))

    def _is_discrete(self, name: str) -> bool:
        return self._rules[name]["type"] in ("category", "boolean")

    def _columns(self, rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
        if len(self._rules) < 2 or not rows:
            return {name: [row[name] for row in rows] for name in self._rules}
        columns = zip(*map(itemgetter(*self._rules), rows), strict=True)
        return dict(zip(self._rules, columns, strict=True))

    def _numbers(self, name: str, cells: Sequence[Any], start: int, gaps: list[Gap]) -> Floats:
        rule = self._rules[name]
        kinds = set(map(type, cells))
        if rule["type"] == "number" and not rule["missing"] and kinds <= {float, int, _NONE}:
            with suppress(OverflowError):
                numbers = np.array(cells, np.float64)
                nulls = cells.count(None) if _NONE in kinds else 0
                if np.count_nonzero(np.isfinite(numbers)) + nulls == len(cells) and not (
                    rule["single"] and may_be_widened(numbers).any()
                ):
                    return numbers
        typed, positions = self._typed(name, cells, start, gaps)
        return np.array(typed, np.float64)[positions]

    def _codes(
        self, name: str, cells: Sequence[Any], start: int, gaps: list[Gap]
    ) -> tuple[Codes, tuple[str, ...]]:
        typed, positions = self._typed(name, cells, start, gaps)
        levels = tuple(dict.fromkeys(str(value) for value in typed if value is not None))
        codes: dict[Value, int] = {level: code for code, level in enumerate(levels)}
        return np.array([codes.get(v, MISSING_CODE) for v in typed], np.int32)[positions], levels

    def _typed(
        self, name: str, cells: Sequence[Any], start: int, gaps: list[Gap]
    ) -> tuple[list[Value], Codes]:
        """Typed values, and each row's position among them. Equal cells are typed once."""
        with suppress(TypeError, UnreadableError):
            distinct = defaultdict[Any, int](count().__next__)
            positions = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
            # True and 1 are one key to a dict, but two levels.
            if distinct.keys().isdisjoint((0, 1)) or len(set(map(type, cells)) - {_NONE}) == 1:
                return list(map(self._readers[name], distinct)), positions
        typed = [self._cell(name, cell, start, index, gaps) for index, cell in enumerate(cells)]
        return typed, np.arange(len(cells))

    def _cell(self, name: str, cell: Any, start: int, index: int, gaps: list[Gap]) -> Value:
        try:
            return self._readers[name](cell)
        except UnreadableError as error:
            rule = self._rules[name]
            if not (error.stray and rule["stray"]):
                raise unreadable(_place(start + index), name, cell, rule["type"]) from None
        gaps.append(Gap(index, name, "stray", str(cell)))
        return None

    def _completed(self, rows: Iterable[Row], start: int, gaps: list[Gap]) -> Iterator[Row]:
        """Each row under the model's names, with null for each absent field."""
        speller, nulls = Speller(_MOST_COMPARISONS), dict.fromkeys(self._rules)
        layouts: dict[tuple[str, ...], tuple[dict[str, str], list[Gap]]] = {}
        for index, row in enumerate(rows):
            if (keys := tuple(row)) not in layouts:
                layouts[keys] = self._layout(keys, start + index, speller)
            sources, lacking = layouts[keys]
            gaps.extend(gap._replace(row=index) for gap in lacking)
            yield nulls | {name: row[key] for name, key in sources.items()}

    def _layout(
        self, keys: Sequence[str], index: int, speller: Speller
    ) -> tuple[dict[str, str], list[Gap]]:
        """For a row with these keys: the key that holds each field, and the gaps."""
        given = {normal(key): key for key in keys} | {key: key for key in keys}
        given |= {name: given[key] for key, name in self._match(given).items()}
        absent = near_misses(self._rules, given, self._known, speller)
        if absent and len(absent) == len(self._rules):
            raise no_inputs(_place(index), absent)
        return {name: given[name] for name in self._rules if name in given}, absences(absent)


def may_be_widened(numbers: Floats) -> Mask:
    """Which are 32-bit floats, apart from the small whole numbers that have no other spelling."""
    with np.errstate(over="ignore"):
        is_single = numbers.astype(np.float32) == numbers
    widened: Mask = is_single & ((numbers != np.floor(numbers)) | (np.abs(numbers) > 1e6))
    return widened


def _place(index: int) -> str:
    return f"Row {index + 1} (rows[{index}])"


def near_misses(
    names: Iterable[str],
    given: Collection[str],
    known: Collection[str],
    speller: Speller | None = None,
) -> dict[str, str | None]:
    """Each name that is not given, with the unknown key that most resembles it."""
    speller = speller or Speller(_MOST_COMPARISONS)
    unknown = [key for key in given if key not in known and len(key) < 200][:200]
    absent = [name for name in names if name not in given]
    return {name: speller.nearest(name, unknown) if unknown else None for name in absent}


def absences(absent: Mapping[str, str | None]) -> list[Gap]:
    """The gaps of a first row that lacks these fields. They are few, however many it lacks."""
    if len(absent) <= _MOST_NAMED_SINGLY:
        return [Gap(0, name, "absent", key) for name, key in absent.items()]
    first, *others = absent
    text = f"is absent, as are {listed(others, 3)}, so they count as missing."
    return [Gap(0, first, "many_absent", text + renaming_hint(absent))]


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
