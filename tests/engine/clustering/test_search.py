from itertools import islice

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.cluster import KMeans

from slopewise.engine.clustering.lloyd import CentroidSearch, lloyd
from slopewise.engine.clustering.points import Points
from slopewise.engine.objective.matrix import Matrix


def points_of(rows):
    matrix = Matrix(np.transpose(rows).astype(float), csr_array((len(rows), 0)))
    return Points(matrix, np.ones(len(rows)), np.r_[0, np.ones(len(rows[0]))])


def state_after(updates, points, start):
    centroids = np.column_stack([np.zeros(len(start)), start])
    return next(islice(lloyd(points.assign, points.norms.sum(), points, centroids), updates, None))


def test_lloyd_takes_the_same_steps_as_scikit_learn():
    rows = np.random.default_rng(0).normal(size=(9_000, 6))
    peer = KMeans(12, init=rows[:12], max_iter=4, tol=0).fit(rows)
    state = state_after(4, points_of(rows), rows[:12])
    np.testing.assert_allclose(state.centroids[:, 1:], peer.cluster_centers_, atol=1e-12)
    assert state.inertia == pytest.approx(peer.inertia_)


def test_a_tie_goes_to_the_first_centroid():
    assert state_after(0, points_of([[0]]), [[1], [-1]]).sizes.tolist() == [1, 0]


def test_empty_clusters_move_to_the_worst_served_points():
    state = state_after(3, points_of([[0], [1], [10], [20]]), [[0], [100], [200]])
    assert sorted(state.centroids[:, 1]) == [0.5, 10, 20]


def test_breeding_beats_restarts_that_do_at_least_as_much_work():
    rng = np.random.default_rng(0)
    points = points_of(rng.normal(size=(60, 4)).repeat(20, axis=0) + rng.normal(size=(1200, 4)) / 3)
    breeding, restarting = CentroidSearch(points, rng), CentroidSearch(points, rng)
    bred, restarted = breeding.genetic(25, 6), []
    while restarting.work < breeding.work:
        restarted.append(restarting.restarts(25, 1).inertia)
    assert bred.inertia < min(restarted)
