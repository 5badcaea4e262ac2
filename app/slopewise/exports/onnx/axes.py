"""Keys as tables over a few axes.

An axis gives each row a position: its level, its interval, its day of the year or its hour of
the week. A key's code follows from the position, so the engine's own keys fill the tables here,
and the graph has only to find positions.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from slopewise.engine.data.table import Codes, Frame
from slopewise.engine.terms.expressions import (
    SECONDS_PER_DAY,
    UNSEEN,
    Bins,
    Calendar,
    Expression,
    Key,
    Levels,
)
from slopewise.exports.cuts import cuts_of
from slopewise.exports.onnx.graph import Graph, Tensor, by_kind

_HOURS_PER_WEEK = 168
# The calendar repeats every 400 years. These are the days from 1970 to each of their starts.
_YEAR_STARTS = np.arange(401).astype("M8[Y]").astype("M8[D]").astype(np.int64)
# The days of 2000, which was a leap year, and of 2001 stand in for those of every year.
_TWO_YEARS = np.arange("2000", "2002", dtype="M8[D]").astype(np.int64)


@dataclass(frozen=True, eq=False)
class LevelAxis:
    """Each level, then missing, then any other value."""

    column: str
    levels: Sequence[str]


@dataclass(frozen=True, eq=False)
class IntervalAxis:
    """Below the first edge, from each edge up, and then missing."""

    of: Expression
    edges: Sequence[float]


@dataclass(frozen=True, eq=False)
class CalendarAxis:
    """Each hour of a week, or each day of a leap year and of a common one; then missing."""

    column: str
    is_weekly: bool


Axis = LevelAxis | IntervalAxis | CalendarAxis


def axes_of(keys: Sequence[Key]) -> list[tuple[Axis, Codes]]:
    """For each key: an axis that it shares with those like it, and its code at each position."""
    cuts = cache(cuts_of)

    def subject(key: Key) -> Hashable:
        if isinstance(key, Calendar):
            return key.column, _is_weekly(key)
        return cuts(key).of if isinstance(key, Bins) else key.name

    found: dict[Key, tuple[Axis, Codes]] = {}
    for alike in by_kind(list(dict.fromkeys(keys)), subject):
        if named := [key for key in alike if isinstance(key, Levels)]:
            levels = list(dict.fromkeys(level for key in named for level in key.levels))
            axis: Axis = LevelAxis(named[0].name, levels)
            for key in named:
                codes = [key.positions.get(level, UNSEEN) for level in levels]
                found[key] = axis, np.array([*codes, key.size - 1, UNSEEN])
        elif binned := {key: cuts(key) for key in alike if isinstance(key, Bins)}:
            edges = sorted({edge for own in binned.values() for edge in own.edges})
            axis = IntervalAxis(next(iter(binned.values())).of, edges)
            for bins, own in binned.items():
                reached = np.searchsorted(own.edges, [-np.inf, *edges], side="right")
                found[bins] = axis, np.r_[np.take(own.codes, reached), own.missing]
        elif dated := [key for key in alike if isinstance(key, Calendar)]:
            axis = CalendarAxis(dated[0].column, _is_weekly(dated[0]))
            found |= {part: (axis, part.codes(_moments(axis))) for part in dated}
    return [found[key] for key in keys]


def _is_weekly(key: Calendar) -> bool:
    return key.part in ("weekday", "hour")


def _moments(axis: CalendarAxis) -> Frame:
    seconds = 3600 * np.arange(_HOURS_PER_WEEK) if axis.is_weekly else SECONDS_PER_DAY * _TWO_YEARS
    return Frame(len(seconds) + 1, {axis.column: np.r_[seconds, np.nan]})


def calendar_positions(graph: Graph, moments: Tensor, axes: Sequence[CalendarAxis]) -> Tensor:
    """From a stack of seconds since 1970. The axes are all weekly, or none is."""
    seconds = graph.node("Floor", graph.fill(moments, 0.0))

    def within_cycle(unit: int, length: int) -> Tensor:
        units = graph.node("Floor", graph.node("Div", seconds, float(unit)))
        return graph.node("Mod", graph.cast(units, np.int64), length)

    if axes[0].is_weekly:
        positions, missing = within_cycle(3600, _HOURS_PER_WEEK), _HOURS_PER_WEEK
    else:
        day = within_cycle(SECONDS_PER_DAY, _YEAR_STARTS[-1])
        later_years = [_YEAR_STARTS[1:-1].tolist()] * len(axes)
        year = graph.count_reached(graph.cast(day, np.float64), later_years)
        shifts = 366 * (np.diff(_YEAR_STARTS) == 365) - _YEAR_STARTS[:-1]
        positions = graph.node("Add", day, graph.node("Gather", shifts, year))
        missing = len(_TWO_YEARS)
    return graph.node("Where", graph.node("IsNaN", moments), missing, positions)
