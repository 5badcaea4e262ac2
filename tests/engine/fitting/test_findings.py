import numpy as np
import pytest

from tests.engine.fits import PLAIN, fit, public_table, synthetic

TASKS = ["regression", "binary", "multiclass"]


@pytest.mark.parametrize("spec", [{}, {"penalty": {"strength": 0}}], ids=["default", "unpenalised"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("task", TASKS)
def test_clean_synthetic_data_gets_none(task, seed, spec):
    assert fit(synthetic(task, 400, seed), **spec).codes == []


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("california_housing.csv", "median_house_value"),
        ("diamonds.csv", "price"),
        ("insurance.csv", "charges"),
        ("penguins.csv", "species"),
        ("bank.csv", "y"),
        ("ucla_binary.csv", "admit"),
    ],
)
def test_clean_public_data_gets_none(name, target):
    # Prices curve with size and with latitude, and charges jump with BMI for smokers alone.
    assert fit(public_table(f"tables/{name}"), target).codes == ["misfit"] * (
        target in ("price", "charges", "median_house_value")
    )


def test_a_constant_is_unused_but_a_faint_signal_is_not():
    signal = np.random.default_rng(0).normal(size=1_000)
    columns = {"flat": np.full(1_000, 0.1), "empty": [None] * 1_000, "faint": signal * 1e-12}
    result = fit(columns | {"y": signal + np.sin(np.arange(1_000))})
    assert [(f.code, f.columns) for f in result.model.findings] == [
        ("constant_column", ("flat",)),
        ("constant_column", ("empty",)),
    ]
    assert result.weights["faint"] == pytest.approx(1e12, rel=0.1)
    assert [column.used for column in result.model.inputs] == [False, False, True]


@pytest.mark.parametrize("task", TASKS)
def test_one_temperature_in_two_units(task):
    columns = synthetic(task)
    alone = fit(columns, **PLAIN)
    result = fit(columns | {"kelvin": columns["a"] + 273.15}, **PLAIN)
    assert result.finding("collinear").columns == ("a", "kelvin")
    assert result.model.fit.cost == pytest.approx(alone.model.fit.cost)
    if task != "multiclass":
        assert result.weights["kelvin"] == pytest.approx(alone.weights["a"] / 2, rel=0.01)
        assert result.terms["kelvin"].std_error is None
        assert result.terms["b"].std_error == pytest.approx(alone.terms["b"].std_error, rel=1e-4)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_a_category_that_repeats_another(task):
    columns = synthetic(task)
    result = fit(columns | {"copy": np.char.upper(columns["kind"])}, **PLAIN)
    assert result.finding("collinear").columns == ("kind", "copy")


def test_more_weights_than_rows():
    x = np.random.default_rng(0).normal(size=(21, 10))
    result = fit(dict(zip([*(f"x{i}" for i in range(20)), "y"], x, strict=True)), **PLAIN)
    assert "no unique answer" in result.finding("collinear").message


def test_a_level_that_is_always_positive():
    columns = synthetic("binary")
    columns["y"][columns["kind"] == "q"] = 1
    result = fit(columns, **PLAIN)
    assert result.finding("separation").columns == ("kind",)
    assert "'kind=q'" in result.finding("separation").message
    assert all(term.p_value is None and abs(term.weight) < 100 for term in result.terms.values())


@pytest.mark.parametrize("complete", [True, False])
def test_a_number_that_separates(complete):
    columns = synthetic("binary")
    flag = columns["y"] * (1 if complete else np.arange(300) % 3 == 0)
    assert fit(columns | {"flag": flag}, **PLAIN).finding("separation").columns == ("flag",)


@pytest.mark.parametrize("rare", [1, 2])
def test_a_rare_class_still_trains(rare):
    labels = ["a"] * 50 + ["b"] * 50 + ["c"] * rare
    x = np.random.default_rng(0).normal(size=len(labels)) + np.arange(len(labels)) // 50 * 2
    result = fit({"x": x, "y": labels})
    assert result.codes == ["rare_class"]
    assert "'c'" in result.finding("rare_class").message


@pytest.mark.parametrize(
    ("task", "leak"),
    [
        ("regression", lambda y: np.round(y * 1.1, 2)),
        ("regression", np.round),
        ("regression", lambda y: np.log(y + 100)),
        ("binary", lambda y: np.where(y, "gone", "stayed")),
        ("binary", lambda y: y * np.linspace(5, 90, len(y))),
        ("binary", lambda y: np.where(y, np.arange(len(y)), np.nan)),
        ("multiclass", np.char.upper),
    ],
)
def test_a_column_that_gives_the_target_away(task, leak):
    columns = synthetic(task)
    result = fit(columns | {"leak": leak(columns["y"])})
    assert result.finding("possible_leakage").columns == ("leak",)
    assert result.model.inputs[-1].used


def test_bike_counts_add_up_to_the_target():
    finding = fit(public_table("tables/bike_hour.csv"), "cnt").finding("possible_leakage")
    assert finding.columns == ("casual", "registered")


def test_a_formula_over_every_column_is_no_leak():
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    assert fit({"a": a, "b": b, "y": 2 * a + 3 * b}).codes == []
    assert fit({"a": a, "y": 2 * a + 1}).codes == []
    assert fit({"a": 500 * a, "b": b, "y": 1_000 * a + 3 * b}).codes == []


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_noise_is_no_better_than_the_baseline(task, seed):
    columns = synthetic(task, 200, seed)
    columns["y"] = np.random.default_rng(seed + 100).permutation(columns["y"])
    assert fit(columns, seed=seed).codes == ["no_better_than_baseline"]


def test_a_wiggly_curve_overfits():
    x = np.linspace(0, 1, 20)
    steps = [{"op": "polynomial", "columns": ["x"], "degree": 12}]
    columns = {"x": x, "y": x + np.random.default_rng(0).normal(0, 0.2, 20)}
    assert "overfitting" in fit(columns, features={"steps": steps}, penalty={"strength": 0}).codes


def test_parts_that_add_up_but_for_rounding():
    columns = synthetic("regression")
    part = np.random.default_rng(1).normal(10, 3, 300)
    cents = {"p": part.round(2), "q": (columns["y"] - part).round(2), "y": columns["y"].round(2)}
    assert fit(columns | cents).finding("possible_leakage").columns == ("p", "q")


def test_classes_far_apart_are_no_leak_but_classes_cut_from_a_number_are():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    y = np.arange(100) % 2
    assert fit({"x": x + 7 * y, "noise": noise, "y": y}).codes == []
    assert fit({"x": x, "noise": noise, "y": x > 0.3}).finding("possible_leakage").columns == ("x",)


def test_neither_a_constant_nor_a_dominant_cause_makes_a_leak():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    assert fit({"a": a, "b": b, "c": 0 * a, "y": 2 * a + 3 * b}).codes == ["constant_column"]
    assert fit({"a": a, "b": b, "y": 1e3 * a + b + noise / 10}).codes == []


def test_separation_does_not_hide_a_repeated_category():
    columns = synthetic("binary")
    columns["y"][columns["kind"] == "q"] = 1
    result = fit(columns | {"copy": np.char.upper(columns["kind"])}, **PLAIN)
    assert result.codes == ["collinear", "separation"]
