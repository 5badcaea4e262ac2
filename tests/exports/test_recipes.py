"""The recipes in the manual work as they are written."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from slopewise import Client
from tests.data import ROOT
from tests.exports.running import assert_same_objects, without_warnings
from tests.scale.servers import program
from tests.service import COMMAND, environment
from tests.test_readme import FENCED, RECIPE

pytestmark = pytest.mark.extended

RECIPES = {
    language: code
    for language, code in FENCED.findall((ROOT / "docs" / "exports.md").read_text())
    if RECIPE.search(code)
}
CHURN = ROOT / "examples" / "churn.csv"
USE_LOGGED_MODEL = """
import json, sys, pandas
sys.modules["slopewise"] = None
rows = pandas.read_csv("examples/churn.csv", nrows=200)
auc = mlflow.last_active_run().data.metrics["roc_auc"]
print(json.dumps([auc, mlflow.pyfunc.load_model(logged.model_uri).predict(rows)]))
"""


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def run(service, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(*command, **variables):
        env = environment(url=service.url) | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_table_comes_from_a_database_and_its_scores_go_back(run, client, postgresql_url):
    with psycopg.connect(postgresql_url, autocommit=True) as database:
        database.execute(
            "CREATE TABLE customers (customer_id text, months int, contract text, plan text, "
            "monthly_fee numeric, support_calls int, autopay boolean, churned text)"
        )
        with database.cursor().copy("COPY customers FROM STDIN CSV HEADER") as copy:
            copy.write(CHURN.read_bytes())
        folders = COMMAND.parent, Path(program("psql")).parent, os.environ["PATH"]
        path = os.pathsep.join(map(str, folders))
        try:
            run("bash", "-ec", RECIPES["sh"], DATABASE_URL=postgresql_url, PATH=path)
            scores = dict(
                database.execute("SELECT customer_id, probability FROM churn_scores").fetchall()
            )
        finally:
            database.execute("DROP TABLE customers CASCADE")

    served = client.predict_frame("leavers", pd.read_csv(CHURN))
    assert scores == pytest.approx(dict(served[["customer_id", "probability_yes"]].values), 1e-9)


def test_a_model_is_logged_to_mlflow_and_runs_without_slopewise(run, client, tmp_path):
    printed = run(
        sys.executable,
        "-c",
        RECIPES["python"] + USE_LOGGED_MODEL,
        MLFLOW_TRACKING_URI=str(tmp_path / "mlruns"),
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        DO_NOT_TRACK="true",
    )

    auc, answers = json.loads(printed.splitlines()[-1])
    assert auc == client.model("tracked").metrics["validation"]["roc_auc"]
    served = client.predict("tracked", pd.read_csv(CHURN, nrows=200))
    assert_same_objects(answers, without_warnings(served))
