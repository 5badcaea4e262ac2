"""Chooses how scores become answers: a threshold for two classes, or a floor for least squares."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.engine.data.splits import Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.calibration import probabilities_of
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import ScoredRows
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.fit import SolverFit
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.trials import fit_trial, score_trials
from slopewise.engine.fitting.tuning import FoldPenalty
from slopewise.engine.model import FittedPenalty
from slopewise.engine.spec import Costs


def with_threshold_or_floor(fitted: SolverFit) -> SolverFit:
    """Returns the fit with the floor or the threshold by which its scores become answers."""
    problem, trials = fitted.problem, fitted.problem.recipe.split.tuning
    family = answering_family(fitted, problem, fitted.coef, fitted.tuned.penalty, trials)
    return replace(fitted, problem=replace(problem, family=family))


def answering_family(
    fitted: SolverFit,
    problem: Problem,
    coef: Floats,
    penalty: FittedPenalty,
    trials: Sequence[Trial],
    folds: Mask | None = None,
) -> Family:
    """Returns the family by which `coef`, fitted on `folds`, answers: with a floor or a threshold.

    A threshold is chosen on the test rows of `trials` and no others. `fitted` is the model's fit,
    and says only how closely to solve them.
    """
    family, asked, design = problem.family, problem.spec.threshold, problem.design
    if not (isinstance(family, Binomial) and problem.spec.chooses_threshold):
        return _with_floor(problem, coef, folds)
    costs = asked if isinstance(asked, Costs) else None
    family = replace(family, threshold=costs.break_even if costs else 0.5)
    if not (trials := design.usable(trials)):
        return family
    fits = [fit_trial(fitted, problem, trial, FoldPenalty(penalty)) for trial in trials]
    first, *others = score_trials(problem, trials, [family] * len(trials), fits)
    return replace(family, threshold=_best_threshold(family, sum(others, first).kept(), costs))


def _best_threshold(family: Binomial, kept: ScoredRows, costs: Costs | None) -> float:
    """Returns the threshold with the lowest cost on these rows or, without `costs`, the best F1."""
    [chances], is_positive = probabilities_of(kept), kept.targets == family.positive
    if is_positive.all() or not is_positive.any():
        return family.threshold
    values, places = np.unique(chances, return_inverse=True)
    # Cut k calls the rows from values[k] up positive, and the last calls none so.
    cuts = np.r_[0, (values[:-1] + values[1:]) / 2, 1]
    hits, alarms = (
        np.r_[np.bincount(places, kept.row_weights * rows)[::-1].cumsum()[::-1], 0]
        for rows in (is_positive, ~is_positive)
    )
    if costs is None:
        return float(cuts[np.argmax(hits / (hits + alarms + hits[0]))])
    found = float(cuts[np.argmin(costs.false_positive * alarms - costs.false_negative * hits)])

    def cost_by_row(threshold: float) -> Floats:
        errors = np.where(is_positive, costs.false_negative, costs.false_positive)
        paid: Floats = kept.row_weights * errors * ((chances >= threshold) != is_positive)
        return paid

    # For true probabilities, the costs alone give the best cut. The rows must clearly disagree.
    savings = cost_by_row(costs.break_even) - cost_by_row(found)
    return found if savings.sum() > 2 * np.linalg.norm(savings) else costs.break_even


def _with_floor(problem: Problem, coef: Floats, folds: Mask | None = None) -> Family:
    """Raises the floor from 0 to the mean outcome of the training rows that the fit puts below it.

    If taking in the next lowest scores gives a lower mean, that is the floor, as in isotonic
    regression. So one odd row with a negative score cannot lift the answers of the others.
    """
    family, design = problem.family, problem.design
    if not isinstance(family, Gaussian) or family.floor is None:
        return family
    block = design.sample_block
    rows = np.arange(len(block.folds)) if folds is None else np.flatnonzero(folds[block.folds])
    scores = block.matrix.scores(design.with_fallbacks(coef))[0, rows]
    if not (below := int((scores < 0).sum())):
        return replace(family, floor=0)
    rows = rows[np.argsort(scores, kind="stable")]
    row_weights = block.row_weights_or_ones[rows]
    means = np.cumsum(row_weights * block.targets[rows]) / np.cumsum(row_weights)
    return replace(family, floor=float(means[below - 1 :].min()))
