"""The search on rows in time order, where the next rows need not resemble the last."""

import numpy as np
import pytest

from tests.engine.frames import table_of
from tests.engine.search.worlds import NOISE, curved, search

DAYS = np.arange(400).repeat(3)


def kinked(x):
    return 2 * np.abs(x - 14)


def shop(rise):
    """Sales bend at x = 14, and x rises by `rise` over the table."""
    random = np.random.default_rng(0)
    x = 10 + random.uniform(0, 20 - rise, len(DAYS)) + rise * DAYS / DAYS.max()
    y = kinked(x) - 50 + NOISE * random.normal(size=len(DAYS))
    return {"day": 1.6e9 + 86_400 * DAYS, "x": x, "y": y}


def rises_past_the_range(result, columns):
    """What the prediction gains from the largest x to 3 beyond it, and from 10 beyond to 100."""
    x = columns["x"].max() + np.array([0, 3, 10, 100])
    scores = result.scores({"day": np.full(4, columns["day"].max()), "x": x})
    return scores[1] - scores[0], scores[3] - scores[2]


def test_a_curve_runs_on_a_little_where_later_rows_keep_leaving_the_range():
    columns = shop(rise=12)
    near, far = rises_past_the_range(search(table_of(columns, day="datetime")), columns)
    assert near == pytest.approx(6, rel=0.1)
    assert far == 0


@pytest.mark.parametrize(("rise", "method"), [(0, "forward"), (12, "cv")])
def test_a_curve_ends_with_its_range_where_no_later_rows_leave_it(rise, method):
    columns = shop(rise)
    result = search(table_of(columns, day="datetime"), validation={"method": method})
    assert rises_past_the_range(result, columns) == pytest.approx((0, 0), abs=0.1)


def multiplied(slope):
    """Effects that multiply, of which x rises through the table."""
    random = np.random.default_rng(0)
    x, z = random.uniform(0, 1, (2, len(DAYS))) + [[2], [0]] * DAYS / DAYS.max()
    y = np.exp(3 + slope * x + 3 * z + 0.1 * random.normal(size=len(DAYS)))
    return {"day": 1.6e9 + 86_400 * DAYS, "x": x, "z": z, "y": y}


@pytest.mark.parametrize(("slope", "change"), [(0.7, 0), (-0.7, -0.35)])
def test_under_a_log_link_a_drifting_number_may_lower_a_prediction_but_not_raise_it(slope, change):
    columns = multiplied(slope)
    result = search(table_of(columns, day="datetime"))
    assert result.model.response.link == "log"
    x = columns["x"].max() + np.array([0, 0.5])
    scores = result.scores({"day": np.full(2, columns["day"].max()), "x": x, "z": np.full(2, 0.5)})
    assert scores[1] - scores[0] == pytest.approx(change, abs=0.05)


@pytest.mark.parametrize(("days", "runs_on"), [(800, True), (300, False)])
def test_a_log_link_carries_growth_on_only_if_it_cannot_be_a_season(days, runs_on):
    random, day = np.random.default_rng(0), np.arange(days)
    x, z = random.normal(size=(2, days))
    y = 100 * np.exp(0.0015 * day + 0.3 * x + 0.3 * z + 0.05 * random.normal(size=days))
    result = search(table_of({"day": 1.6e9 + 86_400 * day, "x": x, "z": z, "y": y}, day="datetime"))
    assert result.model.response.link == "log"
    ahead = {"day": 1.6e9 + 86_400 * np.array([days, days + 60]), "x": [0, 0], "z": [0, 0]}
    assert np.diff(result.scores(ahead)) == pytest.approx([0.09 * runs_on], abs=0.02)


def test_a_link_that_was_not_tried_is_not_said_to_have_lost():
    columns = curved(300)
    [reason] = search(columns | {"y": 1_000 + columns["y"]}).model.choices
    assert "too alike to compare it with a log link" in reason
