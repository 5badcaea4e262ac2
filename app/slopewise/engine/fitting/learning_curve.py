"""The learning curve: training and validation loss against the number of training rows.

Each point fits the model again on a random share of a trial's training rows, with its terms and
scaling learned from that share alone, and measures the mean loss there and on the trial's test
rows. The shares are nested, and the penalty and the solver stay the model's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.splits import NEVER_VALIDATED, UNUSED, Folds, Split
from slopewise.engine.data.table import Frame
from slopewise.engine.fitting.problem import Recipe, encode_rows, learn_terms, pose_problem
from slopewise.engine.fitting.solving import Fitted, solve
from slopewise.engine.model import LearningPoint
from slopewise.engine.monitor import Monitor, Progress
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


def learning_curve(
    trials: Sequence[Recipe], fitted: Fitted, progress: Callable[[float], None]
) -> tuple[LearningPoint, ...]:
    """Each of `trials` holds rows out. A share too small to fit in all of them is left out."""
    rows = fitted.problem.design.rows
    trials = trials if rows <= _SMALL_TABLE_ROWS else trials[-1:]
    shares = np.geomspace(np.clip(_FEWEST_ROWS / rows, _SMALLEST_SHARE, 1), 1, _POINTS)
    points = {}
    for done, share in enumerate(shares if trials else ()):
        progress(done / _POINTS)
        try:
            measured = np.mean([_measure(trial, share, fitted) for trial in trials], axis=0)
        except InvalidInputError:
            continue
        if np.isfinite(measured).all():
            size = round(measured[0])
            points[size] = LearningPoint(rows=size, train=measured[1], validation=measured[2])
    return tuple(points.values())


def _measure(trial: Recipe, share: float, fitted: Fitted) -> tuple[int, float, float]:
    """The training rows, their mean loss, and that of the held-out rows."""
    job = replace(trial.job, progress=Progress(Monitor()))
    split = _Thinned(**vars(trial.split), share=share)
    encoded = encode_rows(job, split, *learn_terms(job, split))
    problem = pose_problem(job, encoded.design, fitted.problem.family)
    coef = solve(job, problem, fitted.tuned, held=None).coef
    assert encoded.held is not None
    with np.errstate(over="ignore", invalid="ignore"):
        unseen = problem.loss_on(encoded.held).value(problem.design.with_fallbacks(coef))
    return encoded.design.rows, problem.loss.value(coef), unseen
