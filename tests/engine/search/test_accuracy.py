"""On public tables, the search's test loss stays level with that of boosted trees."""

from statistics import geometric_mean

import numpy as np
import pytest

from benchmarks import accuracy
from slopewise.engine.data.table import MemoryTable
from tests.data import public
from tests.engine.fits import fit, public_table


@pytest.mark.extended
@pytest.mark.parametrize(
    ("suite", "tables"),
    [
        ("everyday", ["adult", "telco", "bank", "insurance", "wine"]),
        ("harder", ["airfoil", "kin8nm", "abalone", "credit_g", "spambase", "page_blocks"]),
    ],
)
def test_the_search_is_as_accurate_as_boosted_trees(suite, tables):
    compared = accuracy.compare(accuracy.suites(public(""))[suite], tables)
    ratios = {result.table: result.loss / result.peer_loss for result in compared}
    assert len(ratios) == len(tables)
    assert geometric_mean(ratios.values()) <= 1, ratios
    assert max(ratios.values()) <= 1.1, ratios


@pytest.mark.extended
def test_a_plain_model_that_runs_away_does_not_hide_what_the_search_finds():
    table = public_table("wide/applications.csv.gz")
    result = fit(table, "Apps", family="poisson", features={"search": True})
    assert result.model.metrics.validation.r2 > 0.85


@pytest.mark.extended
def test_one_more_week_moves_a_dated_score_only_a_little():
    table, scores = public_table("forward/hotel.csv.gz"), []
    types = {column.name: column.type for column in table.columns}
    for end in ("2017-06-05", "2017-06-12"):
        is_past = table.frame.values["arrival_date"] <= np.datetime64(end, "s").astype(float)
        past = MemoryTable.of(table.frame.take(is_past), types)
        result = fit(past, "avg_price_per_room", features={"search": True})
        scores.append(result.model.metrics.validation.r2)
    assert min(scores) > 0
    assert scores[1] == pytest.approx(scores[0], abs=0.15)


@pytest.mark.extended
def test_a_log_link_does_not_compound_a_trend_that_was_judged_as_a_line():
    # The first fold sees only the rise from winter to spring, and is tested through the autumn.
    table = public_table("forward/bike.csv.gz")
    types = {column.name: column.type for column in table.columns}
    past = MemoryTable.of(table.frame.take(slice(13_900)), types)
    model = fit(past, "cnt", features={"search": True}).model
    assert model.response.link == "log"
    assert model.metrics.validation.r2 > 0.7
