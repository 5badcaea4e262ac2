import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.models.customers import to_csv
from tests.service import LINE, body, refusal


def point(service, name, alias, version, **fields):
    return service.client.put(f"/v1/aliases/{name}/{alias}", json={"version": version, **fields})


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


def versions(service, *specs):
    """The name of a model with a version for each spec."""
    name, rows = (
        uuid4().hex,
        [
            {"x": n, "z": n % 3, "y": n * n, "ok": "ab"[n % 2], "size": "SML"[n % 3]}
            for n in range(30)
        ],
    )
    dataset = service.upload(rows)
    for spec in specs:
        service.train(
            dataset, **{"target": "y", "name": name, "features": {"columns": ["x"]}} | spec
        )
    return name


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"target": "ok"}, {}, "a classification of 'ok' would become a regression of 'y'"),
        ({}, {"family": "quantile"}, "the 0.5 quantile"),
        ({}, {"features": {"columns": ["x", "z"]}}, "it would also need 'z'"),
        (
            {"target": "ok", "positive_class": "a"},
            {"target": "ok", "positive_class": "b"},
            "positive class",
        ),
        (
            {"target": None, "task": "clustering", "clusters": {"k": 2}},
            {"target": None, "task": "clustering", "clusters": {"k": 3}},
            "the classes '0' and '1' would become",
        ),
    ],
)
def test_a_move_that_would_break_callers_needs_force(service, first, second, words):
    name = versions(service, first, second)
    body(point(service, name, "live", 1))
    problem = refusal(point(service, name, "live", 2), 409)
    assert (problem["code"], words in problem["detail"]) == ("incompatible_model", True), problem
    assert service.get(f"/v1/models/{name}@live")["version"] == 1
    assert body(point(service, name, "live", 2, force=True))["version"] == 2
    assert service.get(f"/v1/aliases/{name}/live/history")["items"][0]["forced"]


def test_moves_are_checked_against_what_the_caller_saw_and_are_kept(service):
    name = versions(service, {"features": {"columns": ["x", "z"]}}, {}, {})
    path = f"/v1/aliases/{name}/live"
    refusal(service.client.get(f"{path}/history"), 404)
    body(point(service, name, "live", 1, from_version=0))
    for _ in range(2):
        body(point(service, name, "live", 2, from_version=1, reason="Fewer inputs"))
    for stale in (
        point(service, name, "live", 3, from_version=1),
        point(service, name, "live", 3, from_version=0, force=True),
        service.client.delete(path, params={"version": 1}),
    ):
        assert refusal(stale, 409)["code"] == "alias_moved"
    assert refusal(service.client.delete(f"/v1/models/{name}@2"), 409)["code"] == "model_in_use"
    assert service.client.delete(f"/v1/models/{name}@2?force=true").status_code == 204
    moves = service.get(f"{path}/history")["items"]
    assert [(m["from_version"], m["version"], m["forced"], m["reason"]) for m in moves] == [
        (2, None, True, "Deleted with its model"),
        (1, 2, False, "Fewer inputs"),
        (None, 1, False, None),
    ]


def test_of_racing_moves_from_one_version_one_wins(service):
    name = versions(service, {}, {}, {}, {})
    body(point(service, name, "live", 1))
    with ThreadPoolExecutor() as pool:
        moves = pool.map(lambda to: point(service, name, "live", to, from_version=1), [2, 3, 4])
    assert sorted(move.status_code for move in moves) == [200, 409, 409]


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

    one.client.delete("/v1/models/line@production?force=true")
    refusal(ask(other), 404)
    refusal(other.client.post(f"/v1/models/{ids[1]}/predict", json={"rows": LINE}), 404)


def test_a_rollback_to_the_version_that_was_just_live_needs_no_force(service):
    name = versions(service, {"features": {"columns": ["x", "z"]}}, {}, {})
    for version in (1, 2, 1, 2, 3):
        body(point(service, name, "live", version))
    assert not any(
        move["forced"] for move in service.get(f"/v1/aliases/{name}/live/history")["items"]
    )
    assert refusal(point(service, name, "live", 1), 409)["code"] == "incompatible_model"


def test_the_bare_name_skips_a_candidate_until_an_alias_is_moved_to_it(service):
    def serving():
        answer = service.client.post(f"/v1/models/{name}/predict", json={"rows": [{"x": 1}]})
        return body(answer)["model_id"]

    name = versions(service, {"target": "ok", "candidate": True})
    assert f"{name}@1" in refusal(service.client.get(f"/v1/models/{name}"), 404)["detail"]
    first = service.get(f"/v1/models/{name}@1")
    assert service.get(f"/v1/jobs/{first['job_id']}")["spec"]["candidate"]
    dataset = {"id": first["dataset_id"]}
    second = service.train(dataset, like=first["id"])
    third = service.train(dataset, like=name, candidate=True)
    body(service.client.post(f"/v1/models/{name}@3/versions", json={"threshold": 0.2}), 201)
    listed = service.get("/v1/models", name=name)["items"]
    assert [model["candidate"] for model in listed] == [True, True, False, True]
    assert serving() == second["id"]
    body(point(service, name, "live", 3))
    assert serving() == third["id"]


@pytest.mark.parametrize("way", ["one row", "many rows", "file"])
def test_an_unused_input_stops_a_promotion_only_if_callers_have_left_it_out(service, way):
    def ask(version, row):
        path = f"/v1/models/{name}@{version}/predict"
        if way == "file":
            return body(service.client.post(path, files={"file": to_csv([row])}))
        return body(
            service.client.post(path, json={"rows": [row] * (1 if way == "one row" else 50)})
        )

    name = uuid4().hex
    for kinds in (1, 1, 3):
        dataset = service.upload(
            [{"x": n, "z": n % kinds, "y": n + 5 * (n % kinds)} for n in range(30)]
        )
        model = service.train(dataset, "y", name=name)
        assert [column["used"] for column in model["inputs"]] == [True, kinds > 1]
    for alias, version in (("careful", 1), ("thrifty", 2)):
        body(point(service, name, alias, version))
    ask(1, {"x": 1, "Z": 0})
    assert ask(2, {"x": 1})["predictions"][0]["warnings"] == []
    body(point(service, name, "careful", 3))
    assert "'z', which 100%" in refusal(point(service, name, "thrifty", 3), 409)["detail"]
