import copy
import random
from uuid import uuid4

import pytest

from tests.models.customers import CUSTOMER, customers, to_csv
from tests.service import body, refusal

ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 10**6, 2**63, 0.5, 1e-320, 1e149, -1e149, 1e308, -1e308),
    *("", " ", "tenure", "contract", "joined", "x'\"\\\n", "\0", "number", "category", "datetime"),
    *([], [[]], [0], [[0]], [""], {}, {"op": "column", "name": "fee"}),
]


def export(service, model):
    return service.get(f"/v1/models/{model['id']}/export")


def post(service, document, **params):
    return service.client.post("/v1/models", json=document, params=params)


def test_an_export_comes_back_as_the_same_model(service, any_model):
    document, name = export(service, any_model), uuid4().hex
    response = post(service, document, name=name)
    imported = body(response, 201)
    assert service.get(response.headers["location"]) == imported
    assert (imported["name"], imported["version"], imported["job_id"]) == (name, 1, None)
    assert imported["weights"] == any_model["weights"]
    assert export(service, imported) == document | {"name": name}
    rows = customers(20, seed=3)
    assert service.predict(name, rows) == service.predict(any_model["id"], rows)


def test_an_import_is_the_next_version_of_the_name_that_it_carries(service, regression):
    document = export(service, regression) | {"name": uuid4().hex}
    assert [body(post(service, document), 201)["version"] for _ in range(2)] == [1, 2]
    del document["name"]
    assert body(post(service, document), 201)["name"] == "imported-spend"


def test_a_newer_format_is_refused_as_such(service, regression):
    document = export(service, regression) | {"format_version": 99, "from_the_future": 1}
    assert refusal(post(service, document), 422)["code"] == "newer_format"


def test_a_schema_must_cover_the_inputs_and_nothing_is_stored_otherwise(service, regression):
    document, name = export(service, regression), uuid4().hex
    del document["schema"]["columns"][0]
    assert "'tenure'" in refusal(post(service, document, name=name), 422)["detail"]
    assert service.get("/v1/models", name=name)["items"] == []


def mutate(document, rng):
    """Change one place, found by a random walk down. Returns a description of the change."""
    parent, path = document, [rng.choices(["model", "schema"], [5, 1])[0]]
    if path == ["model"] and rng.random() < 0.6:
        parent, path = document["model"], ["model", rng.choice(["groups", "groups", "inputs"])]
    while (node := parent[path[-1]]) and isinstance(node, dict | list) and rng.random() < 0.9:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        parent, path = node, [*path, rng.choice(keys)]
    key, choice = path[-1], rng.random()
    if choice < 0.15:
        del parent[key]
        return f"{path} removed"
    if choice < 0.3 and isinstance(parent, list):
        parent.insert(key, node)
        return f"{path} doubled"
    alike = [value for value in ODD_VALUES if isinstance(value, str) == isinstance(node, str)]
    parent[key] = rng.choice(alike)
    return f"{path} = {parent[key]!r}"


def try_every_route(service, model, dataset):
    url, client = f"/v1/models/{model['id']}", service.client
    rows = [CUSTOMER, CUSTOMER | {"fee": None, "contract": "New", "tenure": 1e6}]
    views = ["weights", "effects", "boundary", "path", "surface", "export", "export?format=python"]
    views += [f"export?format=sql&dialect={dialect}" for dialect in ("sqlite", "postgresql")]
    return [
        *(client.get(f"{url}/{view}") for view in views),
        client.get("/v1/models", params={"limit": 1}),
        client.post(f"{url}/predict", json={"rows": rows[:1]}),
        client.post(f"{url}/predict", json={"rows": rows, "explain": True}),
        client.post(f"{url}/predict", json={"rows": rows, "interval": 0.9}),
        client.post(f"{url}/predict", content=to_csv(rows), headers={"Accept": "text/csv"}),
        client.post(f"{url}/evaluate", json={"dataset_id": dataset["id"]}),
        client.delete(url),
    ]


@pytest.mark.parametrize("rounds", [15, pytest.param(400, marks=pytest.mark.extended)])
def test_a_damaged_export_is_refused_or_works_everywhere(service, dataset, any_model, rounds):
    original, rng = export(service, any_model), random.Random(rounds)
    failures, refused = [], 0
    for _ in range(rounds):
        document = copy.deepcopy(original)
        change = mutate(document, rng)
        responses = [post(service, document, name="damaged")]
        if responses[0].status_code == 201:
            responses += try_every_route(service, responses[0].json(), dataset)
        refused += responses[0].status_code == 422
        failures += [(change, r.url.path) for r in responses if r.status_code >= 500]
    assert failures == []
    assert 0 < refused < rounds
