"""The learning curve: training and validation loss against the number of training rows.

Each point fits the model again on a random share of a trial's training rows, with its terms and
scaling learned from that share alone, and measures the mean loss there and on the trial's test
rows. The shares are nested, and the penalty and the solver stay the model's.
"""

from dataclasses import dataclass, replace

import numpy as np

from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.splits import NEVER_VALIDATED, UNUSED, Folds, Split
from slopewise.engine.data.table import Frame
from slopewise.engine.fitting.fit import Fitted, fit, solve_as_asked
from slopewise.engine.fitting.recipe import Recipe, Recipes
from slopewise.engine.fitting.text_tuning import tuned_steps
from slopewise.engine.model import LearningPoint
from slopewise.engine.monitor import Report
from slopewise.errors import InvalidInputError

_POINTS = 8
_FEWEST_ROWS, _SMALLEST_SHARE = 4, 0.01
# Above this many rows, one trial gives as smooth a curve as the mean of several.
_SMALL_TABLE_ROWS = 5_000
_PURPOSE = 7


@dataclass(frozen=True)
class _Thinned(Split):
    """A split that leaves all but a share of its training rows unused."""

    share: float = 1

    def of(self, frame: Frame, start: int) -> Folds:
        folds = super().of(frame, start)
        spared = row_uniforms(start, start + frame.rows, self.seed, _PURPOSE) >= self.share
        return np.where(spared & (folds >= NEVER_VALIDATED), np.int8(UNUSED), folds)


def learning_curve(recipes: Recipes, fitted: Fitted, report: Report) -> tuple[LearningPoint, ...]:
    """Returns the curve if the spec asks, without any share too small to fit in every trial."""
    if not fitted.problem.spec.learning_curve:
        return ()
    trials = recipes.outer if fitted.problem.encoded.held_out is None else (recipes.final,)
    rows = fitted.problem.design.rows
    trials = trials if rows <= _SMALL_TABLE_ROWS else trials[-1:]
    shares = np.geomspace(np.clip(_FEWEST_ROWS / rows, _SMALLEST_SHARE, 1), 1, _POINTS)
    points = {}
    for done, share in enumerate(shares if trials else ()):
        report(done / _POINTS)
        try:
            measured = np.mean([_measure(trial, share, fitted) for trial in trials], axis=0)
        except InvalidInputError:
            continue
        if np.isfinite(measured).all():
            size = round(measured[0])
            points[size] = LearningPoint(rows=size, train=measured[1], validation=measured[2])
    return tuple(points.values())


def _measure(trial: Recipe, share: float, fitted: Fitted) -> tuple[int, float, float]:
    """Returns the training rows, their mean loss, and that of the held-out rows."""
    penalty, final = fitted.tuned.penalty, fitted.problem
    recipe = replace(trial, split=_Thinned(**vars(trial.split), share=share))
    recipe = recipe.with_steps(tuned_steps(trial.steps, final.design.layout, penalty))
    own = fit(recipe.with_penalty(penalty), solve_as_asked, family=final.family)
    problem, encoded, coef = own.problem, own.problem.encoded, own.coef
    assert encoded.held_out is not None
    with np.errstate(over="ignore", invalid="ignore"):
        unseen = problem.loss_on(encoded.held_out).value(problem.design.with_fallbacks(coef))
    return encoded.design.rows, problem.loss.value(coef), unseen
