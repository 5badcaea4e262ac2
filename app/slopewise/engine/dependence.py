"""Checks whether a score flatters, because rows are not independent of one another."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.roles import repeating_key
from slopewise.engine.data.splits import FoldAssigner, Split, Trial
from slopewise.engine.data.splitting import split_rows
from slopewise.engine.data.table import Floats, columns_by_name
from slopewise.engine.editing.refit import Earlier
from slopewise.engine.families.metrics import Tally
from slopewise.engine.fitting.fit import SolverFit
from slopewise.engine.fitting.problem import build_problem
from slopewise.engine.fitting.recipe import Job, Recipe, Recipes
from slopewise.engine.fitting.text_tuning import tuned_steps
from slopewise.engine.fitting.tuning import tune
from slopewise.engine.fitting.validation import OutOfSample, score_outer_folds, score_unseen
from slopewise.engine.monitor import Progress, Report
from slopewise.engine.proposers import propose
from slopewise.engine.spec import Validation
from slopewise.errors import InvalidInputError
from slopewise.wording import figure

# A model with fewer weights than this for each row, or each entity, cannot memorise them.
_WEIGHTS_PER_ROW, _WEIGHTS_PER_ENTITY = 0.02, 0.1
# A difference counts if it exceeds this share of the loss, and this many standard errors.
_LEAST_RISE, _STANDARD_ERRORS = 0.1, 4
# Above this many rows, the stricter split is scored on one outer fold.
_ROWS_FOR_ONE_TRIAL = 20_000
# The repeated search must ignore the groups as the first did, so each fold is cut in this many.
_PARTS = 3
# Neighbours are kept together in about this many runs, each of at least that many rows.
_RUNS, _SHORTEST_RUN = 50, 10
# The order of the file is tested on this share at its end, if it has that many rows.
_LAST_SHARE, _FEWEST_ORDERED_ROWS = 0.2, 200
# A column is sorted if this share of its changes go one way.
_SORTED = 0.9
_MEASURED_ON = "This was measured on"


@dataclass(frozen=True)
class _Suspicion:
    """A stricter split to score on, with the phrases that its finding would use.

    `known` names the rows that the reported score holds for, and `new` those that this split tests.
    The loss must rise by the share `margin` for the finding to be made.
    """

    split: Split
    known: str
    new: str
    remedy: str
    columns: tuple[str, ...] = ()
    margin: float = _LEAST_RISE


def dependent_rows(
    asked: Recipe,
    fitted: SolverFit,
    unseen: OutOfSample | None,
    earlier: Earlier | None,
    progress: Progress,
) -> list[Finding]:
    """Makes the model again in the same way, and scores it with suspect rows kept together."""
    job, final, design = asked.job, fitted.problem.recipe, fitted.problem.design
    if unseen is None or asked.split.method in ("none", "dataset") or job.plan.roles.group_by:
        return []
    if earlier is not None and (carried := _found_earlier(earlier)):
        return carried
    is_searched = final.choices.is_searched
    if (suspicion := _suspicion(job, fitted, is_searched)) is None:
        return []
    stricter = suspicion.split
    if design.rows > _ROWS_FOR_ONE_TRIAL or job.plan.roles.texts:
        stricter = replace(stricter, outer_folds=stricter.outer_folds[-1:])
    # Steps that were found on every row would know the rows that score them.
    if is_searched:
        inner = stricter if stricter.is_forward else stricter.shuffled_within(_PARTS)
        again, progress = propose(Recipe(job, inner), progress)
        apart = score_outer_folds(again, fitted, stricter, progress.stage("scoring", 0, 1))
    else:
        steps = tuned_steps(final.steps, design.layout, fitted.tuned.penalty)
        recipe = replace(final, split=stricter).with_steps(steps).with_penalty(fitted.tuned.penalty)
        apart = _score_again(recipe, fitted, progress.stage("scoring", 0, 1))
    if apart is None:
        return []
    family = fitted.problem.family
    together, alone = family.metrics(unseen.total), family.metrics(apart.total)
    (known, constant), (new, _) = (_losses(fitted, each.total) for each in (unseen, apart))
    margin = max(suspicion.margin, _STANDARD_ERRORS / sqrt(apart.total.rows))
    if not (new > known * (1 + margin) and new - known > _LEAST_RISE * constant / 2):
        return []
    names = ("log_loss", "accuracy") if fitted.problem.target.classes else ("rmse", "r2")
    figures = [
        ", ".join(f"{n} {figure(getattr(m, n) or 0.0)}" for n in names) for m in (together, alone)
    ]
    message = (
        f"The score ({figures[0]}) holds for {suspicion.known}. For {suspicion.new} it is "
        f"{figures[1]}. {suspicion.remedy}"
    )
    return [Finding(code="dependent_rows", message=message, columns=suspicion.columns)]


def _found_earlier(earlier: Earlier) -> list[Finding]:
    """Kept steps know the groups that chose them, so only the earlier check could be honest."""
    if not earlier.model.steps:
        return []
    found = [finding for finding in earlier.model.findings if finding.code == "dependent_rows"]
    return [
        x.model_copy(update={"message": f"{_MEASURED_ON} {earlier.ref}. {x.message}"})
        if not x.message.startswith(_MEASURED_ON)
        else x
        for x in found
    ]


def _score_again(recipe: Recipe, fitted: SolverFit, report: Report) -> OutOfSample | None:
    """Scores the model's recipe on another split. Several folds share one design matrix."""
    recipes, split = Recipes.of(recipe), recipe.split
    if len(split.outer_folds) == 1 or split.is_forward:
        return score_outer_folds(recipes, fitted, split, report)
    problem = build_problem(recipe, fitted.problem.family)
    again = replace(fitted, problem=problem, tuned=tune(problem, split, report))
    return score_unseen(recipes, again, report)


def _suspicion(job: Job, fitted: SolverFit, is_searched: bool) -> _Suspicion | None:
    """Returns the likeliest way that rows depend: by entity, by neighbour or by file order."""
    roles, design = job.plan.roles, fitted.problem.design
    taken = {*roles.columns, roles.order_by}
    left_out = repeating_key((c for c in job.table.columns if c.name not in taken), job.table.rows)
    if left_out is not None:
        entities = columns_by_name(job.table)[left_out].distinct
        if is_searched or design.layout.width >= _WEIGHTS_PER_ENTITY * entities:
            return _by_entity(job, left_out)
    # A dated model usually forecasts for entities that it has seen, so its score is fair.
    if roles.order_by is not None:
        return None
    if is_searched or design.layout.width >= _WEIGHTS_PER_ROW * design.rows:
        if key := repeating_key(roles.inputs_without_text, job.table.rows):
            return _by_entity(job, key)
        if _neighbours_agree(job):
            return _by_runs(job)
    return _by_file_order(job) if not is_searched and _changes_down_the_file(fitted) else None


def _by_entity(job: Job, key: str) -> _Suspicion | None:
    roles = replace(job.plan.roles, group_by=key)
    # The two scores must look equally far ahead, or the distance would be blamed on the key.
    forward = Validation(method="forward", horizon=job.spec.validation.horizon)
    validation = Validation(method="cv") if roles.order_by is None else forward
    spec = job.spec.model_copy(update={"validation": validation})
    try:
        split = split_rows(spec, job.comparable_table, roles)
    except InvalidInputError:  # Too few entities last long enough to be scored by others.
        return None
    remedy = f"If you will score new ones, set `validation.group_by` to {key!r}."
    return _Suspicion(split, f"a {key!r} that training has seen", "a new one", remedy, (key,))


def _by_runs(job: Job) -> _Suspicion:
    spec = job.spec.model_copy(update={"validation": Validation(method="cv")})
    run = max(job.table.rows // _RUNS, _SHORTEST_RUN)
    return _Suspicion(
        split_rows(spec, job.comparable_table, job.plan.roles, run=run),
        "rows whose neighbours in the file were trained on",
        "rows from elsewhere",
        "Neighbouring rows share their errors, as rows of one person, place or day do. If you "
        "will score new ones, name such a column in `validation.group_by` or `order_by`.",
    )


def _by_file_order(job: Job) -> _Suspicion:
    folds = np.zeros(job.table.rows, np.int8)
    folds[-int(_LAST_SHARE * job.table.rows) :] = 1
    trial = Trial(np.array([True, False, False]), np.array([False, True, False]))
    return _Suspicion(
        Split("cv", FoldAssigner(job.spec.seed, sides=2, assigned=folds), 2, (trial,)),
        "rows that are shuffled in among the training rows",
        "the last fifth of the file, by a fit on the rest,",
        "The pattern changes down the file, as it does over time. If new rows will come later, "
        "add a date or a row number and name it in `validation.order_by`.",
        # One stretch of a file can be harder than the rest without any change of pattern.
        margin=2 * _LEAST_RISE,
    )


def _losses(fitted: SolverFit, total: Tally) -> tuple[float, float]:
    """Returns the mean squared error or log loss of the model, and of a constant."""
    problem = fitted.problem
    both = problem.family.metrics(total), problem.family.baseline_metrics(total, problem.baseline)
    own, constant = (m.log_loss or (m.rmse or 0) ** 2 for m in both)
    return own, constant


def _neighbours_agree(job: Job) -> bool:
    """Whether the target's lag-1 autocorrelation, in the order of the file, is clearly above 0."""
    roles = job.plan.roles
    frame = job.table.read(roles.helpers, 0, min(job.table.rows, _ROWS_FOR_ONE_TRIAL))
    targets = job.target.read(frame.take(roles.usable(frame)))
    if len(targets) < _SHORTEST_RUN * 10 or not np.ptp(targets):
        return False
    centred = targets - targets.mean()
    correlation = centred[1:] @ centred[:-1] / (centred @ centred)
    return bool(correlation > max(_LEAST_RISE, _STANDARD_ERRORS / sqrt(len(targets))))


def _changes_down_the_file(fitted: SolverFit) -> bool:
    """Tests whether the last rows would give some term another weight than the rest do.

    This is a score test: Σg / √Σg² for each term, where g is a row's gradient of the loss. A file
    that is sorted by one of its columns is exempt, since its order is not one of time.
    """
    problem, sample = fitted.problem, fitted.problem.design.sample
    if sample.rows < _FEWEST_ORDERED_ROWS or problem.job.plan.roles.texts:
        return False
    first = int((1 - _LAST_SHARE) * sample.rows)
    block = problem.design.sample_block.take(np.arange(first, sample.rows))
    weights = problem.loss.by_rows.weighting.of(block)
    with np.errstate(over="ignore", invalid="ignore"):
        slopes = problem.family.loss(block.matrix.scores(fitted.coef), block.targets)[1]
        slopes = slopes if weights is None else slopes * weights
        sums, (_, squares) = block.matrix.sums(slopes), block.matrix.sums_and_squares(slopes**2)
        if not (sums**2 > _STANDARD_ERRORS**2 * squares).any():
            return False
    return not any(map(_is_sorted, sample.frame.values.values()))


def _is_sorted(values: Floats) -> bool:
    """Whether the values nearly always move one way, or each comes in one run."""
    steps = np.diff(values := values[~np.isnan(values)])
    changes, distinct = np.count_nonzero(steps), len(np.unique(values))
    if changes < distinct < len(values) / 2:
        return bool(changes)
    return bool(max((steps > 0).sum(), (steps < 0).sum()) > _SORTED * changes)
