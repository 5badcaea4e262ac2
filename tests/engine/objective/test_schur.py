"""Eliminating a category, against the whole Hessian; and tuning with many levels."""

import numpy as np
import pytest

from slopewise.engine.data import rows
from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.fitting.problem import build_problem
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.schur import SchurCurvature
from slopewise.engine.spec import DEFAULT_LIMITS, Spec
from tests.engine.fits import fit
from tests.engine.frames import table_of
from tests.engine.texts import reviews

NOISE, SPREAD = 1.0, 0.5


def shops(count, levels):
    """A few shops are common and many are rare, and each is in one town."""
    random = np.random.default_rng(0)
    shop, x = (levels * random.random(count) ** 4).astype(int), random.normal(size=count)
    return {
        "shop": np.char.add("s", shop.astype(str)),
        "town": np.char.add("t", (shop % 15).astype(str)),
        "x": 100 * x,
        "y": 10 + x + random.normal(0, SPREAD, levels)[shop] + random.normal(0, NOISE, count),
    }


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_it_solves_as_the_whole_hessian_does_on_any_folds(family, intercept):
    random = np.random.default_rng(1)
    columns = shops(6_000, 400) | {"w": random.uniform(0.5, 2, 6_000)}
    columns["shop"][np.arange(6_000) % 4 > 0] = "s0"
    spec = Spec(target="y", family=family, intercept=intercept, weight_column="w")
    problem = build_problem(
        Recipe.as_asked(Job.of(spec, table_of(columns), LocalExecutor(), DEFAULT_LIMITS))
    )
    whole = problem.objective(FittedPenalty(strength=1e-3, l1_ratio=0))
    assert whole.penalty.coupling is not None
    coef, gradient = random.normal(0, 1e-3, (2, *whole.zeros().shape)) * whole.free
    for folds in ([1, 1, 1, 0, 0, 1], [0, 0, 1, 1, 1, 1], [1] * 6):
        objective = whole.within(np.array(folds, np.bool_))
        curvature = SchurCurvature.of(objective.loss, objective.penalty, coef, steps=0)
        assert len(curvature.levels) > 200
        direction = curvature.factored(objective.penalty).solve(gradient)
        expected = np.linalg.solve(objective.hessian(coef).matrix, gradient[0, whole.free])
        np.testing.assert_allclose(direction[0, whole.free], expected, atol=1e-5 * expected.std())


@pytest.mark.parametrize(("family", "most_passes"), [("gaussian", 160), ("poisson", 300)])
def test_many_levels_get_the_strength_of_their_prior_in_few_passes(family, most_passes):
    model = fit(shops(10_000, 3_000), family=family).model
    # At a mean of 10, Poisson's weights are a tenth the size, and so is its loss.
    prior = (NOISE / SPREAD) ** 2 / 10_000 * (10 if family == "poisson" else 1)
    assert prior / 3.2 < model.penalty.strength < prior * 3.2
    losses = {point.strength: point.validation_loss for point in model.path.points}
    assert losses[model.penalty.strength] == min(losses.values())
    assert model.fit.converged
    assert model.fit.passes < most_passes


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_many_levels_beside_text_are_fitted_alike_in_one_block_or_two(family, monkeypatch):
    columns, mood = reviews(400)
    names = np.random.default_rng(3).choice(list("abcdefghijklmnop"), (200, 7))
    texts = [f"{text} {''.join(names[row // 2])}" for row, text in enumerate(columns["review"])]
    columns = shops(400, 200) | {"review": texts}
    columns["y"] += mood
    spec = {"family": family, "penalty": {"strength": 1e-2}}
    whole = fit(columns, **spec).model
    monkeypatch.setattr(rows, "_TWO_THREAD_TEXT_SIZE", 0)
    halves = fit(columns, **spec).model
    assert whole.fit.stopped == "tolerance"
    assert halves.fit.cost == pytest.approx(whole.fit.cost, rel=1e-5)
    assert halves.metrics.validation.rmse == pytest.approx(whole.metrics.validation.rmse, rel=1e-3)
