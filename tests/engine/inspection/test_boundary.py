import numpy as np
import pytest

from slopewise.engine.inspection.boundary import boundary
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from tests.engine.frames import frame_of, table_of

RNG = np.random.default_rng(0)
A, B = RNG.uniform(1000, 3000, 500), RNG.uniform(-1, 1, 500)
U = (A - 2000) / 1000


def fitted(y, steps=(), others=None, **spec):
    columns = {"a": A, "b": B, **(others or {}), "y": y}
    spec = Spec(target="y", features={"steps": steps}, penalty={"strength": 1e-4}, **spec)
    return train(spec, table_of(columns))


def scores_at(model, points):
    a, b = np.transpose(points)
    return model.scores(frame_of({"a": a, "b": b}))


def length(lines):
    """In units of half the plane's width."""
    return sum(np.hypot(*(np.diff(line, axis=0) / (1000, 1)).T).sum() for line in lines)


def test_a_curved_boundary_is_a_closed_line_at_the_threshold():
    steps = [{"op": "polynomial", "columns": ["a", "b"]}]
    model = fitted(U**2 + B**2 < 0.5, steps, threshold=0.3)
    found = boundary(model, "a", "b")
    [line] = found.lines
    assert line[0] == line[-1]
    assert model.probabilities(scores_at(model, line))[:, 1] == pytest.approx(0.3, abs=1e-9)
    radii = np.hypot(*((np.array(line) - (2000, 0)) / (1000, 1)).T)
    assert length([line]) == pytest.approx(2 * np.pi * radii.mean(), rel=0.01)
    chance = model.probabilities(scores_at(model, [(found.x[20], found.y[40])]))[0, 1]
    assert (found.kind, found.values[40][20]) == ("probability", pytest.approx(chance))


def test_a_boundary_between_bins_lies_on_their_edge():
    model = fitted(A >= 1777, [{"op": "bin", "column": "a", "edges": [1777]}])
    [line] = boundary(model, "b", "a").lines
    assert np.array(line)[:, 1] == pytest.approx(1777, abs=1e-6)


def test_each_border_between_three_classes_is_drawn_once():
    sectors = np.where(B > 0, "north", np.where(U > 0, "east", "west"))
    model = fitted(sectors)
    found = boundary(model, "a", "b")
    ranked = np.sort(scores_at(model, np.concatenate(found.lines)))
    assert ranked[:, -1] == pytest.approx(ranked[:, -2], abs=1e-9)
    assert length(found.lines) == pytest.approx(3, rel=0.05)
    assert [found.classes[found.values[j][i]] for j, i in ((-1, 50), (0, 0))] == ["north", "west"]


def test_clusters_are_split_halfway_between_their_centroids():
    table = table_of({"a": [0, 0, 10, 10], "b": [0, 1, 0, 1]})
    model = train(Spec(task="clustering", clusters={"k": 2}, features={"scaling": "none"}), table)
    found = boundary(model, "a", "b")
    [line] = found.lines
    assert (found.kind, np.array(line)[:, 0]) == ("cluster", pytest.approx(5))


def test_a_regression_is_a_surface_with_other_inputs_typical():
    c, kind = RNG.exponential(size=500), RNG.choice(["x", "y"], 500, p=[0.2, 0.8])
    model = fitted(A + 300 * B + 10 * c + 50 * (kind == "y"), others={"c": c, "kind": kind})
    found = boundary(model)
    assert (found.columns, found.lines, found.kind) == (("a", "b"), (), "value")
    assert found.held == {"c": pytest.approx(np.median(c), abs=0.01), "kind": "y"}
    plane = np.add.outer(300 * np.array(found.y), found.x) + 10 * np.median(c) + 50
    np.testing.assert_allclose(found.values, plane, atol=0.5)


@pytest.mark.parametrize(
    ("x", "y", "detail"),
    [("A", "b", "Did you mean 'a'"), ("a", "kind", "`y` is 'kind'"), ("a", "a", "both 'a'")],
)
def test_axes_must_be_two_numeric_inputs(x, y, detail):
    with pytest.raises(InvalidInputError, match=detail):
        boundary(fitted(A + B, others={"kind": np.where(B > 0, "p", "q")}), x, y)


def test_one_number_has_no_boundary():
    with pytest.raises(InvalidInputError, match="has 1"):
        boundary(train(Spec(target="y"), table_of({"a": A, "y": B})))
