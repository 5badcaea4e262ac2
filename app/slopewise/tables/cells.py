"""The rules that type one cell.

A column's rule is plain data, and this module needs only the standard library, so exported models
carry its source and read their input exactly as the service does.
"""

import math
import re
import struct
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from typing import Any

Value = float | str | None
"""A number, a datetime in seconds since 1970, a level, or None for missing."""

# Matched exactly, since "Na" and "None" can be real levels.
BLANKS = frozenset(
    {"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N", "?", "-", "#N/A"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)
# Among numbers, dates and booleans, these mean missing too, in any letter case.
LOOSE_BLANKS = frozenset(
    {blank.casefold() for blank in BLANKS}
    | {"none", "nil", "n.a.", "#na", "#nv", "(null)", "(blank)", "missing", ".", "..", "--"}
    | {"\N{EN DASH}", "\N{EM DASH}"}
)
TRUTH_WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero"), "true"),
    **dict.fromkeys(("false", "falsch", "faux", "falso"), "false"),
}
TRUTHS = {
    **TRUTH_WORDS,
    **dict.fromkeys(("1", "1.0", "yes", "y", "t"), "true"),
    **dict.fromkeys(("0", "0.0", "no", "n", "f"), "false"),
}

_TRUTH_PAIRS = (("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"), ("false", "true"))

CURRENCY_SIGNS = "$€£¥₹₩₽₺₪฿₴₫₱₦₸₵₡₲₭₮₼₾₿֏؋৳៛元円"
_CURRENCY = (
    rf"(?:(?:US|[ACR])\$|[{CURRENCY_SIGNS}]|USD|EUR|GBP|CHF|JPY|CNY|INR|zł|(?:kr|Fr|Rs|Rp)\.?)"
)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY}?) {{0,20}}(?P<inner>[-+(]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?)(?P<power>[eE][-+]?[0-9]+)?"
    rf" ?(?P<after>%|{_CURRENCY}|)(?P<end>[-)]?)"
)
# Prices write no cents as `12.-`, and a spreadsheet's accounting format writes zero as `$ -`.
_NO_CENTS = re.compile(r"(?<=[0-9][.,])--?")
ACCOUNTING_ZERO = re.compile(rf"{_CURRENCY} *-|- *{_CURRENCY}")
_DIGITS = {
    decimal: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{3}})+"
        r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"  # Lakhs and crores.
        rf"(?:[{decimal}]([0-9]*))?"
    )
    for decimal, group in (".,", ",.")
}
MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
_LARGEST = math.nextafter(math.inf, 0)
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0+)?")
LEADING_ZERO = re.compile(r"0[0-9]+")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_DAYS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})(?:[-/年]|\. ?)(?P<m>\d\d?|[a-z]+)(?:[-/月]|\. ?)(?P<d>\d\d?)[日.]?",
        r"(?P<a>\d\d?)(?:[-/]|\. ?)(?P<b>\d\d?)(?:[-/]|\. ?)(?P<y>\d{4})",
        r"(?P<a>\d\d?)/(?P<b>\d\d?)/(?P<y>\d\d)",
        r"(?P<a>\d\d)[-.](?P<b>\d\d)[-.](?P<y>\d\d)",
        r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<m>[a-z]+)[.,]?[-/ ]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]+)\.?[-/ ](?P<d>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<y>\d{4}|\d\d)",
        r"(?P<y>(?:19|20)\d\d)[-/年](?P<m>\d\d)月?",
        r"(?P<m>[a-z]+)\.?[- ](?P<y>\d{4})",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
    )
]
_PERIODS = [
    re.compile(pattern.replace("YEAR", r"(?P<y>(?:19|20)\d\d)"))
    for pattern in (
        r"YEAR(?P<m>\d\d)(?P<d>\d\d)?(?:\.0)?",
        r"(?P<m>\d\d?)[-/]YEAR",
        r"YEAR[-/ ]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[-/ ]?YEAR",
        r"YEAR ?m(?P<m>\d\d)",
        r"YEAR[-/ ](?P<m>[a-z]+)",
        r"(?P<m>[a-z]+)[-/ '](?P<y>\d\d)",
    )
]
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?=\d|{'|'.join(MONTHS)})(?P<day>.+?)"
    r"(?:(?:t|,? (?:at )?)(?P<h>\d\d?):(?P<min>[0-5]\d)(?::(?P<s>[0-5]\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>am|pm)? ?(?P<utc>z|utc|gmt)? ?(?:(?P<zone>[-+]\d\d):?(?P<zone_min>\d\d)?)?)?"
)
_CLOCK = re.compile(
    r"(?P<sign>-?)(?:(?P<days>\d{1,6}) days?,? \+?)?(?P<first>\d{1,6}):(?P<second>[0-5]\d)"
    r"(?::(?P<third>[0-5]\d))?(?:[.,](?P<part>\d+))?(?:\s?(?P<half>[ap])\.?m\.?)?"
)
DURATION_UNITS = {
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+),? ?")
_DURATION = re.compile(rf"(?:{_DURATION_PART.pattern}){{1,4}}")
# Tables hold birthdays of the 1940s more often than dates in the 2040s.
LATEST_YEAR = 2039
EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_LEAST_MILLISECONDS = 5e9
_LAST_MOMENT = datetime(9999, 12, 31, 23, 59, 59)
_FIRST_SECOND, _LAST_SECOND = (
    (end - EPOCH).total_seconds() for end in (datetime.min, _LAST_MOMENT)
)


class UnreadableError(ValueError):
    """The cell is not a value of its column's type. `stray` tells text from a malformed value."""

    def __init__(self, stray: bool) -> None:
        super().__init__(stray)
        self.stray = stray


def normal(text: str) -> str:
    """Text without its padding, in Unicode NFC."""
    if text.isascii() and "\0" not in text:
        return text.strip()
    return unicodedata.normalize(
        "NFC", text.replace("\0", "").strip().strip("\ufeff\u200b").strip()
    )


def is_blank(text: str) -> bool:
    """Whether `text` means missing where a number, a date or a boolean is due."""
    return text.casefold() in LOOSE_BLANKS


def split_amount(text: str) -> re.Match[str] | None:
    """The sign, digits and symbols of something written like an amount."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text) if "²" not in text and "³" not in text else ""
        text = text.translate(_PLAIN_SIGNS)
    if "-" in text:
        text = "0" if ACCOUNTING_ZERO.fullmatch(text) else _NO_CENTS.sub("00", text)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    return _AMOUNT.fullmatch(text)


def parse_number(text: str, decimal: str) -> float | None:
    """`-1,234.5`, `$12`, `(12)` or `12%` (which is 12), given the decimal mark."""
    amount = split_amount(text)
    digits = amount and _DIGITS[decimal].fullmatch(amount["digits"])
    if not amount or not digits:
        return None
    sign = amount["sign"] + amount["inner"] + amount["end"]
    if sign not in ("", "+", "-", "()"):
        return None
    whole = re.sub("[^0-9]", "", digits[1])
    number = float(f"{whole}.{digits[2] or 0}{amount['power'] or ''}")
    return None if math.isinf(number) else -number if sign in ("-", "()") else number


def split_clock(text: str) -> re.Match[str] | None:
    """The fields of a duration or a time of day."""
    return _CLOCK.fullmatch(text.lower())


def parse_clock(text: str, minutes_first: bool = False) -> float | None:
    """`1:02:03`, `2 days 01:00:00` or `8:31 PM`, in seconds. `minutes_first` settles `48:46`."""
    if not (clock := split_clock(text)):
        return None
    first = int(clock["first"])
    if clock["half"]:
        first = first % 12 + 12 * (clock["half"] == "p")
    seconds = first * 60 + int(clock["second"])
    if clock["third"] or clock["half"] or not (minutes_first or clock["part"]):
        seconds = seconds * 60 + int(clock["third"] or 0)
    sign, total = -1 if clock["sign"] else 1, seconds + float(f"0.{clock['part'] or 0}")
    return sign * int(clock["days"]) * 86_400 + total if clock["days"] else sign * total


def split_duration(text: str) -> list[tuple[float, int]]:
    """The amounts of `2h 50m` or `1 hour, 5 mins`, each with the seconds in its unit."""
    parts = _DURATION_PART.findall(text.lower()) if _DURATION.fullmatch(text.lower()) else []
    if any(unit not in DURATION_UNITS for _, unit in parts):
        return []
    return [(float(amount), DURATION_UNITS[unit]) for amount, unit in parts]


def _split_moment(text: str) -> re.Match[str] | None:
    return _MOMENT.fullmatch(" ".join(text.lower().split())) if len(text) < 64 else None


def written_offset(text: str) -> int | None:
    """How many seconds a datetime's clock is ahead of UTC, if it says."""
    if not (moment := _split_moment(text)) or not (moment["zone"] or moment["utc"]):
        return None
    return _offset(moment)


def has_unseen_offset(cell: Any, rule: Mapping[str, Any]) -> bool:
    """Whether a datetime cannot be set on a clock that training saw, where it saw several."""
    if rule["time_zone"] or not rule["offsets"] or cell is None:
        return False
    text = normal(str(cell))
    if _split_moment(text) and ":" in text:
        return written_offset(text) not in (None, *rule["offsets"])
    return abs(parse_number(text, ".") or 0) >= _LEAST_MILLISECONDS


def _offset(moment: re.Match[str]) -> int:
    zone = moment["zone"] or "+0"
    return 3600 * int(zone) + 60 * int(zone[0] + (moment["zone_min"] or "0"))


def parse_datetime(
    text: str, day_first: bool, latest_year: int = LATEST_YEAR, local: bool = False
) -> float | None:
    """Seconds since 1970, in UTC or, if `local`, by the clock as written.

    Two-digit years end at `latest_year`.
    """
    moment = _split_moment(text)
    day = moment and next(filter(None, (form.fullmatch(moment["day"]) for form in _DAYS)), None)
    if not moment or not day:
        return None
    with suppress(ValueError, OverflowError):
        instant = _midnight(day.groupdict(), day_first, latest_year) + _time_of_day(moment)
        instant -= timedelta(seconds=0 if local else _offset(moment))
        return (
            (instant - EPOCH) // timedelta(microseconds=1) / 1e6
            if instant <= _LAST_MOMENT
            else None
        )
    return None


def parse_period(text: str, latest_year: int = LATEST_YEAR) -> float | None:
    """The start of a month or a quarter, or a day in eight digits, in seconds since 1970."""
    if not (
        period := next(filter(None, (form.fullmatch(text.lower()) for form in _PERIODS)), None)
    ):
        return None
    parts = {name: part for name, part in period.groupdict().items() if part}
    if "q" in parts:
        parts["m"] = str(3 * int(parts["q"]) - 2)
    with suppress(ValueError):
        return (_midnight(parts, False, latest_year) - EPOCH).total_seconds()
    return None


def _midnight(parts: dict[str, str], day_first: bool, latest_year: int) -> datetime:
    if "a" in parts:
        parts["d"], parts["m"] = (parts["a"], parts["b"])[:: 1 if day_first else -1]
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year = latest_year - (latest_year - year) % 100
    return datetime(year, MONTHS.get(parts["m"]) or int(parts["m"]), int(parts.get("d", 1)))


def _time_of_day(moment: re.Match[str]) -> timedelta:
    hour = int(moment["h"] or 0)
    if hour > 24:
        raise ValueError(hour)
    if moment["half"]:
        hour = hour % 12 + 12 * (moment["half"] == "pm")
    return timedelta(
        hours=hour,
        minutes=int(moment["min"] or 0),
        seconds=int(moment["s"] or 0),
        microseconds=int((moment["part"] or "")[:6].ljust(6, "0")),
    )


def _local_clock(unix_seconds: float, rule: Mapping[str, Any]) -> float:
    """What the clock of the rule's place shows at that moment."""
    starts, offsets = rule["transitions"] or ((), (rule["utc_offset"] or 0,))
    return float(unix_seconds + offsets[bisect_right(starts, unix_seconds)])


def _datetime(text: str, rule: Mapping[str, Any]) -> float | None:
    clock = parse_period(text, rule["latest_year"] or LATEST_YEAR) if rule["periods"] else None
    if clock is None and (clock := _written_datetime(text, rule)) is None:
        return _counted_datetime(text, rule)
    if rule["time_zone"] and (offset := written_offset(text)) is not None:
        clock = min(max(_local_clock(clock - offset, rule), _FIRST_SECOND), _LAST_SECOND)
    return clock


def _written_datetime(text: str, rule: Mapping[str, Any]) -> float | None:
    """With no known order of day and month, only a date that can mean one thing is read."""
    how = rule["latest_year"] or LATEST_YEAR, rule["local"]
    if rule["day_first"] is not None:
        return parse_datetime(text, rule["day_first"], *how)
    first = parse_datetime(text, True, *how)
    if first is not None and text[:4].isdigit():
        return first
    readings = {first, parse_datetime(text, False, *how)} - {None}
    return readings.pop() if len(readings) == 1 else None


def _counted_datetime(text: str, rule: Mapping[str, Any]) -> float | None:
    """By its size: a year, a spreadsheet's days since 1900, or Unix seconds or milliseconds.

    Where training's dates were text, only milliseconds can be told from a slip.
    """
    number = _either_number(text, rule["decimal"] or ".")
    if number is None:
        return None
    if not rule["decimal"]:
        is_midnight = number % 86_400_000 == 0 and 0 < abs(number) < _LEAST_MILLISECONDS
        is_unix = is_midnight or _LEAST_MILLISECONDS <= abs(number) < 1e13
        return _local_clock(number / 1000, rule) if is_unix else None
    if not 1000 <= number < 1e14 or 1e5 <= number < 1e8:
        return None
    if number < 3000:
        return parse_datetime(f"{int(number)}-01-01", False)
    if number < 1e5:
        return float(round((number - _SPREADSHEET_DAYS_TO_1970) * 86_400))
    seconds = number if number < 1e11 else number / 1000
    return _local_clock(seconds, rule) if rule["time_zone"] else seconds


def level_of_number(number: float) -> str:
    """`3` for both 3 and 3.0."""
    return str(int(number)) if number == int(number) else repr(number)


def _either_number(text: str, decimal: str) -> float | None:
    """The column's decimal mark settles `1,234`; `1.5` and `1,5` can only mean one thing."""
    number = parse_number(text, decimal)
    return parse_number(text, "," if decimal == "." else ".") if number is None else number


def without_suffix(text: str, unit: str, abbreviated: bool) -> str:
    """`12 kg` as `12`, or `9.5k` as `9.5`."""
    if abbreviated and text[-1:] in MAGNITUDES:
        return text[:-1].rstrip() or text
    if not text.endswith(unit):  # `m²` is also written `㎡` and `m2`.
        plain, unit = (unicodedata.normalize("NFKC", part) for part in (text, unit))
        text = plain if plain.endswith(unit) else text
    return text.removesuffix(unit).rstrip()


def _quantity(text: str, rule: Mapping[str, Any]) -> float | None:
    if rule["clock"] and ":" in text:
        return parse_clock(text, minutes_first=rule["clock"] == "minutes")
    if rule["clock"] == "units" and (parts := split_duration(text)):
        return sum(amount * seconds for amount, seconds in parts)
    digits = without_suffix(text, rule["unit"], rule["abbreviated"])
    number = _either_number(digits, rule["decimal"] or ".")
    if number and rule["abbreviated"]:
        number *= MAGNITUDES.get(text[-1], 1)
    if number and "%" in text and rule["percent"] == "stored":
        number /= 100
    if number is None or math.isinf(number):
        return None
    return _narrowed(number) if rule["single"] else number


def _narrowed(number: float) -> float:
    """The shortest decimal of the 32-bit float that the number is. Any other stays as it is."""
    with suppress(OverflowError):
        bits = struct.pack("<f", number)
        if struct.unpack("<f", bits)[0] == number:
            decimals = (float(f"{number:.{digits}g}") for digits in range(6, 10))
            return next(short for short in decimals if struct.pack("<f", short) == bits)
    return number


def missing_numbers(rule: Mapping[str, Any]) -> set[float]:
    """The rule's own markers that are numbers: `-200` stands for `-200,0` too."""
    numbers = (_either_number(marker, rule["decimal"] or ".") for marker in rule["missing"])
    return {number for number in numbers if number is not None}


def folded(text: str) -> str:
    """Text without what seldom changes its meaning: letter case and width, spaces and `_`."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("_", "").split())


def _by_spelling(texts: Iterable[str], spell: Callable[[str], str]) -> dict[str, str]:
    """The texts that share their spelling with no other."""
    found: dict[str, str | None] = {}
    for text in texts:
        spelling = spell(text)
        found[spelling] = None if spelling in found else text
    return {spelling: text for spelling, text in found.items() if spelling and text is not None}


def are_truths(texts: Iterable[str]) -> bool:
    """Whether the texts are one way to write no and yes, such as `N` and `Y`."""
    return tuple(sorted(map(str.casefold, texts))) in _TRUTH_PAIRS


def level_spellings(levels: Collection[str]) -> dict[str, str]:
    """The level that each folded text can only mean. `true` and `Y` mean a level `yes`."""
    found = _by_spelling(levels, folded)
    for no, yes in _TRUTH_PAIRS:
        # Among other levels, 0 and 1 are counts, and F and T are letters.
        if no in found and yes in found and (len(levels) == 2 or len(no) > 1):
            meant = {"false": found[no], "true": found[yes]}
            return {word: meant[truth] for word, truth in TRUTHS.items()} | found
    return found


def _folded_name(name: str) -> str:
    return re.sub(r"(?<=\w)[-.]+(?=\w)", "", folded(name))


def name_matcher(known: Collection[str]) -> Callable[[Collection[str]], dict[str, str]]:
    """A function that finds, among given names, those that can only mean one known name."""
    names, spellings = frozenset(known), cache(lambda: _by_spelling(known, _folded_name))

    def match(given: Collection[str]) -> dict[str, str]:
        unknown = _by_spelling((name for name in given if name not in names), _folded_name)
        meant = {name: spellings().get(spelling) for spelling, name in unknown.items()}
        taken = set(given)
        return {name: to for name, to in meant.items() if to is not None and to not in taken}

    return match


def cell_reader(rule: Mapping[str, Any]) -> Callable[[Any], Value]:
    """A function that types one cell, from a file or from JSON, or raises UnreadableError."""
    kind, decimal = rule["type"], rule["decimal"]
    markers, codes = frozenset(rule["missing"]), missing_numbers(rule)
    blanks = (BLANKS - set(rule["not_missing"])) | markers
    levels = rule.get("levels", ())
    known, spellings = cache(lambda: frozenset(levels)), cache(lambda: level_spellings(levels))

    def familiar(value: Value) -> Value:
        if not isinstance(value, str) or not levels or value in known():
            return value
        return spellings().get(folded(value), value)

    def level(text: str) -> Value:
        if whole := _WHOLE.fullmatch(text):
            return None if whole[1] in markers else whole[1]
        if decimal and not LEADING_ZERO.fullmatch(text):
            number = _either_number(text, decimal)
            if number is not None:
                return None if number in codes else level_of_number(number)
        return text

    def from_text(text: str) -> Value:
        if text in blanks:
            return None
        if kind == "category":
            return familiar(level(text))
        value: Value
        if kind == "number":
            value = _quantity(text, rule)
            if value is None and levels == ("0", "1") and text.casefold() in TRUTHS:
                value = float(TRUTHS[text.casefold()] == "true")
        elif kind == "datetime":
            value = _datetime(text, rule)
        else:
            value = TRUTHS.get(text.casefold())
        if value is None and not is_blank(text):
            raise UnreadableError(stray=True)
        return None if value in codes else value

    def read(cell: Any) -> Value:
        if isinstance(cell, str):
            return from_text(normal(cell))
        if cell is None:
            return None
        if isinstance(cell, bool):
            return from_text("true" if cell else "false")
        if not isinstance(cell, (int, float)) or not abs(cell) <= _LARGEST:
            raise UnreadableError(stray=False)
        if cell in codes:
            return None
        if kind == "number":
            return _narrowed(float(cell)) if rule["single"] else float(cell)
        text = level_of_number(cell)
        return familiar(text) if kind == "category" else from_text(text)

    return read
