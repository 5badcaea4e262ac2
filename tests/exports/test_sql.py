import unicodedata

import pytest

from slopewise.engine.data.target import label_text
from slopewise.errors import InvalidInputError
from slopewise.exports.sql import to_sql
from tests.engine.prediction.built import model_of
from tests.exports import cases
from tests.exports.running import assert_same_rows, close, schema_of, served

TRUTHS = ("false", "true")
BLANKS = [None, "", "  ", "NA", "?"]
DATES = [
    "2024-02-03",
    "2024-02-03 04:05",
    " 2024-02-03T23:59:59.999999Z ",
    "2024-02-03T04:05:06+05:30",
    "2024-02-03 04:05:06.5-03:00",
    "2024-02-03 04:05:06 UTC",
    "1969-12-31 23:59:59.25",
    "2024/2/3",
    "2024-02",
    "03/02/2024",
    "3.2.2024 9:30",
    "3/2/69",
    "3/2/24 12:30 AM",
    "3/2/24 1:30:15 pm",
]
PARIS = {"local": True, "time_zone": "Europe/Paris"}
CLOCK_CHANGES = ["2024-03-31T00:59:59Z", "2024-03-31T01:00:00Z", "2031-10-26 01:00:00+00"]
CLOCK_CHANGES += ["2024-03-30 20:00-0500"]
PERIODS = ["01/2020", "7-2020", "Jan-20", "DEC 99", "2019Q2", "Q4 2019", "2019M03", "2019 Feb"]
PERIODS += ["20190131", "201911"]
DURATIONS = ["2h 50m", "45m", "1.5 Hours", "1d2h3m4s", "1 hour, 5 mins"]
NUMBERS = ["7", " 1.5\t", "-.5", "+2e3", "1,234.50", "1,234", "1.234", "0,125", "1,5", "1 200"]
CLOCKS = ["00:48:46", "8:31", "123:05:06.25", "1:02.5", "12:05 AM", "1:30:15 pm", "90", None]
RESPELT = [
    "KÖLN",
    "köln",
    "NEW\u00a0YORK",
    "newyork",
    "\uff2eew York",
    "STRASSE",
    "a",
    "\uff21",
    "?",
]
AMOUNTS = ["$12", "-$12", "(12)", "12%", "12 €", "n/a", "None"]


def assert_agrees(database, model, schema, rows, types=None):
    positive = None if model.positive_class is None else label_text(model.positive_class)
    assert_same_rows(
        database.score(model, schema, rows, types), served(model, schema, rows), positive
    )


def rows_of(cells):
    return [{"x": cell} for cell in cells]


@pytest.mark.parametrize("task", cases.TASKS)
def test_every_kind_of_term_agrees_with_the_service(database, task):
    assert_agrees(database, *cases.every_term(task))


@pytest.mark.parametrize(
    "case",
    [
        cases.awkward_text,
        cases.edges_everywhere,
        pytest.param(cases.very_wide, marks=pytest.mark.extended),
    ],
)
def test_hard_models_agree_with_the_service(database, case):
    assert_agrees(database, *case())


def test_scores_far_out_of_range_give_probabilities(database):
    model, schema, rows = cases.every_term("two classes")
    far = [row | {"area": 1e9, "age": age} for row in rows[:10] for age in (-5.0, 5.0)]
    assert_agrees(database, model, schema, far)


def test_a_model_with_no_terms(database):
    model = model_of(base=(4.5,))
    assert database.score(model, schema_of(model), rows_of([1, 2])) == [(4.5,), (4.5,)]


@pytest.mark.parametrize(
    ("kind", "levels", "rule", "cells"),
    [
        ("number", (), {}, [3, -4, None, 2**53]),
        ("number", (), {}, NUMBERS + AMOUNTS + BLANKS),
        ("number", (), {"decimal": ","}, [1.234, 0.1 + 0.2]),
        (
            "number",
            (),
            {"decimal": ","},
            ["1.234,5", "1.234", "1,234", "1.5", "1234.567", "1\u00a0234,5"],
        ),
        (
            "number",
            (),
            {"abbreviated": True, "stray": True},
            ["900", "9.5k", "$120K", "-1.2 M", "3B", "k", "2m"],
        ),
        ("datetime", (), {"day_first": True, "latest_year": 2055}, ["1/2/55", "1/2/56", "1/2/00"]),
        ("number", (), {"unit": "kg", "stray": True}, ["12 kg", "<5", "abc", "1-2"]),
        (
            "number",
            (),
            {"unit": "m", "stray": True, "decimal": ",", "missing": ("9",)},
            ["1,5 m", "9,0"],
        ),
        ("number", (), {"missing": ("-200", "gone")}, ["-200", "-200.0", "gone", "200"]),
        ("number", (), {"missing": ("-200",)}, [-200, 5]),
        ("number", (), {"percent": "stored"}, ["12%", "(7.5%)", "0.12"]),
        ("number", (), {"stray": True}, ["$ -", "- €", "-", "$   5.00", "("]),
        ("boolean", TRUTHS, {}, [True, False, None]),
        ("boolean", TRUTHS, {}, [1, 0, None]),
        ("boolean", TRUTHS, {}, [1.0, 0.0]),
        ("boolean", TRUTHS, {"stray": True}, ["TRUE", " false ", "t", "0", "maybe", *BLANKS]),
        ("category", ("1", "2", "10"), {"decimal": "."}, [1, 10, 3, None]),
        ("category", ("0.1", "2", "2.5"), {"decimal": "."}, [0.1, 2.0, 2.5, 0.1 + 1e-17 * 2]),
        ("category", ("2", "2.5"), {"decimal": ","}, ["2,0", "2,50", "02", "none", *BLANKS]),
        ("category", ("007", "10", "7", "x"), {}, ["007", "07", "7.0", "10.00", "10", "7.", "x.0"]),
        ("category", ("10", "7", "x"), {}, [7.0, 10.0, 7.5]),
        ("category", ("NA", "ZA"), {"not_missing": ("NA",)}, ["ZA\u00a0", "za", "None", *BLANKS]),
        ("category", ("Zürich",), {}, ["Zürich", unicodedata.normalize("NFD", "Zürich")]),
        ("category", ("Köln", "New York", "Straße", "a", "A"), {}, RESPELT),
        ("category", ("No", "No phone", "Yes"), {}, ["true", "Y", "NO", "0", "no_phone", "maybe"]),
        ("category", ("no", "yes"), {}, [True, False]),
        ("category", ("F", "M"), {}, ["f", "false", "0"]),
        ("category", ("0", "1"), {"decimal": "."}, ["Yes", "false", "1", "2"]),
        ("number", (), {"unit": "㎡"}, ["132㎡", "7.5\u00a0㎡", "12 m2", "₴5"]),
        ("number", (), {"clock": "hours"}, CLOCKS),
        ("number", (), {"clock": "minutes", "stray": True}, [*CLOCKS, "DNF"]),
        ("datetime", (), {"day_first": False, "local": True}, [*DATES, "2024-02-03 23:30-0800"]),
        ("datetime", (), {"local": True, "utc_offset": 3600}, [1706933106250, -86_400_000]),
        ("datetime", (), {"day_first": False}, DATES + BLANKS),
        ("datetime", (), {"periods": True}, [*PERIODS, "2024-02-03 04:05", *BLANKS]),
        ("datetime", (), {"periods": True}, [20190131.0, 201902.0]),
        ("number", (), {"clock": "units"}, [*DURATIONS, *CLOCKS]),
        ("number", (), {"clock": "units", "stray": True}, ["5 months", "2h 5", "1.2.3h"]),
        ("datetime", (), {"day_first": False} | PARIS, [*DATES, *CLOCK_CHANGES, *BLANKS]),
        ("datetime", (), PARIS, [1706933106250, 1719813600000, -86_400_000]),
        ("datetime", (), PARIS | {"decimal": "."}, [1706933106, 1719813600000]),
        ("datetime", (), PARIS | {"time_zone": "-03:30"}, CLOCK_CHANGES),
        ("datetime", (), {}, ["2024-02-01", "13/02/2024", "02/13/2024", "03/03/2024"]),
        ("datetime", (), {"day_first": True, "stray": True}, [*DATES, "13/02/2024", "soon"]),
    ],
)
def test_cells_are_typed_as_the_service_types_them(database, kind, levels, rule, cells):
    assert_agrees(database, *cases.one_column(kind, levels, **rule), rows_of(cells))


@pytest.mark.parametrize(
    ("kind", "column_type", "cells"),
    [
        ("number", "NUMERIC(8, 2)", [1.25, 3]),
        ("number", "REAL", [0.1, 3]),
        ("number", "CHAR(8)", ["1.5", ""]),
        ("datetime", "DATE", ["2024-02-03", None]),
        ("datetime", "TIMESTAMP", ["2024-02-03 04:05:06.25"]),
        ("datetime", "TIMESTAMPTZ", ["2024-02-03 04:05:06+02:00"]),
    ],
)
def test_columns_of_the_databases_own_types(database, kind, column_type, cells):
    assert_agrees(database, *cases.one_column(kind), rows_of(cells), {"x": column_type})


def test_a_timestamptz_is_its_moment_whatever_the_sessions_zone(database):
    rows = rows_of(["2024-02-03 08:00:00+01:00", "2024-07-03 06:00:00+00:00"])
    assert_agrees(database, *cases.one_column("datetime", **PARIS), rows, {"x": "TIMESTAMPTZ"})


@pytest.mark.parametrize(
    ("kind", "levels", "cells"),
    [
        ("number", (), ["abc", "12abc", "1.2.3", "1,23,4"]),
        ("boolean", TRUTHS, ["maybe", "2"]),
        ("datetime", (), ["soon", "12/05", "13/13/2024", "3 Feb 2024", "2024-02-03 25:00", "17"]),
        ("datetime", (), ["01/02/2024"]),
    ],
)
def test_an_unreadable_cell_gives_no_prediction(database, kind, levels, cells):
    results = database.score(*cases.one_column(kind, levels), rows_of(cells))
    assert results == [(None,)] * len(cells)


def test_a_value_that_only_the_service_can_read_is_not_taken_for_stray_text(database):
    for kind, cells in (("number", ["USD 12", "1'234", "12-"]), ("datetime", ["3 Feb 2024"])):
        results = database.score(*cases.one_column(kind, stray=True), rows_of(cells))
        assert results == [(None,)] * len(cells)


def test_an_unreadable_cell_gives_no_class(database):
    for task, width in (("two classes", 2), ("softmax", 1)):
        model, schema, rows = cases.every_term(task)
        assert database.score(model, schema, [rows[0] | {"area": "abc"}]) == [(None,) * width]


def test_an_absent_column_is_an_error(database):
    with pytest.raises(Exception, match=r'source\.x|"source" does not have a column named "x"'):
        database.score(*cases.one_column("category", ("x",)), [{"y": "x"}])


def test_the_query_reads_any_table_keeps_columns_and_can_be_a_view(database):
    table, key = 'my "odd".table; --', "row's id"
    database.load([{key: 9, "x": 1.5}], table)
    query = to_sql(
        *cases.one_column("number"),
        dialect=database.dialect,
        table=table,
        table_schema="public" if database.dialect == "postgresql" else "main",
        keep=[key, "x"],
    )
    database.connection.execute(f"CREATE VIEW scored AS {query}")
    assert database.run('SELECT "row\'s id", x, prediction FROM scored') == [(9, 1.5, close(1.5))]


@pytest.mark.parametrize("table", ["", "nul\0", "slopewise_inputs"])
def test_a_table_name_that_cannot_work_is_refused(table):
    with pytest.raises(InvalidInputError) as refusal:
        to_sql(*cases.one_column("number"), table=table)
    assert refusal.value.code == "invalid_name"
