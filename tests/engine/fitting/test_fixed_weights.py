from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.errors import InvalidInputError
from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.frames import frame_of

ROWS = 2_000
LOG = sm.families.links.Log()
FAMILIES = {
    "gaussian": ({"family": "gaussian"}, sm.families.Gaussian()),
    "poisson": ({"exposure_column": "years"}, sm.families.Poisson()),
    "gamma": ({"family": "gamma"}, sm.families.Gamma(LOG)),
    "tweedie": ({"exposure_column": "years"}, sm.families.Tweedie(LOG, var_power=1.5)),
    "binary": ({"positive_class": 1}, sm.families.Binomial()),
}
BANDS = {"op": "bin", "column": "age", "edges": [25, 35, 45, 55, 65]}
LABELS = ["(-inf, 25)", "[25, 35)", "[35, 45)", "[45, 55)", "[55, 65)", "[65, inf)"]


@cache
def policies(kind="poisson"):
    """Zone c is the commonest, and a is the first."""
    random = np.random.default_rng(0)
    zone = random.choice(list("abcd"), ROWS, p=[0.2, 0.2, 0.45, 0.15])
    age, years = random.uniform(18, 75, ROWS), random.uniform(0.2, 1, ROWS)
    z = 0.02 * (age - 45) + 0.7 * (zone == "d") - 0.3 * (zone == "a")
    counts = random.poisson(np.exp(z) * years)
    y = {
        "gaussian": z + random.normal(size=ROWS),
        "poisson": counts,
        "gamma": random.gamma(3, np.exp(z)),
        "tweedie": random.gamma(counts, 2.0),
        "binary": random.random(ROWS) < expit(z),
    }[kind]
    return {"zone": zone, "age": age, "years": years, "y": y.astype(float)}


def trained(kind="poisson", spec=PLAIN, executor=None, **features):
    features = {"columns": ["zone", "age"], **features}
    return fit(policies(kind), features=features, executor=executor, **spec, **FAMILIES[kind][0])


def oracle(kind, terms, offset):
    columns, (spec, family) = policies(kind), FAMILIES[kind]
    offset = offset + np.log(columns["years"]) * ("exposure_column" in spec)
    design = pd.DataFrame({"intercept": np.ones(ROWS), **terms}, dtype=float)
    return sm.GLM(columns["y"], design, family, offset=offset).fit(tol=1e-13)


def zones(kind, *names):
    return {f"zone={name}": policies(kind)["zone"] == name for name in names}


def assert_agree(result, expected):
    for term, weight in expected.params.items():
        assert result.terms[term].weight == pytest.approx(weight, abs=2e-6)
        assert result.terms[term].std_error == pytest.approx(expected.bse[term], rel=1e-4)


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_fixed_level_is_an_offset_from_the_commonest(kind):
    columns, result = policies(kind), trained(kind, fixed={"zone=d": 0.405})
    terms = {"age": columns["age"], **zones(kind, "a", "b")}
    assert_agree(result, oracle(kind, terms, 0.405 * (columns["zone"] == "d")))
    fixed = result.terms["zone=d"]
    assert (fixed.weight, fixed.fixed, fixed.std_error, fixed.p_value) == (0.405, True, None, None)
    assert "zone=c" not in result.terms


@pytest.mark.parametrize("kind", ["gaussian", "poisson"])
def test_a_fixed_slope_is_an_offset_on_any_executor(kind):
    result = trained(kind, executor=LocalExecutor("stream"), fixed={"age": 0.01})
    expected = oracle(kind, zones(kind, *"bcd"), 0.01 * policies(kind)["age"])
    assert_agree(result, expected)
    mean = result.model.answers(result.model.scores(frame_of(policies(kind))))
    np.testing.assert_allclose(mean, expected.mu, atol=1e-5)


def test_a_fixed_weight_in_a_quantile_is_taken_off_the_target():
    columns, spec = policies("gaussian"), PLAIN | {"family": "quantile", "quantile": 0.8}
    features = {"columns": ["zone", "age"], "fixed": {"age": 0.05}}
    result = fit(columns, features=features, **spec)
    below = columns["y"] <= result.scores(columns)
    assert result.weights["age"] == 0.05
    for zone in "abcd":
        assert below[columns["zone"] == zone].mean() == pytest.approx(0.8, abs=0.02)


def test_merged_levels_are_a_recoded_column_and_go_by_any_of_their_names():
    columns, steps = policies(), [{"op": "merge", "column": "zone", "levels": [["a", "b"]]}]
    merged = np.isin(columns["zone"], ["a", "b"])
    terms = {"age": columns["age"], **zones("poisson", "d")}
    based = trained(steps=steps, base_levels={"zone": "c"})
    assert_agree(based, oracle("poisson", terms | {"zone={a, b}": merged}, 0))
    fixed = trained(steps=steps, fixed={"zone=b": -0.2})
    assert_agree(fixed, oracle("poisson", terms, -0.2 * merged))


def test_a_dropped_effect_leaves_the_columns_other_effects():
    steps = [BANDS, {"op": "cross", "columns": ["age", "zone"]}]
    result = trained(spec={}, steps=steps, dropped=[["age"], ["colour"]])
    assert {group.columns for group in result.model.fitted_groups} == {("zone",), ("age", "zone")}
    assert "['colour']" in result.finding("unused_setting").message


def test_a_base_level_holds_in_a_cross_as_in_r():
    columns = policies()
    result = trained(steps=[{"op": "cross", "columns": ["age", "zone"]}], base_levels={"zone": "b"})
    own = zones("poisson", *"acd")
    slopes = {f"age*{term}": columns["age"] * flags for term, flags in own.items()}
    assert_agree(result, oracle("poisson", {"age": columns["age"], **own, **slopes}, 0))


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_under_a_penalty_a_base_level_changes_no_prediction(task):
    columns = synthetic(task)
    plain, based = fit(columns), fit(columns, features={"base_levels": {"kind": "q"}})
    frame = frame_of(columns | {"kind": np.where(columns["c"] > 4, "new", columns["kind"])})
    np.testing.assert_allclose(based.model.scores(frame), plain.model.scores(frame), atol=1e-10)
    assert plain.terms.keys() - based.terms.keys() == {"kind=q"}


def test_under_a_penalty_a_fixed_relativity_is_kept_and_is_scored():
    free, fixed = trained(spec={}), trained(spec={}, fixed={"zone=d": -1.0})
    rows = {"zone": np.array(["d", "c"]), "age": np.full(2, 40.0), "years": np.ones(2)}
    assert -np.diff(fixed.scores(rows)) == pytest.approx(-1)
    before, after = free.model.metrics, fixed.model.metrics
    assert after.validation.deviance > 1.2 * before.validation.deviance
    assert after.baseline.deviance == pytest.approx(before.baseline.deviance)
    [edit] = fixed.model.edits
    assert edit.summary == "Fixed zone=d at -1 (a relativity of 0.3679) against zone=c."


@pytest.mark.parametrize(
    ("way", "base", "band", "weight"),
    [(1, 1, 4, 0.1), (1, 1, 4, 1.5), (1, 4, 2, -0.05), (-1, 3, 1, 0.2)],
)
def test_a_monotone_table_is_the_best_that_keeps_its_order_and_the_weight(way, base, band, weight):
    columns = policies()
    result = trained(
        columns=["age"],
        steps=[BANDS],
        monotone={"age": "increasing" if way > 0 else "decreasing"},
        base_levels={"age": LABELS[base]},
        fixed={f"age={LABELS[band]}": weight},
    )
    bands = np.digitize(columns["age"], BANDS["edges"])
    claims, years = (np.bincount(bands, columns[name]) / ROWS for name in ("y", "years"))
    best = minimize(
        lambda z: years @ np.exp(z) - claims @ z,
        np.zeros(6),
        constraints=[
            {"type": "ineq", "fun": lambda z: way * np.diff(z)},
            {"type": "eq", "fun": lambda z: z[band] - z[base] - weight},
        ],
        tol=1e-14,
    )
    ours = result.scores({"age": np.arange(20.0, 71, 10), "years": np.ones(6)})
    np.testing.assert_allclose(ours, best.x, atol=1e-4)
    assert [term for term, found in result.terms.items() if found.fixed] == [f"age={LABELS[band]}"]


def test_a_search_leaves_a_fixed_weight_as_the_only_effect_of_its_column():
    columns = policies("gaussian")
    columns = columns | {"y": columns["y"] + np.abs(columns["age"] - 40) / 5}
    features = {"columns": ["zone", "age"], "fixed": {"zone=d": -0.5}, "search": True}
    result = fit(columns, features=features, validation={"method": "none"})
    assert result.model.steps
    ages = np.arange(20.0, 70, 5)
    d, c = (result.scores({"zone": np.full(10, zone), "age": ages}) for zone in "dc")
    np.testing.assert_allclose(d - c, -0.5)


@pytest.mark.parametrize(
    ("features", "code", "words"),
    [
        ({"fixed": {"agee": 1}}, "unknown_term", "Did you mean 'age'?"),
        ({"fixed": {"zone=e": 1}}, "unknown_term", "'zone=c' and 'zone=d'"),
        ({"base_levels": {"zone": "e"}}, "unknown_term", "'zone=e'"),
        ({"base_levels": {"age": "3"}}, "unknown_term", "Those that have are: 'zone'"),
        ({"fixed": {"zone=c": 0}}, "invalid_spec", "'zone=c' is the base level"),
        ({"fixed": {"zone=c": 1}}, "invalid_spec", "'zone=c' is the base level"),
        ({"fixed": {"age": -1}, "monotone": {"age": "increasing"}}, "invalid_spec", "goes against"),
        (
            {
                "steps": [BANDS],
                "monotone": {"age": "increasing"},
                "fixed": {"age=[65, inf)": -1},
            },
            "invalid_spec",
            "at or below 'age=[65, inf)'",
        ),
    ],
)
def test_a_weight_that_cannot_be_kept_is_refused(features, code, words):
    with pytest.raises(InvalidInputError) as refusal:
        trained(**features)
    assert refusal.value.code == code
    assert words in refusal.value.detail
