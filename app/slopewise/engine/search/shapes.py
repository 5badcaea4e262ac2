"""What the search chooses among: variables, ways to bin them, and tables made of those."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import log2, prod

import numpy as np

from slopewise.engine.search.edges import even_cuts
from slopewise.engine.table import Codes, Floats


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, a calendar part or a ratio, coded at its finest."""

    name: str
    codes: Codes
    levels: int
    """Codes below this are values, and this one is missing."""
    has_missing: bool
    """In any row of the table, searched or not."""
    ordered: bool = False
    edges: Floats | None = None
    """Between the codes of a number, which can therefore be merged into wider bins."""
    standardised: Floats | None = None
    """The number itself, if it can be given a slope."""
    ratio_of: tuple[str, ...] = ()
    _axes: dict[int, "Axis"] = field(default_factory=dict)

    @property
    def is_divisible(self) -> bool:
        return self.edges is not None and self.levels > 2

    def axis(self, bins: int) -> "Axis":
        """About that many bins of equal counts. A category keeps all its levels."""
        if bins not in self._axes:
            fixed = self.edges is None
            cuts = range(1, self.levels) if fixed else even_cuts(self._counts, bins).tolist()
            self._axes[bins] = Axis(self, tuple(cuts))
        return self._axes[bins]

    @cached_property
    def _counts(self) -> Codes:
        return np.bincount(self.codes, minlength=self.levels)[: self.levels]


@dataclass(frozen=True)
class Axis:
    variable: Variable
    cuts: tuple[int, ...]
    """The variable's codes at which a new bin starts."""

    @property
    def bins(self) -> int:
        return len(self.cuts) + 1

    @property
    def size(self) -> int:
        """The bins, and one for missing."""
        return len(self.cuts) + 2

    @cached_property
    def lookup(self) -> Codes:
        """The bin of each of the variable's codes."""
        codes = np.arange(self.variable.levels)
        return np.append(np.searchsorted(self.cuts, codes, side="right"), self.bins)

    def resized(self, doublings: int) -> "Axis":
        return self.variable.axis(2 ** max(round(log2(self.bins)) + doublings, 1))


@dataclass(frozen=True)
class Shape:
    """A table with a weight in each cell: an offset or, given `slope`, a slope on that number."""

    axes: tuple[Axis, ...]
    slope: Variable | None = None

    @classmethod
    def of(cls, axes: Iterable[Axis], slope: Variable | None = None) -> "Shape":
        """In this order of axes, neighbouring cells have the nearest indices."""
        order = sorted(axes, key=lambda a: (a.variable.ordered, -a.bins, a.variable.name))
        return cls(tuple(order), slope)

    @property
    def variables(self) -> tuple[Variable, ...]:
        read = [axis.variable for axis in self.axes]
        return tuple(dict.fromkeys([*read, self.slope] if self.slope else read))

    @property
    def order(self) -> int:
        return len(self.axes) + (self.slope is not None)

    @property
    def family(self) -> tuple[frozenset[Variable], Variable | None]:
        """What shapes share if they differ only in their bins."""
        return frozenset(axis.variable for axis in self.axes), self.slope

    @property
    def width(self) -> int:
        """The most terms that it can add to a model."""
        return prod(axis.bins + axis.variable.has_missing for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(axis.size for axis in self.axes)

    def without(self, variable: Variable) -> "Shape":
        return Shape(tuple(a for a in self.axes if a.variable is not variable), self.slope)

    def along(self, axis: Axis) -> "Shape":
        """With one more axis, or with new bins for one that it has."""
        return Shape.of([*self.without(axis.variable).axes, axis], self.slope)

    def codes(self, rows: int) -> Codes:
        """The first rows' bins as one number each, in C order."""
        codes, stride = np.zeros(rows, np.intp), 1
        for axis in reversed(self.axes):
            codes += (axis.lookup * stride).take(axis.variable.codes[:rows])
            stride *= axis.size
        return codes

    def values(self, rows: int) -> Floats | None:
        """What multiplies the first rows' weights."""
        if self.slope is None or self.slope.standardised is None:
            return None
        return self.slope.standardised[:rows]
