"""Time zones: which one a column's offsets fit, and when its clocks change.

A zone is an IANA name such as `Europe/Paris`, or a fixed offset such as `+01:00`.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

# Many zones keep the same clock. The first that fits is taken, so the populous ones are listed.
_LIKELIEST = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Europe/Paris", "Europe/London", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"),
)
# These are tried after a fixed offset, but before the small places that share their past.
_LIKELY = (
    *("America/Mexico_City", "America/Sao_Paulo", "America/Santiago", "America/Halifax"),
    *("Europe/Moscow", "Europe/Istanbul", "Africa/Cairo", "Asia/Tehran", "Australia/Adelaide"),
)
_NAME = re.compile(r"[A-Z][\w+-]*(?:/[A-Z][\w+-]*){0,2}", re.ASCII)
_FIXED = re.compile(r"[-+][0-9]{2}:[0-9]{2}")
_UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WEEK = 7 * 86_400
_FIRST_CHANGE, _LAST_CHANGE = -2_208_988_800, 4_102_444_800  # The years 1900 and 2100.
_NEARLY_ALL = 0.98

Moments = Mapping[tuple[int, int], float]
"""Unix seconds and the offset that they were written with, and the rows that each stands for."""


class Transitions(NamedTuple):
    """At the Unix time t, a zone's clock shows t + offsets[bisect_right(starts, t)]."""

    starts: tuple[int, ...]
    offsets: tuple[int, ...]
    """In seconds. There is one more than there are starts."""


def known_zone(name: str) -> str:
    try:
        _zone(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Try Europe/Paris or +01:00.") from None
    return name


def offset_text(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


@lru_cache(maxsize=64)
def transitions(name: str) -> Transitions:
    """The zone's changes from 1900 to 2100. The service and every export convert by this table."""
    zone, starts = _zone(name), []
    weeks = range(_FIRST_CHANGE, _LAST_CHANGE, _WEEK)
    weekly = [_offset_at(zone, week) for week in weeks]
    for week, (before, after) in zip(weeks, pairwise(weekly), strict=False):
        if before != after:
            seconds = range(week, week + _WEEK)
            changed = bisect_left(seconds, True, key=lambda t: _offset_at(zone, t) != before)
            starts.append(week + changed)
    return Transitions(tuple(starts), (weekly[0], *(_offset_at(zone, start) for start in starts)))


def fitting_zone(moments: Moments, maybe_utc: Moments) -> str | None:
    """The zone that gives nearly all of the moments their offsets, if there is one.

    Those marked `Z` may have been converted, or be London's winter, so they only break ties.
    """
    total = sum(moments.values())

    def fit(name: str) -> tuple[float, float]:
        zone = _zone(name)
        return _share(zone, moments), _share(zone, maybe_utc)

    def best(names: Iterable[str]) -> str | None:
        name = max(names, key=fit, default=None)
        return name if name and fit(name)[0] >= _NEARLY_ALL else None

    rows: dict[int, float] = {}
    for (_, offset), weight in moments.items():
        rows[offset] = rows.get(offset, 0) + weight
    usual = max(rows, key=rows.__getitem__)
    if abs(usual) >= 86_400:
        return None
    if found := best([*_LIKELIEST, offset_text(usual)]):
        return found
    # Trying every zone takes a tenth of a second, and a place has at most a few offsets.
    if sum(sorted(rows.values())[-3:]) < _NEARLY_ALL * total:
        return None
    names = sorted(filter(_NAME.fullmatch, available_timezones()), key=lambda n: ("/" not in n, n))
    [(when, _), *_] = (moment for moment in moments if moment[1] == usual)
    return best(name for name in (*_LIKELY, *names) if _offset_at(_zone(name), when) == usual)


def _share(zone: tzinfo, moments: Moments) -> float:
    fitting = sum(n for (when, offset), n in moments.items() if _offset_at(zone, when) == offset)
    return fitting / (sum(moments.values()) or 1)


def _zone(name: str) -> tzinfo:
    if _FIXED.fullmatch(name):
        return datetime.strptime(name, "%z").tzinfo or UTC
    if not _NAME.fullmatch(name):
        raise ValueError(name)
    return ZoneInfo(name)


def _offset_at(zone: tzinfo, seconds: int) -> int:
    moment = _UTC_EPOCH + timedelta(seconds=min(max(seconds, _FIRST_CHANGE), _LAST_CHANGE))
    return int((moment.astimezone(zone).utcoffset() or timedelta()).total_seconds())
