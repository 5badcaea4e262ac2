import json

import pytest

from tests.service import refusal


def test_other_inputs_are_held_at_the_values_given(service):
    rows = [
        {"a": n % 5, "b": n % 7, "c": n % 4, "side": "pq"[n % 2], "y": n % 5 + n % 4 + 9 * (n % 2)}
        for n in range(60)
    ]
    model = service.train(service.upload(rows), "y")
    path, held = f"/v1/models/{model['id']}/boundary", {"c": "3", "side": "q"}
    plane = service.get(path, x="a", y="b", held=json.dumps(held))
    [corner] = service.predict(model["id"], [{"a": 0, "b": 0} | held])
    assert plane["held"] == {"c": 3, "side": "q"}
    assert plane["values"][0][0] == pytest.approx(corner["value"])
    assert service.get(path, x="a", y="b", held='{"c": null}')["held"]["c"] is None
    for bad in ('{"sied": "q"}', '{"c": "many"}', "[1]", "{"):
        refusal(service.client.get(path, params={"held": bad}), 422)
