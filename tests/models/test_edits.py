"""Edits, refits and edited exports, over HTTP."""

import json
from math import log

import numpy as np
import polars as pl
import pytest

from tests.data import ROOT
from tests.service import body, refusal

BANDS = {"op": "bin", "column": "driver_age", "edges": [25, 35, 50, 70]}
CURVE = {"op": "curve", "column": "power", "knots": [40, 90, 150]}
SPEC = {
    "exposure_column": "years",
    "description": "Claims per year",
    "features": {"exclude": ["cost"], "steps": [BANDS, CURVE]},
    "penalty": {"strength": 0},
}
RURAL = {"op": "fix", "term": "area=rural", "relativity": 0.8}


@pytest.fixture(scope="module")
def claims(service):
    return service.upload((ROOT / "examples/claims.csv").read_bytes())


@pytest.fixture(scope="module")
def tariff(service, claims):
    return service.train(claims, "claims", name="edited-tariff", **SPEC)


@pytest.fixture(scope="module")
def fixed(service, claims, tariff):
    return service.train(claims, like=tariff["id"], edits=[RURAL])


def weights(model):
    return {weight["term"]: weight for weight in model["weights"]}


def summaries(model):
    return [edit["summary"] for edit in model["edits"]]


def test_an_edit_says_what_was_changed_and_what_it_cost(tariff, fixed):
    rural = weights(fixed)["area=rural"]
    assert (rural["relativity"], rural["fixed"], rural["std_error"]) == (0.8, True, None)
    assert weights(fixed).keys() == weights(tariff).keys()
    before, after = (model["metrics"]["validation"]["deviance"] for model in (tariff, fixed))
    assert fixed["edits"] == [
        {
            "summary": "Fixed area=rural at -0.2231 (a relativity of 0.8) against area=city.",
            "columns": ["area"],
            "cost": pytest.approx(after / before - 1),
        }
    ]
    assert fixed["origin"]["model"] == f"edited-tariff@{tariff['version']}"
    assert (
        f"raised the deviance on unseen rows by {after / before - 1:.2%}"
        in (fixed["origin"]["summary"])
    )
    assert fixed["description"] == "Claims per year"


def test_edits_add_up_and_survive_retraining(service, claims, fixed):
    edits = [
        {"op": "move", "column": "driver_age", "from": 25, "to": 23},
        {"op": "move", "column": "power", "from": 90},
        {"op": "merge", "column": "area", "levels": ["city", "town"]},
    ]
    edited = service.train(claims, like=fixed["id"], edits=edits)
    assert summaries(edited) == [
        *summaries(fixed),
        "Moved the edge of driver_age at 25 to 23.",
        "Removed the knot of power at 90.",
        "Merged the levels {city, town} of area.",
    ]
    rows = pl.read_csv(ROOT / "examples/claims.csv").head(2_500).with_columns(extra=pl.col("cost"))
    later = service.train(service.upload(rows.write_csv()), like=edited["id"])
    assert later["edits"] == edited["edits"]
    assert weights(later).keys() == weights(edited).keys()
    assert weights(later)["area=rural"]["weight"] == log(0.8)
    assert later["intercept"] != edited["intercept"]


def test_another_base_level_keeps_every_price(service, claims, fixed):
    edit = {"op": "base", "column": "area", "level": "rural"}
    rebased = service.train(claims, like=fixed["id"], edits=[edit])
    assert weights(rebased)["area=city"]["relativity"] == pytest.approx(1.25)
    assert "Made rural the base level of area." in summaries(rebased)
    assert "cost nothing" in rebased["origin"]["summary"]
    rows = [{"driver_age": 30, "power": 80, "area": area} for area in ("city", "town", "rural")]
    before, after = ([p["value"] for p in service.predict(m["id"], rows)] for m in (fixed, rebased))
    assert after == pytest.approx(before)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"edits": [RURAL | {"term": "area=rurl"}]}, "unknown_term", "'area=rural'"),
        ({"features": {"fixed": {"colour": 1}}}, "unknown_term", "'colour'"),
        ({"edits": [RURAL | {"term": "area=city"}]}, "invalid_spec", "is the base level"),
        ({"edits": [{"op": "move", "column": "power", "from": 7}]}, "invalid_spec", "40.0, 90.0"),
        ({"edits": [{"op": "move", "column": "power", "to": 90}]}, "invalid_spec", "no repeats"),
        ({"edits": [{"op": "drop", "columns": ["cost"]}]}, "unknown_term", "no effect of 'cost'"),
        ({"refit": True, "features": {"search": True}}, "invalid_spec", "cannot search"),
        ({"refit": True, "like": None, "target": "claims"}, "invalid_spec", "Name it in `like`"),
    ],
)
def test_a_bad_edit_is_refused_before_it_is_queued(service, claims, tariff, fields, code, words):
    problem = refusal(service.post_job(claims, **{"like": tariff["id"]} | fields), 422)
    assert problem["code"] == code
    assert words in problem["detail"]


def bumpy(rows, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, 4)).round(4)
    y = 2 * np.abs(x[:, 0]) + 2 * (x[:, 1] > 0) * (x[:, 2] > 0) + random.normal(size=rows)
    return pl.DataFrame({**dict(zip("abcd", x.T, strict=True)), "y": y})


@pytest.fixture(scope="module")
def searched(service):
    dataset = service.upload(bumpy(400, 0).write_csv())
    return service.train(dataset, "y", features={"search": True, "search_tolerance": 0})


def test_a_refit_on_the_rows_that_chose_its_steps_keeps_their_honest_score(service, searched):
    dataset = service.upload(bumpy(400, 0).reverse().write_csv())
    refit = service.train(dataset, like=searched["id"], refit=True)
    assert (refit["steps"], refit["penalty"]) == (searched["steps"], searched["penalty"])
    honest = searched["metrics"]["validation"]["rmse"]
    assert refit["metrics"]["validation"]["rmse"] == honest
    edited = service.train(dataset, like=refit["id"], edits=[{"op": "drop", "columns": ["a"]}])
    cost = edited["origin"]["cost"]
    assert edited["metrics"]["validation"]["rmse"] == pytest.approx(honest * (1 + cost))
    assert summaries(edited) == ["Dropped the effect of a."]
    assert cost > 0.05
    assert ["a"] not in [weight["columns"] for weight in edited["weights"]]


def test_a_refit_is_scored_only_on_the_rows_that_are_new(service, searched):
    joined = service.upload(pl.concat([bumpy(400, 0), bumpy(300, 1)]).write_csv())
    first = service.train(joined, like=searched["id"], refit=True)
    second = service.train(joined, like=first["id"])
    for model in (first, second):
        assert model["steps"] == searched["steps"]
        assert (model["fit"]["rows"], model["metrics"]["validation"]["rows"]) == (700, 300)


def imported(service, document):
    return body(service.client.post("/v1/models", json=document, params={"name": "typed"}), 201)


def test_an_export_that_was_only_rewritten_keeps_its_scores(service, fixed):
    text = service.client.get(f"/v1/models/{fixed['id']}/export").text
    document = json.loads(text, object_pairs_hook=lambda pairs: dict(pairs[::-1]))
    document["model"]["description"] = "Approved"
    copy = imported(service, document)
    for field in ("metrics", "weights", "edits", "findings"):
        assert copy[field] == fixed[field]


@pytest.mark.parametrize("has_checksum", [True, False])
def test_an_edited_export_loses_its_scores_and_says_so(service, claims, tariff, has_checksum):
    document = service.get(f"/v1/models/{tariff['id']}/export")
    [area] = (
        g for g in document["model"]["groups"] if g["keys"] and g["keys"][0]["name"] == "area"
    )
    area["weights"][1] = [0.405]
    copy = imported(service, document | ({} if has_checksum else {"checksum": None}))
    assert weights(copy)["area=rural"]["weight"] == 0.405
    assert [finding["code"] for finding in copy["findings"]] == ["edited_export"]
    assert {weight["p_value"] for weight in copy["weights"]} == {None}
    assert (copy["metrics"]["validation"], copy["metrics"]["train"]["rmse"]) == (None, None)
    assert not copy["has_intervals"]
    path = f"/v1/models/{copy['id']}"
    evaluation = body(service.client.post(f"{path}/evaluate", json={"dataset_id": claims["id"]}))
    assert evaluation["metrics"]["deviance"] > tariff["metrics"]["train"]["deviance"]
    again = imported(service, service.get(f"{path}/export"))
    assert again["findings"] == copy["findings"]


def csv_of(**columns):
    return pl.DataFrame(columns).write_csv().encode()


def amounts(link):
    """Amounts that are never negative, with one that was typed with four digits too many."""
    random = np.random.default_rng(0)
    a, b = random.uniform(0, 10, (2, 600))
    if link == "log":
        y = np.exp(0.3 * a + 0.2 * b + random.normal(0, 0.1, 600))
    else:
        y = np.maximum(4 * a + b - 6 + random.normal(size=600), 0)
    y[17] = 555_555
    return csv_of(a=a, b=b, y=y)


def answers(service, model):
    return [x["value"] for x in service.predict(model["id"], [{"a": a, "b": 0} for a in (0, 5)])]


@pytest.mark.parametrize("link", ["identity", "log"])
@pytest.mark.parametrize("spec", [{}, {"penalty": {"strength": 0.001}}], ids=["default", "fixed"])
def test_later_versions_on_the_same_rows_answer_as_the_first_did(service, link, spec):
    dataset = service.upload(amounts(link))
    first = service.train(dataset, "y", **spec)
    assert first["fit"]["rows"] == (600 if spec else 599)
    assert first["family"] == ("poisson" if link == "log" and not spec else "gaussian")
    refit = service.train(dataset, like=first["id"], refit=True)
    for later in (refit, *(service.train(dataset, like=m["id"]) for m in (first, refit))):
        assert later["fit"]["rows"] == first["fit"]["rows"]
        assert later["floor"] == pytest.approx(first["floor"], abs=0.01)
        assert answers(service, later) == pytest.approx(answers(service, first), rel=0.02, abs=0.01)


def test_a_family_that_a_refit_names_keeps_every_outcome(service):
    dataset = service.upload(amounts("identity"))
    first = service.train(dataset, "y")
    named = service.train(dataset, like=first["id"], refit=True, family="gaussian")
    assert (named["fit"]["rows"], named["floor"]) == (600, None)


def test_a_refitted_tariff_still_predicts_the_total_cost(service, claims):
    spec = {"family": "tweedie", "exposure_column": "years", "features": {"exclude": ["claims"]}}
    first = service.train(claims, "cost", **spec)
    refit = service.train(claims, like=first["id"], refit=True)
    rows = pl.read_csv(ROOT / "examples/claims.csv")
    predicted = service.predict(refit["id"], rows.drop("cost", "claims").to_dicts())
    assert sum(x["value"] for x in predicted) == pytest.approx(rows["cost"].sum(), rel=1e-4)


def test_kept_steps_do_not_flatter_the_score_for_new_groups(service):
    random, who = np.random.default_rng(0), np.tile(np.arange(30), 20)
    traits = {f"trait{k}": random.normal(size=30)[who] for k in range(6)}
    y = random.normal(size=30)[who] + random.normal(0, 0.3, 600)
    dataset = service.upload(csv_of(**traits, patient_id=[f"p{k}" for k in who], y=y))
    features = {"search": True, "exclude": ["patient_id"]}
    first = service.train(dataset, "y", features=features, validation={"infer_groups": False})
    refit = service.train(dataset, like=first["id"], refit=True)
    again = service.train(dataset, like=refit["id"])
    own, *later = (
        next(x["message"] for x in model["findings"] if x["code"] == "dependent_rows")
        for model in (first, refit, again)
    )
    assert later == 2 * [f"This was measured on {first['name']}@{first['version']}. {own}"]
