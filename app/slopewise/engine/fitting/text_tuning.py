"""What other stages need of a text's penalties: their values as steps, and the scores they give."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import Trial
from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.fold_fits import fit_on
from slopewise.engine.fitting.problem import GroupPenalty, build_problem
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.fitting.strengths import Strengths
from slopewise.engine.fitting.tuning import informative, tune
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.matrix import encode
from slopewise.engine.steps import Step, Words
from slopewise.engine.terms.layout import Layout

# A text's fits are slow, so only this many trials settle its strengths.
_SETTLING_TRIALS = 2


def with_text_strengths(recipe: Recipe) -> Recipe:
    """Settles its texts' strengths, for a later stage that chooses only the other terms'."""
    if not recipe.job.plan.roles.texts or recipe.spec.penalty.strength != "auto":
        return recipe
    problem = build_problem(recipe)
    trials = informative(problem.design, recipe.split.tuning)[:_SETTLING_TRIALS]
    split = replace(recipe.split, outer_folds=(), tuning=tuple(trials))
    penalty = tune(problem, split, lambda fraction: None).penalty
    return recipe.with_steps(tuned_steps(recipe.steps, problem.design.layout, penalty))


def text_scores(recipe: Recipe, batch: Batch) -> Floats:
    """Returns what the texts add to some training rows' scores, less its mean: outputs × rows.

    A fit would explain its own rows' noise by their rare terms, so half the folds score the others.
    """
    problem = build_problem(recipe)
    design, layout, asked = problem.design, problem.design.layout, recipe.spec.penalty
    matrix = encode(layout, batch.frame)
    is_text, scores = np.zeros(layout.width), np.zeros((problem.family.outputs, batch.rows))
    for group in layout.texts:
        is_text[group.positions] = 1
    is_even = np.arange(problem.design.folds + 1) % 2 == 0
    for trial in informative(problem.design, [Trial(is_even, ~is_even), Trial(~is_even, is_even)]):
        share = design.counts[trial.train].sum() / design.rows
        penalty = Strengths.by_group(problem).penalty((0.0,), share)
        if asked.strength != "auto":
            penalty = FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio)
        coef = fit_on(problem, trial.train, penalty)
        if len(rows := np.flatnonzero(trial.test[batch.folds])):
            own = replace(matrix.take(rows), offsets=None).scores(coef * is_text)
            scores[:, rows] = own - own.mean(axis=1, keepdims=True) * layout.intercept
    return scores


def tuned_steps(steps: Sequence[Step], layout: Layout, penalty: FittedPenalty) -> tuple[Step, ...]:
    """Writes in the strengths that validation chose, so that the steps train the same model."""
    if not isinstance(penalty, GroupPenalty):
        return tuple(steps)
    keys = [group.vocabulary for group in layout.texts if group.strength is None]

    def filled(step: Words) -> Words:
        chosen = zip(keys, penalty.own, strict=True)
        own = {key.unit: x for key, x in chosen if key.name == step.column}
        return step.model_copy(update={"strengths": step.strengths | own})

    return tuple(filled(step) if isinstance(step, Words) else step for step in steps)
