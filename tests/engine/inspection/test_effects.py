from itertools import product

import numpy as np
import pytest

from slopewise.engine.inspection.effects import MAX_CELLS, effects
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from tests.engine.frames import frame_of, table_of
from tests.engine.prediction.built import explain

ROWS = 600


def fitted(columns, steps=(), strength=1e-6, types=None):
    spec = Spec(target="y", features={"steps": steps}, penalty={"strength": strength})
    return train(spec, table_of(columns, **types or {}))


def by_name(model):
    return {effect.name: effect for effect in effects(model).items}


@pytest.fixture(scope="module")
def columns():
    rng = np.random.default_rng(0)
    age, area = rng.uniform(20, 80, ROWS), rng.uniform(1, 200, ROWS)
    city, size = rng.choice(["Lyon", "Nice", "Paris"], ROWS), rng.choice(["L", "S"], ROWS)
    y = 2 * area + 30 * (city == "Paris") + 5 * (age >= 50) + rng.normal(size=ROWS) / 100
    age[:20] = np.nan
    return {"age": age, "area": area, "city": city, "size": size, "y": y}


def test_a_line_and_a_table_are_centred_and_ranked(columns):
    model = fitted({name: columns[name] for name in ("city", "area", "y")}, strength=0)
    area, city = effects(model).items
    assert (area.name, area.kind, city.name, city.kind) == ("area", "curve", "city", "table")
    assert area.importance > city.importance
    points = np.array(area.axes[0].points)
    assert (points[0], points[-1]) == (columns["area"].min(), columns["area"].max())
    assert area.values == pytest.approx(2 * (points - columns["area"].mean()), abs=1)
    assert city.axes[0].points == ("Lyon", "Nice", "Paris")
    assert np.dot(city.values, city.axes[0].shares) == pytest.approx(0, abs=1e-9)
    assert city.values[2] - city.values[0] == pytest.approx(30, abs=1)


def test_a_binned_curve_steps_exactly_at_its_edge(columns):
    age = by_name(fitted(columns, [{"op": "bin", "column": "age", "edges": [50]}]))["age"]
    at = age.axes[0].points.index(50)
    assert age.axes[0].points[at - 1] == np.nextafter(50, 0)
    assert age.values[at] - age.values[at - 1] == pytest.approx(5, abs=0.1)
    assert (age.axes[0].points[-1], age.axes[0].labels[-1]) == (None, "(missing)")


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_every_figure_is_the_contribution_that_explain_gives(columns, classes):
    steps = [
        {"op": "log", "column": "area", "as": "log_area"},
        {"op": "bin", "column": "log_area", "bins": 4},
        {"op": "polynomial", "columns": ["age", "area"]},
        {"op": "cross", "columns": ["area", "city"]},
        {"op": "cross", "columns": ["size", "age", "city"], "edges": {"age": [40, 60]}},
    ]
    target = (columns["y"] // 25 % classes).astype(int).astype(str) if classes else columns["y"]
    model = fitted(columns | {"y": target}, steps, strength=0.01)
    found = by_name(model)
    triple = found["size × age × city"]
    assert triple.axes[1].labels == ("(-inf, 40)", "[40, 60)", "[60, inf)", "(missing)")
    for name, effect in found.items():
        cells = list(product(*(axis.points for axis in effect.axes)))
        rows = {column.name: [column.typical] * len(cells) for column in model.inputs}
        rows |= {axis.name: [cell[i] for cell in cells] for i, axis in enumerate(effect.axes)}
        explanation = explain(model, frame_of(rows))
        assert set(explanation.names) == set(found)
        expected = explanation.contributions[:, :, explanation.names.index(name)].T
        tables = [effect.values[label] for label in "012"] if classes == 3 else [effect.values]
        assert np.shape(tables)[1:] == tuple(len(axis.points) for axis in effect.axes)
        np.testing.assert_allclose(np.reshape(tables, expected.shape), expected, atol=1e-9)


def test_a_datetime_has_a_trend_and_a_table_for_each_calendar_part():
    hours = np.arange(24 * 21.0)
    columns = {
        "at": 1.7e9 // 86_400 * 86_400 + 3600 * hours,
        "y": hours / 24 + 7 * (hours % 24 == 8),
    }
    found = by_name(fitted(columns, types={"at": "datetime"}))
    assert set(found) == {"at", "at.weekday", "at.hour"}
    assert found["at"].axes[0].labels[0] == "2023-11-14T00:00:00"
    assert found["at"].values[-1] - found["at"].values[0] == pytest.approx(21, abs=0.1)
    assert found["at.hour"].values[8] - found["at.hour"].values[7] == pytest.approx(7, abs=0.01)


def test_a_huge_cross_keeps_the_commonest_levels():
    rng = np.random.default_rng(0)
    a, b = (np.where(rng.random(900) < 0.3, 999, rng.integers(400, size=900)) for _ in "ab")
    columns = {"a": a.astype(str), "b": b.astype(str), "y": rng.normal(size=900)}
    cross = by_name(fitted(columns, [{"op": "cross", "columns": ["a", "b"]}], 1))["a × b"]
    assert np.size(cross.values) <= MAX_CELLS
    assert "999" in cross.axes[0].points
    assert cross.axes[0].omitted == len(set(a)) - len(cross.axes[0].points) > 0


def test_effects_come_in_pages(columns):
    model = fitted(columns)
    page = effects(model, limit=2, offset=1)
    assert (page.items, page.total) == (effects(model).items[1:3], 4)
