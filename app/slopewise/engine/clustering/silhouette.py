"""The silhouette: how much nearer a point is to its own cluster than to the next, from −1 to 1."""

from collections.abc import Callable

import numpy as np

from slopewise.engine.clustering.points import Points
from slopewise.engine.clustering.search import Search
from slopewise.engine.table import Codes, Floats

SILHOUETTE_ROWS = 2_000
"""It compares every two points, so it is taken on a sample of about this many."""

# Every k up to the first is tried, and then more while the best is among the last few.
_ALWAYS_TRIED, _LARGEST_K, _PATIENCE = 10, 50, 5
_RESTARTS = 3


def silhouette(distances: Floats, labels: Codes, weights: Floats) -> float | None:
    """The weighted mean over points. It is undefined for a single cluster."""
    clusters, labels = np.unique(labels, return_inverse=True)
    if len(clusters) < 2:
        return None
    members = (labels[:, None] == np.arange(len(clusters))) * weights[:, None]
    sums, sizes = distances @ members, members.sum(axis=0)
    own = np.arange(len(labels)), labels
    # A weight of 3 is the point and two copies. A point that is alone scores zero.
    companions = sizes[labels] - np.minimum(weights, weights.min())
    within = sums[own] / np.where(companions > 0, companions, 1)
    sums[own] = np.inf
    between = (sums / sizes).min(axis=1)
    widest = np.maximum(within, between)
    scores = (between - within) / np.where((companions > 0) & (widest > 0), widest, np.inf)
    return float(np.average(scores, weights=weights))


def choose_k(
    points: Points, most: int, rng: np.random.Generator, checkpoint: Callable[[], None]
) -> int:
    """The number of clusters, up to `most`, with the best silhouette."""
    distances, search = points.pairwise(), Search(points, rng, checkpoint)
    best_k, best = min(2, most), -np.inf
    for k in range(2, points.distinct(min(most, _LARGEST_K)).rows + 1):
        if k > max(_ALWAYS_TRIED, best_k + _PATIENCE):
            break
        labels = points.nearest(search.restarts(k, _RESTARTS).end)
        score = silhouette(distances, labels, points.weights)
        if score is not None and score > best:
            best_k, best = k, score
    return best_k
