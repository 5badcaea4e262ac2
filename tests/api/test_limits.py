"""Past a limit comes a quick refusal that names it, from a service with little memory to spare."""

import gzip
import io
import resource
import socket
import zipfile

import openpyxl
import polars as pl
import psutil
import pytest

from slopewise.settings import MIB
from tests.service import ENDLESS, LINE, body, refusal, wait_until

LIMITS = {
    "max_upload_bytes": 4 * MIB,
    "max_json_bytes": MIB,
    "max_unpacked_bytes": 8 * MIB,
    "max_columns": 300,
    "max_cell_length": 1_000,
    "max_classes": 5,
    "max_prediction_rows": 10,
    "max_queued_jobs": 2,
}
SPARE_MEMORY = 400 * MIB
FAR_TOO_MUCH = 1024 * MIB


@pytest.fixture(scope="module")
def limited(start_module_service):
    service = start_module_service(**LIMITS)
    service.train(service.upload(LINE), "y", name="line")
    api = psutil.Process(service.process.pid)
    # Processes that it starts from now on inherit the cap. Only Linux can set it from outside.
    if psutil.LINUX:
        cap = api.memory_info().data + SPARE_MEMORY
        api.rlimit(resource.RLIMIT_DATA, (cap, cap))
    return service


def assert_names_limit(response, status, setting):
    assert f"SLOPEWISE_{setting.upper()}" in refusal(response, status)["detail"]


def assert_upload_refused(service, content, status, setting, headers=None):
    before = service.get("/v1/datasets"), set((service.data_dir / "datasets").iterdir())
    response = service.client.post("/v1/datasets", content=content, headers=headers)
    assert_names_limit(response, status, setting)
    assert (service.get("/v1/datasets"), set((service.data_dir / "datasets").iterdir())) == before
    wait_until(lambda: not list((service.data_dir / "scratch").iterdir()))


def test_an_upload_that_announces_too_much_is_refused_unread(limited):
    head = f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**40}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", limited.port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_upload_bytes(limited):
    assert_upload_refused(limited, b"1,2\n" * (MIB + 1), 413, "max_upload_bytes")


def test_upload_bytes_when_chunked(limited):
    chunks = (b"1,2\n" * (MIB // 4) for _ in range(8))
    assert_upload_refused(limited, chunks, 413, "max_upload_bytes")


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/jobs", "/v1/models/line/predict"])
def test_json_bytes(limited, path):
    chunks = iter([b'{"rows": [', b'{"x": 1},' * (MIB // 8), b'{"x": 1}]}'])
    response = limited.client.post(
        path, content=chunks, headers={"Content-Type": "application/json"}
    )
    assert_names_limit(response, 413, "max_json_bytes")


@pytest.mark.parametrize("opening", [b'{"rows": [{"x": ', b'[{"x": '])
def test_json_nesting(limited, opening):
    deep, kind = opening + b"[" * 200_000, {"Content-Type": "application/json"}
    assert_upload_refused(limited, deep, 422, "max_json_depth", kind)


def test_unpacked_bytes_of_gzip(limited):
    member = gzip.compress(b"1,2\n" * MIB)
    assert_upload_refused(limited, member * (FAR_TOO_MUCH // (4 * MIB)), 413, "max_unpacked_bytes")


def test_unpacked_bytes_of_a_workbook(limited):
    small, swollen = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(small)
    with zipfile.ZipFile(small) as parts, zipfile.ZipFile(swollen, "w", zipfile.ZIP_DEFLATED) as to:
        for name in parts.namelist():
            to.writestr(name, parts.read(name) + b" " * (16 * MIB * name.endswith("sheet1.xml")))
    assert_upload_refused(limited, swollen.getvalue(), 413, "max_unpacked_bytes")


def test_unpacked_bytes_of_parquet(limited):
    file = io.BytesIO()
    pl.select(x=pl.repeat(1.0, 4_000_000)).write_parquet(file)
    assert_upload_refused(limited, file.getvalue(), 413, "max_unpacked_bytes")


def test_columns(limited):
    assert_upload_refused(limited, (b"1," * 500_000 + b"1\n") * 3, 422, "max_columns")


def test_cell_length(limited):
    assert_upload_refused(limited, b"a,b\n1,x\n2," + b"x" * 1_001 + b"\n", 422, "max_cell_length")


def test_expanded_width(limited):
    names = [f"x{column}" for column in range(200)]
    rows = [{name: row * row + i for i, name in enumerate([*names, "y"])} for row in range(9)]
    steps = [{"op": "polynomial", "columns": names, "degree": 4}]
    response = limited.post_job(limited.upload(rows), "y", features={"steps": steps})
    assert_names_limit(response, 422, "max_width")


def test_classes(limited):
    dataset = limited.upload([{"x": row, "y": "abcdef"[row % 6]} for row in range(60)])
    assert_names_limit(limited.post_job(dataset, "y"), 422, "max_classes")


def test_iterations(limited):
    response = limited.post_job(limited.upload(LINE), "y", solver={"max_iterations": 10**12})
    assert_names_limit(response, 422, "max_iterations")


def test_rows_in_a_prediction(limited):
    assert len(limited.predict("line", [{"x": 1}] * 10)) == 10
    response = limited.client.post("/v1/models/line/predict", json={"rows": [{"x": 1}] * 11})
    assert_names_limit(response, 422, "max_prediction_rows")


def test_queued_jobs(limited):
    dataset = limited.upload(LINE)
    running = limited.start_job(dataset, "y", **ENDLESS)
    wait_until(lambda: limited.get(f"/v1/jobs/{running['id']}")["status"] == "running")
    queued = [limited.start_job(dataset, "y") for _ in range(2)]
    assert "slopewise_queue_depth 2.0" in limited.client.get("/metrics").text
    response = limited.post_job(dataset, "y")
    assert_names_limit(response, 429, "max_queued_jobs")
    assert int(response.headers["retry-after"]) > 0

    body(limited.client.post(f"/v1/jobs/{running['id']}/cancel"))
    assert [limited.finish(job)["status"] for job in queued] == ["succeeded"] * 2
    limited.train(dataset, "y")
