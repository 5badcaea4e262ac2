"""The rating table and the scorecard, worked through as a reviewer would."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from slopewise.engine.inspection.effects import effects
from slopewise.engine.objective import design
from slopewise.engine.printout.points import Points
from slopewise.errors import InvalidInputError
from slopewise.exports.table import to_table
from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.frames import frame_of
from tests.engine.prediction.built import explain
from tests.engine.test_families import EXPOSED, policies
from tests.exports import by_hand
from tests.exports.running import schema_of, served

LONG = [
    {"op": "bin", "column": "a", "bins": 4, "keep": True},
    {"op": "rule", "when": [{"column": "a", "from": 520, "to": 490}]},
    {"op": "clip", "column": "b", "min": -0.1, "max": 0.1},
    {"op": "cross", "columns": ["kind", "a"]},
    {"op": "cross", "columns": ["c", "kind"]},
    {"op": "polynomial", "columns": ["c"]},
]
ROWS = 600
RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": np.where(np.arange(ROWS) % 10, RANDOM.integers(18, 70, ROWS), np.nan),
        "bmi": RANDOM.uniform(16, 45, ROWS).round(1),
        "debt": RANDOM.uniform(1, 9, ROWS),
        "income": RANDOM.integers(0, 9, ROWS) * 1.0,
        "smoker": RANDOM.choice(["no", "yes"], ROWS),
        "zone": RANDOM.choice(list("ABCDEFGHIJ"), ROWS),
    }
)
IS_AT_RISK = (PEOPLE.smoker == "yes") & (PEOPLE.bmi >= 30)
PEOPLE["y"] = 15_000 * IS_AT_RISK + 200 * PEOPLE.age.fillna(30) + RANDOM.normal(0, 50, ROWS)
AT_RISK = [{"column": "smoker", "in": ["yes"]}, {"column": "bmi", "at_least": 30}]
SHORT = [
    {"op": "drop", "columns": list(PEOPLE.columns[:-1])},
    {"op": "curve", "column": "age", "knots": [20, 40, 65]},
    {"op": "curve", "column": "debt", "over": "income", "knots": [0.5, 2]},
    {"op": "curve", "column": "bmi", "minus": "debt", "knots": [15, 30]},
    {"op": "merge", "column": "zone", "levels": [list("ABCDEFGH")]},
    {"op": "curve", "column": "debt", "by": "zone", "knots": [2, 5, 8]},
    {"op": "rule", "when": AT_RISK},
    {"op": "rule", "when": [{"column": "age", "from": 50, "to": 30}, AT_RISK[0]]},
]


def lines_of(model, points=None):
    return by_hand.read(to_table(model, points))


def records(columns):
    return pd.DataFrame(columns).astype(object).replace({np.nan: None}).to_dict("records")


def with_subjects(row):
    debt = PEOPLE.debt.mean() if row["debt"] is None else row["debt"]
    ratio = debt / row["income"] if row["income"] else None
    return row | {"debt/income": ratio, "bmi-debt": row["bmi"] - debt}


def fit_people(steps, **spec):
    columns = {name: PEOPLE[name].to_numpy() for name in PEOPLE}
    return fit(columns, features={"steps": steps}, **spec).model


@pytest.fixture(scope="module")
def short():
    return fit_people(SHORT, penalty={"strength": 1e-6})


def long_model(columns, **spec):
    columns["b"][::9] = np.nan
    model = fit(columns, features={"steps": LONG}, **spec).model
    rows = records(columns)[:40]
    rows += [rows[0] | {"kind": "new", "a": 0}, rows[1] | {"a": None, "c": None, "kind": None}]
    return model, rows, served(model, schema_of(model), rows)


def test_a_short_model_is_scored_from_its_table_alone(short):
    rows, lines = records(PEOPLE)[:60], lines_of(short)
    rows += [rows[1] | {"zone": "new", "age": 99}, rows[2] | {"debt": None, "income": 0}]
    for row, answer in zip(rows, served(short, schema_of(short), rows), strict=True):
        assert by_hand.total(lines, with_subjects(row)) == pytest.approx(answer["value"])


def test_every_view_has_the_same_effects_under_the_same_names(short):
    counts = Counter(line["effect"] for line in lines_of(short)[1:])
    assert counts == {
        "smoker × bmi": 1,
        "age": 4,
        "age × smoker": 1,
        "debt/income": 2,
        "bmi-debt": 2,
        "zone": 4,
        "debt × zone": 9,
    }
    names = [entry.name for entry in short.importance]
    assert list(counts) == names == [effect.name for effect in effects(short).items]
    assert set(explain(short, frame_of(dict(PEOPLE[:2]))).names) == set(names)


def test_a_rule_reads_as_a_sentence_and_merged_levels_are_all_listed(short):
    lines = {line["level"]: line for line in lines_of(short)}
    jump = lines["smoker is yes and bmi is 30 or more"]
    assert float(jump["weight"]) == pytest.approx(15_000, rel=0.01)
    assert "A, B, C, D, E, F, G or H" in lines


@pytest.mark.parametrize("sample_rows", [100, ROWS])
def test_each_line_has_its_true_rows_and_their_outcome(sample_rows, monkeypatch):
    monkeypatch.setattr(design, "_SAMPLE_ROWS", sample_rows)
    lines = {line["level"]: line for line in lines_of(fit_people(SHORT))}
    for level, matched in {
        "": PEOPLE.y.notna(),
        "at 20": PEOPLE.age < 40,
        "at 65": PEOPLE.age >= 65,
        "(missing)": PEOPLE.age.isna(),
        "at 5 × I": PEOPLE.debt.between(5, 8) & (PEOPLE.zone == "I"),
        "J": PEOPLE.zone == "J",
        "smoker is yes and bmi is 30 or more": IS_AT_RISK,
    }.items():
        assert int(lines[level]["rows"]) == matched.sum()
        assert float(lines[level]["observed"]) == pytest.approx(PEOPLE.y[matched].mean())


@pytest.mark.parametrize("spec", [{}, PLAIN])
def test_relativities_multiply_up_to_the_prediction(spec):
    model, rows, answers = long_model(policies("poisson"), **EXPOSED, **spec)
    lines = lines_of(model)
    assert list(lines[0])[:5] == ["effect", "level", "rows", "weight", "relativity"]
    for effect in ("a", "b", "kind × a"):
        own = [line for line in lines if line["effect"] == effect]
        assert {line["part"] for line in own} == {"1"}
        assert sum(int(line["rows"]) for line in own) == 400
        exposure = sum(float(line["exposure"] or 0) for line in own)
        assert exposure == pytest.approx(float(lines[0]["exposure"]))
    for line in lines:
        assert math.log(float(line["relativity"])) == pytest.approx(float(line["weight"]))
    for row, answer in zip(rows, answers, strict=True):
        assert math.exp(by_hand.total(lines, row)) * row["years"] == pytest.approx(answer["value"])


def test_limits_are_those_of_the_weights():
    result = fit(synthetic("binary"), **PLAIN)
    [group] = [group for group in result.model.groups if group.value_name == "a"]
    [line] = [line for line in lines_of(result.model) if line["effect"] == "a"]
    margin = 1.959964 * group.std_errors[0]
    assert float(line["upper"]) - float(line["weight"]) == pytest.approx(margin)
    assert float(line["weight"]) - float(line["lower"]) == pytest.approx(margin)


def test_a_knots_limits_are_those_of_its_height_above_the_first():
    knots = [16, 25, 35, 45]
    features = {"columns": ["bmi"], "steps": [{"op": "curve", "column": "bmi", "knots": knots}]}
    model = fit({"bmi": PEOPLE.bmi.values, "y": PEOPLE.y.values}, features=features, **PLAIN).model
    hats = [np.interp(PEOPLE.bmi, knots, heights) for heights in np.eye(4)[1:]]
    expected = sm.OLS(PEOPLE.y.values, sm.add_constant(np.transpose(hats))).fit().conf_int()[1:]
    found = [(float(line["lower"]), float(line["upper"])) for line in lines_of(model)[2:]]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_points_add_up_to_the_odds():
    model, rows, answers = long_model(synthetic("binary"))
    lines = lines_of(model, Points(40, 500, 10))
    for row, answer in zip(rows[:40], answers, strict=False):
        odds = 10 * 2 ** ((by_hand.total(lines, row, "points") - 500) / 40)
        assert 1 / (1 + odds) == pytest.approx(answer["probabilities"]["1"])
    for exact, whole in zip(lines, lines_of(model, Points(40, 500, 10, True)), strict=True):
        points = float(exact["points"])
        assert float(whole["points"]) == (points if exact["kind"] == "slope" else round(points))


def test_a_level_stays_text_in_a_spreadsheet():
    columns = synthetic("multiclass") | {"kind": np.tile(["=1+1", "b"], 150)}
    model = fit(columns, **PLAIN).model
    assert [line["class"] for line in lines_of(model) if line["level"] == "'=1+1"] == list(
        model.classes
    )
    with pytest.raises(InvalidInputError, match="two classes"):
        to_table(model, Points())
