"""Scores a model by fitting its recipe again without the rows that are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from slopewise.engine.data.roles import repeating_key
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import Method, Split, Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Metrics, ScoredRows, Tally
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.decisions import best_threshold
from slopewise.engine.fitting.fit import (
    SolverFit,
    fit,
    solve_as_asked,
    solve_quickly,
    solver_options,
    with_true_total,
)
from slopewise.engine.fitting.floor import with_floor
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.recipe import Job, Recipes
from slopewise.engine.fitting.tuning import FoldPenalty, fit_all
from slopewise.engine.model import Input
from slopewise.engine.monitor import Report
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.solvers.loop import Observer, descend
from slopewise.engine.spec import Costs
from slopewise.engine.terms.expressions import SECONDS_PER_DAY
from slopewise.wording import counted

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
    if (held := problem.encoded.held_out) is not None:
        tally = score_rows(problem, held, fitted.coef)
        return OutOfSample(split, (tally,), score_sample(problem, held, fitted.coef))
    apart = [
        r for r in recipes.outer if final.learns_terms_per_origin or r.choices != final.choices
    ]
    refitted = {recipe.split.outer_fold for recipe in apart}
    shared = {t: choice for t, choice in fitted.tuned.by_outer_fold.items() if t not in refitted}
    parts = (
        _score_on_one_design(fitted, shared, split),
        score_outer_folds(replace(recipes, outer=tuple(apart)), fitted, split, report),
    )
    trials = tuple(tally for part in parts if part for tally in part.trials)
    samples = tuple(sample for part in parts if part for sample in part.samples)
    return OutOfSample(split, trials, samples) if trials else None


def score_outer_folds(
    recipes: Recipes, fitted: SolverFit, split: Split, report: Report
) -> OutOfSample | None:
    """Fits each recipe on its own training rows, and scores it on those that it holds out."""
    final, tallies, samples = fitted.problem, list[Tally](), list[ScoredSample]()
    # A tally keeps a sample of its scores, so it needs to know about how many rows are scored in
    # all. For a split other than the model's, that is taken to be every row.
    rows = final.design.rows
    if split is final.recipe.split:
        rows = sum(int(final.design.counts[trial.test].sum()) for trial in split.outer_folds)
    # If the user's solver stopped short of the optimum, each fold must stop short in the same way.
    solve = solve_as_asked if fitted.stopped_far else solve_quickly
    for done, recipe in enumerate(recipes.outer):
        report(done / len(recipes.outer))
        is_alike = recipe.spec.family == final.spec.family
        own = None if fitted.stopped_far else recipes.fits.get(recipe)
        if own is None or (is_alike and _positive(own.problem) != _positive(final)):
            own = fit(recipe, solve, family=final.family if is_alike else None)
        problem, held = own.problem, own.problem.encoded.held_out
        assert held is not None
        problem = replace(problem, family=with_floor(problem, own.coef))
        family = _deciding(fitted, problem, FoldPenalty(own.tuned.penalty), recipe.split.tuning)
        coef = problem.design.with_fallbacks(own.coef)
        scored = score_sample(problem, held, own.coef)
        if is_alike:
            tallies.append(held.reduce(partial(_tally, family, final.baseline, rows, coef)))
            samples += scored
        else:
            relink = _Relink(family, final.family, final.baseline)
            tallies.append(held.reduce(partial(relink.tally, rows, coef)))
            samples += [replace(each, scores=relink.scores(each.scores)) for each in scored]
    return OutOfSample(split, tuple(tallies), tuple(samples)) if tallies else None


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
    fitted: SolverFit, choices: Mapping[Trial, FoldPenalty], split: Split
) -> OutOfSample | None:
    """Scores the outer folds that made the model's choices, and so can share its design matrix."""
    problem = fitted.problem
    if not choices or (fitted.stopped_far and split.method == "none"):
        return None
    if fitted.stopped_far:
        fits = [_repeat_descent(problem, choice, trial.train) for trial, choice in choices.items()]
    else:
        optima = zip(choices, _fit_optima(problem, choices), strict=True)
        fits = [with_true_total(problem, coef, trial.train) for trial, coef in optima]
    families, samples = list[Family](), list[ScoredSample]()
    for (trial, choice), coef in zip(choices.items(), fits, strict=True):
        floored = replace(problem, family=with_floor(problem, coef, trial.train))
        families.append(_deciding(fitted, floored, choice, trial.inner))
        samples += score_sample(problem, problem.design, coef, trial.test)
    return OutOfSample(split, _score_trials(problem, list(choices), families, fits), tuple(samples))


def with_threshold_or_floor(fitted: SolverFit) -> SolverFit:
    """Returns the fit with the floor or the threshold by which its scores become answers."""
    problem = replace(fitted.problem, family=with_floor(fitted.problem, fitted.coef))
    family = _deciding(
        fitted, problem, FoldPenalty(fitted.tuned.penalty), problem.recipe.split.tuning
    )
    return replace(fitted, problem=replace(problem, family=family))


def _deciding(
    fitted: SolverFit, problem: Problem, choice: FoldPenalty, trials: Sequence[Trial]
) -> Family:
    """Returns the family, with any threshold chosen on these trials' test rows and no others."""
    family, asked, design = problem.family, problem.spec.threshold, problem.design
    if not (isinstance(family, Binomial) and problem.spec.chooses_threshold):
        return family
    costs = asked if isinstance(asked, Costs) else None
    family = replace(family, threshold=costs.break_even if costs else 0.5)
    if not (trials := design.usable(trials)):
        return family
    if fitted.stopped_far:
        fits = [_repeat_descent(problem, choice, trial.train) for trial in trials]
    else:
        fits = fit_all(problem, [problem.loss.within(t.train) for t in trials], choice.penalty)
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


def validation_metrics(unseen: OutOfSample, family: Family, job: Job) -> Metrics:
    """Returns the metrics on unseen rows, with how those rows were chosen and why."""
    split, folds, roles = unseen.split, len(unseen.trials), job.plan.roles
    method = "holdout" if split.method == "cv" and folds == 1 else split.method
    how = {
        "method": method,
        "folds": folds if method in ("cv", "forward") else None,
        "order_by": roles.order_by if method in ("forward", "holdout") else None,
        "group_by": None if method == "dataset" else roles.group_by,
        "summary": _summary(method, folds, unseen.total.rows, split, job) + _left_out(job),
    }
    return family.metrics(unseen.total).model_copy(update=how)


def horizon(column: Input, job: Job, split: Split) -> float | None:
    """Returns how far past a datetime's training values the scored rows were, in seconds."""
    if column.type != "datetime" or column.max is None or job.spec.target is None:
        return None
    if job.validation_table is not None:
        [theirs] = (c for c in job.validation_table.columns if c.name == column.name)
        return max((theirs.max or 0) - column.max, 0)
    ordered_by_date = any(
        c.name == job.plan.roles.order_by and c.type == "datetime" for c in job.table.columns
    )
    if ordered_by_date and split.method == "forward" and job.spec.validation.horizon:
        return job.spec.validation.horizon * SECONDS_PER_DAY
    if ordered_by_date or split.method != "none":
        return split.horizon if ordered_by_date else 0
    return None


def _summary(method: Method, folds: int, rows: int, split: Split, job: Job) -> str:
    scored, roles = f"Scored on {counted(rows, 'row')}", job.plan.roles
    if method == "dataset":
        return f"{scored} of the validation dataset, which took no part in training."
    if roles.order_by is not None:
        fits = (
            "each by a fit on earlier rows only" if method == "forward" else "kept out of training"
        )
        apart = "" if roles.group_by is None else f" and of a {roles.group_by!r} that it never saw"
        if method == "forward" and (ahead := job.spec.validation.horizon):
            [order_by] = (c for c in job.table.columns if c.name == roles.order_by)
            unit = f" day{'s' * (ahead != 1)}" if order_by.type == "datetime" else ""
            return (
                f"{scored}, up to {ahead:g}{unit} ahead by {roles.order_by!r} from "
                f"{counted(folds, 'origin')}, {fits}{apart}, as the model will be used."
            )
        order = f"latest by {roles.order_by!r}"
        return f"{scored}, the {order}, {fits}{apart}, because new rows will be later still."
    fits = (
        f"in {folds} folds, each by a fit that left it out" if folds > 1 else "that a fit left out"
    )
    if roles.group_by is not None:
        reason = f"with each {roles.group_by!r} on one side, because its rows resemble one another"
    elif split.copies:
        reason = "with copies on one side, because a model could look them up"
    elif any(column.type == "datetime" for column in roles.inputs):
        reason = "shuffled as if new rows will be of the same period"
    elif key := repeating_key(roles.plain_inputs, job.table.rows):
        reason = f"shuffled as if new rows will be of a {key!r} that training has seen"
    else:
        reason = "shuffled because no input is a date or a repeating key"
    return f"{scored} {fits}, {reason}."


def _left_out(job: Job) -> str:
    if not (rows := job.cleaning.left_out):
        return ""
    roles = job.plan.roles
    needs = "outcome" + " or weight" * bool(roles.weight) + " or exposure" * bool(roles.exposure)
    return f" Training left out {counted(rows, 'row')} with no usable {needs}."


def _repeat_descent(problem: Problem, choice: FoldPenalty, folds: Mask) -> Floats:
    """Runs the user's solver on some folds, so that it stops short as it did for the model."""
    objective = problem.objective(choice.penalty).within(folds)
    return descend(objective, solver_options(problem), Observer()).point.coef


def _fit_optima(problem: Problem, choices: Mapping[Trial, FoldPenalty]) -> list[Floats]:
    """Fits each trial. None starts from weights that saw its test rows, which would leak them."""
    fits = {t: c.coef for t, c in choices.items() if c.coef is not None and c.is_fitted}
    for penalty in dict.fromkeys(choice.penalty for choice in choices.values()):
        if trials := [t for t, c in choices.items() if c.penalty == penalty and t not in fits]:
            start = problem.objective(penalty).start()
            starts = [start if (coef := choices[t].coef) is None else coef for t in trials]
            subjects = [problem.loss.within(trial.train) for trial in trials]
            fits |= zip(trials, fit_all(problem, subjects, penalty, starts), strict=True)
    return [fits[trial] for trial in choices]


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
    # Scoring every row with a few fits is quicker than gathering the terms of each fit's rows.
    if sum(map(len, fits)) <= _STACKED_SCORES:
        every = _scored(block, np.vstack(fits))
        by_fit = zip(np.split(every.scores, len(fits)), tested, strict=True)
        kept = (replace(every, scores=scores).take(rows) for scores, rows in by_fit)
    else:
        kept = (_scored(block.take(rows), coef) for coef, rows in zip(fits, tested, strict=True))
    return tuple(f.tally(k, baseline, all_rows) for f, k in zip(families, kept, strict=True))
