"""The Python client against a real service."""

import gzip
import io
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from slopewise import Client, SlopewiseError
from slopewise.client import JobFailedError
from slopewise.client.progress import sparkline
from slopewise.errors import InvalidInputError, NotFoundError, TooLargeError, UnavailableError
from tests import large
from tests.data import ROOT
from tests.service import ENDLESS, LINE, free_port

HOUSES = ROOT / "examples" / "houses.csv"


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture(scope="module")
def prices(client):
    return client.train(HOUSES, "price")


@contextmanager
def stand_in(answer):
    """The URL of a server on which `answer(handler)` deals with every request."""
    methods = {"do_GET": answer, "do_POST": answer, "log_message": lambda *_: None}
    with HTTPServer(
        ("127.0.0.1", 0), type("Handler", (BaseHTTPRequestHandler,), methods)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def reply(handler, status, content):
    handler.send_response(status)
    handler.end_headers()
    handler.wfile.write(content)


def test_importing_it_loads_none_of_the_service():
    script = "import sys; from slopewise import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {"numpy", "polars", "pandas", "fastapi", "pydantic", "sqlalchemy"}


def test_three_lines_go_from_rows_to_a_prediction(client):
    model = client.train(LINE, "y")

    assert client.predict(model, {"x": 100}).value == pytest.approx(201, rel=1e-3)
    costs = [step["cost"] for step in client.history(model.job_id)]
    assert costs[-1] == pytest.approx(model.fit["cost"])
    assert costs[0] > costs[-1]


FORMS = {
    "text path": lambda: str(HOUSES),
    "open file": lambda: io.BytesIO(HOUSES.read_bytes()),
    "gzip reader": lambda: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(HOUSES.read_bytes()))),
    "pandas": lambda: pd.read_csv(HOUSES),
    "pandas with an index": lambda: pd.read_csv(HOUSES, index_col="area"),
    "polars": lambda: pl.read_csv(HOUSES),
    "generator of dicts": lambda: pl.read_csv(HOUSES).iter_rows(named=True),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_answers(client, prices, form):
    assert client.upload(form()).columns == client.dataset(prices.dataset_id).columns
    assert client.predict(prices, form()) == client.predict(prices, prices.dataset_id)


@pytest.mark.extended
def test_a_frame_scores_the_same_as_rows_and_as_parquet(client):
    random = np.random.default_rng(0)
    seconds = random.integers(10**8, size=30_000)
    frame = pd.DataFrame(
        {
            "narrow": random.random(30_000, dtype=np.float32),
            "when": pd.to_datetime(seconds, unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "took": pd.to_timedelta(seconds % 1000, unit="s"),
            "kind": pd.Categorical(seconds % 3),
        }
    )
    frame["y"] = frame["narrow"] + seconds / 1e8 + seconds % 1000 / 1e3 + seconds % 3
    model = client.train(frame[:2000], "y")

    for whole in (frame, frame.astype({"narrow": float})):
        assert client.predict(model, whole[:50]) == client.predict(model, frame)[:50]
    for lacking in (frame[:50].drop(columns="narrow"), frame.drop(columns="narrow")):
        with pytest.raises(SlopewiseError, match="lacks columns"):
            client.predict(model, lacking)
    assert client.predict(model, lacking[:1], allow_missing=True)[0].warnings


def test_cells_from_numpy_and_pandas_become_plain_values(client, service):
    rows = [
        {"n": np.int64(1), "x": np.float32(0.5), "day": date(2024, 1, 2), "ok": np.True_},
        {"n": pd.NA, "x": np.nan, "day": pd.NaT, "ok": None},
        {
            "n": Decimal("2.5"),
            "x": np.float32("nan"),
            "day": np.datetime64("2024-03-04"),
            "ok": False,
        },
    ]
    stored = service.get(f"/v1/datasets/{client.upload(rows).id}/rows")["items"]

    assert [(row["n"], row["x"], row["day"] and row["day"][:10], row["ok"]) for row in stored] == [
        (1, 0.5, "2024-01-02", True),
        (None, None, None, None),
        (2.5, None, "2024-03-04", False),
    ]


def test_a_frame_with_mixed_cells_and_numbered_columns_is_accepted(client):
    dataset = client.upload(pd.DataFrame({0: [1, "b", "c"], 1: [1.5, None, 2.5]}))
    read = [(column["name"], column["type"], column["missing"]) for column in dataset.columns]
    assert read == [("0", "category", 0), ("1", "number", 1)]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"kind": pd.Categorical([1, 2, 1])}),
        pd.DataFrame({"kind": pd.cut([1, 2, 3], 2)}),
        pl.DataFrame({"kind": pl.Series(["1", "2", "1"], dtype=pl.Categorical)}),
    ],
    ids=["numbered levels", "intervals", "polars"],
)
def test_a_frames_categories_stay_categories(client, frame):
    [column] = client.upload(frame).columns
    assert (column["type"], column["distinct"]) == ("category", 2)


@pytest.mark.parametrize("data", [{"x": [1, 2]}, pl.LazyFrame({"x": [1]}), np.eye(2), [[1, 2]]])
def test_what_is_not_a_table_is_refused_before_it_is_sent(client, data):
    with pytest.raises(TypeError, match="dict"):
        client.upload(data)


def test_a_line_that_gets_no_prediction_raises_a_warning(client, prices):
    table = io.BytesIO(b"area,rooms,city\n90,3,Paris\n45,2,Lyon\nSource: a survey\n")
    with pytest.warns(UserWarning, match="Line 4"):
        assert len(client.predict(prices, table)) == 2


def test_a_stored_table_can_be_read_again_another_way(client, prices):
    again = client.upload(prices.dataset_id, name="again", options={"types": {"rooms": "category"}})
    assert (again.name, again.columns[1]["type"]) == ("again", "category")


def test_a_result_is_plain_data_with_a_short_repr(prices):
    assert json.loads(json.dumps(prices)) == prices == pickle.loads(pickle.dumps(prices))
    assert prices.version == prices["version"]
    assert repr(prices).startswith(f"Model(id='{prices.id}', name=")
    assert not hasattr(prices, "wieghts")


def test_evaluating_leaves_no_dataset_behind_and_deletes_none_of_yours(client, prices):
    before = [dataset.id for dataset in client.datasets()]
    for data in (HOUSES, prices.dataset_id):
        rmse = client.evaluate(prices, data).metrics["rmse"]
        assert rmse == pytest.approx(prices.metrics["train"]["rmse"])
    assert [dataset.id for dataset in client.datasets()] == before


def test_a_list_runs_past_its_first_page(client, prices, tmp_path):
    name = f"many ü {uuid4().hex}"
    (tmp_path / "model.json").write_text(client.export(prices), encoding="utf-8")
    for _ in range(101):
        client.import_model(tmp_path / "model.json", name=name)
    assert [model.version for model in client.models(name)] == list(range(101, 0, -1))

    alias = client.promote(f"{name}@7", "live")
    assert client.model(f"{name}@live").version == 7
    assert alias in client.aliases()
    client.delete(alias)
    assert alias not in client.aliases()


def test_errors_carry_the_code_and_the_detail(client, prices, service):
    problem = service.post_job({"id": prices.dataset_id}, "prise").json()
    with pytest.raises(InvalidInputError) as refused:
        client.train(prices.dataset_id, "prise")
    assert (refused.value.code, refused.value.detail) == (problem["code"], problem["detail"])

    with pytest.raises(NotFoundError):
        client.model(f"{prices.id}?limit=1")


def test_a_job_without_a_model_raises(client):
    with pytest.raises(JobFailedError) as failed:
        client.train(LINE, "y", solver={"method": "gd", "learning_rate": 1000})
    assert failed.value.code == "diverged"

    with pytest.raises(JobFailedError) as cancelled:
        client.wait(client.cancel(client.submit(LINE, "y", **ENDLESS)))
    assert cancelled.value.code == "cancelled"


def test_a_lost_answer_does_not_upload_or_train_twice(client, service):
    seen = set()

    def lose_the_first_answer(handler):
        content = handler.rfile.read(int(handler.headers["Content-Length"]))
        headers = {key: value for key, value in handler.headers.items() if key != "Host"}
        response = service.client.post(handler.path, content=content, headers=headers)
        if handler.path in seen:
            reply(handler, response.status_code, response.content)
        seen.add(handler.path)

    datasets, jobs = len(list(client.datasets())), len(list(client.jobs()))
    with stand_in(lose_the_first_answer) as url, Client(url) as flaky:
        job = flaky.submit(HOUSES, "price")

    assert seen == {"/v1/datasets", "/v1/jobs"}
    assert client.wait(job).fit["rows"] == 500
    assert (len(list(client.datasets())), len(list(client.jobs()))) == (datasets + 1, jobs + 1)


@pytest.mark.parametrize("status", [200, 404])
def test_another_kind_of_server_is_named_as_such(status):
    with (
        stand_in(lambda handler: reply(handler, status, b"<html>")) as url,
        Client(url) as client,
        pytest.raises(UnavailableError, match="not as Slopewise does"),
    ):
        client.model("prices")


def test_loopback_never_goes_through_a_proxy(service, prices, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(httpx.ConnectError):
        httpx.get(service.url)
    with Client(service.url.removeprefix("http://")) as client:
        assert client.model(prices).id == prices.id


@pytest.mark.extended
def test_keys_limits_and_a_restart(start_service, monkeypatch):
    key = uuid4().hex
    service = start_service(workers=0, api_key=key, max_upload_bytes=100_000)
    with Client(service.url, "wrong") as stranger, pytest.raises(SlopewiseError, match="API_KEY"):
        stranger.upload(HOUSES)

    monkeypatch.setenv("SLOPEWISE_API_KEY", key)
    with Client(service.url) as client, ThreadPoolExecutor() as background:
        with pytest.raises(TooLargeError):
            client.upload(io.BytesIO(b"a,b\n" * 10_000_000))

        waiting = background.submit(client.wait, client.submit(LINE, "y"))
        service.kill()
        service.workers = 1
        service.start()
        assert waiting.result().target == "y"


def test_the_sparkline_keeps_both_ends_of_a_long_curve():
    assert sparkline([3.0, 2.0, 1.0, 1.0]) == "█▅▁▁"
    assert sparkline([9.0, *[5.0] * 1000, 1.0], width=4) == "█▅▅▁"
    assert sparkline([0.5, 0.5]) == "▁▁"


def test_every_effect_is_fetched(service, client):
    model = large.add_model(service, "many-effects", large.with_inputs(381))
    effects = client.effects(model["id"])
    assert len({tuple(effect["columns"]) for effect in effects}) == len(effects) == 381
    assert client.effects(model["id"], limit=250) == effects[:250]
