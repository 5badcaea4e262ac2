from dataclasses import replace

import numpy as np
import pytest

from slopewise.engine.inspection.drift import trace_drift
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.prediction.histograms import Histograms
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from tests.engine.frames import frame_of, table_of
from tests.engine.texts import reviews


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=rows)
    columns = {
        "size": size,
        "mostly_zero": rng.exponential(size=rows) * (rng.random(rows) < 0.08),
        "price": rng.choice([9.99, 19.99, 49.99], rows),
        "gappy": np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows)),
        "colour": rng.choice(["blue", "green", "red"], rows, p=[0.7, 0.28, 0.02]),
        "shop": rng.integers(40, size=rows).astype(str),
        "street": (rng.zipf(1.2, rows) % 5_000).astype(str),
        "day": 1.7e9 + 86_400 * (rng.random(rows) + seed),
        "weight": np.exp(size),
        "idle": rng.normal(size=rows),
    }
    y = size + 2 * columns["mostly_zero"] + columns["price"] / 20 + (columns["colour"] == "green")
    y += columns["shop"].astype(int) / 20 + np.sin(2 * np.pi * columns["day"] / 86_400)
    return columns | {"y": y + rng.normal(size=rows) / 2}


def fitted(rows, **spec):
    spec = Spec(target="y", penalty={"strength": 0.01}, validation={"method": "none"}, **spec)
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
        ("mostly_zero", lambda x: x * 100, "the highest value in training"),
        ("mostly_zero", lambda x: x * 0, "100% of rows are"),
        ("price", lambda x: x * 100, "100% of rows are above 49.99"),
        ("price", lambda x: np.maximum(x, 19.99), "of rows are"),
        ("size", lambda x: np.where(np.arange(len(x)) % 25, x, x * 100), "in training"),
        (
            "colour",
            lambda x: np.where(np.arange(len(x)) % 20 > 2, x, "?"),
            "15% of rows are levels",
        ),
        ("colour", np.char.upper, "100% of rows are levels that training never saw"),
        ("shop", lambda x: (x.astype(int) % 10).astype(str), "of rows are '"),
    ],
)
def test_a_column_that_moved_is_named(model, name, change, words):
    columns = sample(1_000, 1)
    found = moved(model, columns | {name: change(columns[name])})
    assert list(found) == [(name,)]
    assert words in found[name,]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("price", lambda x: x + 0.01),
        ("price", lambda x: x - 0.01),
        ("mostly_zero", lambda x: x + 0.001),
        ("idle", lambda x: x + 1),
        ("idle", lambda x: x * np.nan),
    ],
)
def test_a_move_that_leaves_the_predictions_alone_is_not_reported(model, name, change):
    for rows in (200, 5_000):
        columns = sample(rows, 1)
        assert moved(model, columns | {name: change(columns[name])}) == {}


def test_an_input_that_acts_only_with_another_is_watched_too():
    def rows(seed, shift=0):
        a, b = np.random.default_rng(seed).normal(size=(2, 1_000))
        return {"a": a + shift, "b": b, "y": a * b}

    steps = [{"op": "product", "columns": ["a", "b"]}]
    model = train(Spec(target="y", features={"steps": steps}), table_of(rows(0)))
    assert list(moved(model, rows(1, shift=1))) == [("a",)]


@pytest.mark.parametrize("is_from_first_format", [False, True])
def test_a_code_does_not_drift_against_itself(is_from_first_format):
    rng = np.random.default_rng(0)
    x, is_coded = rng.normal(size=2_000), rng.random(2_000) < 0.2
    table = table_of({"x": np.where(is_coded, -999, x), "y": np.where(is_coded, 3, x)})
    coded, target = table.columns
    table = replace(table, columns=[coded.model_copy(update={"codes": (-999,)}), target])
    model = train(Spec(target="y"), table)
    model = model.model_copy(update={"histograms": {}}) if is_from_first_format else model
    found = evaluate(model, table)
    assert (found.findings, found.drift[0].psi) == ((), pytest.approx(0, abs=1e-9))
    assert list(moved(model, {"x": np.full(500, -999.0)})) == [("x",)]


@pytest.mark.parametrize(("rows", "classes"), [(100, 2), (600, 2), (600, 3), (600, 0)])
def test_text_in_another_language_has_drifted_and_fresh_text_has_not(rows, classes):
    columns, moods = reviews(rows)
    bands = np.digitize(moods, [-0.5, 0.5] if classes == 3 else [0]).astype(str)
    model = train(Spec(target="y"), table_of(columns | {"y": bands if classes else moods}))
    fresh = reviews(1_000, 1)[0]
    assert moved(model, columns) == moved(model, fresh) == {}
    greek = str.maketrans("abcdefghijklmnopqrstuvwxyz", "αβγδεζηθικλμνξοπρστυφχψωάέ")
    assert list(moved(model, {"review": [x.translate(greek) for x in fresh["review"]]})) == [
        ("review",)
    ]


def hourly(model, hours):
    histograms, frames = Histograms(model), map(frame_of, hours)
    counts = np.array([histograms.count(frame, model.scores(frame)) for frame in frames])
    return trace_drift(histograms, counts)[1]


def test_a_move_is_dated_however_long_the_calm_before_it(model):
    def shifted(seed, by):
        columns = sample(200, seed)
        return columns | {"size": columns["size"] + by}

    calm = [shifted(seed, 0) for seed in range(1, 169)]
    assert hourly(model, calm) == {}
    assert hourly(model, [*calm, shifted(200, 1), shifted(201, 1)]) == {"size": 168}
    assert hourly(model, [*calm[:5], *(shifted(n, 9) for n in range(3)), *calm[5:9]]) == {"size": 5}
    # Every night is unlike the day as a whole.
    days = [shifted(hour + 1, 0.7 * np.sin(2 * np.pi * hour / 24)) for hour in range(96)]
    assert [hour for hour in range(72, 96) if hourly(model, days[:hour])] == []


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
