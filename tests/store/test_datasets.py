import errno
import os

import pytest

from slopewise.errors import ConflictError, InvalidInputError, NotFoundError, UnavailableError
from slopewise.store import datasets, jobs, schema
from slopewise.store.handle import open_store
from slopewise.store.idempotency import Idempotency
from tests.store.rows import add_dataset, add_job, at_once, stored_folders


def test_a_dataset_and_its_original_bytes_come_back(store):
    dataset = add_dataset(store, "houses")
    assert datasets.get(store, dataset.id) == dataset
    with datasets.original(store, dataset.id) as path:
        assert path.read_text() == "original of 'houses'"
    assert list(store.scratch.root.iterdir()) == []


def test_pages_run_newest_first_and_do_not_shift(store):
    ids = [add_dataset(store).id for _ in range(4)]
    first = datasets.page(store, 2)
    add_dataset(store)
    datasets.delete(store, ids[2])
    second = datasets.page(store, 2, first.next_cursor)
    assert [dataset.id for dataset in first.items + second.items] == ids[::-1]
    assert second.next_cursor is None


@pytest.mark.parametrize("cursor", ["abc", "-1", "9" * 30, "²"])
def test_a_bad_cursor_is_refused(store, cursor):
    with pytest.raises(InvalidInputError, match="next_cursor"):
        datasets.page(store, 1, cursor)


def test_text_that_a_database_cannot_hold_is_no_error(store):
    assert add_dataset(store, "a\0b\ud800").name == "a\ufffdb\ufffd"
    with pytest.raises(NotFoundError):
        datasets.get(store, "\0")


def test_deleting_removes_the_files_but_not_a_copy_in_use(store):
    dataset = add_dataset(store)
    with datasets.original(store, dataset.id) as path:
        datasets.delete(store, dataset.id)
        assert path.read_text() == "original of 'table'"
    assert stored_folders(store) == set()
    with pytest.raises(NotFoundError):
        datasets.delete(store, dataset.id)


def test_a_dataset_cannot_be_deleted_while_a_job_needs_it(store):
    training, validation = add_dataset(store), add_dataset(store)
    spec = {"validation": {"method": "dataset", "dataset_id": validation.id}}
    job = add_job(store, training, spec)
    for dataset in (training, validation):
        with pytest.raises(ConflictError, match=job.id):
            datasets.delete(store, dataset.id)
    jobs.cancel(store, job.id)
    datasets.delete(store, training.id)
    assert stored_folders(store) == {validation.id}


def test_racing_retries_make_one_dataset(store):
    request = Idempotency("k" * 10_000, "digest")
    made = {dataset.id for dataset in at_once(lambda: add_dataset(store, request=request))}
    assert made == stored_folders(store) == {datasets.recall(store, request).id}


def test_a_key_cannot_be_reused_for_another_request(store):
    first = add_dataset(store, request=Idempotency("key", "one"))
    with pytest.raises(InvalidInputError, match=first.id):
        add_dataset(store, request=Idempotency("key", "another"))
    assert stored_folders(store) == {first.id}


def test_a_failure_halfway_leaves_nothing(store):
    with datasets.draft(store) as draft:
        draft.original.write_text("the Parquet file is never written")
        with pytest.raises(UnavailableError):
            datasets.add(store, draft, "half", {})
    assert stored_folders(store) == set()
    assert datasets.page(store, 1).items == []


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        OSError(f"{os.strerror(errno.ENOSPC)} (os error 28)"),
    ],
)
def test_a_full_disk_under_a_draft_is_an_outage(store, error):
    with pytest.raises(UnavailableError, match="No space left"), datasets.draft(store):
        raise error


def test_files_may_live_in_another_folder(settings, tmp_path):
    folder = tmp_path / "shared files"
    with open_store(settings.model_copy(update={"storage_url": folder.as_uri()})) as store:
        assert (folder / add_dataset(store).id / "original").exists()


def test_a_dataset_from_before_checksums_is_given_them(store, tmp_path):
    dataset = add_dataset(store)
    with store.database.write() as db:
        db.execute(schema.datasets.update().values(checksums=None))
    datasets.copy_original(store, dataset.id, tmp_path / "original")
    assert datasets.unsealed(store) == [dataset.id]
    datasets.seal(store, dataset.id)
    assert datasets.get(store, dataset.id) == dataset


def test_storage_that_is_not_mounted_is_an_outage_and_no_damage(store, tmp_path):
    dataset = add_dataset(store)
    store.files.root.rename(tmp_path / "elsewhere")
    with pytest.raises(UnavailableError):
        datasets.copy_original(store, dataset.id, tmp_path / "original")
