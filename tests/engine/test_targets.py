"""No impossible answers, intervals that follow the row, and decisions that catch a rare class."""

import csv

import numpy as np
import pytest
from scipy.special import expit

from slopewise.engine.data.table import MemoryTable
from slopewise.engine.prediction.predictor import Options, Predictor
from tests.data import public
from tests.engine.fits import PLAIN, fit, public_table
from tests.engine.frames import frame_of

SEARCHED = [False, pytest.param(True, marks=pytest.mark.extended)]


def parted(table, is_test):
    types = {column.name: column.type for column in table.columns}
    return MemoryTable.of(table.frame.take(~is_test), types), table.frame.take(is_test)


def with_limits(model, frame, coverage=0.9):
    """The predictions, the lower limits, the upper limits, and whether they hold the outcome."""
    answers = Predictor(model).predict(frame, Options(interval=coverage))
    (lower, upper), actual = np.transpose(answers.limits), frame.values[model.target]
    assert ((lower <= answers.values) & (answers.values <= upper)).all()
    return np.array(answers.values), lower, upper, (lower <= actual) & (actual <= upper)


@pytest.mark.parametrize("search", SEARCHED)
def test_diamond_prices_are_never_negative_and_every_fifth_is_covered(search):
    table = public_table("tables/diamonds.csv")
    seen, new = parted(table, np.arange(table.rows) % 5 == 4)
    predicted, lower, _, held = with_limits(
        fit(seen, "price", features={"search": search}).model, new
    )
    assert lower.min() >= 0
    for fifth in np.array_split(np.argsort(predicted, kind="stable"), 5):
        assert 0.84 <= held[fifth].mean() <= 0.96


@pytest.mark.parametrize("search", SEARCHED)
def test_smokers_are_covered_as_the_others_are(search):
    table, held, smokers = public_table("tables/insurance.csv"), [], []
    for fold in range(5):
        seen, new = parted(table, np.arange(table.rows) % 5 == fold)
        held += with_limits(fit(seen, "charges", features={"search": search}).model, new)[
            3
        ].tolist()
        smokers += new.values["smoker"].tolist()
    for share in np.bincount(smokers, held) / np.bincount(smokers):
        assert 0.84 <= share <= 0.96


def test_a_large_city_has_wide_limits_in_the_years_ahead():
    table = public_table("forward/texas.csv.gz")
    dates = table.frame.values["date"]
    seen, new = parted(table, dates >= dates[int(0.8 * table.rows)])
    _, lower, upper, held = with_limits(fit(seen, "sales").model, new)
    in_dallas = new.values["city"] == new.levels["city"].index("Dallas")
    assert held[in_dallas].mean() > 0.5
    assert np.median((upper - lower)[in_dallas]) > 5 * np.median(upper - lower)


def test_width_and_skew_follow_an_input_that_leaves_the_mean_alone():
    def draw(rows, seed):
        random = np.random.default_rng(seed)
        x, kind = random.normal(size=rows), random.integers(3, size=rows)
        noise = (random.exponential(size=rows) - 1) * np.array([1, -1, 10])[kind]
        return {"x": x, "kind": np.array(list("abc"))[kind], "y": 3 * x + noise}

    new = draw(20_000, 1)
    predicted, lower, upper, held = with_limits(fit(draw(3_000, 0)).model, frame_of(new))
    for kind, leans_up in {"a": True, "b": False, "c": True}.items():
        rows = new["kind"] == kind
        assert held[rows].mean() == pytest.approx(0.9, abs=0.03)
        assert ((upper - predicted > predicted - lower)[rows] == leans_up).all()


def test_the_limits_of_a_rare_count_start_at_zero():
    random = np.random.default_rng(0)
    x = random.normal(size=3_000)
    columns = {"x": x, "y": random.poisson(np.exp(x / 2 - 1.5))}
    _, lower, _, held = with_limits(fit(columns, family="poisson").model, frame_of(columns))
    assert not lower.any()
    assert held.mean() >= 0.9


def test_a_cheap_row_of_a_kind_that_varies_widely_has_no_negative_limit():
    random = np.random.default_rng(0)
    is_bespoke = np.arange(4_000) % 2 == 0
    size = random.uniform(1, 10, 4_000) + 30 * is_bespoke
    y = 10 * size + random.uniform(-1, 1, 4_000) * np.where(is_bespoke, 40, 1)
    model = fit({"size": size, "kind": np.where(is_bespoke, "bespoke", "stock"), "y": y}).model
    new = frame_of({"size": [1.0, 2.0], "kind": ["bespoke"] * 2, "y": [10.0, 20.0]})
    assert model.floor == 0
    assert with_limits(model, new)[1].min() >= 0


def test_a_line_that_never_nears_zero_runs_on_below_it():
    model = fit({"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}).model
    assert model.floor is None
    assert model.answers(model.scores(frame_of({"x": [-10]}))) == pytest.approx([-19], abs=1e-3)


@pytest.mark.parametrize("spec", [{}, PLAIN, {"solver": {"method": "gd"}}, {"family": "gaussian"}])
def test_only_the_defaults_get_a_floor(spec):
    x = np.linspace(0, 3, 40)
    model = fit({"x": x, "y": np.exp(2 * x)}, **spec).model
    predicted = model.answers(model.scores(frame_of({"x": x})))
    assert (model.floor is None, predicted.min() < 0) == (bool(spec), bool(spec))
    if not spec:
        is_below = model.scores(frame_of({"x": x}))[:, 0] < 0
        assert model.floor == pytest.approx(np.exp(2 * x)[is_below].mean())
    assert model.metrics.train.mae == pytest.approx(np.abs(predicted - np.exp(2 * x)).mean())


def test_two_prices_are_a_regression():
    result = fit({"size": [1, 2], "y": [300, 500]})
    assert result.scores({"size": [1.2]}) == pytest.approx([340], abs=0.01)


@pytest.mark.parametrize("nudge", [0, 1e-6])
def test_whole_weights_are_no_more_evidence_than_others(nudge):
    frame = public_table("claims/uk_motor.csv.gz").frame
    columns = {name: np.array(frame.levels[name])[frame.values[name]] for name in frame.levels}
    holders, claims = frame.values["Holders"], frame.values["Claims"]
    rates = columns | {"w": holders + nudge, "y": claims / holders}
    counts = columns | {"e": holders, "y": claims}
    for table, spec, p_value in [
        (rates, {"weight_column": "w"}, 0.61),
        (rates, {"weight_column": "w", "family": "poisson"}, 0.55),
        (counts, {"exposure_column": "e"}, 0.55),
    ]:
        term = fit(table, **spec, **PLAIN).terms["District=d2"]
        assert term.p_value == pytest.approx(p_value, abs=0.005)
    repeated = fit(rates, weight_column="w", weight_kind="frequency", **PLAIN)
    assert repeated.terms["District=d2"].p_value < 1e-20


def loans(rows=4_000, seed=0, signal=1):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    return {"x": x, "y": random.random(rows) < expit(signal * x - 3.3)}


def test_a_class_that_is_never_caught_is_reported():
    result = fit(loans())
    assert result.codes == ["never_predicted"]
    assert "`threshold`" in result.finding("never_predicted").message


def test_balanced_classes_are_reported_as_miscalibrated():
    assert fit(loans(), class_weight="balanced").codes == ["miscalibrated"]


@pytest.mark.parametrize("method", ["cv", "holdout", "none"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("threshold", ["f1", {"false_positive": 1, "false_negative": 10}])
def test_a_chosen_threshold_is_near_the_best_for_new_rows(threshold, class_weight, method):
    spec = {"class_weight": class_weight, "validation": {"method": method}}
    result, new = (
        fit(loans(), threshold=threshold, penalty={"strength": 1e-4}, **spec),
        loans(50_000, 1),
    )
    chances, bad = result.probabilities(new)[:, 1], new["y"]

    def loss(cut):
        called = chances >= cut
        if threshold == "f1":
            return 1 - 2 * (called & bad).sum() / (called.sum() + bad.sum())
        return (called & ~bad).sum() + 10 * (~called & bad).sum()

    assert loss(result.model.threshold) < 1.06 * min(map(loss, np.linspace(0, 1, 101)))
    assert "never_predicted" not in result.codes


def test_the_scored_rows_do_not_choose_their_threshold():
    """With the labels of the held-out rows changed, the threshold stays."""
    columns = loans(1_000) | {"day": np.arange(1_000)}
    spec = {"threshold": "f1", "validation": {"method": "holdout", "order_by": "day"}}
    changed = columns | {"y": np.r_[columns["y"][:800], columns["x"][800:] < 0]}
    assert fit(columns, **spec).model.threshold == fit(changed, **spec).model.threshold


@pytest.mark.extended
def test_limits_hold_on_the_rows_that_come_next():
    covered = []
    for entry in csv.DictReader(public("forward/index.csv").read_text().splitlines()):
        table = public_table(f"forward/{entry['name']}.csv.gz")
        times = table.frame.values[entry["time"]]
        seen, new = parted(table, times >= times[int(0.8 * table.rows)])
        covered.append(with_limits(fit(seen, entry["target"]).model, new)[3].mean())
    assert 0.84 <= np.mean(covered) <= 0.96


def test_one_row_gets_the_limits_that_it_has_in_a_batch():
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(1, 9, 3_000), rng.choice(["calm", "wild"], 3_000)
    y = 5 * x + x * np.where(
        kind == "wild", 4 * rng.exponential(size=3_000), rng.normal(size=3_000)
    )
    columns = {"x": x.tolist(), "kind": kind.tolist()}
    predictor, options = Predictor(fit(columns | {"y": y}).model), Options(interval=0.8)
    assert predictor.model.spread.factors
    batch = predictor.predict(frame_of(columns), options).records()
    for row in range(100):
        cells = {name: values[row] for name, values in columns.items()}
        assert predictor.is_familiar([cells], options)
        assert predictor.answer([cells], options).records() == [batch[row]]
