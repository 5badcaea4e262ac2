"""Rates, reasons and tables, over HTTP."""

import csv
import io

import pytest

from tests.data import ROOT
from tests.service import body, refusal

POLICY = {"driver_age": 22, "power": 120, "area": "city"}
SPEC = {"exposure_column": "years", "features": {"exclude": ["cost"]}}


@pytest.fixture(scope="module")
def claims(service):
    return service.upload((ROOT / "examples/claims.csv").read_bytes())


@pytest.fixture(scope="module")
def frequency(service, claims):
    return service.train(claims, "claims", **SPEC)


def test_a_model_reports_its_family_and_gives_no_rate_without_saying_so(service, frequency):
    assert (frequency["family"], frequency["link"]) == ("poisson", "log")
    assert {"deviance", "d2"} <= frequency["metrics"]["validation"].keys()
    assert all(weight["relativity"] > 0 for weight in frequency["weights"])
    path = f"/v1/models/{frequency['id']}/predict"
    rows = [POLICY, POLICY | {"years": 0.5}]
    rate, half = body(service.client.post(path, json={"rows": rows}))["predictions"]
    assert [(w["code"], w["column"]) for w in rate["warnings"]] == [("missing_value", "years")]
    assert "per unit" in rate["warnings"][0]["message"]
    assert half["value"] == pytest.approx(rate["value"] / 2)

    file = {"file": b"driver_age,power,area\n22,120,city\n"}
    assert body(service.client.post(path, files=file), 422)["code"] == "missing_columns"
    options = {"reasons": 1, "allow_missing": True}
    answer = service.client.post(path, files=file, params=options, headers={"Accept": "text/csv"})
    [row] = csv.DictReader(io.StringIO(answer.text))
    assert (float(row["prediction"]), bool(row["warnings"])) == (rate["value"], True)
    assert row["reason_1"] in POLICY


def test_an_imported_model_gives_the_same_limits_and_reasons(service, frequency):
    copy = body(
        service.client.post("/v1/models", json=service.get(f"/v1/models/{frequency['id']}/export")),
        201,
    )
    asked = {"rows": [POLICY], "interval": 0.9, "reasons": 2}
    first, second = (
        body(service.client.post(f"/v1/models/{model['id']}/predict", json=asked))["predictions"]
        for model in (frequency, copy)
    )
    assert first == second
    assert len(first[0]["reasons"]) == 2


def test_an_evaluation_has_lift_and_deciles_that_add_up(service, claims, frequency):
    path = f"/v1/models/{frequency['id']}/evaluate"
    curves = body(service.client.post(path, json={"dataset_id": claims["id"]}))["curves"]
    deciles = curves["actual_vs_expected"]
    actual, expected = (
        sum(rate * years for rate, years in zip(deciles[side], deciles["exposure"], strict=True))
        for side in ("actual", "expected")
    )
    assert actual == pytest.approx(expected)
    assert curves["lift"]["lift"][10] > 1.5


def test_a_table_is_csv_and_only_two_classes_have_points(service, frequency):
    path = f"/v1/models/{frequency['id']}/export"
    table = service.client.get(path, params={"format": "table"})
    assert table.headers["content-type"].startswith("text/csv")
    assert table.text.startswith("effect,level,rows,weight,relativity")
    problem = refusal(service.client.get(path, params={"format": "table", "pdo": 20}), 422)
    assert problem["code"] == "unsupported_export"


def test_a_target_outside_the_family_is_refused_before_it_is_queued(service, claims):
    problem = refusal(service.post_job(claims, "cost", family="gamma"), 422)
    assert (problem["code"], problem["detail"][:4]) == ("unusable_target", "Row ")


def test_the_report_and_the_pages_get_the_same_charts_and_words(service, claims, frequency):
    path = f"/v1/models/{frequency['id']}"
    report = service.client.get(f"{path}/export", params={"format": "report"})
    assert report.headers["content-type"].startswith("text/html")
    assert f"the table {claims['name']}." in report.text
    page, summary = service.get(f"{path}/effects", html=True), service.get(f"{path}/summary")
    assert summary["purpose"].startswith("Predicts claims per unit of years")
    shared = [page["css"], page["how_to_read"], summary["purpose"], *summary["drivers"]]
    for piece in [*shared, *(effect["html"] for effect in page["items"])]:
        assert piece in report.text
    assert "html" not in service.get(f"{path}/effects")["items"][0]
