"""Checks whether a shuffled score flatters, because rows are not independent of one another."""

from dataclasses import replace
from math import sqrt

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.roles import repeating_key
from slopewise.engine.data.splits import split_rows
from slopewise.engine.families.metrics import Tally
from slopewise.engine.fitting.fit import Descended
from slopewise.engine.fitting.recipe import Job, Recipe, Recipes
from slopewise.engine.fitting.text_tuning import tuned_steps
from slopewise.engine.fitting.validation import Unseen, score_outer_folds
from slopewise.engine.monitor import Progress
from slopewise.engine.proposers import propose
from slopewise.engine.spec import Validation

_WEIGHTS_PER_ROW = 0.02
_PARTS = 3
_RUNS, _SHORTEST_RUN = 50, 10
_ROWS_FOR_ONE_TRIAL = 20_000
# A share that matters, and the standard errors that rule out luck.
_CLEARLY, _CHANCE = 0.1, 4


def dependent_rows(
    asked: Recipe, fitted: Descended, unseen: Unseen | None, progress: Progress
) -> list[Finding]:
    """Makes the model again in the same way, and scores it with suspect rows kept together."""
    job, split, final = asked.job, asked.split, fitted.problem.recipe
    spec = job.spec.model_copy(update={"validation": Validation(method="cv")})
    roles, design = job.plan.roles, fitted.problem.design
    is_shuffled = split.method in ("cv", "holdout") and roles.order_by is None
    if unseen is None or not is_shuffled or roles.group_by is not None:
        return []
    # A model with few weights for its rows has nowhere to keep an entity.
    is_searched = final.choices.penalty is not None
    if not is_searched and design.layout.width < _WEIGHTS_PER_ROW * design.rows:
        return []
    table = job.comparable_table
    if key := repeating_key(roles.plain_inputs, job.table.rows):
        stricter = split_rows(spec, table, replace(roles, group_by=key))
        kinds = f"a {key!r} that training has seen", "a new one"
        remedy = f"If you will score new ones, set `validation.group_by` to {key!r}."
    elif _neighbours_agree(job):
        run = max(job.table.rows // _RUNS, _SHORTEST_RUN)
        stricter = split_rows(spec, table, roles, run=run)
        kinds = "rows whose neighbours in the file were trained on", "rows from elsewhere"
        remedy = (
            "Neighbouring rows share their errors, as rows of one person, place or day do. If you "
            "will score new ones, name such a column in `validation.group_by` or `order_by`."
        )
    else:
        return []
    if design.rows > _ROWS_FOR_ONE_TRIAL or roles.texts:
        stricter = replace(stricter, scoring=stricter.scoring[:1])
    # Steps that were found on every row would know the rows that score them.
    if is_searched:
        again, progress = propose(Recipe(job, stricter.shuffled_within(_PARTS)), progress)
    else:
        steps = tuned_steps(final.steps, design.layout, fitted.tuned.penalty)
        tuned = replace(final, split=stricter).with_steps(steps)
        again = Recipes.of(tuned.with_penalty(fitted.tuned.penalty))
    apart = score_outer_folds(again.outer, fitted, stricter, progress.stage("scoring", 0, 1))
    if apart is None:
        return []
    family = fitted.problem.family
    together, alone = family.metrics(unseen.total), family.metrics(apart.total)
    (known, constant), (new, _) = (_losses(fitted, each.total) for each in (unseen, apart))
    margin = max(_CLEARLY, _CHANCE / sqrt(apart.total.rows))
    if not (new > known * (1 + margin) and new - known > _CLEARLY * constant / 2):
        return []
    names = ("log_loss", "accuracy") if fitted.problem.target.classes else ("rmse", "r2")
    figures = [", ".join(f"{n} {getattr(m, n) or 0:.3g}" for n in names) for m in (together, alone)]
    message = f"The score ({figures[0]}) holds for {kinds[0]}. For {kinds[1]} it is {figures[1]}."
    return [
        Finding(code="dependent_rows", message=f"{message} {remedy}", columns=(key,) if key else ())
    ]


def _losses(fitted: Descended, total: Tally) -> tuple[float, float]:
    """The model's mean squared error or log loss, and the constant's."""
    problem = fitted.problem
    both = problem.family.metrics(total), problem.family.baseline_metrics(total, problem.baseline)
    own, constant = (m.log_loss or (m.rmse or 0) ** 2 for m in both)
    return own, constant


def _neighbours_agree(job: Job) -> bool:
    """Whether the target's lag-1 autocorrelation, in the order of the file, is clearly above 0."""
    roles = job.plan.roles
    assert roles.target is not None
    frame = job.table.read(roles.helpers, 0, min(job.table.rows, _ROWS_FOR_ONE_TRIAL))
    targets = roles.target.read(frame.take(roles.usable(frame)))
    if len(targets) < _SHORTEST_RUN * 10 or not np.ptp(targets):
        return False
    centred = targets - targets.mean()
    correlation = centred[1:] @ centred[:-1] / (centred @ centred)
    return bool(correlation > max(_CLEARLY, _CHANCE / sqrt(len(targets))))
