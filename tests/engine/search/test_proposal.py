"""What a search promises besides accuracy: an honest score, and a recipe that can be reused."""

import numpy as np
import pytest

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.monitor import SILENT, Monitor
from slopewise.engine.proposers import propose
from slopewise.engine.search import sizing
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.steps import operands
from slopewise.engine.train import train
from tests.engine.fits import Recorder, fit
from tests.engine.frames import table_of
from tests.engine.search.worlds import NOISE, curved, error, gain_of, search

SEARCH = Spec.model_validate({"target": "y", "features": {"search": True}})


@pytest.fixture(scope="module")
def found():
    return search(curved())


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_posting_the_recipe_back_reproduces_the_model(l1_ratio):
    first = search(curved(), penalty={"l1_ratio": l1_ratio})
    shown = first.model.model_dump(mode="json", by_alias=True)
    again = fit(curved(), features={"steps": shown["steps"]}, penalty=shown["penalty"])
    assert again.weights == pytest.approx(first.weights, abs=1e-9)


def recipes(columns):
    job = Job.of(SEARCH, table_of(columns), LocalExecutor(), Limits())
    found, _ = propose(Recipe.as_asked(job), SILENT)
    return found.final, found.outer


@pytest.mark.parametrize("size", [2, None], ids=["short", "long"])
def test_the_score_comes_from_rows_that_chose_nothing(found, size, monkeypatch):
    # The choice among sizes is held still here, and has tests of its own in test_sizes.py.
    monkeypatch.setattr(sizing.SizeLosses, "choice", lambda prices: size)
    monkeypatch.setattr(sizing, "_UNUSUAL", np.inf)
    columns = curved()
    final, [first, second, *_] = recipes(columns)
    untouched = final.split.assigner.assigned == 0
    _, spoiled = recipes(columns | {"y": columns["y"] + 3 * untouched * columns["idle"]})
    assert first.steps
    assert spoiled[0].spec == first.spec
    assert spoiled[1].spec != second.spec
    assert (found.model.metrics.validation.rows, found.model.fit.rows) == (1_200, 1_200)


def test_the_gains_add_up_to_what_the_recipe_saves(found):
    fresh = curved(seed=1)
    saved = 1 - error(found, fresh) ** 2 / fresh["y"].var()
    assert sum(step.gain for step in found.model.steps) == pytest.approx(saved, abs=0.01)
    assert all(step.gain > 0 for step in found.model.steps if step.op not in ("clip", "drop"))


def test_any_executor_finds_the_same_recipe(found):
    assert search(curved(), executor=LocalExecutor("stream")).model.steps == found.model.steps


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_targets_units_only_rescale_predictions(l1_ratio):
    columns, penalty = curved(), {"l1_ratio": l1_ratio}
    small = search(columns, penalty=penalty)
    large = search(columns | {"y": columns["y"] * 1e6 + 1e9}, penalty=penalty)
    assert (large.scores(columns) - 1e9) / 1e6 == pytest.approx(small.scores(columns), abs=1e-4)


def test_a_searched_number_is_immune_to_outliers(found):
    rows = {"a": [10, 1e12], "b": [10, 1e12], "idle": [5, 5], "kind": ["r", "r"]}
    edge, beyond = found.scores(rows)
    assert beyond == edge


def test_an_outlier_in_training_does_not_flatten_a_line():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 1_000)
    y = x + NOISE * random.normal(size=1_000)
    result = search({"x": np.where(np.arange(1_000) % 200, x, 99_999), "y": y})
    assert result.model.steps[-1].max < 10
    assert result.scores({"x": [2, 8]}) == pytest.approx([2, 8], abs=0.2)


@pytest.mark.parametrize("width", [1, 6, 30])
def test_the_width_budget_holds(width):
    plain = len(fit(curved()).terms)
    added = len(search(curved(), {"search_width": width}).terms) - plain
    assert width // 3 <= added <= width


def test_the_services_width_limit_holds():
    model = train(SEARCH, table_of(curved()), limits=Limits(max_width=40))
    assert 6 < sum(len(group.cells) for group in model.groups) <= 40


def test_the_users_steps_come_first_and_are_not_found_again():
    own = [{"op": "cross", "columns": ["b", "kind"]}, {"op": "clip", "column": "a", "max": 12}]
    steps = search(curved(), {"steps": own}).model.steps
    assert [(step.op, step.gain) for step in steps[:2]] == [("cross", None), ("clip", None)]
    assert sum(step.gain for step in steps[2:] if "b" in operands(step)) < 0.01


def test_an_excluded_column_stays_out():
    result = search(curved(), {"exclude": ["b"]})
    assert gain_of(result, "a") > 0.1
    assert "b" not in [column.name for column in result.model.inputs]


@pytest.mark.parametrize(
    "spec",
    [
        {"penalty": {"strength": 0, "l1_ratio": 0}},
        {"penalty": {"strength": 0.01, "l1_ratio": 0}},
        {"penalty": {"strength": 0.001, "l1_ratio": 1}},
        {"features": {"scaling": "minmax"}},
        {"features": {"scaling": "none"}},
        {"intercept": False},
        {"validation": {"method": "holdout"}},
    ],
    ids=str,
)
def test_the_rest_of_the_spec_is_kept_and_allowed_for(spec):
    result = search(curved(), **spec)
    assert error(result, curved(seed=1)) < 1.3 * NOISE
    if "penalty" in spec:
        assert result.model.penalty.model_dump() == spec["penalty"]


def test_progress_rises_through_the_search():
    recorder = Recorder()
    train(SEARCH, table_of(curved()), monitor=recorder)
    fractions = [fraction for _, fraction in recorder.stages]
    assert fractions == sorted(fractions)
    assert len({fraction for stage, fraction in recorder.stages if stage == "searching"}) > 3


def test_a_monitor_can_cancel_the_search():
    class Impatient(Monitor):
        def progress(self, stage, fraction):
            if fraction > 0.2:
                raise InterruptedError(stage)

    with pytest.raises(InterruptedError, match="searching"):
        train(SEARCH, table_of(curved()), monitor=Impatient())


@pytest.mark.parametrize("order", [1, 2])
def test_the_order_limits_the_columns_in_a_term(order):
    columns = curved(600)
    columns["y"] += (columns["a"] > 5) * columns["b"] * (columns["kind"] == "p")
    steps = search(columns, {"search_order": order}).model.steps
    assert max(len(operands(step)) for step in steps if step.op != "drop") == order


def test_a_monotone_effect_holds_at_any_values_of_the_others():
    result = search(curved(), {"monotone": {"b": "increasing"}})
    columns = curved()
    wave = np.var(2 * np.sin(columns["a"])) / np.var(columns["y"])
    assert gain_of(result, "a") == pytest.approx(wave, abs=0.05)
    rows, grid = curved(50, seed=1), np.linspace(-1, 11, 40)
    scores = np.array([result.scores(rows | {"b": np.full(50, b)}) for b in grid])
    assert np.diff(scores, axis=0).min() > -1e-9
    assert np.ptp(scores, axis=0).max() > 3


@pytest.mark.parametrize("features", [{}, {"search_bands": True}])
def test_no_size_is_priced_as_if_it_could_break_a_monotone_effect(features):
    columns = curved()
    sizes = search(columns, {"monotone": {"b": "increasing"}} | features).model.sizes
    # The slope on b falls for one kind, where the best rising effect is a level one.
    falling = columns["b"][columns["kind"] == "p"] / 2
    least = np.sqrt(NOISE**2 + falling.var() * len(falling) / len(columns["b"]))
    assert 0.97 * least < min(size.loss for size in sizes) < 1.2 * least


def test_the_gains_on_a_step_function_are_shares_of_the_loss():
    x = np.random.default_rng(0).uniform(0, 10, 300)
    gains = [step.gain for step in search({"x": x, "y": np.floor(x / 2.5) % 2}).model.steps]
    assert min(gains) >= 0
    assert 0.8 < sum(gains) <= 1
