"""Summaries of values: weighted quantiles, bin edges, sums by cell, and a widened range."""

from collections.abc import Iterable
from math import floor, log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.table import Codes, Floats

# Where a line may run past its training range, it does so by this share of that range.
_BEYOND = 0.25


class Distribution:
    """The values that are present, in order. A weight of 2 counts as the value twice."""

    def __init__(self, values: Floats, row_weights: Floats | None) -> None:
        present = ~np.isnan(values)
        counts = np.ones(present.sum()) if row_weights is None else row_weights[present]
        if row_weights is not None and (counts != counts.round()).any():
            counts = counts / counts.mean()
        self.values, counts = sort_with_weights(values[present], counts)
        self._ends = np.cumsum(counts)

    def quantiles(self, fractions: Floats) -> Floats:
        """Interpolates between neighbouring values, as `numpy.quantile` does."""
        ranks = fractions * (self._ends[-1] - 1)
        whole = np.floor(ranks)
        low, high = (
            self.values.take(self._ends.searchsorted(rank, "right"), mode="clip")
            for rank in (whole, whole + 1)
        )
        quantiles: Floats = low + (ranks - whole) * (high - low)
        return quantiles

    def edges(self, bins: int) -> tuple[float, ...]:
        """Returns the inner edges of up to `bins` bins. A very common value is a bin alone."""
        if not len(self.values):
            return ()
        quantiles = self.quantiles(np.arange(1, bins) / bins)
        below = self.values.searchsorted(quantiles)
        if below[0] and (below[1:] > below[:-1]).all():  # No bin is empty, which is usual.
            return tuple(quantiles.tolist())
        edges, repeats = np.unique(quantiles, return_counts=True)
        crowded = edges[(repeats > 1) | (edges == self.values[0])]
        following = self.values.take(self.values.searchsorted(crowded, "right"), mode="clip")
        edges = np.union1d(edges, following)
        # Of edges with no value between them, the first will do.
        below, first = np.unique(self.values.searchsorted(edges), return_index=True)
        return tuple(edges[first[below > 0]].tolist())

    def shares(self, edges: tuple[float, ...]) -> Floats:
        """Returns how the values divide among the bins between `edges`."""
        if not len(self.values):
            return np.zeros(len(edges) + 1)
        below = np.concatenate([[0], self._ends])[self.values.searchsorted(edges)]
        bounds = np.concatenate([[0], below, self._ends[-1:]])
        shares: Floats = (bounds[1:] - bounds[:-1]) / self._ends[-1]
        return shares


def widened(low: float, high: float) -> tuple[float, float]:
    """Returns round limits a little beyond a range."""
    if not 0 < (margin := _BEYOND * (high - low)) < np.inf:
        return low, high
    digits = 1 - floor(log10(margin))
    # The limits are printed, and a negative area or age would only puzzle a reader.
    least = low - margin if low < 0 else max(low - margin, 0)
    return round(least, digits), round(high + margin, digits)


def sort_with_weights(values: Floats, row_weights: Floats) -> tuple[Floats, Floats]:
    # Sorting alone is several times quicker than finding the order.
    if (row_weights == row_weights[:1]).all():
        return np.sort(values), row_weights
    order = np.argsort(values)
    return values[order], row_weights[order]


def cell_sums(cells: Codes, values: Iterable[NDArray[Any]], size: int) -> Floats:
    """Adds up each series of `values` (series × rows) by each row's cell: series × `size`."""
    return np.array([np.bincount(cells, series, size) for series in values], np.float64)
