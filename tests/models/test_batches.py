import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pytest

from tests.models.customers import CUSTOMER, customers, from_csv, to_csv
from tests.service import body, refusal, wait_until

ROWS = customers(30, seed=2)
WANT_CSV = {"Accept": "text/csv"}


def saved(write):
    file = io.BytesIO()
    write(pd.DataFrame(ROWS), file, index=False)
    return file.getvalue()


FILES = {
    "csv": lambda: to_csv(ROWS).encode(),
    "reordered": lambda: to_csv([dict(reversed(row.items())) for row in ROWS]).encode(),
    "semicolons": lambda: to_csv(ROWS, delimiter=";").encode("utf-16"),
    "json": lambda: json.dumps(ROWS).encode(),
    "json lines": lambda: "\n".join(map(json.dumps, ROWS)).encode(),
    "gzip": lambda: gzip.compress(to_csv(ROWS).encode()),
    "xlsx": lambda: saved(pd.DataFrame.to_excel),
    "parquet": lambda: saved(pd.DataFrame.to_parquet),
}
PACKED = {"gzip", "xlsx", "parquet"}


@pytest.fixture
def post(service, regression):
    def post(model=regression, **request):
        return service.client.post(f"/v1/models/{model['id']}/predict", **request)

    return post


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=[pytest.mark.extended] * (kind in PACKED)) for kind in FILES],
)
def test_a_file_in_any_format_scores_as_json_rows_do(service, post, classifier, kind):
    answer = body(post(classifier, files={"file": FILES[kind]()}))
    assert answer["model_id"] == classifier["id"]
    assert answer["predictions"] == service.predict(classifier["id"], ROWS)


@pytest.mark.parametrize("media_type", ["text/csv", "application/x-www-form-urlencoded"])
def test_a_raw_body_takes_its_options_from_the_query(service, post, regression, media_type):
    options = {"explain": True, "interval": 0.9}
    response = post(content=to_csv(ROWS[:1]), params=options, headers={"Content-Type": media_type})
    assert body(response)["predictions"] == service.predict(regression["id"], ROWS[:1], **options)


def test_json_needs_no_content_type(service, post, regression):
    answer = body(post(content=json.dumps({"rows": ROWS})))
    assert answer["predictions"] == service.predict(regression["id"], ROWS)


def test_a_form_can_say_how_to_read_its_file(service, post, regression):
    fields = {"options": json.dumps({"delimiter": "~"}), "explain": "true"}
    answer = body(post(files={"file": to_csv(ROWS, delimiter="~")}, data=fields))
    assert answer["predictions"] == service.predict(regression["id"], ROWS, explain=True)


def test_csv_gives_the_rows_back_with_their_predictions(service, post, classifier):
    table = from_csv(post(classifier, files={"file": to_csv(ROWS)}, headers=WANT_CSV))
    added = ["prediction", "probability_no", "probability_yes", "warnings"]
    assert list(table[0]) == [*ROWS[0], *added]
    for line, row, answer in zip(table, ROWS, service.predict(classifier["id"], ROWS), strict=True):
        assert line["joined"] == row["joined"]
        assert line["prediction"] == answer["value"]
        assert float(line["probability_yes"]) == answer["probabilities"]["yes"]


def test_csv_carries_limits_contributions_and_warnings(service, post, regression):
    request = {"rows": [CUSTOMER | {"contract": "Weekly"}], "interval": 0.9, "explain": True}
    (line,) = from_csv(post(json=request, headers=WANT_CSV))
    (answer,) = body(post(json=request))["predictions"]
    for name in ("lower", "upper", "base"):
        assert float(line[name]) == answer[name]
    assert float(line["contribution_tenure"]) == answer["contributions"]["tenure"]
    assert line["warnings"].startswith("unseen_category: 'contract' is 'Weekly'")


def test_csv_holds_no_formula_and_loses_no_column(post):
    row = CUSTOMER | {"tenure": -500, "=note": "=1+1", "prediction": "earlier"}
    (line,) = from_csv(post(files={"file": to_csv([row])}, headers=WANT_CSV))
    assert not any(text.startswith("=") for text in [*line, *line.values()])
    assert line["tenure"] == "-500"
    assert float(line["prediction"]) < 0
    assert "earlier" in line.values()


def test_json_rows_are_judged_alike_whichever_format_answers(post):
    rows = [CUSTOMER, dict.fromkeys(CUSTOMER), {"tenur": 3, "fee": 30, "note": {"a": 1}}]
    table = from_csv(post(json={"rows": rows}, headers=WANT_CSV))
    values = [answer["value"] for answer in body(post(json={"rows": rows}))["predictions"]]
    assert [float(line["prediction"]) for line in table] == values
    assert "If 'tenur' was meant" in table[2]["warnings"]
    assert table[2]["note"] == '{"a":1}'
    refusal(post(json={"rows": [CUSTOMER, {"colour": "red"}]}, headers=WANT_CSV), 422)


def test_rows_with_no_keys_in_common_cannot_swell_into_a_huge_table(post):
    rows = [{"fee": 30, f"key {n}": 0} for n in range(10_000)]
    problem = refusal(post(json={"rows": rows}, headers=WANT_CSV), 413)
    assert "SLOPEWISE_MAX_JSON_BYTES" in problem["detail"]


def test_a_row_left_out_of_a_file_is_reported_in_either_format(post):
    file = {"file": "contract,tenure,fee\nMonthly,1,30\nMonthly,2,40\nTotal,3,70\n"}
    allowed = {"allow_missing": "true"}
    (finding,) = body(post(files=file, data=allowed))["findings"]
    _, last = from_csv(post(files=file, data=allowed, headers=WANT_CSV))
    assert "Total" in finding["message"]
    assert last["warnings"].endswith(finding["message"])


def test_a_table_that_lacks_inputs_is_refused_unless_that_is_allowed(service, post):
    table = to_csv([CUSTOMER] * 2).replace("tenure", "tenur").replace("fee", "other")
    stored = {"dataset_id": service.upload(table)["id"]}
    for request in ({"files": {"file": table}}, {"json": stored}):
        problem = refusal(post(**request), 422)
        assert problem["code"] == "missing_columns"
        assert all(word in problem["detail"] for word in ("'tenure'", "'fee'", "`allow_missing`"))
        answers = body(post(**request, params={"allow_missing": True}))["predictions"]
        assert ["'tenur'" in answer["warnings"][0]["message"] for answer in answers] == [True] * 2


def test_a_stored_dataset_scores_as_its_rows_do(service, post, dataset, regression):
    request = {"dataset_id": dataset["id"], "interval": 0.5}
    expected = service.predict(regression["id"], customers(300), interval=0.5)
    assert body(post(json=request))["predictions"] == expected
    table = from_csv(post(json=request, headers=WANT_CSV))
    assert [float(line["lower"]) for line in table] == [answer["lower"] for answer in expected]


def test_a_missing_dataset_is_a_404(post):
    assert refusal(post(json={"dataset_id": "ds_gone"}), 404)["code"] == "dataset_not_found"


@pytest.mark.parametrize("table", ["", "colour,size\nred,3\n", "tenure,fee\n3,4\nabc,5\n"])
def test_a_file_that_cannot_be_scored_is_a_422(post, table):
    refusal(post(files={"file": table}, headers=WANT_CSV), 422)


@pytest.mark.extended
def test_a_long_answer_streams_but_a_bad_last_row_is_still_an_error(service, post, regression):
    header, line = to_csv([CUSTOMER]).splitlines(keepends=True)
    clean = header + line * 300_000
    request = {"dataset_id": service.upload(clean)["id"], "explain": True}
    assert post(json=request, headers=WANT_CSV).text.count("\n") == 300_001

    url = f"/v1/models/{regression['id']}/predict"
    with service.client.stream("POST", url, json=request) as abandoned:
        assert next(abandoned.iter_bytes()).startswith(b'{"model_id"')
    wait_until(lambda: not list(service.data_dir.glob("scratch/*/answer")))

    flawed = clean + line.replace("12", "abc")
    request["dataset_id"] = service.upload(flawed)["id"]
    for response in (post(json=request), post(files={"file": flawed}, params={"explain": True})):
        assert "'abc'" in refusal(response, 422)["detail"]


@pytest.mark.extended
def test_a_very_large_json_body_is_answered_like_a_small_one(service, post, regression):
    rows = [row | {"note": "x" * 1_200_000} for row in ROWS]
    answer = body(post(json={"rows": rows, "explain": True}, params={"interval": 0.9}))
    expected = service.predict(regression["id"], ROWS, explain=True, interval=0.9)
    assert answer["predictions"] == expected
    assert "Row 31" in refusal(post(json={"rows": [*rows, {"tenure": "abc"}]}), 422)["detail"]


@pytest.mark.extended
def test_a_very_large_body_is_parsed_elsewhere_however_it_is_sent(
    service, start_service, regression
):
    own = start_service(workers=0)
    exported = service.get(f"/v1/models/{regression['id']}/export")
    url = f"/v1/models/{body(own.client.post('/v1/models', json=exported), 201)['id']}/predict"
    expected = service.predict(regression["id"], [CUSTOMER], explain=True)
    # Parsed, these 35 MB take ten times that.
    content = json.dumps({"rows": [CUSTOMER | {"note": [0.5] * 7_000_000}], "explain": True})
    before = peak_megabytes(own)

    chunked = {"content": iter([content.encode()]), "headers": {"Content-Type": "application/json"}}
    for request in (chunked, {"content": content}):
        assert body(own.client.post(url, **request))["predictions"] == expected
        assert peak_megabytes(own) - before < 200

    lines = f"{json.dumps(CUSTOMER | {'note': 'x' * 10_000})}\n" * 3_500
    assert len(body(own.client.post(url, content=lines))["predictions"]) == 3_500


def peak_megabytes(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def test_a_row_of_gaps_is_answered_in_a_file_but_is_no_row_of_a_dataset(service, post, regression):
    rows = [ROWS[0], dict.fromkeys(ROWS[0]), ROWS[1]]
    answers = body(post(files={"file": to_csv(rows)}))["predictions"]
    assert answers == service.predict(regression["id"], rows)
    stored = body(post(json={"dataset_id": service.upload(to_csv(rows))["id"]}))
    assert stored["predictions"] == [answers[0], answers[2]]


def test_a_chunked_json_body_is_answered(service, post, regression):
    chunks = iter([b'{"rows": ', json.dumps(ROWS).encode(), b"}"])
    answer = body(post(content=chunks, headers={"Content-Type": "application/json"}))
    assert answer["predictions"] == service.predict(regression["id"], ROWS)


def test_a_predict_key_and_the_row_limit_bound_what_can_be_scored(
    service, start_service, regression
):
    exported = service.get(f"/v1/models/{regression['id']}/export")
    own = start_service(workers=0, api_key="a" * 32, predict_key="b" * 32, max_prediction_rows=2)
    model = body(own.client.post("/v1/models", json=exported), 201)
    url, limited = f"/v1/models/{model['id']}/predict", {"Authorization": f"Bearer {'b' * 32}"}
    stored = {"dataset_id": own.upload(ROWS)["id"]}

    assert len(body(own.client.post(url, json=stored))["predictions"]) == len(ROWS)
    refusal(own.client.post(url, json=stored, headers=limited), 403)
    body(own.client.post(url, json={"rows": ROWS[:2]}, headers=limited))
    for request in ({"json": {"rows": ROWS[:3]}}, {"files": {"file": to_csv(ROWS[:3])}}):
        problem = refusal(own.client.post(url, **request), 422)
        assert "SLOPEWISE_MAX_PREDICTION_ROWS" in problem["detail"]
