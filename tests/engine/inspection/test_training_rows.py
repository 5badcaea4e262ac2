import zlib

import numpy as np
import pytest

from slopewise.engine.inspection import training_rows
from slopewise.engine.inspection.training_rows import TrainingRows, remember_rows
from slopewise.engine.spec import DEFAULT_LIMITS, Spec
from slopewise.engine.train import train
from tests.engine.fits import PLAIN
from tests.engine.frames import table_of


def sample(rows, seed, values):
    """Each number takes about that many values, so the table is as coarse as is wanted."""
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=rows) * values / 6).round()
    kind = rng.choice(["a", "b", "c"], rows, p=[0.7, 0.2, 0.1])
    return {"x": x, "kind": kind, "y": x + (rng.normal(size=rows) * values / 20).round()}


def stacked(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def finder(columns, **fields):
    spec, table = Spec(target="y", task="regression", **PLAIN | fields), table_of(columns)
    model = train(spec, table)
    stored = remember_rows(model, spec, table, DEFAULT_LIMITS).to_bytes()
    return lambda rows: TrainingRows.from_bytes(stored).find(model, table_of(rows))


@pytest.mark.parametrize("values", [4, 30, 300, 3_000, 1e7])
def test_new_rows_are_never_taken_for_old_and_a_cumulative_export_always_is(values):
    old = sample(1_000, 0, values)
    find = finder(old)
    sizes = [1, 5, 50, 500, 1_000, 1_200, 5_000] * 3
    assert [n for seed, n in enumerate(sizes, 1) if find(sample(n, seed, values)).any()] == []
    assert find({name: column[::-1] for name, column in old.items()}).all()
    found = find(stacked(old, sample(200, 1, values)))
    assert found[:1_000].all()
    assert found[1_000:].sum() <= 5


def test_a_single_training_row_is_found_where_rows_cannot_meet_by_chance():
    old = sample(500, 0, 1e7)
    rows = stacked(sample(2_000, 1, 1e7), {name: column[:1] for name, column in old.items()})
    assert np.flatnonzero(finder(old)(rows)).tolist() == [2_000]


def test_rows_that_trained_twice_do_not_pass_for_a_coarse_table():
    week = sample(500, 0, 1e7)
    assert finder(stacked(week, week))(stacked(week, sample(500, 1, 1e7))).sum() == 500


def test_held_out_rows_did_not_train():
    old = sample(500, 0, 1e7)
    assert finder(old, validation={"fraction": 0.2})(old).sum() == 400


def test_a_table_of_many_chunks(monkeypatch):
    monkeypatch.setattr(training_rows, "BLOCK_ROWS", 100)
    monkeypatch.setattr(training_rows, "_CHUNK_ROWS", 300)
    old = sample(1_000, 0, 300)
    find = finder(old)
    assert not find(sample(1_000, 1, 300)).any()
    assert find(old).all()


def test_a_large_filter_seldom_mistakes_a_row():
    def grid(start):
        """Rows of small whole numbers, which a weak hash would confuse."""
        n = np.arange(start, start + 100_000)
        return {"a": n % 50, "b": n // 50 % 50, "y": n // 2_500}

    old = grid(0)
    assert finder(old)(stacked(old, grid(100_000))).sum() <= 100_001


def test_the_stored_form_holds_no_value_and_never_changes():
    columns = {"x": [1.5, 2.25, np.nan, 4], "kind": ["Secret", "b", "b", None], "y": [1, 2, 3, 5.0]}
    spec, table = Spec(target="y", **PLAIN), table_of(columns)
    words = remember_rows(train(spec, table), spec, table, DEFAULT_LIMITS).words
    assert np.count_nonzero(words) == 4 * 2
    assert zlib.crc32(words) == 36746563
