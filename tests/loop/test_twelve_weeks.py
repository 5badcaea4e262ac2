"""A quarter in the life of a model: it is served all week, and a scheduler runs at the weekend."""

import json
import subprocess
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from tests.loop.clock import let_hours_pass
from tests.scale.servers import PostgreSQL
from tests.service import COMMAND, body, environment

ROWS = 1_000
IN_SQUARE_FEET, MARKET_TURNS = 4, 8
IN_CENTS, RENAMED, REPEATED, CUMULATIVE = 3, 5, 6, 12
HOURS_IN_A_WEEK = 168
REFUSED = 1


def sales(week, seed=0):
    """When the market turns, Lyon gains what Paris loses. The houses themselves stay alike."""
    rng = np.random.default_rng(week + 100 * seed)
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


class Scheduler:
    """Runs the command as a weekend job would."""

    def __init__(self, service, folder):
        self._folder, self._env = folder, environment(url=service.url)

    def write(self, name, table):
        table.write_csv(self._folder / f"{name}.csv")

    def run(self, line):
        """Returns the exit code, and the JSON that it printed or else its message."""
        command = [COMMAND, *line.split(), "--json"]
        done = subprocess.run(
            command, cwd=self._folder, env=self._env, capture_output=True, text=True
        )
        return done.returncode, json.loads(done.stdout) if done.stdout else " ".join(
            done.stderr.split()
        )

    def retrain(self, files, judge):
        names = " ".join(f"{name}.csv" for name in files)
        return self.run(f"retrain prices@production {names} --promote-if-better {judge}.csv")


def named(findings):
    return [(finding["code"], *finding["columns"]) for finding in findings]


def squared_errors(service, ref, table):
    request = {"rows": table.drop("price").to_dicts()}
    response = service.client.post(f"/v1/models/{ref}/predict?trial=true", json=request)
    answers = body(response)["predictions"]
    return np.square([answer["value"] for answer in answers] - table["price"].to_numpy())


def make_mistakes(scheduler, week):
    """Each comes before the weekend's proper run, and must neither promote nor go unnoticed."""
    if week == IN_CENTS:
        scheduler.write("cents", sales(week - 1).with_columns(pl.col("price") * 100))
        for files, judge in [(["cents"], week), ([week - 2, "cents"], week), ([week], "cents")]:
            code, message = scheduler.retrain(files, judge)
            assert (code, "'price' is about 100 times larger" in message) == (REFUSED, True), (
                message
            )
    if week == RENAMED:
        scheduler.write("renamed", sales(week - 1).rename({"area": "surface"}))
        code, message = scheduler.retrain([week - 2, "renamed"], week)
        assert (code, "'area'" in message, "'surface'" in message) == (REFUSED, True, True), message
    if week == REPEATED:
        code, found = scheduler.retrain([week - 1, week - 1], week)
        assert (code, ("duplicate_rows",) in named(found["model"]["findings"])) == (5, True)
    if week == CUMULATIVE:
        # The challenger has learned the old market again, which is most of the export.
        scheduler.write("export", pl.concat(map(sales, range(week + 1))).sort("price"))
        code, found = scheduler.retrain(range(MARKET_TURNS), "export")
        gap = found["evaluation"]["comparison"]
        assert (code, gap["better"]) == (5, gap["against"])
        assert gap["rows"] == pytest.approx((week - MARKET_TURNS - 1) * ROWS, abs=10)
        assert ("seen_in_training",) in named(found["evaluation"]["findings"])


@pytest.mark.extended
def test_twelve_weeks(service, tmp_path):
    scheduler = Scheduler(service, tmp_path)
    scheduler.write(0, sales(0))
    live = service.train(service.upload(tmp_path / "0.csv"), "price", name="prices")
    body(service.client.put("/v1/aliases/prices/production", json={"version": 1}))
    alarms, decays, exits = {}, {}, {}
    for week in range(1, 13):
        asked = sales(week).drop("price")
        if week == IN_SQUARE_FEET:
            asked = asked.with_columns(pl.col("area") * 10.76)
        rows = asked.to_dicts()
        for part in [*([row] for row in rows[:20]), rows[20:]]:
            service.predict("prices@production", part)
        code, traffic = scheduler.run("traffic prices@production --days 6 --check")
        assert (traffic["rows"], code) == (ROWS, 6 if traffic["findings"] else 0)
        alarms[week] = named(traffic["findings"])

        scheduler.write(week, sales(week))
        request = {"dataset_id": service.upload(tmp_path / f"{week}.csv")["id"]}
        found = body(service.client.post("/v1/models/prices@production/evaluate", json=request))
        decays[week] = named(found["findings"])

        make_mistakes(scheduler, week)
        assert service.get("/v1/models/prices")["id"] == live["id"]
        exits[week], _ = scheduler.retrain(range(max(week - 2, 0), week), week)
        before, live = live, service.get("/v1/models/prices@production")
        assert service.get("/v1/models/prices")["id"] == live["id"]
        # Judged on sales of this week's market that no file has held.
        unseen = sales(week, seed=1)
        gains = squared_errors(service, before["id"], unseen) - squared_errors(
            service, live["id"], unseen
        )
        assert gains.mean() >= -2 * gains.std() / np.sqrt(ROWS)
        let_hours_pass(service, None, HOURS_IN_A_WEEK)

    assert {week: found for week, found in alarms.items() if found} == {4: [("drift", "area")]}
    assert {week: found for week, found in decays.items() if found} == {
        8: [("degraded",)],
        9: [("degraded",)],
    }
    # Week 9's challenger has seen one week of the new market, and week 10's nothing else.
    assert exits == dict.fromkeys(range(1, 13), 5) | {9: 0, 10: 0}
    moves = service.get("/v1/aliases/prices/production/history")["items"]
    assert [move["version"] for move in moves] == [13, 12, 1]
    assert moves[0]["reason"].startswith("Beat version 12 on 1,000 rows")
    assert service.get("/v1/models/prices@1/traffic")["rows"] == 9 * ROWS
