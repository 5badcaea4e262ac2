"""Finding the table in a text file."""

import pytest

from slopewise.errors import InvalidInputError
from slopewise.tables.formats import delimited

CLEAN = "city,area,price\nParis,90,410.5\nRome,55,230\nOslo,70,390\nRome,40,150\n"
HEADER, *LINES = CLEAN.splitlines()
BODY = "\n".join(LINES) + "\n"


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "   "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("230\n", "230\n\n  \n,,\n"),
        CLEAN.rstrip(),
        "\n\n" + CLEAN + ",,\n,,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        HEADER + ",,\n" + BODY,
        HEADER + "\n" + BODY.replace("\n", ",\n"),
        each_line(lambda line: f",{line},,"),
        each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
        each_line(lambda line: f"| {line.replace(',', ' | ')} |").replace(
            "\n", "\n|---|--:|--:|\n", 1
        ),
    ],
    ids=ascii,
)
def test_other_ways_to_save_give_the_same_table_without_findings(upload, text):
    table = upload(text)
    assert (table.rows, table.codes) == (upload(CLEAN).rows, [])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Houses\n" + CLEAN, [1]),
        ("Houses,,\n,,\n" + CLEAN, [1]),
        ("Houses sold, by city\n\n" + CLEAN, [1]),
        ("Exported,2024-01-31\nBy,Sales\n\n" + CLEAN, [1, 2]),
        ("# one, two, three, four\n" + CLEAN, [1]),
        (",Size,Money\n" + CLEAN, [1]),
        (HEADER + "\n,m2,kEUR\n" + BODY, [2]),
        (HEADER + "\n,-,$\n" + BODY, [2]),
        (CLEAN + "Total,255,1180.5\n", [6]),
        (CLEAN + ",255,1180.5\n", [6]),
        (CLEAN + "Total (4 houses),,1180.5\nAverage,63.75,295\n", [6, 7]),
        (CLEAN + "\nPrices in thousands,,\nAll rights reserved,,\n", [7, 8]),
        (CLEAN + "Source: the registry\n", [6]),
        (CLEAN.replace("Oslo", HEADER + "\nOslo"), [4]),
        ("```csv\n" + CLEAN + "```\n", [1, 7]),
    ],
    ids=ascii,
)
def test_each_row_left_out_has_a_finding(upload, text, lines):
    table = upload(text)
    assert table.rows == upload(CLEAN).rows
    assert table.codes == ["rows_left_out"] * len(lines)
    assert [int(finding.message.split()[1]) for finding in table.info.findings] == lines


@pytest.mark.parametrize("last", ["#4,1,2", "Bern,,", "Total Recall,7,8", "Average,7,8", ",3,4"])
def test_a_last_row_that_only_looks_odd_is_kept(upload, last):
    table = upload(CLEAN + last)
    assert (table.info.rows, table.codes) == (5, [])


@pytest.mark.parametrize("option", [{"skip_rows": 1}, {"skip_rows": 3}, {"skip_footer": 1}])
def test_an_option_that_drops_part_of_the_table_has_a_finding(upload, option):
    assert f"`{next(iter(option))}`" in upload(CLEAN, **option).message("rows_left_out")


def test_an_option_that_changes_nothing_has_a_finding(upload):
    table = upload(CLEAN, missing=["-999", "Oslo", "230.0"], sheet=1)
    assert table.codes == ["unused_option"] * 2
    assert "No cell holds '-999', which" in table.message("unused_option")
    assert upload(CLEAN, skip_rows=1, header=False).codes == []


def test_options_override_the_layout(upload):
    text = "junk,junk,junk\n" + CLEAN + "Total,255,1180.5\n"
    table = upload(text, skip_rows=1, skip_footer=0)
    assert table["city"] == ["Paris", "Rome", "Oslo", "Rome", "Total"]
    assert table.codes == ["possible_totals"]
    assert upload(CLEAN, skip_footer=2).info.rows == 2
    assert upload(CLEAN, header=False)["column_1"][0] == "city"
    assert list(upload("1,2\n3,4\n", header=True).types) == ["1", "2"]
    assert upload("a:b\n1:2\n", delimiter=":").rows == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BODY, None),
        ("1,2,3\n", None),
        ("1\n2\n3\n", None),
        ("1,5;2,5\n3,5;4\n", None),
        ("  1.5   2e3\n -2.5   4\n", None),
        ("?,2,3\n4,5,6\n7,8,9\n", None),
        ("<5,2,3\n4,5,6\n7,8,9\n", None),
        ("a,x\nb,y\na,y\nb,x\n", None),
        ("2024-01-01,5\n2024-01-02,6\n", None),
        ("x\n1\n2\n", ["x"]),
        ("full name\nAda King\nAlan Turing\n", ["full name"]),
        ("name,colour\nAda,red\nAlan,blue\n", ["name", "colour"]),
        ("country,2019,2020\nPeru,5,6\nChad,7,8\n", ["country", "2019", "2020"]),
        ("id,1,2,3\n1,5,6,7\n2,7,8,9\n", ["id", "1", "2", "3"]),
        ("0,1\n" + "0.5,1.5\n" * 6, ["0", "1"]),
        (",value\n0,2.5\n1,3.5\n", ["unnamed_1", "value"]),
        ("x\n1,5\n2,25\n3\n", ["x"]),
        ("Height, cm;Weight, kg\n1,5;2,5\n3,5;4,5\n", ["Height, cm", "Weight, kg"]),
        ("id,tags\n1,2;3\n2,4;5\n", ["id", "tags"]),
        ("# x y\n1.5 2\n3.5 4\n", ["x", "y"]),
        ("*,^a$,line\n1,2,3\n", ["*", "^a$", "line"]),
    ],
    ids=ascii,
)
def test_whether_there_is_a_header(upload, text, names):
    table = upload(text)
    assert table.info.read_as.header is (names is not None)
    assert list(table.types) == (names or [f"column_{n + 1}" for n in range(len(table.types))])
    assert table.info.rows == text.count("\n") - (names is not None)


@pytest.mark.parametrize("rows_before", [0, 1, 3, 70_000])
def test_a_field_too_many_is_an_error_naming_the_line(upload, rows_before):
    text = "a,b\n" + "1,2\n" * rows_before + "1,2,3\n" + "4,5\n" * 3
    with pytest.raises(InvalidInputError, match=f"Line {rows_before + 2} has 3 fields"):
        upload(text)


@pytest.mark.parametrize("chunk", [100_000, 10**7])
def test_oddities_late_in_a_long_file_of_floats(upload, monkeypatch, chunk):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", chunk)
    part = "0.1,1e-07\n" * 30_000
    table = upload(f"a,b\n{part},\n{part}0.5\n{part}a,b\n<5,0.25\nTotal,9000\n")
    assert table.table.records(90_000, 5) == [{"a": 0.1, "b": 1e-07}, {"a": None, "b": 0.25}]
    assert sorted(table.codes) == ["rows_left_out", "rows_left_out", "short_row", "stray_text"]
    assert "'<5' in row 90002 (line 90005)" in table.message("stray_text")


def test_rows_that_all_outgrow_the_header_do_not_make_it_a_title(upload):
    with pytest.raises(InvalidInputError, match="Line 2 has 4 fields"):
        upload("a,b\n1,5,2,5\n3,5,4,5\n5,5,6,5\n")


def test_rows_numbered_by_r(upload):
    table = upload('"x" "y"\n"1" 0.5 7\n"2" 1.5 8\n"3" 2.5 9\n')
    assert table.rows[0] == {"unnamed_1": 1, "x": 0.5, "y": 7}


def test_a_first_row_of_unknowns_is_data(upload):
    assert upload(f"{HEADER}\nBern,unknown,unknown\n{BODY}").info.rows == 5


def test_a_short_row_is_kept_with_a_finding(upload):
    table = upload('a,b,c\n"x,y",2,3\n4,5\n6,7,\n')
    assert table["c"] == [3, None, None]
    assert table.codes == ["short_row"]
    assert "Line 3 has only 2 of 3" in table.message("short_row")


def test_a_repeated_name_keeps_both_columns(upload):
    table = upload("a,a,a_2\n1,2,3\n")
    assert table.rows == [{"a": 1, "a_2_": 2, "a_2": 3}]
    assert table.codes == ["duplicate_column"]


def test_a_quote_inside_a_value_is_text(upload):
    assert upload('a,b\n5" pipe,1\n7" pipe,2\n')["a"] == ['5" pipe', '7" pipe']


@pytest.mark.parametrize("text", ['a,b\n1,x\n2,"y\n3,z\n', 'a,b\n1,x\n2,"y\n3,"z"\n4,w\n'])
def test_an_open_quote_swallows_no_rows(upload, text):
    with pytest.raises(InvalidInputError, match="line 3 is never closed"):
        upload(text)


@pytest.mark.parametrize("text", ["", "\n\n", ",,\n", "a,b\n", "a,b\n,\n", "[]", '{"rows": []}'])
def test_no_rows_is_refused(upload, text):
    with pytest.raises(InvalidInputError) as refusal:
        upload(text)
    assert refusal.value.code == "no_rows"
