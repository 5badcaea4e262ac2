"""Lloyd's algorithm from k-means++ seeds, with restarts or breeding to escape local optima."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

import numpy as np

from slopewise.engine.clustering.points import Assignment, Points
from slopewise.engine.data.table import Codes, Floats

# The search only has to rank its runs. The winner is run to the end afterwards.
_TOLERANCE = 1e-5
_RESTART_UPDATES = 300
_CHILD_UPDATES = 8
_MUTATION_RATE = 0.5
_MOST_GENERATIONS = 30
# Breeding ends after this many generations without a gain of that share.
_PATIENCE, _PROGRESS = 3, 1e-4


@dataclass(frozen=True)
class LloydState:
    centroids: Floats
    sizes: Floats
    """The weight of the rows nearest to each centroid."""
    inertia: float


def kmeans_plus_plus(points: Points, k: int, rng: np.random.Generator) -> Floats:
    """Seeds by greedy k-means++: each centroid is the best of a few drawn by squared distance."""
    chosen = draw(points.row_weights, 1, rng).tolist()
    nearest = points.distances(points.coordinates(np.array(chosen)))[0]
    for _ in range(1, k):
        candidates = draw(nearest * points.row_weights, 2 + int(np.log(k)), rng)
        outcomes = np.minimum(points.distances(points.coordinates(candidates)), nearest)
        best = (outcomes @ points.row_weights).argmin()
        chosen.append(candidates[best])
        nearest = outcomes[best]
    return points.coordinates(np.array(chosen))


def draw(odds: Floats, count: int, rng: np.random.Generator) -> Codes:
    """Draws rows at random, in proportion to their odds."""
    cumulative = odds.cumsum()
    rows: Codes = cumulative.searchsorted(rng.random(count) * cumulative[-1], side="right")
    return np.minimum(rows, len(odds) - 1)


def lloyd(
    assign: Callable[[Floats], Assignment], norms: float, sample: Points, centroids: Floats
) -> Iterator[LloydState]:
    """Yields the state at the start and after each update, without end. Each takes one pass.

    `assign` visits every row, and `norms` is their weighted Σ|x|².
    """
    while True:
        found = assign(centroids)
        yield LloydState(centroids, found.sizes, max(norms - 2 * found.score, 0))
        centroids = means(found, sample.unit)
        for empty in np.flatnonzero(found.sizes == 0):
            # An empty cluster moves to the point that the others serve worst.
            gaps = sample.distances(np.delete(centroids, empty, axis=0)).min(axis=0)
            centroids[empty] = sample.coordinates(gaps.argmax(axis=0, keepdims=True))


def means(found: Assignment, unit: Floats) -> Floats:
    return found.totals * unit / np.where(found.sizes > 0, found.sizes, 1)[:, None]


def has_settled(before: LloydState, after: LloydState, tolerance: float) -> bool:
    """Whether an update lowered the inertia by no more than this share."""
    return before.inertia - after.inertia <= tolerance * after.inertia and bool(after.sizes.all())


@dataclass(frozen=True)
class LocalOptimum:
    """One run of Lloyd's algorithm."""

    start: Floats
    end: Floats
    inertia: float


_INERTIA = attrgetter("inertia")


@dataclass
class CentroidSearch:
    points: Points
    rng: np.random.Generator
    progress: Callable[[float], None] = lambda fraction: None
    work: int = 0
    """Centroids that every point has been compared with: k for each Lloyd iteration."""

    def restarts(self, k: int, count: int) -> LocalOptimum:
        best = self._fresh(k, _RESTART_UPDATES)
        for done in range(1, count):
            self.progress(done / count)
            best = min(best, self._fresh(k, _RESTART_UPDATES), key=_INERTIA)
        return best

    def genetic(self, k: int, size: int) -> LocalOptimum:
        """Breeds as many children as there are parents in each generation, and keeps the best."""
        population = sorted((self._fresh(k, _CHILD_UPDATES) for _ in range(size)), key=_INERTIA)
        record, record_generation = np.inf, 0
        for generation in range(_MOST_GENERATIONS):
            self.progress(generation / _MOST_GENERATIONS)
            children = [self._child(population) for _ in range(size)]
            # Copies of one solution have nothing to give each other, so only one is kept.
            different = {candidate.inertia: candidate for candidate in population + children}
            population = sorted(different.values(), key=_INERTIA)[:size]
            if population[0].inertia < record * (1 - _PROGRESS):
                record, record_generation = population[0].inertia, generation
            elif generation - record_generation >= _PATIENCE:
                break
        return self._improve(population[0].start, _RESTART_UPDATES)

    def _fresh(self, k: int, updates: int) -> LocalOptimum:
        return self._improve(kmeans_plus_plus(self.points, k, self.rng), updates)

    def _improve(self, start: Floats, updates: int) -> LocalOptimum:
        points = self.points
        states = lloyd(self._assign, float(points.norms @ points.row_weights), points, start)
        last = next(states)
        for state in islice(states, updates):
            settled, last = has_settled(last, state, _TOLERANCE), state
            if settled:
                break
        return LocalOptimum(start, last.centroids, last.inertia)

    def _assign(self, centroids: Floats) -> Assignment:
        self.work += len(centroids)
        return self.points.assign(centroids)

    def _child(self, population: list[LocalOptimum]) -> LocalOptimum:
        """Crossover pools two parents' centroids and merges them back down to k.

        Mutation then moves one of them to a random point.
        """
        parents = [population[index].end for index in self.rng.permutation(len(population))[:2]]
        found, k = self._assign(np.vstack(parents)), len(parents[0])
        child = _merge_down(means(found, self.points.unit), found.sizes, k)
        if len(parents) == 1 or self.rng.random() < _MUTATION_RATE:
            child[self.rng.integers(k)] = self.points.coordinates(
                draw(self.points.row_weights, 1, self.rng)
            )
        return self._improve(child, _CHILD_UPDATES)


def _merge_down(centroids: Floats, sizes: Floats, k: int) -> Floats:
    """Keeps merging the two clusters whose union adds the least inertia, by Ward's method."""
    centroids, sizes = centroids.copy(), sizes.clip(min=1e-12 * sizes.max())
    alive = np.ones(len(sizes), np.bool_)

    def costs_with(one: int) -> Floats:
        distances = ((centroids - centroids[one]) ** 2).sum(axis=1)
        costs = np.where(alive, distances * sizes * (sizes[one] / (sizes + sizes[one])), np.inf)
        costs[one] = np.inf
        return costs

    costs = np.array([costs_with(one) for one in range(len(sizes))])
    for _ in range(len(sizes) - k):
        kept, gone = divmod(int(costs.argmin()), len(sizes))
        sizes[kept] += sizes[gone]
        centroids[kept] += (centroids[gone] - centroids[kept]) * (sizes[gone] / sizes[kept])
        alive[gone] = False
        costs[kept] = costs[:, kept] = costs_with(kept)
        costs[gone] = costs[:, gone] = np.inf
    return centroids[alive]
