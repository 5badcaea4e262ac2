"""The workers that `slopewise serve` keeps running."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import TimeoutExpired

import psutil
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
    members = [_Member(settings, store) for _ in range(count)]

    def replace_the_dead() -> None:
        for index, member in enumerate(members):
            if member.is_dead():
                log.warning("replacing a worker", worker_id=member.id)
                member.bury()
                members[index] = _Member(settings, store)

    try:
        with repeating(replace_the_dead, _WATCH_SECONDS):
            yield
    finally:
        for member in members:
            member.process.terminate()
        for member in members:
            with suppress(TimeoutExpired):
                member.process.wait(_GRACE_SECONDS)
            member.bury()


class _Member:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.id = new_id("wrk")
        self._store = store
        self._patience = settings.lease_seconds
        self._awake_at = time.monotonic()
        self._child = Child("slopewise.worker")
        self._child.send((settings, self.id))
        self.process = self._child.process

    def is_dead(self) -> bool:
        """Or as good as dead: one that is paused inside a write blocks all of SQLite's writers."""
        if self.process.poll() is not None:
            return True
        if psutil.Process(self.process.pid).status() != psutil.STATUS_STOPPED:
            self._awake_at = time.monotonic()
        return time.monotonic() - self._awake_at > self._patience

    def bury(self) -> None:
        """Make sure that it is gone, and free its job without waiting for the lease to run out."""
        self._child.kill()
        with suppress(UnavailableError):
            queue.recover(self._store, self.id)
            workers.retire(self._store, self.id)
