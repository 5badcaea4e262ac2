"""`Accept: application/vnd.apache.parquet`, and the client's and the command's use of it."""

import io
import subprocess
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from slopewise import Client
from tests.models.customers import customers, to_csv
from tests.service import COMMAND, environment, refusal

PARQUET = "application/vnd.apache.parquet"
ROWS = customers(30, seed=2)


@pytest.fixture
def post(service, classifier):
    def post(model=classifier, accept=PARQUET, **request):
        path = f"/v1/models/{model['id']}/predict"
        return service.client.post(path, headers={"Accept": accept}, **request)

    return post


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


def table(response):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == PARQUET
    return pl.read_parquet(io.BytesIO(response.content))


def test_it_has_the_columns_and_every_digit_of_the_csv_answer(post, any_model):
    rows = [*ROWS, ROWS[0] | {"tenure": 500}]
    options = {"explain": True, "reasons": 2}
    if any_model["task"] == "regression":
        options["interval"] = 0.9
    request = {"json": {"rows": rows, **options}}
    typed = table(post(any_model, **request))
    text = pl.read_csv(post(any_model, "text/csv", **request).content, try_parse_dates=True)
    assert_frame_equal(typed, text.cast(typed.schema), check_exact=True)
    assert typed["warnings"][-1].startswith("out_of_range")
    assert typed["prediction"].to_list() == [
        answer["value"] for answer in post(any_model, "*/*", **request).json()["predictions"]
    ]


def test_text_is_typed_only_where_that_loses_nothing(post):
    extra = {
        "count": ["1", "9007199254740993"],
        "share": ["0.50", ""],
        "flag": ["true", "false"],
        "zip": ["75001", "01000"],
        "long": ["0.1", "0.12345678901234567890"],
        "note": ["=1+1", "2"],
        "prediction": ["a", "b"],
        "prediction_input": ["c", "d"],
    }
    rows = [ROWS[i] | {name: cells[i] for name, cells in extra.items()} for i in (0, 1)]
    rows[0] |= {"fee": "$1,050.50", "paperless": "yes", "joined": "2023-03-04"}
    typed = table(post(files={"file": to_csv(rows)}))
    assert typed["fee", "paperless", "joined"].row(0) == (1050.5, True, datetime(2023, 3, 4))
    assert typed["count", "share", "flag"].rows() == [(1, 0.5, True), (2**53 + 1, None, False)]
    for name in ("zip", "long", "note", "prediction_input"):
        assert typed[name].to_list() == extra[name]
    assert typed["prediction_input_input"].to_list() == ["a", "b"]


def test_no_rows_give_the_columns_alone(post):
    columns = ["prediction", "probability_no", "probability_yes", "warnings"]
    empty = table(post(json={"rows": []}))
    assert (empty.height, empty.columns) == (0, columns)


def test_a_long_parquet_file_keeps_its_types_and_its_bad_last_row_is_an_error(post):
    frame = (
        pl.DataFrame(ROWS)
        .sample(60_000, with_replacement=True, seed=0)
        .cast({"tenure": pl.Int16, "contract": pl.Categorical})
        .with_columns(pl.col("joined").str.to_date(), tags=pl.lit(["a", "b"]))
    )

    def sent(frame):
        frame.write_parquet(file := io.BytesIO())
        return post(content=file.getvalue())

    assert_frame_equal(table(sent(frame))[:, : frame.width], frame)
    frame = frame.cast({"tenure": pl.String})
    frame[-1, "tenure"] = "long"
    assert "Row 60000" in refusal(sent(frame), 422)["detail"]


def test_a_frame_comes_back_as_the_kind_that_it_was(client, classifier, tmp_path):
    model, expected = classifier["id"], client.predict(classifier["id"], ROWS)
    polars = pl.DataFrame(ROWS).with_columns(prediction=1)
    pandas = pd.DataFrame(ROWS, index=[7] * len(ROWS)).astype({"contract": "category"})
    (tmp_path / "rows.csv").write_text(to_csv(ROWS))
    for given, kind in ((polars, pl), (pandas, pd), (tmp_path / "rows.csv", pl), (ROWS, pl)):
        scored = client.predict_frame(model, given)
        assert type(scored) is kind.DataFrame
        assert list(scored["prediction"]) == [p.value for p in expected]
        assert list(scored["probability_yes"]) == [p.probabilities["yes"] for p in expected]
    pd.testing.assert_frame_equal(client.predict_frame(model, pandas)[pandas.columns], pandas)
    assert client.predict_frame(model, polars)["prediction_input"].sum() == len(ROWS)
    assert client.predict_frame(model, polars[:0]).shape == (0, polars.width + 4)


def test_the_command_writes_parquet(service, post, classifier):
    command = [COMMAND, "predict", classifier["id"], "-", "--parquet"]
    content, env = to_csv(ROWS).encode(), environment(url=service.url)
    written = subprocess.run(command, env=env, input=content, capture_output=True, check=True)
    assert_frame_equal(pl.read_parquet(written.stdout), table(post(files={"file": content})))
