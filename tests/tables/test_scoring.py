"""Rows and files read by a model's schema."""

import csv
import io
import json

import polars as pl
import pytest

from slopewise.errors import InvalidInputError
from slopewise.tables.download import csv_block
from slopewise.tables.rows import Gap, RowReader
from tests.tables.files import column, values, workbook

TRAINING = (
    "größe;day;price;code;member;country\n"
    "1.200,5;13/02/2024;10;007;TRUE;NA\n"
    "3,5;14/02/2024;20;3;FALSE;ZA\n"
).encode("cp1252")
ROW = {"größe": 1234, "day": "2024-02-01", "code": 3.0, "member": True, "country": "NA"}
TYPED = {"größe": 1234, "day": 1706745600, "code": "3", "member": "true", "country": "NA"}
HEADER = ",".join(ROW)


@pytest.fixture
def trained(upload):
    return upload(TRAINING)


@pytest.fixture
def reader(trained):
    return RowReader(trained.info.schema, ROW)


@pytest.mark.parametrize(
    "content",
    [
        "größe;day;code;member;country\n1.234;01/02/2024;3;TRUE;NA\n".encode("cp1252"),
        "country;member;other;code;day;größe\nNA;true;x;3;01/02/2024;1.234\n",
        "To score\n\n" + HEADER + "\n1234.0,2024-02-01,3.0,True,NA\n",
        "1.234;01/02/2024;3;TRUE;NA\n",
        "1.234;01/02/2024;99;3;TRUE;NA\n",
        "1.234;01/02/2024;;3;TRUE;NA\n",
        json.dumps([ROW]),
        json.dumps(ROW),
        workbook(sheet=[list(ROW), list(ROW.values())]),
    ],
    ids=range(9),
)
def test_one_row_in_any_form_is_typed_as_in_training(trained, score, content):
    [batch] = score(trained, content, target="price")
    assert {name: values(batch.frame, name)[0] for name in ROW} == TYPED
    assert (batch.frame.rows, batch.gaps) == (1, [])


def test_a_file_that_proves_other_habits_is_read_by_them(trained, score):
    [batch] = score(trained, "größe;day\n1.234;02/01/2024\n2.5;02/13/2024\n")
    assert values(batch.frame, "größe") == [1.234, 2.5]
    assert values(batch.frame, "day")[0] == TYPED["day"]


def test_a_two_way_date_is_not_guessed_when_training_did_not_settle_it(upload, score):
    trained = upload("day\n2024-02-01\n")
    with pytest.raises(InvalidInputError, match=r"'01/02/2024'.* reads one way"):
        score(trained, "day\n01/02/2024\n")
    for batches in (
        score(trained, "day\n01/02/2024\n", day_first=True),
        score(trained, "day\n01/02/2024\n13/02/2024\n"),
    ):
        assert values(batches[0].frame, "day")[0] == TYPED["day"]


def test_an_offset_is_converted_for_utc_and_for_a_rule_of_the_first_release(upload):
    moment, clock = "2024-02-01T00:00:00+01:00", TYPED["day"]
    local, in_utc = (upload(f"day\n{day}\n").info.schema for day in (moment, "2024-01-01T00:00Z"))
    stored = local.model_dump(
        exclude={
            "columns": {0: {"local", "time_zone", "offsets", "utc_offset", "clock", "widened"}}
        }
    )
    for schema, ahead in ((local, 0), (in_utc, 3600), (local.model_validate(stored), 3600)):
        assert RowReader(schema, ["day"]).read_one({"day": moment})[0] == {"day": clock - ahead}


def test_one_input_with_decimal_commas(upload, score):
    [batch] = score(upload("x;y\n1,5;2\n2,5;3\n"), "x\n1,5\n2,25\n", target="y")
    assert values(batch.frame, "x") == [1.5, 2.25]


def test_one_input_of_text_with_commas(upload, score):
    [batch] = score(upload("x\ty\nHi, you\t2\nBye\t3\n"), "x\nHi, you\n", target="y")
    assert values(batch.frame, "x") == ["Hi, you"]


def test_json_rows(reader):
    assert reader.read_one(ROW | {"extra": [1]}) == (TYPED, [])
    padded = {f" {name}": cell for name, cell in reversed(ROW.items())}
    frame, gaps = reader.read([ROW, padded, dict.fromkeys(ROW), dict.fromkeys(ROW, "")])
    assert [values(frame, name) for name in ROW] == [[v, v, None, None] for v in TYPED.values()]
    assert gaps == []


def test_an_absent_field_names_the_likely_key(trained, reader, score):
    row = {("contry" if name == "country" else name): cell for name, cell in ROW.items()}
    assert reader.read([ROW, row])[1] == [Gap(1, "country", "absent", "contry")]
    [batch] = score(trained, json.dumps([row]), target="price")
    assert batch.gaps == [Gap(0, "country", "absent", "contry")]


def test_naming_no_input_is_refused(trained, reader, score):
    with pytest.raises(InvalidInputError, match=r"Row 2 .* rename 'days' to 'day'"):
        reader.read([ROW, {"days": "2024-01-01"}])
    with pytest.raises(InvalidInputError, match="rename 'days' to 'day'"):
        score(trained, "days,other\n2024-01-01,1\n")
    with pytest.raises(InvalidInputError, match=r"no header and 2 columns.* 6 \(5 without"):
        score(trained, "1;2\n", target="price")


@pytest.mark.parametrize("cell", ["abc", float("inf"), float("nan"), 10**400, {"a": 1}, True])
def test_a_bad_number_names_row_and_field(reader, cell):
    with pytest.raises(InvalidInputError, match=r"Row 2 \(rows\[1\]\) has .* for 'größe'"):
        reader.read([ROW, ROW | {"größe": cell}])


def test_a_bad_number_in_a_file_names_the_line(trained, score):
    with pytest.raises(InvalidInputError, match=r"Row 2 \(line 4\) has 'abc' for 'größe'"):
        score(trained, "größe;code\n1;3\n\nabc;3\n")
    with pytest.raises(InvalidInputError, match="'abc'"):
        score(trained, "größe;price\n1;\nabc;\n")


def test_text_is_missing_where_training_had_stray_text(upload, score):
    trained = upload(column([*range(50), "<5"]))
    reader = RowReader(trained.info.schema, ["x"])
    assert reader.read_one({"x": "abc"}) == ({"x": None}, [Gap(0, "x", "stray", "abc")])
    assert score(trained, column([1, "abc"]))[0].gaps == [Gap(1, "x", "stray", "abc")]
    with pytest.raises(InvalidInputError):
        reader.read_one({"x": float("inf")})


def test_a_column_that_was_empty_accepts_anything(upload):
    reader = RowReader(upload("a,empty\n1,\n").info.schema, ["empty"])
    assert values(reader.read([{"empty": "x"}, {"empty": 2}])[0], "empty") == ["x", "2"]


def test_another_dataset_is_stored_by_the_schema(trained, upload):
    like = trained.info.schema
    other = upload("code;extra;größe\n3;x;1.234\n4;y;2\n", like=like, needed=["größe", "code"])
    assert other.rows == [{"größe": 1234, "code": "3"}, {"größe": 2, "code": "4"}]
    with pytest.raises(InvalidInputError, match=r"lacks .*'price'.* rename 'prices'"):
        upload("code;prices\n3;1\n", like=like, needed=["code", "price"])
    with pytest.raises(InvalidInputError, match=r"number for 'price'.*'high' in row 1"):
        upload("code;price\n3;high\n", like=like)


def test_a_long_file_comes_in_batches(upload, score):
    batches = score(upload("x\n1\n"), "x\n" + "".join(f"{n}\n" for n in range(60_000)))
    assert [(b.start, values(b.frame, "x")[0]) for b in batches] == [(0, 0), (50_000, 50_000)]


def test_a_download_quotes_whatever_needs_it(upload, score):
    rows = [["1,5", 'a "b"', "x\ny", "plain"], ["-2,25", "c,d", "z\rw", "text"]] * 2
    csv.writer(file := io.StringIO(), delimiter=";").writerows([["n,1", "a", "b", "c"], *rows])
    [batch] = score(upload(file.getvalue()), file.getvalue())
    written = io.StringIO(csv_block(batch, {}, header=True).decode(), newline="")
    assert list(csv.reader(written)) == [["n,1", "a", "b", "c"], *rows]


def test_a_download_holds_no_formula(upload, score):
    risky = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =1"]
    harmless = ["-1.5", "-1,234.50", "+3", "-1e-05", "-$12", "-", "a=b", 'say "hi", twice', ""]
    content = column(risky + harmless, name="=name")
    [batch] = score(upload(content), content)
    added = {"n": [-2.5] * batch.frame.rows, "label": ["=yes"] * batch.frame.rows}
    added = pl.DataFrame(added).to_dict()
    header, *rows = csv.reader(io.StringIO(csv_block(batch, added, header=True).decode()))
    assert header == ["n_input", "'=name", "n", "label"]
    assert [row[1] for row in rows] == ["'" + text for text in risky] + harmless
    assert {tuple(row[2:]) for row in rows} == {("-2.5", "'=yes")}
