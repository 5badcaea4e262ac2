"""The examples in the README and the guides give the results that their text describes."""

import csv
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.data import ROOT
from tests.service import COMMAND, environment

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("*/*.md")]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# tests/exports/test_recipes.py runs these blocks, which need PostgreSQL or MLflow.
RECIPE = re.compile(r"\b(psql|mlflow)\b")
# Of the README's house, by the formula that made the table.
TRUE_PRICE = 704_600


@pytest.fixture(scope="module")
def service(start_module_service):
    """The examples name versions, so they need a service that no other module has trained on."""
    return start_module_service()


@pytest.fixture
def run_examples(service, tmp_path):
    """Run a page's blocks in one language as one script, and give what it printed."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = environment(url=service.url)
    env |= {"PATH": f"{COMMAND.parent}{os.pathsep}{env['PATH']}", "no_proxy": "127.0.0.1"}
    interpreters = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}

    def run(page, language, holding=""):
        blocks = FENCED.findall((ROOT / page).read_text())
        script = "".join(code for kind, code in blocks if kind == language and holding in code)
        command = [*interpreters[language], script.replace("http://127.0.0.1:8000", service.url)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_curl_goes_from_a_file_to_a_prediction(run_examples):
    printed = run_examples("README.md", "sh", holding="curl")

    job, end = json.JSONDecoder().raw_decode(printed)
    history, end = json.JSONDecoder().raw_decode(printed, end)
    [prediction] = json.loads(printed[end:])["predictions"]
    assert job["status"] == "succeeded"
    assert history["items"][-1]["cost"] < history["items"][0]["cost"]
    assert prediction["value"] == pytest.approx(TRUE_PRICE, rel=0.05)


def price_by_hand(area, city):
    """The price that the README's table of the model gives."""
    lines = re.findall(
        r"^\| (base|area|city) \|(.*)\| ([\d,.]+) \|$", prose(ROOT / "README.md"), re.MULTILINE
    )
    factors = {line.strip() or effect: float(x.replace(",", "")) for effect, line, x in lines}
    knots = {float(line[3:]): x for line, x in factors.items() if line.startswith("at ")}
    curve = np.exp(np.interp(area, list(knots), np.log(list(knots.values()))))
    return factors["base"] * curve * factors[city]


@pytest.mark.extended
def test_the_command_gives_the_model_that_the_readme_prints(run_examples, service, tmp_path):
    """Another processor may move a knot, so the test compares prices and not lines."""
    assert "R²" in run_examples("README.md", "sh", holding="slopewise")

    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    errors = [abs(float(row["prediction"]) / float(row["price"]) - 1) for row in rows]
    assert len(rows) == 500
    assert sum(errors) / 500 < 0.06  # The table's own noise is 4%.
    assert "SELECT" in (tmp_path / "prices.sql").read_text()

    by_hand = [price_by_hand(float(row["area"]), row["city"]) for row in rows]
    gaps = np.abs(np.array([float(row["prediction"]) for row in rows]) / by_hand - 1)
    assert gaps.mean() < 0.02
    assert price_by_hand(100, "Paris") == pytest.approx(771_000, abs=500)
    model = service.get("/v1/models/prices")
    assert {effect["name"] for effect in model["importance"]} == {"area", "city"}
    assert model["metrics"]["validation"]["r2"] == pytest.approx(0.985, abs=0.01)


@pytest.mark.extended
def test_the_client_trains_and_predicts(run_examples):
    printed = run_examples("README.md", "python")

    assert float(re.search(r"value=([\d.]+)", printed)[1]) == pytest.approx(TRUE_PRICE, rel=0.05)
    assert "contributions=" in printed
    assert "warnings=[]" in printed


@pytest.mark.extended
def test_the_page_on_the_command(run_examples, service):
    assert "churn@2" in run_examples("docs/command.md", "sh")
    assert service.get("/v1/models/churn@production")["version"] == 1
    assert service.get("/v1/models", name="churn-copy")["items"] == []


@pytest.mark.extended
def test_the_page_on_retraining(run_examples):
    printed = run_examples("docs/retraining.md", "sh")
    for words in ("150 rows since", "degraded", "homes@2 is better than homes@1", "1 → 2"):
        assert words in printed


@pytest.mark.extended
def test_the_page_on_the_client(run_examples, tmp_path):
    assert "Did you mean 'price'?" in run_examples("docs/client.md", "python")
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 501


@pytest.mark.extended
def test_the_tutorial(run_examples):
    """Its blocks check their own results."""
    assert "Try `solver.learning_rate`" in run_examples("docs/tutorial.md", "python")


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "code", prose(page)))
    return [link for link in found if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_resolve():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages - set(links(ROOT / "README.md")) == set()


@pytest.mark.extended
def test_the_page_on_pricing_and_credit(run_examples, tmp_path):
    printed = run_examples("docs/risk.md", "sh")

    def table(name):
        return list(csv.DictReader((tmp_path / name).read_text().splitlines()))

    rating = {(line["effect"], line["level"]): line for line in table("rating.csv")}
    assert float(rating["area", "city"]["relativity"]) == 1
    assert float(rating["area", "rural or town"]["relativity"]) == pytest.approx(0.8)
    assert {line["kind"] for line in rating.values()} == {"base", "level"}
    assert "Fixed area={rural, town}" in (tmp_path / "frequency.html").read_text()
    assert "Dropped the effect of income" in (tmp_path / "default.html").read_text()
    assert "income" not in {line["effect"] for line in table("scorecard.csv")}
    decisions = table("decisions.csv")
    assert all(float(row["points"]).is_integer() for row in decisions)
    assert min(float(row["reason_1_contribution"] or 1) for row in decisions) > 0
    assert "raised the deviance on unseen rows" in printed
