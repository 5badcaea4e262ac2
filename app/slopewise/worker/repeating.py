"""Chores that run in the background for as long as a block lasts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from slopewise.errors import UnavailableError

log = structlog.get_logger()


@contextmanager
def repeating(chore: Callable[[], None], seconds: float) -> Iterator[None]:
    """Run `chore` now, and again after every pause. One failure does not end the series."""
    finished = threading.Event()

    def repeat() -> None:
        while not finished.is_set():
            try:
                chore()
            except UnavailableError as error:
                log.warning("chore postponed", detail=error.detail)
            except Exception:
                log.exception("chore failed")
            finished.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
