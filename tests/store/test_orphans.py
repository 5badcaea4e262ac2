import subprocess
import sys

import pytest

from slopewise.errors import UnavailableError
from slopewise.settings import Settings
from slopewise.store import datasets, orphans
from slopewise.store.handle import open_store
from tests.service import environment
from tests.store.rows import add_dataset, stored_folders

DIE_WHILE_STORING = """
import os
from slopewise.settings import Settings
from slopewise.store import datasets, handle, orphans

store = handle.open_store(Settings())
with datasets.draft(store) as draft, orphans.guarding(store, draft.id):
    draft.original.write_text("x")
    store.files.put(draft.id, "original", draft.original)
    os._exit(0)
"""


def test_what_a_dead_uploader_left_is_swept(store, settings):
    kept = add_dataset(store)
    env = environment(data_dir=settings.data_dir, database_url=settings.database_url)
    subprocess.run([sys.executable, "-c", DIE_WHILE_STORING], env=env, check=True)
    assert len(stored_folders(store)) == 2
    orphans.sweep(store)
    assert stored_folders(store) == {kept.id}
    assert list(store.scratch.root.iterdir()) == []


def test_an_upload_in_flight_is_not_swept(store):
    with datasets.draft(store) as draft, orphans.guarding(store, draft.id):
        draft.original.write_text("x")
        store.files.put(draft.id, "original", draft.original)
        orphans.sweep(store)
        assert draft.original.exists()
        assert stored_folders(store) == {draft.id}


def test_an_upload_that_was_given_up_for_dead_cannot_commit(store, monkeypatch):
    monkeypatch.setattr(orphans, "GRACE_SECONDS", -1)
    with orphans.guarding(store, "ds_slow"):
        orphans.sweep(store)
        with pytest.raises(UnavailableError, match="too long"), store.database.write() as db:
            orphans.adopt(db, "ds_slow")


def test_starting_on_the_wrong_database_removes_no_files(store, settings, tmp_path):
    dataset = add_dataset(store)
    wrong = Settings(data_dir=settings.data_dir, database_url=f"sqlite:///{tmp_path}/empty.db")
    with open_store(wrong) as empty:
        orphans.sweep(empty)
    assert stored_folders(store) == {dataset.id}
