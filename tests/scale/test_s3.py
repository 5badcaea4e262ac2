import os
from uuid import uuid4

import pytest

from slopewise.settings import Settings
from slopewise.store import datasets
from slopewise.store.backup import back_up
from slopewise.store.files import DamagedError, open_files
from slopewise.store.handle import open_store
from tests.service import LINE, body, free_port, refusal
from tests.store.rows import add_dataset

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("s3")]


@pytest.fixture
def storage_url():
    return f"s3://tables/{uuid4().hex}"


def test_a_file_in_many_parts_is_stored_fetched_and_removed(storage_url, tmp_path):
    files, content = open_files(storage_url, tmp_path), os.urandom(20_000_000)
    (tmp_path / "sent").write_bytes(content)
    for dataset_id in ("ds_1", "ds_12"):
        files.put(dataset_id, "original", tmp_path / "sent")
    files.remove("ds_1")
    files.fetch("ds_12", "original", tmp_path / "received")
    assert (tmp_path / "received").read_bytes() == content
    with pytest.raises(DamagedError):
        files.fetch("ds_1", "original", tmp_path / "gone")


def test_machines_with_no_disk_in_common(postgresql, storage_url, start_service):
    shared = {"database_url": postgresql.url, "storage_url": storage_url}
    api, workers = start_service(workers=0, **shared), start_service(**shared)
    dataset = api.upload([{"x": x, "kind": "ab"[x % 2], "y": 2 * x + 1} for x in range(50)])
    again = body(api.client.post("/v1/datasets", json={"from": dataset["id"]}), 201)
    assert workers.get(f"/v1/datasets/{again['id']}/rows")["items"][1] == {
        "x": 1,
        "kind": "b",
        "y": 3,
    }
    for executor in ("memory", "stream"):
        model = api.train(dataset, "y", executor=executor, validation={"dataset_id": again["id"]})
        assert model["metrics"]["validation"]["r2"] > 0.999
    assert not any(service.data_dir.joinpath("datasets").exists() for service in (api, workers))


def test_a_backup_brings_the_files_home(storage_url, tmp_path):
    settings = Settings(data_dir=tmp_path / "data", storage_url=storage_url)
    with open_store(settings) as store:
        dataset = add_dataset(store)
    back_up(settings, tmp_path / "copy")
    with (
        open_store(Settings(data_dir=tmp_path / "copy")) as copy,
        datasets.original(copy, dataset.id) as path,
    ):
        assert path.read_text() == "original of 'table'"


def test_an_unreachable_bucket_is_a_clear_refusal(storage_url, start_service):
    service = start_service(workers=0, storage_url=storage_url)
    dataset = service.upload(LINE)
    service.stop()
    nowhere = f"http://127.0.0.1:{free_port()}"
    service.env |= {name: nowhere for name in service.env if name.startswith("AWS_ENDPOINT")}
    service.workers = 1
    service.start()
    for response in (
        service.client.post("/v1/datasets", json={"rows": LINE}),
        service.client.get(f"/v1/datasets/{dataset['id']}/rows"),
    ):
        assert refusal(response, 503)["code"] == "storage_unavailable"
    assert [item["id"] for item in service.get("/v1/datasets")["items"]] == [dataset["id"]]
