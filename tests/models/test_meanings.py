"""Values mean the same in training, in prediction and in the exports."""

import io
import sqlite3
from contextlib import closing

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from tests.exports.running import Database, run_python
from tests.service import body

EXACT = {"penalty": {"strength": 0}, "validation": {"method": "none"}}


def trained(service, frame, **spec):
    return service.train(service.upload(frame.to_csv(index=False)), "y", **spec)


def everywhere(service, model, rows):
    """The predictions, which must come with no warning, and alike by every way of asking."""
    answers = service.predict(model["id"], rows)
    assert [answer["warnings"] for answer in answers] == [[]] * len(rows)
    found = [answer["value"] for answer in answers]
    path = f"/v1/models/{model['id']}"
    python, sql = (service.client.get(f"{path}/export?format={f}").text for f in ("python", "sql"))
    with closing(sqlite3.connect(":memory:")) as connection:
        database = Database("sqlite", connection)
        database.load(rows, types=dict.fromkeys(rows[0], ""))
        by_query = [row[0] for row in database.run(sql)]
    file = {"file": pd.DataFrame(rows, dtype=object).to_csv(index=False)}
    by_file = body(service.client.post(f"{path}/predict", files=file))["predictions"]
    for others in (
        by_query,
        *([a["value"] for a in way] for way in (by_file, run_python(python, rows))),
    ):
        assert others == pytest.approx(found, abs=1e-7)
    return found


@pytest.mark.parametrize("save", [lambda f: f.to_csv(index=False), pd.DataFrame.to_parquet])
def test_calendar_parts_follow_the_clock_of_the_place_of_training(service, save):
    days = pd.date_range("2023-02-01", periods=70, tz="Europe/Paris")
    frame = pd.DataFrame({"day": days, "y": np.where(days.day_of_week == 6, 0, 100.5)})
    model = service.train(service.upload(save(frame)), "y", **EXACT)
    sundays = ["2023-03-05", "2023-03-05T00:00:00+01:00", "2023-04-02 00:30:00+02:00"]
    elsewhere = ["2023-03-04T23:30:00Z", "2023-04-01T18:30:00-04:00", "2023-04-02T22:30:00Z"]
    unix = int(pd.Timestamp("2023-04-02", tz="Europe/Paris").timestamp() * 1000)
    rows = [{"day": day} for day in (*sundays, unix, *elsewhere)]
    assert everywhere(service, model, rows) == pytest.approx([0] * 6 + [100.5], abs=1e-6)


def test_one_moment_gets_one_answer_in_winter_and_in_summer(service):
    hours = pd.date_range("2023-01-01", periods=1250, freq="7h", tz="Europe/Paris")
    frame = pd.DataFrame({"at": hours, "y": np.where(hours.hour == 8, 100, 10.5)})
    model = trained(service, frame, task="regression", **EXACT)
    moments = [pd.Timestamp(f"2023-{month}-15 08:00", tz="Europe/Paris") for month in (2, 7)]
    rows = [
        {"at": cell}
        for at in moments
        for cell in (at.isoformat(), f"{at.tz_convert('UTC'):%FT%TZ}", int(at.timestamp() * 1000))
    ]
    assert everywhere(service, model, rows) == pytest.approx([100] * 6)
    graph = service.client.get(f"/v1/models/{model['id']}/export?format=onnx").content
    unix = np.array([[at.timestamp()] for at in moments])
    [by_graph] = onnxruntime.InferenceSession(graph).run(None, {"at": unix})
    assert by_graph == pytest.approx([100] * 2)


def test_an_unseen_offset_warns_where_training_had_no_one_place(service):
    cells = [
        f"2023-01-{day}T{day - 9:02}:00{zone}" for day in range(10, 30) for zone in ("+01", "-05")
    ]
    model = trained(service, pd.DataFrame({"at": cells, "y": np.arange(40) / 2}), **EXACT)
    answers = service.predict(model["id"], [{"at": f"2023-01-15T06:00{z}"} for z in ("-05", "Z")])
    assert [[w["code"] for w in answer["warnings"]] for answer in answers] == [
        [],
        ["unseen_offset"],
    ]


def test_minus_one_for_never_is_kept_off_the_line(service):
    days = np.r_[[-1] * 56, np.arange(84)]
    frame = pd.DataFrame({"days": days, "y": np.where(days < 0, 5, 200.5 - 2 * days)})
    rows = [{"days": days} for days in (-1, 0, 83)]
    model = trained(service, frame, **EXACT)
    assert everywhere(service, model, rows) == pytest.approx([5, 200.5, 34.5])


def test_each_code_has_a_term_of_its_own(service):
    x = np.r_[np.arange(100.0), [-9999] * 20, [-8888] * 20, [np.nan] * 20]
    y = np.r_[2 * np.arange(100.0) + 0.5, [70] * 20, [300] * 20, [10] * 20]
    frame, rows = pd.DataFrame({"x": x, "y": y}), [{"x": x} for x in (10, 90, -9999, -8888, "NA")]
    expected = [20.5, 180.5, 70, 300, 10]
    model = trained(service, frame, **EXACT)
    assert [finding["code"] for finding in model["findings"]] == ["missing_code"]
    assert everywhere(service, model, rows) == pytest.approx(expected)
    for features in ({"search": True}, {"monotone": {"x": "increasing"}}):
        model = trained(service, frame, features=features)
        assert everywhere(service, model, rows) == pytest.approx(expected, abs=10)
    exported = service.get(f"/v1/models/{model['id']}/export", format="json")
    imported = body(service.client.post("/v1/models", json=exported), 201)
    assert service.predict(imported["id"], rows) == service.predict(model["id"], rows)


def test_a_time_of_day_has_an_effect_for_each_hour(service):
    minutes = np.arange(0, 1440, 3)
    times = [f"{minute // 60:02}:{minute % 60:02}" for minute in minutes]
    frame = pd.DataFrame({"at": times, "y": np.isin(minutes // 60, (8, 17)) * 50.5})
    model = trained(service, frame, **EXACT)
    rows = [{"at": at} for at in ("08:31", "12:00:00", "5:10 PM", 30_660)]
    assert everywhere(service, model, rows) == pytest.approx([50.5, 0, 50.5, 50.5], abs=1e-6)
    assert service.get(f"/v1/models/{model['id']}/effects")["items"]


def test_a_scored_file_gives_a_time_as_seconds_unless_the_clock_is_asked_for(service):
    stops = np.arange(40) % 20
    frame = pd.DataFrame({"stops": stops, "y": [f"{8 + n // 2}:{n % 2 * 30:02}" for n in stops]})
    model = trained(service, frame, family="gaussian", **EXACT)

    def scored(**options):
        answer = service.client.post(
            f"/v1/models/{model['id']}/predict",
            params={"explain": True, **options},
            files={"file": ("new.csv", "stops\n1\n")},
            headers={"Accept": "text/csv"},
        )
        [row] = pd.read_csv(io.StringIO(answer.text)).to_dict("records")
        return row["stops"], row["prediction"], row["contribution_stops"]

    assert scored() == pytest.approx((1, 30_600, 1_800 * (1 - stops.mean())))
    assert scored(clock=True) == (1, "08:30", "'-4:15:00")


@pytest.fixture(scope="module")
def shops(service):
    random = np.random.default_rng(0)
    levels = {
        "city": ["Paris", "New York"],
        "Paperless Billing": ["no", "yes"],
        "member": [0, 1],
        "store_id": [7, 12, 30],
    }
    frame = pd.DataFrame({name: random.choice(cells, 200) for name, cells in levels.items()})
    frame["y"] = frame.isin(["Paris", "yes", 1, 12]).to_numpy() @ [1.5, 10, 100, 1000]
    return trained(service, frame, **EXACT)


def test_a_level_in_another_spelling_is_that_level(service, shops):
    names = ["city", "Paperless Billing", "member", "store_id"]
    cells = [
        ["PARIS", "true", "Yes", 12],
        ["\uff30aris", "Y", True, "12"],
        ["new\u00a0york", False, "no", 30],
    ]
    rows = [dict(zip(names, row, strict=True)) for row in cells]
    assert everywhere(service, shops, rows) == pytest.approx([1111.5, 1111.5, 0], abs=1e-6)


def test_a_header_in_another_spelling_is_that_input(service, shops):
    path, content = (
        f"/v1/models/{shops['id']}",
        "CITY,paperless_billing,Member,Store ID\nParis,no,0,7\n",
    )
    answer = service.client.post(
        f"{path}/predict", files={"file": content}, headers={"Accept": "text/csv"}
    )
    scored = pd.read_csv(io.StringIO(answer.text))
    assert scored.columns[0] == "CITY"
    rows = pd.read_csv(io.StringIO(content)).to_dict("records")
    [exported] = run_python(service.client.get(f"{path}/export?format=python").text, rows)
    [served] = service.predict(shops["id"], rows, strict=True)
    assert [scored["prediction"][0], exported["value"], served["value"]] == pytest.approx([1.5] * 3)


def test_a_validation_dataset_keeps_its_options(service):
    training = service.upload("x,y\n" + "".join(f"{x},{2 * x + x % 3 / 10}\n" for x in range(60)))
    text = "x,y,ville\n" + "".join(f"{x},{2 * x if x % 5 else -999},Москва\n" for x in range(30))
    options = {"missing": ["-999"], "encoding": "utf-32-le"}
    held = service.upload(text.encode("utf-32-le"), options=options)
    model = service.train(training, "y", validation={"method": "dataset", "dataset_id": held["id"]})
    assert service.predict(model["id"], [{"x": 50}])[0]["value"] == pytest.approx(100, abs=0.5)
    path = f"/v1/models/{model['id']}/evaluate"
    evaluation = body(service.client.post(path, json={"dataset_id": held["id"]}))
    assert max(model["metrics"]["validation"]["rmse"], evaluation["metrics"]["rmse"]) < 0.5
