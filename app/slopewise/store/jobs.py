"""Jobs as users see them. What workers do with them is in `queue`."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa

from slopewise.errors import BusyError, ConflictError, NotFoundError
from slopewise.store import datasets
from slopewise.store.columns import Now, upsert
from slopewise.store.handle import Store
from slopewise.store.idempotency import Idempotency, insert_once, made_earlier
from slopewise.store.ids import new_id
from slopewise.store.records import Page, columns_of, newest_first
from slopewise.store.schema import UNFINISHED, deleted_jobs, history, jobs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
FINISHED = ("succeeded", "failed", "cancelled")
DURATION_BOUNDS = (0.1, 0.5, 2.0, 10.0, 60.0, 300.0, 1800.0, 7200.0, math.inf)
_LARGEST_INTEGER = 2**63 - 1
_PULSE = """SELECT status || ' ' || attempt || ' ' || coalesce(stage, '') || ' ' || progress || ' '
    || coalesce((SELECT max(iteration) FROM history WHERE job_id = :id), -1)
    FROM jobs WHERE id = :id"""
_SECONDS = sa.type_coerce(jobs.c.finished_at - jobs.c.started_at, sa.Double)
_BOUND = sa.case(*((bound >= _SECONDS, bound) for bound in DURATION_BOUNDS))


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    """The name that its model gets."""
    dataset_id: str
    validation_dataset_id: str | None
    spec: dict[str, Any]
    """The engine's Spec, as JSON."""
    status: Status
    stage: str | None
    progress: float
    attempt: int
    """How many times a worker has taken it up. The history belongs to the latest."""
    model_id: str | None
    error: dict[str, str] | None
    waiting_for: dict[str, str] | None
    """The outage that sent it back to the queue."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    candidate: bool
    """Whether its model is stored as a candidate."""


COLUMNS = columns_of(Job, jobs)


def add(
    store: Store,
    dataset_id: str,
    name: str,
    spec: dict[str, Any],
    *,
    max_queued: int,
    request: Idempotency | None = None,
    candidate: bool = False,
) -> Job:
    """Queue a job, or return the one that the same request queued before."""
    validation = spec.get("validation", {})
    validation_id = validation["dataset_id"] if validation.get("method") == "dataset" else None
    with store.database.write() as db:
        if job_id := made_earlier(db, jobs, request):
            return _get(db, job_id)
        for needed in filter(None, (dataset_id, validation_id)):
            datasets.hold(db, needed)
        _check_room(db, max_queued)
        values = {"dataset_id": dataset_id, "validation_dataset_id": validation_id, "spec": spec}
        values |= {"id": new_id("job"), "name": name, "candidate": candidate}
        return _get(db, insert_once(db, jobs, request, **values))


def recall(store: Store, request: Idempotency) -> Job | None:
    """The job that the same request queued before."""
    with store.database.read() as db:
        job_id = made_earlier(db, jobs, request)
        return _get(db, job_id) if job_id else None


def get(store: Store, job_id: str) -> Job:
    with store.database.read() as db:
        return _get(db, job_id)


def status(store: Store, job_id: str) -> Status:
    """Cheap enough to poll every few milliseconds."""
    found: Status | None = store.database.lookup("SELECT status FROM jobs WHERE id=:id", id=job_id)
    if found is None:
        raise _not_found(job_id)
    return found


def pulse(store: Store, job_id: str) -> str | None:
    """Its status, and then text that changes whenever it moves on. Cheap enough to poll."""
    found: str | None = store.database.lookup(_PULSE, id=job_id)
    return found


def page(store: Store, limit: int, cursor: str | None = None, **equal: str | None) -> Page[Job]:
    """`equal` filters by `status`, `dataset_id` or `name`; None means any."""
    filters = [jobs.c[column] == value for column, value in equal.items() if value is not None]
    with store.database.read() as db:
        rows = newest_first(db, sa.select(*COLUMNS).where(*filters), jobs, limit, cursor)
    return Page([Job(**row) for row in rows.items], rows.next_cursor)


def counts(store: Store) -> dict[Status, int]:
    with store.database.read() as db:
        rows = db.execute(sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status))
        return dict.fromkeys(get_args(Status), 0) | dict(rows.all())


class Durations(NamedTuple):
    """Some jobs that ended alike, and whose first bound in DURATION_BOUNDS is the same."""

    status: Status
    at_most_seconds: float
    jobs: int
    seconds: float


def durations(store: Store) -> list[Durations]:
    """Of every job that ever ran, deleted or not."""
    each = sa.select(jobs.c.status, _BOUND.label("bound"), _SECONDS.label("seconds"))
    ran = each.where(_SECONDS.is_not(None)).subquery()
    groups = ran.c.status, ran.c.bound
    kept = sa.select(*groups, sa.func.count(), sa.func.sum(ran.c.seconds)).group_by(*groups)
    with store.database.read() as db:
        return [Durations(*row) for row in db.execute(kept.union_all(deleted_jobs.select()))]


def iterations(store: Store, job_id: str, after: int, limit: int) -> list[dict[str, Any]]:
    """The job's history, oldest first, with the fields of the engine's Iteration."""
    later = history.c.iteration > max(-1, min(after, _LARGEST_INTEGER))
    query = sa.select(*history.c[1:]).where(history.c.job_id == job_id, later)
    with store.database.read() as db:
        _get(db, job_id)
        return [row._asdict() for row in db.execute(query.order_by("iteration").limit(limit))]


def cancel(store: Store, job_id: str) -> Job:
    """Final at once: its worker can write nothing more. Cancelling twice is harmless."""
    update = jobs.update().where(jobs.c.id == job_id, UNFINISHED)
    with store.database.write() as db:
        db.execute(
            update.values(status="cancelled", stage=None, waiting_for=None, finished_at=Now())
        )
        job = _get(db, job_id)
    if job.status != "cancelled":
        raise ConflictError(
            "job_finished", f"Job {job_id} has already {job.status}, so there is nothing to cancel."
        )
    return job


def delete(store: Store, job_id: str) -> None:
    """Delete a job and its history, which stops it if it is running. Its model stays."""
    removal = jobs.delete().where(jobs.c.id == job_id).returning(jobs.c.status, _BOUND, _SECONDS)
    with store.deleting() as db:
        if (row := db.execute(removal).first()) is None:
            raise _not_found(job_id)
        status, bound, seconds = row
        if seconds is not None:
            totals = {"jobs": deleted_jobs.c.jobs + 1, "seconds": deleted_jobs.c.seconds + seconds}
            db.execute(
                upsert(db, deleted_jobs)
                .values(status=status, at_most_seconds=bound, jobs=1, seconds=seconds)
                .on_conflict_do_update(index_elements=list(deleted_jobs.primary_key), set_=totals)
            )


def _check_room(db: sa.Connection, max_queued: int) -> None:
    queued = db.execute(sa.select(sa.func.count()).where(jobs.c.status == "queued")).scalar_one()
    if queued >= max_queued:
        raise BusyError(
            "queue_full",
            f"{queued:,} jobs are waiting, and SLOPEWISE_MAX_QUEUED_JOBS allows {max_queued:,}. "
            "Try again later, cancel some, or start more workers.",
        )


def _get(db: sa.Connection, job_id: str) -> Job:
    if row := db.execute(sa.select(*COLUMNS).where(jobs.c.id == job_id)).first():
        return Job(*row)
    raise _not_found(job_id)


def _not_found(job_id: str) -> NotFoundError:
    return NotFoundError("job_not_found", f"There is no job {job_id!r}. GET /v1/jobs lists them.")
