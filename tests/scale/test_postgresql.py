import json

import pytest

from tests.faults.processes import costs
from tests.service import LINE, body, refusal

pytestmark = pytest.mark.extended


def test_four_workers_run_200_jobs_once_each_through_a_crash_of_the_database(
    postgresql, start_service
):
    api = start_service(workers=0, database_url=postgresql.url)
    dataset = api.upload(LINE)
    posted = [api.start_job(dataset, "y", name="line") for _ in range(200)]
    pool = start_service(workers=4, database_url=postgresql.url, data_dir=api.data_dir)
    api.finish(posted[60])

    postgresql.crash()
    assert refusal(api.client.get("/v1/jobs"), 503)["code"] == "database_unavailable"
    assert api.client.get("/ready").status_code == 503
    postgresql.start()

    finished = [api.finish(job) for job in posted]
    assert {job["status"] for job in finished} == {"succeeded"}
    started = [json.loads(line) for line in pool.log().splitlines() if '"job started"' in line]
    # A job that was claimed just before the crash cannot read its dataset, and goes back untrained.
    put_back = [json.loads(line) for line in pool.log().splitlines() if '"postponed"' in line]
    starts = [job["id"] for job in posted] + [event["job_id"] for event in put_back]
    assert sorted(event["job_id"] for event in started) == sorted(starts)
    assert len(put_back) <= 4
    assert len({event["worker_id"] for event in started}) > 1
    models = api.get("/v1/models", limit=200)
    assert models["next_cursor"] is None
    assert {model["job_id"] for model in models["items"]} == {job["id"] for job in posted}
    assert {model["version"] for model in models["items"]} == set(range(1, 201))
    assert len({tuple(costs(api, job)) for job in posted}) == 1


def test_two_services_share_models_and_aliases(postgresql, start_service):
    trains = start_service(database_url=postgresql.url)
    predicts = start_service(workers=0, database_url=postgresql.url)
    for slope in (2, 3):
        rows = [{"x": x, "y": slope * x} for x in range(5)]
        model = trains.train(trains.upload(rows), "y", name="line", penalty={"strength": 0})
        body(trains.client.put("/v1/aliases/line/live", json={"version": model["version"]}))
        assert predicts.predict("line@live", [{"x": 1}])[0]["value"] == pytest.approx(slope)
    trains.client.delete("/v1/models/line@2?force=true")
    refusal(predicts.client.post("/v1/models/line@live/predict", json={"rows": [{"x": 1}]}), 404)
