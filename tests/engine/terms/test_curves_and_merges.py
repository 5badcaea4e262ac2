"""Curves, merged levels, ranges and dropped columns, against least squares on recoded columns."""

import numpy as np
import pytest
from pydantic import ValidationError

from slopewise.errors import InvalidInputError
from tests.engine.fits import PLAIN, fit

ROWS = 400
RANDOM = np.random.default_rng(0)
AGE, NOISE = RANDOM.uniform(10, 90, ROWS), RANDOM.normal(size=ROWS)
ZONE = RANDOM.choice(list("abcd"), ROWS)
COLUMNS = {"age": AGE, "zone": ZONE, "y": np.sin(AGE / 15) * (1 + (ZONE == "a")) + NOISE / 5}
KNOTS = [18, 25, 60]
CURVE = {"op": "curve", "column": "age", "knots": KNOTS}
MERGE = {"op": "merge", "column": "zone", "levels": [["b", "d", "unknown"]]}
HATS = [np.interp(AGE, KNOTS, heights) for heights in np.eye(len(KNOTS))]
ZONES = [level == ZONE for level in "abcd"]
MERGED = [ZONE == "a", ZONE == "c", np.isin(ZONE, ["b", "d"])]


def rule(**ends):
    return {"op": "rule", "when": [{"column": "age", **ends}]}


@pytest.mark.parametrize(
    ("steps", "terms"),
    [
        ([CURVE], [*HATS, *ZONES]),
        ([MERGE], [AGE, *MERGED]),
        ([CURVE | {"by": "zone"}], [hat * zone for hat in HATS for zone in ZONES]),
        (
            [CURVE | {"by": "age", "by_edges": [40]}],
            [*(hat * side for hat in HATS for side in (AGE < 40, AGE >= 40)), *ZONES],
        ),
        ([MERGE, CURVE | {"by": "zone"}], [hat * zone for hat in HATS for zone in MERGED]),
        ([{"op": "drop", "columns": ["age"]}, rule(at_least=30)], [AGE >= 30, *ZONES]),
        ([rule(below=30)], [AGE, AGE < 30, *ZONES]),
        ([rule(at_least=30, below=50)], [AGE, (AGE >= 30) & (AGE < 50), *ZONES]),
    ],
)
def test_a_step_fits_as_its_recoded_columns_do(steps, terms):
    design = np.column_stack(terms).astype(float)
    expected = design @ np.linalg.lstsq(design, COLUMNS["y"])[0]
    result = fit(COLUMNS, features={"steps": steps}, **PLAIN)
    assert result.scores(COLUMNS) == pytest.approx(expected, abs=1e-7)


def test_a_dropped_column_is_not_used():
    result = fit(COLUMNS, features={"steps": [{"op": "drop", "columns": ["zone"]}]})
    assert {column.name: column.used for column in result.model.inputs} == {
        "age": True,
        "zone": False,
    }


@pytest.mark.parametrize("step", [CURVE, CURVE | {"by": "zone"}, rule(below=50), rule(at_least=20)])
def test_a_monotone_column_stays_so(step):
    result = fit(COLUMNS, features={"steps": [step], "monotone": {"age": "increasing"}})
    for zone in "abcd":
        scores = result.scores({"age": np.arange(100.0), "zone": [zone] * 100})
        assert np.diff(scores).min() >= -1e-12


def test_a_window_on_a_monotone_column_is_refused():
    features = {"steps": [rule(at_least=20, below=50)], "monotone": {"age": "increasing"}}
    with pytest.raises(InvalidInputError, match="goes both ways"):
        fit(COLUMNS, features=features)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (CURVE | {"knots": [25, 18]}, "increasing order"),
        (CURVE | {"by": "age"}, "with `by_edges`"),
        (CURVE | {"column": "zone"}, "needs a number"),
        (MERGE | {"column": "age"}, "needs a category"),
        (MERGE | {"levels": [["a", "b"], ["b", "c"]]}, "only once"),
        ({"op": "drop", "columns": ["agee"]}, "Did you mean 'age'"),
        (rule(at_least=5, below=5), "less than"),
    ],
)
def test_an_unsound_step_is_refused(step, message):
    with pytest.raises((InvalidInputError, ValidationError), match=message):
        fit(COLUMNS, features={"steps": [step]})
