import math
import re

import pytest

from tests.models.customers import CUSTOMER, customers
from tests.service import body, refusal


@pytest.fixture
def post(service, regression):
    def post(model=regression, **request):
        return service.client.post(f"/v1/models/{model['id']}/predict", json=request)

    return post


@pytest.fixture
def predict(service, regression):
    return lambda row, model=regression, **options: service.predict(model["id"], [row], **options)[
        0
    ]


def without(row, name):
    return {key: value for key, value in row.items() if key != name}


def test_an_answer_has_only_the_fields_that_apply(post, regression, classifier, clustering):
    answer = body(post(rows=[CUSTOMER]))
    value = pytest.approx(100 + 3 * 12 + 2 * 50.5 + 80, abs=6)
    assert answer == {
        "model_id": regression["id"],
        "predictions": [{"value": value, "warnings": []}],
    }
    (churn,) = body(post(classifier, rows=[CUSTOMER]))["predictions"]
    assert list(churn) == ["value", "probabilities", "warnings"]
    assert churn["value"] == max(churn["probabilities"], key=churn["probabilities"].get)
    (cluster,) = body(post(clustering, rows=[CUSTOMER]))["predictions"]
    assert cluster in [{"value": number, "warnings": []} for number in range(3)]


def test_a_row_has_one_answer_alone_reordered_and_in_any_batch(service, predict, any_model):
    rows = [*customers(20, seed=1), without(CUSTOMER, "tenure"), CUSTOMER | {"contract": "New"}]
    alone = [predict(dict(reversed(row.items())), any_model) for row in rows]
    assert service.predict(any_model["id"], rows) == alone
    assert service.predict(any_model["id"], rows[:3]) == alone[:3]


def test_a_batch_of_several_blocks_keeps_each_warning_on_its_row(service, predict, multiclass):
    rows = [CUSTOMER] * 25_000 + [without(CUSTOMER, "fee")]
    answers = service.predict(multiclass["id"], rows, explain=True)
    assert answers[-2:] == [predict(row, multiclass, explain=True) for row in rows[-2:]]
    assert [index for index, answer in enumerate(answers) if answer["warnings"]] == [25_000]


@pytest.mark.parametrize(
    "spelling",
    [
        {"tenure": 12.0},
        {"tenure": " 12 "},
        {"contract": " Two year"},
        {"contract": "TWO YEAR"},
        {"paperless": "TRUE"},
        {"paperless": 1},
        {"joined": "2023-06-01T00:00:00Z"},
        {"comment": {"anything": [1]}},
    ],
    ids=str,
)
def test_other_spellings_of_a_row_are_the_same_row(predict, spelling):
    assert predict(CUSTOMER | spelling) == predict(CUSTOMER)


def test_null_blank_and_absent_are_one_value_but_only_absent_is_suspect(predict):
    null, blank = predict(CUSTOMER | {"fee": None}), predict(CUSTOMER | {"fee": ""})
    absent = predict(without(CUSTOMER, "fee"))
    assert null == blank == absent | {"warnings": []}
    assert [warning["code"] for warning in absent["warnings"]] == ["missing_value"]


def test_one_new_level_among_a_hundred_rows_warns_on_that_row(service, regression):
    rows = [CUSTOMER] * 100
    rows[41] = CUSTOMER | {"contract": "two-year"}
    warnings = [answer["warnings"] for answer in service.predict(regression["id"], rows)]
    (warning,) = warnings.pop(41)
    assert warnings == [[]] * 99
    assert (warning["code"], warning["column"]) == ("unseen_category", "contract")
    assert "'Two year'" in warning["message"]


def test_a_misspelt_key_is_named(predict):
    (warning,) = predict(without(CUSTOMER, "tenure") | {"tenur": 12})["warnings"]
    assert (warning["code"], warning["column"]) == ("missing_value", "tenure")
    assert "'tenur'" in warning["message"]


def test_codes_gaps_and_stray_text_are_read_as_in_training(service):
    lines = [f"{n % 4},{n if n else '<5'},,{n % 4 * 10 + n}" for n in range(200)]
    table = "\n".join(["code,dose,empty,y", *lines])
    model = service.train(service.upload(table, options={"types": {"code": "category"}}), "y")
    rows = [{"code": code, "dose": 7, "empty": "now filled"} for code in (3, 3.0, "3", "3.0")]
    *codes, stray = service.predict(model["id"], [*rows, {"code": 3, "dose": "<5"}])
    assert codes == [{"value": pytest.approx(37, abs=1), "warnings": []}] * 4
    assert [warning["code"] for warning in stray["warnings"]] == ["missing_value"]


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("no", "yes")], ids=str)
def test_a_class_keeps_its_type(service, labels):
    model = service.train(service.upload([{"x": x, "y": labels[x > 9]} for x in range(20)]), "y")
    answers = service.predict(model["id"], [{"x": 0}, {"x": 19}])
    assert [repr(answer["value"]) for answer in answers] == list(map(repr, labels))
    assert list(answers[0]["probabilities"]) == [str(label).lower() for label in labels]


def test_contributions_sum_to_the_raw_score(predict, regression, classifier, multiclass):
    spend = predict(CUSTOMER, regression, explain=True)
    assert spend["base"] + sum(spend["contributions"].values()) == pytest.approx(spend["value"])

    churn = predict(CUSTOMER, classifier, explain=True)
    odds = churn["probabilities"]["yes"] / churn["probabilities"]["no"]
    assert churn["base"] + sum(churn["contributions"].values()) == pytest.approx(math.log(odds))
    assert {"tenure × contract", "paperless × fee"} < churn["contributions"].keys()

    tier = predict(CUSTOMER, multiclass, explain=True)
    odds = {
        label: math.exp(base + sum(tier["contributions"][label].values()))
        for label, base in tier["base"].items()
    }
    shares = {label: value / sum(odds.values()) for label, value in odds.items()}
    assert shares == pytest.approx(tier["probabilities"])


def test_contributions_average_zero_over_the_training_rows(service, classifier):
    answers = service.predict(classifier["id"], customers(300), explain=True)
    for name in answers[0]["contributions"]:
        total = sum(answer["contributions"][name] for answer in answers)
        assert total == pytest.approx(0, abs=1e-9)
    assert not any(answer["warnings"] for answer in answers)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"rows": [CUSTOMER, CUSTOMER | {"tenure": "abc"}]}, r"Row 2.*'abc'.*'tenure'"),
        ({"rows": [CUSTOMER | {"contract": ["Monthly"]}]}, r"Row 1.*'contract'"),
        ({"rows": [CUSTOMER | {"tenure": "Infinity"}]}, r"Row 1.*'tenure'"),
        ({"rows": [CUSTOMER | {"tenure": 1e308}]}, r"Row 1.*too large.*'tenure'"),
        ({"rows": [{"colour": "red"}]}, r"none of the model's inputs"),
        ({"rows": [CUSTOMER | {"tenure": 600}], "strict": True}, r"Row 1.*'tenure' is 600"),
        ({"rows": [CUSTOMER], "explian": True}, r"Did you mean 'explain'"),
        ({"rows": [CUSTOMER], "interval": 90}, r"`interval` must be below 1"),
        ({"rows": [CUSTOMER, 5]}, r"`rows\[1\]` must be an object"),
        ({"rows": [CUSTOMER], "dataset_id": "ds_1"}, r"not both"),
        ({}, r"Give either `rows`"),
        (CUSTOMER, r"Unknown field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(post, request_, words):
    assert re.search(words, refusal(post(**request_), 422)["detail"])


def test_only_a_regression_has_intervals(post, classifier):
    assert refusal(post(classifier, rows=[CUSTOMER], interval=0.9), 422)["code"] == "no_interval"


@pytest.mark.parametrize("literal", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_a_number_that_json_lacks_is_refused(service, regression, literal):
    response = service.client.post(
        f"/v1/models/{regression['id']}/predict",
        content=f'{{"rows": [{{"tenure": {literal}}}]}}',
        headers={"Content-Type": "application/json"},
    )
    assert refusal(response, 422)["code"] == "invalid_json"


def test_no_rows_have_no_predictions(service, any_model):
    assert service.predict(any_model["id"], [], explain=True) == []


def test_warnings_are_counted(service, regression):
    def counted():
        pattern = r'prediction_warnings_total\{code="out_of_range"\} (\S+)'
        return sum(map(float, re.findall(pattern, service.client.get("/metrics").text)))

    before = counted()
    for count in (3, 20_000):
        service.predict(regression["id"], [CUSTOMER | {"tenure": 600}] * count)
    assert counted() - before == 20_003
