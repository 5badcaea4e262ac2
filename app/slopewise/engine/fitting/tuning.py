"""Chooses the penalty's strength: fit along a path from strong to weak, and keep the best."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import log10

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.problem import Encoded, Job, Problem
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.hessian import DenseHessian
from slopewise.engine.objective.loss import MeanLoss
from slopewise.engine.objective.objective import Objective
from slopewise.engine.objective.preconditioners import Preconditioner
from slopewise.engine.solvers.auto import preconditioned_descent, settle

# Fits that only serve to be compared need not be polished.
_TOLERANCE = 3e-4
_STEPS = 300
_AS_GOOD = 2e-5
# An iterative path ends this many powers of ten beyond its best point.
_PATIENCE_DECADES = 1.9
_LASSO_POINTS = 100


@dataclass(frozen=True)
class _Contest:
    """Rows to fit, and other rows to judge that fit by."""

    train: MeanLoss
    test: MeanLoss
    test_weight: float


@dataclass(frozen=True)
class Candidate:
    penalty: FittedPenalty
    loss: float | None
    coef: Floats
    trial_coefs: tuple[Floats, ...]


@dataclass(frozen=True)
class Tuned:
    penalty: FittedPenalty
    path: Sequence[Candidate] = ()
    """Empty if the spec fixed the strength."""


def tune(job: Job, problem: Problem, encoded: Encoded) -> Tuned:
    asked, loss, design = job.spec.penalty, problem.loss, problem.design
    if asked.strength != "auto":
        return Tuned(FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio))
    if encoded.held is not None:
        contests = [_Contest(loss, problem.loss_on(encoded.held), 1)]
    else:
        contests = [
            _Contest(loss.within(t.train), loss.within(t.test), float(design.totals[t.test].sum()))
            for t in design.usable(encoded.split.tuning())
        ]
    progress = job.progress.stage("validating", 0.1, 0.6)
    path = _trace_path(problem, contests, encoded.split.is_large, progress)
    return Tuned(best(path).penalty, path)


def _trace_path(
    problem: Problem, trials: Sequence[_Contest], is_large: bool, progress: Callable[[float], None]
) -> list[Candidate]:
    """Each strength's fits start from the last one's. The weights shown are for all the rows or,
    with a single trial, that trial's own."""
    # Where every step is a pass over a large table, the path is coarser and ends sooner.
    iterative = problem.loss.gram_at_hand is None
    costly = iterative and is_large
    penalties = _penalties(problem)[:: 2 if costly else 1]
    subjects = [trial.train for trial in trials]
    subjects = subjects if len(trials) == 1 else [problem.loss, *subjects]
    path: list[Candidate] = []
    for penalty, fits in zip(penalties, fit_along(problem, subjects, penalties), strict=True):
        tried = tuple(fits[len(fits) - len(trials) :])
        path.append(Candidate(penalty, _loss(problem, trials, tried), fits[0], tried))
        progress(len(path) / len(penalties))
        if (iterative and _is_well_past_the_best(path)) or (costly and _has_levelled_off(path)):
            break
    return path


def _is_well_past_the_best(path: Sequence[Candidate]) -> bool:
    last, chosen = path[-1], best(path)
    decades = log10(chosen.penalty.strength / last.penalty.strength)
    return decades > _PATIENCE_DECADES and (last.loss or 0) > 1.001 * (chosen.loss or 0)


def _has_levelled_off(path: Sequence[Candidate]) -> bool:
    """Whether the last strength gained nothing, once some strength has gained something."""
    first, *rest = (point.loss or 0 for point in path)
    return len(rest) > 1 and rest[-2] < 0.999 * first and rest[-1] > rest[-2] * (1 - _AS_GOOD)


def best(path: Sequence[Candidate]) -> Candidate:
    """The strongest penalty among those that are as good as the best, to all intents."""
    losses = np.array([np.inf if point.loss is None else point.loss for point in path])
    if not np.isfinite(losses).any():
        return path[-1]
    margin = _AS_GOOD * losses.min() + 1e-14 * losses[np.isfinite(losses)].max()
    return path[int(np.argmax(losses <= losses.min() + margin))]


def fit_along(
    problem: Problem,
    subjects: Sequence[MeanLoss],
    penalties: Sequence[FittedPenalty],
    starts: Sequence[Floats] = (),
) -> Iterator[list[Floats]]:
    """At each penalty in turn, the optimum for each set of rows."""
    zeros = np.zeros((problem.family.outputs, problem.design.layout.width))
    fits = list(starts) or [zeros] * len(subjects)
    hessians: list[DenseHessian] = []
    for penalty in penalties:
        shaped = problem.shape.at(penalty.strength, penalty.l1_ratio)
        objectives = [Objective(data, shaped) for data in subjects]
        if problem.loss.gram_at_hand is not None:
            # Only L2 changes the curvature of least squares, so a lasso path keeps its factors.
            if not hessians or penalty.l1_ratio < 1:
                hessians = [each.hessian(zeros) for each in objectives]
            fits = list(map(_solved, objectives, fits, hessians))
        else:
            # The sets of rows are alike enough to share one preconditioner.
            fits = list(
                map(partial(_descended, objectives[0].preconditioner(fits[0])), objectives, fits)
            )
        yield fits


def fit_all(
    problem: Problem,
    subjects: Sequence[MeanLoss],
    penalty: FittedPenalty,
    starts: Sequence[Floats] = (),
) -> list[Floats]:
    return next(fit_along(problem, subjects, [penalty], starts))


def _solved(objective: Objective, start: Floats, hessian: DenseHessian) -> Floats:
    gradient = objective.loss.gradient(start) + objective.penalty.gradient(start)
    return objective.penalty.newton_target(hessian, gradient, start)


def _descended(preconditioner: Preconditioner, objective: Objective, start: Floats) -> Floats:
    point = objective.at(start)
    return settle(
        preconditioned_descent(objective, point, preconditioner), point, _TOLERANCE, _STEPS
    ).coef


def _loss(problem: Problem, trials: Sequence[_Contest], fits: Sequence[Floats]) -> float | None:
    # From two rows, each trial learns a constant whatever the strength.
    if not trials or problem.design.rows < 3:
        return None
    costs = [
        t.test.value(problem.design.with_fallbacks(w)) for t, w in zip(trials, fits, strict=True)
    ]
    loss = float(np.average(costs, weights=[trial.test_weight for trial in trials]))
    return loss if np.isfinite(loss) else None


def _penalties(problem: Problem) -> list[FittedPenalty]:
    """Strongest first. An elastic net is mixed on the standardised target, then restated."""
    ratio, shape, design = problem.spec.penalty.l1_ratio, problem.shape, problem.design
    penalised = shape.factors > 0
    if not penalised.any():
        return [FittedPenalty(strength=1e-8, l1_ratio=ratio)]
    unit = problem.family.score_scale(design.target_variance)
    variances = design.moments.variance / shape.scale**2
    spreads = variances[penalised].clip(min=1e-300) / shape.factors[penalised]
    numeric = spreads[: penalised[: 1 + len(design.layout.numeric)].sum()]
    highest = round(log10(1e2 * problem.family.curvature_scale(design.target_mean) * spreads.max()))
    lowest = round(log10(1e-8 * min(numeric.min(initial=np.inf), spreads.max())))
    top, bottom, points = 10.0**highest, 10.0**lowest, min(2 * (highest - lowest) + 1, 60)
    if ratio > 0:
        top = _strength_that_zeroes_all(problem) / (unit * max(ratio, 1e-3)) or top
        bottom = (
            top * 1e-6 * max(ratio, 1e-3) * min(numeric.min(initial=1) / spreads.max(), 1) ** 0.5
        )
        points = _LASSO_POINTS if problem.loss.gram_at_hand is not None else _LASSO_POINTS // 4
    mix = ratio * unit + 1 - ratio
    return [
        FittedPenalty(strength=strength * mix, l1_ratio=min(ratio * unit / mix, 1))
        for strength in np.geomspace(top, max(bottom, top * 1e-30), points)
    ]


def _strength_that_zeroes_all(problem: Problem) -> float:
    """The largest gradient of a penalised weight, when only the intercept is fitted."""
    design, shape, family = problem.design, problem.shape, problem.family
    coef = np.zeros((family.outputs, design.layout.width))
    if design.layout.intercept:
        totals = problem.loss.by_rows.weighting.by_class(design)
        coef[:, 0] = family.constant(
            totals / totals.sum() if problem.target.classes else problem.baseline
        )
    gradient = np.abs(problem.loss.value_and_gradient(coef)[1]).max(axis=0)
    penalised = shape.factors > 0
    return float((gradient[penalised] / (shape.scale * shape.factors)[penalised]).max())
