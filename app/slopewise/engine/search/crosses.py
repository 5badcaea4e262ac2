"""Tables over categories, for where too many combinations matter to list them in rules.

A ridge is a Gaussian prior on a table's weights. Given each cell's sums of residuals G and of
curvatures H, and the dispersion φ, the log of the Bayes factor for having the table at all is

    ½ Σ G² / (φ (H + ridge)) − ½ Σ log(1 + H / ridge)

which is what the best weights gain, less what they would gain on noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.objective.matrix import fixed_width_rows
from slopewise.engine.search.rules import Columns, Subject
from slopewise.engine.search.sample import Derivatives
from slopewise.engine.search.variables import Category

# Rules can list the cells of a smaller table.
_LEAST_CELLS = 100
_MOST_CATEGORIES, _MOST_AXES = 10, 3
_RIDGES = 4.0 ** np.arange(-1, 5)

Axes = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Table:
    axes: Axes
    cells: Codes
    """By row."""
    size: int

    @classmethod
    def of(cls, axes: Axes, columns: Columns) -> "Table":
        cells, size = np.zeros((), np.intp), 1
        for name in axes:
            codes, labels = columns.category(Subject(name))
            cells, size = cells * len(labels) + codes, size * len(labels)
        if size > 8 * len(cells):
            seen, cells = np.unique(cells, return_inverse=True)
            return cls(axes, cells, len(seen))
        places = (np.bincount(cells) > 0).cumsum() - 1
        return cls(axes, places.take(cells), int(places[-1]) + 1)

    @property
    def terms(self) -> csr_array:
        return fixed_width_rows(
            self.cells[:, None].astype(np.int32), np.ones(len(self.cells), "f4"), self.size
        )

    def sums(self, derivatives: Derivatives) -> tuple[Floats, Floats]:
        """G and H over the training rows, which come first: outputs × cells."""
        cells = self.cells[: derivatives.residual.shape[1]]
        residual, curvature = (
            np.array([np.bincount(cells, row, self.size) for row in part], np.float64)
            for part in derivatives
        )
        return residual, curvature

    def evidence(self, derivatives: Derivatives, dispersion: float) -> tuple[float, float]:
        """The most evidence, and the ridge that has it."""
        residual, curvature = (sums.ravel().astype("f4") for sums in self.sums(derivatives))
        ridges = _RIDGES[:, None].astype("f4")
        gained = (np.square(residual) / (curvature + ridges)).sum(axis=1) / dispersion
        evidence = (gained - np.log1p(curvature / ridges).sum(axis=1)) / 2
        return float(evidence.max()), float(_RIDGES[evidence.argmax()])


def pairs(categories: Sequence[Category]) -> Iterator[Axes]:
    for pair in combinations(_largest(categories), 2):
        if prod(category.levels for category in pair) >= _LEAST_CELLS:
            yield tuple(sorted(category.subject.column for category in pair))


def extensions(axes: Axes, categories: Sequence[Category], most_axes: int) -> Iterator[Axes]:
    if len(axes) < min(most_axes, _MOST_AXES):
        names = (category.subject.column for category in _largest(categories))
        yield from (tuple(sorted([*axes, name])) for name in names if name not in axes)


def _largest(categories: Sequence[Category]) -> list[Category]:
    return sorted(categories, key=lambda category: -category.levels)[:_MOST_CATEGORIES]
