"""Properties that hold wherever features meet. Each seed draws one job from all of them at once."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import expit

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.table import MemoryTable
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.errors import InvalidInputError
from tests.engine.fits import fit
from tests.engine.frames import table_of

ROWS, CODE = 240, -999.0
OUTCOMES = ["sum", "product", "count", "cost", "gamma", "quantile", "two", "three"]
WORDS = np.array(["late", "parcel", "broken", "fine", "quick", "again", "never", "box", "the"])
SEEDS = [s if 8 <= s < 16 else pytest.param(s, marks=pytest.mark.extended) for s in range(32)]


@dataclass(frozen=True)
class Job:
    columns: dict
    spec: dict
    executor: str
    refusal: str | None

    @property
    def is_regression(self):
        return self.columns["y"].dtype.kind == "f"

    def table(self, columns):
        table = table_of(columns, **{"date": "datetime"} if "date" in columns else {})
        coded = [
            c.model_copy(update={"codes": (CODE,)}) if c.min == CODE else c for c in table.columns
        ]
        return MemoryTable(table.frame, coded)

    def train(self, columns, **changes):
        table = self.table(columns)
        return fit(table, executor=LocalExecutor(self.executor), **self.spec | changes).model

    def answers(self, model, columns):
        scores = model.scores(self.table(columns).frame)
        return model.answers(scores) if self.is_regression else model.probabilities(scores)


def draw(seed):
    random, outcome = np.random.default_rng(seed), OUTCOMES[seed % len(OUTCOMES)]

    def has(chance=0.35):
        return random.random() < chance

    a, size = random.normal(size=ROWS), random.lognormal(3, 1, ROWS)
    kind, site = random.choice(list("pqr"), ROWS), random.integers(12, size=ROWS)
    columns = {"a": a, "size": size, "kind": kind}
    spec = {"features": {}, "validation": {}}
    signal, exposure = 0.6 * a + 0.4 * np.log(size) + 0.5 * (kind == "q") - 1, 1
    if has():
        columns["date"] = 1.7e9 + 86_400.0 * np.arange(ROWS)
        signal += np.linspace(0, 0.5, ROWS)
    if has():
        columns["site"], spec["validation"]["group_by"] = np.char.add("s", site.astype(str)), "site"
    if has(0.25):
        words = random.choice(WORDS, (ROWS, 6))
        columns["note"] = np.array([" ".join(row) for row in words])
        signal += 0.3 * (words == "late").sum(axis=1)
    if outcome in ("count", "cost", "gamma", "quantile") and has(0.6):
        exposure = columns["years"] = random.uniform(0.2, 2, ROWS)
        spec["exposure_column"] = "years"
    mean, noise = np.exp(signal) * exposure, random.normal(size=ROWS)
    columns["y"], family = {
        "sum": (signal + 0.5 * noise, "auto"),
        "product": (mean * np.exp(0.2 * noise), "auto"),
        "count": (random.poisson(mean) * 1.0, "poisson"),
        "cost": (random.gamma(2 * random.poisson(mean), 50), "tweedie"),
        "gamma": (random.gamma(4, mean), "gamma"),
        "quantile": (signal + 0.5 * noise, "quantile"),
        "two": (np.where(random.random(ROWS) < expit(2 * signal), "yes", "no"), "auto"),
        "three": (np.array(list("xyz"))[np.digitize(signal + 0.5 * noise, [0, 1])], "auto"),
    }[outcome]
    spec["family"] = family
    if has():
        columns["w"], spec["weight_column"] = random.uniform(0.5, 3, ROWS), "w"
    if has():
        columns["a"] = np.where(random.random(ROWS) < 0.2, CODE, a)
    if has():
        rows = np.sort(np.r_[np.arange(ROWS), random.integers(ROWS, size=ROWS // 3)])
        columns = {name: values[rows] for name, values in columns.items()}
    is_monotone = has()
    spec["features"] |= {"monotone": {"size": "increasing"}} if is_monotone else {}
    spec["features"]["search"] = has(0.15)
    refusal = None
    if outcome == "quantile" and "years" in columns:
        refusal = "An exposure needs a log link"
    elif outcome == "three" and is_monotone:
        refusal = "needs a number or two classes"
    return Job(columns, spec, random.choice(["memory", "stream"]).item(), refusal)


def assert_alike(ours, theirs):
    """To within a fiftieth of the answers' own spread, since tuning solves only roughly."""
    assert np.sqrt(np.mean((ours - theirs) ** 2)) <= 0.02 * theirs.std()


@pytest.fixture(scope="module", params=SEEDS)
def trained(request):
    """A job and its model. A job that must be refused is checked here, and drawn again."""
    seed = request.param
    while (job := draw(seed)).refusal:
        with pytest.raises(InvalidInputError, match=job.refusal):
            job.train(job.columns)
        seed += 1_000 * len(OUTCOMES)
    return job, job.train(job.columns)


def test_a_job_ends_in_a_scored_model(trained):
    job, model = trained
    assert np.isfinite(job.answers(model, job.columns)).all()
    assert model.fit.rows == len(job.columns["y"])
    assert model.metrics.validation.rows > 0


def test_the_training_rows_do_not_drift_against_themselves(trained):
    job, model = trained
    assert [f for f in evaluate(model, job.table(job.columns)).findings if f.code == "drift"] == []


def test_units_change_only_the_units(trained):
    job, model = trained
    units = {"size": 0.037, "years": 365.0, "w": 70.0, "y": 7.3 if job.is_regression else None}
    if job.spec["features"]["search"]:
        # The search rounds its knots and penalties, and only powers of ten keep numbers round.
        units |= {"size": 0.01, "y": units["y"] and 100.0}
    other = {name: x * units[name] if units.get(name) else x for name, x in job.columns.items()}
    answers = job.answers(job.train(other), other) / (units["y"] or 1)
    assert_alike(answers, job.answers(model, job.columns))


def test_counted_rows_equal_the_same_rows_written_out(trained):
    job, _ = trained
    columns = {name: values[::2] for name, values in job.columns.items() if name != "w"}
    counts = np.random.default_rng(0).integers(1, 4, len(columns["y"]))
    written = {name: values.repeat(counts) for name, values in columns.items()}
    # Whether a column is text is judged by how often its values repeat, so here it is said.
    steps = [{"op": "words", "column": "note"}] if "note" in columns else []
    features = job.spec["features"] | {"steps": steps}
    counted = columns | {"n": counts}
    ours = job.train(counted, features=features, weight_column="n", weight_kind="frequency")
    theirs = job.train(written, features=features, weight_column=None)
    assert_alike(job.answers(ours, columns), job.answers(theirs, columns))
    own, other = (m.metrics.validation for m in (ours, theirs))
    assert (own.rows, own.rmse or own.log_loss) == pytest.approx(
        (other.rows, other.rmse or other.log_loss), rel=0.01
    )
    assert (ours.spread is None) == (theirs.spread is None)
    if ours.spread is not None:
        assert ours.spread.unit == pytest.approx(theirs.spread.unit, rel=0.01)
    assert "drift" not in [f.code for f in evaluate(ours, job.table(counted)).findings]
