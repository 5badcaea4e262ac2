import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service import LINE, body, refusal


def point(service, name, alias, version):
    return service.client.put(f"/v1/aliases/{name}/{alias}", json={"version": version})


def test_an_alias_is_listed_and_removed(service, regression):
    name = regression["name"]
    alias = {"name": name, "alias": "staging", "version": 1, "model_id": regression["id"]}
    assert body(point(service, name, "staging", 1)) == alias
    assert service.get("/v1/aliases", name=name)["items"] == [alias]
    assert service.get(f"/v1/models/{name}@staging")["aliases"] == ["staging"]
    assert service.client.delete(f"/v1/aliases/{name}/staging").status_code == 204
    refusal(service.client.get(f"/v1/models/{name}@staging"), 404)


@pytest.mark.parametrize(
    ("alias", "version", "status"), [("7", 1, 422), ("a@b", 1, 422), ("ok", 0, 422), ("ok", 9, 404)]
)
def test_a_bad_alias_is_refused(service, regression, alias, version, status):
    refusal(point(service, regression["name"], alias, version), status)


@pytest.mark.extended
def test_moves_and_deletions_hold_at_once_in_another_process(start_service):
    one = start_service()
    database_url = one.env.get("SLOPEWISE_DATABASE_URL")
    other = start_service(workers=0, data_dir=one.data_dir, database_url=database_url)
    ids = {}
    for slope in (1, 2):
        dataset = one.upload([{"x": row["x"], "y": slope * row["x"]} for row in LINE])
        ids[slope] = one.train(dataset, "y", name="line", penalty={"strength": 0})["id"]
    point(one, "line", "production", 1)

    def ask(service):
        return service.client.post("/v1/models/line@production/predict", json={"rows": [{"x": 1}]})

    def serving(service):
        answer = body(ask(service))
        slope = round(answer["predictions"][0]["value"])
        assert answer["model_id"] == ids[slope]
        return slope

    def keep_asking(service):
        while serving(service) and not finished.is_set():
            pass

    finished = threading.Event()
    with ThreadPoolExecutor() as pool:
        traffic = [pool.submit(keep_asking, service) for service in (one, other)]
        try:
            for version in [2, 1] * 10:
                body(point(one, "line", "production", version))
                assert (serving(other), serving(one)) == (version, version)
        finally:
            finished.set()
    for flow in traffic:
        flow.result()

    one.client.delete("/v1/models/line@production")
    refusal(ask(other), 404)
    refusal(other.client.post(f"/v1/models/{ids[1]}/predict", json={"rows": LINE}), 404)
