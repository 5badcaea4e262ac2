"""Changes to a table that must not change what is learned."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slopewise.engine.data.blocks import LocalExecutor
from tests.engine.fits import PLAIN, fit, synthetic

seeded = settings(max_examples=4, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)
tasks = pytest.mark.parametrize("task", ["regression", "binary"])
FIXED = {"penalty": {"strength": 0.01}, "validation": {"method": "none"}}


@tasks
@seeded
@given(seed=seeds, exponent=st.integers(-12, 12))
def test_units_of_a_column(task, seed, exponent):
    columns = synthetic(task, 100, seed)
    rescaled = columns | {"a": columns["a"] * 10.0**exponent}
    assert fit(rescaled).scores(rescaled) == pytest.approx(fit(columns).scores(columns), abs=1e-6)


@tasks
@pytest.mark.parametrize("scaling", ["standard", "none"])
@seeded
@given(seed=seeds)
def test_a_huge_offset_changes_only_the_intercept(task, scaling, seed):
    columns = synthetic(task, 100, seed)
    columns["a"] = np.round(columns["a"] / 40 * 1024) / 1024
    spec = {"features": {"scaling": scaling}, **PLAIN}
    near, far = (
        fit(columns, **spec).weights,
        fit(columns | {"a": columns["a"] + 1e9}, **spec).weights,
    )
    assert far | {"intercept": 0} == pytest.approx(near | {"intercept": 0}, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@settings(seeded, max_examples=3)
@given(seed=seeds, exponent=st.sampled_from([-9, -3, 6]))
def test_units_of_the_target(l1_ratio, seed, exponent):
    columns, unit = synthetic("regression", 60, seed), 10.0**exponent
    before = fit(columns, penalty={"l1_ratio": l1_ratio})
    after = fit(columns | {"y": columns["y"] * unit}, penalty={"l1_ratio": l1_ratio})
    assert after.scores(columns) / unit == pytest.approx(before.scores(columns), rel=1e-7)


def test_the_reported_elastic_net_reproduces_the_model():
    columns = synthetic("regression")
    chosen = fit(columns, penalty={"l1_ratio": 0.5})
    again = fit(columns, penalty=chosen.model.penalty.model_dump())
    assert again.weights == pytest.approx(chosen.weights)


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
@seeded
@given(seed=seeds)
def test_weights_are_repeated_rows(task, seed):
    columns, random = synthetic(task, 80, seed), np.random.default_rng(seed)
    columns["b"][random.random(80) < 0.1] = np.nan
    counts = random.integers(0, 4, 80)
    steps = [{"op": "bin", "column": "a", "bins": 4}, {"op": "cross", "columns": ["a", "kind"]}]
    spec = {"features": {"steps": steps}, **FIXED}

    weighted = fit(columns | {"w": counts}, weight_column="w", **spec)
    repeated = fit({name: values.repeat(counts) for name, values in columns.items()}, **spec)

    assert weighted.model.steps == repeated.model.steps
    assert weighted.weights.keys() == repeated.weights.keys()
    for term, weight in weighted.weights.items():
        assert weight == pytest.approx(repeated.weights[term], rel=1e-5, abs=1e-6)
    ours, theirs = (
        r.model.metrics.train.model_dump(exclude={"rows"}) for r in (weighted, repeated)
    )
    assert ours.pop("confusion") == theirs.pop("confusion")
    assert ours == pytest.approx(theirs)


@tasks
@seeded
@given(seed=seeds)
def test_the_table_twice_over(task, seed):
    columns = synthetic(task, 80, seed)
    twice = {name: np.tile(values, 2) for name, values in columns.items()}
    assert fit(twice, **FIXED).weights == pytest.approx(fit(columns, **FIXED).weights, rel=1e-6)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_executors_and_threads_give_the_very_same_model(task):
    columns = synthetic(task, 60_000)
    spec = {"features": {"steps": [{"op": "bin", "column": "a"}]}, **FIXED}
    held = fit(columns, executor=LocalExecutor("memory", threads=1), **spec)
    streamed = fit(columns, executor=LocalExecutor("stream", threads=3), **spec)
    assert (held.weights, held.costs) == (streamed.weights, streamed.costs)
    assert streamed.model.fit.executor == "stream"


def test_extreme_scores_stay_finite():
    x = np.concatenate([np.linspace(-3, 3, 60), [1e4, -1e4]])
    result = fit({"x": x, "y": (x + np.sin(37 * x) > 0) * 1.0}, **PLAIN)
    assert np.isfinite(result.costs).all()
    assert result.probabilities({"x": [1e10, -1e10]}).tolist() == [[0, 1], [1, 0]]
