"""Letters after a column's numbers: a unit, as in `12 kg`, or a magnitude, as in `9.5k`."""

import re
from collections import defaultdict

from slopewise.tables.cells import MAGNITUDES, without_suffix
from slopewise.tables.evidence import FEW_VALUES, NUMBERS, Evidence, Kind, kind_of

# A unit is a word or a sign in any script, such as `kg`, `㎡`, `℃`, `sq. ft.` or `km/h`.
_UNIT = r"[^\d\s!-@\[-`{-~](?:[^\d,;:()]{0,14}[^\d\s,;:()])?[23]?"
_MEASURE = re.compile(rf"[-+\N{{MINUS SIGN}}$€£]?\d(?:[\d.,'\s]*\d)?\.?\s?({_UNIT})")
_NEARLY_ALL = 0.95
_MOST_ROWS = 0.9


def are_abbreviated(evidence: Evidence) -> bool:
    """Whether the column mixes magnitudes, as `900`, `9.5k` and `1.2M` do, or is money.

    One letter after every number is only a unit, as in `300 K`. A few values such as `4K` and `8K`
    are levels, and `12B` with no thousands or millions near it is a seat or a flat.
    """
    words, plain = evidence.cells(Kind.WORD), evidence.cells(*NUMBERS)
    short = [
        word
        for word in words
        if word[-1] in MAGNITUDES and kind_of(without_suffix(word, "", True)).is_number
    ]
    sizes = {MAGNITUDES[word[-1]] for word in short}
    if len(short) + len(plain) <= FEW_VALUES or len(short) < _NEARLY_ALL * len(words):
        return False
    if any(not word.lstrip("-+")[0].isdigit() for word in short):
        return True
    return bool(sizes - {MAGNITUDES["B"]}) and len(sizes) + bool(plain) > 1


def shared_unit(evidence: Evidence) -> str:
    """The unit of a column such as `12 kg`, `7.5 kg`, ..., which would be useless as levels."""
    words = evidence.weighted(Kind.WORD)
    if len(words) <= FEW_VALUES or evidence.weight(Kind.WORD) < evidence.weight(*NUMBERS):
        return ""
    units: dict[str, float] = defaultdict(float)
    for word, rows in words:
        if measure := _MEASURE.fullmatch(word):
            units[measure[1]] += rows
    unit = max(units, key=units.__getitem__, default="")
    with_unit = sum(rows for word, rows in words if without_suffix(word, unit, False) != word)
    if with_unit < _MOST_ROWS * evidence.weight(Kind.WORD):
        return ""
    # Beside plain numbers it may be a magnitude, and dropping it would put them on one scale.
    return "" if unit in MAGNITUDES and evidence.cells(*NUMBERS) else unit
