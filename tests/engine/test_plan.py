"""What is decided, or refused, from the spec and the table's profile alone."""

from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from slopewise.engine.plan import plan_training
from slopewise.engine.spec import Spec
from slopewise.errors import InvalidInputError
from tests.engine.fits import fit, synthetic
from tests.engine.frames import table_of

KEYS = [f"k{row}" for row in range(300)]
TABLE = table_of(synthetic("binary") | {"same": ["x"] * 300, "key": KEYS})


def steps(*listed):
    return {"features": {"steps": listed}}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"target": None}, "Name the column"),
        ({"target": "Y"}, "Did you mean 'y'"),
        ({"target": "same"}, "only one value"),
        ({"target": "key"}, "unique in every row"),
        ({"target": "a", "task": "classification"}, "unique in every row"),
        ({"target": "kind", "task": "regression"}, "needs numbers"),
        ({"task": "clustering"}, "has no target"),
        ({"positive_class": 2}, "not a class"),
        ({"class_weight": {"yes": 2}}, "not a class"),
        ({"weight_column": "b"}, "none negative"),
        ({"features": {"columns": ["y"]}}, "includes the target"),
        ({"features": {"exclude": ["knd"]}}, "Did you mean 'kind'"),
        ({"penalty": {"l1_ratio": 1}, "solver": {"method": "adam"}}, "'auto', 'gd' or"),
        ({"solver": {"method": "sgd"}, "executor": "dask"}, "Use the solver 'auto'"),
        ({"solver": {"max_iterations": 10**9}}, "SLOPEWISE_MAX_ITERATIONS"),
        ({"validation": {"method": "dataset"}}, "dataset_id"),
        ({"validation": {"order_by": "kind"}}, "number or datetime"),
        (steps({"op": "log", "column": "y"}), "reads the target"),
        (steps({"op": "log", "column": "kind"}), "Step 1 .log. needs a number"),
        (steps({"op": "log", "column": "a", "as": "b"}), "already taken"),
        (steps({"op": "cross", "columns": ["a", "b"]}), "more than one unbinned"),
        (steps({"op": "bin", "column": "aa"}), "Did you mean 'a'"),
    ],
)
def test_refusals_name_the_cause(spec, said):
    with pytest.raises(InvalidInputError, match=said):
        plan_training(Spec.model_validate({"target": "y"} | spec), TABLE)


def test_an_unknown_field_suggests_the_nearest():
    with pytest.raises(ValidationError, match="Did you mean 'learning_rate'"):
        Spec.model_validate({"solver": {"learningrate": 1}})


def test_width_is_refused_before_any_term_is_made():
    names = [f"x{index}" for index in range(200)]
    table = table_of(dict.fromkeys([*names, "y"], np.arange(5.0)))
    spec = Spec(target="y", **steps({"op": "polynomial", "columns": names, "degree": 4}))
    with pytest.raises(InvalidInputError, match="70,058,750 terms, over the limit of 1,000,000"):
        plan_training(spec, table)


def test_steps_cannot_double_an_expression_without_end():
    names = ["a", *(f"p{index}" for index in range(60))]
    chain = [{"op": "product", "columns": [old, old], "as": new} for old, new in pairwise(names)]
    with pytest.raises(InvalidInputError, match="too many earlier steps"):
        plan_training(Spec(target="y", **steps(*chain)), TABLE)


@pytest.mark.parametrize(
    ("name", "is_key"),
    [
        *((name, True) for name in ["id", "PassengerId", "row.names", "Unnamed: 0", "unnamed_1"]),
        *((name, True) for name in ["customer_id", "ID", "index"]),
        *((name, False) for name in ["x", "instant", "column_1", "paid", "humid", "year"]),
    ],
)
def test_a_counter_is_left_out_only_if_named_like_a_key(name, is_key):
    table = table_of(synthetic("binary") | {name: np.arange(300)})
    assert (name not in plan_training(Spec(target="y"), table).roles.columns) == is_key


@pytest.mark.parametrize(
    ("name", "values", "is_key"),
    [
        ("customerID", 299, True),
        ("customerID", 150, True),
        ("email", 280, True),
        ("town", 150, False),
        ("store_id", 30, False),
    ],
)
def test_repeated_rows_do_not_hide_a_text_key(name, values, is_key):
    table = table_of(synthetic("binary") | {name: [f"k{row % values}" for row in range(300)]})
    assert (name not in plan_training(Spec(target="y"), table).roles.columns) == is_key


@pytest.mark.parametrize("setting", [{"threshold": 0.9}, {"clusters": {"k": 3}}])
def test_a_setting_of_another_task_is_reported(setting):
    result = fit({"x": [1, 2, 3, 4], "y": [3.5, 5, 7, 9]}, **setting)
    assert next(iter(setting)) in result.finding("unused_setting").message


def test_identifiers_can_be_asked_for_and_a_tiny_table_has_none():
    assert plan_training(Spec(target="y"), TABLE).findings[0].columns == ("key",)
    assert (
        "key" in plan_training(Spec(target="y", features={"columns": ["key"]}), TABLE).roles.columns
    )
    assert fit({"id": [1, 2, 3, 4], "y": [3, 5, 7, 9]}).weights["id"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("common", "rare", "classes", "positive"),
    [
        ("ok", "fraud", ("fraud", "ok"), "fraud"),
        ("Yes", "No", ("No", "Yes"), "Yes"),
        (1, 0, (0, 1), 1),
        (2.5, 7, (2.5, 7), 7),
    ],
)
def test_the_positive_class(common, rare, classes, positive):
    columns = {"x": np.arange(40.0), "y": [common] * 28 + [rare] * 12}
    model = fit(columns).model
    assert (model.classes, model.positive_class, model.threshold) == (classes, positive, 0.5)
    assert [type(label) for label in model.classes] == [type(label) for label in classes]
    chosen = fit(columns, positive_class=str(common))
    assert chosen.model.positive_class == common
    assert chosen.weights["x"] < 0


def test_whole_numbers_are_a_quantity_unless_the_task_says_otherwise():
    columns = {"x": np.arange(90.0), "y": np.arange(90) // 30 * 5}
    assert "task_assumed" in fit(columns).codes
    assert fit(columns, task="classification").model.classes == (0, 5, 10)


def test_rows_with_no_target_are_left_out():
    columns = synthetic("regression")
    kept = {name: values[10:] for name, values in columns.items()}
    columns["y"] = np.where(np.arange(300) < 10, np.nan, columns["y"])
    result = fit(columns, penalty={"strength": 0.1})
    assert result.codes == ["missing_target"]
    assert result.weights == pytest.approx(fit(kept, penalty={"strength": 0.1}).weights)


@pytest.mark.parametrize("unit", [1e160, 1e-170])
def test_values_whose_squares_do_not_exist_are_refused(unit):
    columns = synthetic("regression")
    with pytest.raises(InvalidInputError, match="'y' is of size"):
        fit(columns | {"y": columns["y"] * unit})
    with pytest.raises(InvalidInputError, match="'a' are"):
        fit(columns | {"a": columns["a"] * unit})


def test_null_means_the_default():
    nulls = {"threshold": None, "penalty": None, "validation": {"method": None, "fraction": None}}
    assert Spec.model_validate(nulls) == Spec()
