"""The rating table and the scorecard, worked through as a reviewer would."""

import csv
import io
import math

import numpy as np
import pandas as pd
import pytest

from slopewise.errors import InvalidInputError
from slopewise.exports import runtime
from slopewise.exports.table import Points, to_table
from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.test_families import EXPOSED, policies
from tests.exports.running import schema_of, served

STEPS = [
    {"op": "bin", "column": "a", "bins": 4},
    {"op": "clip", "column": "b", "min": -0.1, "max": 0.1},
    {"op": "cross", "columns": ["a", "kind"]},
    {"op": "cross", "columns": ["c", "kind"]},
]


def lines_of(model, points=None):
    return list(csv.DictReader(io.StringIO(to_table(model, points))))


def holds(level, value):
    if value is None or isinstance(value, str) or level == "(missing)":
        return level == ("(missing)" if value is None else value)
    low, high = map(float, level[1:-1].split(", "))
    return low <= value < high


def add_up(lines, column, row):
    base, *rest = lines
    total, matched = float(base[column]), set()
    numbers = {name: math.nan if value is None else value for name, value in row.items()}
    for line in rest:
        parts = list(zip(line["effect"].split(" × "), line["level"].split(" × "), strict=True))
        parts = [(name, level) for name, level in parts if level != "per unit"]
        if "(other)" in line["level"]:
            matches = line["effect"] not in matched
        else:
            matches = all(holds(level, row[name]) for name, level in parts)
        if matches:
            matched.add(line["effect"])
            times = eval(line["times"], vars(runtime) | {"row": numbers}) if line["times"] else 1
            total += float(line[column]) * times
    return total


def lines_and_rows(columns, points=None, **spec):
    columns["b"][::9] = np.nan
    model = fit(columns, features={"steps": STEPS}, **spec).model
    rows = pd.DataFrame(columns).astype(object).replace({np.nan: None})[:40].to_dict("records")
    rows += [rows[0] | {"kind": "new"}, rows[1] | {"a": None, "c": None, "kind": None}]
    lines = [line | {"level": pad(line)} for line in lines_of(model, points)]
    return lines, rows, served(model, schema_of(model), rows)


def pad(line):
    """`(other)` stands for all of a cross's keys."""
    return line["level"] + " × " * (line["effect"].count(" × ") - line["level"].count(" × "))


@pytest.mark.parametrize("spec", [{}, PLAIN])
def test_relativities_multiply_up_to_the_prediction(spec):
    lines, rows, answers = lines_and_rows(policies("poisson"), **EXPOSED, **spec)
    assert list(lines[0])[:5] == ["effect", "level", "rows", "weight", "relativity"]
    assert sum(int(line["rows"]) for line in lines if line["effect"] == "a × kind") == 400
    for line in lines:
        line["logarithm"] = math.log(float(line["relativity"]))
        assert line["logarithm"] == pytest.approx(float(line["weight"]))
    for row, answer in zip(rows, answers, strict=True):
        rate = math.exp(add_up(lines, "logarithm", row))
        assert rate * row["years"] == pytest.approx(answer["value"])


def test_points_add_up_to_the_odds():
    lines, rows, answers = lines_and_rows(synthetic("binary"), Points(40, 500, 10))
    for row, answer in zip(rows, answers, strict=True):
        odds = 10 * 2 ** ((add_up(lines, "points", row) - 500) / 40)
        assert 1 / (1 + odds) == pytest.approx(answer["probabilities"]["1"])


def test_a_level_stays_text_in_a_spreadsheet():
    columns = synthetic("multiclass") | {"kind": np.tile(["=1+1", "b"], 150)}
    model = fit(columns, **PLAIN).model
    assert [line["class"] for line in lines_of(model) if line["level"] == "'=1+1"] == list(
        model.classes
    )
    with pytest.raises(InvalidInputError, match="two classes"):
        to_table(model, Points())
