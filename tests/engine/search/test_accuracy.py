"""On public tables, the search's test loss stays level with LightGBM's."""

from statistics import geometric_mean

import pytest

from benchmarks import accuracy
from tests.data import public


@pytest.mark.extended
def test_the_search_is_as_accurate_as_boosted_trees():
    ratios = {
        name: accuracy.compare(case, public(""), fold=4, seed=0).ratio
        for name, case in accuracy.SUITE.items()
    }
    assert geometric_mean(ratios.values()) <= 1, ratios
    assert max(ratios.values()) <= 1.1, ratios
