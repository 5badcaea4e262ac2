"""A rule is one term: the product of its conditions."""

import numpy as np
import pytest
from pydantic import ValidationError

from slopewise.engine.inspection.integrity import check_integrity
from slopewise.engine.steps import Rule
from slopewise.errors import InvalidInputError
from tests.engine.fits import fit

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
        Rule.model_validate({"when": [{"column": "a"} | condition]})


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
