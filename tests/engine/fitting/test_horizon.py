import numpy as np
import pytest

from slopewise.engine.data.origins import Lookahead
from slopewise.errors import InvalidInputError
from tests.engine.fits import fit
from tests.engine.frames import table_of

DAY = 86_400
FIXED = {"penalty": {"strength": 0}}


def test_each_window_is_scored_by_least_squares_on_the_rows_before_it():
    rng = np.random.default_rng(0)
    step = rng.permutation(np.arange(400.0).repeat(2))
    x, level = rng.normal(size=800), rng.normal(size=400).cumsum()[step.astype(int)]
    columns = {"step": step, "x": x, "y": 2 * x + level}
    asked = {"order_by": "step", "horizon": 5}
    found = fit(columns, validation=asked, features={"columns": ["x"]}, **FIXED).model.metrics
    windows, errors = Lookahead(5, 24).windows(np.sort(step)), []
    for start, end in windows:
        before, within = step < start, (step >= start) & (step < end)
        assert len(np.unique(step[within])) == 5
        line = np.polyfit(x[before], columns["y"][before], 1)
        errors += [*(np.polyval(line, x[within]) - columns["y"][within])]
    assert (windows[-1], len({start % 7 for start, _ in windows}) > 3) == ((395, np.inf), True)
    assert (found.validation.folds, found.validation.rows) == (24, 240)
    assert found.validation.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def wandering(days=600):
    rng = np.random.default_rng(1)
    x = rng.normal(size=days)
    y = x + rng.normal(size=days).cumsum() + rng.normal(size=days)
    return table_of({"day": 1.6e9 + DAY * np.arange(days), "x": x, "y": y}, day="datetime")


def test_a_short_horizon_is_scored_nearer_and_warns_sooner():
    usual, weekly = (fit(wandering(), validation=v).model for v in ({}, {"horizon": 7}))
    assert weekly.metrics.validation.rmse < 0.8 * usual.metrics.validation.rmse
    assert "up to 7 days ahead by 'day' from 24 origins" in weekly.metrics.validation.summary
    assert weekly.inputs[0].horizon == 7 * DAY


@pytest.mark.parametrize(("horizon", "folds", "rows"), [(1e-20, 24, 24), (100, 4, 400)])
def test_a_horizon_of_any_length_scores_each_row_at_most_once(horizon, folds, rows):
    found = fit(wandering(), validation={"horizon": horizon}, **FIXED).model.metrics.validation
    assert (found.folds, found.rows) == (folds, rows)


def test_a_horizon_works_with_groups_and_with_the_search():
    rng = np.random.default_rng(0)
    x, shop = rng.normal(size=600), rng.integers(12, size=600).astype(str)
    columns = {
        "t": np.arange(600.0),
        "shop": shop,
        "x": x,
        "y": np.abs(x) + rng.normal(size=600) / 9,
    }
    asked = {"order_by": "t", "horizon": 20}
    grouped = fit(columns, validation=asked | {"group_by": "shop"}).model.metrics.validation
    assert (grouped.folds, grouped.group_by) == (12, "shop")
    searched = fit(columns, validation=asked, features={"search": True, "columns": ["x"]})
    assert (
        searched.model.metrics.validation.folds,
        searched.model.metrics.validation.r2 > 0.9,
    ) == (8, True)


def test_a_horizon_that_cannot_be_used_says_so():
    with pytest.raises(InvalidInputError, match="Shorten it"):
        fit(wandering(), validation={"horizon": 500})
    with pytest.raises(InvalidInputError, match=r"`validation\.horizon` needs a datetime"):
        fit({"x": np.arange(9.0), "y": np.arange(9.0) % 4}, validation={"horizon": 1})
    assert "unused_setting" in fit(wandering(), validation={"method": "cv", "horizon": 7}).codes
