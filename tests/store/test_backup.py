import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, takewhile

import pytest

from slopewise.errors import InvalidInputError
from slopewise.settings import Settings
from slopewise.store import aliases, datasets, jobs, models, queue
from slopewise.store.backup import back_up
from slopewise.store.database import connect
from slopewise.store.handle import open_store
from slopewise.store.migrations import migrate
from tests.fixtures.make import FIXTURES
from tests.store.rows import add_dataset, add_job, iterations, stored_folders


def test_the_copy_holds_everything_and_its_running_jobs_are_queued(store, settings, tmp_path):
    dataset = add_dataset(store)
    finished, running = add_job(store, dataset), add_job(store, dataset)
    queue.succeed(store, queue.claim(store, "worker", 60), iterations(0, 1), "document")
    queue.claim(store, "worker", 60)
    aliases.put(store, "model", "live", 1)

    back_up(settings, tmp_path / "backups" / "monday")

    with open_store(Settings(data_dir=tmp_path / "backups" / "monday")) as copy:
        for resource in (datasets, models, aliases):
            assert resource.page(copy, 9) == resource.page(store, 9)
        assert jobs.get(copy, finished.id) == jobs.get(store, finished.id)
        assert len(jobs.iterations(copy, finished.id, -1, 9)) == 2
        assert jobs.status(copy, running.id) == "queued"
        assert models.add(copy, "model", "{}").version == 2
        original = f"{dataset.id}/original"
        assert (copy.files.root / original).read_text() == "original of 'table'"
        assert not (copy.files.root / original).samefile(store.files.root / original)


def test_rows_and_files_match_while_datasets_come_and_go(store, settings, tmp_path):
    current = [add_dataset(store) for _ in range(10)]
    with ThreadPoolExecutor(1) as thread:
        backup = thread.submit(back_up, settings, tmp_path / "copy")
        for _ in takewhile(lambda _: not backup.done(), count()):
            datasets.delete(store, current.pop().id)
            current.append(add_dataset(store))
        backup.result()
    with open_store(Settings(data_dir=tmp_path / "copy")) as copy:
        listed = {dataset.id for dataset in datasets.page(copy, 99).items}
        assert listed == stored_folders(copy)
        assert listed >= {dataset.id for dataset in current[:9]}


@pytest.mark.usefixtures("store")
def test_nothing_is_overwritten(settings, tmp_path):
    with pytest.raises(InvalidInputError, match="already exists"):
        back_up(settings, tmp_path)


def test_a_mistyped_data_folder_is_not_backed_up_as_empty(tmp_path):
    with pytest.raises(InvalidInputError, match="no Slopewise data"):
        back_up(Settings(data_dir=tmp_path / "typo"), tmp_path / "copy")
    assert list(tmp_path.iterdir()) == []


def revision(settings):
    with closing(connect(settings.database_url, settings.data_dir)) as database:
        return database.lookup("SELECT version_num FROM alembic_version")


@pytest.mark.parametrize("saved", sorted(FIXTURES.glob("v*")), ids=lambda folder: folder.name)
def test_an_older_releases_folder_is_left_as_it_was(saved, tmp_path):
    def content(folder):
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    source = Settings(data_dir=shutil.copytree(saved / "data", tmp_path / "data"))
    before, copy = content(source.data_dir), Settings(data_dir=tmp_path / "copy")
    back_up(source, copy.data_dir)
    assert content(source.data_dir) == before
    assert revision(copy) == revision(source)
    with open_store(source) as original, open_store(copy) as restored:
        for resource in (datasets, jobs, models, aliases):
            assert resource.page(restored, 99) == resource.page(original, 99)
        assert stored_folders(restored) == stored_folders(original)


def test_a_live_database_of_an_older_release_is_not_migrated(settings, tmp_path):
    settings.data_dir.mkdir()
    with closing(connect(settings.database_url, settings.data_dir)) as live:
        migrate(live, "0001")
        back_up(settings, tmp_path / "copy")
    assert revision(settings) == revision(Settings(data_dir=tmp_path / "copy")) == "0001"
