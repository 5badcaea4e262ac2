"""Every page's examples are run against a service, or checked if they need other machines."""

import json
import os
import re
import subprocess
import sys

import pandas as pd
import pytest
import typer

from slopewise import cli
from slopewise.jobs.schemas import JobRequest
from slopewise.settings import Settings
from tests.data import ROOT
from tests.service import COMMAND, environment
from tests.test_readme import FENCED

PAGES = sorted(ROOT.glob("docs/*.md"))
# test_readme and test_recipes run these, and look at what they do.
RUN_ELSEWHERE = {"client.md", "command.md", "recipes.md", "retraining.md", "tutorial.md"}
# A block that starts servers, needs other machines or takes minutes.
CHECKED_ONLY = re.compile(
    r"slopewise (serve|worker|backup)"
    r"|^(\w+=\S+ )*(docker|dask|export|make|python -m benchmarks|\.venv/)",
    re.MULTILINE,
)
ADDRESS = re.compile(r"(http://)?(localhost|127\.0\.0\.1|elsewhere):8000")
HOUSES, CHURN = ROOT / "examples/houses.csv", ROOT / "examples/churn.csv"


def blocks(page, *languages):
    return [(kind, code) for kind, code in FENCED.findall(page.read_text()) if kind in languages]


def runnable(page):
    found = [] if page.name in RUN_ELSEWHERE else blocks(page, "sh", "python")
    return [(kind, code) for kind, code in found if not CHECKED_ONLY.search(code)]


@pytest.fixture(scope="module")
def service(start_module_service):
    """With the models that the pages take for granted."""
    service = start_module_service()
    service.houses, service.churn = service.upload(HOUSES), service.upload(CHURN)
    service.train(service.churn, "churned", name="churn")
    for name in ("houses-price", "prices", "prices", "prices"):
        service.job_id = service.train(service.houses, "price", name=name)["job_id"]
    service.client.put("/v1/aliases/prices/production", json={"version": 1})
    return service


@pytest.fixture
def folder(tmp_path):
    """With stand-ins for the reader's own files."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
    houses = pd.read_csv(HOUSES)
    houses.to_excel(tmp_path / "houses.xlsx", index=False)
    houses.rename(columns={"rooms": "store"}).to_csv(tmp_path / "sales.csv", index=False)
    houses.rename(columns={"price": "charges"}).to_csv(tmp_path / "insurance.csv", index=False)
    return tmp_path


@pytest.mark.extended
@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, service, folder):
    env = environment(url=service.url) | {"CURL_HOME": str(folder), "no_proxy": "127.0.0.1"}
    env["PATH"] = f"{COMMAND.parent}{os.pathsep}{env['PATH']}"
    for kind, code in runnable(page):
        assert not re.search(r"\w://|[a-z]:\d{4}/", ADDRESS.sub("", code)), "names another host"
        dataset = service.churn if "churn" in code else service.houses
        code = ADDRESS.sub(service.url, code).replace("job_…", service.job_id)
        (folder / "block").write_text(code.replace("ds_…", dataset["id"]))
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
        for name in re.findall(r"python -m benchmarks\.(\w+)", code):
            assert (ROOT / "benchmarks" / f"{name}.py").exists()
    settings = re.findall(r"SLOPEWISE_(?!TEST_|URL)([A-Z_]+)", page.read_text())
    assert {name.lower() for name in settings} <= Settings.model_fields.keys()
    for _, code in blocks(page, "json"):
        spec = f'{{"features": {{"steps": {code}}}}}' if code.startswith('[{"op"') else code
        first_field = re.match(r'{\s*"(\w+)"', spec)
        if first_field and first_field[1] in JobRequest.model_fields:
            JobRequest.model_validate({"dataset_id": "ds_1", "target": "y"} | json.loads(spec))
