"""Reading users' files without putting the API at risk.

polars aborts its process when memory runs out, and a small packed file can hold a huge table. So
only a small, plain file is read in a thread. Any other is read by a child process.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

import psutil
from anyio import CapacityLimiter, to_thread

from slopewise.settings import MIB
from slopewise.worker.child import Child

P = ParamSpec("P")
T = TypeVar("T")

LARGEST_FOR_A_THREAD = 8 * MIB
# As a child stands just after a file. About half of that goes back within a second.
_LARGEST_IDLE_CHILD = 500 * MIB
# glibc would map fresh pages for every chunk of text, which costs more than decoding it.
_REUSED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * MIB), "MALLOC_TRIM_THRESHOLD_": str(64 * MIB)}
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1")


class Readers:
    """Few at a time, so that uploads can take neither all the memory nor all the threads.

    A child takes most of a second to start. Once one has been needed, one is kept waiting.
    """

    def __init__(self) -> None:
        self._threads = CapacityLimiter(4)
        self._children = CapacityLimiter(2)
        self._spare: Child | None = None
        self._spare_lock = threading.Lock()

    async def run(self, file: Path, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `read`, which reads `file`. It and its arguments and result must pickle."""
        work = partial(read, *args, **kwargs)
        if _is_small_and_plain(file):
            return await to_thread.run_sync(work, limiter=self._threads)
        return await to_thread.run_sync(self._run_in_child, work, limiter=self._children)

    def warm_up(self) -> None:
        """Have a child ready, or starting."""
        with self._spare_lock:
            self._spare = self._spare or _new_child()

    def close(self) -> None:
        self._keep(None)

    def _run_in_child(self, work: Callable[[], T]) -> T:
        child = self._take()
        try:
            child.send(work)
            outcome: T | Exception = child.connection.recv()
        except (EOFError, ConnectionError):
            outcome = MemoryError()  # By far the likeliest reason for a child to die.
        # Only ending a process is sure to give back what a big table took.
        if isinstance(outcome, MemoryError) or _memory_of(child) > _LARGEST_IDLE_CHILD:
            child.kill()
            self.warm_up()
        else:
            self._keep(child)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _take(self) -> Child:
        with self._spare_lock:
            child, self._spare = self._spare, None
        if child and child.process.poll() is not None:
            child.kill()
            child = None
        return child or _new_child()

    def _keep(self, child: Child | None) -> None:
        with self._spare_lock:
            surplus, self._spare = self._spare, child
        if surplus:
            surplus.kill()


def _is_small_and_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size <= LARGEST_FOR_A_THREAD and not file.read(4).startswith(_PACKED)


def _new_child() -> Child:
    return Child("slopewise.api.reader_process", _REUSED_MEMORY)


def _memory_of(child: Child) -> int:
    return psutil.Process(child.process.pid).memory_info().rss
