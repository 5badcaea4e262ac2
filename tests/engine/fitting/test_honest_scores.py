"""A reported score estimates the error on the rows that come next, and clean rows raise nothing."""

import re

import numpy as np
import pytest

from benchmarks import forward
from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.splits import HELD_OUT
from slopewise.engine.data.splitting import split_rows
from slopewise.engine.data.table import Frame, MemoryTable
from slopewise.engine.plan import plan_training
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.spec import Spec
from slopewise.errors import InvalidInputError
from tests.data import public
from tests.engine.fits import fit, public_table, synthetic
from tests.engine.frames import frame_of, table_of

DAY, START = 86_400.0, 1_672_531_200.0  # 1 January 2023
SEARCH = {"features": {"search": True}}


def days(count, first=0):
    return START + DAY * np.arange(first, first + count)


def dated(columns, **spec):
    return fit(table_of(columns, date="datetime"), **spec)


def part(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


def rmse(result, columns):
    return np.sqrt(np.mean((result.predictions(columns) - columns["y"]) ** 2))


def warnings_of(result, columns):
    found = Predictor(result.model).predict(frame_of(columns), Options()).warnings
    return {row: [warning.code for warning in each] for row, each in found.items()}


def split_of(table, **spec):
    spec = Spec(target="y", **spec)
    return split_rows(spec, table, plan_training(spec, table).roles)


def walk(seed, rows=600):
    return {"date": days(rows), "y": 100 + np.random.default_rng(seed).normal(size=rows).cumsum()}


def patients(seed=0):
    """Five visits each, and a coin toss per patient."""
    random, who = np.random.default_rng(seed), np.arange(60).repeat(5)
    columns = {"patient_id": [f"p{k}" for k in who], "pulse": random.normal(size=300)}
    return part(columns | {"y": random.integers(2, size=60)[who]}, random.permutation(300))


def credit(rows=700):
    random = np.random.default_rng(3)
    x = random.normal(size=(4, rows)).round(2)
    columns = {f"x{index}": column for index, column in enumerate(x)}
    columns["branch"] = np.array([f"b{k}" for k in random.integers(120, size=rows)])
    return columns | {"y": (x[0] + np.abs(x[1]) + random.logistic(size=rows) > 1) * 1.0}


def test_forward_scores_are_those_of_fits_on_earlier_rows_in_any_row_order():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    columns = {
        "t": np.arange(200.0),
        "x": x,
        "y": x + np.sqrt(np.arange(200)) + random.normal(size=200),
    }
    design, errors = np.column_stack([np.ones(200), columns["t"], x]), []
    for origin in (50, 100, 150):
        theta = np.linalg.lstsq(design[:origin], columns["y"][:origin])[0]
        errors += (design @ theta - columns["y"])[origin : origin + 50].tolist()

    shuffled = part(columns, random.permutation(200))
    model = fit(shuffled, validation={"order_by": "t"}, penalty={"strength": 0}).model

    scored = model.metrics.validation
    assert (scored.method, scored.order_by, scored.rows, model.fit.rows) == (
        "forward",
        "t",
        150,
        200,
    )
    assert scored.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert "earlier rows" in scored.summary


def test_auto_goes_forward_only_on_a_long_enough_table_and_cv_still_shuffles():
    assert dated(walk(0)).model.metrics.validation.method == "forward"
    assert dated(walk(0, 30)).model.metrics.validation.method == "cv"
    shuffled = dated(walk(0), validation={"method": "cv"}).model.metrics.validation
    assert (shuffled.method, shuffled.order_by) == ("cv", None)
    with pytest.raises(InvalidInputError, match="order_by"):
        fit(synthetic("regression"), validation={"method": "forward"})


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (("birth_date", "visit"), "visit"),
        (("signup_date", "purchased"), "purchased"),
        (("shipped", "order_date"), "order_date"),
        (("a", "b"), "b"),
        (("dob",), None),
    ],
)
def test_the_datetime_of_the_event_orders_the_rows(names, chosen):
    columns = {name: START + DAY * np.arange(100) * 9 / (1 + k) for k, name in enumerate(names)}
    table = table_of(columns | {"y": np.arange(100)}, **dict.fromkeys(names, "datetime"))
    assert plan_training(Spec(target="y"), table).roles.order_by == chosen


@pytest.mark.parametrize(
    "spec", [{}, pytest.param(SEARCH, marks=pytest.mark.extended)], ids=["plain", "searched"]
)
def test_a_random_walk_reports_the_error_that_it_will_have(spec):
    errors = []
    for seed in range(12):
        columns = walk(seed)
        result = dated(part(columns, slice(500)), **spec)
        errors.append(
            (rmse(result, part(columns, slice(500, None))), result.model.metrics.validation.rmse)
        )
        for step in (step for step in result.model.steps if step.op == "bin"):
            assert np.diff(step.edges).min(initial=np.inf) >= 10 * DAY
    future, reported = np.linalg.norm(errors, axis=0)
    assert 0.6 < future / reported < 1.4


def test_a_steady_trend_runs_on_as_far_as_was_validated_and_then_warns():
    noise = np.random.default_rng(0).normal(size=300)
    result = dated({"date": days(300), "y": np.arange(300) + noise})
    later = {"date": START + DAY * np.array([330, 374, 376, 2_000])}
    assert result.scores(later) == pytest.approx([330, 374, 374, 374], abs=1)
    assert warnings_of(result, later) == {2: ["out_of_range"], 3: ["out_of_range"]}


def test_mail_dated_a_year_later_is_flagged_as_often():
    random = np.random.default_rng(0)
    x, moments = random.normal(size=3_000), START + np.sort(random.uniform(0, 28 * DAY, 3_000))
    drift = 0.3 * (moments - START) / (28 * DAY)
    columns = {
        "date": moments,
        "x": x,
        "y": (1.5 * x + drift + random.logistic(size=3_000) > 3.5) * 1.0,
    }
    result = dated(columns)
    now, later = (
        result.probabilities(columns | {"date": moments + DAY * d})[:, 1] for d in (0, 364)
    )
    assert later.mean() < 1.5 * now.mean()


def test_a_yearly_season_is_used_after_fourteen_months():
    t = np.arange(520)
    noise = np.random.default_rng(0).normal(size=520)
    columns = {"date": days(520), "y": 10 * np.sin(2 * np.pi * t / 365) + noise}
    assert rmse(dated(part(columns, slice(425))), part(columns, slice(425, None))) < 2


def test_series_that_drift_apart_each_keep_their_own_level():
    random = np.random.default_rng(0)
    levels = random.normal(size=(330, 8)).cumsum(axis=0)
    columns = {"date": days(330).repeat(8), "shop": list("abcdefgh") * 330}
    columns["y"] = levels.ravel() + random.normal(size=2_640)
    past, future = part(columns, slice(2_400)), part(columns, slice(2_400, None))
    held = np.tile(levels[280:300].mean(axis=0), 30)
    assert rmse(dated(past), future) < 1.1 * np.sqrt(np.mean((future["y"] - held) ** 2))


@pytest.mark.parametrize(
    ("period", "cause"), [(slice(40), "no scored row"), (slice(200, None), "seen none")]
)
def test_a_class_at_one_end_of_time_is_named_and_the_model_is_not_blamed(period, cause):
    x, y = np.random.default_rng(0).normal(size=240), np.zeros(240)
    y[period] = x[period] > 0
    result = dated({"date": days(240), "x": x, "y": y})
    assert cause in result.finding("unscored_class").message
    assert not {"no_better_than_baseline", "miscalibrated"} & set(result.codes)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_quantile_follows_a_steady_trend(seed):
    random = np.random.default_rng(seed)
    t, x = np.sort(random.integers(0, 620, 750)), random.normal(size=750)
    columns = {"date": START + DAY * t, "x": x, "y": x + t / 50 + random.normal(size=750)}
    result = dated(part(columns, t < 500), family="quantile", quantile=0.9)
    future = part(columns, t >= 500)
    assert np.mean(future["y"] < result.scores(future)) == pytest.approx(0.9, abs=0.08)
    assert result.codes == []


def test_monthly_rows_have_no_weekday():
    months = np.arange("2015-01", "2023-01", dtype="M8[M]").astype("M8[s]").astype(float)
    result = dated({"date": months, "y": np.random.default_rng(0).normal(size=96)})
    assert not [term for term in result.terms if "weekday" in term]


def test_the_time_steps_are_an_editable_recipe():
    first = dated(walk(1))
    shown = first.model.model_dump(mode="json")
    recipe = {"family": shown["family"], "penalty": shown["penalty"]}
    again = dated(walk(1), features={"steps": shown["steps"]}, **recipe)
    assert again.weights == pytest.approx(first.weights, abs=1e-6)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_a_date_that_means_nothing_costs_nothing_and_raises_nothing(task):
    ratios = []
    for seed in range(4):
        columns = synthetic(task, 3_000, seed)
        columns["date"] = START + DAY * np.random.default_rng(seed).integers(900, size=3_000)
        past, future = part(columns, slice(1_500)), part(columns, slice(1_500, None))
        ahead, blind = dated(past), dated(past, validation={"method": "cv"})
        assert ahead.codes == []
        losses = (
            each.model.response.loss(
                each.scores(future)[None], future["y"].astype(int if task == "binary" else float)
            )[0].mean()
            for each in (ahead, blind)
        )
        ratios.append(np.divide(*losses))
    assert np.mean(ratios) < 1.005


@pytest.mark.parametrize("rows", [300, 2_500])
@pytest.mark.parametrize(
    "validation",
    [{"folds": 2}, {}, {"order_by": "a"}, {"group_by": "g"}, {"order_by": "a", "group_by": "g"}],
)
def test_no_trial_chooses_with_the_rows_that_it_scores(validation, rows):
    columns = synthetic("regression", rows) | {"g": np.arange(rows) // 6}
    table = table_of(columns)
    split = split_of(table, validation=validation)
    folds = split.of(table.frame, 0)
    assert split.outer_folds
    for trial in split.outer_folds:
        train, test = trial.train[folds], trial.test[folds]
        assert test.any()
        assert not (train & test).any()
        assert trial.inner
        for inner in trial.inner:
            assert not ((inner.train | inner.test) & ~trial.train).any()
            assert not (inner.train & inner.test).any()
        if "order_by" in validation:
            assert columns["a"][train].max() < columns["a"][test].min()
        if "group_by" in validation:
            assert not set(columns["g"][train]) & set(columns["g"][test])


def test_held_out_rows_do_not_choose_the_strength():
    columns, spec = synthetic("regression"), {"validation": {"method": "holdout"}}
    held = split_of(table_of(columns), **spec).assigner.assigned == HELD_OUT
    spoiled = columns | {"y": np.where(held, 20.0, columns["y"])}
    assert fit(spoiled, **spec).weights == pytest.approx(fit(columns, **spec).weights)


def test_a_repeating_key_that_is_left_out_groups_the_folds():
    scored = fit(patients(), features={"exclude": ["patient_id"]}).model.metrics.validation
    assert (scored.group_by, scored.rows) == ("patient_id", 300)
    result = fit(patients(), validation={"group_by": "patient_id"})
    assert [column.name for column in result.model.inputs] == ["pulse"]
    assert result.model.metrics.validation.accuracy < 0.65


def test_an_id_with_a_stray_repeat_does_not_displace_the_key_of_the_entity():
    columns = patients() | {"visit_id": [f"v{max(k, 1)}" for k in range(300)]}
    spec = Spec(target="y", features={"exclude": ["patient_id"]})
    assert plan_training(spec, table_of(columns)).roles.group_by == "patient_id"


@pytest.mark.parametrize("shops", [2, 3, 4])
def test_a_few_groups_are_scored_at_every_origin_and_their_undated_rows_stay_with_them(shops):
    shop = np.arange(240) % shops
    date = np.where(np.arange(240) % 11 == 0, np.nan, days(240))
    columns = {"date": date, "shop": [f"s{k}" for k in shop], "y": np.sin(np.arange(240))}
    table, validation = table_of(columns, date="datetime"), {"group_by": "shop"}
    for seed in range(8):
        split = split_of(table, validation=validation, seed=seed)
        folds = split.of(table.frame, 0)
        assert len(split.outer_folds) == 3
        for trial in split.outer_folds:
            trained, tested = set(shop[trial.train[folds]]), set(shop[trial.test[folds]])
            assert (bool(trained), bool(tested), trained & tested) == (True, True, set())
    model = fit(table, validation=validation).model
    assert (model.metrics.validation.folds, model.fit.rows) == (3, 240)


@pytest.mark.parametrize("method", ["auto", "holdout"])
def test_a_key_among_the_inputs_gives_the_figure_for_new_entities_too(method):
    result = fit(patients(), validation={"method": method})
    assert "'patient_id' that training has seen" in result.model.metrics.validation.summary
    known, new = re.findall(r"accuracy ([\d.]*\d)", result.finding("dependent_rows").message)
    assert (float(known), float(new)) == (pytest.approx(1, abs=0.02), pytest.approx(0.5, abs=0.15))


@pytest.mark.parametrize(
    "spec", [{}, pytest.param(SEARCH, marks=pytest.mark.extended)], ids=["plain", "searched"]
)
def test_copies_score_as_the_table_without_them(spec):
    once = fit(credit(), **spec)
    thrice = fit(part(credit(), np.random.default_rng(0).permutation(2_100) % 700), **spec)
    assert "duplicate_rows" in set(thrice.codes) - set(once.codes)
    aucs = [each.model.metrics.validation.roc_auc for each in (once, thrice)]
    assert aucs[1] == pytest.approx(aucs[0], abs=0.02)


@pytest.mark.parametrize(
    ("levels", "columns", "noisy"),
    [(3, 2, True), (3, 2, False), (2, 11, True), (12, 3, False), (900, 1, True)],
)
def test_rows_that_repeat_by_chance_are_left_alone(levels, columns, noisy):
    random = np.random.default_rng(0)
    codes = random.integers(levels, size=(columns, 3_000))
    table = {f"c{index}": [f"k{code}" for code in row] for index, row in enumerate(codes)}
    score = codes.sum(axis=0) + noisy * levels * random.normal(size=3_000)
    assert split_of(table_of(table | {"y": (score > np.median(score)) * 1.0})).copies is None


@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_independent_rows_raise_nothing_even_when_sorted_by_the_target(task):
    columns = synthetic(task, 200)
    assert fit(columns).codes == fit(part(columns, np.argsort(columns["y"]))).codes == []


@pytest.mark.parametrize("validation", [{}, {"method": "cv", "group_by": "g"}])
def test_a_very_large_table_is_split_alike_by_every_executor(validation):
    random, rows = np.random.default_rng(0), 260_000
    columns = {
        "date": START + DAY * random.integers(400, size=rows),
        "g": random.integers(7, size=rows),
    }
    columns["y"] = columns["g"] + random.normal(size=rows)
    held, streamed = (
        dated(columns, validation=validation, executor=LocalExecutor(name)).model.metrics.validation
        for name in ("memory", "stream")
    )
    assert held == streamed
    assert held.rmse > (1.05 if validation else 0.99)


def test_a_level_with_a_few_rows_moves_little_and_warns():
    columns = synthetic("binary", 2_000)
    rare = np.flatnonzero(columns["y"] == 0)[:4]
    columns["kind"][rare] = "z"
    row = part(columns, [columns["a"].argmax()] * 2) | {"kind": ["p", "z"]}
    result, unshrunk = fit(columns), fit(columns, penalty={"rare_prior": 0})
    shifts = [abs(np.diff(each.scores(row))[0]) for each in (result, unshrunk)]
    assert shifts[0] < 0.5 * shifts[1]
    assert warnings_of(result, row) == {1: ["rare_value"]}
    again = fit(columns, penalty=result.model.model_dump()["penalty"])
    assert again.weights == pytest.approx(result.weights)


def test_telco_without_total_charges_moves_little_and_warns():
    table = public_table("tables/Telco-Customer-Churn.csv")
    model = fit(table, "Churn").model
    rows = table.frame.take(np.flatnonzero(table.frame.values["tenure"] > 0)[:50])
    blank = Frame(50, dict(rows.values) | {"TotalCharges": np.full(50, np.nan)}, rows.levels)
    before, after = (model.probabilities(model.scores(each))[:, 1] for each in (rows, blank))
    assert np.abs(after - before).max() < 0.25
    warned = Predictor(model).predict(blank, Options()).warning_counts()
    assert warned == {"rare_value": 50}


def test_a_search_that_changes_nothing_is_scored_as_the_plain_model(monkeypatch):
    # The search finds no rule here, and is kept from dropping columns.
    monkeypatch.setattr("slopewise.engine.search.sizing.SizeLosses.choice", lambda losses: None)
    table = public_table("tables/prostate.csv")
    plain, searched = (fit(table, "lpsa", **spec).model for spec in ({}, SEARCH))
    assert (searched.steps, searched.metrics, searched.findings) == (
        (),
        plain.metrics,
        plain.findings,
    )


def test_an_amount_that_only_one_class_has_is_leakage():
    columns, random = synthetic("binary", 1_000), np.random.default_rng(1)
    columns["spend"] = columns["y"] * (random.random(1_000) < 0.97) * random.lognormal(5, 1, 1_000)
    assert fit(columns).finding("possible_leakage").columns == ("spend",)


def test_a_product_of_two_columns_is_leakage():
    area, unit_price, rooms = np.random.default_rng(0).lognormal([[4], [7], [1]], 0.4, (3, 500))
    columns = {"area": area.round(), "unit_price": unit_price.round(), "rooms": rooms.round() + 1}
    result = fit(columns | {"y": (area.round() * unit_price).round(-2)})
    assert result.finding("possible_leakage").columns == ("area", "unit_price")


@pytest.mark.extended
@pytest.mark.parametrize(("name", "target"), [("wages", "lwage"), ("doctor_visits", "mdvis")])
def test_scores_hold_on_new_people(name, target):
    frame = public_table(f"groups/{name}.csv.gz").frame
    person = np.unique(frame.values["person_id"], return_inverse=True)[1]
    seen, new = MemoryTable.of(frame.take(person % 2 == 0)), frame.take(person % 2 == 1)
    errors = []
    for search in (False, True):
        model = fit(seen, target, features={"exclude": ["person_id"], "search": search}).model
        errors.append(
            np.sqrt(np.mean((model.answers(model.scores(new)) - new.values[target]) ** 2))
        )
        assert model.metrics.validation.rmse == pytest.approx(errors[-1], rel=0.1)
    assert errors[1] <= 1.005 * errors[0]


@pytest.mark.extended
def test_neighbouring_rows_of_one_person_are_noticed_without_a_key():
    frame = public_table("groups/wages.csv.gz").frame
    values = {name: column for name, column in frame.values.items() if name != "person_id"}
    result = fit(MemoryTable.of(Frame(frame.rows, values, frame.levels)), "lwage", **SEARCH)
    known, new = map(float, re.findall(r"r2 ([\d.]*\d)", result.finding("dependent_rows").message))
    assert new < min(known - 0.1, 0.45)


@pytest.mark.extended
@pytest.mark.parametrize("searched", [False, True], ids=["plain", "searched"])
def test_the_future_bears_out_the_score_on_seouls_bikes(searched):
    entry = {"name": "seoul", "target": "Rented Bike Count", "time": "Date"}
    outcome = forward.slopewise(forward.load(public("forward"), entry), search=searched)
    assert 0.4 < outcome.future / outcome.reported < 1.25
    assert outcome.covered > 0.84


def test_steadily_rising_odds_keep_rising():
    ratios = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        t, x = np.sort(random.uniform(0, 1, 5_000)), random.normal(size=5_000)
        chance = 1 / (1 + np.exp(3 - 3 * t - x))
        columns = {"date": START + DAY * np.floor(400 * t), "x": x}
        columns["y"] = (random.random(5_000) < chance) * 1.0
        result = dated(part(columns, t < 0.8), validation={"method": "none"})
        later = result.probabilities(part(columns, t >= 0.8))[:, 1]
        ratios.append(later.mean() / chance[t >= 0.8].mean())
    assert ratios == pytest.approx([1] * 4, abs=0.2)


def test_a_dated_poisson_model_is_the_same_in_any_unit_of_exposure():
    random, days = np.random.default_rng(0), np.arange(1_100.0)
    years = random.uniform(0.5, 1.5, len(days))
    rate = 20 * np.exp(days / 1_500 + 0.3 * np.sin(2 * np.pi * days / 365.25))
    columns = {"day": 1.6e9 + 86_400 * days, "y": random.poisson(rate * years)}
    scores = []
    for exposure in (years, 365 * years):
        own = columns | {"exposure": exposure}
        result = fit(table_of(own, day="datetime"), exposure_column="exposure")
        assert "season" in {step.op for step in result.model.steps}
        scores.append(result.scores(own))
    assert scores[1] == pytest.approx(scores[0], abs=0.02)
