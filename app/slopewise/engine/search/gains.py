"""Replays what was found on folds, to keep only what lowers the loss on rows left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.finds import Find, binned_variables, is_usable
from slopewise.engine.search.fits import Fit
from slopewise.engine.search.refitting import refit
from slopewise.engine.table import Floats

_FOLDS = 5
# Folds are used until they have validated about this many scores.
_ENOUGH_SCORES = 15_000
_BASELINE_ITERATIONS, _ITERATIONS = 40, 3
# The share of the loss that a step must save to be worth reading.
_LEAST_GAIN = 1e-4
# Standard errors by which the whole recipe must beat the model without it.
_MARGIN = 1.5


@dataclass(frozen=True)
class Gains:
    """Shares of the validation loss of the user's own model."""

    clipping: float
    finds: Sequence[tuple[Find, float]]


def validate(
    baseline: Baseline,
    plain: Fit,
    grown: Fit,
    finds: Sequence[Find],
    progress: Callable[[float], None],
) -> Gains | None:
    """None unless the recipe, as a whole, clearly beats the plain model."""
    weights = plain.task.weights
    count = min(max(round(_ENOUGH_SCORES * _FOLDS / plain.scores.size), 1), _FOLDS)
    first = _losses(_fold_fits(baseline, plain, count), weights)
    fits = _fold_fits(baseline, grown, count)
    losses, total = _losses(fits, weights), first.sum()
    if total <= 0:
        return None
    clipping, kept = float(1 - losses.sum() / total), list[tuple[Find, float]]()
    for index, find in enumerate(finds):
        progress(index / len(finds))
        if is_usable(find.shape, binned_variables(earlier for earlier, _ in kept)):
            trial = [_adding(find, fit) for fit in fits]
            saved = (losses - (lower := _losses(trial, weights))).sum()
            if saved > _LEAST_GAIN * losses.sum():
                fits, losses = trial, lower
                kept.append((find, float(saved / total)))
    return Gains(clipping, kept) if _is_clear(first - losses) else None


def _adding(find: Find, fit: Fit) -> Fit:
    return refit(fit.including(fit.histogram(find.grid), find.prior), _ITERATIONS)


def _is_clear(savings: Floats) -> bool:
    return bool(savings.sum() > _MARGIN * savings.std() * sqrt(len(savings)))


def _fold_fits(baseline: Baseline, like: Fit, count: int) -> list[Fit]:
    """The user's own terms, as `like` has them, fitted from zero without each fold."""
    start = baseline.start(like.numbers, like.strength, like.variance)
    folds = np.arange(start.task.rows) % _FOLDS
    tasks = (replace(start.task, weights=start.task.weights * (folds != k)) for k in range(count))
    return [refit(replace(start, task=task), _BASELINE_ITERATIONS) for task in tasks]


def _losses(fits: Sequence[Fit], weights: Floats) -> Floats:
    """Of each row that one of the fits left out."""
    by_fold = [(fit.losses[0] * weights)[fold::_FOLDS] for fold, fit in enumerate(fits)]
    return np.concatenate(by_fold)
