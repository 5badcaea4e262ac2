"""How large a column's numbers are, and whether later rows have them in another unit.

A change of unit multiplies a column's level and its spread alike. A season or a trend moves the
level and leaves the spread, or stays within the range that the column had.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import log, log10, sqrt
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from slopewise.documents import Document
from slopewise.engine.data.table import Column, Floats, Table, concatenate
from slopewise.wording import shown

# A factor beyond the first is a jump if it takes the median out of the earlier range. One beyond
# the second is a jump even in a column whose long tail reaches that far.
_LEAST_FACTOR, _SURE_FACTOR = 5, 30
_STANDARD_ERRORS = 4
_FEWEST_VALUES = 5
# Some of a table's rows may have jumped, as the last week of a long export.
_FEWEST_STRAYS, _LEAST_STRAY_SHARE = 10, 0.01
_SLICES, _SLICE_ROWS, _COLUMNS_AT_ONCE = 10, 5_000, 100
_SMALLEST, _LARGEST = 1e-100, 1e100

Magnitude = Annotated[float, Field(ge=_SMALLEST, le=_LARGEST)]


class Magnitudes(Document):
    """The absolute values in a sample of a column, without its zeros and its codes."""

    count: int = Field(ge=1, le=2**53)
    quantiles: tuple[Magnitude, Magnitude, Magnitude, Magnitude, Magnitude]
    """The least, the first decile, the median, the last decile and the greatest."""
    whole: bool

    @classmethod
    def of(cls, values: Floats, codes: Sequence[float] = ()) -> Self | None:
        """Returns None if there are too few to tell a scale from."""
        sizes = np.sort(_sizes(values, codes))
        if len(sizes) < _FEWEST_VALUES:
            return None
        ranks = np.rint(np.array([0, 0.1, 0.5, 0.9, 1]) * (len(sizes) - 1)).astype(int)
        whole = bool((sizes == np.floor(sizes)).all())
        return cls(count=len(sizes), quantiles=sizes[ranks].tolist(), whole=whole)


class Jump(NamedTuple):
    column: str
    before: float
    after: float
    """Like `before`, a median."""
    is_partial: bool

    def __str__(self) -> str:
        factor = max(self.after / self.before, self.before / self.after)
        # Two samples' medians differ a little by chance, which should not hide a round factor.
        if (power := round(log10(factor))) >= 2 and abs(log10(factor) - power) < 0.1:
            factor = 10.0**power
        return (
            f"{shown(self.column)} is about {_rounded(factor, 2)} times "
            f"{'larger' if self.after > self.before else 'smaller'}"
            f"{' in some of the rows' * self.is_partial} "
            f"(typically {_rounded(self.after, 4)} against {_rounded(self.before, 4)})"
        )


def _rounded(number: float, digits: int) -> str:
    """Rounds to so many significant digits, but writes 43,550,000 rather than 4.355e+07."""
    return f"{float(f'{number:.{digits}g}'):,.15g}"


def measure_magnitudes(table: Table) -> dict[str, Magnitudes]:
    found = (
        (c.name, Magnitudes.of(values, c.codes)) for c, values in _samples(table.columns, table)
    )
    return {name: magnitudes for name, magnitudes in found if magnitudes}


def find_jumps(earlier: Mapping[str, Magnitudes], table: Table) -> list[Jump]:
    """Returns the table's columns whose scale is not what it was."""
    jumps = []
    for column, values in _samples([c for c in table.columns if c.name in earlier], table):
        before, sizes = earlier[column.name], _sizes(values, column.codes)
        least, _, median, _, most = before.quantiles
        strays = sizes[sizes > 2 * most], sizes[sizes < least / 2]
        # By chance, about one value in n lies beyond the greatest of n earlier ones.
        share = max(_LEAST_STRAY_SHARE, _FEWEST_STRAYS / before.count)
        enough = max(_FEWEST_STRAYS, share * len(sizes))
        for part in (sizes, *(part for part in strays if len(part) >= enough)):
            after = Magnitudes.of(part)
            if after and _has_jumped(before, after) and not _counts_on(before, after, column):
                is_partial = len(part) < 0.9 * len(sizes)
                jumps.append(Jump(column.name, median, after.quantiles[2], is_partial))
                break
    return jumps


def _has_jumped(before: Magnitudes, after: Magnitudes) -> bool:
    least, low, median, high, most = before.quantiles
    _, new_low, new_median, new_high, _ = after.quantiles
    if high <= low or new_high <= new_low:  # A constant may be a label, such as a week's number.
        return False
    # Both as logarithms, and above zero if they go the way that the median went.
    level = abs(log(new_median / median))
    spread = (log(new_high - new_low) - log(high - low)) * np.sign(new_median - median)
    # Were the sizes lognormal, their median's logarithm would have the error 1.25 σ / √n, and
    # their deciles would be 2.56 σ apart.
    sigma = max(log(high / low), log(new_high / new_low)) / 2.56
    error = 1.25 * sigma * sqrt(1 / before.count + 1 / after.count)
    needed = _SURE_FACTOR if least <= new_median <= most else _LEAST_FACTOR
    return level > max(log(needed), _STANDARD_ERRORS * error) and spread > log(_LEAST_FACTOR)


def _counts_on(before: Magnitudes, after: Magnitudes, column: Column) -> bool:
    """Whether the column is a counter that has run on, as a number of days or an id does.

    It grows by ones, where a smaller unit would leave gaps. Nor is it a larger unit if such a count
    is low, but never lower than it has been.
    """
    is_dense = 2 * column.distinct > (column.max or 0) - (column.min or 0)
    return before.whole and column.whole and is_dense and after.quantiles[0] >= before.quantiles[0]


def _sizes(values: Floats, codes: Sequence[float]) -> Floats:
    sizes = np.abs(values[~np.isin(values, codes)] if codes else values)
    return np.asarray(sizes[sizes > 0].clip(_SMALLEST, _LARGEST))


def _samples(columns: Sequence[Column], table: Table) -> Iterator[tuple[Column, Floats]]:
    """Yields each number's values. A long table lends slices, from its first row to its last."""
    numbers = [column for column in columns if column.type == "number"]
    spans = [(0, table.rows)]
    if table.rows > _SLICES * _SLICE_ROWS:
        starts = np.linspace(0, table.rows - _SLICE_ROWS, _SLICES).astype(int).tolist()
        spans = [(start, start + _SLICE_ROWS) for start in starts]
    for first in range(0, len(numbers), _COLUMNS_AT_ONCE):
        some = numbers[first : first + _COLUMNS_AT_ONCE]
        names = [column.name for column in some]
        frame = concatenate([table.read(names, *span) for span in spans])
        yield from ((column, frame.values[column.name]) for column in some)
