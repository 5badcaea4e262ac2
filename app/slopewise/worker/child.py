"""Child processes that cannot outlive their parent, and that talk to it in Python objects.

They are started afresh, never forked: polars hangs after a fork.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from slopewise.settings import MIB

# Blocks have a thread each already, and OpenBLAS's others would only spin between small products.
# glibc would map fresh pages for every large array, which costs more than most work on one.
NUMERIC_WORK = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MIB),
}


class Child:
    """The parent's side. The child runs `module`, and calls `connect_to_parent`."""

    def __init__(
        self, module: str, environment: Mapping[str, str] | None = None, shared: Sequence[int] = ()
    ) -> None:
        """`shared` are descriptors that the child gets too, under the same numbers."""
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                # -P keeps files in the working folder from shadowing modules.
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                env={**os.environ, **(environment or {})},
                # Never written to. The system closes it however this process ends.
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno(), *shared],
                # Ctrl-C reaches only the parent, which stops its children in good order.
                process_group=0,
            )
        self.connection = Connection(ours.detach())
        self._awake_at = time.monotonic()

    def send(self, message: object) -> None:
        """A child's death is not an error here: it shows in `process` and on receiving."""
        with suppress(ConnectionError):
            self.connection.send(message)

    def is_lost(self, patience: float) -> bool:
        """Whether it has ended, or has been found paused at every call for `patience` seconds."""
        if self.process.poll() is not None:
            return True
        if psutil.Process(self.process.pid).status() != psutil.STATUS_STOPPED:
            self._awake_at = time.monotonic()
        return time.monotonic() - self._awake_at > patience

    def resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).memory_info().rss
        return 0

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()


class Spare:
    """Keeps children started ahead of need, so that no work waits for imports."""

    def __init__(self, start: Callable[[], Child], most: int = 1) -> None:
        self._start = start
        self._most = most
        self._waiting: list[Child] = []
        self._lock = threading.Lock()

    def warm_up(self) -> None:
        with self._lock:
            self._waiting = self._waiting or [self._start()]

    def take(self) -> Child:
        """A waiting child if it is alive, or else a new one. Hand it back to `keep`."""
        with self._lock:
            child = self._waiting.pop() if self._waiting else None
        if child and child.process.poll() is not None:
            child.kill()
            child = None
        return child or self._start()

    def keep(self, child: Child) -> None:
        with self._lock:
            self._waiting.append(child)
            surplus = self._waiting.pop(0) if len(self._waiting) > self._most else None
        if surplus:
            surplus.kill()

    def replace(self, child: Child) -> None:
        """Only ending a process is sure to stop its work and give back its memory."""
        child.kill()
        self.warm_up()

    def close(self) -> None:
        while self._waiting:
            self._waiting.pop().kill()


def give_way() -> None:
    """Predictions come first for the processors, and this process goes first if memory runs out."""
    os.nice(5)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def connect_to_parent(when_orphaned: Callable[[], object]) -> Connection:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        when_orphaned()

    threading.Thread(target=watch, name="orphan-watch", daemon=True).start()
    return Connection(int(sys.argv[1]))
