import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slopewise.api.bodies import parse_json
from slopewise.errors import InvalidInputError
from slopewise.settings import Settings
from tests.service import LINE, body, refusal

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def line(service):
    return service.upload(LINE)


def test_an_unknown_path_or_method_is_a_problem_document(service):
    assert "'/v1/dataset'" in refusal(service.client.get("/v1/dataset"), 404)["detail"]
    response = service.client.put("/v1/jobs")
    assert refusal(response, 405)["code"] == "method_not_allowed"
    assert {"GET", "POST"} <= set(response.headers["allow"].split(", "))


@pytest.mark.parametrize(
    ("spec", "detail"),
    [
        ({"penalti": {}}, "Unknown field 'penalti'. Did you mean 'penalty'?"),
        (
            {"penalty": {"strenght": 1}},
            "`penalty`: Unknown field 'strenght'. Did you mean 'strength'?",
        ),
        (
            {"penalty": {"strength": "big"}},
            "`penalty.strength` must be a number or 'auto', not 'big'.",
        ),
        ({"penalty": {"strength": -1}}, "`penalty.strength` must be at least 0 or 'auto', not -1."),
        ({"penalty": 3}, "`penalty` must be an object, not 3."),
        ({"features": {"columns": "x"}}, "`features.columns` must be a list, not 'x'."),
        ({"features": {"columns": ["x", None]}}, "`features.columns[1]` must be text, not null."),
        ({"features": {"steps": [{"op": "bin"}]}}, "`features.steps[0].column` is required."),
        ({"features": {"steps": [{}]}}, "`features.steps[0]`: The field 'op' is required."),
        ({"class_weight": {"a": -1}}, "`class_weight.a` must be above 0, not -1."),
        (
            {"multiclass": "sofmax"},
            "`multiclass` must be 'softmax' or 'one_vs_rest', not 'sofmax'. "
            "Did you mean 'softmax'?",
        ),
        (
            {"intercept": "perhaps", "seed": 1.5},
            "`intercept` must be true or false, not 'perhaps'. "
            "`seed` must be a whole number, not 1.5.",
        ),
    ],
)
def test_a_bad_spec_is_explained_in_a_sentence(service, line, spec, detail):
    assert refusal(service.post_job(line, "y", **spec), 422)["detail"] == detail


def test_a_mistyped_step_suggests_the_nearest(service, line):
    response = service.post_job(line, "y", features={"steps": [{"op": "polynomal"}]})
    assert refusal(response, 422)["detail"].endswith("Did you mean 'polynomial'?")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "The body is empty"),
        (b"{}", "`dataset_id` is required."),
        (b"[]", "The body must be an object"),
        (b"null", "The body must be an object, not null."),
        (b'{"dataset_id": ', "line 1, column 16"),
        (b'{"threshold": NaN}', "JSON has no NaN"),
        (b'{"threshold": -Infinity}', "JSON has no NaN"),
        (b'{"threshold": 1e999}', "not valid JSON"),
        (b'{"dataset_id": "\\ud800"}', "surrogate"),
        (b'{"dataset_id": "\xff"}', "UTF-8"),
        (b'{"dataset_id": "x", "seed": 1' + b"0" * 30 + b"}", "`seed` must be"),
        (b'{"dataset_id": "x", "seed": 1' + b"0" * 5000 + b"}", "not valid JSON"),
        (b'{"a":' * 100_000, "SLOPEWISE_MAX_JSON_DEPTH"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_bad_json_names_its_fault(service, content, words):
    response = service.client.post("/v1/jobs", content=content, headers=JSON)
    assert words in refusal(response, 422)["detail"]


def test_json_is_read_as_curl_and_powershell_send_it(service, line):
    request = json.dumps({"dataset_id": line["id"], "target": "y"})
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body(service.client.post("/v1/jobs", content=request, headers=form), 202)
    body(service.client.post("/v1/jobs", content=request.encode("utf-8-sig"), headers=JSON), 202)


@pytest.mark.parametrize(
    "odd", ["%00", "%ED%A0%80", "%FF", "9" * 5000, "..%2F..", "a%0D%0Ab"], ids=len
)
def test_odd_text_in_a_url_is_refused_cleanly(service, odd):
    for path in ("datasets/{}", "datasets/{}/rows", "jobs/{}?wait=9", "jobs/{}/history"):
        refusal(service.client.get("/v1/" + path.format(odd)), 404)
    for path in ("datasets?cursor={}", "jobs?cursor={}", "jobs?limit={}", "jobs?status={}"):
        refusal(service.client.get("/v1/" + path.format(odd)), 422)


def test_a_bad_query_names_the_parameter(service):
    problem = refusal(service.client.get("/v1/jobs?limit=0"), 422)
    assert problem["detail"] == "`limit` must be at least 1, not '0'."
    assert "`wait`" in refusal(service.client.get("/v1/jobs/x?wait=nan"), 422)["detail"]


def test_a_bad_header_is_not_blamed_on_the_body(service):
    response = service.client.post("/v1/jobs", json={}, headers={"Idempotency-Key": "k" * 300})
    assert refusal(response, 422)["detail"].startswith("`Idempotency-Key` must be text of at most")


def test_a_long_value_is_not_echoed_whole(service):
    detail = refusal(service.post_job({"id": "x" * 100_000}, "y"), 404)["detail"]
    assert len(detail) < 2_100
    assert detail.endswith("lists them.")


def depth_of(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


TRICKY_TEXT = st.text('[]{}"\\a', max_size=6)
DOCUMENTS = st.recursive(
    TRICKY_TEXT, lambda inner: st.lists(inner) | st.dictionaries(TRICKY_TEXT, inner), max_leaves=12
)
TWO_DEEP = Settings(max_json_depth=2)


@settings(derandomize=True, deadline=None, database=None)
@given(DOCUMENTS)
def test_nesting_is_measured_exactly_whatever_the_strings_hold(document):
    text = json.dumps(document).encode()
    if depth_of(document) <= 2:
        assert parse_json(text, TWO_DEEP) == document
    else:
        with pytest.raises(InvalidInputError, match="more than 2 levels"):
            parse_json(text, TWO_DEEP)
