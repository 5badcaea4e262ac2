"""The `slopewise` command, as a real process against a real service."""

import csv
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from uuid import uuid4

import pytest

from tests.data import ROOT
from tests.service import COMMAND, ENDLESS, environment, free_port, wait_until

HOUSES = ROOT / "examples" / "houses.csv"
CHURN = ROOT / "examples" / "churn.csv"
TITLE_ESCAPE = "\x1b]0;title\x07"


@pytest.fixture(scope="module")
def run(service):
    def run(*arguments, exits=0, stdin=None, **settings):
        env = environment(**{"url": service.url} | settings)
        command = [COMMAND, *map(str, arguments)]
        done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)
        assert done.returncode == exits, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def prices(service):
    return service.train(service.upload(HOUSES), "price", name=f"prices-{uuid4().hex[:8]}")


class Terminal:
    """The command, run on a pseudo-terminal."""

    def __init__(self, service, *arguments):
        self._screen, device = pty.openpty()
        env = environment(url=service.url) | {"TERM": "xterm", "COLUMNS": "100"}
        command = [COMMAND, *map(str, arguments)]
        self.process = subprocess.Popen(
            command, env=env, stdin=device, stdout=device, stderr=device
        )
        os.close(device)
        self._shown = b""

    def read(self, until=None):
        """All that was shown, up to the text `until` or to the end."""
        with suppress(OSError):  # Linux's way of saying that the other end has closed.
            while piece := os.read(self._screen, 65536):
                self._shown += piece
                if until and until.encode() in self._shown:
                    return self._shown.decode(errors="replace")
        os.close(self._screen)
        self.process.wait()
        assert until is None, self._shown
        return self._shown.decode()


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def test_help_loads_neither_the_service_nor_the_client():
    command = [sys.executable, "-X", "importtime", "-m", "slopewise", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)

    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"httpx", "numpy", "polars", "pydantic", "fastapi", "sqlalchemy"}
    assert "predict" in done.stdout


def test_train_reports_metrics_weights_and_findings(run, service):
    done = run("train", CHURN, "--target", "churned", "--name", "reported churn")

    model = service.get("/v1/models/reported churn")
    lines = {line.split("  ")[0]: line.split() for line in done.stdout.splitlines()}
    assert lines["ROC AUC"][2:4] == [f"{model['metrics']['validation']['roc_auc']:.4g}", "0.5"]
    weight = next(w["weight"] for w in model["weights"] if w["term"] == "support_calls")
    assert lines["support_calls"][1] == f"{weight:.4g}"
    assert "customer_id" in " ".join(lines["identifier"])
    assert "2,000 rows × 8 columns" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_a_short_model_is_printed_whole_with_its_sizes_and_has_a_report(run, service):
    done = run("train", HOUSES, "-t", "price", "--search-effects", "2", "--name", "short")

    model, page = service.get("/v1/models/short"), service.get("/v1/models/short/effects")
    assert (model["spec"]["features"]["search"], page["total"]) == (True, 2)
    for line in (line for effect in page["items"] for line in effect["lines"]):
        assert re.search(rf"{re.escape(line['text'])} .* {line['rows']:,}\b", done.stdout)
    assert re.search(r"^ *2 .* this model$", done.stdout, re.MULTILINE)
    assert run("export", "short", "--format", "report").stdout.startswith("<!doctype html>")


def test_train_says_what_reading_left_out(run, tmp_path):
    rows = "".join(f"{x},{2 * x + x % 3}\n" for x in range(60))
    (tmp_path / "messy.csv").write_text(f"x,y\n<5,8\n{rows}Total,3608\n")
    done = run("train", tmp_path / "messy.csv", "--target", "y")
    assert "Total" in done.stderr
    assert "'<5'" in done.stdout


@pytest.mark.extended
def test_options_override_the_spec_and_json_prints_only_the_model(run, service, tmp_path):
    spec = {"target": "area", "penalty": {"strength": 0}, "features": {"scaling": "minmax"}}
    spec_file = write_json(tmp_path / "spec.json", spec)
    done = run("train", HOUSES, "-t", "price", "--exclude", "city", "--spec", spec_file, "--json")

    model = json.loads(done.stdout)
    assert model == service.get(f"/v1/models/{model['id']}")
    assert (model["target"], model["scaling"]) == ("price", "minmax")
    assert [weight["term"] for weight in model["weights"]] == ["area", "rooms"]
    assert done.stderr == ""


@pytest.mark.extended
def test_many_classes_and_clusters_have_reports_of_their_own(run, prices):
    assert "Lille" in run("train", prices["dataset_id"], "-t", "city").stdout
    assert "Silhouette" in run("train", prices["dataset_id"], "--task", "clustering").stdout


def test_predict_reads_stdin_and_prints_csv(run, service, prices):
    done = run("predict", prices["name"], "-", stdin="city,rooms,area\nParis,3,90\n")

    [row] = csv.DictReader(io.StringIO(done.stdout))
    [expected] = service.predict(prices["id"], [{"area": 90, "rooms": 3, "city": "Paris"}])
    assert (row["city"], float(row["prediction"])) == ("Paris", expected["value"])


@pytest.mark.extended
def test_a_reader_that_stops_early_causes_no_noise(service, prices, tmp_path):
    table = tmp_path / "long.csv"
    table.write_text("area,rooms,city\n" + "90,3,Paris\n" * 20_000)
    pipeline = ["sh", "-c", '"$0" predict "$1" "$2" | head -n 1', COMMAND, prices["id"], table]
    done = subprocess.run(pipeline, env=environment(url=service.url), capture_output=True)

    assert done.stdout.startswith(b"area,rooms,city,prediction")
    assert done.stderr == b""


@pytest.mark.extended
def test_listing_and_showing(run, prices):
    assert f"{prices['name']}@1" in run("models", prices["name"]).stdout
    assert prices["job_id"] in run("jobs", "--limit", 0).stdout
    assert prices["id"] in run("show", prices["job_id"]).stdout
    assert "500 rows × 4 columns" in run("show", prices["dataset_id"]).stdout
    assert len(json.loads(run("datasets", "--limit", 1, "--json").stdout)) == 1


@pytest.mark.extended
def test_delete_takes_only_exact_names_and_all_or_nothing(run, service, prices):
    dataset = service.upload(HOUSES)

    refused = run("delete", dataset["id"], prices["name"], exits=1)
    assert f"{prices['name']}@1" in refused.stderr
    assert service.get(f"/v1/datasets/{dataset['id']}")

    run("delete", dataset["id"])
    assert service.client.get(f"/v1/datasets/{dataset['id']}").status_code == 404


def test_a_stopped_service_gives_one_helpful_line(run):
    url = f"http://127.0.0.1:{free_port()}"
    done = run("models", "--url", url, exits=3)

    [line] = done.stderr.splitlines()
    assert url in line
    assert "slopewise serve" in line
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "exits", "message"),
    [
        (["train", HOUSES, "-t", "prise"], 1, "Did you mean 'price'?"),
        (["train", "absent.csv", "-t", "y"], 1, "No such file or directory: absent.csv"),
        (["train", HOUSES, "--spec", HOUSES], 1, "--spec is not valid JSON"),
        (["train", HOUSES], 2, "Name the column to predict"),
    ],
)
def test_mistakes_are_named(run, arguments, exits, message):
    done = run(*arguments, exits=exits)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.extended
def test_a_bad_setting_is_named(run, tmp_path):
    done = run("worker", "--data-dir", tmp_path, max_upload_bytes="lots", exits=1)
    assert "SLOPEWISE_MAX_UPLOAD_BYTES" in done.stderr


@pytest.mark.extended
def test_a_failed_job_has_its_own_exit_code(run, prices, tmp_path):
    spec = write_json(tmp_path / "spec.json", {"solver": {"method": "gd", "learning_rate": 1000}})
    done = run("train", prices["dataset_id"], "-t", "price", "--spec", spec, exits=4)
    assert "rate" in done.stderr


def test_ctrl_c_cancels_a_job_whose_cost_was_on_screen(service, tmp_path):
    spec = write_json(tmp_path / "spec.json", ENDLESS)
    terminal = Terminal(service, "train", HOUSES, "-t", "price", "--spec", spec)
    try:
        assert "Sending houses.csv" in terminal.read(until=" cost ")
        [job] = service.get("/v1/jobs", status="running")["items"]
    finally:  # Left running, the job would hold up every later test on this service.
        terminal.process.send_signal(signal.SIGINT)

    assert "Cancelled" in terminal.read()
    assert terminal.process.returncode == 130
    wait_until(lambda: service.get(f"/v1/jobs/{job['id']}")["status"] == "cancelled")


def test_a_table_cannot_style_or_drive_the_terminal(run, service, tmp_path):
    table = tmp_path / "[bold]:smile:.csv"
    rows = (f"{i % 7},{('a', TITLE_ESCAPE)[i % 2]},{i % 7 + i % 2 * 5}\n" for i in range(40))
    table.write_text("[/red]x,kind,y\n" + "".join(rows))

    report = Terminal(service, "train", table, "-t", "y", "--name", "escapes").read()
    scored = Terminal(service, "predict", "escapes", table).read()

    assert "[bold]:smile:.csv" in report
    assert "[/red]x" in report
    for shown in (report, scored):
        assert r"\x1b]0;title\x07" in shown
        assert TITLE_ESCAPE not in shown
    assert TITLE_ESCAPE in run("predict", "escapes", table).stdout


def test_the_textbook_preset_is_the_loop_that_courses_teach(run, tmp_path):
    points = [(x, 2 * x + 1 + x % 3) for x in range(12)]
    (file := tmp_path / "course.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
    options = ["--textbook", "--rate", 0.02, "--iterations", 40, "--learning-curve"]
    assert "Validation loss" in run("train", file, "-t", "y", *options).stdout
    intercept = slope = 0
    for _ in range(40):
        errors = [(intercept + slope * x - y, x) for x, y in points]
        intercept -= 0.02 * sum(error for error, _ in errors) / 12
        slope -= 0.02 * sum(error * x for error, x in errors) / 12
    model = json.loads(run("show", "course-y", "--json").stdout)
    assert (model["intercept"], model["weights"][0]["weight"]) == pytest.approx((intercept, slope))
