"""A stored clustering's inertia and silhouette on other rows."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np

from slopewise.engine.clustering.points import Points
from slopewise.engine.clustering.silhouette import SILHOUETTE_ROWS, silhouette
from slopewise.engine.features.matrix import encode
from slopewise.engine.features.recipe import Part, Recipe
from slopewise.engine.model import Metrics, Model
from slopewise.engine.sampling import chances
from slopewise.engine.table import Floats, Frame


def measure_clusters(model: Model, blocks: Iterable[tuple[Frame, Floats]], rows: int) -> Metrics:
    """`blocks` are frames with their raw scores, and have `rows` rows in all."""
    recipe, unit, centroids = _geometry(model)
    inertia, start, samples, labels = 0.0, 0, [], []
    for frame, scores in blocks:
        points = Points(encode(recipe, frame), np.ones(frame.rows), unit)
        nearest = scores.argmax(axis=1)
        inertia += points.inertia(centroids, nearest)
        drawn = np.flatnonzero(chances(start, start + frame.rows, 0) < SILHOUETTE_ROWS / rows)
        samples.append(points.take(drawn))
        labels.append(nearest[drawn])
        start += frame.rows
    sample = reduce(add, samples)
    score = silhouette(sample.pairwise(), np.concatenate(labels), sample.weights)
    return Metrics(rows=rows, inertia=inertia, silhouette=score)


def _geometry(model: Model) -> tuple[Recipe, Floats, Floats]:
    """The model's terms, their units and the centroids. An unseen level is an axis of its own."""
    k = len(model.base)
    parts, unit, coordinates = [], [0.0], [np.zeros((1, k))]
    scaled = zip(model.groups, model.scales, strict=True)
    for group, scale in sorted(scaled, key=lambda pair: bool(pair[0].keys)):
        parts.append(Part(group, summary=None, penalty_factor=1, smoothing=0, start=len(unit)))
        weights = [*group.weights, (0.0,) * k] if group.keys else group.weights
        unit += [(cell not in group.reference) / scale for cell in range(len(weights))]
        coordinates.append(np.array(weights) * scale)
    recipe = Recipe(tuple(parts), intercept=True, steps=(), findings=())
    return recipe, np.array(unit), np.vstack(coordinates).T
