"""Regression families, against statsmodels and scikit-learn."""

import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.errors import InvalidInputError
from tests.engine.fits import PLAIN, fit, standard_matrix, synthetic
from tests.engine.frames import frame_of, table_of

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.5}
PEERS = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}
EXPOSED = {"exposure_column": "years"}


def policies(family, rows=400, seed=0):
    columns, random = synthetic("regression", rows, seed), np.random.default_rng(seed + 1)
    years = random.uniform(0.1, 2, rows)
    mean = years * np.exp((columns["y"] - 20) / 10)
    counts = random.poisson(mean) * 1.0
    outcomes = {
        "poisson": counts,
        "gamma": random.gamma(2, mean / 2),
        "tweedie": random.gamma(2 * counts, 0.5),
    }
    return columns | {"years": years, "y": outcomes[family]}


def assert_same_fit(result, peer):
    ours = np.array(sorted((term.weight, term.std_error) for term in result.terms.values()))
    theirs = np.array(sorted(zip(peer.params, peer.bse, strict=True)))
    assert ours[:, 0] == pytest.approx(theirs[:, 0], rel=1e-6, abs=1e-8)
    assert ours[:, 1] == pytest.approx(theirs[:, 1], rel=1e-5)


@pytest.mark.parametrize("weights", [None, "relative", "frequency"])
@pytest.mark.parametrize("family", POWERS)
def test_weights_errors_and_deviance_match_statsmodels(family, weights):
    columns = policies(family) | {"w": np.arange(400) % 5 + 1 if weights else np.ones(400)}
    spec = {"weight_column": "w", "weight_kind": weights or "relative", **EXPOSED, **PLAIN}
    result = fit(columns, family=family, **spec)
    given = {"freq_weights" if weights == "frequency" else "var_weights": columns["w"]}
    peer, constant = (
        smf.glm(
            formula, pd.DataFrame(columns), family=PEERS[family], exposure=columns["years"], **given
        ).fit(tol=1e-13)
        for formula in ("y ~ a + b + c + kind", "y ~ 1")
    )
    assert_same_fit(result, peer)
    metrics = result.model.metrics.train
    assert metrics.deviance == pytest.approx(peer.deviance / columns["w"].sum())
    assert metrics.deviance == pytest.approx(2 * result.model.fit.cost)
    assert metrics.d2 == pytest.approx(1 - peer.deviance / constant.deviance)
    assert result.terms["c"].relativity == pytest.approx(np.exp(peer.params["c"]))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("family", POWERS)
def test_penalised_fits_reach_the_optimum_of_glum(family, l1_ratio):
    columns, strength = policies(family), 0.02
    x, offset = standard_matrix(columns), np.log(columns["years"])
    peer = glum.GeneralizedLinearRegressor(
        family=glum.TweedieDistribution(POWERS[family]),
        link="log",
        alpha=strength,
        l1_ratio=l1_ratio,
        gradient_tol=1e-9,
    ).fit(x, columns["y"], offset=offset)
    cost = mean_tweedie_deviance(columns["y"], peer.predict(x, offset=offset), power=POWERS[family])
    size = l1_ratio * np.abs(peer.coef_).sum() + (1 - l1_ratio) * peer.coef_ @ peer.coef_ / 2
    result = fit(
        columns, family=family, penalty={"strength": strength, "l1_ratio": l1_ratio}, **EXPOSED
    )
    assert result.model.fit.cost == pytest.approx(cost / 2 + strength * size, rel=1e-8)


@pytest.mark.parametrize("method", ["gd", "momentum", "lbfgs", "newton", "sgd", "adam"])
@pytest.mark.parametrize("family", POWERS)
def test_every_solver_descends_to_the_optimum_in_any_units(family, method):
    columns = policies(family)
    columns["y"] *= 1e4
    noisy = method in ("sgd", "adam")
    solver = {"method": method} | ({"batch_size": 100, "max_iterations": 100} if noisy else {})
    best = fit(columns, family=family, **EXPOSED, **PLAIN)
    result = fit(columns, family=family, solver=solver, **EXPOSED, **PLAIN)
    assert result.model.fit.converged
    assert (np.diff(result.costs) <= 0).all()
    slack = 1e-3 if noisy else 1e-8
    assert result.costs[-1] == pytest.approx(best.costs[-1], rel=slack)


def test_an_exposure_means_poisson_and_the_predictions_add_up():
    columns = policies("poisson")
    result = fit(columns, **EXPOSED)
    assert result.model.family == "poisson"
    assert np.exp(result.scores(columns)).sum() == pytest.approx(columns["y"].sum(), rel=1e-7)
    streamed = fit(columns, executor=LocalExecutor("stream"), **EXPOSED)
    assert streamed.weights == pytest.approx(result.weights)
    scored = evaluate(result.model, table_of(columns)).metrics
    assert scored.d2 == pytest.approx(result.model.metrics.train.d2)


def test_a_prediction_is_the_rate_times_any_exposure():
    columns = policies("poisson")
    predictor = Predictor(fit(columns, **EXPOSED).model)
    rows = {name: values[[0] * 5] for name, values in columns.items()}
    frame = frame_of(rows | {"years": [None, 1, 30, 0, -1]})
    answers = predictor.predict(frame, Options(explain=True), [(0, "years", "absent", None)])
    rate, one, thirty, none, _ = answers.values
    assert (one, thirty, none) == (rate, pytest.approx(30 * rate), 0)
    assert sorted(answers.warnings) == [0, 4]
    explained = answers.records()[2]
    total = explained["base"] + sum(explained["contributions"].values())
    assert total == pytest.approx(np.log(thirty))


def test_a_result_that_overflows_is_refused():
    columns = policies("poisson")
    predictor = Predictor(fit(columns, **EXPOSED).model)
    with pytest.raises(InvalidInputError, match=r"Row 1 gives a result too large.*'a'"):
        predictor.predict(frame_of(columns | {"a": np.full(400, 1e9)}), Options())


@pytest.mark.parametrize(
    ("family", "column", "value"),
    [
        ("poisson", "y", -1),
        ("gamma", "y", 0),
        ("poisson", "years", 0),
        ("poisson", "years", -1),
    ],
)
def test_a_row_outside_the_family_is_named(family, column, value):
    columns = policies(family)
    model = fit(columns, family=family, **EXPOSED).model
    columns[column][41] = value
    with pytest.raises(InvalidInputError, match=rf"Row 42 has .* {column!r}"):
        fit(columns, family=family, **EXPOSED)
    if column == "y":
        with pytest.raises(InvalidInputError, match="Row 42 has"):
            evaluate(model, table_of(columns))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"family": "gaussian", **EXPOSED}, "needs a log link"),
        ({"family": "poisson", "target": "kind"}, "applies to regression"),
        ({"exposure_column": "kind"}, "must be a number"),
    ],
)
def test_a_family_that_does_not_fit_the_job_is_refused(spec, cause):
    with pytest.raises(InvalidInputError, match=cause):
        fit(policies("poisson"), **spec)


def test_counts_of_zero_and_one_are_still_counts():
    columns = policies("poisson")
    assert fit(columns | {"y": columns["y"].clip(max=1)}, **EXPOSED).model.task == "regression"


def test_amounts_with_an_exposure_mean_tweedie():
    model = fit(policies("tweedie"), power=1.7, **EXPOSED, **PLAIN).model
    assert (model.family, model.power) == ("tweedie", 1.7)


def outcomes_of(kind):
    columns, random = synthetic("regression", 200), np.random.default_rng(5)
    y = columns["y"]
    return columns | {
        "y": {
            "normal": y,
            "huge": 1e9 * y,
            "heavy tails": y + random.standard_cauchy(200) ** 3,
            "ties": np.round(y / 10),
            "nearly exact": columns["a"] + random.normal(size=200) / 1e3,
        }[kind]
    }


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["normal", "huge", "heavy tails", "ties", "nearly exact"])
def test_the_pinball_loss_is_that_of_the_linear_program(kind, quantile):
    columns = outcomes_of(kind)
    x, y = standard_matrix(columns), columns["y"]
    exact = QuantileRegressor(quantile=quantile, alpha=0).fit(x, y / y.std()).predict(x) * y.std()
    result = fit(columns, family="quantile", quantile=quantile, **PLAIN)
    loss = mean_pinball_loss(y, result.scores(columns), alpha=quantile)
    assert result.model.metrics.train.pinball == pytest.approx(loss)
    assert loss <= 1.002 * mean_pinball_loss(y, exact, alpha=quantile)
    assert result.model.fit.converged


@pytest.mark.parametrize("method", ["auto", "gd", "momentum", "lbfgs", "newton"])
def test_every_solver_finds_a_penalised_quantile(method):
    columns, penalty = outcomes_of("normal"), {"strength": 0.02, "l1_ratio": 1}
    x, y = standard_matrix(columns), columns["y"]
    peer = QuantileRegressor(quantile=0.8, alpha=0.02).fit(x, y)
    best = mean_pinball_loss(y, peer.predict(x), alpha=0.8) + 0.02 * np.abs(peer.coef_).sum()
    spec = PLAIN | {"penalty": penalty, "solver": {"method": method}}
    result = fit(columns, family="quantile", quantile=0.8, **spec)
    sizes = (
        abs(w) * (columns[n].std() if n in columns else n != "intercept")
        for n, w in result.weights.items()
    )
    assert result.model.metrics.train.pinball + 0.02 * sum(sizes) == pytest.approx(best, rel=2e-3)


def test_a_tuned_quantile_holds_its_share_of_new_outcomes():
    seen, new = synthetic("regression", 2_000), synthetic("regression", 20_000, 1)
    result = fit(seen | {"y": 1e6 * seen["y"]}, family="quantile", quantile=0.9)
    assert np.mean(1e6 * new["y"] < result.scores(new)) == pytest.approx(0.9, abs=0.02)
    scores = result.model.metrics
    assert scores.validation.pinball < 0.4 * scores.baseline.pinball


def test_tuning_finds_a_quantile_that_fits_exactly():
    x = np.random.default_rng(0).normal(size=100)
    assert fit({"x": x, "y": 2 * x + 1}, family="quantile").model.metrics.validation.pinball < 1e-4


def test_a_level_with_no_claims_is_reported_unless_it_is_penalised():
    columns = policies("poisson")
    columns["y"] *= columns["kind"] != "r"
    assert "kind=r" in fit(columns, **EXPOSED, **PLAIN).finding("separation").message
    assert fit(columns, **EXPOSED).codes == []
