"""Settle cells that read two ways, such as `1,234` and `01/02/2024`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from slopewise.tables.cells import LATEST_YEAR, parse_datetime, parse_number, written_offset
from slopewise.tables.evidence import DATES, NUMBERS, TWO_WAY_NUMBERS, Evidence, Kind
from slopewise.tables.options import DecimalMark, ReadOptions
from slopewise.tables.schema import Rule
from slopewise.tables.zones import fitting_zone, offset_text
from slopewise.wording import shown

# Spreadsheets have ended two-digit years at the first, and POSIX ends them at the second.
_DISPUTED_YEARS = (2029, 2068)
_LEAST_UNIX_TIME = 1e8


def proven_decimal(columns: Iterable[Evidence]) -> DecimalMark | None:
    """The decimal mark, if some cells allow only one and none allows only the other."""
    kinds = {kind for column in columns for kind in column.others()} & {Kind.POINT, Kind.COMMA}
    return None if len(kinds) != 1 else "." if Kind.POINT in kinds else ","


def proven_day_first(columns: Iterable[Evidence]) -> bool | None:
    kinds = {kind for column in columns for kind in column.others()}
    kinds &= {Kind.DAY_FIRST, Kind.MONTH_FIRST}
    return None if len(kinds) != 1 else Kind.DAY_FIRST in kinds


@dataclass(frozen=True)
class Conventions:
    """What the options and the file as a whole say, for a column that cannot decide alone."""

    options: ReadOptions
    delimiter: str | None
    decimal: DecimalMark | None
    day_first: bool | None

    def decimal_of(self, column: Evidence) -> tuple[DecimalMark, bool]:
        """The column's decimal mark, and whether it is certain."""
        if certain := self.options.decimal or proven_decimal([column]):
            return certain, True
        points, commas = column.weight(Kind.POINT), column.weight(Kind.COMMA)
        if points and commas:
            return "." if points >= commas else ",", False
        if self.decimal:
            # Thousands come with numbers under 1,000; a column of only `1.234` may be decimals.
            only_points = column.cells(Kind.POINT_OR_GROUP) and not column.cells(Kind.WHOLE)
            return self.decimal, self.decimal == "." or not only_points
        has_commas = bool(column.cells(Kind.COMMA_OR_GROUP))
        if self.delimiter == ";":
            return "," if has_commas else ".", False
        return ".", not has_commas

    def day_first_of(self, column: Evidence) -> tuple[bool | None, bool]:
        """Whether the column's days come first, and whether that is certain."""
        for certain in (self.options.day_first, proven_day_first([column])):
            if certain is not None:
                return certain, True
        if days := column.weight(Kind.DAY_FIRST):
            return days >= column.weight(Kind.MONTH_FIRST), False
        either = column.cells(Kind.EITHER_FIRST)
        if not either or self.day_first is not None:
            return self.day_first, True
        return "." in either[0][:3] or self.delimiter == ";" or self.decimal == ",", False

    def latest_year_of(self, column: Evidence) -> int | None:
        has_short_years = _first_to_differ(column, (LATEST_YEAR, LATEST_YEAR - 100))
        return self.options.latest_year or (LATEST_YEAR if has_short_years else None)

    def time_zone_of(self, column: Evidence, declared: str | None) -> dict[str, Any]:
        """The fields of a rule that say whose clock its datetimes follow.

        `declared` is the zone that the file names. Times that are all in UTC stay so.
        """
        placed: dict[tuple[int, int], float] = defaultdict(float)
        in_utc: dict[tuple[int, int], float] = defaultdict(float)
        day_first = bool(self.day_first_of(column)[0])
        for text, rows in column.weighted(*DATES):
            if (offset := written_offset(text)) is not None:
                when = int(parse_datetime(text, day_first) or 0)
                (in_utc if text[-1].isalpha() else placed)[when, offset] += rows
        offsets = sorted({offset for _, offset in (*placed, *in_utc)})
        zone = self.options.time_zone or declared
        if not zone and any(offsets):
            zone = fitting_zone(placed, in_utc)
        is_unix = column.weight(*NUMBERS) > column.weight(*DATES) and any(
            (parse_number(text, ".") or 0) >= _LEAST_UNIX_TIME for text in column.cells(*NUMBERS)
        )
        if not zone and (offsets == [0] or is_unix):
            return {}
        greatest = max(offsets, default=None)
        return {"local": True, "time_zone": zone, "offsets": offsets, "utc_offset": greatest}

    def zone_doubt(self, rule: Rule) -> str | None:
        """Times from one season do not say whether their place has daylight saving."""
        offsets = [offset_text(offset) for offset in rule.offsets]
        if self.options.time_zone or len(offsets) != 1 or rule.time_zone in (None, *offsets):
            return None
        return (
            f"has times at {offsets[0]} from one season only. They were taken to follow the clock "
            f"of {rule.time_zone}, with its daylight saving. If that is wrong, set the option "
            f"`time_zone` to the place's zone, or to {offsets[0]!r} if its clocks never change."
        )

    def number_doubt(self, column: Evidence) -> str | None:
        mark, certain = self.decimal_of(column)
        if certain or not (two_way := column.cells(*TWO_WAY_NUMBERS)):
            return None
        example, other = two_way[0], "," if mark == "." else "."
        reading = "decimals" if mark in example else "thousands"
        return (
            f"has values such as {shown(example)}, which could be decimals or thousands. They "
            f"were read as {reading}; if that is wrong, set the option `decimal` to {other!r}."
        )

    def date_doubt(self, column: Evidence) -> str | None:
        day_first, certain = self.day_first_of(column)
        if certain or not (either := column.cells(Kind.EITHER_FIRST)):
            return None
        return (
            f"has dates such as {shown(either[0])}, which could start with the day or the month. "
            f"They were read {'day' if day_first else 'month'} first; if that is wrong, set the "
            f"option `day_first` to {str(not day_first).lower()}."
        )

    def century_doubt(self, column: Evidence) -> str | None:
        if self.options.latest_year or not (example := _first_to_differ(column, _DISPUTED_YEARS)):
            return None
        return (
            f"has dates such as {shown(example)}, which do not give their century. They were read "
            f"as {LATEST_YEAR - 99} to {LATEST_YEAR}; if that is wrong, set the option "
            "`latest_year` to the last year that they can mean."
        )


def _first_to_differ(column: Evidence, latest_years: tuple[int, int]) -> str | None:
    """A date whose reading depends on which of the two is the latest year."""
    for text in column.cells(*DATES):
        day_first = parse_datetime(text, True) is not None
        if len({parse_datetime(text, day_first, year) for year in latest_years}) > 1:
            return text
    return None
