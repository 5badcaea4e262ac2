"""A table's rows divided by one column: its levels, the bins of a number, or periods of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from slopewise.engine.data.distribution import Distribution
from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.table import Codes, Column, Floats, Frame, Table, read_blocks
from slopewise.engine.spec import Label
from slopewise.engine.terms.expressions import Bins
from slopewise.errors import InvalidInputError

Period = Literal["hour", "day", "week", "month", "year"]

_FEW_VALUES = 20
_BINS = 10
_SAMPLE_ROWS = 100_000
_PERIODS_BY_DEFAULT = 40
_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M", "year": "Y"}


@dataclass(frozen=True)
class Slicing:
    name: str
    values: list[Label]
    of_present: Callable[[Floats], Codes]

    def codes(self, frame: Frame) -> Codes:
        """Returns each row's place in `values`, and one past the last for missing."""
        codes, present = np.full(frame.rows, len(self.values)), ~frame.is_missing(self.name)
        codes[present] = self.of_present(frame.values[self.name][present])
        return codes


def slice_by(table: Table, column: Column, period: Period | None, most: int) -> Slicing:
    if period and column.type != "datetime":
        detail = f"`period` applies to a datetime, but {column.name!r} is a {column.type}."
        raise InvalidInputError("invalid_request", f"{detail} Leave it out.")
    if column.missing == table.rows:
        return Slicing(column.name, [], lambda values: np.zeros(0, np.intp))
    if column.is_discrete:
        return _levels(table, column, most)
    if column.type == "datetime":
        return _periods(column, period, most)
    if column.distinct <= _FEW_VALUES:
        seen = np.unique(np.concatenate([np.unique(block) for block in _present(table, column)]))
        values: list[Label] = [int(x) if x.is_integer() else x for x in seen.tolist()]
        return Slicing(column.name, values, seen.searchsorted)
    share = _SAMPLE_ROWS / (table.rows - column.missing)
    sample = [block[row_uniforms(0, len(block), 0) < share] for block in _present(table, column)]
    edges = Distribution(np.concatenate(sample), None).edges(_BINS)
    bins = Bins.on_column(column.name, edges)
    labels: list[Label] = [bins.label(code) for code in range(len(edges) + 1)]
    return Slicing(column.name, labels, lambda x: np.searchsorted(edges, x, "right"))


def _present(table: Table, column: Column) -> Iterator[Floats]:
    for _, frame in read_blocks(table, [column.name]):
        yield frame.values[column.name][~frame.is_missing(column.name)]


def _levels(table: Table, column: Column, most: int) -> Slicing:
    """Returns the commonest levels in their own order, and then the others as one."""
    levels = table.levels(column.name)
    counts = np.zeros(len(levels))
    for block in _present(table, column):
        counts += np.bincount(block.astype(np.intp), minlength=len(levels))
    common = np.sort(np.argsort(-counts, kind="stable")[:most])
    places = np.full(len(levels), len(common))
    places[common] = np.arange(len(common))
    values: list[Label] = [levels[code] for code in common]
    return Slicing(
        column.name, [*values, "(other levels)"], lambda codes: places[codes.astype(np.intp)]
    )


def _periods(column: Column, asked: Period | None, most: int) -> Slicing:
    """Slices by period, which by default is the shortest of which there are few enough to read."""
    ends = np.array([column.min, column.max], np.float64)
    counts = {period: int(np.ptp(_numbered(ends, period))) + 1 for period in get_args(Period)}
    few = (period for period, count in counts.items() if count <= min(most, _PERIODS_BY_DEFAULT))
    period: Period = asked or next(few, "year")
    if counts[period] > most:
        raise InvalidInputError(
            "limit_exceeded",
            f"{column.name!r} spans {counts[period]:,} {period}s, and at most {most:,} slices are "
            "given. Choose a longer `period`, or evaluate on fewer rows.",
        )
    first = _numbered(ends, period)[0]
    numbers = first + np.arange(counts[period])
    starts = (numbers * 7 - 3 if period == "week" else numbers).astype(f"M8[{_UNITS[period]}]")
    labels: list[Label] = [f"{start}:00" if period == "hour" else str(start) for start in starts]
    return Slicing(column.name, labels, lambda seconds: _numbered(seconds, period) - first)


def _numbered(seconds: Floats, period: Period) -> Codes:
    """Counts periods since 1970, which began on a Thursday. A week begins on a Monday."""
    moments = np.floor(seconds).astype(np.int64).astype("M8[s]")
    numbers = moments.astype(f"M8[{_UNITS[period]}]").astype(np.int64)
    return (numbers + 3) // 7 if period == "week" else numbers
