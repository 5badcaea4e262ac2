"""The wheel holds everything that the service needs, wherever it is installed."""

import runpy
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing

import pytest
from hatchling.builders.wheel import WheelBuilder

import slopewise
from tests.data import ROOT
from tests.service import LINE, Service


@pytest.mark.extended
def test_the_wheel_serves_from_another_folder(tmp_path, monkeypatch):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    installed = tmp_path / "site-packages"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    where = [sys.executable, "-c", "import slopewise; print(slopewise.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(installed))

    with closing(Service(tmp_path)) as service:
        service.start()
        model = service.train(service.upload(LINE), "y")
        assert round(service.predict(model["id"], [{"x": 100}])[0]["value"]) == 201
        assert "<title>" in service.client.get("/").text
        assert service.client.get("/docs").is_success
        houses = service.client.get("/static/examples/houses.csv").content
        assert houses == (ROOT / "examples" / "houses.csv").read_bytes()

    static = ROOT / "app" / "slopewise" / "web" / "static"
    wanted = {file.relative_to(ROOT / "app") for file in static.rglob("*")}
    assert {file for file in wanted if not (installed / file).exists()} == set()


def test_the_example_tables_are_what_their_script_makes(tmp_path):
    script = tmp_path / "generate.py"
    script.write_bytes((ROOT / "examples" / "generate.py").read_bytes())
    runpy.run_path(str(script), run_name="__main__")

    for name in ("houses.csv", "churn.csv", "messages.csv"):
        assert (tmp_path / name).read_bytes() == (ROOT / "examples" / name).read_bytes()


def test_the_package_and_its_metadata_agree_on_the_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert slopewise.__version__ == project["version"]
    assert f"## {project['version']}" in (ROOT / "CHANGELOG.md").read_text()
