"""The lines of a model add up to its scores, whatever its terms are."""

import numpy as np
import pytest

from slopewise.engine.printout import Printout
from slopewise.engine.terms.expressions import Product, Ramp
from tests.engine.fits import PLAIN, fit
from tests.engine.frames import frame_of, table_of
from tests.engine.prediction.built import (
    explain,
    filled,
    frame_of_rows,
    group_of,
    model_of,
    random_model,
    random_rows,
)


def check_lines_add_up(model, frame):
    printout, explained = Printout(model), explain(model, frame)
    for row, scores in enumerate(model.scores(frame)):
        total = np.array(printout.base.weights)
        for effect in printout.effects:
            matches = effect.matches(frame.take(slice(row, row + 1)))
            own = sum(line.adds(amount) for line, amount in matches)
            contribution = explained.contributions[row, :, explained.names.index(effect.name)]
            assert own - effect.average == pytest.approx(contribution, abs=1e-7)
            total += own
        assert total == pytest.approx(scores, abs=1e-7)


@pytest.mark.parametrize("outputs", [1, 3])
def test_an_effects_lines_are_its_contribution(outputs):
    rng = np.random.default_rng(outputs)
    check_lines_add_up(random_model(rng, outputs), frame_of_rows(random_rows(rng, 30)))


def test_ramps_fold_into_one_curve_unless_their_product_bends():
    def rule(*limits):
        ramps = [Ramp(of=filled("area"), start=start, end=end) for start, end in limits]
        value = Product(factors=ramps) if ramps[1:] else ramps[0]
        return group_of([3], value=value, value_name="rule", center=0.2)

    straight = [group_of([2], slope="area"), rule((0, 10)), rule((0, 5), (30, 20))]
    model = model_of(*straight, rule((5, 14), (14, 2)))
    [effect] = Printout(model).effects
    assert [line.level for _, line in effect.lines()] == [
        "below 0",
        *(f"at {knot}" for knot in (0, 5, 10, 20, 30)),
        "area is 14 or more (phased in from 5) and area is 2 or less (phased in from 14)",
    ]
    check_lines_add_up(model, frame_of({"area": [-9, 0, 3, 7, 12, 25, 99, None]}))


@pytest.fixture(scope="module")
def hourly():
    hours = np.arange(24 * 21.0)
    columns = {
        "at": 1.7e9 // 86_400 * 86_400 + 3600 * hours,
        "y": hours / 99 + 7 * (hours % 24 > 8),
    }
    return fit(table_of(columns, at="datetime")).model, frame_of(columns)


def test_each_calendar_part_has_its_own_importance(hourly):
    model, frame = hourly
    assert [entry.name for entry in model.importance] == ["at.hour", "at", "at.weekday"]
    check_lines_add_up(model, frame.take(slice(0, None, 50)))


def test_a_model_stored_with_one_importance_for_a_datetime_gets_them_too(hourly):
    model, _ = hourly
    shared = model.importance[1].model_copy(update={"name": ""})
    found = Printout(model.model_copy(update={"importance": (shared,)})).importance
    assert [(entry.name, entry.value) for entry in found] == [
        (entry.name, pytest.approx(entry.value)) for entry in model.importance
    ]


def test_a_stored_models_rules_take_back_the_importance_that_they_gave_away():
    random = np.random.default_rng(0)
    a, b = random.uniform(size=(2, 400))
    when = [{"column": name, "at_least": 0.5} for name in "ab"]
    columns = {"a": a, "b": b, "y": 8.0 * (a >= 0.5) * (b >= 0.5) + b}
    model = fit(columns, features={"steps": [{"op": "rule", "when": when}]}, **PLAIN).model
    shared = [entry.model_copy(update={"name": "", "value": 2}) for entry in model.importance]
    found = Printout(model.model_copy(update={"importance": shared})).importance
    assert [(entry.name, entry.value) for entry in found] == [
        (entry.name, pytest.approx(entry.value, abs=0.01, rel=0.2)) for entry in model.importance
    ]


def test_bins_of_a_held_date_before_1970_read_as_plain_dates():
    columns = {"at": 86_400.0 * np.arange(-50, 50), "y": np.arange(100.0) // 40}
    steps = [{"op": "clip", "column": "at"}, {"op": "bin", "column": "at", "edges": [-864_000]}]
    model = fit(table_of(columns, at="datetime"), features={"steps": steps}, **PLAIN).model
    texts = [line.text for _, line in Printout(model).effects[0].lines()]
    assert texts == ["before 1969-12-22", "1969-12-22 or later", "(missing)"]


def test_a_first_gap_in_a_curve_by_level_stays_on_its_levels_curve():
    x, kind = np.arange(100.0), np.tile(["low", "top"], 50)
    steps = [
        {"op": "drop", "columns": ["x", "kind"]},
        {"op": "curve", "column": "x", "by": "kind", "knots": [0, 99]},
    ]
    columns = {"x": x, "kind": kind, "y": x + 1000 * (kind == "top")}
    result = fit(columns, features={"steps": steps}, **PLAIN)
    rows = {"x": [np.nan, np.nan], "kind": ["low", "top"]}
    assert result.scores(rows) == pytest.approx([49.5, 1049.5])
    check_lines_add_up(result.model, frame_of(rows))
