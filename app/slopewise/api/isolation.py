"""Reading users' files without putting the API at risk.

polars aborts its process when memory runs out, and a small packed file can hold a huge table. So
only a small, plain file is read in a thread. Any other is read by a child process.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread

from slopewise.settings import MIB
from slopewise.worker.child import Child, Spare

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
        self._spare = Spare(_new_child)

    async def run(self, file: Path, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `read`, which reads `file`. It and its arguments and result must pickle."""
        work = partial(read, *args, **kwargs)
        if _is_small_and_plain(file):
            return await to_thread.run_sync(work, limiter=self._threads)
        return await to_thread.run_sync(self._run_in_child, work, limiter=self._children)

    def warm_up(self) -> None:
        """Have a child ready, or starting."""
        self._spare.warm_up()

    def close(self) -> None:
        self._spare.keep(None)

    def _run_in_child(self, work: Callable[[], T]) -> T:
        child = self._spare.take()
        try:
            child.send(work)
            outcome: T | Exception = child.connection.recv()
        except (EOFError, ConnectionError):
            outcome = MemoryError()  # By far the likeliest reason for a child to die.
        if isinstance(outcome, MemoryError) or child.resident_bytes() > _LARGEST_IDLE_CHILD:
            self._spare.replace(child)
        else:
            self._spare.keep(child)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _is_small_and_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size <= LARGEST_FOR_A_THREAD and not file.read(4).startswith(_PACKED)


def _new_child() -> Child:
    return Child("slopewise.api.reader_process", _REUSED_MEMORY)
