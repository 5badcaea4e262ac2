"""Text holds 12% as 12 and a workbook holds it as 0.12. A model takes both to its own scale."""

import io

import openpyxl
import pytest

from slopewise.tables.rows import RowReader
from tests.tables.files import values

WRITTEN = "n,rate\n0.5,12%\n0.25,7.5%\n0.75,-150%\n"
POINTS, FRACTIONS = [12, 7.5, -150], [0.12, 0.075, -1.5]


def formatted(rates, number_format):
    """The table is on the second sheet, and away from its corner."""
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Rates")
    for row in [("n", "rate"), *zip([0.5, 0.25, 0.75], rates, strict=True)]:
        sheet.append([None, *row])
    for cell in sheet["C"]:
        cell.number_format = number_format
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("trained_on", "expected"),
    [(WRITTEN, POINTS), (formatted(FRACTIONS, "0.00%"), FRACTIONS)],
    ids=["text", "workbook"],
)
def test_either_form_is_read_on_the_training_files_scale(upload, score, trained_on, expected):
    trained = upload(trained_on)
    assert trained["rate"] == expected
    forms = [formatted(FRACTIONS, code) for code in ("0%", "0.0%;[Red]-0.0%")]
    for content in (WRITTEN, *forms, formatted(expected, "General")):
        (batch,) = score(trained, content)
        assert values(batch.frame, "rate") == expected
        assert values(batch.frame, "n") == [0.5, 0.25, 0.75]
        assert upload(content, like=trained.info.schema)["rate"] == expected
    reader = RowReader(trained.info.schema, ["rate"])
    for cell in ("12%", expected[0]):
        assert reader.read_one({"rate": cell}) == ({"rate": expected[0]}, [])


def test_a_percent_sign_that_is_only_a_label_changes_nothing(upload, score):
    (batch,) = score(upload(WRITTEN), formatted(POINTS, '0.0"%"'))
    assert values(batch.frame, "rate") == POINTS
