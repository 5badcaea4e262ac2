"""The client and the command install without the service, and still work against one."""

import ast
import os
import runpy
import shutil
import subprocess
import sys

import pytest

import slopewise
from tests.data import ROOT
from tests.service import environment

PACKAGE = ROOT / "app" / "slopewise"
PARTS = runpy.run_path(str(ROOT / "client" / "hatch_build.py"))["PARTS"]
UV = shutil.which("uv") or ROOT / ".tools" / "bin" / "uv"
HOUSES = ROOT / "examples" / "houses.csv"
USE_THE_CLIENT = """
import sys
from slopewise import Client, SlopewiseError

client = Client()
print(client.predict("light", {"area": 90, "rooms": 3, "city": "Paris"}).value)
try:
    client.predict_frame("light", sys.argv[1])
except SlopewiseError as error:
    print(error)
"""


def test_it_holds_every_module_that_it_imports():
    """Only the commands that run the service reach further, after checking that they can."""
    folders = [*PACKAGE.glob("cli/*.py"), *PACKAGE.glob("client/*.py")]
    files = {*folders, *(PACKAGE / part for part in PARTS if part.endswith(".py"))}
    imported = {
        node.module.split(".")[1]
        for file in files - {PACKAGE / "cli" / "service.py"}
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("slopewise.")
    }
    assert imported <= {part.removesuffix(".py") for part in PARTS}


def built_wheel(folder):
    """By way of a source distribution, which has no checkout beside it."""
    subprocess.run([UV, "build", "--quiet", ROOT / "client", "--out-dir", folder], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of a repository that holds the working files, committed or not."""
    for name in ("app", "client"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    return f"git+{folder.as_uri()}#subdirectory=client"


@pytest.mark.extended
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_it_installs_small_and_trains_and_predicts(source, service, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    install = [UV, "pip", "install", "--quiet", "--compile-bytecode", "--python", venv]
    subprocess.run([*install, source(tmp_path / "source")], check=True)
    env = environment(url=service.url) | {"PYTHONPATH": ""}

    def run(program, *arguments, exits=0):
        command = [venv / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == exits, done.stderr
        return done.stderr if exits else done.stdout

    assert sum(map(os.path.getsize, (venv / "lib").rglob("*"))) < 25e6
    assert run("slopewise", "--version") == f"slopewise {slopewise.__version__}\n"
    assert "--keep" in run("slopewise", "export", "--help")
    run("slopewise", "train", HOUSES, "--target", "price", "--name", "light")
    assert len(run("slopewise", "predict", "light", HOUSES).splitlines()) == 501
    value, advice = run("python", "-c", USE_THE_CLIENT, HOUSES).splitlines()
    [served] = service.predict("light", [{"area": 90, "rooms": 3, "city": "Paris"}])
    assert float(value) == served["value"]
    assert "pip install polars" in advice
    for command in (["serve", "--port", "0"], ["worker"], ["backup", "copy"]):
        assert "`pip install .`" in run("slopewise", *command, exits=1)
