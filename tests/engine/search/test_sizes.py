"""A searched model is as short as its tolerance allows, and says what each size would cost."""

from itertools import pairwise

import numpy as np
import pytest

from benchmarks import planted
from slopewise.engine.printout.effects import Printout
from tests.engine.fits import fit, public_table
from tests.engine.frames import table_of
from tests.engine.search.worlds import NOISE, curved, error, search, used


@pytest.fixture(scope="module")
def insurance():
    return fit(public_table("tables/insurance.csv"), "charges", features={"search": True})


def chosen(result):
    [size] = (size for size in result.model.sizes if size.chosen)
    return size


def test_the_shortest_size_within_the_tolerance_is_chosen(insurance):
    sizes = insurance.model.sizes
    limit = 1.01 * min(size.loss for size in sizes)
    assert chosen(insurance) == next(size for size in sizes if size.loss <= limit)
    assert [size.effects for size in sizes] == sorted(size.effects for size in sizes)
    assert chosen(insurance).loss == pytest.approx(
        insurance.model.metrics.validation.rmse, rel=0.03
    )


def test_insurance_fits_on_a_page_with_one_effect_for_bmi(insurance):
    printout = Printout(insurance.model)
    size = chosen(insurance)
    assert (size.effects, size.lines) == (len(printout.effects), printout.line_count)
    assert size.lines < 30
    assert "sex" not in used(insurance)
    people = {"age": [40] * 4, "children": [0] * 4, "region": ["northwest"] * 4}
    people |= {"bmi": [29, 31] * 2, "smoker": ["no", "no", "yes", "yes"]}
    thin, stout, thin_smoker, stout_smoker = insurance.scores(people)
    assert abs(stout - thin) < 1_000
    assert stout_smoker - thin_smoker == pytest.approx(16_000, abs=2_500)


@pytest.mark.parametrize("name", ["step", "hinge", "product", "three-way rule", "slope by level"])
def test_a_planted_truth_is_recovered_in_few_effects(name):
    truth = planted.TRUTHS[name]
    found = planted.recover(truth, seed=0)
    assert found.effects <= 2 * truth.effects
    assert not found.irrelevant
    assert found.distance < 0.3


def test_a_product_of_two_numbers_is_written_whole_and_not_in_patches():
    found = planted.recover(planted.TRUTHS["product"], seed=1)
    # Least squares on the true terms would be about √(4 / 2,000) = 0.045 away.
    assert found.lines <= 4
    assert found.distance < 0.1


def test_a_pair_that_is_no_product_keeps_its_own_shape():
    def corner(x):
        return 3.0 * (x["x0"] > 0) * (x["x1"] > 0) - 3.0 * (x["x0"] < -1) * (x["x1"] > 1)

    assert planted.recover(planted.Truth(corner, ("x0", "x1")), seed=0).distance < 0.3


@pytest.mark.extended
def test_a_product_is_found_among_500_columns():
    found = planted.recover(planted.TRUTHS["500 columns"], seed=0)
    assert found.distance < 0.4


def test_a_size_can_be_asked_for_and_the_users_steps_count():
    own = [{"op": "product", "columns": ["a", "idle"]}]
    result = search(curved(600), {"search_effects": 2, "steps": own})
    assert len(Printout(result.model).effects) == chosen(result).effects == 2
    assert min(size.loss for size in result.model.sizes) < 0.5 * chosen(result).loss


def test_a_faint_signal_is_not_given_up_as_a_share_of_the_noise():
    random = np.random.default_rng(0)
    columns = dict(zip("abcd", random.uniform(-1, 1, (4, 10_000)), strict=True))
    y = 0.15 * (columns["a"] + columns["b"] + columns["c"]) + random.normal(size=10_000)
    assert used(search(columns | {"y": y})) == set("abc")


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_tariff_has_full_bands_in_order(family):
    random = np.random.default_rng(0)
    age, power, years = random.uniform([18, 40, 0.2], [80, 200, 2], (3_000, 3)).T
    zone = random.choice(list("abcdef"), 3_000)
    rate = np.exp(1.5 * np.exp((18 - age) / 10) + power / 200 + 0.5 * np.isin(zone, ["a", "b"]))
    columns = {"age": age, "power": power, "zone": zone, "years": years}
    features = {"search_bands": True, "search_order": 1, "monotone": {"age": "decreasing"}}
    y = random.poisson(rate * years)
    result = search(columns | {"y": y}, features, family=family, exposure_column="years")
    assert {step.op for step in result.model.steps} <= {"bin", "merge", "drop"}
    assert used(result) == set(columns)
    tables = {group.columns: group for group in result.model.fitted_groups}
    assert min(rows for table in tables.values() for rows in table.rows) >= 0.02 * 3_000
    assert np.diff(np.ravel(tables["age",].weights)).max() <= 0
    assert len(tables["zone",].cells) <= 4


def test_a_long_model_has_no_copies_and_no_contradictions(monkeypatch):
    monkeypatch.setattr("slopewise.engine.search.sizing.SizeLosses.choice", lambda prices: None)
    columns = curved(800)
    columns["y"] += 3 * (columns["a"] > 5) * (flag := columns["idle"] > 5)
    rules = [s.when for s in search(columns | {"flag": flag}).model.steps if s.op == "rule"]
    assert len(set(rules)) == len(rules) > 10
    for rule in rules:
        ramps = sorted((c.subject, c.start, c.end) for c in rule if c.start is not None)
        for (name, start, end), (other, later_start, later_end) in pairwise(ramps):
            assert name != other or start < end <= later_end < later_start


def test_the_search_chooses_a_log_link_where_effects_multiply():
    random = np.random.default_rng(0)
    columns = dict(zip("abcd", random.uniform(0, 1, (4, 1_000)), strict=True))
    total = sum(columns.values())
    multiplied = search(columns | {"y": np.exp(1.5 * total + 0.1 * random.normal(size=1_000))})
    added = search(columns | {"y": total + 0.1 * random.random(1_000)})
    assert (multiplied.model.family, added.model.family) == ("poisson", "gaussian")
    edge, far = multiplied.scores({"a": [1.0, 99.0]} | dict.fromkeys("bcd", (0.5, 0.5)))
    assert far == pytest.approx(edge, abs=0.5)


def test_a_season_is_smoothed_alike_in_any_units_under_a_chosen_log_link():
    days, random = np.arange(900), np.random.default_rng(0)
    a, b = random.uniform(0, 1, (2, 900))
    y = np.exp(np.sin(2 * np.pi * days / 365.25) + 2 * a + b + 0.1 * random.normal(size=900))
    columns, shares = {"day": 1.6e9 + 86_400 * days, "a": a, "b": b}, []
    for unit in (1, 1_000):
        model = search(table_of(columns | {"y": unit * y}, day="datetime")).model
        [season] = [step for step in model.steps if step.op == "season" and step.part == "week"]
        assert model.family == "poisson"
        # Poisson's loss grows with the unit, so the penalty that balances it must too.
        shares.append(season.smoothing / unit)
    assert shares[1] == pytest.approx(shares[0], rel=0.02)


def test_a_dated_table_keeps_its_trend_and_gets_a_table_of_weekdays():
    days, random = np.arange(900), np.random.default_rng(0)
    price = random.uniform(0, 10, 900)
    y = days / 100 + np.array([0, 1, 2, 0, 4, 7, 1])[days % 7] + 2 * np.sin(price)
    columns = {"day": 1.6e9 + 86_400 * days, "price": price, "idle": random.normal(size=900)}
    columns["y"] = y - 20 + NOISE * random.normal(size=900)
    result = search(table_of(columns, day="datetime"), {"search_effects": 3})
    assert {effect.name for effect in Printout(result.model).effects} == {
        "day",
        "day.weekday",
        "price",
    }
    assert error(result, columns) < 1.3 * NOISE


@pytest.mark.extended
def test_choosing_the_size_does_not_flatter_the_score():
    ratios = []
    for seed in range(12):
        tables = [curved(rows, seed) for rows in (150, 3_000)]
        random = np.random.default_rng(seed + 100)
        small, fresh = ({**t, "y": t["y"] + 2 * random.normal(size=len(t["y"]))} for t in tables)
        result = search(small)
        ratios.append(error(result, fresh) / result.model.metrics.validation.rmse)
    assert np.mean(ratios) < 1.02


def test_seasons_do_not_carry_a_model_past_the_size_that_was_asked_for():
    days, random = np.arange(1_200), np.random.default_rng(0)
    y = days / 200 + 3 * np.sin(2 * np.pi * days / 365.25) + random.normal(size=1_200) - 20
    table = table_of({"day": 1.6e9 + 86_400 * days, "y": y}, day="datetime")
    assert len(Printout(search(table, {"search_effects": 1}).model).effects) == 1


def test_a_short_model_keeps_the_line_of_a_numeric_time_order():
    columns = curved(600) | {"week": np.arange(600.0)}
    columns["y"] = columns["y"] + columns["week"] / 50
    result = search(columns, {"search_effects": 3}, validation={"order_by": "week"})
    assert result.weights["week"] == pytest.approx(1 / 50, rel=0.1)


def test_a_bump_in_a_monotone_column_does_not_stop_the_job():
    x = np.random.default_rng(0).integers(8, size=(2, 800)).astype(float)
    y = 2.0 * np.isin(x[0], [3, 4]) + x[1] + np.random.default_rng(1).normal(size=800)
    result = search({"a": x[0], "b": x[1], "y": y}, {"monotone": {"a": "increasing"}})
    assert np.diff(result.scores({"a": np.arange(8.0), "b": np.zeros(8)})).min() >= -1e-9


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_size_that_is_taken_for_its_lines_spends_no_effect_on_an_idle_column(seed):
    # The two true effects need more lines than a size of two allows.
    assert used(search(curved(seed=seed))) == {"a", "b", "kind"}
