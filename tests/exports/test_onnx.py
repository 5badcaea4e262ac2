"""ONNX Runtime gives the service's answers, in Python and in Node."""

import json
import subprocess
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from slopewise import Client
from slopewise.engine.model import Input
from slopewise.engine.terms.expressions import CALENDAR_LABELS, Calendar, Levels
from slopewise.errors import InvalidInputError
from slopewise.exports.onnx import to_onnx
from tests.data import ROOT
from tests.engine.prediction.built import group_of, model_of
from tests.exports import cases, test_links
from tests.exports.running import assert_same_objects, schema_of, served, without_warnings
from tests.service import COMMAND, environment

NODE = Path(__file__).with_name("node")
onnxruntime.disable_telemetry_events()


def every_day():
    """Each calendar part around leap days, century years, 1970 and midnight."""
    rng = np.random.default_rng(0)
    keys = [Calendar(column="sold", part=part) for part in CALENDAR_LABELS]
    model = model_of(*(group_of(rng.normal(size=key.size), key) for key in keys))
    years = (1899, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 2369, 2370)
    days = np.concatenate([np.arange(f"{y}", f"{y + 1}", dtype="M8[D]") for y in years])
    moments = days + rng.choice([0, 1, 43_200_000, 86_399_999], len(days)).astype("m8[ms]")
    return model, schema_of(model), [{"sold": x} for x in [*map(str, moments), None]]


def local_times(**rule):
    """Around both of a year's changes of the clock in Paris, and long before and after."""
    hours = np.arange(-120, 121, 30).astype("m8[m]")
    days = "1900-06-01", "2024-03-31", "2024-10-27", "2035-07-01"
    moments = np.concatenate([np.datetime64(f"{day}T01:00:00") + hours for day in days])
    milliseconds = moments.astype("M8[ms]").astype(np.int64).tolist()
    return cells_of("datetime", milliseconds, local=True, **rule)


def cells_of(kind, cells, levels=(), **rule):
    return *cases.one_column(kind, levels, **rule), [{"x": cell} for cell in [*cells, None]]


CASES = {
    **{task: partial(cases.every_term, task) for task in cases.TASKS},
    **{kind: partial(test_links.case, kind) for kind in test_links.SPECS},
    "awkward text": cases.awkward_text,
    "edges": cases.edges_everywhere,
    "very wide": cases.very_wide,
    "every day": every_day,
    "time zone": partial(local_times, time_zone="Europe/Paris"),
    "one offset": partial(local_times, utc_offset=19_800),
    "markers": partial(cells_of, "number", [-999.0, -1.0, 5.0], missing=("-999", "-1", "x")),
    "truths": partial(cells_of, "boolean", ["true", "False", "1", "NO", "NA"], ("false", "true")),
    "spellings": partial(
        cells_of,
        "category",
        ["Zürich", "ZÜRICH", "Zu\u0308rich", "7", "7.0", "NA", "null", "none", "?", "Nice"],
        ("7", "NA", "Zürich"),
        not_missing=("NA",),
        missing=("none",),
    ),
}


@cache
def exported(name):
    """The graph, the rows, and the service's answers."""
    model, schema, rows = CASES[name]()
    return to_onnx(model, schema), rows, served(model, schema, rows)


def columns_of(graph, rows):
    """The rows as the graph declares its inputs, with None for NaN."""
    read = {
        "number": lambda cell: cell,
        "datetime": lambda cell: cell and _unix_seconds(cell),
    }
    return {
        column.name: {"type": "float64", "cells": [read[kind](row[column.name]) for row in rows]}
        if (kind := column.doc_string) in read
        else {"type": "string", "cells": [_text(row[column.name]) for row in rows]}
        for column in onnx.load_from_string(graph).graph.input
    }


def _unix_seconds(cell):
    if isinstance(cell, int):
        return cell / 1000
    moment = datetime.fromisoformat(cell)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _text(cell):
    return "" if cell is None else str(cell)


def run_here(graph, rows):
    session = onnxruntime.InferenceSession(graph)
    feeds = {
        name: np.array(column["cells"], object if column["type"] == "string" else float)[:, None]
        for name, column in columns_of(graph, rows).items()
    }
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_agrees(outputs, expected):
    answers = [{"value": value} for value in outputs["prediction"].tolist()]
    for answer, shares in zip(answers, outputs.get("probabilities", ()), strict=False):
        answer["probabilities"] = dict(zip(expected[0]["probabilities"], shares, strict=True))
    assert_same_objects(answers, expected)


@pytest.mark.parametrize("name", CASES)
def test_python_agrees_with_the_service(name):
    graph, rows, expected = exported(name)

    onnx.checker.check_model(graph, full_check=True)
    assert_agrees(run_here(graph, rows), expected)
    assert_agrees(run_here(graph, rows[:1]), expected[:1])
    assert run_here(graph, [])["prediction"].shape == (0,)


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture(scope="module")
def searched(client):
    """A short and a long searched model of a dated table with gaps, as the service exports them."""
    rng = np.random.default_rng(0)
    table = pd.read_csv(ROOT / "examples" / "churn.csv", nrows=900).drop(columns="customer_id")
    days = rng.integers(700, size=len(table))
    table["day"] = (np.datetime64("2023-01-01") + days).astype(str)
    table["spend"] = rng.normal(size=len(table)) + 5 * (days % 7 == 0)
    table["spend"] += np.sqrt(table["months"]) * (1 + (table["plan"] == "plus"))
    for name in ("months", "plan", "autopay"):
        table[name] = table[name].astype(object).mask(rng.random(len(table)) < 0.1)
    rows = json.loads(table.to_json(orient="records"))
    later = [row | {"contract": "new"} for row in rows[:20]] + rows[20:200]
    found, lengths = [], []
    for tolerance in (0.05, 0):
        features = {"search": True, "search_tolerance": tolerance}
        model = client.train(rows, "spend", features=features, validation={"method": "none"})
        expected = without_warnings(client.predict(model, later))
        found.append((client.export(model, "onnx"), later, expected))
        lengths.append(model.weight_count)
    assert lengths[0] < lengths[1]
    return found


@pytest.mark.extended
def test_searched_models_agree(searched):
    for graph, rows, expected in searched:
        assert_agrees(run_here(graph, rows), expected)


@pytest.mark.extended
def test_node_agrees_with_the_service(searched, tmp_path):
    if not (NODE / "node_modules").exists():
        pytest.skip("Run `npm ci --ignore-scripts` in tests/exports/node.")
    checked, requests = [*map(exported, CASES), *searched], []
    for number, (graph, rows, _) in enumerate(checked):
        (file := tmp_path / f"{number}.onnx").write_bytes(graph)
        requests.append({"file": str(file), "columns": columns_of(graph, rows)})

    # Optimising all of the runtime's WebAssembly would take longer than running these graphs.
    command = ["node", "--liftoff-only", NODE / "predict.mjs"]
    done = subprocess.run(command, input=json.dumps(requests), capture_output=True, text=True)

    assert done.returncode == 0, done.stderr[-2_000:]
    for outputs, (_, rows, expected) in zip(json.loads(done.stdout), checked, strict=True):
        # JSON does not tell 1 from 1.0, and a tensor of booleans holds 0 and 1.
        outputs["prediction"] = np.array(outputs["prediction"], type(expected[0]["value"]))
        if "probabilities" in outputs:
            outputs["probabilities"] = np.reshape(outputs["probabilities"], (len(rows), -1))
        assert_agrees(outputs, expected)


def test_a_column_named_like_an_output_or_a_node_gives_way():
    keys = [Levels(name=name, levels=("a",)) for name in ("prediction", "constant_0", "Add_6")]
    inputs = [Input(name=key.name, type="category", levels=key.levels) for key in keys]
    model = model_of(*(group_of([1, 0], key) for key in keys), inputs=inputs)

    row = {"prediction_input": "a", "constant_0": "a", "Add_6": None}
    assert run_here(to_onnx(model, schema_of(model)), [row])["prediction"] == [2]


def test_a_model_that_reads_nothing_gives_its_constant():
    model = model_of(base=(3,))
    assert run_here(to_onnx(model, schema_of(model)), [])["prediction"] == [3]


def test_the_route_and_the_command_give_a_file_and_refuse_free_text(service, client):
    model = client.train(ROOT / "examples" / "churn.csv", "churned", name="onnx churn")
    response = service.client.get(f"/v1/models/{model.id}/export?format=onnx")

    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"].endswith("onnx_churn_v1.onnx")
    command = [COMMAND, "export", model.id, "--format", "onnx"]
    assert subprocess.check_output(command, env=environment(url=service.url)) == response.content
    described = onnxruntime.InferenceSession(response.content).get_modelmeta().custom_metadata_map
    assert described == {"target": "churned", "classes": '["no", "yes"]'}
    with pytest.raises(InvalidInputError, match="'message' as free text"):
        client.export(client.train(ROOT / "examples" / "messages.csv", "label"), "onnx")
