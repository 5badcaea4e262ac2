import json
import socket

import httpx
import pytest

from tests.service import LINE, body, refusal, wait_until

FULL, PREDICT, READ = "full-key-4711", "predict-key-0815", "read-key-1234"
METRICS = "metrics-key-42"
OPEN = {"/", "/health", "/docs", "/openapi.json"}


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(start_module_service):
    service = start_module_service(
        api_key=FULL, predict_key=PREDICT, read_key=READ, metrics_key=METRICS, log_level="debug"
    )
    service.train(service.upload(LINE), "y", name="line")
    return service


@pytest.fixture
def stranger(keyed):
    with httpx.Client(base_url=keyed.url, trust_env=False, timeout=60) as client:
        yield client


def routes(service):
    for path, operations in service.get("/openapi.json")["paths"].items():
        yield from ((method.upper(), path) for method in operations)


def test_only_the_open_routes_answer_without_a_key(keyed, stranger):
    closed = [route for route in routes(keyed) if route[1] not in OPEN]
    assert {("GET", "/metrics"), ("GET", "/ready"), ("POST", "/v1/jobs")} < set(closed)
    for method, path in [*closed, ("GET", "/v1/unknown"), ("POST", "/health")]:
        response = stranger.request(method, path)
        assert refusal(response, 401)["code"] == "missing_key"
        assert response.headers["www-authenticate"] == "Bearer"
    for path in [*OPEN, "/docs/assets/swagger-ui.css", "/static/icon.svg"]:
        assert stranger.get(path).status_code == 200


@pytest.mark.parametrize("key", ["", "x", FULL[:-1], FULL + "x", FULL.upper()])
def test_a_wrong_key_is_refused(stranger, key):
    refusal(stranger.get("/v1/models", headers={"Authorization": f"Bearer {key}".strip()}), 401)


def test_a_key_that_is_not_ascii_is_refused(stranger):
    refusal(stranger.get("/v1/models", headers={"Authorization": "Bearer clé".encode()}), 401)


def test_the_predict_key_only_predicts(keyed, stranger):
    stranger.headers.update(bearer(PREDICT))
    predict = "/v1/models/line/predict"
    assert body(stranger.post(predict, json={"rows": [{"x": 1}]}))["predictions"]
    for method, path in routes(keyed):
        if path not in OPEN and not path.endswith("/predict"):
            assert refusal(stranger.request(method, path), 403)["code"] == "predict_only_key"


def test_the_predict_key_cannot_read_a_stored_dataset(keyed, stranger):
    request = {"dataset_id": keyed.upload(LINE)["id"]}
    refusal(stranger.post("/v1/models/line/predict", json=request, headers=bearer(PREDICT)), 403)


def test_a_stranger_is_refused_before_the_upload_is_sent(keyed):
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000000\r\n\r\n"
    with socket.create_connection(("127.0.0.1", keyed.port), timeout=60) as connection:
        connection.sendall(head)
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_keys_never_reach_the_log(keyed, stranger):
    stranger.get("/v1/jobs", headers=bearer(FULL + "-mistyped"))
    stranger.get("/v1/jobs", params={"key": PREDICT})
    last = stranger.get("/v1/jobs", headers=bearer(PREDICT)).headers["x-request-id"]
    wait_until(lambda: last in keyed.log())
    assert FULL not in keyed.log()
    assert PREDICT not in keyed.log()


def test_with_a_key_any_host_and_origin_may_call(keyed):
    headers = {"Host": "models.example", "Origin": "https://app.example"}
    body(keyed.client.post("/v1/datasets", json={"rows": LINE}, headers=headers), 201)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_with_no_key_loopback_names_are_served(service, host):
    body(service.client.get("/v1/jobs", headers={"Host": host}))


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "[::1"]
)
def test_with_no_key_a_foreign_host_is_refused(service, host):
    problem = refusal(service.client.get("/v1/jobs", headers={"Host": host}), 403)
    assert problem["code"] == "foreign_host"


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_with_no_key_a_foreign_page_cannot_write(service, origin):
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    response = service.client.post(
        "/v1/datasets", content=json.dumps({"rows": LINE}), headers=headers
    )
    assert refusal(response, 403)["code"] == "foreign_origin"
    read = service.client.get("/v1/jobs", headers=headers)
    assert "access-control-allow-origin" not in read.headers


def test_with_no_key_its_own_pages_can_write(service):
    own = {"Origin": service.url}
    body(service.client.post("/v1/datasets", json={"rows": LINE}, headers=own), 201)


def test_the_read_key_reads_everything_and_changes_nothing(keyed, stranger):
    for path in ("/metrics", "/ready", "/v1/jobs", "/v1/models/line"):
        assert stranger.get(path, headers=bearer(READ)).status_code == 200
    for method, path in routes(keyed):
        if method != "GET":
            response = stranger.request(method, path, headers=bearer(READ))
            assert refusal(response, 403)["code"] == "read_only_key"


def test_the_metrics_key_reads_the_metrics_and_nothing_else(keyed, stranger):
    stranger.headers.update(bearer(METRICS))
    assert "slopewise_requests_total" in stranger.get("/metrics").text
    for method, path in routes(keyed):
        if path not in {*OPEN, "/metrics"}:
            assert refusal(stranger.request(method, path), 403)["code"] == "metrics_only_key"


@pytest.mark.parametrize("header", ["Forwarded", "Via", "X-Forwarded-For", "X-Real-IP"])
def test_a_forwarded_request_needs_a_service_with_a_key(service, keyed, header):
    problem = refusal(service.client.get("/v1/jobs", headers={header: "somewhere"}), 403)
    assert problem["code"] == "forwarded_request"
    body(keyed.client.get("/v1/jobs", headers={header: "somewhere"}))


@pytest.mark.parametrize(
    "start", [b"1.0\r\n", b"1.0\r\nConnection: Keep-Alive\r\n", b"1.1\r\nConnection: close\r\n"]
)
def test_plain_local_clients_are_not_taken_for_a_proxy(service, start):
    with socket.create_connection(("127.0.0.1", service.port), timeout=60) as connection:
        connection.sendall(b"GET /v1/jobs HTTP/%bHost: localhost\r\n\r\n" % start)
        assert connection.recv(12) == b"HTTP/1.1 200"
