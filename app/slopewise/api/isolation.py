"""Reading users' files without putting the API at risk.

polars aborts its process when memory runs out, and a small packed file can hold a huge table. So
only a small, plain file is read in a thread. Any other gets a process of its own.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread

from slopewise.errors import SlopewiseError, TooLargeError
from slopewise.settings import MIB
from slopewise.store.disk import reporting_disk_faults

P = ParamSpec("P")
T = TypeVar("T")

LARGEST_FOR_A_THREAD = 8 * MIB
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1")


class Readers:
    """Few at a time, so that uploads can take neither all the memory nor all the threads."""

    def __init__(self) -> None:
        self._threads = CapacityLimiter(4)
        self._processes = CapacityLimiter(2)

    async def run(self, file: Path, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `read`, which reads `file`. It and its arguments and result must pickle."""
        work = partial(read, *args, **kwargs)
        if _is_small_and_plain(file):
            return await to_thread.run_sync(work, limiter=self._threads)
        return await to_thread.run_sync(_run_in_child, work, limiter=self._processes)


def _is_small_and_plain(path: Path) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size <= LARGEST_FOR_A_THREAD and not file.read(4).startswith(_PACKED)


def _run_in_child(work: Callable[[], T]) -> T:
    # -P keeps modules in the working folder from being imported in place of the real ones.
    command = [sys.executable, "-P", "-m", __name__]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        with suppress(BrokenPipeError):
            child.stdin.write(pickle.dumps(work))
        answer = child.stdout.read()
        status = child.wait()
    if status < 0:
        raise _out_of_memory()
    if status > 0:
        raise RuntimeError("The reading process failed. Its traceback is above.")
    outcome: T | SlopewiseError = pickle.loads(answer)
    if isinstance(outcome, SlopewiseError):
        raise outcome
    return outcome


def _out_of_memory() -> TooLargeError:
    return TooLargeError(
        "out_of_memory",
        "The process reading the file was stopped, most likely for want of memory. Nothing was "
        "stored. Send the table as CSV, which is read in blocks, or give the service more memory.",
    )


def _answer_parent() -> None:
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.nice(5)
    try:
        with reporting_disk_faults():
            outcome = work()
    except MemoryError:
        outcome = _out_of_memory()
    except SlopewiseError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


def _exit_with_parent() -> None:
    """The parent holds the other end of standard input open for as long as it lives."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _answer_parent()
