"""Findings about rows that are not independent of one another."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import sqrt

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.roles import repeating_key
from slopewise.engine.data.splits import Split, split_rows
from slopewise.engine.data.text import TextTable
from slopewise.engine.families.metrics import Tally
from slopewise.engine.fitting.problem import Job, Recipe
from slopewise.engine.fitting.solving import Fitted
from slopewise.engine.fitting.text_tuning import tuned_steps
from slopewise.engine.fitting.validation import Unseen, score_rehearsals
from slopewise.engine.monitor import Monitor, Progress
from slopewise.engine.spec import Validation

_WEIGHTS_PER_ROW = 0.02
_PARTS = 3
_RUNS, _SHORTEST_RUN = 50, 10
_ROWS_FOR_ONE_TRIAL = 20_000
# A share that matters, and the standard errors that rule out luck.
_CLEARLY, _CHANCE = 0.1, 4

StepChooser = Callable[[Recipe], tuple[Recipe, Sequence[Recipe]]]


def duplicate_rows(split: Split) -> list[Finding]:
    if split.copies is None:
        return []
    message = (
        f"About {split.copies.share:.0%} of the rows repeat an earlier row, which is more than "
        "chance explains. Copies were kept on one side of every split, so the score holds for new "
        "rows. If they are a mistake, remove them: each counts again in the fit."
    )
    return [Finding(code="duplicate_rows", message=message)]


def dependent_rows(
    asked: Recipe, fitted: Fitted, unseen: Unseen | None, choose_steps: StepChooser
) -> list[Finding]:
    """Makes the model again in the same way, and scores it with suspect rows kept together."""
    job, split = replace(asked.job, progress=Progress(Monitor())), asked.split
    spec = job.spec.model_copy(update={"validation": Validation(method="cv")})
    roles, design = job.plan.roles, fitted.problem.design
    is_shuffled = split.method in ("cv", "holdout") and roles.order_by is None
    if unseen is None or not is_shuffled or roles.group_by is not None:
        return []
    # A model with few weights for its rows has nowhere to keep an entity.
    if fitted.problem.spec == job.spec and design.layout.width < _WEIGHTS_PER_ROW * design.rows:
        return []
    table = TextTable(job.table, roles.texts, fingerprinted=True)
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
    steps = tuned_steps(job.spec.features.steps, design.layout, fitted.tuned.penalty)
    if design.rows > _ROWS_FOR_ONE_TRIAL or roles.texts:
        stricter = replace(stricter, scoring=stricter.scoring[:1])
    # Steps that were found on every row would know the rows that score them.
    searched = fitted.problem.spec.features.steps != job.spec.features.steps
    rehearsals = choose_steps(Recipe(job, stricter.shuffled_within(_PARTS)))[1] if searched else ()
    recipe = Recipe(job, stricter).with_features(steps=steps).with_steps((), fitted.tuned.penalty)
    rehearsals = rehearsals or recipe.rehearsals()
    apart = score_rehearsals(rehearsals, fitted, stricter, lambda fraction: None)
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


def _losses(fitted: Fitted, total: Tally) -> tuple[float, float]:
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
