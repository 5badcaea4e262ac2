"""A worker's handle on the process that does its training.

With the engine in a process of its own, the worker can stop it inside any call, outlives its
running out of memory, and keeps the lease fresh however busy the processors are.
"""

import signal
import time
from collections.abc import Iterator

from slopewise.settings import MIB, Settings
from slopewise.worker.child import NUMERIC_WORK, Child, Spare
from slopewise.worker.messages import (
    Assignment,
    Crashed,
    Interrupted,
    MemoryAdvice,
    Message,
    Outcome,
)

# A fresh trainer holds about a third of this. Allocators keep the rest for reuse, which pays
# while jobs follow one another, so only an idle trainer is replaced.
_BLOATED_BYTES = 400 * MIB
_IDLE_SECONDS = 5
# By default glibc and polars' allocator each set memory aside for every thread. It is
# never touched, but counts against a process's limit: several times what a streamed job uses.
_FRUGAL_LIBRARIES = {"MALLOC_ARENA_MAX": "2", "_RJEM_MALLOC_CONF": "retain:false"}


class Trainer:
    """Started ahead of time, so that no job waits for imports."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._busy = False
        self._advice = MemoryAdvice()
        self._idle_since = time.monotonic()
        self._spare = Spare(self._spawn)
        self._child = self._spare.take()

    def begin(self, assignment: Assignment) -> None:
        self._spare.keep(self._child)
        self._child, self._busy = self._spare.take(), True
        self._advice = MemoryAdvice()
        self._child.send(assignment)

    def listen(self, seconds: float) -> Iterator[Message]:
        """Messages until the time is up or one of them is the outcome."""
        deadline = time.monotonic() + seconds
        while self._busy and (left := deadline - time.monotonic()) > 0:
            if self._child.connection.poll(left):
                message = self._receive()
                if isinstance(message, MemoryAdvice):
                    self._advice = message
                    continue
                if isinstance(message, Outcome):
                    self._busy, self._idle_since = False, time.monotonic()
                yield message
        if self._busy and self._child.is_lost(self._settings.lease_seconds):
            self._child.process.kill()

    def refresh(self) -> None:
        """Call between jobs. Replaces a process that is abandoned mid-job, dead or bloated."""
        if self._busy or self._child.is_lost(self._settings.lease_seconds) or self._is_bloated():
            self._replace()

    def close(self) -> None:
        self._child.kill()

    def _spawn(self) -> Child:
        environment = NUMERIC_WORK | _FRUGAL_LIBRARIES
        if threads := self._settings.training_threads:
            environment["POLARS_MAX_THREADS"] = str(threads)
        child = Child("slopewise.worker.trainer_process", environment)
        child.send(self._settings)
        return child

    def _replace(self) -> None:
        self._spare.replace(self._child)
        self._child, self._busy, self._idle_since = self._spare.take(), False, time.monotonic()

    def _is_bloated(self) -> bool:
        is_idle = time.monotonic() - self._idle_since > _IDLE_SECONDS
        return is_idle and self._child.resident_bytes() > _BLOATED_BYTES

    def _receive(self) -> Message | MemoryAdvice:
        try:
            message: Message | MemoryAdvice = self._child.connection.recv()
        except (EOFError, OSError):
            return _explain_exit(self._child.process.wait(), self._advice)
        return message


def _explain_exit(code: int, advice: MemoryAdvice) -> Outcome:
    # Service managers send SIGTERM to every process of a service, not only the first.
    if code == -signal.SIGTERM:
        return Interrupted()
    if code >= 0:
        return Crashed("worker_died", f"the training process exited with code {code}. See the log.")
    return Crashed(
        "worker_died",
        f"the training process was ended by signal {-code}, most likely for lack of memory. "
        + advice.text,
    )
