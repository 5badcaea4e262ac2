"""Readings that only a whole column can settle, each beside the case that must not set it off."""

import io
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from odf import opendocument, table, text

from slopewise.errors import InvalidInputError
from slopewise.tables.formats import delimited
from slopewise.tables.rows import RowReader
from tests.tables.files import parquet, values, workbook

RNG = np.random.default_rng(0)
MONTHS = [date(year, month, 1) for year in range(2018, 2023) for month in range(1, 13)]
DAYS = [date(2019, 1, 1) + timedelta(days) for days in range(0, 900, 3)]
THOUSANDS = [1000 * n for n in range(100, 400)]


def csv(delimiter=",", **columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(delimiter.join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def grouped(numbers):
    return [f"{number:,}" for number in numbers]


def days_of(stored):
    return [date.fromisoformat(cell[:10]) for cell in stored["x"]]


@pytest.mark.parametrize("slip", ["0,000", "12,5", "0,500"])
@pytest.mark.parametrize("others", [grouped(THOUSANDS[1:]), range(299)], ids=["same", "another"])
def test_one_cell_does_not_turn_thousands_into_decimals(upload, score, slip, others):
    content = csv(price=grouped(THOUSANDS), km=[slip, *others])
    stored = upload(content)
    assert stored["price"] == THOUSANDS
    assert stored["km"][1:] == [int(str(cell).replace(",", "")) for cell in others]
    assert "ambiguous_number" in stored.codes
    [batch] = score(upload(csv(price=[1.5], km=[2.5])), content)
    assert values(batch.frame, "price") == THOUSANDS


def test_lakhs_prove_thousands(upload):
    stored = upload(csv(";", price=["4,25,000", "45,000", "0,000"], km=["5,000"] * 3))
    assert (stored["price"], stored["km"], stored.codes) == ([425_000, 45_000, 0], [5000] * 3, [])


def test_one_padded_zero_does_not_make_decimals_of_german_thousands(upload):
    km = ["0.000", "950", *(cell.replace(",", ".") for cell in grouped(THOUSANDS))]
    stored = upload(csv(";", km=km, n=range(len(km))))
    assert (stored["km"], stored.codes) == ([0, 950, *THOUSANDS], ["ambiguous_number"])


@pytest.mark.parametrize("form", ["{:.3f}", "{}"], ids=["padded", "trimmed"])
def test_real_decimal_commas_still_prove_themselves(upload, form):
    numbers = [0.125, 0.375, *(np.random.default_rng(1).integers(1000, 99_000, 300) / 1000)]
    stored = upload(csv(x=[form.format(number).replace(".", ",") for number in numbers]))
    assert (stored["x"], stored.codes) == (numbers, [])


@pytest.mark.parametrize(
    ("form", "dates"),
    [
        *((form, MONTHS) for form in ("%m/%Y", "%b-%y", "%Y%m", "%YM%m", "%Y %b")),
        *((form, MONTHS) for form in ("%d/%m/%Y", "%m/%d/%Y")),
        ("%d/%m/%Y", MONTHS[::3]),
        ("%d/%m/%Y", MONTHS[9:15]),
        ("%Y%m%d", DAYS),
        ("%Y%m%d.0", DAYS),
        ("%YQ{}", MONTHS[::3]),
        ("Q{} %Y", MONTHS[::3]),
    ],
)
def test_months_quarters_and_days_in_digits_are_dates(upload, form, dates):
    cells = [day.strftime(form).format((day.month + 2) // 3) for day in dates]
    stored = upload(csv(x=cells))
    assert (days_of(stored), stored.codes) == (dates, [])
    row, _ = RowReader(stored.info.schema, ["x"]).read_one({"x": cells[1]})
    assert row["x"] == (dates[1] - date(1970, 1, 1)).total_seconds()


def test_days_stored_as_whole_numbers_are_dates(upload):
    stored = upload(parquet(pl.DataFrame({"x": [int(f"{day:%Y%m%d}") for day in DAYS]})))
    assert days_of(stored) == DAYS


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("number", RNG.integers(10**7, 10**8, 200)),
        ("number", RNG.integers(20190000, 20200000, 200)),
        ("number", range(20190101, 20190230)),
        ("number", range(20190101, 20190120)),
        ("number", [f"{year}{week:02}" for year in (2019, 2020) for week in range(1, 53)]),
        ("category", [f"{n}/2020" for n in range(1, 60)]),
        ("category", [f"{day:%b-%d}" for day in DAYS]),
        ("category", [f"{1000 + 41 * n}-{n % 12 + 1:02}-{n % 28 + 1:02}" for n in range(200)]),
        (
            "category",
            [f"{kind}-{n}" for kind in ("MAR", "DEC", "BOLT", "NUT") for n in range(10, 20)],
        ),
    ],
    ids=[
        *("codes", "codes of a year", "orders", "a few orders", "weeks", "invoices", "birthdays"),
        *("part numbers", "part names"),
    ],
)
def test_codes_and_part_numbers_are_not_dates(upload, kind, cells):
    assert upload(csv(x=cells)).types == {"x": kind}


@pytest.mark.parametrize(
    "dates",
    [
        [date(2020, 1, day) for day in range(1, 13)],
        [date(year, 1, day) for year in range(2018, 2023) for day in range(2, 6)],
    ],
    ids=["one year", "each new year"],
)
def test_days_of_january_that_are_no_more_regular_as_months_get_a_finding(upload, dates):
    stored = upload(csv(x=[f"{day:%m/%d/%Y}" for day in dates]))
    assert (days_of(stored), stored.codes) == (dates, ["ambiguous_date"])


def test_one_date_does_not_turn_a_scored_file_around(upload, score):
    trained = upload(csv(x=[f"{day:%d/%m/%Y}" for day in DAYS]))
    with pytest.raises(InvalidInputError, match="01/13/2020"):
        score(trained, csv(x=[*(f"0{day}/02/2020" for day in range(3, 10)), "01/13/2020"]))


def test_a_stored_rule_reads_months_and_durations_as_it_did(upload, score):
    trained = upload(csv(x=[f"{day:%m/%d/%Y}" for day in MONTHS], t=["30:00:00"] * 30 * 2))
    rules = [
        trained.info.schema.columns[0].model_copy(update={"stray": True, "day_first": True}),
        trained.info.schema.columns[1].model_copy(
            update={"type": "number", "clock": "hours", "stray": True}
        ),
    ]
    like = trained.info.schema.model_copy(update={"columns": rules})
    row, _ = RowReader(like, ["x", "t"]).read_one({"x": "Jan-20", "t": "2h 50m"})
    assert row == {"x": None, "t": None}
    again = upload(csv(x=[f"{day:%m/%d/%Y}" for day in MONTHS], t=range(60)), like=like)
    assert days_of(again)[:3] == [date(2018, 1, day) for day in (1, 2, 3)]


def pivot(label="{} Total", groups=6):
    rows, rng = [], np.random.default_rng(0)
    for group in range(groups):
        sales = rng.uniform(500, 2000, 1 + (group + 3) % 5)
        rows += [(f"area {group}", f"shop {n}", 2024, f"{x:,.0f}") for n, x in enumerate(sales)]
        rows.append((label.format(f"area {group}"), "", "", f"{sales.sum():,.0f}"))
    total = sum(int(row[3].replace(",", "")) for row in rows if row[1])
    rows.append(("Grand Total", "", "", f"{total:,}"))
    names = ("area", "shop", "year", "sales")
    return csv(**dict(zip(names, zip(*rows, strict=True), strict=True))), len(rows) - groups - 1


@pytest.mark.parametrize("label", ["{} Total", "Subtotal", "Total {}", "{} Ergebnis"])
def test_subtotals_are_left_out_with_a_finding(upload, label):
    content, shops = pivot(label)
    stored = upload(content)
    assert (len(stored.rows), stored.codes) == (shops, ["rows_left_out", "ambiguous_number"])
    assert all(stored["shop"])
    assert "7 subtotals, such as line 6" in stored.message("rows_left_out")
    assert len(upload(content, skip_footer=1).rows) == shops
    assert len(upload(content, skip_footer=0).rows) == shops + 7


def test_subtotals_are_followed_through_a_long_file(upload, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1000)
    content, shops = pivot(groups=60)
    assert len(upload(content).rows) == shops


@pytest.mark.parametrize("most", [2, 4, 1000])
def test_a_shop_called_total_is_no_subtotal(upload, most):
    rng = np.random.default_rng(most)
    shops = [*rng.choice(["Total", "Shell", "Esso"], 199), "Esso"]
    content = csv(shop=shops, year=[2024] * 200, sales=rng.integers(0, most, 200))
    assert upload(content)["shop"] == shops


def test_cells_merged_in_ods_are_read_as_in_xlsx(upload):
    rows = [["area", "note", "n"], ["North", "a", "1"], [None, None, "2"], ["South", "b", "3"]]
    sheet = table.Table(name="Sheet")
    for row in rows:
        sheet.addElement(line := table.TableRow())
        for cell in row:
            spans = {"numberrowsspanned": 2} if cell == "North" else {}
            line.addElement(own := table.TableCell(valuetype="string" if cell else None, **spans))
            if cell:
                own.addElement(text.P(text=cell))
    book, content = opendocument.OpenDocumentSpreadsheet(), io.BytesIO()
    book.spreadsheet.addElement(sheet)
    book.save(content)
    stored = upload(content.getvalue())
    assert (stored["area"], stored["note"]) == (["North", "North", "South"], ["a", None, "b"])
    assert stored.rows == upload(workbook(merged=["A2:A3"], sheet=rows)).rows


def test_hours_and_minutes_with_units_are_durations(upload):
    cells = ["2h 50m", "45m", "19h", "1 day, 2 hours", "1.5 hrs", "3m 20s"]
    stored = upload(csv(x=cells))
    assert (stored["x"], stored.codes) == ([10_200, 2700, 68_400, 93_600, 5400, 200], [])


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ([f"{n}m" for n in range(5, 40)], 5),
        ([f"{n}{unit}" for n in range(1, 12) for unit in "dm"], "1d"),
        ([f"{n}{seat}" for n in range(1, 30) for seat in "DH"], "1D"),
        (["1h", "4h", "30m"] * 20, "1h"),
    ],
    ids=["metres", "days and months", "seats", "a few levels"],
)
def test_other_letters_after_numbers_are_not_durations(upload, cells, first):
    assert upload(csv(x=cells))["x"][0] == first


@pytest.mark.parametrize(("rare", "kind"), [(80, "number"), (3000, "category")])
def test_a_rare_second_unit_is_stray_text(upload, rare, kind):
    rng = np.random.default_rng(0)
    units = rng.permutation(["km/kg"] * rare + ["kmpl"] * (8000 - rare))
    sizes = np.where(units == "kmpl", rng.normal(19, 1, 8000), rng.uniform(10, 35, 8000)).round(1)
    stored = upload(csv(x=[f"{size} {unit}" for size, unit in zip(sizes, units, strict=True)]))
    assert stored.types == {"x": kind}
    if kind == "number":
        assert stored["x"] == np.where(units == "kmpl", sizes, None).tolist()
        assert stored.codes == ["unit_removed", "stray_text"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["t", "f", "", "t"], [True, False, None, True]),
        (["yes", "no", "1", "0"], [True, False, True, False]),
        (["F", "M"], None),
        (["f", "f"], None),
        (["t", "f"] * 2000 + ["n"], None),
        (["no", "0", "1"], None),
        (["yes", "no"], None),
    ],
)
def test_t_and_f_are_booleans_and_other_letters_are_levels(upload, cells, expected):
    assert upload(csv(x=cells, n=range(len(cells))))["x"] == (expected or cells)


@pytest.mark.parametrize(
    ("numbers", "codes"),
    [
        ([-1] * 400 + [*RNG.integers(0, 84, 600)], (-1,)),
        ([-1] * 400 + [0] * 300 + [*RNG.integers(1, 84, 300)], (-1,)),
        ([-9] * 50 + [-1] * 400 + [*RNG.integers(0, 84, 600)], (-9, -1)),
        (RNG.integers(-1, 30, 1000), ()),
        (RNG.geometric(0.3, 1000) - 2, ()),
        ([-1] * 400 + [0] * 50 + [1] * 50, ()),
        ([-1] * 400 + [*RNG.integers(-20, 84, 600)], ()),
        ([-1] * 400 + [*RNG.uniform(-1, 3, 600)], ()),
    ],
    ids=["never", "zeros too", "two", "floors", "a tail", "a scale", "degrees", "total losses"],
)
def test_a_spike_of_minus_one_below_counts_is_a_code(upload, numbers, codes):
    assert upload(csv(x=numbers)).profile("x").codes == codes
