"""Every page's examples are run against a service, or checked if they need other machines."""

import json
import os
import re
import subprocess
import sys

import pytest
import typer

from slopewise import cli
from slopewise.jobs.schemas import JobRequest
from slopewise.settings import Settings
from tests.data import ROOT
from tests.service import COMMAND, environment
from tests.test_readme import FENCED, RECIPE

PAGES = sorted(ROOT.glob("docs/*.md"))
# test_readme runs these, and looks at what they do.
RUN_ELSEWHERE = {"client.md", "command.md", "retraining.md", "risk.md", "tutorial.md"}
# A block that starts servers, needs other machines or takes minutes.
CHECKED_ONLY = re.compile(
    r"slopewise (serve|worker|backup)"
    r"|^(\w+=\S+ )*(docker|dask|export|make|python -m benchmarks|\.venv/)",
    re.MULTILINE,
)
ADDRESS = re.compile(r"(http://)?(localhost|127\.0\.0\.1):8000")
HOUSES = ROOT / "examples/houses.csv"


def blocks(page, *languages):
    return [(kind, code) for kind, code in FENCED.findall(page.read_text()) if kind in languages]


def runnable(page):
    found = [] if page.name in RUN_ELSEWHERE else blocks(page, "sh", "python")
    return [
        (kind, code)
        for kind, code in found
        if not CHECKED_ONLY.search(code) and not RECIPE.search(code)
    ]


def as_spec(example):
    """A JSON example is a part of a job's spec, a list of steps, or one step."""
    if isinstance(example, list):
        return {"features": {"steps": example}}
    return as_spec([example]) if "op" in example else example


@pytest.fixture(scope="module")
def service(start_module_service):
    """With the models that the pages take for granted."""
    service = start_module_service()
    service.houses = service.upload(HOUSES)
    for _ in range(3):
        service.train(service.houses, "price", name="prices")
    service.client.put("/v1/aliases/prices/production", json={"version": 1})
    return service


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
    return tmp_path


@pytest.mark.extended
@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, service, folder):
    env = environment(url=service.url) | {"CURL_HOME": str(folder), "no_proxy": "127.0.0.1"}
    env["PATH"] = f"{COMMAND.parent}{os.pathsep}{env['PATH']}"
    for kind, code in runnable(page):
        assert not re.search(r"\w://|[a-z]:\d{4}/", ADDRESS.sub("", code)), "names another host"
        code = ADDRESS.sub(service.url, code).replace("ds_…", service.houses["id"])
        (folder / "block").write_text(code)
        python = ["-m", "doctest", "-o", "ELLIPSIS"] if code.startswith(">>>") else []
        command = ["bash", "-e", "-o", "pipefail"] if kind == "sh" else [sys.executable, *python]
        done = subprocess.run([*command, "block"], cwd=folder, env=env, capture_output=True)
        assert done.returncode == 0, code + (done.stdout[-2_000:] + done.stderr).decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_cannot_be_run_names_real_commands_settings_and_fields(page):
    commands = typer.main.get_command(cli.app).commands
    for _, code in blocks(page, "sh"):
        for name, rest in re.findall(r"(?<![/\w-])slopewise (\w+)(.*)", code):
            options = {flag for p in commands[name].params for flag in p.opts + p.secondary_opts}
            words = re.findall(r"--[\w-]+", rest.partition(" #")[0])
            assert set(words) <= options | {"--help"}
    for name, rest in re.findall(r"python -m benchmarks\.(\w+)([^`\n]*)", page.read_text()):
        source = (ROOT / "benchmarks" / f"{name}.py").read_text()
        assert all(f'"{flag}"' in source for flag in re.findall(r"--[\w-]+", rest))
    settings = re.findall(r"SLOPEWISE_(?!TEST_|URL)([A-Z_]+)", page.read_text())
    assert {name.lower() for name in settings} <= Settings.model_fields.keys()
    for _, code in blocks(page, "json"):
        JobRequest.model_validate({"dataset_id": "ds_1", "target": "y"} | as_spec(json.loads(code)))


def test_the_page_on_findings_lists_every_code_that_the_source_spells_out():
    sources = "".join(path.read_text() for path in ROOT.glob("app/slopewise/**/*.py"))
    codes = set(re.findall(r'Finding\(\s*code="(\w+)"', sources))
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/findings.md").read_text()))
    assert len(codes) > 20
    assert codes - listed == set()
