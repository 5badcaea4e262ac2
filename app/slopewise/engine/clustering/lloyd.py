"""Lloyd's algorithm, and the k-means++ seeding that starts it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from slopewise.engine.clustering.points import Assignment, Points
from slopewise.engine.table import Codes, Floats


@dataclass(frozen=True)
class State:
    centroids: Floats
    sizes: Floats
    """The weight of the rows nearest to each centroid."""
    inertia: float


def seed(points: Points, k: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++: each centroid is the best of a few drawn by squared distance."""
    chosen = draw(points.weights, 1, rng).tolist()
    nearest = points.distances(points.coordinates(np.array(chosen)))[0]
    for _ in range(1, k):
        candidates = draw(nearest * points.weights, 2 + int(np.log(k)), rng)
        outcomes = np.minimum(points.distances(points.coordinates(candidates)), nearest)
        best = (outcomes @ points.weights).argmin()
        chosen.append(candidates[best])
        nearest = outcomes[best]
    return points.coordinates(np.array(chosen))


def draw(odds: Floats, count: int, rng: np.random.Generator) -> Codes:
    """Rows at random, in proportion to their odds."""
    cumulative = odds.cumsum()
    rows: Codes = cumulative.searchsorted(rng.random(count) * cumulative[-1], side="right")
    return np.minimum(rows, len(odds) - 1)


def lloyd(
    assign: Callable[[Floats], Assignment], norms: float, sample: Points, centroids: Floats
) -> Iterator[State]:
    """The state at the start and after each update, without end. Each takes one pass.

    `assign` visits every row, and `norms` is their weighted Σ|x|².
    """
    while True:
        found = assign(centroids)
        yield State(centroids, found.sizes, max(norms - 2 * found.score, 0))
        centroids = means(found, sample.unit)
        for empty in np.flatnonzero(found.sizes == 0):
            # An empty cluster moves to the point that the others serve worst.
            gaps = sample.distances(np.delete(centroids, empty, axis=0)).min(axis=0)
            centroids[empty] = sample.coordinates(gaps.argmax(axis=0, keepdims=True))


def means(found: Assignment, unit: Floats) -> Floats:
    return found.totals * unit / np.where(found.sizes > 0, found.sizes, 1)[:, None]


def has_settled(before: State, after: State, tolerance: float) -> bool:
    """Whether an update lowered the inertia by no more than this share."""
    return before.inertia - after.inertia <= tolerance * after.inertia and bool(after.sizes.all())
