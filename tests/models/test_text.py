"""A spam filter, from the example file through every route that takes a model."""

import csv
import io

import pytest

from tests.data import ROOT
from tests.engine.texts import ODD_TEXTS
from tests.exports.running import run_python
from tests.service import body, refusal

MESSAGES = (ROOT / "examples" / "messages.csv").read_bytes()
SPAM, HAM = "URGENT! Claim your free prize now", "Sorry, I'm late for dinner. See you soon"
ROWS = [{"message": text} for text in [SPAM, HAM, "", *ODD_TEXTS]]


@pytest.fixture(scope="module")
def dataset(service):
    return service.upload(MESSAGES)


@pytest.fixture(scope="module")
def model(service, dataset):
    return service.train(dataset, "label")


def test_it_needs_only_a_target(service, model):
    assert [step["op"] for step in model["steps"]] == ["words"]
    assert model["inputs"][0]["text"]
    assert model["metrics"]["validation"]["accuracy"] > 0.95
    assert model["findings"] == []
    answers = service.predict(model["id"], ROWS)
    assert [answer["value"] for answer in answers[:2]] == ["spam", "ham"]
    assert not any(answer["warnings"] for answer in answers)


def test_it_names_the_words_that_mattered(service, model):
    [answer] = service.predict(model["id"], ROWS[:1], explain=True)
    assert answer["words"][0]["word"] in ("URGENT", "Claim", "prize", "your")
    [effect] = service.get(f"/v1/models/{model['id']}/effects")["items"]
    assert (effect["kind"], list(effect["top"])) == ("words", ["spam", "ham"])


def test_a_file_is_scored_and_evaluated_as_training_saw_it(service, model, dataset):
    route, asked = f"/v1/models/{model['id']}", {"dataset_id": dataset["id"]}
    scored = service.client.post(
        f"{route}/predict", json=asked | {"explain": True}, headers={"Accept": "text/csv"}
    )
    rows = list(csv.DictReader(io.StringIO(scored.text)))
    accuracy = sum(row["prediction"] == row["label"] for row in rows) / 800
    assert accuracy == pytest.approx(model["metrics"]["train"]["accuracy"])
    assert all(row["words"] and not row["warnings"] for row in rows)
    judged = body(service.client.post(f"{route}/evaluate", json=asked))
    assert judged["metrics"]["log_loss"] == pytest.approx(model["metrics"]["train"]["log_loss"])


def test_the_exports_agree_or_say_why_not(service, model):
    route, served = f"/v1/models/{model['id']}/export", service.predict(model["id"], ROWS)
    source = service.client.get(route, params={"format": "python"}).text
    imported = body(service.client.post("/v1/models", json=service.get(route)), 201)
    for others in (run_python(source, ROWS), service.predict(imported["id"], ROWS)):
        for ours, theirs in zip(served, others, strict=True):
            assert theirs["probabilities"] == pytest.approx(ours["probabilities"], rel=1e-12)
    problem = refusal(service.client.get(route, params={"format": "sql"}), 422)
    assert "'message' as free text" in problem["detail"]


def test_a_cell_of_a_million_characters_trains_and_scores(service):
    long = " ".join(f"w{n}" for n in range(150_000))[:1_000_000]
    content = b"\n".join([*MESSAGES.splitlines()[:60], f"{long},ham".encode()])
    model = service.train(service.upload(content), "label")
    [answer] = service.predict(model["id"], [{"message": long}], explain=True)
    assert model["fit"]["rows"] == 60
    assert len(answer["words"]) <= 50
