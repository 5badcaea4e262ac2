"""The stored table and its profile, against numpy."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from slopewise.engine.data.table import BLOCK_ROWS
from slopewise.errors import ConflictError, InvalidInputError
from slopewise.tables.info import TableInfo
from slopewise.tables.parquet import ParquetTable
from slopewise.tables.summaries import DistinctCount
from tests.tables.files import column, parquet, values

ROWS = 2 * BLOCK_ROWS + 123


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    numbers = np.where(random.random(ROWS) < 0.1, np.nan, random.normal(1e9, 1, ROWS))
    # Levels drift, so that each row group has some of its own.
    drifting = np.arange(ROWS) // 1000 + random.integers(0, 700, ROWS)
    return pl.DataFrame(
        {
            "key": [f"k{row}" for row in range(ROWS)],
            "x": pl.Series(numbers, nan_to_null=True),
            "count": random.integers(0, 900, ROWS),
            "shop": [f"s{level}" if level % 7 else None for level in drifting],
            "open": random.random(ROWS) < 0.5,
        }
    )


@pytest.mark.parametrize("save", [pl.DataFrame.write_csv, parquet])
def test_any_range_reads_back_and_the_profile_is_exact(upload, frame, save):
    stored = upload(save(frame))
    table = pickle.loads(pickle.dumps(stored.table))
    ranges = [(0, BLOCK_ROWS), (BLOCK_ROWS - 5, 2 * BLOCK_ROWS + 5), (ROWS - 9, ROWS + 9), (7, 7)]
    with ThreadPoolExecutor(2) as pool:
        parts = list(pool.map(lambda span: table.read(frame.columns, *span), ranges))
    for (start, stop), part in zip(ranges, parts, strict=True):
        expected = frame[start:stop].with_columns(pl.col("open").cast(pl.String))
        assert {name: values(part, name) for name in frame.columns} == expected.to_dict(
            as_series=False
        )
    assert table.records(BLOCK_ROWS - 1, 2) == frame[BLOCK_ROWS - 1 : BLOCK_ROWS + 1].to_dicts()
    assert table.records(ROWS, 5) == []
    assert table.levels("shop") == tuple(frame["shop"].drop_nulls().unique().sort())

    x = stored.profile("x")
    assert (x.min, x.max, x.missing) == (
        frame["x"].min(),
        frame["x"].max(),
        frame["x"].null_count(),
    )
    assert x.mean == pytest.approx(frame["x"].mean(), rel=1e-14)
    assert sum(x.histogram.counts) == ROWS - x.missing
    assert (x.whole, stored.profile("count").whole) == (False, True)
    for name in ("key", "count", "shop", "open"):
        assert stored.profile(name).distinct == frame[name].drop_nulls().n_unique()
    assert stored.profile("shop").top[0].count == frame["shop"].drop_nulls().unique_counts().max()
    assert len(stored.info.model_dump_json()) < 6000
    assert TableInfo.model_validate_json(stored.info.model_dump_json()) == stored.info


@pytest.mark.parametrize("different", [900, 30_000, 95_000, 100_000])
def test_only_a_key_is_counted_as_one_beyond_the_room_for_exact_counts(different):
    hashes = np.random.default_rng(1).integers(0, 2**64, different, np.uint64)
    counter = DistinctCount(room=2000)
    for block in np.array_split(np.resize(hashes, 100_000), 20):
        counter.add(block)
    exact = different in (900, 100_000)
    assert counter.result(100_000) == pytest.approx(different, rel=0 if exact else 0.05)
    assert (counter.result(100_000) == 100_000) is (different == 100_000)


def test_a_histogram_of_few_whole_numbers_has_a_bar_for_each(upload):
    histogram = upload(column([1, 1, 3])).profile("x").histogram
    assert (histogram.edges, histogram.counts) == ((0.5, 1.5, 2.5, 3.5), (2, 0, 1))


@pytest.mark.parametrize("cells", [[1.7e308, 1.7e308, -1.7e308], [0.1] * 1000, [1e-300, 3e-300]])
def test_extreme_numbers_keep_an_exact_profile(upload, cells):
    profile = upload(column(cells)).profile("x")
    assert (profile.min, profile.max) == (min(cells), max(cells))
    assert profile.mean == pytest.approx(sum(cell / len(cells) for cell in cells), rel=1e-12, abs=0)
    assert profile.min <= profile.mean <= profile.max


def test_an_empty_column_is_kept_if_it_has_a_name(upload):
    stored = upload("a,empty\n1,\n2,\n")
    assert (stored["empty"], stored.profile("empty").distinct) == ([None, None], 0)
    assert values(stored.table.read(["empty"], 0, 2), "empty") == [None, None]


def test_a_newer_format_is_refused(upload):
    table = upload("a\n1\n").table
    with pytest.raises(ConflictError, match="Upgrade"):
        ParquetTable(table.location, table.info.model_copy(update={"format_version": 99}))


def test_columns_typed_together_read_as_each_does_alone(upload):
    random = np.random.default_rng(0)
    oddities = ["0.5", "", "NA", "oops", " 7", "007", "-9999", "1e308", "$12"]
    columns = {}
    for position, odd in enumerate(oddities * 3):
        numbers = random.normal(50, 9, 60).round(2) if position % 2 else random.integers(9, size=60)
        cells = list(map(str, numbers))
        cells[30 + position] = cells[position] = odd
        columns[f"c{position}"] = cells
    table = pl.DataFrame(columns).with_row_index("row")
    together = upload(table.write_csv())
    for name in columns:
        alone = upload(table.select(pl.format("r{}", "row"), name).write_csv())
        assert together.profile(name) == alone.profile(name)
        assert together[name] == alone[name]
        assert [f for f in together.info.findings if name in f.columns] == list(alone.info.findings)


def test_a_fault_late_in_json_lines_names_its_line(upload):
    lines = ['{"x": 1.5, "note": "some words to fill the line"}'] * 20_000
    lines[9_000], lines[19_000] = "", '{"x": }'
    with pytest.raises(InvalidInputError, match="line 19001,"):
        upload("\r\n".join(lines))
