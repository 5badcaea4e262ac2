"""A quarter in the life of a model: it is served all week, and a scheduler runs at the weekend."""

import json
import subprocess
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from slopewise.store.database import connect
from tests.scale.servers import PostgreSQL
from tests.service import COMMAND, body, environment

ROWS = 1_000
IN_SQUARE_FEET, MARKET_TURNS = 4, 8
HOURS_IN_A_WEEK = 168


def sales(week):
    """When the market turns, Lyon gains what Paris loses. The houses themselves stay alike."""
    rng = np.random.default_rng(week)
    area, city = rng.uniform(30, 200, ROWS), rng.integers(3, size=ROWS)
    premium = np.array([0, 90, 110] if week >= MARKET_TURNS else [0, 40, 160])[city]
    price = 100 + 3 * area + premium + rng.normal(0, 25, ROWS)
    cities = np.array(["Lille", "Lyon", "Paris"])[city]
    return pl.DataFrame({"area": area.round(1), "city": cities, "price": price.round(1)})


@pytest.fixture(params=["sqlite", "postgresql"])
def service(request, start_service):
    if request.param == "sqlite":
        yield start_service(database_url=None)
        return
    with (
        closing(PostgreSQL()) as server,
        closing(start_service(database_url=server.start().url)) as service,
    ):
        yield service


def let_a_week_pass(service):
    with (
        closing(connect(service.env.get("SLOPEWISE_DATABASE_URL"), service.data_dir)) as database,
        database.write() as db,
    ):
        for hour in db.scalars(sa.text("SELECT DISTINCT hour FROM traffic ORDER BY hour")).all():
            move = "UPDATE traffic SET hour = hour - :week WHERE hour = :hour"
            db.execute(sa.text(move), {"week": HOURS_IN_A_WEEK, "hour": hour})


@pytest.mark.extended
def test_twelve_weeks(service, tmp_path):
    def run(line):
        command, env = [COMMAND, *line.split(), "--json"], environment(url=service.url)
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def named(findings):
        return [(finding["code"], *finding["columns"]) for finding in findings]

    sales(0).write_csv(tmp_path / "0.csv")
    service.train(service.upload(tmp_path / "0.csv"), "price", name="prices")
    body(service.client.put("/v1/aliases/prices/production", json={"version": 1}))
    alarms, decays, exits = {}, {}, {}
    for week in range(1, 13):
        asked = sales(week).drop("price")
        if week == IN_SQUARE_FEET:
            asked = asked.with_columns(pl.col("area") * 10.76)
        rows = asked.to_dicts()
        for part in [*([row] for row in rows[:20]), rows[20:]]:
            service.predict("prices@production", part)
        code, traffic = run("traffic prices@production --days 6 --check")
        assert (traffic["rows"], code) == (ROWS, 6 if traffic["findings"] else 0)
        alarms[week] = named(traffic["findings"])

        sales(week).write_csv(tmp_path / f"{week}.csv")
        dataset = service.upload(tmp_path / f"{week}.csv")
        request = {"dataset_id": dataset["id"]}
        found = body(service.client.post("/v1/models/prices@production/evaluate", json=request))
        decays[week] = named(found["findings"])

        recent = " ".join(f"{earlier}.csv" for earlier in range(max(week - 2, 0), week))
        exits[week], _ = run(f"retrain prices@production {recent} --promote-if-better {week}.csv")
        let_a_week_pass(service)

    assert {week: found for week, found in alarms.items() if found} == {4: [("drift", "area")]}
    assert {week: found for week, found in decays.items() if found} == {
        8: [("degraded",)],
        9: [("degraded",)],
    }
    # Week 9's challenger has seen one week of the new market, and week 10's nothing else.
    assert exits == dict.fromkeys(range(1, 13), 5) | {9: 0, 10: 0}
    moves = service.get("/v1/aliases/prices/production/history")["items"]
    assert [move["version"] for move in moves] == [11, 10, 1]
    assert moves[0]["reason"].startswith("Beat version 10 on 1,000 rows")
    assert service.get("/v1/models/prices@1/traffic")["rows"] == 9 * ROWS
