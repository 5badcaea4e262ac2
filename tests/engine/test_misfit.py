"""A plain model says when it is the wrong shape, and only then."""

import numpy as np
import pytest

from tests.engine.fits import fit, synthetic
from tests.engine.search.worlds import curved


def misfits(columns, **spec):
    return [f.columns for f in fit(columns, **spec).model.findings if f.code == "misfit"]


def test_a_curve_is_named():
    columns = curved()
    assert misfits(columns | {"y": np.sin(columns["a"]) + columns["b"]}) == [("a",)]


@pytest.mark.parametrize("labels", [False, True])
def test_an_interaction_is_named(labels):
    columns = curved()
    y = (columns["b"] - 5) * (columns["kind"] == "p") + np.random.default_rng(1).normal(size=1_200)
    [found] = misfits(columns | {"y": y > 0 if labels else y})
    assert set(found) == {"b", "kind"}


def test_steps_that_mend_it_end_the_finding():
    steps = [{"op": "bin", "column": "a", "bins": 40}, {"op": "cross", "columns": ["b", "kind"]}]
    assert misfits(curved(), features={"steps": steps}) == []


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("strength", ["auto", 0, 3])
def test_linear_data_has_no_misfit_under_any_penalty(task, strength):
    assert misfits(synthetic(task, rows=1_000), penalty={"strength": strength}) == []


def test_repeated_rows_of_noise_are_no_misfit():
    columns = curved(rows=60) | {"y": np.random.default_rng(1).normal(size=60), "id": np.arange(60)}
    repeated = {name: np.repeat(values, 10) for name, values in columns.items()}
    assert misfits(repeated, validation={"group_by": "id"}) == []
