"""Settle cells that read two ways, such as `1,234` and `01/02/2024`."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np

from slopewise.tables.cells import (
    EPOCH,
    LATEST_YEAR,
    parse_datetime,
    parse_number,
    parse_period,
    written_offset,
)
from slopewise.tables.evidence import DATES, NUMBERS, TWO_WAY_NUMBERS, Evidence, Kind
from slopewise.tables.options import DecimalMark, ReadOptions
from slopewise.tables.schema import Rule
from slopewise.tables.zones import fitting_zone, offset_text
from slopewise.wording import shown

# Spreadsheets have ended two-digit years at the first, and POSIX ends them at the second.
_DISPUTED_YEARS = (2029, 2068)
_LEAST_UNIX_TIME = 1e8
# Of the rows that a proof would overrule. One in ten decimals ends in a zero that is left off.
_SHARE_FOR_PROOFS, _SHARE_FOR_ONE_PROOF = 0.03, 1 / 3
_FULL_YEAR = re.compile(r"[0-9]{4}")
_ZERO = re.compile(r"\D*0[.,]000\D*")
_THREE_PLACES = re.compile(r"[.,][0-9]{3}\D*$")


def proven_decimal(columns: Collection[Evidence]) -> DecimalMark | None:
    """The decimal mark, if the cells that allow only it are more than a slip."""
    point = _is_proven(columns, Kind.POINT, Kind.COMMA, Kind.POINT_OR_GROUP)
    comma = _is_proven(columns, Kind.COMMA, Kind.POINT, Kind.COMMA_OR_GROUP)
    return None if point == comma else "." if point else ","


def proven_day_first(columns: Collection[Evidence]) -> bool | None:
    day = _is_proven(columns, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST)
    month = _is_proven(columns, Kind.MONTH_FIRST, Kind.DAY_FIRST, Kind.EITHER_FIRST)
    return None if day == month else day


def _is_proven(columns: Collection[Evidence], proof: Kind, *at_stake: Kind) -> bool:
    """Whether the cells of the kind `proof` weigh enough against those that they would overrule.

    A real convention leaves many different proofs. So does a format with three decimals, though
    only in its numbers under 1. Zero proves nothing there, since `0,000` also pads thousands.
    """
    proofs = [pair for c in columns for pair in c.weighted(proof) if not _ZERO.fullmatch(pair[0])]
    if not proofs:
        return False
    share = sum(rows for _, rows in proofs) / (sum(c.weight(*at_stake) for c in columns) or 1)
    if len(proofs) == 1:
        return share >= _SHARE_FOR_ONE_PROOF
    return share >= _SHARE_FOR_PROOFS or all(_THREE_PLACES.search(text) for text, _ in proofs)


def likely_day_first(column: Evidence) -> bool | None:
    """Short of proof: the order that makes the dates regular, or that its odd cells all allow."""
    texts = column.cells(Kind.EITHER_FIRST)
    for day_first in (True, False) if texts else ():
        if _are_monthly(texts + column.cells(Kind.DATE), day_first):
            return day_first
    days, months = column.weight(Kind.DAY_FIRST), column.weight(Kind.MONTH_FIRST)
    return None if bool(days) == bool(months) else bool(days)


def _are_monthly(texts: list[str], day_first: bool) -> bool:
    """Whether the dates fall on one day of evenly spaced months, in more than one year.

    Read the other way, they would be a few days of the same month in each year.
    """
    dates = set[date]()
    for text in texts:
        if (seconds := parse_datetime(text, day_first, local=True)) is not None:
            dates.add((EPOCH + timedelta(seconds=seconds)).date())
        if len({day.day for day in dates}) > 1:
            return False
    months = sorted({day.month for day in dates})
    if len(months) < 2 or len({day.year for day in dates}) < 2:
        return False
    in_order = sorted(12 * day.year + day.month for day in dates)
    # A long series is only sampled, so it shows its step by the months of the year that it has.
    steps = (np.diff(in_order), np.diff([*months, months[0] + 12]))
    return any(own.max() <= 2 * own.min() for own in steps)


def _look_grouped(column: Evidence) -> bool:
    """Decimals are padded in every cell or in none, so `950` beside `1,200` means thousands."""
    is_padded = any(text.endswith("0") for text in column.cells(*TWO_WAY_NUMBERS))
    return is_padded and any(text.strip("0") for text in column.cells(Kind.WHOLE))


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
            return "," if has_commas != _look_grouped(column) else ".", False
        return ".", not has_commas

    def day_first_of(self, column: Evidence) -> tuple[bool | None, bool]:
        """Whether the column's days come first, and whether that is certain."""
        for certain in (self.options.day_first, proven_day_first([column])):
            if certain is not None:
                return certain, True
        if (likely := likely_day_first(column)) is not None:
            return likely, True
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
        if _FULL_YEAR.search(text, 0, len("31/12/2024")):
            continue
        day_first = parse_datetime(text, True) is not None
        readings = {
            (parse_datetime(text, day_first, y), parse_period(text, y)) for y in latest_years
        }
        if len(readings) > 1:
            return text
    return None
