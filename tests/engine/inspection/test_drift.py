import numpy as np
import pytest

from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from tests.engine.frames import table_of


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=rows)
    return {
        "size": size,
        "mostly_zero": rng.exponential(size=rows) * (rng.random(rows) < 0.1),
        "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows)),
        "colour": rng.choice(["blue", "green", "red"], rows, p=[0.7, 0.28, 0.02]),
        "shop": rng.integers(40, size=rows).astype(str),
        "street": (rng.zipf(1.2, rows) % 5_000).astype(str),
        "day": 1.7e9 + 86_400 * (rng.random(rows) + seed),
        "weight": np.exp(size),
        "y": size + rng.normal(size=rows),
    }


def fitted(rows, **spec):
    spec = Spec(target="y", penalty={"strength": 1}, validation={"method": "none"}, **spec)
    return train(spec, table_of(sample(rows, 0), day="datetime"))


def moved(model, columns):
    findings = evaluate(model, table_of(columns, day="datetime")).findings
    return {finding.columns: finding.message for finding in findings if finding.code == "drift"}


@pytest.fixture(scope="module")
def model():
    return fitted(2_000)


@pytest.mark.parametrize("training_rows", [8, 60, 2_000])
def test_a_fresh_sample_of_any_size_raises_no_alarm(training_rows):
    model = fitted(training_rows)
    sizes = [1, 2, 5, 20, 100, 1_000] * 8 + [20_000]
    assert [
        m for seed, rows in enumerate(sizes, 1) if (m := moved(model, sample(rows, seed)))
    ] == []


def test_row_weights_in_training_raise_no_alarm():
    assert moved(fitted(2_000, weight_column="weight"), sample(2_000, 1)) == {}


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("size", lambda x: x + 0.5, "of rows are below"),
        ("size", lambda x: x * 3, "of rows are"),
        ("size", lambda x: np.where(np.arange(len(x)) % 4, x, np.nan), "25% of rows are missing"),
        ("day", lambda x: np.where(np.arange(len(x)) % 2, x, np.nan), "50% of rows are missing"),
        ("colour", lambda x: np.where(x == "green", "blue", x), "against"),
        ("colour", np.char.upper, "100% of rows are levels that training never saw"),
        ("shop", lambda x: (x.astype(int) % 10).astype(str), "of rows are '"),
    ],
)
def test_a_column_that_moved_is_named(model, name, change, words):
    columns = sample(1_000, 1)
    found = moved(model, columns | {name: change(columns[name])})
    assert list(found) == [(name,)]
    assert words in found[name,]


def test_a_slight_move_is_not_reported_however_certain():
    columns = sample(20_000, 1)
    assert moved(fitted(20_000), columns | {"size": columns["size"] + 0.1}) == {}


def weather(days, seed):
    rng = np.random.default_rng(seed)
    day = np.repeat(days, 24)
    warmth = 12 - 12 * np.cos(2 * np.pi * day / 365) + rng.normal(0, 3, len(day))
    season = np.array(["winter", "spring", "summer", "autumn"])[(day + 45) % 365 * 4 // 365]
    size = rng.normal(size=len(day))
    y = warmth + size + rng.normal(size=len(day))
    return {"day": 1.7e9 + 86_400 * day, "warmth": warmth, "season": season, "size": size, "y": y}


def test_a_season_is_not_drift_but_a_change_of_units_in_it_is():
    model = train(Spec(target="y"), table_of(weather(np.arange(365), 0), day="datetime"))
    weeks = [weather(365 + 7 * week + np.arange(7), week + 1) for week in range(52)]
    assert [found for week in weeks if (found := moved(model, week))] == []
    july = weeks[27]
    found = moved(model, july | {"warmth": 1.8 * july["warmth"] + 32, "size": july["size"] + 1})
    assert list(found) == [("warmth",), ("size",)]
    assert "the highest value in training" in found["warmth",]
