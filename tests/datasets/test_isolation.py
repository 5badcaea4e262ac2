"""A big upload is read by another process, and an upload that fails leaves nothing behind."""

import gzip
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from slopewise.api.isolation import LARGEST_FOR_A_THREAD
from tests.service import LINE, body, refusal, wait_until

ROWS = LARGEST_FOR_A_THREAD // 40
BIG = b"x,y\n" + b"0.12345678901234567,98765.432109876543210\n" * ROWS
PACKED = gzip.compress(b"x,y\n1,2\n3,4\n")


@pytest.fixture(scope="module")
def api(start_module_service):
    return start_module_service(workers=0)


def leftovers(service):
    stored = {dataset["id"] for dataset in service.get("/v1/datasets")["items"]}
    folders = [*service.data_dir.glob("scratch/*"), *service.data_dir.glob("datasets/*")]
    return [folder for folder in folders if folder.name not in stored]


def reader_of(service):
    for child in service.children():
        with suppress(psutil.Error):
            if "slopewise.api.reader_process" in child.cmdline():
                return child
    return None


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    return True


@contextmanager
def stalled_upload(service):
    """The answer to come for a big file, and its reader, paused with that file handed to it."""
    service.upload(PACKED)
    reader = wait_until(lambda: reader_of(service))
    reader.suspend()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(service.client.post, "/v1/datasets", content=BIG)
        try:
            wait_until(lambda: list(service.data_dir.glob("scratch/ds_*/original")))
            assert service.upload(LINE)["rows"] == 4
            yield answer, reader
        finally:
            with suppress(psutil.NoSuchProcess):
                reader.resume()


def test_the_api_serves_others_while_a_big_file_is_read(api):
    with stalled_upload(api) as (answer, _):
        assert not answer.done()
    assert body(answer.result(), 201)["rows"] == ROWS
    assert not leftovers(api)


def test_a_reader_that_dies_is_a_clear_error_for_its_own_file_alone(api):
    with stalled_upload(api) as (answer, reader):
        reader.kill()
    assert refusal(answer.result(), 413)["code"] == "out_of_memory"
    assert not leftovers(api)

    idle = wait_until(lambda: reader_of(api))
    idle.kill()
    wait_until(lambda: has_ended(idle))
    assert api.upload(PACKED)["rows"] == 2


@pytest.mark.extended
def test_a_reader_does_not_outlive_the_service(api):
    api.upload(PACKED)
    reader = reader_of(api)
    api.process.kill()
    api.process.wait()
    api.start()
    wait_until(lambda: has_ended(reader))


def test_an_upload_that_breaks_off_is_not_stored(api):
    before = api.get("/v1/datasets")
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n"
    with socket.create_connection(("127.0.0.1", api.port)) as connection:
        connection.sendall(head + b"x,y\n" + b"1,2\n" * 50_000)
        wait_until(lambda: leftovers(api))
    wait_until(lambda: not leftovers(api))
    assert api.get("/v1/datasets") == before


def test_with_no_worker_the_service_says_so(api):
    assert api.get("/ready").items() >= {"status": "no_workers", "workers": 0}.items()
