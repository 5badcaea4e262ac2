"""Scores a model by fitting its recipe again without the rows that are scored.

Each outer fold's recipe goes through the same `fit` as the model's (`score_outer_folds`). As a
shortcut, the folds that made exactly the model's choices reuse its design matrix and its tuning
(`_score_on_one_design`). That is usual for a plain job, and rare for a dated or searched one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from slopewise.engine.data.splits import Split, Trial
from slopewise.engine.data.table import Floats
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Tally
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.decisions import answering_family
from slopewise.engine.fitting.fit import (
    Fitted,
    SolverFit,
    fit,
    solve_as_asked,
    solve_quickly,
    with_true_total,
)
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.recipe import Recipe, Recipes
from slopewise.engine.fitting.trials import (
    ScoredSample,
    fit_trial,
    score_rows,
    score_sample,
    score_trials,
    scored_block,
    tally_block,
)
from slopewise.engine.fitting.tuning import FoldPenalty
from slopewise.engine.monitor import Report
from slopewise.engine.objective.design import Block

# Under a log link, a prediction is raised to at least this share of the target's mean.
_NEARLY_ZERO = 1e-4


@dataclass(frozen=True)
class OutOfSample:
    """The results on rows that the fits did not see, from which the validation metrics come."""

    split: Split
    tallies: tuple[Tally, ...]
    """How each fit did on the rows that it was not given."""
    samples: tuple[ScoredSample, ...] = ()
    """Some of the same rows, for a regression's intervals."""

    @cached_property
    def total(self) -> Tally:
        return sum(self.tallies[1:], self.tallies[0])


def score_unseen(recipes: Recipes, fitted: SolverFit, report: Report) -> OutOfSample | None:
    """Scores the held-out rows if there are any, and otherwise each outer fold's test rows."""
    problem, final, split = fitted.problem, recipes.final, recipes.final.split
    if (held_out := problem.encoded.held_out) is not None:
        tally = score_rows(problem, held_out, fitted.coef)
        return OutOfSample(split, (tally,), score_sample(problem, held_out, fitted.coef))
    apart = tuple(recipe for recipe in recipes.outer if not recipe.shares_terms_with(final))
    refitted = {recipe.split.outer_fold for recipe in apart}
    shared = {t: penalty for t, penalty in fitted.tuned.by_outer_fold.items() if t not in refitted}
    parts = (
        _score_on_one_design(fitted, shared, split),
        score_outer_folds(replace(recipes, outer=apart), fitted, split, report),
    )
    tallies = tuple(tally for part in parts if part for tally in part.tallies)
    samples = tuple(sample for part in parts if part for sample in part.samples)
    return OutOfSample(split, tallies, samples) if tallies else None


def score_outer_folds(
    recipes: Recipes, fitted: SolverFit, split: Split, report: Report
) -> OutOfSample | None:
    """Fits each outer recipe on its training rows, and scores it on those that it holds out.

    `fitted` is the model's fit, whose link and baseline every fold is scored under.
    """
    final, tallies, samples = fitted.problem, list[Tally](), list[ScoredSample]()
    # A tally keeps a sample of its scores, so it needs to know about how many rows are scored in
    # all. For a split other than the model's, that is taken to be every row.
    rows = final.design.rows
    if split is final.recipe.split:
        rows = sum(int(final.design.counts[trial.test].sum()) for trial in split.outer_folds)
    for done, recipe in enumerate(recipes.outer):
        report(done / len(recipes.outer))
        own = _fit_outer_fold(recipe, recipes.fits.get(recipe), fitted)
        problem, held_out = own.problem, own.problem.encoded.held_out
        assert held_out is not None
        family = answering_family(fitted, problem, own.coef, own.tuned.penalty, recipe.split.tuning)
        coef = problem.design.with_fallbacks(own.coef)
        scored = score_sample(problem, held_out, own.coef)
        if recipe.spec.family == final.spec.family:
            tallies.append(
                held_out.reduce(partial(tally_block, family, final.baseline, rows, coef))
            )
            samples += scored
        else:
            relink = _Relink(family, final.family, final.baseline)
            tallies.append(held_out.reduce(partial(relink.tally, rows, coef)))
            samples += [replace(each, scores=relink.scores(each.scores)) for each in scored]
    return OutOfSample(split, tuple(tallies), tuple(samples)) if tallies else None


def _fit_outer_fold(recipe: Recipe, known: Fitted | None, fitted: SolverFit) -> Fitted:
    """Fits a fold as the model was fitted, unless a proposer's `known` fit will do."""
    family = fitted.problem.family if recipe.spec.family == fitted.problem.spec.family else None
    if fitted.stopped_far:
        # The user's solver stopped short of the optimum, so each fold must stop short too.
        return fit(recipe, solve_as_asked, family=family)
    # A proposer's fit may have taken the other class as the positive one.
    if known and (family is None or _positive(known.problem) == _positive(fitted.problem)):
        return known
    return fit(recipe, solve_quickly, family=family)


def _positive(problem: Problem) -> int | None:
    return problem.family.positive if isinstance(problem.family, Binomial) else None


@dataclass(frozen=True)
class _Relink:
    """Restates a fold's predictions under the model's link, where the fold chose the other one."""

    own: Family
    model: Family
    baseline: Floats

    def scores(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            predicted = self.own.answer(scores)[None]
        # A log link has no score for 0, and its deviance there would be infinite.
        return self.model.constant(np.maximum(predicted, _NEARLY_ZERO * self.baseline))

    def tally(self, all_rows: int, coef: Floats, block: Block) -> Tally:
        kept = scored_block(block, coef)
        # A new Gaussian has none of the model's floor, which this fold never learned.
        family = Gaussian() if isinstance(self.model, Gaussian) else self.model
        return family.tally(replace(kept, scores=self.scores(kept.scores)), self.baseline, all_rows)


def _score_on_one_design(
    fitted: SolverFit, penalties: Mapping[Trial, FoldPenalty], split: Split
) -> OutOfSample | None:
    """Scores the outer folds that made the model's choices, and so can share its design matrix."""
    problem = fitted.problem
    if not penalties or (fitted.stopped_far and split.method == "none"):
        return None
    fits, families, samples = list[Floats](), list[Family](), list[ScoredSample]()
    for trial, chosen in penalties.items():
        coef = fit_trial(fitted, problem, trial, chosen)
        if not fitted.stopped_far:
            coef = with_true_total(problem, coef, trial.train)
        fits.append(coef)
        families.append(
            answering_family(fitted, problem, coef, chosen.penalty, trial.inner, trial.train)
        )
        samples += score_sample(problem, problem.design, coef, trial.test)
    return OutOfSample(
        split, score_trials(problem, list(penalties), families, fits), tuple(samples)
    )
