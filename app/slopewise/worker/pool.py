"""The workers that `slopewise serve` keeps running."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import TimeoutExpired

import structlog

from slopewise.errors import UnavailableError
from slopewise.settings import Settings
from slopewise.store import queue, workers
from slopewise.store.handle import Store
from slopewise.store.ids import new_id
from slopewise.worker.child import Child
from slopewise.worker.repeating import repeating

_WATCH_SECONDS = 0.5
_GRACE_SECONDS = 5

log = structlog.get_logger()


@contextmanager
def running_workers(settings: Settings, store: Store, count: int) -> Iterator[None]:
    pool = dict(_start(settings) for _ in range(count))

    def replace_the_lost() -> None:
        # A paused worker counts as lost: inside a write, it blocks all of SQLite's writers.
        for worker_id, child in list(pool.items()):
            if child.is_lost(settings.lease_seconds / 2):
                log.warning("replacing a worker", worker_id=worker_id)
                pool.update([_start(settings)])
                _bury(store, worker_id, pool.pop(worker_id))

    try:
        with repeating(replace_the_lost, _WATCH_SECONDS):
            yield
    finally:
        for child in pool.values():
            child.process.terminate()
        for worker_id, child in pool.items():
            with suppress(TimeoutExpired):
                child.process.wait(_GRACE_SECONDS)
            _bury(store, worker_id, child)


def _start(settings: Settings) -> tuple[str, Child]:
    worker_id, child = new_id("wrk"), Child("slopewise.worker")
    child.send((settings, worker_id))
    return worker_id, child


def _bury(store: Store, worker_id: str, child: Child) -> None:
    """Make sure that a worker is gone, and free its job without waiting for the lease to end."""
    child.kill()
    with suppress(UnavailableError):
        queue.recover(store, worker_id)
        workers.retire(store, worker_id)
