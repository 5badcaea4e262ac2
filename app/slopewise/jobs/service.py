"""Checking a request for training, and queueing it."""

import re
from functools import partial

import structlog
from anyio import from_thread

from slopewise.api.context import Context
from slopewise.api.idempotency import idempotency
from slopewise.api.names import LONGEST_MODEL_NAME, slug
from slopewise.api.stored import reading
from slopewise.api.validation import parse
from slopewise.engine.plan import Plan, plan_training
from slopewise.engine.spec import Limits
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.jobs.refitting import check_has_origin, with_edits_applied, with_fixed_settled
from slopewise.jobs.retraining import Earlier, earlier_model, plan_checked, plan_like
from slopewise.jobs.schemas import JobRequest
from slopewise.store import datasets, jobs
from slopewise.tables.info import TableInfo
from slopewise.tables.parquet import ParquetTable
from slopewise.worker.availability import check_executor

log = structlog.get_logger()

_MOST_LEVELS_IN_A_THREAD = 100_000


def submit(context: Context, request: JobRequest, key: str | None) -> jobs.Job:
    store, settings = context.store, context.settings
    retry = idempotency(key, request.model_dump(mode="json"))
    if retry and (earlier := jobs.recall(store, retry)):
        return earlier
    check_has_origin(request)
    ref = request.check_against if request.like is None else request.like
    like = None if ref is None else earlier_model(store, ref, request)
    if like and request.like is not None:
        request = parse(JobRequest, request.laid_over(like.spec))
    check_executor(request.executor, settings)
    dataset = datasets.get(store, request.dataset_id)
    limits = Limits(settings.max_width, settings.max_classes, settings.max_iterations)
    with reading(store, dataset) as table:
        work = partial(_plan, like, request, table, limits)
        # Planning visits every column, and may read every level.
        levels = sum(column.distinct for column in table.columns if column.is_discrete)
        is_heavy = 100 * len(table.columns) + levels > _MOST_LEVELS_IN_A_THREAD
        # Edits are applied to a whole model, and fixed terms are checked against every row.
        is_heavy |= bool(request.edits or request.features.fixed or request.features.base_levels)
        request, plan = (
            from_thread.run(partial(context.scorers.call, work, is_heavy=True))
            if is_heavy
            else work()
        )
    if request.validation.dataset_id is not None:
        _check_validation_columns(datasets.get(store, request.validation.dataset_id), plan)
    name = request.name or default_name(dataset.name, request.target)
    job = jobs.add(
        store,
        dataset.id,
        name,
        request.stored_spec(),
        max_queued=settings.max_queued_jobs,
        request=retry,
        candidate=request.candidate,
    )
    log.info("job queued", job_id=job.id, dataset_id=dataset.id)
    return job


def _plan(
    earlier: Earlier | None, request: JobRequest, table: ParquetTable, limits: Limits
) -> tuple[JobRequest, Plan]:
    if earlier is None:
        plan = plan_training(request, table, limits)
    elif request.check_against is not None:
        plan = plan_checked(earlier, request, table, limits)
    else:
        if earlier.document is not None:
            request = with_edits_applied(request, earlier.document)
        request, plan = plan_like(earlier, request, table, limits)
    return with_fixed_settled(request, table, limits), plan


def _check_validation_columns(dataset: datasets.Dataset, plan: Plan) -> None:
    """With no name in common it may lack a header, and only reading it will tell if it fits."""
    names = {column.name for column in TableInfo.model_validate(dataset.info).columns}
    absent = [name for name in plan.roles.columns if name not in names]
    if 0 < len(absent) < len(plan.roles.columns):
        raise InvalidInputError(
            "missing_column",
            f"The validation dataset {dataset.id} has no column {absent[0]!r}, which training "
            f"reads. Add it there, or leave it out of the model.{did_you_mean(absent[0], names)}",
        )


def default_name(dataset_name: str, target: str | None) -> str:
    """`houses.csv` and `price` make `houses-price`."""
    stem = re.sub(r"(\.[A-Za-z]{2,7}){1,2}$", "", dataset_name)
    half = LONGEST_MODEL_NAME // 2 - 1
    name = slug(f"{slug(stem)[:half]} {slug(target or 'clusters')[:half]}")
    return re.sub("^mdl_", "mdl-", name) or "model"
