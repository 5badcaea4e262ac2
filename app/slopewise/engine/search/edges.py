"""Where a number may be cut."""

import numpy as np

from slopewise.engine.table import Codes, Floats

FINEST_BINS = 256


def even_cuts(counts: Codes, bins: int) -> Codes:
    """Indices that split `counts` into about `bins` equal runs. A crowd gets a run to itself."""
    if len(counts) <= bins:
        return np.arange(1, len(counts))
    largest = np.sort(counts)[::-1][: bins - 1]
    remaining = counts.sum() - np.concatenate([[0], largest.cumsum()])
    quota = (remaining / np.arange(bins, 0, -1)).min()
    capped = np.minimum(counts, quota)
    return np.flatnonzero(np.diff((capped.cumsum() - capped / 2) // quota)) + 1


def finest_edges(values: Floats, unit: float = 1) -> Floats:
    """Edges near the quantiles, moved a little to be round numbers of `unit`."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    cuts = even_cuts(counts, FINEST_BINS)
    if not len(cuts):
        return np.empty(0)
    runs = np.diff(cuts, prepend=0, append=len(distinct))
    reach = (np.minimum(runs[:-1], runs[1:]) - 1) // 2
    low, high = distinct[cuts - 1 - reach], distinct[cuts + reach]
    edges = roundest(low / unit, high / unit) * unit
    return np.unique(np.where((low < edges) & (edges <= high), edges, high))


def roundest(low: Floats, high: Floats) -> Floats:
    """The number with the fewest digits in each (low, high], and of those the most central."""
    chosen, middle = high.copy(), low / 2 + high / 2
    with np.errstate(all="ignore"):
        finest = -np.floor(np.log10(high - low))
        for digits in (finest + 1, finest, finest - 1, finest - 2):
            # Powers of ten are exact only above one, so the smaller ones are divided by.
            up, down = 10.0 ** digits.clip(min=0), 10.0 ** -digits.clip(max=0)
            rounded = np.floor(middle * up / down + 0.5) * down / up
            chosen = np.where((low < rounded) & (rounded <= high), rounded, chosen)
    return chosen
