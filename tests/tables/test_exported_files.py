"""Files as spreadsheets, R, pandas and databases write them."""

import pytest

from slopewise.errors import InvalidInputError
from tests.tables.files import column, values, workbook

CLEAN = "x,g\n1.5,a b\n,c\n3,d\n"


@pytest.mark.parametrize(
    ("saved_as", "clean"),
    [
        ('zip,y\n="007",1\n="012",="2.5"\n="",3\n', "zip,y\n007,1\n012,2.5\n,3\n"),
        ('zip,y\n"=""007""",1\n"=""012""",2\n', "zip,y\n007,1\n012,2\n"),
        (
            't,y\n"say \\"hi\\", then",1\n"5\\"",2\n"6\\"",3\n',
            't,y\n"say ""hi"", then",1\n5",2\n6",3\n',
        ),
        ('t,y\n"C:\\",1\n"a\\""b\nc",2\n', 't,y\nC:\\,1\n"a\\""b\nc",2\n'),
        ('"x" "g"\n1.5 "a b"\nNA "c"\n3 "d"\n', CLEAN),
        ('"x" "g"\n"1" 1.5 "a b"\n"2" NA "c"\n"3" 3 "d"\n', ",x,g\n1,1.5,a b\n2,,c\n3,3,d\n"),
        ('"x"\t"y"\n"Fiat 128"\t1\t2\n"Volvo"\t3\t4\n', ",x,y\nFiat 128,1,2\nVolvo,3,4\n"),
        ('"";"x"\n"1";1,5e-05\n"2";NA\n', ",x\n1,0.000015\n2,\n"),
        ("x,g\r\n1.5,a b\n,c\r3,d\r\r\n", CLEAN),
        ("x,g\n1.5,a b,\n,c,\n3,d,\n", CLEAN),
        ("x\tg\n1.5\ta b\n\\N\tc\n3\td\n", CLEAN),
    ],
)
def test_a_file_reads_like_its_clean_twin(upload, saved_as, clean):
    stored = upload(saved_as)
    assert (stored.rows, stored.codes) == (upload(clean).rows, [])


@pytest.mark.parametrize(
    ("printed", "clean"),
    [
        ("  x  |  g\n-----+-----\n 1.5 | a b\n     | c\n   3 | d\n(3 rows)\n", CLEAN),
        ("  x\n-----\n 1.5\n   3\n(2 rows)\n", "x\n1.5\n3\n"),
        ("+--+--+---+\n| x | g |\n+---+\n| 1.5 | a b |\n| NULL | c |\n| 3 | d |\n+---+\n", CLEAN),
    ],
)
def test_a_database_shells_table_loses_only_its_frame(upload, printed, clean):
    stored = upload(printed)
    assert (stored.rows, stored.codes) == (upload(clean).rows, ["rows_left_out"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("-- MySQL dump 10.13\nINSERT INTO t VALUES (1,2);\n", "database dump"),
        ("--\n-- PostgreSQL database dump\n--\nCOPY t FROM stdin;\n1\t2\n", "database dump"),
        ('t,y\n"two\nlines \\"quoted\\"",1\n"b",2\n', r'not as \\"'),
    ],
)
def test_a_refusal_names_the_cause(upload, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        upload(content)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12.-", "CHF 1'200.\N{EN DASH}", "Fr. 3.50", "-4.--", "5.00-"], [12, 1200, 3.5, -4, -5]),
        (["12,-", "1.200,- €", "13,50", "- €"], [12, 1200, 13.5, 0]),
        ([" $1,234.00 ", " $-   ", " $   (5.00)", "-"], [1234, 0, -5, None]),
    ],
)
def test_a_dash_in_a_price_is_not_always_a_minus(upload, cells, numbers):
    assert upload(column(cells))["x"] == numbers


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",0\n0,1.5\n1,2.5\n", ["unnamed_1", "0"]),
        (",0,1\n0,5,7\n1,2,9\n", ["unnamed_1", "0", "1"]),
        ("0,1,2\n.5,.2,.1\n.3,.4,.9\n.1,.1,.2\n", ["0", "1", "2"]),
        ("2021,2020\n1.5,2\n3,4\n", ["2021", "2020"]),
        ("400,410,420,g\n" + "0.1,0.2,0.3,a\n" * 3, ["400", "410", "420", "g"]),
        ("1,2,3\n" + "0.1,4,0.3\n" * 3, ["column_1", "column_2", "column_3"]),
    ],
)
def test_numbers_that_name_columns(upload, content, names):
    assert list(upload(content).types) == names


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('x\n""\n1\n""\n2\n""\n', [None, 1, None, 2, None]),
        ('x\r""\r1\r""\r2\r', [None, 1, None, 2]),
        ("x,g\n,\n1,a\n,\n2,b\n,\n", [None, 1, None, 2]),
        ("x;g\n1;a\n\n;\n2;b\n;\nSource: a survey;\n", [1, None, 2]),
        (workbook(rows=[["x", "g"], [1, "a"], [], [2, "b"]]), [1, None, 2]),
    ],
    ids=["one column", "old line ends", "commas", "a note below", "workbook"],
)
def test_a_scored_row_of_gaps_keeps_its_place(upload, score, content, expected):
    batches = score(upload(CLEAN), content)
    assert [x for batch in batches for x in values(batch.frame, "x")] == expected


def test_a_trained_level_is_a_total_only_if_it_adds_up(upload, score):
    trained = upload("g,x\nTotal,1\nShell,2\nTotal,4\nBP,9\n")
    for last, rows in (("Total,5", 4), ("Total,15", 3)):
        (batch,) = score(trained, f"g,x\nShell,2\nBP,4\nEsso,9\n{last}\n")
        assert batch.frame.rows == rows


def test_north_america_is_a_region(upload):
    assert upload(column(["NA", "EU", "APAC"]))["x"] == ["NA", "EU", "APAC"]
    assert upload(column(["NA", "NO", "YES"]))["x"] == [None, "NO", "YES"]


def test_a_comma_in_dollars_is_no_cause_for_doubt(upload):
    stored = upload(column(["$1,300", "$12", "-$5"]))
    assert (stored["x"], stored.codes) == ([1300, 12, -5], [])


def test_one_column_is_scored_with_its_decimal_commas_and_empty_lines_named(upload, score):
    (batch,) = score(upload("x,y\n1.5,2\n2.5,3\n"), "x\n1,5\n\n2,5\n\n", target="y")
    assert values(batch.frame, "x") == [1.5, 2.5]
    assert [finding.message[:15] for finding in batch.findings] == ["Line 3 is empty"]


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        ('"a,b,c"\n"1,2,3"\n"4,5,6"\n', ["unsplit_rows"]),
        ("'a','b'\n'x',1\n'y',2\n", ["single_quotes"]),
        ('"Name, first"\n"Ames, B"\nCole\n', []),
    ],
)
def test_quotes_that_csv_does_not_mean_are_reported(upload, content, codes):
    assert upload(content).codes == codes
