"""The processes that `slopewise serve` keeps running: its workers, and further API processes."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from subprocess import TimeoutExpired

import structlog

from slopewise.errors import SlopewiseError, UnavailableError
from slopewise.settings import Settings
from slopewise.store import queue, workers
from slopewise.store.handle import Store
from slopewise.store.ids import new_id
from slopewise.worker.child import Child, connect_to_parent
from slopewise.worker.repeating import repeating

_WATCH_SECONDS = 0.5
_WORKERS_GRACE_SECONDS = 5
_SECONDS_BEFORE_REPLACEMENT = 3

log = structlog.get_logger()


@contextmanager
def kept_running(
    start: Callable[[], Child],
    count: int,
    *,
    patience: float,
    grace: float,
    bury: Callable[[Child], None] = Child.kill,
) -> Iterator[None]:
    """Replaces each child that ends, or stays paused for `patience` seconds.

    When the block ends, each gets `grace` seconds to stop. `bury` makes sure that one is gone.
    """
    pool = [start() for _ in range(count)]

    def replace_the_lost() -> None:
        # A paused process counts as lost: inside a write, it blocks all of SQLite's writers.
        for place, child in enumerate(pool):
            if child.is_lost(patience):
                log.warning("replacing a process", pid=child.process.pid)
                pool[place] = start()
                bury(child)

    try:
        with repeating(replace_the_lost, _WATCH_SECONDS):
            yield
    finally:
        for child in pool:
            child.process.terminate()
        for child in pool:
            with suppress(TimeoutExpired):
                child.process.wait(grace)
            bury(child)


def run_as_child(main: Callable[..., None]) -> None:
    """The child's side: calls `main` with the arguments that its parent sends.

    If the parent dies, the child gets SIGTERM, and so stops in good order.
    """
    parent = connect_to_parent(when_orphaned=lambda: signal.raise_signal(signal.SIGTERM))
    try:
        with suppress(EOFError):
            main(*parent.recv())
    except SlopewiseError as error:
        log.error("process cannot start", detail=error.detail)
        time.sleep(_SECONDS_BEFORE_REPLACEMENT)


def running_workers(settings: Settings, store: Store, count: int) -> AbstractContextManager[None]:
    ids: dict[Child, str] = {}

    def start() -> Child:
        child = Child("slopewise.worker")
        ids[child] = new_id("wrk")
        child.send((settings, ids[child]))
        return child

    def bury(child: Child) -> None:
        """Frees its job without waiting for the lease to end."""
        child.kill()
        worker_id = ids.pop(child)
        with suppress(UnavailableError):
            queue.recover(store, worker_id)
            workers.retire(store, worker_id)

    patience = settings.lease_seconds / 2
    return kept_running(start, count, patience=patience, grace=_WORKERS_GRACE_SECONDS, bury=bury)
