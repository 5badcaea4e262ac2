"""Fits whose results are in print: NIST, Andrew Ng's course, UCLA and Hastie et al."""

import re

import numpy as np
import pytest

from slopewise.engine.data.table import MemoryTable
from tests.data import public
from tests.engine.fits import PLAIN, fit, public_table

UNSCALED = {**PLAIN, "features": {"scaling": "none"}}
NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1}
NIST_DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


@pytest.mark.parametrize("scaling", ["none", "standard"])
@pytest.mark.parametrize("name", NIST_DEGREES)
def test_nist_certified_weights_and_errors(name, scaling):
    lines = public(f"nist/{name}.dat").read_text().splitlines()
    certified = np.array([x.split()[1:] for x in lines[:60] if re.match(r"\s*B\d+ ", x)], float)
    y, *inputs = np.loadtxt(lines[60:]).T
    columns = {f"x{index}": values for index, values in enumerate(inputs)}
    steps = [{"op": "polynomial", "columns": ["x0"], "degree": NIST_DEGREES[name]}]
    intercept = not name.startswith("NoInt")
    features = {"steps": steps, "scaling": scaling}

    result = fit(
        columns | {"y": y}, task="regression", intercept=intercept, features=features, **PLAIN
    )

    terms = list(result.terms.values())[not intercept :]
    digits = 5 if name == "Wampler5" else 7
    assert [t.weight for t in terms] == pytest.approx(certified[:, 0], rel=10**-digits, abs=0)
    assert [t.std_error for t in terms] == pytest.approx(certified[:, 1], rel=1e-5, abs=1e-8)
    assert "collinear" not in result.codes


def test_course_line_after_1500_steps_and_at_the_optimum():
    table = public_table("course/ex1data1.txt")
    solver = {"method": "gd", "learning_rate": 0.01, "max_iterations": 1500}
    result = fit(table, "column_2", solver=solver, **UNSCALED)
    assert result.costs[0] == pytest.approx(32.07, abs=0.005)
    assert list(result.weights.values()) == pytest.approx([-3.6303, 1.1664], abs=5e-5)
    assert "not_converged" in result.codes
    optimum = fit(table, "column_2", **UNSCALED)
    assert list(optimum.weights.values()) == pytest.approx([-3.8958, 1.1930], abs=5e-5)


def test_course_house_price():
    result = fit(public_table("course/ex1data2.txt"), "column_3", **UNSCALED)
    assert result.scores({"column_1": [1650], "column_2": [3]}) == pytest.approx(
        293081.46, abs=0.01
    )


def test_course_admissions():
    result = fit(public_table("course/ex2data1.txt"), "column_3", **UNSCALED)
    assert result.model.fit.cost == pytest.approx(0.203, abs=5e-4)
    assert list(result.weights.values()) == pytest.approx([-25.161, 0.206, 0.201], abs=5e-4)
    chance = result.probabilities({"column_1": [45], "column_2": [85]})[0, 1]
    assert chance == pytest.approx(0.776, abs=5e-4)
    assert result.model.metrics.train.accuracy == 0.89
    assert result.codes == []


def test_course_microchips():
    steps = [{"op": "polynomial", "columns": ["column_1", "column_2"], "degree": 6}]
    result = fit(
        public_table("course/ex2data2.txt"),
        "column_3",
        features={"steps": steps, "scaling": "none"},
        penalty={"strength": 1 / 118},
    )
    assert len(result.weights) == 28
    assert result.model.metrics.train.accuracy == pytest.approx(0.831, abs=5e-4)


def test_course_tiny_rate_on_unscaled_columns():
    random = np.random.RandomState(1)
    x = random.rand(10, 2) * 2000
    columns = {"a": x[:, 0], "b": x[:, 1], "y": (random.rand(10) > 0.35) * 1.0}
    solver = {"method": "gd", "learning_rate": 1e-8, "max_iterations": 700}
    result = fit(columns, solver=solver, **UNSCALED)
    assert list(result.weights.values()) == pytest.approx([4.1e-7, 3.5658e-4, 7.309e-5], abs=5e-9)
    assert result.costs[699:] == pytest.approx([0.67094970, 0.67093379], abs=5e-9)


def assert_table(result, printed, precision):
    found = {name: (term.weight, term.std_error) for name, term in result.terms.items()}
    assert found == {name: pytest.approx(pair, abs=precision) for name, pair in printed.items()}


def test_ucla_admissions():
    result = fit(public_table("tables/ucla_binary.csv", rank="category"), "admit", **UNSCALED)
    printed = {
        "intercept": (-3.989979, 1.139951),
        "gre": (0.002264, 0.001094),
        "gpa": (0.804038, 0.331819),
        "rank=2": (-0.675443, 0.316490),
        "rank=3": (-1.340204, 0.345306),
        "rank=4": (-1.551464, 0.417832),
    }
    assert_table(result, printed, 1e-6)


def test_south_african_heart_disease():
    features = {"exclude": ["adiposity", "typea"]}
    result = fit(public_table("tables/SAheart.data"), "chd", features=features, **PLAIN)
    printed = {
        "intercept": (-4.130, 0.964),
        "sbp": (0.006, 0.006),
        "tobacco": (0.080, 0.026),
        "ldl": (0.185, 0.057),
        "famhist=Present": (0.939, 0.225),
        "obesity": (-0.035, 0.029),
        "alcohol": (0.001, 0.004),
        "age": (0.043, 0.010),
    }
    assert_table(result, printed, 5.1e-4)
    assert result.finding("identifier").columns == ("row.names",)


def test_prostate_test_error():
    frame = public_table("tables/prostate.csv").frame
    in_training = frame.values["train"] == 1
    result = fit(
        MemoryTable.of(frame.take(in_training)),
        "lpsa",
        held=MemoryTable.of(frame.take(~in_training)),
        features={"exclude": ["train"]},
        penalty={"strength": 0},
        validation={"dataset_id": "the other rows"},
    )
    assert (result.model.fit.rows, result.model.metrics.validation.rows) == (67, 30)
    assert result.model.metrics.validation.rmse**2 == pytest.approx(0.521, abs=5e-4)
