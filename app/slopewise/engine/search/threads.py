"""Runs the folds' work side by side, while the calling thread keeps the progress bar alive."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Protocol, TypeVar

from slopewise.engine.data.blocks import Executor
from slopewise.engine.monitor import Report

_REPORT_SECONDS = 1

T = TypeVar("T")
R = TypeVar("R")


class Map(Protocol):
    """Applies a function to each item and yields the results in order, as the built-in does."""

    def __call__(self, function: Callable[[T], R], items: Sequence[T], /) -> Iterator[R]: ...


@contextmanager
def threaded_map(executor: Executor, report: Report) -> Iterator[Map]:
    # These threads are not the executor's, since their passes over the rows wait on those.
    threads = ThreadPoolExecutor(getattr(executor, "threads", None) or os.cpu_count())

    def in_threads(function: Callable[[T], R], items: Sequence[T], /) -> Iterator[R]:
        for task in [threads.submit(function, item) for item in items]:
            # Only this thread may report, and a report is where a job is cancelled.
            while wait([task], _REPORT_SECONDS).not_done:
                report(0)
            yield task.result()

    try:
        yield in_threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
