"""Clients that stop talking or listening are dropped, and slow ones are not."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests import large
from tests.service import wait_until

TIMEOUT = 2
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def api(start_module_service):
    service = start_module_service(workers=0, read_timeout_seconds=TIMEOUT)
    large.add_model(service, "small", large.with_inputs(2))
    return service


def connect(api):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", api.port))
    return connection


def is_held(api, connection):
    held = psutil.Process(api.process.pid).net_connections()
    return connection.getsockname() in [each.raddr for each in held]


def ask_for_a_long_answer(connection, accept):
    rows = json.dumps([{"x0": "0.123456789", "note": "n" * 100}] * 5_000).encode()
    connection.sendall(
        b"POST /v1/models/small/predict HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
        b"Content-Type: application/json\r\nAccept: %b\r\nContent-Length: %d\r\n\r\n%b"
        % (accept, len(rows), rows)
    )
    assert connection.recv(12) == b"HTTP/1.1 200"


def send_nothing(api):
    with ExitStack() as stack:
        silent = [stack.enter_context(connect(api)) for _ in range(260)]
        assert {connection.recv(1) for connection in silent} == {b""}


def trickle_headers(api):
    with connect(api) as connection:
        connection.sendall(HEALTH[:-2] + b"X-Slow: ")

        def is_dropped():
            with suppress(ConnectionError):
                return connection.sendall(b"z")
            return True

        wait_until(is_dropped, 60)


def read_nothing(api, accept=b"application/json"):
    with connect(api) as connection:
        ask_for_a_long_answer(connection, accept)
        assert is_held(api, connection)
        wait_until(lambda: not is_held(api, connection), 60)


def read_nothing_of_a_stream(api):
    read_nothing(api, b"text/csv")


def read_slowly(api):
    with connect(api) as connection, connection.makefile("rb") as stream:
        ask_for_a_long_answer(connection, b"application/json")
        answer = b""
        while piece := stream.read(20_000):
            answer += piece
            time.sleep(0.1)
    assert len(json.loads(answer.partition(b"\r\n\r\n")[2])["predictions"]) == 5_000


def rest_between_requests(api):
    with connect(api) as connection, connection.makefile("rb") as stream:
        for pause in (2 * TIMEOUT, 0):
            connection.sendall(HEALTH)
            assert b"\r\n" in iter(stream.readline, b"")
            assert stream.read(15) == b'{"status":"ok"}'
            time.sleep(pause)


def test_only_silent_clients_are_dropped(api):
    """Each of these mostly waits, so they run side by side."""
    dropped = [send_nothing, trickle_headers, read_nothing, read_nothing_of_a_stream]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda act: act(api), [*dropped, read_slowly, rest_between_requests]))
    assert api.get("/health") == {"status": "ok"}
    wait_until(lambda: not list(api.data_dir.glob("scratch/*")))
    assert '"level":"error"' not in api.log()


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("text/csv;q=0, application/json", "application/json"),
        ("text/csv; Q=0.000", "application/json"),
        ("text/csv;q=0.5, application/json;q=0.9", "application/json"),
        ("application/json;q=0.5, text/csv;charset=utf-8", "text/csv"),
        ("text/csv, application/json", "text/csv"),
        ("*/*, TEXT/CSV", "text/csv"),
        ("application/json;q=0, */*", "text/csv"),
        ("text/html,application/xml;q=0.9,*/*;q=0.8", "application/json"),
        ("image/png;q=x,,", "application/json"),
    ],
)
def test_the_answer_is_of_the_type_that_is_preferred(api, accept, expected):
    answer = api.client.post(
        "/v1/models/small/predict", json=[{"x0": 1}], headers={"Accept": accept}
    )
    assert answer.headers["content-type"].partition(";")[0] == expected
