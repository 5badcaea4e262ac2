"""The search finds structure that was planted, and none where there is none."""

import numpy as np
import pytest

from tests.engine.fits import fit, synthetic
from tests.engine.frames import frame_of, table_of
from tests.engine.search.worlds import NOISE, curved, error, gain_of, gains, search, used


def test_a_curve_and_a_slope_per_category_bring_the_error_near_the_noise():
    result = search(curved())
    assert gain_of(result, "a") + gain_of(result, "b", "kind") > 0.9
    assert error(result, curved(seed=1)) < 1.15 * NOISE


def test_a_threshold_is_found_where_it_is():
    random = np.random.default_rng(0)
    bmi, smokes = random.normal(29, 6, 1_500).round(2), random.random(1_500) < 0.3
    y = 8.0 * (smokes & (bmi >= 30)) + random.normal(size=1_500)
    result = search({"bmi": bmi, "smokes": smokes, "y": y})
    [rule] = (step for step in result.model.steps if step.gain > 0.01)
    assert [part.model_dump(by_alias=True) for part in rule.when] == [
        {"column": "bmi", "at_least": 30},
        {"column": "smokes", "in": ("true",)},
    ]
    assert result.codes == []
    below, above = result.scores({"bmi": [29.7, 30.3], "smokes": [True, True]})
    assert above - below == pytest.approx(8, abs=0.8)


def test_rules_chase_little_of_the_noise_in_a_noisy_region():
    errors = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        a, b, c = random.uniform(0, 1, (3, 2_000))
        y = np.sin(12 * b) + 3 * (a > 0.8) + np.where(a > 0.8, 5, 0.3) * random.normal(size=2_000)
        result = search({"a": a, "b": b, "c": c, "y": y})
        scores = result.scores({"a": 0.85 + 0.15 * a, "b": b[::-1], "c": c})
        errors.append(np.sqrt(np.mean((scores - np.sin(12 * b[::-1]) - 3) ** 2)))
    assert np.mean(errors) < 0.22 * 5


def test_a_triple_grows_from_its_pairs():
    random = np.random.default_rng(0)
    columns = {name: random.choice(["no", "yes"], 2_000) for name in "abcdef"}
    y = 3.0 * np.all([columns[name] == "yes" for name in "abc"], axis=0)
    [(best, _)] = gains(search(columns | {"y": y + random.normal(size=2_000)})).most_common(1)
    assert best == set("abc")


def test_a_ratio_of_amounts_that_grow_together_gets_a_curve():
    random = np.random.default_rng(0)
    homes, size = random.lognormal(5, 1, 2_000), random.uniform(2, 3, 2_000)
    y = np.sin(6 * size) + NOISE * random.normal(size=2_000)
    result = search({"homes": homes, "people": homes * size, "y": y})
    [curve] = (step for step in result.model.steps if step.op == "curve")
    assert (curve.subject, curve.gain > 0.7) == ("people/homes", True)
    assert result.codes == []


def test_a_calendar_part_is_crossed():
    random = np.random.default_rng(0)
    hours, shop = np.arange(1_500), random.choice(["bakery", "bar"], 1_500)
    y = np.sin(hours / 24 * 2 * np.pi) * np.where(shop == "bar", -2, 2)
    columns = {"at": 1.6e9 + 3600 * hours, "shop": shop, "y": y + NOISE * random.normal(size=1_500)}
    assert gain_of(search(table_of(columns, at="datetime")), "at.hour", "shop") > 0.8


@pytest.mark.parametrize("multiclass", ["softmax", "one_vs_rest"])
@pytest.mark.parametrize("classes", [2, 3])
def test_classes_on_a_chequerboard_are_told_apart(classes, multiclass):
    a, b = np.random.default_rng(0).uniform(0, 3, (2, 1_200))
    y = np.array(["x", "y", "z"])[(a.astype(int) + b.astype(int)) % classes]
    result = search({"a": a, "b": b, "y": y}, multiclass=multiclass)
    assert result.model.metrics.validation.accuracy > 0.95


def test_one_interaction_is_found_among_a_hundred_idle_columns():
    idle = np.random.default_rng(1).normal(size=(100, 1_200))
    result = search(curved() | {f"x{index}": column for index, column in enumerate(idle)})
    assert used(result) == {"a", "b", "kind"}


def test_gaps_weights_and_many_levels_do_not_hide_the_structure():
    columns, random = curved(), np.random.default_rng(1)
    columns["a"][:100] = np.nan
    columns["w"] = random.integers(4, size=1_200) * 1_000
    columns["street"] = [f"s{index}" for index in random.integers(300, size=1_200)]
    found = gains(search(columns, weight_column="w"))
    assert {read for read, _ in found.most_common(2)} == {frozenset("a"), frozenset(["b", "kind"])}


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize("seed", range(3))
def test_linear_data_keeps_its_straight_lines(task, seed):
    columns = synthetic(task, rows=1_000, seed=seed)
    result = search(columns)
    assert {step.op for step in result.model.steps} <= {"drop", "merge"}
    assert {"a", "b", "kind"} <= used(result)
    own, plain = (each.model.metrics.validation for each in (result, fit(columns)))
    assert (own.rmse or own.log_loss) < 1.02 * (plain.rmse or plain.log_loss)


def test_an_exact_formula_gives_no_steps():
    columns = curved()
    exact = 2 * columns["a"] - columns["b"] + (columns["kind"] == "q")
    assert search(columns | {"y": exact}).model.steps == ()


def test_a_heavy_tail_that_follows_the_line_is_not_clipped():
    random = np.random.default_rng(0)
    x = random.lognormal(0, 1.5, 1_000)
    assert search({"x": x, "y": 2 * x + random.normal(size=1_000)}).model.steps == ()


@pytest.mark.parametrize("noise", ["normal", "heavy", "uneven", "labels", "weighted"])
@pytest.mark.parametrize("seed", range(2))
def test_noise_gives_no_curves_or_rules(noise, seed):
    columns, random = curved(seed=seed), np.random.default_rng(seed + 10)
    columns["y"] = {
        "heavy": random.standard_t(3, 1_200),
        "uneven": random.normal(size=1_200) * columns["a"],
        "labels": random.choice(["x", "y", "z"], 1_200),
    }.get(noise, random.normal(size=1_200))
    if noise == "weighted":
        result = search(columns | {"w": random.lognormal(8, 1, 1_200)}, weight_column="w")
    else:
        result = search(columns)
    assert {step.op for step in result.model.steps} <= {"drop", "merge"}


@pytest.mark.parametrize("rows", [3, 12])
def test_a_tiny_table_trains_without_steps(rows):
    assert search(curved(rows)).model.steps == ()


@pytest.mark.parametrize("kind", [bool, float])
def test_a_triple_that_shows_in_no_pair(kind):
    random = np.random.default_rng(0)
    values = random.uniform(-1, 1, (6, 2_000))
    columns = dict(zip("abcdef", values > 0 if kind is bool else values, strict=True))
    y = np.sign(values[1] * values[3] * values[5]) + random.normal(0, 0.3, 2_000)
    result = search(columns | {"y": y})
    assert gains(result).most_common(1)[0][0] == set("bdf")
    assert result.model.metrics.validation.rmse < 0.45


def test_a_cross_of_many_levels_becomes_a_table():
    random = np.random.default_rng(0)
    shop, item = random.integers(25, size=(2, 3_000))
    y = random.normal(size=(25, 25))[shop, item] + NOISE * random.normal(size=3_000)
    names = np.array([f"n{index}" for index in range(25)])
    first = search({"shop": names[shop], "item": names[item], "y": y}).model.steps[0]
    assert (first.op, first.columns) == ("cross", ("item", "shop"))
    assert first.gain > 0.7


@pytest.mark.parametrize("family", ["poisson", "gamma", "quantile"])
def test_every_family_finds_an_interaction(family):
    random = np.random.default_rng(0)
    a, b, time = random.uniform(0.2, 1, (3, 1_000))
    mean = np.exp(1 + 1.5 * ((a > 0.6) & (b > 0.6)))
    y = random.poisson(mean * time) if family == "poisson" else random.gamma(9, mean / 9)
    exposure = {"exposure_column": "time"} if family == "poisson" else {}
    model = search({"a": a, "b": b, "time": time, "y": y}, family=family, **exposure).model
    corners = frame_of({"a": [0.9, 0.9, 0.3], "b": [0.9, 0.3, 0.9], "time": [1.0] * 3})
    assert model.answers(model.scores(corners)) == pytest.approx(np.exp([2.5, 1, 1]), rel=0.2)


@pytest.mark.extended
def test_a_large_table_shows_a_faint_twist_only_where_there_is_one(monkeypatch):
    # The twist is 0.02% of the loss, so only the long model would keep it.
    monkeypatch.setattr("slopewise.engine.search.sizing.SizeLosses.choice", lambda losses: None)

    def faint(size, rows=400_000):
        random = np.random.default_rng(0)
        a, b, c = random.uniform(-1, 1, (3, rows))
        y = np.abs(a) + size * np.sign(b * c) + random.normal(size=rows)
        return search({"a": a, "b": b, "c": c, "y": y})

    def twist(result):
        corners = {"a": [0] * 4, "b": [0.7, -0.7, 0.7, -0.7], "c": [0.7, -0.7, -0.7, 0.7]}
        return result.scores(corners) @ [1, 1, -1, -1] / 4

    assert abs(twist(faint(0))) < 0.008 < twist(faint(0.015))
