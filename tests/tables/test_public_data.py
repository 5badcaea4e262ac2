import json

import pytest

from tests.data import public
from tests.tables.files import values

SHAPES = {
    "tables/adult.data": (32_561, 15),
    "tables/adult.test": (16_281, 15, "rows_left_out"),
    "tables/AirQualityUCI.csv": (9_357, 15, "missing_code"),
    "tables/SeoulBikeData.csv": (8_760, 14, "legacy_encoding"),
    "tables/ENB2012_data.xlsx": (768, 10),
    "tables/Telco-Customer-Churn.csv": (7_043, 21),
    "tables/auto-mpg.csv": (398, 9),
    "tables/penguins.csv": (344, 8),
    "tables/bank.csv": (4_521, 17, "missing_code"),
    "tables/winequality-white.csv": (4_898, 12),
    "tables/bike_hour.csv": (17_379, 17),
    "tables/california_housing.csv": (20_640, 10),
    "tables/diamonds.csv": (53_940, 10),
    "tables/insurance.csv": (1_338, 7),
    "tables/letter_recognition.csv": (20_000, 17),
    "tables/SAheart.data": (462, 11),
    "tables/prostate.csv": (97, 11),
    "tables/ucla_binary.csv": (400, 4),
    "course/ex1data1.txt": (97, 2),
    "course/ex1data2.txt": (47, 3),
    "course/ex2data1.txt": (100, 3),
    "course/ex2data2.txt": (118, 3),
    "course/ex7data2.txt": (300, 2),
    "nist/Longley.dat": (16, 7),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape_and_findings(upload, name):
    rows, columns, *codes = SHAPES[name]
    options = {"skip_rows": 60} if name.startswith("nist") else {}
    table = upload(public(name).read_bytes(), **options)
    assert (table.info.rows, len(table.types), set(table.codes)) == (rows, columns, set(codes))


@pytest.mark.parametrize(
    ("name", "column", "missing"),
    [
        ("Telco-Customer-Churn.csv", "TotalCharges", 11),
        ("auto-mpg.csv", "horsepower", 6),
        ("california_housing.csv", "total_bedrooms", 207),
        ("SeoulBikeData.csv", "Temperature(°C)", 0),
    ],
)
def test_gaps_in_numbers(upload, name, column, missing):
    profile = upload(public(f"tables/{name}").read_bytes()).profile(column)
    assert (profile.type, profile.missing) == ("number", missing)


def test_air_quality_with_its_missing_code_declared(upload):
    table = upload(public("tables/AirQualityUCI.csv").read_bytes(), missing=["-200"])
    [first] = table.table.records(0, 1)
    assert (first["Date"], first["CO(GT)"], table.codes) == ("2004-03-10T00:00:00Z", 2.6, [])
    assert table.profile("T").min == -1.9


def test_the_adult_test_file_is_read_by_the_training_schema(upload, score):
    trained = upload(public("tables/adult.data").read_bytes())
    [batch] = score(trained, public("tables/adult.test").read_bytes(), target="column_15")
    assert (batch.frame.rows, batch.gaps) == (16_281, [])
    assert values(batch.frame, "column_2")[:5] == ["Private"] * 2 + ["Local-gov", "Private", None]


def test_csv_spectrum(upload):
    files = sorted(public("csv-spectrum/csvs").iterdir())
    assert len(files) == 11
    for file in files:
        expected = json.loads(public(f"csv-spectrum/json/{file.stem}.json").read_bytes())
        rows = upload(file.read_bytes()).rows
        texts = [{k: "" if cell is None else str(cell) for k, cell in row.items()} for row in rows]
        assert texts == expected, file.name
