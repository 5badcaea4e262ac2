from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from slopewise.exports.python import to_python
from tests.engine.prediction.built import model_of
from tests.exports import cases
from tests.exports.running import assert_same_objects, run_python, schema_of, served


def assert_agrees(model, schema, rows):
    assert_same_objects(run_python(to_python(model, schema), rows), served(model, schema, rows))


@pytest.mark.parametrize("task", cases.TASKS)
def test_every_kind_of_term_agrees_with_the_service(task):
    assert_agrees(*cases.every_term(task))


@pytest.mark.parametrize("case", [cases.awkward_text, cases.edges_everywhere, cases.very_wide])
def test_hard_models_agree_with_the_service(case):
    assert_agrees(*case())


def test_a_model_with_no_terms():
    model = model_of(base=(4.5,))
    assert run_python(to_python(model, schema_of(model)), [{}]) == [{"value": 4.5}]


def test_cells_are_typed_as_the_service_types_them():
    model, schema = cases.one_column("number", decimal=",", stray=True, missing=("-200",))
    cells = ["1.234,5", " 12 € ", 3, "", "NA", "<5", -200, None]
    assert_agrees(model, schema, [{"x": cell} for cell in cells] + [{" x ": 2, "extra": []}])


def test_scores_far_out_of_range_give_probabilities():
    model, schema, rows = cases.every_term("two classes")
    assert_agrees(model, schema, [row | {"area": 1e9, "age": -5} for row in rows[:20]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"x": "abc"}, "'x' must be a number or None, not 'abc'"), ({"y": 1}, "names none")],
)
def test_a_row_that_the_service_refuses_is_a_value_error(row, cause):
    [answer] = run_python(to_python(*cases.one_column("number")), [row])
    assert cause in answer["error"]


@pytest.mark.parametrize(
    ("kind", "native", "as_json"),
    [
        ("number", Decimal("1.234"), 1.234),
        ("number", np.float32(0.5), 0.5),
        ("number", np.int64(7), 7),
        ("number", float("nan"), None),
        ("datetime", date(2024, 2, 3), "2024-02-03"),
        ("boolean", np.True_, True),
    ],
)
def test_values_from_drivers_and_data_frames(kind, native, as_json):
    model, schema = cases.one_column(kind, ("false", "true") * (kind == "boolean"), decimal=",")
    exec(to_python(model, schema), module := {})
    assert [module["predict"]({"x": native})] == served(model, schema, [{"x": as_json}])
