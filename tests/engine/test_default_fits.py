"""Ordinary tables on which a default fit can go confidently wrong, each with the right result."""

import csv
import re
from statistics import geometric_mean

import numpy as np
import pytest
from scipy.special import expit

from benchmarks import wide
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from tests.data import public
from tests.engine.fits import PLAIN, fit, ingested, public_table, synthetic
from tests.engine.frames import frame_of, table_of

DAY, START = 86_400.0, 1_672_531_200.0  # 1 January 2023


def rng(seed=0):
    return np.random.default_rng(seed)


def dated(columns, **spec):
    return fit(table_of(columns, date="datetime"), **spec)


def limits(model, frame):
    return np.array(Predictor(model).predict(frame, Options(interval=0.9)).limits).T


def covered(model, frame):
    (lower, upper), actual = limits(model, frame), frame.values[model.target]
    return (lower <= actual) & (actual <= upper)


def messages(evaluation):
    return {finding.code: finding.message for finding in evaluation.findings}


class TestCodesInTheTarget:
    @pytest.mark.parametrize("price", [999, 2_500])
    def test_a_flat_price_that_a_column_names_is_real(self, price):
        tier, size = rng().choice(["basic", "plus", "pro"], 600), rng(1).normal(size=600)
        y = np.where(tier == "pro", price, 100 + 5 * size + rng(2).normal(size=600)).round(2)
        table = ingested({"tier": tier, "size": size, "y": y})
        assert table.columns[-1].codes == (price,)
        result = fit(table)
        assert result.predictions({"tier": ["pro"], "size": [0]}) == pytest.approx(price, rel=0.01)
        assert result.model.fit.rows == evaluate(result.model, table).metrics.rows == 600

    def test_a_fixed_loss_that_the_inputs_explain_counts(self):
        risk, size = rng().normal(size=(2, 800))
        y = np.where(risk + rng(1).normal(0, 0.5, 800) > 1, -200, 50 + 5 * size).round(2)
        table = ingested({"risk": risk, "size": size, "y": y})
        assert table.columns[-1].codes == (-200,)
        assert fit(table).model.fit.rows == 800

    def test_a_code_that_nothing_explains_is_left_out_and_counted(self):
        columns = synthetic("regression")
        columns["y"][:30] = -999
        model = fit(table := ingested(columns)).model
        assert model.fit.rows == 270
        assert "left out 30 rows" in model.metrics.validation.summary
        scored = evaluate(model, table)
        assert scored.metrics.rows == 270
        assert "30 of 300" in messages(scored)["missing_target"]

    def test_a_code_that_other_sensors_use_is_a_code(self):
        table = public_table("tables/AirQualityUCI.csv")
        result = fit(table, "C6H6(GT)", **PLAIN)
        assert result.model.target_range.codes == (-200,)
        assert "366 of" in result.finding("missing_target").message


class TestTheLink:
    @pytest.mark.parametrize("noise", [0.05, 0.5])
    def test_shops_of_every_size_sell_more_at_weekends(self, noise):
        sizes, shop = np.array([10, 40, 150, 500, 1_500, 5_000]), np.arange(1_260) % 6
        weekend = np.arange(1_260) // 6 % 7 > 4
        y = sizes[shop] * (1 + 0.3 * weekend) * rng().gamma(noise**-2, noise**2, 1_260)
        result = fit({"shop": [f"s{k}" for k in shop], "weekend": weekend, "y": y})
        smallest = result.predictions({"shop": ["s0", "s0"], "weekend": [False, True]})
        assert smallest == pytest.approx([10, 13], rel=0.05 + noise / 5)
        assert "log link" in result.model.choices[0]

    def test_a_target_that_is_never_zero_is_never_predicted_to_be(self, tmp_path):
        case = wide.load(public("wide"), "gapminder", "gdpPercap", tmp_path)
        model = fit(case.table, case.target).model
        assert model.answers(model.scores(case.test)).min() > 0
        assert wide.loss_of(model, case.test) < 4_000

    @pytest.mark.parametrize("seed", range(5))
    def test_a_sum_of_skewed_inputs_stays_a_plain_sum(self, seed):
        a, b = rng(seed).lognormal(0, 0.8, (2, 500))
        model = fit({"a": a, "b": b, "y": 20 + 3 * a + b + rng(9).normal(size=500)}).model
        assert (model.family, model.steps) == ("gaussian", ())
        assert "identity link" in model.choices[0]

    @pytest.mark.parametrize(
        "spec", [{"penalty": {"strength": 1e-4}}, {"solver": {"method": "lbfgs"}}]
    )
    def test_a_fixed_strength_or_solver_is_the_textbook_fit(self, spec):
        x = rng().lognormal(size=300)
        model = fit({"x": x, "y": np.exp(np.log(x) * 2)}, **spec).model
        assert (model.family, model.steps, model.choices) == ("gaussian", (), ())

    def test_odds_that_follow_a_logarithm_get_one(self):
        income = rng().lognormal(10, 1.5, 2_000)
        y = rng(1).random(2_000) < expit(np.log(income) - 10)
        assert fit({"income": income, "y": y}).weights["log(income)"] == pytest.approx(1, abs=0.15)

    @pytest.mark.parametrize("family", ["auto", "poisson"])
    def test_a_far_new_value_is_held_only_if_the_log_link_was_chosen(self, family):
        x = rng().uniform(0, 4, 300)
        result = fit({"x": x, "y": np.exp(x) * rng(1).gamma(400, 1 / 400, 300)}, family=family)
        expected = np.exp([4.5, 5 if family == "auto" else 9])
        assert result.predictions({"x": [4.5, 9]}) == pytest.approx(expected, rel=0.1)

    @pytest.mark.parametrize("is_straight", [True, False])
    def test_a_trend_takes_the_log_link_only_if_it_compounds(self, is_straight):
        n, is_weekend = np.arange(400), np.arange(400) % 7 > 4
        y = 100 + n / 4 + 20 * is_weekend if is_straight else (100 + 20 * is_weekend) * 1.004**n
        columns = {"date": START + DAY * n, "y": y + rng().normal(0, 3, 400)}
        model = dated(columns, validation={"horizon": 7}).model
        assert model.family == ("gaussian" if is_straight else "poisson")
        assert model.metrics.train.rmse < 3.2

    def test_a_refund_among_later_rows_can_be_evaluated(self):
        x = rng().normal(size=300)
        model = fit({"x": x, "y": np.exp(x) * rng(1).gamma(50, 0.02, 300)}).model
        scored = evaluate(model, table_of({"x": [0, 1, -1], "y": [1, 3, -1]}))
        assert (model.family, scored.metrics.rows) == ("poisson", 3)
        assert scored.metrics.deviance < 5


class TestExtremeValues:
    def test_one_huge_turnover_leaves_the_other_weights_alone(self):
        turnover, x = rng().lognormal(10, 1, 3_000), rng(1).normal(size=3_000)
        y = rng(2).poisson(np.exp(0.4 * x + 0.2 * np.log(turnover) - 2.5))
        turnover[7] = 50 * turnover.max()
        columns = {"turnover": turnover, "x": x, "years": np.ones(3_000), "y": y}
        result = fit(columns, exposure_column="years")
        assert result.weights["x"] == pytest.approx(0.4, abs=0.05)
        assert result.model.metrics.validation.d2 > 0.05
        assert re.search(r"row 8,.* holds the column", result.finding("extreme_values").message)

    def test_a_far_value_that_lies_on_the_line_is_followed(self):
        x = np.append(rng().uniform(0, 10, 200), 500)
        result = fit({"x": x, "y": 3 * x + rng(1).normal(size=201)})
        assert (result.model.fit.rows, result.model.steps) == (201, ())
        assert result.model.metrics.validation.rmse < 2
        assert result.predictions({"x": [400]}) == pytest.approx(1_200, rel=0.01)

    @pytest.mark.parametrize("are_alike", [True, False])
    def test_a_far_row_is_scored_by_what_the_other_far_rows_show(self, are_alike):
        x = np.append(rng().uniform(0, 10, 300), [500, 510])
        y = 3 * x + rng(1).normal(size=302)
        y[-1] = y[-1] if are_alike else 30
        rmse = fit({"x": x, "y": y}, family="gaussian").model.metrics.validation.rmse
        # Unlike rows mislead each other, so each is missed by about 1,500.
        assert rmse == pytest.approx(1 if are_alike else 1_500 * np.sqrt(2 / 302), rel=0.15)

    def test_a_mistyped_age_is_named_and_ruins_no_score(self, tmp_path):
        case = wide.load(public("wide"), "personality", "age", tmp_path)
        result = fit(case.table, "age")
        assert "'age' is 5555 in row 229," in result.finding("extreme_values").message
        delivered = wide.loss_of(result.model, case.test)
        assert result.model.metrics.validation.rmse == pytest.approx(delivered, rel=0.15)

    @pytest.mark.parametrize("seed", range(8))
    def test_the_largest_of_a_long_tail_is_never_left_out(self, seed):
        columns = {"x": rng(seed).normal(size=400), "y": rng(seed).pareto(0.9, 400)}
        assert fit(columns, validation={"method": "none"}).model.fit.rows == 400

    @pytest.mark.parametrize("typo", ["1900-01-01", "2099-12-31"])
    def test_a_mistyped_date_is_a_blank(self, typo):
        dates, y = START + DAY * np.arange(730), np.arange(730) / 10 + rng().normal(size=730)
        blank, wrong = (
            dated({"date": np.where(np.arange(730) == 99, value, dates), "y": y})
            for value in (np.nan, np.datetime64(typo, "s").astype(float))
        )
        assert wrong.weights == pytest.approx(blank.weights)
        assert (wrong.model.metrics, wrong.model.spread) == (
            blank.model.metrics,
            blank.model.spread,
        )
        assert f"{typo} in row 100" in wrong.finding("extreme_values").message

    @pytest.mark.parametrize(
        ("never", "share", "method", "spec"),
        [
            ("9999-12-31", 0.1, "forward", {}),
            ("1900-01-01", 0.1, "forward", {}),
            ("9999-12-31", 0.6, "cv", {}),
            ("9999-12-31", 0.1, "forward", {"penalty": {"strength": 1e-6}}),
        ],
    )
    def test_a_far_date_that_rows_share_is_a_code(self, never, share, method, spec):
        code, is_coded = np.datetime64(never, "s").astype(float), rng(1).random(600) < share
        n = np.arange(600)
        y = np.where(is_coded, -70, n / 10) + rng().normal(size=600)
        result = dated({"date": np.where(is_coded, code, START + DAY * n), "y": y}, **spec)
        scored = result.model.metrics.validation
        assert (scored.method, scored.rmse < 8) == (method, True)
        later = result.predictions({"date": [code, START + DAY * 300]})
        assert later == pytest.approx([-70, 30], abs=1.5)
        assert result.model.inputs[0].codes == (code,)

    def test_a_busy_last_day_is_no_code(self):
        n = np.arange(600).clip(max=400) + 60 * (np.arange(600) >= 400)
        result = dated({"date": START + DAY * n, "y": n / 10 + rng().normal(size=600)})
        assert (result.model.inputs[0].codes, "extreme_values" in result.codes) == ((), False)


@pytest.mark.parametrize("rise", [150, 0])
def test_the_first_and_last_day_of_a_month_are_learned_if_they_matter(rise):
    days = np.arange("2022-01-01", "2024-03-02", dtype="M8[D]")
    is_end = (days == days.astype("M8[M]")) | (days + 1 == (days + 1).astype("M8[M]"))
    dates = days.astype("M8[s]").astype(float)
    y = 500 + rise * is_end + rng().normal(0, 20, len(days))
    result = dated({"date": dates[:-40], "y": y[:-40]})
    assert result.predictions({"date": dates[-4:]}) == pytest.approx(
        [500, 500, 500 + rise, 500 + rise], abs=20
    )
    assert any("monthday" in term for term in result.terms) == bool(rise)


class TestWeights:
    def test_counted_passengers_are_the_passengers_written_out(self):
        """R's Titanic table (Dawson, 1995)."""
        counts = [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3]
        counts += [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20]
        columns = {
            "class": np.tile(["1st", "2nd", "3rd", "crew"], 8),
            "sex": np.tile(np.repeat(["male", "female"], 4), 4),
            "age": np.tile(np.repeat(["child", "adult"], 8), 2),
            "y": np.repeat(["no", "yes"], 16),
        }
        result = fit(columns | {"n": counts}, weight_column="n", weight_kind="frequency")
        woman = result.probabilities({"class": ["1st"], "sex": ["female"], "age": ["adult"]})
        assert woman[0, 1] == pytest.approx(0.88, abs=0.01)
        assert result.model.metrics.validation.roc_auc == pytest.approx(0.75, abs=0.015)
        assert "duplicate_rows" not in result.codes

    def test_counts_in_the_millions_keep_their_proportions(self):
        columns = {"x": list("aabb"), "y": list("pqpq"), "n": [9e8, 1e8, 3e8, 7e8]}
        result = fit(columns, weight_column="n", weight_kind="frequency")
        assert result.probabilities({"x": ["a", "b"]})[:, 1] == pytest.approx([0.1, 0.7], abs=1e-3)

    @pytest.mark.parametrize("spec", [PLAIN, {}])
    @pytest.mark.parametrize("are_precisions", [True, False])
    def test_limits_cover_the_rows_of_weight_one(self, are_precisions, spec):
        x, w = rng().normal(size=3_000), rng(1).choice([1, 10, 50], 3_000)
        columns = {"x": x, "y": x + rng(2).normal(size=3_000) / w ** (are_precisions / 2)}
        model = fit(columns | {"w": w}, weight_column="w", **spec).model
        assert covered(model, frame_of(columns))[w == 1].mean() == pytest.approx(0.9, abs=0.03)

    def test_a_code_among_the_weights_is_left_out(self):
        columns = synthetic("regression") | {"w": rng().uniform(1, 5, 300).round(2)}
        columns["w"][:6] = -999
        result = fit(table := ingested(columns), weight_column="w")
        scored = evaluate(result.model, table)
        assert (result.model.fit.rows, scored.metrics.rows) == (294, 294)
        assert "6 of 300" in result.finding("missing_weight").message
        assert "6 of 300" in messages(scored)["missing_weight"]


def policies(rows=4_000):
    x, coin = rng().normal(size=rows), rng(1).integers(2, size=rows)
    years = rng(2).uniform(0.02, 1, rows).round(3)
    claims = rng(3).poisson(0.3 * np.sqrt(years) * np.exp(0.4 * x))
    return {"x": x, "coin": coin, "years": years, "y": claims}


def costs():
    columns = policies()
    return columns | {"y": rng(4).gamma(2 * columns["y"], 700).round()}


class TestExposures:
    def test_costs_in_whole_units_are_no_counts(self):
        result = fit(costs(), exposure_column="years", **PLAIN)
        assert result.model.family == "tweedie"
        assert result.terms["coin"].p_value > 0.05
        assert fit(policies(), exposure_column="years", **PLAIN).model.family == "poisson"

    def test_tweedie_predicts_its_own_total_unless_the_strength_is_fixed(self):
        columns = costs()
        chosen, fixed = (
            fit(columns, exposure_column="years", **spec).predictions(columns).sum()
            for spec in ({}, PLAIN)
        )
        assert chosen == pytest.approx(columns["y"].sum())
        assert fixed > 1.05 * columns["y"].sum()

    @pytest.mark.parametrize("dispersion", [24, 1])
    def test_noise_is_not_significant_in_overdispersed_counts(self, dispersion):
        columns = {f"x{k}": x for k, x in enumerate(rng().normal(size=(20, 1_000)))}
        means = rng(1).gamma(20 / (dispersion - 0.999), dispersion - 0.999, 1_000)
        result = fit(columns | {"y": rng(2).poisson(means)}, family="poisson", **PLAIN)
        assert sum(result.terms[name].p_value < 0.05 for name in columns) <= 3
        assert ("overdispersed" in result.codes) == (dispersion > 1)

    def test_limits_of_claims_are_whole_counts_that_hold_at_any_risk(self):
        table = public_table("claims/french_motor.csv.gz")
        seen, new = table.frame.take(slice(30_000)), table.frame.take(slice(30_000, 230_000))
        model = fit(table.of(seen), "ClaimNb", exposure_column="Exposure").model
        assert not (limits(model, new) % 1).any()
        held = covered(model, new)[np.argsort(model.scores(new)[:, 0])]
        assert min(part.mean() for part in (*np.split(held, 20), held[-300:])) >= 0.9

    @pytest.mark.parametrize("value", [0, np.nan, 9_999])
    def test_an_exposure_that_says_nothing_is_left_out_with_a_count(self, value):
        columns = policies(1_000)
        is_idle = (columns["y"] == 0) & ((columns["y"] == 0).cumsum() <= 12)
        table = ingested(columns | {"years": np.where(is_idle, value, columns["years"])})
        result = fit(table, exposure_column="years", **PLAIN)
        without = fit(
            {k: v[~is_idle] for k, v in columns.items()}, exposure_column="years", **PLAIN
        )
        assert result.weights == pytest.approx(without.weights)
        assert "12 of 1,000" in result.finding("missing_exposure").message
        scored = evaluate(result.model, table)
        assert scored.metrics.rows == 988
        assert "12 of 1,000" in messages(scored)["missing_exposure"]


def figures(result, name):
    found = re.findall(rf"{name} (-?[\d.]*\d)", result.finding("dependent_rows").message)
    return [float(figure) for figure in found]


def panel():
    """Thirty patients, whose fixed traits tell them apart and say nothing else."""
    who, traits = np.tile(np.arange(30), 20), rng().normal(size=(18, 30))
    columns = {f"trait{k}": trait[who] for k, trait in enumerate(traits)}
    y = rng(1).normal(size=30)[who] + rng(2).normal(0, 0.3, 600)
    return columns | {"patient_id": [f"p{k}" for k in who], "y": y}


class TestDependentRows:
    @pytest.mark.parametrize(("groups", "copied"), [(25, 100), (40, 900)])
    def test_groups_that_share_rows_still_make_five_folds(self, groups, copied):
        rows = np.r_[np.arange(1_000 - copied), rng().integers(1_000 - copied, size=copied)]
        columns = {name: x[rows] for name, x in synthetic("regression", 1_000).items()}
        columns["site"] = [f"s{k}" for k in rng(1).integers(groups, size=1_000)]
        scored = fit(columns, validation={"group_by": "site"}).model.metrics.validation
        assert (scored.folds, scored.group_by, scored.rows) == (5, "site", 1_000)

    def test_a_dated_panel_gives_the_figure_for_new_patients_too(self):
        columns = panel() | {"date": START + 7 * DAY * (np.arange(600) // 30)}
        known, new = figures(dated(columns, features={"exclude": ["patient_id"]}), "r2")
        assert (known > 0.4, new < 0) == (True, True)

    @pytest.mark.parametrize("search", [False, True])
    def test_a_key_is_not_blamed_for_error_beyond_the_horizon(self, search):
        days, x = np.arange(300).repeat(4), rng().normal(size=1_200)
        level = rng(1).normal(size=300).cumsum()[days]
        columns = {"date": START + DAY * days, "x": x, "y": level + 4 * np.abs(x) * search + x}
        columns["customer_id"] = [f"c{k}" for k in rng(2).integers(60, size=1_200)]
        features = {"exclude": ["customer_id"], "search": search}
        result = dated(columns, features=features, validation={"horizon": 7})
        assert "dependent_rows" not in result.codes

    def test_a_dated_panel_gives_that_figure_under_a_horizon_too(self):
        columns = panel() | {"date": START + 7 * DAY * (np.arange(600) // 30)}
        result = dated(columns, features={"exclude": ["patient_id"]}, validation={"horizon": 14})
        known, new = figures(result, "r2")
        assert (known > 0.4, new < 0) == (True, True)

    def test_grouping_by_a_key_that_is_left_out_can_be_turned_off(self):
        spec = {"features": {"exclude": ["patient_id"]}, "validation": {"infer_groups": False}}
        result = fit(panel(), **spec)
        assert result.model.metrics.validation.group_by is None
        assert result.finding("dependent_rows").columns == ("patient_id",)

    @pytest.mark.parametrize("turn", [1.8, 0])
    def test_a_pattern_that_changes_down_the_file_is_noticed(self, turn):
        (a, b), angle = rng().normal(size=(2, 4_000)), turn * np.linspace(0, 1, 4_000)
        y = rng(1).random(4_000) < expit(2.5 * (a * np.cos(angle) + b * np.sin(angle)))
        result = fit({"a": a, "b": b, "y": y})
        assert ("dependent_rows" in result.codes) == bool(turn)
        if turn:
            assert -np.diff(figures(result, "accuracy")) > 0.05

    def test_a_file_that_is_sorted_by_an_input_is_in_no_order_of_time(self):
        x = np.sort(rng().uniform(0, 3, 1_000))
        assert "dependent_rows" not in fit({"x": x, "y": x**2 - 2}).codes

    @pytest.mark.parametrize(
        "search", [False, pytest.param(True, marks=pytest.mark.extended)], ids=["plain", "searched"]
    )
    def test_copies_of_coarse_measurements_are_kept_together(self, search):
        def draw(rows, seed):
            x = (rng(seed).normal(size=(6, rows)) * 1.1).round()
            y = rng(seed + 1).random(rows) < expit(x[0] - x[1] / 2)
            return {f"x{k}": column for k, column in enumerate(x)} | {"y": y * 1.0}

        rows, new = np.r_[np.arange(450), rng().integers(450, size=550)], draw(5_000, 5)
        result = fit({k: x[rows] for k, x in draw(450, 1).items()}, features={"search": search})
        assert "duplicate_rows" in result.codes
        later = evaluate(result.model, table_of(new)).metrics.log_loss
        assert result.model.metrics.validation.log_loss == pytest.approx(later, rel=0.12)
        assert "duplicate_rows" not in fit(new, validation={"method": "holdout"}).codes


@pytest.mark.parametrize(("repeats", "is_text"), [(3, False), (1, True)])
def test_long_names_that_recur_keep_a_weight_each(repeats, is_text):
    words = np.array(["north", "state", "college", "of", "arts", "valley", "saint", "technical"])
    names = [" ".join(row) for row in rng().choice(words, (100, 4))]
    columns = {"name": names * repeats, "y": np.tile(rng(1).normal(size=100), repeats)}
    assert fit(columns, validation={"method": "none"}).model.inputs[0].text == is_text


def test_a_rare_level_that_is_unlike_all_others_keeps_its_effect():
    fuel = np.repeat(["petrol", "diesel", "electric"], [700, 294, 6])
    y = 80 * (fuel == "electric") + rng().normal(0, 3, 1_000)
    assert fit({"fuel": fuel, "y": y}).predictions({"fuel": ["electric"]}) > 75


@pytest.mark.extended
def test_the_wide_suite_beats_a_tuned_ridge(tmp_path):
    ratios = []
    for entry in csv.DictReader(public("wide/index.csv").read_text().splitlines()):
        case = wide.load(public("wide"), entry["name"], entry["target"], tmp_path)
        model = train(Spec(target=case.target), case.table)
        ratios.append(wide.loss_of(model, case.test) / float(entry["scikit_learn"]))
        assert wide.excess_zeros(model, case.test) <= 0.02, entry["name"]
    assert (geometric_mean(ratios) <= 0.96, max(ratios) <= 1.2) == (True, True)


def test_both_parts_of_a_sum_are_named_as_leaks():
    result = fit(public_table("tables/bike_hour.csv"), "cnt", **PLAIN)
    leak = result.finding("possible_leakage")
    assert (leak.columns, "all of them" in leak.message) == (("casual", "registered"), True)


@pytest.mark.parametrize("search", [False, True])
def test_one_row_does_not_set_a_line_that_runs_on_without_end(search):
    x, waited = rng().normal(size=1_000), np.zeros(1_000)
    waited[7] = 1
    y = x + 10 * waited + rng(1).normal(size=1_000)
    result = fit({"x": x, "waited": waited, "y": y}, features={"search": search})
    [score] = result.scores({"x": [0.0], "waited": [100.0]})
    assert score < y.max()


def test_a_line_that_many_rows_bear_out_runs_on_though_most_rows_are_zero():
    x, extras = rng().normal(size=1_000), np.zeros(1_000)
    extras[::20] = rng(2).integers(1, 5, 50)
    y = x + 10 * extras + rng(1).normal(size=1_000)
    [score] = fit({"x": x, "extras": extras, "y": y}).scores({"x": [0.0], "extras": [10.0]})
    assert score == pytest.approx(100, rel=0.05)
