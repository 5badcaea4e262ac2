"""Times of day and durations are held as seconds, and read as people write them."""

import re

import numpy as np
import pytest

from slopewise.engine.printout.notation import Notation
from slopewise.tables.cells import parse_clock
from tests.exports import by_hand
from tests.service import body

RANDOM = np.random.default_rng(0)
STARTS, LENGTHS = RANDOM.integers(6 * 60, 22 * 60, 400), RANDOM.integers(20, 180, 400)
FARES = 2 * STARTS / 60 + 0.5 * LENGTHS
TRIPS = "start,length,fare\n" + "".join(
    f"{start // 60}:{start % 60:02},{length // 60}h {length % 60}m,{fare}\n"
    for start, length, fare in zip(STARTS, LENGTHS, FARES, strict=True)
)
EXACT = {"family": "gaussian", "penalty": {"strength": 0}, "validation": {"method": "none"}}
STEPS = [
    {"op": "drop", "columns": ["start", "length"]},
    {"op": "bin", "column": "start", "edges": [30_600, 61_200]},
    {"op": "curve", "column": "length", "knots": [1_200, 3_930, 10_800]},
    {
        "op": "rule",
        "when": [
            {"column": "start", "at_least": 52_200},
            {"column": "length", "from": 1_800, "to": 5_400},
        ],
    },
]


@pytest.fixture(scope="module")
def trips(service):
    return service.upload(TRIPS)


@pytest.fixture(scope="module")
def shaped(service, trips):
    return service.train(trips, "fare", features={"steps": STEPS}, **EXACT)


def effects(service, model):
    found = service.get(f"/v1/models/{model['id']}/effects", html=True)["items"]
    return {effect["name"]: effect for effect in found}


def export(service, model, form):
    return service.client.get(f"/v1/models/{model['id']}/export", params={"format": form}).text


@pytest.mark.parametrize(
    ("kind", "seconds", "text"),
    [
        ("time_of_day", 0, "00:00"),
        ("time_of_day", 52_200, "14:30"),
        ("time_of_day", 30_612.1, "08:30:12.1"),
        ("duration", 180_000, "50:00:00"),
        ("duration", -90, "-0:01:30"),
        ("duration", 0.00001, "0:00:00.00001"),
    ],
)
def test_a_time_is_written_so_that_it_reads_back(kind, seconds, text):
    assert (Notation(kind).exact(seconds), parse_clock(text)) == (text, seconds)


def test_bands_knots_rules_and_axes_are_times(service, shaped):
    found = effects(service, shaped)
    texts = {name: [line["text"] for line in each["lines"]] for name, each in found.items()}
    assert texts["start"][:3] == ["before 08:30", "08:30 to before 17:00", "17:00 or later"]
    assert texts["length"] == ["at 0:20:00", "at 1:05:30", "at 3:00:00"]
    assert texts["start × length"] == [
        "start is 14:30 or later and length is 1:30:00 or more (phased in from 0:30:00)"
    ]
    assert found["start"]["bins"][1]["label"] == "[08:30, 17:00)"
    assert found["length"]["axes"][0]["labels"][0] == "0:20:00"
    assert ">12:00</text>" in found["start"]["html"]
    assert ">1:00:00</text>" in found["length"]["html"]

    first, second, _ = found["length"]["lines"]
    assert first["slope"] * 45.5 == pytest.approx(second["weight"] - first["weight"])
    assert "slope per minute" in found["length"]["notes"][0]


def test_the_report_and_the_table_hold_no_seconds(service, shaped):
    report = export(service, shaped, "report").partition("<body>")[2].partition("Training it")[0]
    assert not re.findall(
        r"(?<![\d.])\d{2},?\d{3}\b", re.sub("<header>.*</header>|<.*?>", " ", report)
    )
    levels = [line["level"] for line in by_hand.read(export(service, shaped, "table"))]
    assert {"[08:30, 17:00)", "at 1:05:30"} <= set(levels)


def test_slopes_are_per_hour_and_per_minute_and_add_up_to_the_prediction(service, trips):
    model = service.train(trips, "fare", **EXACT)
    lines = by_hand.read(export(service, model, "table"))
    slopes = {x["times"]: float(x["weight"]) for x in lines if x["kind"] == "slope"}
    assert slopes == pytest.approx({"start in hours since midnight": 2, "length in minutes": 0.5})
    [hour] = (x for x in lines if (x["effect"], x["level"]) == ("start.hour", "14"))
    total = float(lines[0]["weight"]) + float(hour["weight"]) + 2 * 14.5 + 0.5 * 65
    [answer] = service.predict(model["id"], [{"start": "14:30", "length": "1h 5m"}])
    assert answer["value"] == pytest.approx(total)


def test_warnings_and_reasons_give_times_after_an_export_too(service, shaped):
    exported = service.get(f"/v1/models/{shaped['id']}/export")
    assert not any("clock" in column for column in exported["model"]["inputs"])
    imported = body(service.client.post("/v1/models", json=exported), 201)
    [answer] = service.predict(imported["id"], [{"start": "23:15", "length": 600}], reasons=2)
    assert [warning["message"] for warning in answer["warnings"]] == [
        f"'start' is 23:15, above the highest value in training, 21:{STARTS.max() % 60}.",
        "'length' is 0:10:00, below the lowest value in training, 0:20:00.",
    ]
    values = {reason["column"]: reason["value"] for reason in answer["reasons"]}
    assert values == {"start": "23:15", "length": "0:10:00"}


def test_edits_take_a_printed_band_and_are_recorded_as_times(service, trips, shaped):
    edits = [
        {"op": "base", "column": "start", "level": "[08:30, 17:00)"},
        {"op": "move", "column": "length", "from": 3_930, "to": 4_500},
    ]
    edited = service.train(trips, like=shaped["id"], edits=edits)
    assert {edit["summary"] for edit in edited["edits"]} == {
        "Made [08:30, 17:00) the base level of start.",
        "Moved the knot of length at 1:05:30 to 1:15:00.",
    }
    assert effects(service, edited)["start"]["lines"][1]["weight"] == 0


def test_the_time_between_two_dates_is_in_days(service):
    rows = [
        {"sent": f"2024-03-{1 + n % 9:02}", "paid": f"2024-03-{10 + n % 20}", "y": n % 20 - n % 9}
        for n in range(180)
    ]
    steps = [
        {"op": "drop", "columns": ["sent", "paid"]},
        {"op": "curve", "column": "paid", "minus": "sent", "knots": [86_400, 2_422_800]},
    ]
    model = service.train(service.upload(rows), "y", features={"steps": steps}, **EXACT)
    first, last = effects(service, model)["paid-sent"]["lines"]
    assert (first["text"], last["text"]) == ("at 1 day", "at 28 days 1:00:00")
    assert first["slope"] == pytest.approx(1)


def test_the_search_bends_a_curve_at_whole_minutes(service):
    random = np.random.default_rng(0)
    seconds = random.integers(6 * 3_600, 22 * 3_600, 1_000)
    fares = np.abs(seconds - 50_000) / 600 + random.normal(0, 3, len(seconds))
    starts = (f"{s // 3_600}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds)
    table = service.upload("start,fare\n" + "".join(map("{},{}\n".format, starts, fares)))
    model = service.train(table, "fare", features={"search": True})
    [knots] = (step["knots"] for step in model["steps"] if "knots" in step)
    assert {knot % 60 for knot in knots[1:-1]} == {0}
