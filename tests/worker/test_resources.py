import subprocess
import sys

import pytest

from slopewise.engine.spec import Spec
from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.settings import GIB, Settings
from slopewise.worker.availability import check_extras
from slopewise.worker.resources import processors_in_groups, room_in_groups
from slopewise.worker.training import choose_executor

CLUSTER = "tcp://127.0.0.1:8786"


def group(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_control_groups_limit_memory_and_their_file_cache_is_free(tmp_path):
    stat = "anon 100\nfile 700\ntotal_rss 200\n"
    groups = [
        group(tmp_path / "v2", {"memory.max": "1000\n", "memory.stat": stat}),
        group(tmp_path / "v1", {"memory.limit_in_bytes": "1000\n", "memory.stat": stat}),
        group(tmp_path / "unlimited", {"memory.max": "max\n", "memory.stat": stat}),
        tmp_path / "absent",
    ]
    assert list(room_in_groups(groups)) == [900, 800]


def test_control_groups_limit_processors(tmp_path):
    groups = [
        group(tmp_path / "limited", {"cpu.max": "150000 100000\n"}),
        group(tmp_path / "unlimited", {"cpu.max": "max 100000\n"}),
    ]
    assert list(processors_in_groups(groups)) == [2]


def test_a_process_limit_bounds_the_memory_available():
    script = (
        f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({GIB}, {GIB}));"
        "from slopewise.worker.resources import available_memory; print(available_memory())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", script])) < GIB


@pytest.mark.parametrize(
    ("asked", "size", "settings", "chosen"),
    [
        ("auto", 1_000, {}, "memory"),
        ("auto", 1 << 60, {}, "stream"),
        ("auto", 1_000, {"training_memory_bytes": 999}, "stream"),
        ("auto", 1_000, {"dask_address": CLUSTER}, "memory"),
        ("auto", 1 << 60, {"dask_address": CLUSTER}, "dask"),
        ("memory", 1 << 60, {}, "memory"),
        ("stream", 1_000, {"dask_address": CLUSTER}, "stream"),
    ],
)
def test_the_choice_of_executor(asked, size, settings, chosen):
    assert choose_executor(Spec(executor=asked), size, Settings(**settings)) == chosen


def test_random_batches_stay_in_memory():
    assert choose_executor(Spec(solver={"method": "sgd"}), 1 << 60, Settings()) == "memory"


def test_dask_needs_an_address_and_its_extra(monkeypatch):
    with pytest.raises(InvalidInputError, match="SLOPEWISE_DASK_ADDRESS"):
        choose_executor(Spec(executor="dask"), 0, Settings())
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UnavailableError, match=r"\[dask\]"):
        check_extras(Settings(dask_address=CLUSTER))
