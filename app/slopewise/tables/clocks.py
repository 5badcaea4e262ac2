"""Columns of durations and of times of day. Both are numbers of seconds."""

from typing import Literal

from slopewise.tables.cells import parse_clock, split_clock, split_duration
from slopewise.tables.evidence import FEW_VALUES, NUMBERS, Evidence, Kind
from slopewise.wording import shown

_HOUR = 3600
# With hours, minutes and seconds, a column that never reaches this is more likely a race or a call.
_EARLIEST_LAST_TIME = 9 * _HOUR


def are_clocks(evidence: Evidence) -> bool:
    """A few that repeat, such as shifts or the ratios `1:10` and `1:20`, do better as levels."""
    different, rows = len(evidence.cells(Kind.CLOCK)), evidence.weight(Kind.CLOCK)
    return rows > evidence.weight(*NUMBERS) and (different > FEW_VALUES or different >= 0.7 * rows)


def duration_kind(text: str) -> Kind | None:
    return Kind.CLOCK if split_duration(text) else None


def have_time_units(evidence: Evidence) -> bool:
    """Whether the cells are such as `2h 50m`. By itself or beside `d`, `m` is metres or months.

    In capitals, they are more likely seats or flats.
    """
    words = evidence.weighted(Kind.WORD)
    if not any(duration_kind(text) for text, _ in words[:20]):
        return False
    durations = [(split_duration(text), rows) for text, rows in words if not text.isupper()]
    units = {seconds for parts, _ in durations for _, seconds in parts}
    is_most = 2 * sum(rows for parts, rows in durations if parts) > evidence.weight(Kind.WORD)
    return is_most and len(units) > 1 and not units.isdisjoint((1, _HOUR))


def clock_of(evidence: Evidence) -> Literal["time_of_day", "hours", "minutes", "units"] | None:
    """What the column's cells such as `8:31` measure."""
    if any(":" not in text for text in evidence.cells(Kind.CLOCK)):
        return "units"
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
    bare = (text for text in evidence.cells(*NUMBERS) if text.strip("0.,"))
    if clock_of(evidence) == "units" and (example := next(bare, None)):
        return f"has durations with no unit, such as {shown(example)}. They were read as seconds."
    if clock_of(evidence) != "minutes" or any(len(c.split(":")) > 2 or "." in c for c in cells):
        return None
    return (
        f"has durations such as {shown(cells[0])}, which were read as minutes and seconds. "
        "If they are hours and minutes, its numbers are minutes, not seconds."
    )
