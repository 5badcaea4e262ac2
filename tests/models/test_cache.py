import tracemalloc

import pytest

from slopewise.engine.prediction.predictor import Options
from slopewise.models.cache import ModelCache
from slopewise.models.loaded import LoadedModel
from slopewise.models.scoring import Scoring
from slopewise.store.documents import SavedModel
from slopewise.tables.schema import ReadAs, Schema
from tests import large
from tests.engine.prediction.built import model_of

SCHEMA = Schema(read_as=ReadAs(format="json"), columns=())
DOCUMENT = SavedModel(model=model_of(), table_schema=SCHEMA).model_dump_json()


def kept(cache):
    return [name for name in "abc" if cache.get(name)]


def test_the_least_recently_used_model_makes_room():
    cache = ModelCache(budget=2 * LoadedModel("a", DOCUMENT).memory_bytes)
    for name in "ab":
        cache.put(LoadedModel(name, DOCUMENT))
    cache.get("a")
    cache.put(LoadedModel("c", DOCUMENT))
    assert kept(cache) == ["a", "c"]


def test_a_model_over_the_budget_is_kept_alone():
    cache = ModelCache(budget=1)
    for name in "ab":
        cache.put(LoadedModel(name, DOCUMENT))
    assert kept(cache) == ["b"]


@pytest.mark.parametrize(
    ("make", "size", "row"),
    [
        (large.with_levels, 5_000, {"shop": "new"}),
        (large.with_inputs, 300, {"x0": 1}),
        (large.with_classes, 200, {"x0": 1}),
    ],
)
def test_a_model_counts_for_the_memory_that_it_takes(make, size, row):
    document = make(size).encode()
    tracemalloc.start()
    try:
        loaded = LoadedModel("a", document.decode())
        for count in (1, 100):
            _, answer = Scoring(loaded, Options()).plan([row] * count)
            answer()
        assert loaded.listing
        taken, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    print(make.__name__, taken, loaded.memory_bytes)
    assert taken <= loaded.memory_bytes
