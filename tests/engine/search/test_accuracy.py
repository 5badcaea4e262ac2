"""On public tables, the search's test loss stays level with that of boosted trees."""

from statistics import geometric_mean

import pytest

from benchmarks import accuracy
from tests.data import public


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
