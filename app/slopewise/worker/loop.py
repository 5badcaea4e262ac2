"""A worker's life: wait for a job, see it through, and show all along that it is alive."""

import signal
import time
from contextlib import closing, suppress

import structlog

from slopewise.errors import UnavailableError
from slopewise.logs import configure_logging
from slopewise.settings import Settings
from slopewise.store import orphans, queue, workers
from slopewise.store.handle import Store, open_store
from slopewise.store.ids import new_id
from slopewise.store.jobs import Job
from slopewise.worker.attempt import Attempt
from slopewise.worker.availability import check_extras
from slopewise.worker.messages import Outcome
from slopewise.worker.trainer import Trainer

_LOCAL_POLL_SECONDS = 0.02
_REMOTE_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1
_BEATS_PER_LEASE = 5

log = structlog.get_logger()


def work(settings: Settings, worker_id: str | None = None) -> None:
    """Train jobs until SIGTERM or Ctrl-C, and then hand back the one in progress."""
    configure_logging(settings.log_level)
    check_extras(settings)
    with open_store(settings) as store, closing(Trainer(settings)) as trainer:
        worker = _Worker(worker_id or new_id("wrk"), settings, store, trainer)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, worker.stop)
        with structlog.contextvars.bound_contextvars(worker_id=worker.id):
            worker.run()


class _Worker:
    def __init__(self, worker_id: str, settings: Settings, store: Store, trainer: Trainer) -> None:
        self.id = worker_id
        self._settings = settings
        self._store = store
        self._trainer = trainer
        self._stopping = False
        self._next_beat = 0.0
        self._recover_after = 0.0

    def stop(self, *_: object) -> None:
        self._stopping = True

    def run(self) -> None:
        log.info("worker started")
        with suppress(UnavailableError):
            orphans.sweep(self._store)
        while self._carry_on():
            if job := self._next_job():
                with structlog.contextvars.bound_contextvars(job_id=job.id):
                    self._attend(job)
        with suppress(UnavailableError):
            workers.retire(self._store, self.id)
        log.info("worker stopped")

    def _next_job(self) -> Job | None:
        try:
            if queue.has_work(self._store):
                return queue.claim(self._store, self.id, self._settings.lease_seconds)
        except UnavailableError:
            time.sleep(_RETRY_SECONDS)
        time.sleep(_LOCAL_POLL_SECONDS if self._store.database.is_local else _REMOTE_POLL_SECONDS)
        return None

    def _attend(self, job: Job) -> None:
        log.info("job started", attempt=job.attempt)
        attempt = Attempt(self._store, self._settings, job)
        outcome = attempt.run(self._trainer, lambda: self._carry_on(attempt))
        if not self._stopping:
            self._trainer.refresh()
        self._conclude(attempt, outcome)
        code = getattr(outcome, "code", None)
        log.info("job ended", outcome=type(outcome).__name__.lower(), code=code)

    def _conclude(self, attempt: Attempt, outcome: Outcome) -> None:
        """A finished model is worth holding on to until the database is back."""
        while True:
            try:
                return attempt.conclude(outcome)
            except UnavailableError:
                if not self._carry_on(attempt):
                    return None
                time.sleep(_RETRY_SECONDS)

    def _carry_on(self, attempt: Attempt | None = None) -> bool:
        if not self._stopping and time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + self._settings.lease_seconds / _BEATS_PER_LEASE
            try:
                self._beat(attempt)
            except UnavailableError as error:
                # Other workers are cut off as well, and get a lease's time to renew theirs.
                self._recover_after = time.monotonic() + self._settings.lease_seconds
                log.warning("heartbeat failed", detail=error.detail)
        return not self._stopping

    def _beat(self, attempt: Attempt | None) -> None:
        # Its own lease comes first: after an outage or a laptop's sleep, that has run out too.
        if attempt:
            attempt.report()
        else:
            self._trainer.refresh()
        workers.beat(self._store, self.id, self._settings.lease_seconds)
        if time.monotonic() > self._recover_after:
            queue.recover(self._store)
