"""Columns of durations and of times of day. Both are numbers of seconds."""

from typing import Literal

from slopewise.tables.cells import parse_clock, split_clock
from slopewise.tables.evidence import FEW_VALUES, NUMBERS, Evidence, Kind
from slopewise.wording import shown

_HOUR = 3600
# With hours, minutes and seconds, a column that never reaches this is more likely a race or a call.
_EARLIEST_LAST_TIME = 9 * _HOUR


def are_clocks(evidence: Evidence) -> bool:
    """A few that repeat, such as shifts or the ratios `1:10` and `1:20`, do better as levels."""
    different, rows = len(evidence.cells(Kind.CLOCK)), evidence.weight(Kind.CLOCK)
    return rows > evidence.weight(*NUMBERS) and (different > FEW_VALUES or different >= 0.7 * rows)


def clock_of(evidence: Evidence) -> Literal["time_of_day", "hours", "minutes"] | None:
    """What the column's cells such as `8:31` measure."""
    clocks = list(filter(None, map(split_clock, evidence.cells(Kind.CLOCK))))
    if not clocks:
        return None
    short = [clock for clock in clocks if not (clock["third"] or clock["half"])]
    full = [int(clock["first"]) for clock in clocks if clock["third"]]
    # Races write `58:10` beside `1:02:03`, and `58.1` beside `1:02.3`.
    if any(clock["part"] or int(clock["first"]) > max([24, *full]) for clock in short):
        return "minutes"
    seconds = [parse_clock(clock[0]) or 0 for clock in clocks]
    if min(seconds) < 0 or max(seconds) > 24 * _HOUR or any(clock["days"] for clock in clocks):
        return "hours"
    if short and full and max(full) * _HOUR < _EARLIEST_LAST_TIME:
        return "minutes"
    is_time = len(full) < len(clocks) or any(clock["half"] for clock in clocks)
    return "time_of_day" if is_time or max(seconds) >= _EARLIEST_LAST_TIME else "hours"


def minutes_doubt(evidence: Evidence) -> str | None:
    """`48:46` could be hours and minutes, unless a longer or a finer time beside it says not."""
    cells = evidence.cells(Kind.CLOCK)
    if clock_of(evidence) != "minutes" or any(len(c.split(":")) > 2 or "." in c for c in cells):
        return None
    return (
        f"has durations such as {shown(cells[0])}, which were read as minutes and seconds. "
        "If they are hours and minutes, its numbers are minutes, not seconds."
    )
