import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.settings import Settings
from slopewise.store.handle import open_store
from slopewise.store.migrations import SCRIPTS
from slopewise.store.schema import REVISION, metadata
from tests.service import environment, free_port

OPEN = "from slopewise.store.handle import *; print(flush=True); input(); open_store(Settings())"


def test_tables_and_migrations_agree(store):
    assert ScriptDirectory(SCRIPTS).get_heads() == [REVISION]
    with store.database.read() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []
        for name, table in metadata.tables.items():
            declared = {c.name for c in table.constraints if isinstance(c, sa.CheckConstraint)}
            assert {c["name"] for c in sa.inspect(db).get_check_constraints(name)} == declared


def test_processes_that_start_together_migrate_safely(tmp_path, database_url):
    def start(number):
        # Those that share PostgreSQL may be on different machines.
        folder = tmp_path / str(number if database_url else "data")
        env = environment(data_dir=folder, database_url=database_url)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", OPEN], env=env, bufsize=0, **pipes)

    with start(1) as first, start(2) as second:
        assert first.stdout.readline() == second.stdout.readline() == b"\n"
        for process in (first, second):
            process.stdin.write(b"\n")
    assert (first.returncode, second.returncode) == (0, 0)


def test_a_database_from_a_newer_version_is_refused(store, settings):
    with store.database.write() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UnavailableError, match="newer Slopewise"):
        open_store(settings)


def test_sqlite_syncs_every_commit(tmp_path):
    with open_store(Settings(data_dir=tmp_path)) as store, store.database.write() as db:
        assert db.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_a_damaged_database_is_refused_clearly(tmp_path):
    (tmp_path / "slopewise.db").write_text("not a database" * 100)
    with pytest.raises(UnavailableError, match="not a database"):
        open_store(Settings(data_dir=tmp_path))


def test_an_unusable_data_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UnavailableError, match="file/data cannot be used"):
        open_store(Settings(data_dir=tmp_path / "file" / "data"))


def test_an_unreachable_database_is_reported_without_its_password(tmp_path):
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db"
    with pytest.raises(UnavailableError, match="refused") as caught:
        open_store(Settings(data_dir=tmp_path, database_url=url))
    assert "hunter2" not in caught.value.detail


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("database_url", "mysql:///db"),
        ("database_url", "sqlite://"),
        ("database_url", "nonsense"),
        ("storage_url", "ftp:///files"),
        ("storage_url", "s3://"),
    ],
)
def test_a_bad_url_names_its_setting(tmp_path, setting, value):
    with pytest.raises(InvalidInputError, match=f"SLOPEWISE_{setting.upper()}"):
        open_store(Settings(data_dir=tmp_path, **{setting: value}))


@pytest.mark.parametrize(
    ("module", "extra", "setting"),
    [
        ("psycopg", "postgres", {"database_url": "postgresql://127.0.0.1/db"}),
        ("obstore", "s3", {"storage_url": "s3://bucket"}),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, extra, setting):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnavailableError, match=rf"\[{extra}\]"):
        open_store(Settings(data_dir=tmp_path, **setting))
