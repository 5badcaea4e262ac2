import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from slopewise.store.database import SQLITE_FILE
from tests.loop.clock import let_hours_pass
from tests.models.customers import CUSTOMER, customers, to_csv
from tests.service import LINE, body, refusal, wait_until

INPUTS = {"columns": ["tenure", "fee", "contract", "paperless", "joined"]}


def traffic(service, model, **span):
    return service.get(f"/v1/models/{model['id']}/traffic", **span)


def stored(service, sql, *values):
    with closing(sqlite3.connect(service.data_dir / SQLITE_FILE, timeout=30)) as db, db:
        return db.execute(sql, values).fetchall()


@pytest.mark.parametrize("target", ["spend", "churn", "tier"])
def test_every_way_of_asking_counts_as_an_evaluation_of_the_same_rows(service, target):
    model = service.train(service.upload(customers(200)), target, name=uuid4().hex, features=INPUTS)
    assert [traffic(service, model)[key] for key in ("rows", "drift", "findings")] == [0, [], []]
    rows = (
        customers(90, seed=1)
        + [CUSTOMER | {"contract": "Weekly", "spend": 1.5, "churn": "no", "tier": "gold"}] * 30
    )
    path, given = f"/v1/models/{model['id']}/predict", []
    for part in [*([row] for row in rows[:30]), rows[30:35], rows[35:60]]:
        given += service.predict(model["id"], part)
    given += body(service.client.post(path, files={"file": to_csv(rows[60:80])}))["predictions"]
    request = {"dataset_id": service.upload(rows[80:])["id"]}
    given += body(service.client.post(path, json=request))["predictions"]
    refusal(service.client.post(path, json={"rows": rows, "strict": True}), 422)

    request = {"dataset_id": service.upload(rows)["id"]}
    expected = body(service.client.post(f"/v1/models/{model['id']}/evaluate", json=request))
    found = traffic(service, model)
    assert (found["rows"], sum(hour["rows"] for hour in found["hours"])) == (120, 120)
    since = {each["column"]: each.pop("since") for each in found["drift"]}
    moved = {name for finding in found["findings"] for name in finding["columns"]}
    assert {name for name in since if since[name]} == moved
    assert (found["drift"], found["score_psi"]) == (expected["drift"], expected["score_psi"])
    assert found["warnings"]["unseen_category"] == 30
    assert sum(found["warnings"].values()) == sum(len(each["warnings"]) for each in given)
    assert ["contract"] in [finding["columns"] for finding in found["findings"]]
    later = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    assert traffic(service, model, since=later)["rows"] == 0
    assert traffic(service, model, until="2020-01-01")["rows"] == 0


def test_psi_is_the_textbook_sum_and_reaches_prometheus(service):
    rows = [{"x": "ab"[n < 20], "y": n} for n in range(100)]
    model = service.train(service.upload(rows), "y", name=uuid4().hex)
    service.predict(model["id"], [{"x": "a"}, {"x": "b"}] * 5_000)
    psi = (0.5 - 0.8) * np.log(0.5 / 0.8) + (0.5 - 0.2) * np.log(0.5 / 0.2)
    [drift] = traffic(service, model)["drift"]
    assert (drift["column"], drift["psi"]) == ("x", pytest.approx(psi))
    text = service.client.get("/metrics").text
    gauges = {
        family.name.removeprefix("slopewise_traffic_"): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels == {"model_id": model["id"]}
    }
    expected = {"rows": 10_000, "drifted_columns": 1, "largest_psi": psi, "score_psi": psi}
    assert gauges == pytest.approx(expected)


def test_a_bad_hour_after_a_calm_week_is_named_and_dated(service):
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        drawn = zip(
            rng.uniform(30, 200, count).tolist(), rng.integers(3, size=count).tolist(), strict=True
        )
        return [{"area": x, "city": "ABC"[n], "y": 3 * x + 100 * n} for x, n in drawn]

    model = service.train(service.upload(rows(500, 0)), "y", name=uuid4().hex)
    for day in range(1, 8):
        service.predict(model["id"], rows(1_000, day))
        assert traffic(service, model)["findings"] == []
        let_hours_pass(service, model["id"], 24)
    bad = [
        row | {"area": 100 * row["area"]} | ({"city": "D"} if n % 20 < 3 else {})
        for n, row in enumerate(rows(400, 8))
    ]
    service.predict(model["id"], bad)
    found = traffic(service, model)
    assert [finding["columns"] for finding in found["findings"]] == [["area"], ["city"]]
    assert {each["since"] for each in found["drift"]} == {found["hours"][-1]["start"]}


@pytest.mark.extended
def test_counts_add_up_across_processes_outlast_trouble_and_end_when_they_should(start_service):
    one = start_service(database_url=None)
    other = start_service(workers=0, data_dir=one.data_dir, database_url=None)
    rows = [row | {"city": "Lyon" if row["x"] % 2 else "Lille"} for row in LINE * 5]
    model = one.train(one.upload(rows), "y")
    for service in (one, other):
        service.predict(model["id"], [{"x": 2, "city": "Secretville"}, {"x": 3, "city": "Lyon"}])
    wait_until(lambda: traffic(one, model)["rows"] == 4)

    # Every attempt to save now fails, and the counts wait.
    stored(one, "ALTER TABLE traffic RENAME TO away")
    for _ in range(3):
        one.predict(model["id"], rows[:1])
        refusal(one.client.get(f"/v1/models/{model['id']}/traffic"), 503)
    stored(one, "ALTER TABLE away RENAME TO traffic")
    one.predict(model["id"], rows[:1])
    one.stop()
    assert traffic(other, model)["rows"] == 8
    for warnings, cells in stored(one, "SELECT warnings, cells FROM traffic"):
        assert b"Secretville" not in warnings.encode() + zlib.decompress(cells)

    stored(one, "UPDATE traffic SET hour = hour - 24 * 90")
    assert traffic(other, model)["rows"] == 0
    one.start().predict(model["id"], rows[:1])
    wait_until(lambda: stored(one, "SELECT sum(rows) FROM traffic") == [(1,)])
    other.predict(model["id"], rows[:1])
    one.client.delete(f"/v1/models/{model['id']}")
    other.stop()
    assert stored(one, "SELECT * FROM traffic") == []
    assert "could not be saved" not in one.log() + other.log()
