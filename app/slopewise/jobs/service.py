"""Checking a request for training, and queueing it."""

from pathlib import PurePath

from slopewise.api.context import Context
from slopewise.api.idempotency import idempotency
from slopewise.api.names import LONGEST_MODEL_NAME, slug
from slopewise.api.stored import reading
from slopewise.engine.plan import plan_training
from slopewise.engine.spec import Limits
from slopewise.jobs.schemas import JobRequest
from slopewise.store import datasets, jobs
from slopewise.worker.availability import check_executor


def submit(context: Context, request: JobRequest, key: str | None) -> jobs.Job:
    store, settings = context.store, context.settings
    retry = idempotency(key, request.model_dump(mode="json"))
    if retry and (earlier := jobs.recall(store, retry)):
        return earlier
    check_executor(request.executor, settings)
    dataset = datasets.get(store, request.dataset_id)
    limits = Limits(settings.max_width, settings.max_classes, settings.max_iterations)
    with reading(store, dataset) as table:
        plan_training(request, table, limits=limits)
    name = request.name or default_name(dataset.name, request.target)
    return jobs.add(
        store,
        dataset.id,
        name,
        request.stored_spec(),
        max_queued=settings.max_queued_jobs,
        request=retry,
    )


def default_name(dataset_name: str, target: str | None) -> str:
    """`houses.csv` and `price` make `houses-price`."""
    stem = PurePath(dataset_name.removesuffix(".gz")).stem
    half = LONGEST_MODEL_NAME // 2 - 1
    name = slug(f"{slug(stem)[:half]} {slug(target or 'clusters')[:half]}")
    return name.replace("mdl_", "mdl-", name.startswith("mdl_")) or "model"
