import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.service import LINE, body, refusal

CSV = b"x,y\n1,3\n2,5\n3,7\n4,9\n"
CURL = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=B"


def form(*parts, end=b"--B--\r\n"):
    part = b"--B\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n"
    return b"".join(part % named for named in parts) + end


def post(service, content, content_type, **params):
    headers = {"Content-Type": content_type} if content_type else {}
    return service.client.post("/v1/datasets", content=content, headers=headers, params=params)


def rows_of(service, dataset):
    return service.get(f"/v1/datasets/{dataset['id']}/rows")["items"]


FORMS = {
    "csv": (CSV, "text/csv; charset=utf-8"),
    "csv from curl": (CSV, CURL),
    "csv of no type": (CSV, None),
    "gzip": (gzip.compress(CSV), "application/gzip"),
    "gzip from curl": (gzip.compress(CSV), CURL),
    "json request": (json.dumps({"rows": LINE}), "application/json"),
    "json request from curl": (json.dumps({"name": "line", "rows": LINE}), CURL),
    "json list": (json.dumps(LINE), "application/json"),
    "json lines from curl": ("\n".join(map(json.dumps, LINE)), CURL),
    "form": (form((b'name="file"; filename="line.csv"', CSV)), MULTIPART),
    "form with no file name": (form((b'name="file"', CSV)), MULTIPART),
    "form with blanks": (form((b'name="options"', b""), (b'name="file"', CSV)), MULTIPART),
}


@pytest.mark.parametrize("how", FORMS)
def test_every_way_of_sending_a_table_stores_the_same_rows(service, how):
    response = post(service, *FORMS[how])
    dataset = body(response, 201)
    assert rows_of(service, dataset) == LINE
    assert service.get(response.headers["location"]) == dataset


def test_name_and_options_go_in_json_a_form_or_the_query(service):
    options = {"types": {"x": "category"}}
    in_query = post(service, CSV, "text/csv", name="given", options=json.dumps(options))
    in_form, in_json = (service.upload(table, "given", options) for table in (CSV, LINE))
    for dataset in (body(in_query, 201), in_form, in_json):
        assert dataset["name"] == "given"
        assert [column["type"] for column in dataset["columns"]] == ["category", "number"]


@pytest.mark.parametrize(
    ("filename", "name"),
    [
        ("prix d'été.csv".encode(), "prix d'été.csv"),
        (b"../../elsewhere/t.csv", "t.csv"),
        (b"C:\\data\\t.csv", "t.csv"),
        (b"bad\xff\tbyte", "bad\ufffd byte"),
        (b"", "table"),
        (b"n" * 300, "n" * 255),
    ],
    ids=len,
)
def test_a_files_name_is_only_a_label(service, filename, name):
    content = form((b'name="file"; filename="%s"' % filename, CSV))
    assert body(post(service, content, MULTIPART), 201)["name"] == name


FILE = (b'name="file"', CSV)
REFUSED = {
    "nothing": (b"", "text/csv", 422, "no data rows"),
    "only a header": (b"x,y\n", "text/csv", 422, "no data rows"),
    "no rows": ('{"rows": []}', "application/json", 422, "no data rows"),
    "no source": ("{}", "application/json", 422, "Send either `rows`"),
    "a slip": ('{"row": []}', "application/json", 422, "Did you mean 'rows'?"),
    "lists": ('{"rows": [[1]]}', "application/json", 422, "`rows[0]` must be an object"),
    "NaN": ('{"rows": [{"x": NaN}]}', "application/json", 422, "send null"),
    "NaN from curl": ('{"name": "n", "rows": [{"x": NaN}]}', CURL, 422, "send null"),
    "curl -d @file": (CSV.replace(b"\n", b""), CURL, 422, "--data-binary"),
    "NUL in a name": ('{"name": "\\u0000", "rows": []}', CURL, 422, "control character"),
    "unknown source": ('{"from": "../slopewise.db"}', CURL, 404, "There is no dataset"),
    "wrong part": (form((b'name="data"', CSV)), MULTIPART, 422, "The form has 'data'"),
    "two files": (form(FILE, FILE), MULTIPART, 400, "two parts named 'file'"),
    "cut short": (form(FILE, end=b""), MULTIPART, 400, "closing boundary"),
    "no boundary": (form(FILE), "multipart/form-data", 400, "boundary"),
    "not a form": (CSV, MULTIPART, 400, "The form"),
    "bad options": (form(FILE, (b'name="options"', b"{")), MULTIPART, 422, "`options` is not"),
    "unknown option": (
        form(FILE, (b'name="options"', b'{"delimeter": ";"}')),
        MULTIPART,
        422,
        "Did you mean 'delimiter'?",
    ),
    "damaged gzip": (gzip.compress(CSV)[:-12], CURL, 422, "damaged"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_upload_names_its_fault_and_stores_nothing(service, fault):
    content, content_type, status, words = REFUSED[fault]
    newest = service.get("/v1/datasets", limit=1)
    assert words in refusal(post(service, content, content_type), status)["detail"]
    assert service.get("/v1/datasets", limit=1) == newest


def test_a_stored_dataset_is_read_again_with_more_options(service):
    original = "town,rank\nŁódź,1\nGdańsk,2\n".encode("cp1250")
    first = service.upload(original, "towns", {"encoding": "cp1250"})
    request = {"from": first["id"], "options": {"types": {"rank": "category"}}}
    second = body(service.client.post("/v1/datasets", json=request), 201)
    assert service.get(f"/v1/datasets/{first['id']}") == first

    service.client.delete(f"/v1/datasets/{first['id']}")
    assert second["name"] == "towns"
    assert rows_of(service, second)[0] == {"town": "Łódź", "rank": "1"}


def test_retries_with_one_key_store_one_dataset(service):
    key = {"Idempotency-Key": uuid4().hex}

    def send(content):
        return service.client.post("/v1/datasets", files={"file": content}, headers=key)

    with ThreadPoolExecutor(4) as pool:
        (stored,) = {body(response, 201)["id"] for response in pool.map(send, [CSV] * 4)}
    assert service.get("/v1/datasets", limit=1)["items"][0]["id"] == stored
    assert refusal(send(CSV + b"5,11\n"), 422)["code"] == "idempotency_key_reused"
