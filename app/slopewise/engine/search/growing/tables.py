"""Tables with a weight in each cell, for where too many cells matter to list them in rules.

A ridge is a Gaussian prior on a table's weights. Given each cell's sums of residuals G and of
curvatures H, and the dispersion φ, the log of the Bayes factor for having the table at all is

    ½ Σ G² / (φ (H + ridge)) − ½ Σ log(1 + H / ridge)

which is what the best weights gain, less what they would gain on noise.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.objective.matrix import fixed_width_rows
from slopewise.engine.search.rules import Columns, Subject
from slopewise.engine.search.scaled_scores import Derivatives
from slopewise.engine.search.variables import CategoryVariable, NumberVariable

# Rules can list the cells of a smaller table.
_LEAST_CELLS = 100
# Only this many of the categories with most levels are crossed.
_MOST_CATEGORIES = 10
_MOST_AXES = 3
# The evidence for a table is the best under any of these ridges.
_RIDGES = 4.0 ** np.arange(-1, 5)
# This many numbers are tried alone, with that many bins.
_BINNED_NUMBERS, _FINEST = 20, 256
# This many numbers are tried in pairs, with that many bins for each.
_CROSSED_NUMBERS, _GRID_BINS = 5, 64


class CellAxis(NamedTuple):
    name: str
    bins: int = 0
    """The most that a number is cut into. A category has its levels."""

    def edges(self, numbers: Mapping[Subject, NumberVariable]) -> Floats:
        if (number := numbers.get(Subject(self.name))) is None:
            return np.empty(0)
        places = number.ranks.searchsorted(np.arange(1, self.bins) / self.bins)
        return (
            number.knots[1:] if len(number.knots) <= self.bins else number.knots[np.unique(places)]
        )


Axes = tuple[CellAxis, ...]


class FoundTable(NamedTuple):
    ridge: float
    gain: float
    """The test loss that the table saved when it was added."""


@dataclass(frozen=True, eq=False)
class CellTable:
    axes: Axes
    cells: Codes
    """Each row's cell. Only the cells that have rows are numbered."""
    size: int
    possible: int
    """How many cells it would have if rows filled them all."""

    @classmethod
    def of(
        cls, axes: Axes, columns: Columns, numbers: Mapping[Subject, NumberVariable]
    ) -> "CellTable":
        cells: Codes = np.zeros((), np.intp)
        size = 1
        for axis in axes:
            if axis.bins:
                number = columns.number(Subject(axis.name))
                edges = number.place(axis.edges(numbers))
                codes: Codes = edges.searchsorted(number.values, "right")
                count = len(edges) + 1
            else:
                codes, labels = columns.category(Subject(axis.name))
                count = len(labels)
            cells, size = cells * count + codes, size * count
        if size > 8 * len(cells):
            seen, cells = np.unique(cells, return_inverse=True)
            return cls(axes, cells, len(seen), size)
        places = (np.bincount(cells) > 0).cumsum() - 1
        return cls(axes, places.take(cells), int(places[-1]) + 1, size)

    @property
    def terms(self) -> csr_array:
        return fixed_width_rows(
            self.cells[:, None].astype(np.int32), np.ones(len(self.cells), "f4"), self.size
        )

    def sums(self, derivatives: Derivatives) -> tuple[Floats, Floats]:
        """Returns the training rows' summed residuals G and curvatures H: both outputs × cells."""
        cells = self.cells[: derivatives.residual.shape[1]]
        residual, curvature = (cell_sums(cells, part, self.size) for part in derivatives)
        return residual, curvature

    def evidence(self, derivatives: Derivatives, dispersion: float) -> tuple[float, float]:
        """Returns the largest log Bayes factor for the table, and the ridge that gives it."""
        residual, curvature = (sums.ravel().astype("f4") for sums in self.sums(derivatives))
        ridges = _RIDGES[:, None].astype("f4")
        gained = (np.square(residual) / (curvature + ridges)).sum(axis=1) / dispersion
        evidence = (gained - np.log1p(curvature / ridges).sum(axis=1)) / 2
        return float(evidence.max()), float(_RIDGES[evidence.argmax()])


def category_pairs(categories: Sequence[CategoryVariable]) -> Iterator[Axes]:
    for pair in combinations(_largest(categories), 2):
        if prod(category.levels for category in pair) >= _LEAST_CELLS:
            yield tuple(sorted(CellAxis(category.subject.column) for category in pair))


def extensions(
    axes: Axes, categories: Sequence[CategoryVariable], most_axes: int
) -> Iterator[Axes]:
    """Yields a cross of categories with each further one."""
    if len(axes) < min(most_axes, _MOST_AXES) and not any(axis.bins for axis in axes):
        others = (CellAxis(category.subject.column) for category in _largest(categories))
        yield from (tuple(sorted([*axes, axis])) for axis in others if axis not in axes)


def fine_grids(names: Sequence[str], most_axes: int) -> Iterator[Axes]:
    """Yields fine tables of the first few numbers, for detail that ramps miss, as on a map."""
    yield from ((CellAxis(name, _FINEST),) for name in names[:_BINNED_NUMBERS])
    for pair in combinations(names[: _CROSSED_NUMBERS * (most_axes > 1)], 2):
        yield tuple(CellAxis(name, _GRID_BINS) for name in sorted(pair))


def _largest(categories: Sequence[CategoryVariable]) -> list[CategoryVariable]:
    return sorted(categories, key=lambda category: -category.levels)[:_MOST_CATEGORIES]
