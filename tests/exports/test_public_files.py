"""Models trained over HTTP on files as their makers saved them, and exported over HTTP."""

import csv
from dataclasses import dataclass

import pytest

from slopewise.engine.data.target import label_text
from tests.data import public
from tests.exports.running import (
    assert_same_objects,
    assert_same_rows,
    run_python,
    without_warnings,
)

SPECS = {
    "Telco-Customer-Churn.csv": {
        "target": "Churn",
        "features": {
            "steps": [
                {"op": "log1p", "column": "TotalCharges", "as": "spent"},
                {"op": "bin", "column": "spent"},
                {"op": "bin", "column": "tenure", "keep": True},
                {"op": "cross", "columns": ["tenure", "Contract", "InternetService"]},
            ]
        },
    },
    "SeoulBikeData.csv": {"target": "Rented Bike Count"},
    "AirQualityUCI.csv": {"target": "AH", "features": {"exclude": ["Time"]}},
    "penguins.csv": {"target": "species", "features": {"search": True}},
    "auto-mpg.csv": {"task": "clustering", "clusters": {"k": 4}},
}


@dataclass
class Trained:
    model: dict
    cells: list
    """Some rows as the file spells them, which is how a database's CSV import leaves them."""
    typed: list
    expected: list


@pytest.fixture(scope="module", params=SPECS)
def trained(request, service):
    path = public(f"tables/{request.param}")
    dataset = service.upload(path)
    model = service.train(dataset, **SPECS[request.param])
    with path.open(encoding=dataset["read_as"]["encoding"], newline="") as file:
        rows = list(csv.DictReader(file, delimiter=dataset["read_as"]["delimiter"]))[:500]
    names = [column["name"] for column in model["inputs"] if column["name"] in rows[0]]
    cells = [{name: row[name] for name in names} for row in rows]
    items = service.get(f"/v1/datasets/{dataset['id']}/rows", limit=500)["items"]
    typed = [{name: row[name] for name in names} for row in items]
    return Trained(model, cells, typed, without_warnings(service.predict(model["id"], typed)))


def export(service, trained, **query):
    return service.client.get(f"/v1/models/{trained.model['id']}/export", params=query).text


def test_the_python_module_agrees_with_the_service(service, trained):
    answers = run_python(export(service, trained, format="python"), trained.cells + trained.typed)
    assert_same_objects(answers, 2 * trained.expected)


def test_the_query_agrees_with_the_service(service, trained, database):
    query = export(service, trained, format="sql", dialect=database.dialect)
    positive = trained.model["positive_class"]
    for rows in (trained.cells, trained.typed):
        database.load(rows)
        assert_same_rows(database.run(query), trained.expected, positive and label_text(positive))
