"""Rates, reasons and tables, over HTTP."""

import csv
import io
import re
from math import log2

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


@pytest.fixture(scope="module")
def scorecard(service):
    steps = [
        {"op": "bin", "column": "income", "edges": [25_000, 40_000]},
        {"op": "bin", "column": "debt_ratio", "edges": [0.2, 0.35, 0.5]},
        {"op": "bin", "column": "late_payments", "edges": [1]},
    ]
    loans = service.upload(ROOT / "examples/loans.csv")
    return service.train(loans, "defaulted", features={"steps": steps}, threshold=0.1)


def test_an_applicants_whole_points_are_the_sum_of_the_printed_lines(service, scorecard):
    scale = {"pdo": 40, "whole_points": True}
    path = f"/v1/models/{scorecard['id']}/export"
    table = service.client.get(path, params={"format": "table", **scale}).text
    card = {
        (x["effect"], x["level"]): float(x["points"]) for x in csv.DictReader(io.StringIO(table))
    }
    lines = [("income", "[25000, 40000)"), ("debt_ratio", "[0.5, inf)"), ("home", "own")]
    lines += [("late_payments", "(-inf, 1)"), ("(base)", "")]
    applicant = {"income": 30_000, "debt_ratio": 0.6, "late_payments": 0, "home": "own"}
    [whole] = service.predict(scorecard["id"], [applicant], **scale)
    assert whole["points"] == sum(card[line] for line in lines)
    [exact] = service.predict(scorecard["id"], [applicant], points=True)
    chances = exact["probabilities"]
    assert exact["points"] == pytest.approx(600 + 20 * log2(chances["no"] / chances["yes"] / 50))
    assert exact["cut_off"] == pytest.approx(600 + 20 * log2(9 / 50))


def test_a_file_gets_points_and_only_the_adverse_reasons(service, scorecard, frequency):
    answer = service.client.post(
        f"/v1/models/{scorecard['id']}/predict",
        files={"file": (ROOT / "examples/loans.csv").read_bytes()},
        params={"reasons": 3, "reasons_direction": "up", "points": True},
        headers={"Accept": "text/csv"},
    )
    rows = list(csv.DictReader(io.StringIO(answer.text)))
    for row in rows:
        assert (row["prediction"] == "yes") == (float(row["points"]) <= float(row["cut_off"]))
    given = [(row["reason_2"], row["reason_2_contribution"]) for row in rows]
    assert ("", "") in given
    assert min(float(size) for name, size in given if name) > 0
    asked = {"rows": [POLICY], "points": True}
    refused = service.client.post(f"/v1/models/{frequency['id']}/predict", json=asked)
    assert "Only two classes have points" in refusal(refused, 422)["detail"]


def test_the_report_shows_an_edit_and_has_no_scores_for_an_edited_export(
    service, claims, frequency
):
    def report(model):
        path = f"/v1/models/{model['id']}/export"
        return service.client.get(path, params={"format": "report"}).text

    edits = [{"op": "fix", "term": "area=city", "relativity": 1.25}]
    edited = service.train(claims, "claims", like=frequency["id"], edits=edits)
    assert edited["edits"][0]["summary"] in report(edited)
    assert re.search(r"<td>city \(fixed\)</td><td[^>]*>1\.250*<", report(edited))

    export = service.get(f"/v1/models/{frequency['id']}/export")
    export["model"]["base"][0] += 1
    imported = body(service.client.post("/v1/models", json=export), 201)
    assert "It has no scores." in report(imported)
    assert "Unseen rows" not in report(imported)
