"""The rules for one cell, and that the bulk paths follow them."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slopewise.engine.data.table import Frame
from slopewise.errors import InvalidInputError
from slopewise.tables import cells
from slopewise.tables.cells import UnreadableError, cell_reader
from slopewise.tables.columns import ColumnReader, type_block
from slopewise.tables.rows import RowReader
from slopewise.tables.schema import ReadAs, Rule, Schema
from tests.tables.files import values


def read(cell, type, **rule):
    return cell_reader(Rule(name="x", type=type, **rule).model_dump())(cell)


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,234.50", ".", 1234.5),
        ("1.234,50", ",", 1234.5),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("1.5", ",", 1.5),
        ("0,125", ".", 0.125),
        ("1\u202f234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("-$12", ".", -12),
        ("$-12", ".", -12),
        ("($1,200.00)", ".", -1200),
        ("$ (12)", ".", -12),
        ("12,50\xa0€", ",", 12.5),
        ("12%", ".", 12),
        ("\N{MINUS SIGN}3", ".", -3),
        ("3-", ".", -3),
        ("\uff11\uff12", ".", 12),
        ("1,5E-03", ",", 0.0015),
        (" .5 ", ".", 0.5),
    ],
)
def test_numbers(text, decimal, number):
    assert read(text, "number", decimal=decimal) == number


@pytest.mark.parametrize(
    "cell",
    ["abc", "<5", "1,2,3", "12 34", "1-2", "--3", "(3", "1_000", "10²", "inf", "1e999", True, [1]],
)
def test_what_is_no_number(cell):
    with pytest.raises(UnreadableError):
        read(cell, "number")


@pytest.mark.parametrize("cell", ["", " ", "NA", "?", "null", "-", "None", "#DIV/0!", None])
def test_markers_among_numbers(cell):
    assert read(cell, "number") is None


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("2024-02-01", (2024, 2, 1)),
        ("2024/2/1", (2024, 2, 1)),
        ("01/02/2024", (2024, 2, 1)),
        ("1.2.2024", (2024, 2, 1)),
        ("1/2/99", (1999, 2, 1)),
        ("01-Feb-24", (2024, 2, 1)),
        ("Thursday, February 1, 2024", (2024, 2, 1)),
        ("1st Feb 2024", (2024, 2, 1)),
        ("2024年2月1日", (2024, 2, 1)),
        ("2024-02", (2024, 2, 1)),
        ("2024-02-01T10:30:15.25Z", (2024, 2, 1, 10, 30, 15, 250_000)),
        ("2024-02-01 10:30:00-05:30", (2024, 2, 1, 16, 0)),
        ("01/02/2024 12:05 AM", (2024, 2, 1, 0, 5)),
        ("01/02/2024 3:05:01 PM", (2024, 2, 1, 15, 5, 1)),
    ],
)
def test_dates(text, parts):
    assert read(text, "datetime", day_first=True) == datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["2023-02-29", "18.00.00", "12:30", "1.2.3", "2024-01-01 25:00"])
def test_what_is_no_date(text):
    with pytest.raises(UnreadableError):
        read(text, "datetime")


def test_a_level_has_one_spelling():
    assert {read(cell, "category") for cell in (3, 3.0, "3", " 3.0 ")} == {"3"}
    assert {read(cell, "category", decimal=",") for cell in (2.5, "2,50", "2.5")} == {"2.5"}
    assert read("Cafe\u0301 ", "category") == "Café"
    assert [read(cell, "category") for cell in ("007", "3.10", "None")] == ["007", "3.10", "None"]
    assert {read(cell, "boolean") for cell in (True, "TRUE", "true", 1)} == {"true"}


def test_the_module_runs_by_itself_on_the_standard_library():
    program = Path(cells.__file__).read_bytes() + b"print(parse_number('$1,5', ','))"
    result = subprocess.run([sys.executable, "-IS", "-"], input=program, capture_output=True)
    assert result.stdout.strip() == b"1.5"


RULES = st.builds(
    Rule,
    name=st.just("x"),
    type=st.sampled_from(["number", "number", "category", "boolean", "datetime"]),
    decimal=st.sampled_from([None, ".", ","]),
    day_first=st.none() | st.booleans(),
    missing=st.sampled_from([(), (), ("-9", "x")]),
    not_missing=st.sampled_from([(), ("NA",)]),
    stray=st.just(True),
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([-9.0, 0.0, 1.0])
TEXTS = st.one_of(
    st.text("0019.,-+e $%", max_size=7),
    st.text(max_size=4),
    NUMBERS.map(repr),
    st.datetimes().map(str),
    st.dates().map(str),
    st.sampled_from(["NA", "inf", "nan", "TRUE", "x", "-9.0", "2024-02-30", "2024-01-01 24:00:00"]),
)
INTEGERS = st.integers(-(2**63), 2**63 - 1)
# Enough other cells that a column is typed as one with many different values.
FILLER = [f"level {number}" for number in range(300)]


def one_by_one(rule, column):
    reader = RowReader(Schema(read_as=ReadAs(format="json"), columns=(rule,)), ["x"])
    return reader, [reader.read_one({"x": cell}) for cell in column]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    RULES,
    st.lists(TEXTS | st.none(), min_size=1).map(lambda c: pl.Series("x", c, pl.String))
    | st.lists(TEXTS, min_size=1).map(lambda c: pl.Series("x", c + FILLER, pl.String))
    | st.lists(NUMBERS | st.none(), min_size=1).map(lambda c: pl.Series("x", c, pl.Float64))
    | st.lists(INTEGERS | st.none(), min_size=1).map(lambda c: pl.Series("x", c, pl.Int64)),
)
def test_a_block_is_typed_as_its_cells_are(rule, column):
    _, singles = one_by_one(rule, column.to_list())
    [typed] = type_block([column], [ColumnReader(rule)])
    levels = {} if typed.levels is None else {"x": typed.levels.to_list()}
    assert values(Frame(len(column), {"x": typed.values}, levels), "x") == [
        row["x"] for row, _ in singles
    ]
    assert typed.stray_rows.tolist() == [row for row, (_, gaps) in enumerate(singles) if gaps]


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"day_first": True, "local": True, "offsets": (3600,)},
        {"day_first": False, "latest_year": 2030, "periods": True},
        {"day_first": True, "local": True, "time_zone": "Europe/Paris"},
    ],
)
def test_many_moments_are_typed_as_each_one_is(rule):
    days = ["03/04/2021 ", "31/12/99 ", "2024-02-29T", "2023-02-29 ", "9999-12-31 ", "2020-07 "]
    days += ["Tue, 5 Oct 2021 at ", "May 1, 1969, ", " 1.2.2020  ", "never ever ", "20200101 "]
    days += ["0001-01-01 ", "2021-03-28 ", "8765-04-03T"]
    times = ["0:00", "9:05", "12:30", "23:59", "24:00", "24:30", "25:00", "10:60"]
    ends = ["", ":07", ":60", " AM", ":59pm", ":01.5", ":01+02:00", "Z", ":30 UTC", " -0330"]
    ends += [":02.123457+01", ":02.1234567", " pm GMT"]
    column = pl.Series("x", [day + time + end for day in days for time in times for end in ends])
    rule = Rule(name="x", type="datetime", stray=True, **rule)
    _, singles = one_by_one(rule, column.to_list())
    [typed] = type_block([column], [ColumnReader(rule)])
    assert values(Frame(len(column), {"x": typed.values}, {}), "x") == [x["x"] for x, _ in singles]
    reasons = [[gap.reason for gap in gaps] for _, gaps in singles]
    assert typed.stray_rows.tolist() == [row for row, own in enumerate(reasons) if "stray" in own]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(RULES, st.lists(TEXTS | st.floats() | st.integers() | st.booleans() | st.none(), max_size=6))
def test_json_rows_are_typed_alike_alone_and_together(rule, column):
    reader, _ = one_by_one(rule, [])
    rows = [{"x": cell} for cell in column]
    try:
        _, singles = one_by_one(rule, column)
    except InvalidInputError:
        with pytest.raises(InvalidInputError):
            reader.read(rows)
        return
    frame, gaps = reader.read(rows)
    assert values(frame, "x") == [row["x"] for row, _ in singles]
    assert [gap.row for gap in gaps] == [row for row, (_, found) in enumerate(singles) if found]
