"""The jobs table as a queue.

A claim takes a lease and raises the job's attempt number. Every later write is conditional on that
number, so a worker that lost its job, to a cancellation or by pausing too long, can change nothing.
Each write may also be repeated, for when a connection breaks before the commit is confirmed.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from slopewise.store import models
from slopewise.store.columns import Now, upsert
from slopewise.store.handle import Store
from slopewise.store.jobs import COLUMNS, Job
from slopewise.store.schema import history, jobs

MAX_CRASHES = 3
LONGEST_OUTAGE_SECONDS = 86_400
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 20
Iterations = Sequence[dict[str, Any]]

_RUNNING = jobs.c.status == "running"
_DUE = sa.select(jobs.c.id).where(
    jobs.c.status == "queued", jobs.c.retry_at.is_(None) | (jobs.c.retry_at <= Now())
)
_ENDED = {"stage": None, "finished_at": Now()}
REQUEUED = {"status": "queued", "stage": None, "progress": 0.0, "started_at": None}


def has_work(store: Store) -> bool:
    """Cheap enough to poll, as it takes no lock."""
    if not store.database.lookup("SELECT 1 FROM jobs WHERE status = 'queued' LIMIT 1"):
        return False
    with store.database.read() as db:
        return db.scalar(_DUE.limit(1)) is not None


def claim(store: Store, worker_id: str, lease_seconds: float) -> Job | None:
    """Take the oldest queued job. It is one statement because SQLite has no FOR UPDATE."""
    oldest = _DUE.order_by(jobs.c.position)
    unclaimed = oldest.limit(1).with_for_update(skip_locked=True).correlate(None)
    take = (
        jobs.update()
        .where(jobs.c.id == unclaimed.scalar_subquery())
        .values(
            status="running",
            stage="preparing",
            waiting_for=None,
            attempt=jobs.c.attempt + 1,
            worker_id=worker_id,
            lease_ends_at=Now() + lease_seconds,
            started_at=Now(),
        )
    )
    with store.database.write() as db:
        if (row := db.execute(take.returning(*COLUMNS)).first()) is None:
            return None
        db.execute(history.delete().where(history.c.job_id == row.id))
        return Job(*row)


def is_held(store: Store, job: Job) -> bool:
    """Whether this attempt is still wanted. Cheap enough to poll."""
    sql = "SELECT 1 FROM jobs WHERE id = :id AND attempt = :attempt AND status = 'running'"
    return bool(store.database.lookup(sql, id=job.id, attempt=job.attempt))


def report(
    store: Store, job: Job, iterations: Iterations, stage: str, progress: float, lease: float
) -> None:
    """Record progress, and renew the lease for so many seconds."""
    with store.database.write() as db:
        _write(db, job, iterations, stage=stage, progress=progress, lease_ends_at=Now() + lease)


def succeed(
    store: Store,
    job: Job,
    iterations: Iterations,
    document: str,
    summary: dict[str, Any] | None = None,
    training_rows: bytes | None = None,
) -> None:
    """The model and the success commit together."""
    with store.database.write() as db:
        if _write(db, job, iterations, progress=1.0):
            origin = {"job_id": job.id, "dataset_id": job.dataset_id, "spec": job.spec}
            model_id = models.insert(
                db, job.name, document, summary, training_rows, candidate=job.candidate, **origin
            )
            _write(db, job, (), status="succeeded", model_id=model_id, **_ENDED)


def fail(store: Store, job: Job, iterations: Iterations, code: str, detail: str) -> None:
    error = {"code": code, "detail": detail}
    with store.database.write() as db:
        _write(db, job, iterations, status="failed", error=error, **_ENDED)


def hand_back(store: Store, job: Job) -> None:
    """Return a job to its place in the queue, through no fault of its own."""
    with store.database.write() as db:
        _write(db, job, (), **REQUEUED)


def postpone(store: Store, job: Job, code: str, detail: str) -> None:
    """Something that the job needs is out of service, which costs it no attempt.

    It waits as long again as the outage has lasted, within limits, so its pauses double.
    """
    outage = {"code": code, "detail": detail}
    since = sa.type_coerce(sa.func.coalesce(jobs.c.waiting_since, Now()), sa.Double)
    with store.database.write() as db:
        if (lasted := db.scalar(sa.select(Now() - since).where(_this_attempt(job)))) is None:
            return
        if lasted > LONGEST_OUTAGE_SECONDS:
            outage["detail"] = f"The job was given up after a day of waiting. {detail}"
            _write(db, job, (), status="failed", error=outage, **_ENDED)
        else:
            pause = min(max(lasted, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            waiting = {"waiting_for": outage, "waiting_since": since, "retry_at": Now() + pause}
            _write(db, job, (), **REQUEUED, **waiting)


def crash(store: Store, job: Job, code: str, reason: str) -> None:
    """The attempt was lost in a way that another might not be."""
    with store.database.write() as db:
        _retry_or_fail(db, _this_attempt(job), code, reason)


def recover(store: Store, dead_worker_id: str | None = None) -> None:
    """Free the jobs whose lease ran out, and those of a worker that is known to be dead."""
    lost = _RUNNING & ((jobs.c.lease_ends_at < Now()) | (jobs.c.worker_id == dead_worker_id))
    reason = (
        "its worker died or stopped responding. If the machine ran out of memory, run "
        "fewer workers on it or give it more; otherwise see the worker's log."
    )
    with store.database.write() as db:
        _retry_or_fail(db, lost, "worker_died", reason)


def _retry_or_fail(
    db: sa.Connection, which: sa.ColumnElement[bool], code: str, reason: str
) -> None:
    detail = f"The job was given up after {MAX_CRASHES} attempts. In the last, {reason}"
    crashes = jobs.c.crashes + 1
    update = jobs.update().where(which).values(crashes=crashes)
    db.execute(update.where(crashes < MAX_CRASHES).values(**REQUEUED))
    error = {"code": code, "detail": detail}
    db.execute(update.where(crashes >= MAX_CRASHES).values(status="failed", error=error, **_ENDED))


def _this_attempt(job: Job) -> sa.ColumnElement[bool]:
    return (jobs.c.id == job.id) & (jobs.c.attempt == job.attempt) & _RUNNING


def _write(db: sa.Connection, job: Job, iterations: Iterations, **values: Any) -> bool:
    """Update the job and extend its history, if this attempt still holds it."""
    if not db.execute(jobs.update().where(_this_attempt(job)).values(**values)).rowcount:
        return False
    if iterations:
        db.execute(upsert(db, history).values(job_id=job.id).on_conflict_do_nothing(), iterations)
    return True
