"""Fits of text among a few directions, against descent on every term."""

import numpy as np
import pytest

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.fitting import text_subspace
from slopewise.engine.fitting.fold_fits import constant_fit
from slopewise.engine.fitting.problem import GroupPenalty, build_problem
from slopewise.engine.fitting.recipe import Job, Recipe
from slopewise.engine.fitting.text_subspace import Subspace, TextRows
from slopewise.engine.solvers.auto import preconditioned_descent, settle
from slopewise.engine.spec import DEFAULT_LIMITS, Spec
from tests.engine.frames import table_of
from tests.engine.texts import reviews

ROWS = 300
TRAINING = np.array([True, True, False, True, False, True])


def posed(columns, **fields):
    job = Job.of(Spec(target="y", **fields), table_of(columns), LocalExecutor(), DEFAULT_LIMITS)
    return build_problem(Recipe.as_asked(job))


def mixed_columns(is_class):
    """Texts wide enough to have no direct solve, a number, a rare level and weights."""
    (columns, mood), random = reviews(ROWS), np.random.default_rng(3)
    names = ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (150, 7))]
    texts = [f"{text} {random.choice(names)}" for text in columns["review"]]
    x = random.normal(size=ROWS)
    return {
        "review": [None, *texts[1:]],
        "x": 1000 * x,
        "shop": ["rare"] * 3 + list("abc") * 99,
        "w": random.uniform(0.5, 2, ROWS),
        "y": mood + x > 0 if is_class else 50 + mood + x,
    }


@pytest.mark.parametrize("room", [100, 20])
@pytest.mark.parametrize("family", [None, "gaussian", "poisson"])
def test_each_strength_gets_its_optimum(family, room, monkeypatch):
    monkeypatch.setattr(text_subspace, "_MOST_DIRECTIONS", room)
    problem = posed(mixed_columns(is_class=not family), weight_column="w", family=family or "auto")
    rows = TextRows.of(problem)
    subspace = Subspace(rows, TRAINING, constant_fit(problem, TRAINING))
    for own in [(1e-3, 1e-3), (1e-4, 1e-4), (1e-5, 1e-3), (10, 10)]:
        objective = problem.objective(GroupPenalty(strength=1e-3, l1_ratio=0, own=own))
        objective = objective.within(TRAINING)
        fit = subspace.fit(objective.penalty)
        point = objective.at(fit.coef)
        least = settle(preconditioned_descent(objective, point), point, 1e-6, 500)
        assert point.cost == pytest.approx(least.cost, rel=0.01)
        unseen = problem.loss.within(~TRAINING).value(fit.coef)
        assert rows.loss(fit.scores, ~TRAINING) == pytest.approx(unseen)


def test_the_targets_of_other_folds_change_nothing():
    problem = posed(mixed_columns(is_class=True), weight_column="w")
    objective = problem.objective(GroupPenalty(strength=1e-3, l1_ratio=0, own=(1e-4, 1e-4)))
    honest, flipped = TextRows.of(problem), TextRows.of(problem)
    flipped.targets[~TRAINING[flipped.folds]] ^= 1
    one, other = (
        Subspace(rows, TRAINING, objective.zeros()).fit(objective.penalty).coef
        for rows in (honest, flipped)
    )
    np.testing.assert_array_equal(one, other)
