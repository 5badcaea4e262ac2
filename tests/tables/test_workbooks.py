"""Every kind of workbook gives the same table, under the same limits."""

from datetime import datetime, time, timedelta

import pytest

from slopewise.errors import InvalidInputError, SlopewiseError
from tests.tables.files import values
from tests.tables.workbooks import WRITERS, xls, xlsx

every_kind = pytest.mark.parametrize("write", WRITERS)


@every_kind
def test_a_workbook_reads_as_it_is_shown(upload, score, write):
    table = upload(
        write(
            [
                [],
                [None, "city", "zip", "share", "sold", "day"],
                [None, "Zürich", (1234, "00000"), (0.125, "0.0%"), True, datetime(2024, 1, 31)],
                [None, "Rome", (98765, "00000"), (0.5, "0.0%"), False, None],
            ]
        )
    )
    assert [list(row.values()) for row in table.rows] == [
        ["Zürich", "01234", 0.125, True, "2024-01-31T00:00:00Z"],
        ["Rome", "98765", 0.5, False, None],
    ]
    assert (table.info.read_as.format, table.codes) == (write.__name__, [])
    [batch] = score(table, "zip,share\n01234,25%\n")
    assert values(batch.frame, "share") == [0.25]


def test_a_model_that_took_padded_numbers_for_numbers_still_does(upload, score):
    trained = upload("zip\n1234\n98765\n", types={"zip": "category"})
    [batch] = score(trained, xlsx([["zip"], [(1234, "00000")]]))
    assert values(batch.frame, "zip") == ["1234"]


@every_kind
def test_the_limits_hold(upload, write):
    far = {65_535: {255: 1}} if write is xls else {1_048_575: {16_383: 1}}
    with pytest.raises(InvalidInputError, match="nearly empty"):
        upload(write({0: ["a", "b"], 1: [1, 2]} | far))
    content = write([["a", "b", "c"], [1, 2, "x" * 50]])
    for setting, limit in {
        "max_columns": 2,
        "max_cell_length": 49,
        "max_unpacked_bytes": 99,
    }.items():
        with pytest.raises(SlopewiseError, match=setting.upper()):
            upload(content, limits={setting: limit})
    with pytest.raises(InvalidInputError, match="damaged"):
        upload(content[: len(content) // 3])


def test_formulas_without_results_are_reported(upload):
    table = upload(xlsx([["a", "double"], [1, "=A2*2"], [2, "=A3*2"]]))
    assert (table.codes, table.info.findings[0].columns) == (["unsaved_formulas"], ("double",))


def test_durations_and_times_are_seconds_however_they_come_later(upload, score):
    rows = [[(timedelta(hours=h), "[h]:mm:ss"), (time(h % 24, 31), "h:mm")] for h in (8, 30, 14)]
    table = upload(xlsx([["took", "at"], *rows]))
    assert table.rows[:2] == [{"took": 28_800, "at": 30_660}, {"took": 108_000, "at": 23_460}]
    [batch] = score(table, "took,at\n00:48:46,8:31 PM\n")
    assert [values(batch.frame, name) for name in ("took", "at")] == [[2926], [73_860]]
