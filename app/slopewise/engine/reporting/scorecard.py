"""States a model's metrics, and says how the rows behind them were chosen."""

from slopewise.engine.data.roles import repeating_key
from slopewise.engine.data.splits import Method, Split
from slopewise.engine.data.table import columns_by_name
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Metrics, Tally
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.fitting.recipe import Job
from slopewise.engine.fitting.validation import OutOfSample
from slopewise.engine.model import Input, Scorecard
from slopewise.engine.terms.expressions import SECONDS_PER_DAY
from slopewise.wording import counted


def scorecard(problem: Problem, trained: Tally, unseen: OutOfSample | None) -> Scorecard:
    family, train = problem.family, problem.family.metrics(trained)
    if unseen is None:
        return Scorecard(train=train, baseline=family.baseline_metrics(trained, problem.baseline))
    return Scorecard(
        train=train,
        validation=_validation_metrics(unseen, family, problem.job),
        baseline=family.baseline_metrics(unseen.total, problem.baseline),
    )


def _validation_metrics(unseen: OutOfSample, family: Family, job: Job) -> Metrics:
    """Returns the metrics on unseen rows, with how those rows were chosen and why."""
    split, folds, roles = unseen.split, len(unseen.tallies), job.plan.roles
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
        latest = columns_by_name(job.validation_table)[column.name].max
        return max((latest or 0) - column.max, 0)
    if not job.is_dated:
        return None if split.method == "none" else 0
    if split.method == "forward" and job.spec.validation.horizon:
        return job.spec.validation.horizon * SECONDS_PER_DAY
    return split.horizon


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
            unit = f" day{'s' * (ahead != 1)}" if job.is_dated else ""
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
    elif key := repeating_key(roles.inputs_without_text, job.table.rows):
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
