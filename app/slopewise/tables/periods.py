"""Dates that one cell cannot prove, such as `01/2020`, `Jan-20`, `2019Q1` and `20190131`."""

import re
from statistics import quantiles

from slopewise.tables.cells import parse_datetime, parse_period
from slopewise.tables.evidence import DATES, Evidence, Kind

_MONTH_AND_NUMBER = re.compile(r"([a-z]{3})[a-z]*\W(\d\d)")
_DATE_IN_DIGITS = re.compile(r"(?:19|20)[0-9]{4}(?:[0-9]{2})?(?:\.0)?")
_NEARLY_ALL = 0.9
_DAYS_IN_MOST_MONTHS = 24
_CENTURIES = 500 * 365 * 86_400


def may_be_in_digits(cell: object) -> bool:
    return bool(_DATE_IN_DIGITS.fullmatch(str(cell)))


def period_kind(text: str) -> Kind | None:
    return None if parse_period(text) is None else Kind.DATE


def are_periods(evidence: Evidence) -> bool:
    """Whether nearly all of the cells are such dates, and no other reading is as regular."""
    cells = evidence.weighted(Kind.WORD, Kind.WHOLE, Kind.STORED, Kind.POINT)
    if not any(period_kind(text) for text, _ in cells[:20]):
        return False
    periods = {text: rows for text, rows in cells if period_kind(text)}
    if sum(periods.values()) + evidence.weight(*DATES) < _NEARLY_ALL * evidence.weight(
        *evidence.others()
    ):
        return False
    if digits := [text.removesuffix(".0") for text in periods if may_be_in_digits(text)]:
        # Codes that count up from a year pass through a few dates, but also the numbers between.
        misses = [text for text, _ in cells if may_be_in_digits(text) and text not in periods]
        is_daily = all(len(text) == len("20190131") for text in digits)
        months = {text[:6] for text in digits}
        return len(misses) <= len(digits) / 50 and len(months) > (1 if is_daily else 12)
    named = [match for text in periods if (match := _MONTH_AND_NUMBER.fullmatch(text.lower()))]
    return not named or _are_years([int(match[2]) for match in named], {m[1] for m in named})


def _are_years(numbers: list[int], months: set[str]) -> bool:
    """`Jan-20` may be a day with no year. Days that span months run through most of a month."""
    could_be_days = min(numbers) >= 1 and max(numbers) <= 31
    return not could_be_days or (
        len(months) > 1 and max(numbers) - min(numbers) < _DAYS_IN_MOST_MONTHS
    )


def are_scattered(evidence: Evidence) -> bool:
    """Whether dates spread over so many centuries that they are part numbers: `4711-03-12`."""
    moments = [parse_datetime(text, True) for text in evidence.cells(Kind.DATE)[:20]]
    if len(dates := [moment for moment in moments if moment is not None]) < 4:
        return False
    # The calendar's ends stand for "never" or "always".
    low, _, high = quantiles([moment for moment in dates if -6e10 < moment < 2.5e11] * 2 or [0, 0])
    return high - low > _CENTURIES
