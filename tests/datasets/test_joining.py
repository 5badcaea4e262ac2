import re

import numpy as np
import pytest

from tests.service import body, refusal


def joined(service, *tables, **fields):
    parts = [table if isinstance(table, dict) else service.upload(table) for table in tables]
    return service.client.post("/v1/datasets", json={"from": [p["id"] for p in parts], **fields})


def masses(unit):
    return "mass,y\n" + "\n".join(f"{n} {unit},{n % 2}" for n in range(30))


def rows_of(service, dataset):
    return service.get(f"/v1/datasets/{dataset['id']}/rows")["items"]


def test_rows_keep_their_values_and_order_and_outlive_their_parts(service):
    first = service.upload(
        "day;mass;country;ok;dose\n13/02/2024;1.234,5;NA;true;1,234\n"
        "01/03/2024;-999;ZA;false;2,5\n02/03/2024;7;DE;;2,5\n",
        options={"missing": ["-999"], "types": {"dose": "category"}},
    )
    second = service.upload(
        "ok,dose,country,mass,day\ntrue,2.5,FR,1.5,02/13/2024\n,3,ZA,2,03/01/2024\n"
    )
    expected = rows_of(service, first) + rows_of(service, second)
    whole = body(joined(service, first, second, name="all"), 201)
    for part in (first, second):
        service.client.delete(f"/v1/datasets/{part['id']}")
    expected[3]["dose"], expected[4]["dose"] = "2.5", "3"
    assert (whole["name"], whole["rows"], whole["findings"]) == ("all", 5, [])
    assert rows_of(service, whole) == expected
    assert rows_of(service, body(joined(service, whole, whole), 201)) == 2 * expected


def test_a_model_of_the_whole_reads_raw_rows_as_the_parts_were_read(service):
    def week(start):
        lines = (f"{n},5 kg;{n % 15 + 1}/01/2024;{2 * n + 1}" for n in range(start, start + 30))
        return "\n".join(["mass;day;y", *lines])

    whole = body(joined(service, week(1), week(31)), 201)
    model = service.train(whole, "y", penalty={"strength": 1e-6})
    raw, plain = service.predict(
        model["id"],
        [{"mass": "3,5 kg", "day": "02/01/2024"}, {"mass": 3.5, "day": "2024-01-02"}],
    )
    assert raw == plain
    path = f"/v1/models/{model['id']}/evaluate"
    found = body(service.client.post(path, json={"dataset_id": whole["id"]}))
    assert found["metrics"]["rmse"] == pytest.approx(model["metrics"]["train"]["rmse"], abs=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "options", "values"),
    [
        ("x,y\n007,1\nA1,2", "x,y\n12,1\n13,2", None, ["007", "A1", "12", "13"]),
        ("x,y\n,1\n,2", "x,y\na,1\nb,2", None, [None, None, "a", "b"]),
        ("x,y\n1,1\n2,2", "x,y\na,1\nb,2", {"types": {"x": "category"}}, ["1", "2", "a", "b"]),
        (
            "x,y\n01/02/2024,1\n02/02/2024,1",
            "x,y\n13/02/2024,2",
            None,
            ["2024-02-01T00:00:00Z", "2024-02-02T00:00:00Z", "2024-02-13T00:00:00Z"],
        ),
        (
            "x,y\n2024-03-30T23:30+01:00,1",
            "x,y\n2024-03-31T23:30+02:00,2",
            None,
            ["2024-03-30T23:30:00", "2024-03-31T23:30:00"],
        ),
        (
            "x,y\n2024-01-30T23:30+01:00,1",
            "x,y\n2024-07-01T06:00Z,2",
            None,
            ["2024-01-30T23:30:00", "2024-07-01T08:00:00"],
        ),
        ("x,y\nyes,1\nno,2", "x,y\n0,1\n1,2", None, ["yes", "no", "no", "yes"]),
        ("x,y\n1,1\n0,2", "x,y\nNo,1\nYes,2", None, [1, 0, 0, 1]),
        ("x,y\nY,1\nN,2", "x,y\ntrue,1\ntrue,2", None, ["Y", "N", "Y", "Y"]),
        ("x,y\nyes,1\nno,2", "x,y\n1,1\n2,2", None, ["yes", "no", "1", "2"]),
    ],
)
def test_a_column_gets_one_type(service, first, second, options, values):
    whole = body(joined(service, first, second, options=options), 201)
    assert [row["x"] for row in rows_of(service, whole)] == values


def test_a_column_that_some_parts_lack_is_missing_there_and_reported(service):
    whole = body(joined(service, "x,y\n1,2", "x,y,region\n3,4,north"), 201)
    assert [row["region"] for row in rows_of(service, whole)] == [None, "north"]
    assert [(f["code"], f["columns"]) for f in whole["findings"]] == [
        ("columns_differ", ["region"])
    ]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("Mass,y\n3,4\n5,6", "'mass' where"),
        ("a,b\n3,4", "shares no column"),
        ("mass,y\nheavy,4\nlight,5", "2 of its values"),
        (masses("lb"), "a number in kg"),
    ],
)
def test_parts_that_disagree_are_refused(service, second, words):
    problem = refusal(joined(service, masses("kg"), second), 422)
    assert (problem["code"], words in problem["detail"]) == ("columns_differ", True), problem


def test_a_bad_request_to_join_is_refused(service):
    part = service.upload("x,y\n1,2")
    refusal(joined(service), 422)
    refusal(joined(service, part, {"id": "ds_0"}), 404)
    refusal(joined(service, part, options={"decimal": ","}), 422)
    refusal(joined(service, part, options={"types": {"z": "number"}}), 422)


def test_an_upload_like_a_model_is_read_as_its_training_file_was(service):
    lines = (f"{n + 5}/01/2024,{n % 3},{n if n else -999},{n * n}" for n in range(20))
    options = {"missing": ["-999"], "types": {"grade": "category"}}
    model = service.train(
        service.upload("\n".join(["day,grade,x,y", *lines]), options=options), "y"
    )
    text = "day,grade,x,y,extra\n01/02/2024,2,-999,1,a\n02/02/2024,1,4,2,b\n"
    response = service.client.post("/v1/datasets", params={"like": model["id"]}, content=text)
    first, _ = rows_of(service, body(response, 201))
    assert first == {"day": "2024-02-01T00:00:00Z", "grade": "2", "x": None, "y": 1}


def week(number, price=1):
    """The id and the week's number grow without any change of unit."""
    rng = np.random.default_rng(number)
    prices = (price * rng.lognormal(3, 0.5, 50)).round(2).tolist()
    return [{"id": 50 * number + n, "week": number, "price": x} for n, x in enumerate(prices)]


def test_a_part_in_another_unit_needs_force(service):
    assert body(joined(service, week(0), week(1), week(50, price=1.5)), 201)["findings"] == []
    problem = refusal(joined(service, week(0), week(1, price=100)), 422)
    assert problem["code"] == "columns_differ"
    assert re.search(r"'price' is about (9\d|1[012]0) times larger", problem["detail"]), problem
    assert body(joined(service, week(0), week(1, price=100), force=True), 201)["rows"] == 100


def test_rows_that_are_joined_twice_are_reported(service):
    def coarse(seed):
        return [
            dict(zip("abc", row, strict=True))
            for row in np.random.default_rng(seed).integers(3, size=(200, 3)).tolist()
        ]

    def findings(*parts):
        return [
            (f["code"], f["message"].split(" rows")[0])
            for f in body(joined(service, *parts), 201)["findings"]
        ]

    assert findings(week(1), week(2), week(1)[::-1]) == [("duplicate_rows", "50 of the 50")]
    assert findings(week(1), week(1)[20:] + week(2)) == [("duplicate_rows", "30 of the 80")]
    assert findings(coarse(0), coarse(1), coarse(2)) == []
    assert findings(coarse(0), coarse(0)[::-1]) == [("duplicate_rows", "200 of the 200")]
