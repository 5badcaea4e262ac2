"""Scores a model by fitting its recipe again without the rows that are scored.

An outer fold that made the same choices as the model shares the model's design matrix. One that
chose otherwise, or whose terms depend on where its rows end, is fitted from the beginning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import Split, Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import ScoredRows, Tally
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.decisions import best_threshold, with_floor
from slopewise.engine.fitting.fit import (
    Fitted,
    SolverFit,
    fit,
    solve_as_asked,
    solve_quickly,
    solver_options,
    with_true_total,
)
from slopewise.engine.fitting.fold_fits import fit_on
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.recipe import Recipe, Recipes
from slopewise.engine.fitting.tuning import FoldPenalty
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Report
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.solvers.loop import Observer, descend
from slopewise.engine.spec import Costs

# Up to this many scores for each row, scoring every row is quicker than gathering each fit's own.
_STACKED_SCORES = 10
# Under a log link, a prediction is raised to at least this share of the target's mean.
_NEARLY_ZERO = 1e-4


@dataclass(frozen=True)
class ScoredSample:
    """A sample of rows, with their raw scores."""

    rows: Batch
    scores: Floats


@dataclass(frozen=True)
class OutOfSample:
    """The results on rows that the fits did not see, from which the validation metrics come."""

    split: Split
    trials: tuple[Tally, ...]
    """How each fit did on the rows that it was not given."""
    samples: tuple[ScoredSample, ...] = ()
    """Some of the same rows, for a regression's intervals."""

    @cached_property
    def total(self) -> Tally:
        return sum(self.trials[1:], self.trials[0])


def score_unseen(recipes: Recipes, fitted: SolverFit, report: Report) -> OutOfSample | None:
    """Scores the held-out rows if there are any, and otherwise each outer fold's test rows."""
    problem, final, split = fitted.problem, recipes.final, recipes.final.split
    if (held_out := problem.encoded.held_out) is not None:
        tally = score_rows(problem, held_out, fitted.coef)
        return OutOfSample(split, (tally,), score_sample(problem, held_out, fitted.coef))
    unshared = tuple(
        r for r in recipes.outer if final.learns_terms_per_origin or r.choices != final.choices
    )
    refitted = {recipe.split.outer_fold for recipe in unshared}
    shared = {t: penalty for t, penalty in fitted.tuned.by_outer_fold.items() if t not in refitted}
    parts = (
        _score_on_one_design(fitted, shared, split),
        score_outer_folds(replace(recipes, outer=unshared), fitted, split, report),
    )
    trials = tuple(tally for part in parts if part for tally in part.trials)
    samples = tuple(sample for part in parts if part for sample in part.samples)
    return OutOfSample(split, trials, samples) if trials else None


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
        family = _answering(fitted, problem, own.coef, own.tuned.penalty, recipe.split.tuning)
        coef = problem.design.with_fallbacks(own.coef)
        scored = score_sample(problem, held_out, own.coef)
        if recipe.spec.family == final.spec.family:
            tallies.append(held_out.reduce(partial(_tally, family, final.baseline, rows, coef)))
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
        kept = _scored(block, coef)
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
        coef = _fit_trial(fitted, problem, trial, chosen)
        if not fitted.stopped_far:
            coef = with_true_total(problem, coef, trial.train)
        fits.append(coef)
        families.append(_answering(fitted, problem, coef, chosen.penalty, trial.inner, trial.train))
        samples += score_sample(problem, problem.design, coef, trial.test)
    return OutOfSample(
        split, _score_trials(problem, list(penalties), families, fits), tuple(samples)
    )


def with_threshold_or_floor(fitted: SolverFit) -> SolverFit:
    """Returns the fit with the floor or the threshold by which its scores become answers."""
    problem, trials = fitted.problem, fitted.problem.recipe.split.tuning
    family = _answering(fitted, problem, fitted.coef, fitted.tuned.penalty, trials)
    return replace(fitted, problem=replace(problem, family=family))


def _answering(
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
        return with_floor(problem, coef, folds)
    costs = asked if isinstance(asked, Costs) else None
    family = replace(family, threshold=costs.break_even if costs else 0.5)
    if not (trials := design.usable(trials)):
        return family
    fits = [_fit_trial(fitted, problem, trial, FoldPenalty(penalty)) for trial in trials]
    first, *others = _score_trials(problem, trials, [family] * len(trials), fits)
    return replace(family, threshold=best_threshold(family, sum(others, first).kept(), costs))


def score_rows(problem: Problem, design: Design, coef: Floats) -> Tally:
    coef = problem.design.with_fallbacks(coef)
    return design.reduce(partial(_tally, problem.family, problem.baseline, design.rows, coef))


def score_sample(
    problem: Problem, design: Design, coef: Floats, folds: Mask | None = None
) -> tuple[ScoredSample, ...]:
    """Scores the design's sample, or its rows in some folds. Only a regression needs them."""
    if problem.target.classes:
        return ()
    sample = design.sample
    with np.errstate(over="ignore", invalid="ignore"):
        scores = design.sample_block.matrix.scores(problem.design.with_fallbacks(coef))
    if folds is None:
        return (ScoredSample(sample, scores),)
    rows = np.flatnonzero(folds[sample.folds])
    return (ScoredSample(sample.take(rows), scores[:, rows]),)


def _fit_trial(fitted: SolverFit, problem: Problem, trial: Trial, chosen: FoldPenalty) -> Floats:
    """Fits a trial's training rows. It never starts from weights that saw the test rows."""
    if fitted.stopped_far:
        # The user's solver runs again, so that it stops short as it did for the model.
        objective = problem.objective(chosen.penalty).within(trial.train)
        return descend(objective, solver_options(problem), Observer()).point.coef
    if chosen.is_fitted and chosen.coef is not None:
        return chosen.coef
    return fit_on(problem, trial.train, chosen.penalty, chosen.coef)


def _tally(family: Family, baseline: Floats, all_rows: int, coef: Floats, block: Block) -> Tally:
    return family.tally(_scored(block, coef), baseline, all_rows)


def _scored(block: Block, coef: Floats) -> ScoredRows:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = block.matrix.scores(coef)
    return ScoredRows(scores, block.targets, block.row_weights_or_ones, block.exposures)


def _score_trials(
    problem: Problem, trials: Sequence[Trial], families: Sequence[Family], fits: Sequence[Floats]
) -> tuple[Tally, ...]:
    rows = sum(int(problem.design.counts[trial.test].sum()) for trial in trials)
    tally = partial(_tally_trials, trials, families, fits, problem.baseline, rows)
    return problem.design.reduce(tally)


def _tally_trials(
    trials: Sequence[Trial],
    families: Sequence[Family],
    fits: Sequence[Floats],
    baseline: Floats,
    all_rows: int,
    block: Block,
) -> tuple[Tally, ...]:
    tested = [np.flatnonzero(trial.test[block.folds]) for trial in trials]
    if sum(map(len, fits)) <= _STACKED_SCORES:
        every = _scored(block, np.vstack(fits))
        by_fit = zip(np.split(every.scores, len(fits)), tested, strict=True)
        kept = (replace(every, scores=scores).take(rows) for scores, rows in by_fit)
    else:
        kept = (_scored(block.take(rows), coef) for coef, rows in zip(fits, tested, strict=True))
    return tuple(f.tally(k, baseline, all_rows) for f, k in zip(families, kept, strict=True))
