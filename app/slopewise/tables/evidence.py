"""What a sample of a column's cells says about its type."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import cast

from slopewise.tables.cells import (
    ACCOUNTING_ZERO,
    LEADING_ZERO,
    TRUTH_WORDS,
    is_blank,
    normal,
    parse_datetime,
    parse_number,
    split_clock,
    without_suffix,
)

Cell = str | int | float
Sample = Mapping[Cell, float]
"""Cells, each with the number of rows that it stands for."""


class Kind(Enum):
    BLANK = auto()
    WORD = auto()
    TRUTH = auto()
    WHOLE = auto()
    PADDED = auto()
    """Digits with a leading zero."""
    STORED = auto()
    """A number that the file holds as a number."""
    POINT = auto()
    """A number whose decimal mark must be a point."""
    COMMA = auto()
    POINT_OR_GROUP = auto()
    """`1.234`"""
    COMMA_OR_GROUP = auto()
    """`1,234`"""
    CLOCK = auto()
    """A duration or a time of day."""
    DATE = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()

    @property
    def is_fraction(self) -> bool:
        return self in FRACTIONS

    @property
    def is_number(self) -> bool:
        return self in NUMBERS

    @property
    def is_date(self) -> bool:
        return self in DATES

    @property
    def is_value(self) -> bool:
        return self is not Kind.BLANK and self is not Kind.WORD


TWO_WAY_NUMBERS = (Kind.POINT_OR_GROUP, Kind.COMMA_OR_GROUP)
FRACTIONS = (Kind.POINT, Kind.COMMA, *TWO_WAY_NUMBERS)
NUMBERS = (Kind.WHOLE, Kind.PADDED, Kind.STORED, *FRACTIONS)
DATES = (Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST)

FEW_VALUES = 10
"""So few different cells may be levels, whatever they look like."""

_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_PLAIN_CELLS = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{1,30})? )+")
_SURE_POINT = re.compile(r"\.(?![0-9]{3} )|(?<![0-9])0\.")
_DIGIT = re.compile(r"\d")
_LONGEST_VALUE = 400


def kind_of(text: str) -> Kind:
    """What normal text could be."""
    if plain := _PLAIN.fullmatch(text):
        if not plain[1]:
            return Kind.WHOLE
        whole = text.lstrip("-")[:-4]
        could_be_group = len(plain[1]) == 4 and len(whole) < 4 and whole != "0"
        return Kind.POINT_OR_GROUP if could_be_group else Kind.POINT
    return _kind_of_other(text) if len(text) < _LONGEST_VALUE else Kind.WORD


@lru_cache(maxsize=4096)
def _kind_of_other(text: str) -> Kind:
    if is_blank(text):
        return Kind.BLANK
    if not _DIGIT.search(text) and not ACCOUNTING_ZERO.fullmatch(text):
        return Kind.TRUTH if text.casefold() in TRUTH_WORDS else Kind.WORD
    if LEADING_ZERO.fullmatch(text):
        return Kind.PADDED
    if ":" in text and split_clock(text):
        return Kind.CLOCK
    return _kind_of_number(text) or _kind_of_date(text) or Kind.WORD


def _kind_of_number(text: str) -> Kind | None:
    by_point, by_comma = parse_number(text, "."), parse_number(text, ",")
    if by_point is None:
        return None if by_comma is None else Kind.COMMA
    if by_comma is None:
        return Kind.POINT
    if by_point == by_comma:  # Either mark reads lakhs, as in `4,25,000`.
        return Kind.POINT if text.count(",") > 1 else Kind.WHOLE
    if "," in text and text.lstrip("-( ").startswith(("$", "£")):
        return Kind.POINT
    return Kind.COMMA_OR_GROUP if "," in text else Kind.POINT_OR_GROUP


def _kind_of_date(text: str) -> Kind | None:
    day_first, month_first = parse_datetime(text, True), parse_datetime(text, False)
    if day_first is None:
        return None if month_first is None else Kind.MONTH_FIRST
    if month_first is None:
        return Kind.DAY_FIRST
    return Kind.DATE if day_first == month_first else Kind.EITHER_FIRST


def plain_example(sample: Sample) -> str | None:
    """One cell that says all that the sample does, if that holds only plain numbers as text."""
    if set(map(type, sample)) != {str}:
        return None
    text = " ".join(cast("Iterable[str]", sample)) + " "
    if text.count(" ") != len(sample) or not _PLAIN_CELLS.fullmatch(text):
        return None
    if "." not in text:
        return "1"
    # One cell may be a slip, so it takes two to prove that points are decimal marks.
    proof = _SURE_POINT.search(text)
    return "0.5" if proof and _SURE_POINT.search(text, proof.end()) else None


class Evidence:
    """A sample's cells by kind, leaving out `markers` and any suffix of a number.

    `recognise` knows a way of writing that the column as a whole has been found to use.
    """

    def __init__(
        self,
        sample: Sample,
        markers: Collection[str] = (),
        unit: str = "",
        abbreviated: bool = False,
        recognise: Callable[[str], Kind | None] | None = None,
    ) -> None:
        self._cells: dict[Kind, dict[str, float]] = defaultdict(dict)
        for cell, weight in sample.items():
            if isinstance(cell, str):
                text = normal(cell)
                kind = kind_of(without_suffix(text, unit, abbreviated))
            else:
                text, kind = repr(cell), Kind.STORED
            if text not in markers:
                cells = self._cells[(recognise and recognise(text)) or kind]
                cells[text] = cells.get(text, 0) + weight

    def cells(self, *kinds: Kind) -> list[str]:
        return [text for kind in kinds for text in self._cells.get(kind, ())]

    def weighted(self, *kinds: Kind) -> list[tuple[str, float]]:
        """Cells, each with the rows that it stands for."""
        return [pair for kind in kinds for pair in self._cells.get(kind, {}).items()]

    def weight(self, *kinds: Kind) -> float:
        return sum(sum(self._cells[kind].values()) for kind in kinds if kind in self._cells)

    def others(self, *kinds: Kind) -> list[Kind]:
        """The kinds present besides these and blanks."""
        return [kind for kind in self._cells if kind is not Kind.BLANK and kind not in kinds]
