"""Fits a recipe: learns its terms, encodes its rows, tunes its penalty and solves for the weights.

The model, each outer fold and each point of a learning curve are all fitted here. They differ only
in their recipes and in how closely they solve.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.data.target import is_textbook
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Poisson
from slopewise.engine.fitting.problem import Problem, build_problem
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.fitting.tuning import Tuned, tune
from slopewise.engine.monitor import SILENT, Progress
from slopewise.engine.objective.design import Block
from slopewise.engine.objective.loss import MeanLoss, RowWeighting
from slopewise.engine.objective.objective import Objective
from slopewise.engine.solvers.auto import rough_optimum
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.solvers.loop import Descent, Observer, descend
from slopewise.engine.solvers.updates import SolverOptions
from slopewise.engine.spec import Solver

# A fit whose optimality measure is above this predicts noticeably unlike the optimum.
_FAR = 0.02


@dataclass(frozen=True)
class Fitted:
    problem: Problem
    tuned: Tuned
    coef: Floats
    """The weights on the design matrix: outputs × terms."""


@dataclass(frozen=True)
class SolverFit(Fitted):
    """A fit by the spec's own solver, with the record of its descent."""

    objective: Objective
    descent: Descent

    @property
    def stopped_far(self) -> bool:
        """Whether the user's solver settings left it well short of the optimum."""
        return self.descent.point.optimality > _FAR and self.problem.spec.solver != Solver()


F = TypeVar("F", bound=Fitted)


def fit(
    recipe: Recipe,
    solve: Callable[[Problem, Tuned, Progress], F],
    progress: Progress = SILENT,
    family: Family | None = None,
) -> F:
    """Fits a recipe. An outer fold takes the model's `family`, to share its positive class."""
    progress.stage("preparing", 0, 0.1)
    problem = build_problem(recipe, family)
    tuned = tune(problem, recipe.split, progress.stage("validating", 0.1, 0.65))
    fitted = solve(problem, tuned, progress.part(0.65 if tuned.path else 0.1, 1))
    return replace(fitted, coef=with_true_total(problem, fitted.coef))


def with_true_total(problem: Problem, coef: Floats, folds: Mask | None = None) -> Floats:
    """Moves the intercept so that, with an exposure, the training rows' total is predicted.

    Poisson's optimum does that by itself. Tweedie's and gamma's count a short exposure for more
    than its share, and can miss the total by a quarter.
    """
    asked = problem.job.spec
    is_biased = asked.exposure_column is not None and not isinstance(problem.family, Poisson)
    if not is_biased or is_textbook(asked) or not asked.intercept:
        return coef
    actual, predicted = problem.design.reduce(partial(_totals, coef, RowWeighting(folds=folds)))
    moved = coef.copy()
    moved[:, 0] += np.log(actual / predicted) if actual > 0 and 0 < predicted < np.inf else 0
    return moved


def _totals(coef: Floats, weighting: RowWeighting, block: Block) -> tuple[float, float]:
    row_weights = weighting.of(block)
    row_weights = np.ones(block.matrix.rows) if row_weights is None else row_weights
    [scores] = np.where(row_weights > 0, block.matrix.scores(coef), 0)
    return float(block.targets @ row_weights), float(np.exp(scores) @ row_weights)


def solve_quickly(problem: Problem, tuned: Tuned, progress: Progress) -> Fitted:
    """Comes as near to the optimum as a score can tell, for a fit that is only to be scored."""
    objective = problem.objective(tuned.penalty)
    start = objective.start() if tuned.start is None else tuned.start
    return Fitted(problem, tuned, rough_optimum(objective, start))


def solve_as_asked(problem: Problem, tuned: Tuned, progress: Progress) -> SolverFit:
    """Runs the spec's solver, and reports each iteration."""
    objective, held = problem.objective(tuned.penalty), problem.encoded.held_out
    if SOLVERS[problem.spec.solver.method].is_stochastic:
        objective = replace(objective, loss=objective.loss.by_rows)
    objective = replace(objective, loss=objective.loss.conditioned(objective.penalty))
    is_watched = progress.monitor is not SILENT.monitor
    observer = Observer(
        progress.monitor.record,
        progress.stage("fitting", 0, 1),
        partial(_held_cost, problem, problem.loss_on(held)) if held and is_watched else None,
    )
    descent = descend(objective, solver_options(problem), observer)
    return SolverFit(problem, tuned, objective.balanced(descent.point.coef), objective, descent)


def _held_cost(problem: Problem, held: MeanLoss, coef: Floats) -> float:
    return held.value(problem.design.with_fallbacks(coef))


def solver_options(problem: Problem) -> SolverOptions:
    spec, limits = problem.spec, problem.job.limits
    return SolverOptions(spec.solver.as_run(), problem.scaler, spec.seed, limits.max_iterations)
