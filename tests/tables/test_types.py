"""Which type a column gets, and what the user is told about it."""

import polars as pl
import pytest

from slopewise.errors import InvalidInputError
from tests.tables.files import column, parquet


def test_na_is_a_level_only_among_codes_of_its_shape(upload):
    table = upload("country,sex,pet\nNA,male,None\nZA,NA,cat\n,female,dog\n")
    assert table["country"] == ["NA", "ZA", None]
    assert table["sex"] == ["male", None, "female"]
    assert table["pet"] == ["None", "cat", "dog"]
    assert table.codes == []


def test_markers_among_numbers_are_missing_without_a_finding(upload):
    table = upload(column([1, "NA", "?", "null", "-", " ", "#N/A", 2.5]))
    assert table["x"] == [1, None, None, None, None, None, None, 2.5]
    assert table.codes == []


def test_leading_zeros_make_codes(upload):
    table = upload(column(["007", "07", "7"]))
    assert table["x"] == ["007", "07", "7"]
    assert table.profile("x").distinct == 3


def test_one_word_among_numbers_is_stray_text(upload):
    table = upload(column([*range(150), "<5", *range(50)]))
    assert table.types["x"] == "number"
    assert table.codes == ["stray_text"]
    assert "'<5' in row 151 (line 152)" in table.message("stray_text")
    assert table.info.findings[0].columns == ("x",)


def test_a_few_repeated_values_with_a_word_are_levels(upload):
    assert upload(column(["0", "1", "2", "0", "0", "1", "3+"] * 20)).types["x"] == "category"


def test_numbers_made_a_category_by_much_text_are_reported(upload):
    table = upload(column([*range(60), *(f"about {n}" for n in range(20))]))
    assert table.types["x"] == "category"
    assert "'about " in table.message("mixed_column")


@pytest.mark.parametrize(
    ("usual", "late", "kind", "first", "last"),
    [
        ("12", "1.5", "number", 12, 1.5),
        ("0.5", "NA", "number", 0.5, None),
        ("0.5", "$1,234", "number", 0.5, 1234),
        ("12", "007", "category", "12", "007"),
        ("", "2.5", "number", None, 2.5),
        ("NA", "2.5", "number", None, 2.5),
        ("true", "maybe", "category", "true", "maybe"),
        ("01/02/2024", "13/02/2024", "datetime", "2024-02-01T00:00:00Z", "2024-02-13T00:00:00Z"),
    ],
)
def test_the_last_of_many_rows_has_its_say(upload, usual, late, kind, first, last):
    table = upload("n,x\n" + f'1,"{usual}"\n' * 60_000 + f'2,"{late}"\n')
    assert table.types["x"] == kind
    assert [table.table.records(row, 1)[0]["x"] for row in (0, 60_000)] == [first, last]
    assert table.codes == []


def test_amounts(upload):
    table = upload('a,b,c\n"1,234.50",$12,12%\n7,-$3.50,0.5%\n')
    assert table.rows == [{"a": 1234.5, "b": 12, "c": 12}, {"a": 7, "b": -3.5, "c": 0.5}]
    assert table.codes == []


def test_one_column_settles_the_decimal_mark_for_another(upload):
    table = upload("a;b;c\n1,5;1,234;1.200\n2,25;2,500;950\n")
    assert table.rows[0] == {"a": 1.5, "b": 1.234, "c": 1200}
    assert table.info.read_as.decimal == ","
    assert table.codes == []


@pytest.mark.parametrize(
    ("text", "guess", "other_mark", "other"),
    [
        ('a,b\nx,"1,234"\ny,"2,500"\n', 1234, ",", 1.234),
        ("a;b\nx;1,234\ny;2,500\n", 1.234, ".", 1234),
        ("a;b\nx;1.234\ny;2.500\n", 1.234, ",", 1234),
    ],
)
def test_numbers_that_read_two_ways_name_the_option(upload, text, guess, other_mark, other):
    table = upload(text)
    assert table["b"][0] == guess
    assert f"`decimal` to {other_mark!r}" in table.message("ambiguous_number")
    settled = upload(text, decimal=other_mark)
    assert (settled["b"][0], settled.codes) == (other, [])


def test_three_decimals_in_a_plain_file_raise_no_doubt(upload):
    table = upload("a,b\n1.234,x\n5.678,y\n")
    assert (table["a"], table.codes) == ([1.234, 5.678], [])


def test_dates_that_read_two_ways_name_the_option(upload):
    text = column(["01/02/2024", "03/04/2024"])
    table = upload(text)
    assert table["x"][0] == "2024-01-02T00:00:00Z"
    assert "`day_first` to true" in table.message("ambiguous_date")
    settled = upload(text, day_first=True)
    assert (settled["x"][0], settled.codes) == ("2024-02-01T00:00:00Z", [])


def test_a_two_way_date_after_many_clear_ones_is_read_and_reported(upload):
    table = upload("n,x\n" + "1,2024-03-04\n" * 60_000 + "2,01/02/2024\n")
    assert (table.profile("x").missing, table.codes) == (0, ["ambiguous_date"])


def test_booleans_and_their_lookalikes(upload):
    table = upload("a,b,c\nTRUE,yes,0\nFalse,no,1\n,no,1\n")
    assert table.types == {"a": "boolean", "b": "category", "c": "number"}
    assert table["a"] == [True, False, None]


def test_a_shared_unit_is_removed_with_a_finding(upload):
    table = upload(column(f"{n}.5 kg" for n in range(30)))
    assert table["x"][:2] == [0.5, 1.5]
    assert "'kg'" in table.message("unit_removed")
    assert upload(column(["36 months", "60 months"] * 9)).types["x"] == "category"


def test_types_can_be_set(upload):
    text = "rank,day,price\n3.0,20240131,2.50\n10,20240201,3\n"
    table = upload(text, types={"rank": "category", "day": "datetime", "price": "category"})
    assert table.rows[0] == {"rank": "3", "day": "2024-01-31T00:00:00Z", "price": "2.5"}
    assert table.table.levels("rank") == ("3", "10")
    with pytest.raises(InvalidInputError, match="Did you mean 'rank'"):
        upload(text, types={"rnak": "category"})


def test_dates_saved_as_numbers(upload):
    text = column([45322, 45322.75], name="sale date")
    assert "`types`" in upload(text).message("possible_dates")
    dates = upload(text, types={"sale date": "datetime"})["sale date"]
    assert dates == ["2024-01-31T00:00:00Z", "2024-01-31T18:00:00Z"]
    unix = upload(column([2024, 1704067200, 1704067200000]), types={"x": "datetime"})
    assert set(unix["x"]) == {"2024-01-01T00:00:00Z"}


@pytest.mark.parametrize("cells", [["$12", "€13"], ["12%", "0.13"]])
def test_mixed_symbols_are_reported(upload, cells):
    assert f"{cells[0]!r} and {cells[1]!r}" in upload(column(cells)).message("mixed_units")


def test_a_missing_value_code_is_reported_and_can_be_declared(upload):
    text = column([3.5, -999, 4, "-999.0", 5, 6])
    assert "-999 in 2 rows" in upload(text).message("missing_code")
    declared = upload(text, missing=[-999])
    assert (declared["x"], declared.codes) == ([3.5, None, 4, None, 5, 6], [])


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([*range(100), -9999, -9999, -8888], (-9999, -8888)),
        ([*range(100), 9998, 9999], (9998, 9999)),
        ([*range(0, 5000, 50), *[9998, 9999] * 4], (9998, 9999)),
        ([*range(-17_000, 0, 200), *[365_243] * 15], (365_243,)),
        ([1, 2, 3, 4, 5] * 20 + [-9, -9, 98, 99, 99], (-9, 98, 99)),
    ],
)
def test_codes_are_found_together_and_at_either_end(upload, cells, codes):
    table = upload(column(cells))
    assert (table.profile("x").codes, table.codes) == (codes, ["missing_code"])
    assert upload(column(cells), **table.info.findings[0].remedies[0]).codes == []
    assert upload(column(cells), types={"x": "number"}).profile("x").codes == ()


@pytest.mark.parametrize(
    "cells",
    [
        range(100),
        range(-200, 200),
        [199, 499, 999, 999, 299],
        [0] * 50 + [*range(1990, 2020)],
        [*range(100), 5_000_000],
        [1, 2, 5, 1000] * 10,
    ],
)
def test_an_ordinary_extreme_is_no_code(upload, cells):
    assert upload(column(cells)).codes == []


@pytest.mark.parametrize("unit", ["㎡", "℃", "㎏", " руб.", " किलो", " sq. ft.", "\u00a0km/h"])  # noqa: RUF001
def test_a_unit_in_any_script(upload, unit):
    table = upload(column(f"{n}{unit}" for n in range(90, 110)))
    assert (table["x"], table.codes) == ([*range(90, 110)], ["unit_removed"])


@pytest.mark.parametrize(
    ("cells", "seconds", "is_time"),
    [
        (["00:48:46", "01:02:03", "2:00:00"], [2926, 3723, 7200], False),
        (["58:10", "1:02:03", "9:05"], [3490, 3723, 545], False),
        (["1:02.5", "59.3", "1:10.25"], [62.5, 59.3, 70.25], False),
        (["1 day, 2:00:00", "0 days 00:00:01", "-0:00:30"], [93_600, 1, -30], False),
        (["08:31", "23:59", "0:00"], [30_660, 86_340, 0], True),
        (["8:31 AM", "12:05 am", "1:00:30 PM"], [30_660, 300, 46_830], True),
    ],
)
def test_durations_and_times_of_day_are_seconds(upload, cells, seconds, is_time):
    table = upload(column(cells))
    assert (table["x"], table.profile("x").time_of_day, table.codes) == (seconds, is_time, [])


def test_clocks_that_read_two_ways_or_are_levels(upload):
    table = upload(column(["48:46", "03:10"]))
    assert (table["x"], table.codes) == ([2926, 190], ["ambiguous_duration"])
    assert upload(column(["1:10", "1:20"] * 5)).types["x"] == "category"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((name, "category") for name in ("zip_code", "store_id", "StoreID", "Store No.", "zip")),
        *((name, "number") for name in ("paid", "lines of code", "week_number", "grid")),
    ],
)
def test_repeating_numbers_that_name_things_are_levels(upload, name, kind):
    table = upload(column([101, 205, 330] * 4, name))
    assert (table.types[name], table.codes) == (kind, ["numbers_as_levels"] * (kind != "number"))
    assert upload(column(range(12), name)).types[name] == "number"


def test_day_numbers_under_the_name_of_an_event(upload):
    assert upload(column([36_000, 45_300], "sold")).codes == ["possible_dates"]
    assert upload(column([36_000, 45_300], "salary")).codes == []


def test_levels_spelled_two_ways_are_reported_not_merged(upload):
    table = upload(column(["Paris", "Paris", "paris", "Rome"]))
    assert table.profile("x").distinct == 3
    assert "'Paris' and 'paris'" in table.message("similar_levels")


def test_infinity_is_stray_text(upload):
    table = upload(column([*range(20), "inf"]))
    assert (table["x"][-1], table.profile("x").max, table.codes) == (None, 19, ["stray_text"])


@pytest.mark.parametrize("plain", [2, 20, 27, 30, 33, 57])
def test_magnitudes_are_multiplied_out_whatever_their_share(upload, plain):
    thousands = range(10, 70 - plain)
    table = upload(column([*range(900, 900 + plain), *(f"{n}.5k" for n in thousands), "1.25M"]))
    assert table["x"] == [*range(900, 900 + plain), *(n * 1000 + 500 for n in thousands), 1_250_000]
    assert table.codes == ["abbreviated_numbers"]


def test_money_in_thousands_is_scored_as_it_was_trained(upload, score):
    table = upload(column(f"${n}K" for n in range(100, 130)))
    assert table["x"][0] == 100_000
    [batch] = score(table, column(["$95K", "$1.5M", "950"]))
    assert batch.frame.values["x"].tolist() == [95_000, 1_500_000, 950]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ([f"{n} K" for n in range(280, 310)], 280),
        (["4K", "8K", "720", "1080"] * 10, "4K"),
        ([f"{n}{letter}" for n in range(1, 20) for letter in "ABK"], "1A"),
        ([f"{n}{letter}" for n in range(1, 20) for letter in ("B", "B", "")], "1B"),
    ],
)
def test_other_letters_after_numbers_are_no_magnitudes(upload, cells, first):
    assert upload(column(cells))["x"][0] == first


def test_two_digit_years_that_could_be_either_century(upload, score):
    birthdays = column(f"15/05/{year}" for year in range(45, 100))
    table = upload(birthdays)
    assert [day[:4] for day in table["x"]] == [str(year) for year in range(1945, 2000)]
    assert "`latest_year`" in table.message("ambiguous_year")
    assert table.info.schema.read_as.latest_year == 2039

    due = upload(birthdays, latest_year=2120)
    assert (due["x"][0][:4], due["x"][-1][:4], due.codes) == ("2045", "2099", [])
    [batch] = score(due, column(["15/05/45"]))
    assert batch.frame.values["x"][0] == due.profile("x").min


def test_recent_two_digit_years_need_no_finding(upload):
    table = upload(column(["15/05/98", "15/05/24"]))
    assert ([day[:4] for day in table["x"]], table.codes) == (["1998", "2024"], [])


@pytest.mark.parametrize("never", ["9999-12-31", "0001-01-01"])
def test_a_date_that_stands_for_never_is_reported(upload, never):
    days = column([*(f"2024-01-{day}" for day in range(10, 30)), never])
    assert upload(days).codes == ["missing_code"]
    settled = upload(days, missing=[never])
    assert (settled["x"][-1], settled.codes) == (None, [])


def test_versions_made_a_category_stay_apart(upload):
    versions = ["3.1", "3.10", "3.9"]
    assert upload(column(versions), types={"x": "category"})["x"] == versions


def test_codes_too_long_for_a_float_keep_every_digit(upload):
    codes = [1234567890123456780 + n for n in range(30)]
    for content in (column(codes), parquet(pl.DataFrame({"x": codes}))):
        assert upload(content)["x"] == [str(code) for code in codes]
    nanoseconds = [(1_700_000_000 + n) * 10**9 for n in range(30)]
    assert upload(column(nanoseconds)).types["x"] == "number"
