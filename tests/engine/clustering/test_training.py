from itertools import pairwise

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.inspection.integrity import check_integrity
from slopewise.engine.monitor import Monitor
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from tests.data import public
from tests.engine.frames import table_of


class History(Monitor):
    def __init__(self):
        self.items = []

    def record(self, iteration):
        self.items.append(iteration)


def blobs(k, rows, seed=0):
    """Well-separated groups on a grid, and each row's group."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(k, size=rows)
    a, b = 12 * np.array(divmod(groups, int(np.ceil(k**0.5)))) + rng.normal(size=(2, rows))
    return {"a": a, "b": b}, groups


def cluster(columns, k="auto", method="restarts", monitor=None, executor=None, **spec):
    spec = Spec(task="clustering", clusters={"k": k, "method": method}, **spec)
    model = train(spec, table_of(columns), monitor=monitor, executor=executor)
    check_integrity(model)
    return model


def labels(model, columns):
    return model.scores(table_of(columns).frame).argmax(axis=1)


@pytest.mark.parametrize("method", ["restarts", "genetic"])
def test_the_course_data_has_its_published_inertia(method):
    a, b = np.loadtxt(public("course/ex7data2.txt")).T
    model = cluster({"a": a, "b": b}, 3, method, features={"scaling": "none"})
    assert model.metrics.train.inertia == pytest.approx(266.6585, abs=5e-5)
    assert [centroid.size for centroid in model.centroids] == [102, 100, 98]


@pytest.mark.parametrize("scaling", ["standard", "minmax", "maxabs", "mean", "none"])
def test_centroids_and_metrics_are_those_of_the_predicted_clusters(scaling):
    points = np.random.default_rng(0).random((400, 3)) * (1, 10, 1000) + 50
    columns, history = dict(zip("abc", points.T, strict=True)), History()
    model = cluster(columns, 5, monitor=history, features={"scaling": scaling})
    unit = {"standard": points.std(axis=0), "maxabs": points.max(axis=0), "none": 1}
    scaled = points / unit.get(scaling, np.ptp(points, axis=0))
    found = labels(model, columns)
    for centroid in model.centroids:
        members = points[found == centroid.cluster]
        assert centroid.size == len(members)
        assert list(centroid.center.values()) == pytest.approx(members.mean(axis=0), rel=1e-12)
    inertia = sum(scaled[found == c].var(axis=0).sum() * (found == c).sum() for c in range(5))
    for metrics in (model.metrics.train, evaluate(model, table_of(columns)).metrics):
        assert metrics.inertia == pytest.approx(inertia)
        assert metrics.silhouette == pytest.approx(silhouette_score(scaled, found))
    assert model.metrics.baseline.inertia == pytest.approx(400 * scaled.var(axis=0).sum())

    costs = [item.cost for item in history.items]
    assert [item.iteration for item in history.items] == list(range(model.fit.iterations + 1))
    assert all(later <= earlier for earlier, later in pairwise(costs))
    assert costs[0] > costs[-1] == pytest.approx(inertia)


@pytest.mark.parametrize("k", [2, 4, 13])
def test_auto_finds_the_number_of_groups(k):
    columns, groups = blobs(k, 500)
    model = cluster(columns, features={"scaling": "none"})
    assert (len(model.centroids), model.findings) == (k, ())
    assert adjusted_rand_score(groups, labels(model, columns)) == 1


@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
def test_adding_a_billion_to_a_column_moves_no_row(scaling):
    columns = dict(zip("ab", np.random.default_rng(0).random((2, 300)).round(3), strict=True))
    shifted = columns | {"a": columns["a"] + 1e9}
    near, far = (cluster(c, 4, features={"scaling": scaling}) for c in (columns, shifted))
    assert np.array_equal(labels(near, columns), labels(far, shifted))
    assert far.fit.cost == pytest.approx(near.fit.cost, rel=1e-5)


def test_a_row_weight_counts_as_that_many_rows():
    columns, _ = blobs(3, 90)
    weights = np.arange(90) % 4
    weighted = cluster(columns | {"w": weights}, 3, weight_column="w")
    repeated = cluster({name: values.repeat(weights) for name, values in columns.items()}, 3)
    assert weighted.fit.cost == pytest.approx(repeated.fit.cost)
    assert weighted.metrics.train.silhouette == pytest.approx(repeated.metrics.train.silhouette)
    for ours, theirs in zip(weighted.centroids, repeated.centroids, strict=True):
        assert (ours.size, ours.center) == (theirs.size, pytest.approx(theirs.center))


def test_categories_gaps_and_steps_are_coordinates_too():
    rng = np.random.default_rng(0)
    size, kind = rng.lognormal(size=200), rng.choice(["p", "q", "r"], 200)
    size[:15] = np.nan
    columns, steps = {"size": size, "kind": kind}, [{"op": "sqrt", "column": "size", "as": "root"}]
    model = cluster(columns, 4, features={"columns": ["size", "kind"], "steps": steps})
    filled = np.nan_to_num(size, nan=np.nanmean(size))
    numbers = [values / values.std() for values in (filled, np.sqrt(filled))]
    points = np.column_stack([*numbers, np.isnan(size), *(kind == x for x in "pqr")])
    found = labels(model, columns)
    means = np.array([points[found == c].mean(axis=0) for c in range(4)])
    distances = ((points[:, None] - means) ** 2).sum(axis=2)
    assert np.array_equal(found, distances.argmin(axis=1))
    assert [c.center["kind=q"] for c in model.centroids] == pytest.approx(means[:, 4])
    for metrics in (model.metrics.train, evaluate(model, table_of(columns)).metrics):
        assert metrics.inertia == pytest.approx(distances.min(axis=1).sum())
        assert metrics.silhouette == pytest.approx(silhouette_score(points, found))


def test_a_large_table_is_finished_on_every_row_alike_in_memory_and_streamed():
    (columns, groups), history = blobs(4, 110_000), History()
    held = cluster(columns, 4, monitor=history)
    streamed = cluster(columns, 4, executor=LocalExecutor("stream"))
    assert held.centroids == streamed.centroids
    assert history.items[0].kind == "warm_start"
    assert [c.size for c in held.centroids] == sorted(np.bincount(groups), reverse=True)


def test_points_too_rare_for_the_sample_still_get_a_cluster():
    x = np.zeros(100_000)
    x[[5, 60_000, 99_999]] = 1, 2, 3
    model = cluster({"x": x}, 4)
    assert sorted(c.center["x"] for c in model.centroids) == pytest.approx([0, 1, 2, 3], abs=1e-9)


@pytest.mark.parametrize("method", ["restarts", "genetic"])
@pytest.mark.parametrize(("k", "inertia"), [(1, 30), (3, 0)])
def test_the_fewest_and_the_most_clusters(method, k, inertia):
    model = cluster({"x": [1, 2, 4] * 10}, k, method)
    assert (len(model.centroids), model.fit.cost) == (k, pytest.approx(inertia))


@pytest.mark.parametrize(
    ("x", "k", "detail"),
    [
        ([1, 2, 4] * 10, 5, "only 3 distinct points, too few for 5 clusters"),
        ([7] * 10, "auto", "only 1 distinct point,"),
        ([1, 2], 5_000, "over the limit of 1,000"),
    ],
)
def test_too_many_clusters_are_refused(x, k, detail):
    with pytest.raises(InvalidInputError, match=detail):
        cluster({"x": x}, k)


def test_the_solver_settings_bound_the_final_run():
    columns = dict(zip("ab", np.random.default_rng(0).random((2, 500)), strict=True))
    short = cluster(columns, 8, solver={"max_iterations": 1})
    assert (short.fit.converged, [f.code for f in short.findings]) == (False, ["not_converged"])
    full = cluster(columns, 8, solver={"max_iterations": 70, "tolerance": 0})
    assert (full.fit.iterations, full.fit.converged) == (70, True)


@pytest.mark.parametrize("method", ["restarts", "genetic"])
def test_a_search_can_be_cancelled_before_it_fits(method):
    class Impatient(History):
        def progress(self, stage, fraction):
            if stage == "searching" and fraction > 0:
                raise InterruptedError

    monitor = Impatient()
    with pytest.raises(InterruptedError):
        cluster(blobs(4, 200)[0], 6, method, monitor)
    assert monitor.items == []
