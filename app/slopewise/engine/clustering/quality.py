"""How good a clustering is: its inertia and its silhouette, which also chooses k."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from slopewise.engine.clustering.lloyd import CentroidSearch
from slopewise.engine.clustering.points import Points
from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Model
from slopewise.engine.objective.matrix import encode
from slopewise.engine.terms.groups import Terms, TrainingGroup
from slopewise.engine.terms.layout import Layout

SILHOUETTE_ROWS = 2_000
"""It compares every two points, so it is taken on a sample of about this many."""

# Every k up to the first is tried, and then more while the best is among the last few.
_ALWAYS_TRIED, _LARGEST_K, _PATIENCE = 10, 50, 5
_RESTARTS = 3


def silhouette(distances: Floats, labels: Codes, row_weights: Floats) -> float | None:
    """Returns the weighted mean of (b − a) / max(a, b), for a point's mean distance a to its own
    cluster and b to the next nearest. It is undefined for a single cluster."""
    clusters, labels = np.unique(labels, return_inverse=True)
    if len(clusters) < 2:
        return None
    members = (labels[:, None] == np.arange(len(clusters))) * row_weights[:, None]
    sums, sizes = distances @ members, members.sum(axis=0)
    own = np.arange(len(labels)), labels
    # A weight of 3 is the point and two copies. A point that is alone scores zero.
    companions = sizes[labels] - np.minimum(row_weights, row_weights.min())
    within = sums[own] / np.where(companions > 0, companions, 1)
    sums[own] = np.inf
    between = (sums / sizes).min(axis=1)
    widest = np.maximum(within, between)
    scores = (between - within) / np.where((companions > 0) & (widest > 0), widest, np.inf)
    return float(np.average(scores, weights=row_weights))


def choose_k(points: Points, most: int, rng: np.random.Generator) -> int:
    """Returns the number of clusters, up to `most`, with the best silhouette."""
    distances, search = points.pairwise(), CentroidSearch(points, rng)
    best_k, best = min(2, most), -np.inf
    for k in range(2, points.distinct(min(most, _LARGEST_K)).rows + 1):
        if k > max(_ALWAYS_TRIED, best_k + _PATIENCE):
            break
        labels = points.nearest(search.restarts(k, _RESTARTS).end)
        score = silhouette(distances, labels, points.row_weights)
        if score is not None and score > best:
            best_k, best = k, score
    return best_k


def measure_clusters(model: Model, blocks: Iterable[tuple[Frame, Floats]], rows: int) -> Metrics:
    """`blocks` are frames with their raw scores, and have `rows` rows in all."""
    layout, unit, centroids = _geometry(model)
    inertia, start, samples, labels = 0.0, 0, [], []
    for frame, scores in blocks:
        points = Points(encode(layout, frame), np.ones(frame.rows), unit)
        nearest = model.answers(scores)
        inertia += points.inertia(centroids, nearest)
        drawn = np.flatnonzero(row_uniforms(start, start + frame.rows, 0) < SILHOUETTE_ROWS / rows)
        samples.append(points.take(drawn))
        labels.append(nearest[drawn])
        start += frame.rows
    sample = reduce(add, samples)
    score = silhouette(sample.pairwise(), np.concatenate(labels), sample.row_weights)
    return Metrics(rows=rows, inertia=inertia, silhouette=score)


def _geometry(model: Model) -> tuple[Layout, Floats, Floats]:
    """Returns the model's terms, their units and the centroids. An unseen level is an axis."""
    k = len(model.base)
    parts, unit, coordinates = [], [0.0], [np.zeros((1, k))]
    scaled = zip(model.groups, model.scales, strict=True)
    for group, scale in sorted(scaled, key=lambda pair: bool(pair[0].keys)):
        terms = {name: getattr(group, name) for name in Terms.model_fields}
        parts.append(TrainingGroup.model_construct(**terms, start=len(unit)))
        weights = [*group.weights, (0.0,) * k] if group.keys else group.weights
        unit += [(cell not in group.reference) / scale for cell in range(len(weights))]
        coordinates.append(np.array(weights) * scale)
    layout = Layout(tuple(parts), intercept=True, steps=(), findings=())
    return layout, np.array(unit), np.vstack(coordinates).T
