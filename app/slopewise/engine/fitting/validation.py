"""Scores the likenesses of a model on rows that they did not see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from slopewise.engine.data.roles import repeating_key
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import Method, Split, Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Kept, Metrics, Tally
from slopewise.engine.fitting.decisions import best_threshold
from slopewise.engine.fitting.problem import (
    Encoded,
    Job,
    Problem,
    Recipe,
    encode_rows,
    learn_terms,
    pose_problem,
)
from slopewise.engine.fitting.solving import Fitted, solver_options
from slopewise.engine.fitting.text_tuning import tune_penalties
from slopewise.engine.fitting.tuning import Choice, fit_all
from slopewise.engine.model import Input
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.solvers.loop import Observer, descend
from slopewise.engine.spec import Costs, Solver
from slopewise.wording import counted

# A fit whose optimality measure is above this predicts noticeably unlike the optimum.
_FAR = 0.02
_STACKED_SCORES = 10


@dataclass(frozen=True)
class Scored:
    """A sample of rows, with their raw scores."""

    rows: Batch
    scores: Floats


@dataclass(frozen=True)
class Unseen:
    split: Split
    trials: tuple[Tally, ...]
    """How each fit did on the rows that it was not given."""
    samples: tuple[Scored, ...] = ()
    """Some of the same rows, for a regression's intervals."""

    @cached_property
    def total(self) -> Tally:
        return sum(self.trials[1:], self.trials[0])


def score_unseen(job: Job, fitted: Fitted, encoded: Encoded) -> Unseen | None:
    """For a job whose steps were all given, so that its trials can share one design."""
    problem, split, trials = fitted.problem, encoded.split, list(fitted.tuned.choices)
    if encoded.held is not None:
        tally = score_rows(problem, encoded.held, fitted.coef)
        return Unseen(split, (tally,), score_sample(problem, encoded.held, fitted.coef))
    if not trials or (_stopped_far(job, fitted) and split.method == "none"):
        return None
    if _stopped_far(job, fitted):
        fits = [_repeat_descent(job, problem, fitted.tuned.choices[t], t.train) for t in trials]
    else:
        fits = _fit_optima(problem, fitted.tuned.choices)
    families, samples = list[Family](), list[Scored]()
    for trial, coef in zip(trials, fits, strict=True):
        families.append(_deciding(job, fitted, problem, fitted.tuned.choices[trial], trial.inner))
        samples += score_sample(problem, problem.design, coef, trial.test)
    return Unseen(split, _score_trials(problem, trials, families, fits), tuple(samples))


def choose_threshold(job: Job, fitted: Fitted, split: Split) -> Fitted:
    """With the threshold that the spec asks to have chosen, if it does."""
    family = _deciding(job, fitted, fitted.problem, Choice(fitted.tuned.penalty), split.tuning)
    return replace(fitted, problem=replace(fitted.problem, family=family))


def _deciding(
    job: Job, fitted: Fitted, problem: Problem, choice: Choice, trials: Sequence[Trial]
) -> Family:
    """The family, with any threshold chosen on the test rows of these trials and no others."""
    family, asked, design = problem.family, job.spec.threshold, problem.design
    if not (isinstance(family, Binomial) and job.spec.chooses_threshold):
        return family
    costs = asked if isinstance(asked, Costs) else None
    family = replace(family, threshold=costs.break_even if costs else 0.5)
    if not (trials := design.usable(trials)):
        return family
    if _stopped_far(job, fitted):
        fits = [_repeat_descent(job, problem, choice, trial.train) for trial in trials]
    else:
        fits = fit_all(problem, [problem.loss.within(t.train) for t in trials], choice.penalty)
    first, *others = _score_trials(problem, trials, [family] * len(trials), fits)
    return replace(family, threshold=best_threshold(family, sum(others, first).kept(), costs))


def score_rehearsals(
    rehearsals: Sequence[Recipe], fitted: Fitted, split: Split, progress: Callable[[float], None]
) -> Unseen | None:
    """For a job that chose steps: each trial fits the ones that its own training rows chose."""
    final, tallies, samples = fitted.problem, list[Tally](), list[Scored]()
    rows = sum(int(final.design.counts[trial.test].sum()) for trial in split.scoring)
    for done, rehearsal in enumerate(rehearsals):
        progress(done / len(rehearsals))
        job, own = rehearsal.job, rehearsal.split
        encoded = encode_rows(job, own, *learn_terms(job, own))
        problem = pose_problem(job, encoded.design, final.family)
        choice = Choice(tune_penalties(problem, own, lambda fraction: None).penalty)
        if _stopped_far(job, fitted):
            coef = _repeat_descent(job, problem, choice, np.ones(own.folds + 1, np.bool_))
        else:
            [coef] = fit_all(problem, [problem.loss], choice.penalty)
        assert encoded.held is not None
        family = _deciding(job, fitted, problem, choice, own.tuning)
        tally = partial(_tally, family, final.baseline, rows, problem.design.with_fallbacks(coef))
        tallies.append(encoded.held.reduce(tally))
        samples += score_sample(problem, encoded.held, coef)
    return Unseen(split, tuple(tallies), tuple(samples)) if tallies else None


def score_rows(problem: Problem, design: Design, coef: Floats) -> Tally:
    coef = problem.design.with_fallbacks(coef)
    return design.reduce(partial(_tally, problem.family, problem.baseline, design.rows, coef))


def score_sample(
    problem: Problem, design: Design, coef: Floats, folds: Mask | None = None
) -> tuple[Scored, ...]:
    """The design's sample, or its rows in some folds. A classification has no use for them."""
    if problem.target.classes:
        return ()
    sample = design.sample
    with np.errstate(over="ignore", invalid="ignore"):
        scores = design.sample_block.matrix.scores(problem.design.with_fallbacks(coef))
    if folds is None:
        return (Scored(sample, scores),)
    rows = np.flatnonzero(folds[sample.folds])
    return (Scored(sample.take(rows), scores[:, rows]),)


def validation_metrics(unseen: Unseen, family: Family, job: Job) -> Metrics:
    """With how they were measured, and why."""
    split, folds, roles = unseen.split, len(unseen.trials), job.plan.roles
    method = "holdout" if split.method == "cv" and folds == 1 else split.method
    how = {
        "method": method,
        "folds": folds if method in ("cv", "forward") else None,
        "order_by": roles.order_by if method in ("forward", "holdout") else None,
        "group_by": None if method == "dataset" else roles.group_by,
        "summary": _summary(method, folds, unseen.total.rows, split, job),
    }
    return family.metrics(unseen.total).model_copy(update=how)


def horizon(column: Input, job: Job, split: Split) -> float | None:
    """How far past a datetime's training values the scored rows were, in seconds."""
    if column.type != "datetime" or column.max is None or job.spec.target is None:
        return None
    if job.validation_table is not None:
        [theirs] = (c for c in job.validation_table.columns if c.name == column.name)
        return max((theirs.max or 0) - column.max, 0)
    ordered_by_date = any(
        c.name == job.plan.roles.order_by and c.type == "datetime" for c in job.table.columns
    )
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


def _stopped_far(job: Job, fitted: Fitted) -> bool:
    return fitted.descent.point.optimality > _FAR and job.spec.solver != Solver()


def _repeat_descent(job: Job, problem: Problem, choice: Choice, folds: Mask) -> Floats:
    """The model is where its solver stopped, so that is what a trial must measure."""
    objective = problem.objective(choice.penalty).within(folds)
    return descend(objective, solver_options(job, problem), Observer()).point.coef


def _fit_optima(problem: Problem, choices: Mapping[Trial, Choice]) -> list[Floats]:
    """No trial starts from coefficients that saw its rows: some of what they knew would remain."""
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


def _scored(block: Block, coef: Floats) -> Kept:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = block.matrix.scores(coef)
    return Kept(scores, block.targets, block.row_weights_or_ones, block.exposures)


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
