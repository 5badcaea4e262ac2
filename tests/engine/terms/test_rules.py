"""A rule is one term: the product of its conditions."""

import numpy as np
import pytest
from pydantic import ValidationError

from slopewise.engine.inspection.effects import effects
from slopewise.engine.inspection.integrity import check_integrity
from slopewise.engine.steps import RuleStep
from slopewise.errors import InvalidInputError
from tests.engine.fits import fit
from tests.engine.frames import frame_of
from tests.engine.prediction.built import explain

ROWS = 400
RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(1, 10, (2, ROWS))
CITY = RANDOM.choice(["Lyon", "Nice", "Paris", "Rome"], ROWS)
GAPS = np.where(np.arange(ROWS) % 5, B, np.nan)
COLUMNS = {"a": A, "b": B, "city": CITY, "gaps": GAPS}
LARGE = {"column": "a", "from": 3, "to": 7}


def with_rule(y, *when, **features):
    steps = [{"op": "rule", "when": when}]
    columns = {"columns": ["a", "b", "city"], "steps": steps}
    return fit(COLUMNS | {"y": y}, features=columns | features, penalty={"strength": 0})


@pytest.mark.parametrize(
    ("condition", "label", "values"),
    [
        ({"column": "b", "from": 6, "to": 2}, "ramp(b, 6, 2)", np.interp(B, [2, 6], [1, 0])),
        (
            {"column": "a", "over": "b", "from": 1, "to": 2},
            "ramp(a/b, 1, 2)",
            (A / B - 1).clip(0, 1),
        ),
        ({"column": "a", "minus": "b", "from": 0, "to": 1}, "ramp(a-b, 0, 1)", (A - B).clip(0, 1)),
        ({"column": "city", "in": ["Nice"]}, "city=Nice", CITY == "Nice"),
        (
            {"column": "city", "not_in": ["Nice", "Oslo"]},
            "city not in {Nice, Oslo}",
            CITY != "Nice",
        ),
        ({"column": "gaps", "in": [None]}, "gaps=(missing)", np.isnan(GAPS)),
    ],
)
def test_a_rules_weight_is_what_it_adds_where_it_is_met(condition, label, values):
    result = with_rule(5 * np.interp(A, [3, 7], [0, 1]) * values + A, LARGE, condition)
    assert result.weights[f"ramp(a, 3, 7)*{label}"] == pytest.approx(5)
    check_integrity(result.model)


@pytest.mark.parametrize(
    "condition",
    [
        {},
        {"from": 1},
        {"from": 1, "to": 1},
        {"from": 1, "to": 2, "in": ["x"]},
        {"in": ["x"], "over": "b"},
        {"from": 1, "to": 2, "over": "b", "minus": "b"},
    ],
)
def test_a_condition_is_exactly_one_test(condition):
    with pytest.raises(ValidationError):
        RuleStep.model_validate({"when": [{"column": "a"} | condition]})


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"column": "b", "in": ["3"]}, "levels of the number"),
        (LARGE | {"column": "city"}, "category"),
    ],
)
def test_a_condition_must_suit_its_column(condition, message):
    with pytest.raises(InvalidInputError, match=message):
        with_rule(A, condition)


def test_a_rule_cannot_break_a_monotone_effect():
    nice, rising = {"column": "city", "in": ["Nice"]}, {"monotone": {"a": "increasing"}}
    y = A - 20 * np.interp(A, [3, 7], [0, 1]) * (CITY == "Nice")
    assert with_rule(y, LARGE, nice, **rising).weights["ramp(a, 3, 7)*city=Nice"] == 0
    with pytest.raises(InvalidInputError, match="goes both ways"):
        with_rule(y, LARGE, {"column": "a", "from": 9, "to": 8}, **rising)


@pytest.fixture(scope="module")
def three_way():
    cheap, nice = {"column": "b", "from": 8, "to": 2}, {"column": "city", "in": ["Nice", "Rome"]}
    ratio = {"column": "a", "over": "b", "from": 0.5, "to": 2}
    steps = [{"op": "rule", "when": when} for when in ([LARGE, cheap, nice], [ratio])]
    y = (
        9
        * np.interp(A, [3, 7], [0, 1])
        * np.interp(B, [2, 8], [1, 0])
        * (CITY > "M")
        * (CITY != "Paris")
    )
    columns = {"a": A, "b": B, "city": CITY, "y": y + np.interp(A / B, [0.5, 2], [0, 2])}
    return fit(columns, features={"steps": steps}, penalty={"strength": 0}).model, frame_of(columns)


def test_a_rules_effects_add_up_to_its_scores_and_average_zero(three_way):
    model, frame = three_way
    explained = explain(model, frame)
    assert explained.contributions.sum(axis=2) + explained.base == pytest.approx(
        model.scores(frame)
    )
    assert explained.contributions.mean(axis=0) == pytest.approx(0, abs=1e-4)
    carried = [effect.carried for effect in model.importance]
    assert 0.1 < carried[0] < carried[1] == pytest.approx(1)


def test_a_rule_gives_nothing_to_the_effects_of_its_columns(three_way):
    sizes = {entry.name: entry.value for entry in three_way[0].importance}
    assert sizes.keys() == {"a × b × city", "a/b", "a", "b", "city"}
    assert [sizes["a"], sizes["b"], sizes["city"]] == pytest.approx([0, 0, 0], abs=1e-9)


def test_a_ratio_is_drawn_as_a_curve_of_that_ratio(three_way):
    [curve] = [effect for effect in effects(three_way[0]).items if effect.name == "a/b"]
    heights = np.interp(curve.axes[0].points, [0.5, 2], [0, 2])
    assert (curve.kind, curve.columns) == ("curve", ("a", "b"))
    assert curve.values == pytest.approx(heights - np.interp(A / B, [0.5, 2], [0, 2]).mean())


def test_a_drawn_effect_is_what_a_row_there_is_explained_by(three_way):
    model, _ = three_way
    [cube] = [effect for effect in effects(model).items if len(effect.axes) == 3]
    row = frame_of({axis.name: [axis.points[1]] for axis in cube.axes})
    [[contribution]] = explain(model, row).contributions[
        :, :, list(explain(model, row).names).index(cube.name)
    ]
    assert cube.values[1][1][1] == pytest.approx(contribution)
