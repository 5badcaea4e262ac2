"""Parquet's flat types, as pyarrow and pandas write them."""

import io
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from slopewise.tables.rows import RowReader
from slopewise.tables.scoring import read_batches
from tests.tables.files import values

KEY = UUID("0b846396-437a-4d3c-bcd6-300af032f599")


def file_of(cells):
    content = io.BytesIO()
    pq.write_table(pa.table({"x": cells, "n": range(len(cells))}), content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([KEY.bytes, None], pa.uuid()), [str(KEY), None]),
        (pa.array(["Zoë".encode(), b"b"]), ["Zoë", "b"]),
        (pa.array(['{"a":1}'], pa.json_()), ['{"a":1}']),
        (pa.array([Decimal("1.5")], pa.decimal256(20, 2)), [1.5]),
        (pa.array(np.array([0.3, 1e-7, 16_777_216], np.float32)), [0.3, 1e-7, 16_777_216]),
        (pa.array([0, None], pa.timestamp("us", "+05:30")), ["1970-01-01T05:30:00", None]),
        (pa.array([0], pa.timestamp("ns", "-03:30")), ["1969-12-31T20:30:00"]),
        (pa.array([1_500_000], pa.timestamp("ns", "UTC")), ["1970-01-01T00:00:00.001500Z"]),
        (pa.array([30_660, 60], pa.time32("s")), [30_660, 60]),
        (pa.array([2926], pa.duration("s")), [2926]),
        (pa.nulls(1), [None]),
    ],
    ids=lambda cells: str(getattr(cells, "type", "")),
)
def test_a_flat_type_is_read(upload, cells, expected):
    table = upload(file_of(cells))
    assert (table["x"], table.codes) == (expected, [])


@pytest.mark.parametrize("unit", ["M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "min"])
def test_a_period_is_its_start(upload, unit):
    periods = pd.Series(pd.period_range("1969-11-05", periods=70, freq=unit))
    table = upload(periods.to_frame("x").to_parquet())
    assert table["x"] == [f"{start.isoformat()}Z" for start in periods.dt.start_time]


@pytest.mark.parametrize(
    "cells", [pa.array([b"\x89PNG\xff"]), pa.array([Decimal("1.5")], pa.decimal256(76, 38))]
)
def test_a_column_that_cannot_be_read_is_left_out_by_name(upload, cells):
    table = upload(file_of(cells))
    assert table.rows == [{"n": 0}]
    assert [(f.code, f.columns) for f in table.info.findings] == [("columns_left_out", ("x",))]


def test_a_dictionary_of_digits_holds_levels(upload):
    content = file_of(pa.array(["10", "20", "10"]).dictionary_encode())
    table = upload(content)
    assert (table["x"], table.codes) == (["10", "20", "10"], ["numbers_as_levels"])
    assert upload(content, **table.info.findings[0].remedies[0])["x"] == [10, 20, 10]


def test_a_32_bit_float_is_one_value_however_it_comes_later(upload, score):
    floats = np.random.default_rng(0).lognormal(0, 9, 500).astype(np.float32)
    table, widened = upload(file_of(floats)), floats.tolist()
    reader = RowReader(table.info.schema, ["x"])
    for numbers in (widened, table["x"]):
        rows = [{"x": number} for number in numbers]
        text = "x\n" + "\n".join(map(repr, numbers))
        for frame in (reader.read(rows)[0], score(table, text)[0].frame):
            assert values(frame, "x") == table["x"]
        assert [reader.read_one(row)[0]["x"] for row in rows] == table["x"]


def test_a_rule_from_the_first_release_widens_floats_as_it_did(upload, saved):
    content = file_of(pa.array([0.3], pa.float32()))
    schema = upload(content).info.schema
    released = schema.model_validate(
        schema.model_dump(exclude={"columns": {0: {"widened", "single"}}})
    )
    [batch] = read_batches(saved(content), released, ["x"])
    assert values(batch.frame, "x") == [float(np.float32(0.3))]
