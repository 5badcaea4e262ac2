"""Every format and encoding gives the same table, and limits refuse what is too much."""

import gzip
import io
import json
import pickle
import zipfile
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from pydantic import ValidationError

from slopewise.errors import InvalidInputError, SlopewiseError
from slopewise.tables.ingest import ingest
from slopewise.tables.options import ReadOptions
from tests.tables.files import parquet, workbook

CSV = (
    "city,area,price,sold,day,code\n"
    "Zürich,90,1.234,true,2024-01-31,007\n"
    "Rome,,230,false,2024-02-01 10:30:00,12\n"
)
ROWS = [
    ["Zürich", 90, 1.234, True, datetime(2024, 1, 31), "007"],
    ["Rome", None, 230.0, False, datetime(2024, 2, 1, 10, 30), "12"],
]
NAMES = CSV.partition("\n")[0].split(",")
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")
RECORDS = json.loads(FRAME.write_json())


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


FILES = {
    "csv gzip": gzip.compress(CSV.encode()),
    "csv zip": zipped(table=CSV),
    "csv marked": CSV.encode("utf-8-sig"),
    "csv utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "csv utf-16 unmarked": CSV.encode("utf-16-le"),
    "xlsx": workbook(empty=[], data=[[], *([None, *row] for row in [NAMES, *ROWS])]),
    "parquet": parquet(FRAME),
    "json": json.dumps(RECORDS, indent=2),
    "json wrapped": json.dumps({"name": "houses", "options": {}, "rows": RECORDS}),
    "json by column": json.dumps({name: [row[name] for row in RECORDS] for name in NAMES}),
    "json from pandas": pd.DataFrame(RECORDS).to_json(),
    "json split": pd.DataFrame(RECORDS).to_json(orient="split"),
    "jsonl": FRAME.write_ndjson(),
    "jsonl gzip": gzip.compress(FRAME.write_ndjson().encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(upload, name):
    table, clean = upload(FILES[name]), upload(CSV)
    assert table.info.read_as.format == name.split()[0]
    assert (table.rows, table.info.columns, table.codes) == (clean.rows, clean.info.columns, [])


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1252", "Größe,Stadt\n1,Zürich\n2,Köln\n"), ("gbk", "面积,城市\n1,北京\n2,上海\n")],
)
def test_a_legacy_encoding_is_read_and_reported(upload, encoding, text):
    table = upload(text.encode(encoding))
    assert (table.rows, table.codes) == (upload(text).rows, ["legacy_encoding"])


def test_an_accent_far_into_the_file_decides_the_encoding(upload):
    table = upload(("n,city\n" + "1,Rome on the Tiber\n" * 60_000 + "2,Zürich\n").encode("cp1252"))
    assert table.table.levels("city") == ("Rome on the Tiber", "Zürich")


def test_a_bad_byte_in_utf_8_is_found_by_its_line(upload):
    start, bad = b"n,city\n", b"2,caf\xe9\n"
    with pytest.raises(InvalidInputError, match="not valid utf-8 on line 30002"):
        upload(start + f"1,{'Zürich' * 25}\n".encode() * 30_000 + bad)
    short = start + "1,Zürich\n".encode() + bad
    [finding] = upload(short).info.findings
    with pytest.raises(InvalidInputError, match="not valid utf-8 on line 3"):
        upload(short, **finding.remedies[0])


def test_the_encoding_can_be_set(upload):
    content = "n,город\n1,Москва\n".encode("cp1251")
    table = upload(content, encoding="cp1251")
    assert (table["город"], table.codes) == (["Москва"], [])
    with pytest.raises(InvalidInputError, match=r"not valid utf-8.*`encoding`"):
        upload(content, encoding="utf-8")


@pytest.mark.parametrize(
    "options", [{"encoding": "zip"}, {"encoding": "idna"}, {"delimiter": "ab"}, {"skip_rows": -1}]
)
def test_senseless_options_are_refused(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


def test_sheets(upload):
    content = workbook(notes=[["Read me"]], first=[["a", "b"], [1, 2]], second=[["c"], [3]])
    table = upload(content)
    assert (table.info.read_as.sheet, table.codes) == ("first", ["other_sheets"])
    assert upload(content, sheet="second").rows == upload(content, sheet=2).rows == [{"c": 3}]
    with pytest.raises(InvalidInputError, match="Did you mean 'second'"):
        upload(content, sheet="secnd")


def test_a_sheet_as_people_lay_it_out(upload):
    rows = [
        ["Sales"],
        [],
        ["region", "share", "typed"],
        ["North", 1.234, "1,5"],
        [None, "#DIV/0!", 2.125],
        ["South", 2.5, "3,25"],
        ["Total", 3.734],
    ]
    table = upload(workbook(merged=["A1:C1", "A4:A5"], sales=rows))
    assert table["region"] == ["North", "North", "South"]
    assert table["share"] == [1.234, None, 2.5]
    assert table["typed"] == [1.5, 2.125, 3.25]
    assert table.codes == ["rows_left_out"] * 2


def test_parquet_types(upload):
    frame = pl.DataFrame(
        {
            "small": pl.Series([1, 2], dtype=pl.UInt8),
            "money": [Decimal("1.50"), None],
            "gap": [float("nan"), 0.5],
            "kind": pl.Series(["a", "b"], dtype=pl.Categorical),
            "day": [date(2024, 1, 31), None],
            "local": pl.Series([datetime(2024, 1, 1, 1)] * 2).dt.replace_time_zone("Europe/Rome"),
        }
    )
    table = upload(parquet(frame))
    assert list(table.rows[0].values()) == [
        *(1, 1.5, None, "a", "2024-01-31T00:00:00Z", "2024-01-01T01:00:00")
    ]
    assert table.codes == []


def test_long_whole_numbers_in_json_keep_their_digits(upload):
    keys = [10**24 + 1, 10**24 + 2]
    assert upload(json.dumps([{"a": key} for key in keys]))["a"] == list(map(str, keys))


def test_json_fields_may_come_and_go(upload):
    table = upload('{"a": 1}\n\n{"b": "x", "a": NaN}\n{}\n')
    assert table.rows == [{"a": 1, "b": None}, {"a": None, "b": "x"}, {"a": None, "b": None}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"a": 1}, {"a": {"b": 2}}]', "Row 2 has an object for 'a'"),
        ('[{"a": 1}, 5]', "Row 2 is 5"),
        ("[1, 2, 3]", "Row 1 is 1"),
        ('{"a": 1}\n{"a": 2}\n{"a": \n', "line 3"),
        ('```json\n[{"a": 1}]\n```', "line 1.*code fences"),
        (",".join(f"c{n}" for n in range(500)) + "\n1" * 10**6, "nearly empty"),
        (json.dumps([dict.fromkeys(range(1000)), *[{}] * 60_000]), "nearly empty"),
        (parquet(pl.DataFrame({"a": [[1]]})), "'a' holds lists"),
        (parquet(FRAME)[:-20], "damaged"),
        (FILES["csv gzip"][:-12], "damaged"),
        (FILES["xlsx"][:500], "damaged"),
        (zipped(a=CSV, b=CSV), "2 files"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "damaged"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 4, "is an image"),
        ('<?xml version="1.0"?>\n<!-- logo -->\n<svg width="9">\n</svg>', "is an image"),
        ('<svg width="9">\n<g/>\n</svg>', "is an image"),
        (bytes(range(256)) * 4, "not text"),
    ],
    ids=range(18),
)
def test_a_refusal_names_the_cause(upload, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        upload(content)


LONG = pl.DataFrame({"a": ["x" * 2000] * 1000})


@pytest.mark.parametrize(
    ("setting", "limit", "content"),
    [
        *[("max_columns", 5, FILES[name]) for name in ("csv gzip", "xlsx", "parquet", "jsonl")],
        ("max_cell_length", 1999, LONG.write_csv()),
        ("max_cell_length", 1999, LONG.write_json()),
        ("max_cell_length", 1999, parquet(LONG)),
        ("max_unpacked_bytes", 10**6, gzip.compress(LONG.write_csv().encode())),
        ("max_unpacked_bytes", 10**6, parquet(LONG)),
        ("max_unpacked_bytes", 1000, FILES["xlsx"]),
        ("max_json_bytes", 100, FILES["json"]),
        ("max_json_depth", 100, '[{"a": ' + "[" * 200 + "]" * 200 + "}]"),
        ("max_json_depth", 100, "[" * 100_000),
    ],
    ids=range(13),
)
def test_a_limit_names_its_setting(upload, setting, limit, content):
    with pytest.raises(SlopewiseError, match=f"SLOPEWISE_{setting.upper()}") as refusal:
        upload(content, limits={setting: limit})
    assert pickle.loads(pickle.dumps(refusal.value)).detail == refusal.value.detail


def test_a_far_cell_does_not_make_a_huge_sheet(upload):
    with zipfile.ZipFile(io.BytesIO(workbook(data=[["a", "b"], [1, 2]]))) as book:
        parts = {
            name: book.read(name).replace(b'"B2"', b'"XFD1048576"') for name in book.namelist()
        }
    with pytest.raises(InvalidInputError, match="nearly empty"):
        upload(zipped(**parts))


def test_a_bug_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def broken(*arguments):
        raise ValueError("ours")

    monkeypatch.setattr("slopewise.tables.formats.delimited.find_layout", broken)
    (tmp_path / "table").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    with pytest.raises(ValueError, match="ours"):
        ingest(tmp_path / "table", tmp_path / "table.parquet")
