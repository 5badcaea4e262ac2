"""Stored files that were cut, altered or lost."""

import shutil
import subprocess

import pytest

from tests.service import COMMAND, refusal

TABLE = "x,y\n" + "".join(f"{n},{2 * n + n % 3}\n" for n in range(5_000))


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def alter(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def lose(file):
    shutil.rmtree(file.parent)


@pytest.fixture(scope="module")
def model(service):
    return service.train(service.upload(TABLE), "y")


@pytest.fixture
def dataset(service):
    dataset = service.upload(TABLE)
    yield dataset
    assert service.client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204


def stored(service, dataset, name):
    return service.data_dir / "datasets" / dataset["id"] / name


def assert_named(problem, dataset):
    assert problem["code"] == "dataset_damaged"
    assert dataset["id"] in problem["detail"]


@pytest.mark.parametrize("harm", [cut, alter, lose])
def test_a_damaged_original_is_never_read(service, model, dataset, harm):
    harm(stored(service, dataset, "original"))
    for path, request in {
        f"/v1/models/{model['id']}/predict": {"dataset_id": dataset["id"]},
        f"/v1/models/{model['id']}/evaluate": {"dataset_id": dataset["id"]},
        "/v1/datasets": {"from": dataset["id"]},
    }.items():
        assert_named(refusal(service.client.post(path, json=request), 409), dataset)
    job = service.start_job(service.upload(TABLE), "y", validation={"dataset_id": dataset["id"]})
    assert_named(service.finish(job)["error"], dataset)


@pytest.mark.parametrize("harm", [cut, alter, lose])
def test_a_damaged_table_is_neither_shown_nor_trained_on(service, dataset, harm):
    rows = f"/v1/datasets/{dataset['id']}/rows"
    assert service.get(rows)["items"]
    harm(stored(service, dataset, "table.parquet"))
    assert_named(refusal(service.client.get(rows), 409), dataset)
    assert_named(refusal(service.post_job(dataset, "y"), 409), dataset)


@pytest.mark.extended
def test_damage_fails_a_queued_job_at_once_and_a_backup_saves_the_rest(start_service, tmp_path):
    service = start_service(workers=0)
    sound, altered, lost = (service.upload(TABLE) for _ in range(3))
    job = service.start_job(altered, "y")
    alter(stored(service, altered, "table.parquet"))
    lose(stored(service, lost, "original"))

    command = [COMMAND, "backup", tmp_path / "copy", "--data-dir", service.data_dir]
    run = subprocess.run(command, env=service.env, capture_output=True, text=True)
    assert run.returncode == 1
    assert [dataset["id"] in run.stderr for dataset in (sound, altered, lost)] == [0, 1, 1]

    restored = start_service(data_dir=tmp_path / "copy", database_url=None)
    assert restored.train(sound, "y")
    assert stored(restored, altered, "original").read_text() == TABLE
    assert_named(restored.finish(job)["error"], altered)
    assert restored.finish(job)["attempt"] == 1
