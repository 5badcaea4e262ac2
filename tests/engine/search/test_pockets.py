"""A few rows that differ sharply from the rest get a rule, and a few outliers do not."""

import numpy as np
import pytest

from benchmarks import claims
from slopewise.engine.steps import operands
from tests.data import public
from tests.engine.search.worlds import search

ROWS, TOWNS = 20_000, np.array([f"town {index}" for index in range(20)])
INSIDE = {"age": [49], "size": [20], "town": ["town 7"], "x": [0]}


def policies(seed=0):
    """Columns, a smooth score, and the one row in 700 that is of one age, size and town."""
    random = np.random.default_rng(seed)
    age, size = random.integers(18, 80, ROWS), random.lognormal(3, 1, ROWS).round(1)
    town, x = random.choice(TOWNS, ROWS), random.normal(size=ROWS)
    inside = (abs(age - 50) <= 3) & (size > 15) & (size < 28) & (town == "town 7")
    columns = {"age": age, "size": size, "town": town, "x": x}
    return columns, 0.3 * np.sin(2 * x) + 0.01 * age, inside, random


def planted(shift):
    columns, scores, inside, random = policies()
    return columns | {"y": scores + shift * inside + random.normal(size=ROWS)}


def jump(result, **elsewhere):
    return result.scores(INSIDE)[0] - result.scores(INSIDE | elsewhere)[0]


@pytest.mark.parametrize("shift", [5, -5])
def test_a_pocket_gets_its_own_level_and_its_neighbours_keep_theirs(shift):
    result = search(planted(shift), {"search_tolerance": 0})
    for elsewhere in ({"town": ["town 8"]}, {"age": [60]}, {"size": [60]}):
        assert jump(result, **elsewhere) == pytest.approx(shift, abs=1.2)
    assert sum(step.gain or 0 for step in result.model.steps) <= 1


@pytest.mark.extended
def test_a_few_motor_policies_with_many_claims_get_their_own_rate():
    seen, new = claims.split(public(""))
    predicted = claims.slopewise(seen, new, search=True, monotone=True)
    profile = {"Density": 824, "DrivAge": 52, "VehAge": 12, "VehPower": 4}
    inside = np.all([new.values[name] == value for name, value in profile.items()], axis=0)
    # They claim 15 times a year, where a typical policy claims once in 14 years.
    assert 5 < predicted[inside].sum() / new.values["Exposure"][inside].sum() < 30


def test_a_pocket_keeps_to_the_order():
    result = search(planted(10), {"search_order": 2})
    assert max(len(set(operands(step))) for step in result.model.steps) <= 2


def test_a_pocket_keeps_to_a_monotone_effect():
    result = search(planted(10), {"monotone": {"age": "increasing"}})
    ages = np.arange(18, 80)
    along = {name: np.repeat(values, len(ages)) for name, values in INSIDE.items()}
    assert np.diff(result.scores(along | {"age": ages})).min() >= -1e-12


@pytest.mark.parametrize("seed", range(3))
def test_wild_outliers_are_no_pocket(seed):
    columns, scores, _, random = policies(seed)
    result = search(columns | {"y": scores + random.standard_t(2, ROWS)})
    assert abs(result.scores(columns) - scores).max() < 1.5
