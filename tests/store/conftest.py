import pytest

from slopewise.settings import Settings
from slopewise.store.handle import open_store


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(data_dir=tmp_path / "data", database_url=database_url, storage_url=None)


@pytest.fixture
def store(settings):
    with open_store(settings) as store:
        yield store
