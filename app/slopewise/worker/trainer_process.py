"""The process that trains: it takes assignments from its worker, one at a time."""

import gc
import os
import time
from contextlib import suppress
from multiprocessing.connection import Connection

import structlog

from slopewise.engine.monitor import Iteration, Monitor, Stage
from slopewise.errors import SlopewiseError, UnavailableError
from slopewise.logs import configure_logging
from slopewise.settings import Settings
from slopewise.store.disk import reporting_disk_faults
from slopewise.worker.child import connect_to_parent, give_way
from slopewise.worker.messages import (
    Assignment,
    Crashed,
    CrashError,
    Failed,
    MemoryAdvice,
    Outcome,
    Postponed,
    StageReached,
)
from slopewise.worker.training import train_assignment

# Progress is passed on when it has grown by this much or, after this long, by anything.
_PROGRESS_STEP, _PROGRESS_SECONDS = 0.001, 1

log = structlog.get_logger()


class _Relay(Monitor):
    """Passes reports to the worker, which saves them in batches."""

    def __init__(self, worker: Connection) -> None:
        self._worker = worker
        self._sent, self._sent_at = StageReached("preparing", 0.0), time.monotonic()
        self.advice = MemoryAdvice()

    def advise(self, advice: MemoryAdvice) -> None:
        self.advice = advice
        self._worker.send(advice)

    def progress(self, stage: Stage, fraction: float) -> None:
        step = _PROGRESS_STEP * (time.monotonic() - self._sent_at < _PROGRESS_SECONDS)
        if stage != self._sent.stage or fraction > self._sent.fraction + step:
            self._sent_at = time.monotonic()
            self._sent = StageReached(stage, min(max(self._sent.fraction, float(fraction)), 1.0))
            self._worker.send(self._sent)

    def record(self, iteration: Iteration) -> None:
        self._worker.send(iteration.model_dump())


def main() -> None:
    worker = connect_to_parent(when_orphaned=lambda: os._exit(1))
    give_way()
    gc.freeze()  # What the imports made need never be searched for garbage again.
    with suppress(EOFError, ConnectionError):
        settings: Settings = worker.recv()
        configure_logging(settings.log_level)
        while True:
            worker.send(_outcome(worker.recv(), settings, _Relay(worker)))
            gc.collect()


def _outcome(assignment: Assignment, settings: Settings, relay: _Relay) -> Outcome:
    try:
        with reporting_disk_faults():
            return train_assignment(assignment, settings, relay, relay.advise)
    except CrashError as error:
        return Crashed(error.code, error.detail)
    except UnavailableError as error:
        return Postponed(error.code, error.detail)
    except SlopewiseError as error:
        return Failed(error.code, error.detail)
    except MemoryError:
        log.exception("training ran out of memory", job_id=assignment.job_id)
        return Failed("out_of_memory", f"The job ran out of memory. {relay.advice.text}")
    except Exception as error:
        log.exception("training failed unexpectedly", job_id=assignment.job_id)
        return Failed(
            "internal_error",
            f"Training failed unexpectedly ({type(error).__name__}). The worker's log has the "
            f"details, under job_id {assignment.job_id}.",
        )


if __name__ == "__main__":
    main()
