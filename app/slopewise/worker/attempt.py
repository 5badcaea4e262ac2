"""One attempt at one job: relay the trainer's reports to the database, then record the outcome."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from slopewise.errors import NotFoundError, UnavailableError
from slopewise.settings import Settings
from slopewise.store import datasets, models, queue
from slopewise.store.checksums import CheckedFiles
from slopewise.store.handle import Store
from slopewise.store.jobs import Job
from slopewise.worker.messages import (
    Assignment,
    Crashed,
    Failed,
    HistoryEntry,
    Interrupted,
    Lineage,
    Outcome,
    Postponed,
    Source,
    StageReached,
    Trained,
    Version,
)
from slopewise.worker.trainer import Trainer

REPORT_SECONDS = 0.2


@dataclass
class Attempt:
    store: Store
    settings: Settings
    job: Job
    _progress: StageReached = field(default=StageReached("preparing", 0.0), init=False)
    _unsaved: list[HistoryEntry] = field(default_factory=list, init=False)
    _has_news: bool = field(default=False, init=False)

    def run(self, trainer: Trainer, carry_on: Callable[[], bool]) -> Outcome:
        """`carry_on` is asked several times a second."""
        try:
            with self.store.scratch.folder() as scratch:
                trainer.begin(self._assignment(scratch))
                return self._follow(trainer, carry_on)
        except NotFoundError:
            return Interrupted()  # The job was cancelled, and then its dataset deleted.
        except UnavailableError as error:
            return Postponed(error.code, error.detail)

    def report(self) -> None:
        """Save what is new, and renew the lease."""
        stage, fraction = self._progress.stage, self._progress.fraction
        lease = self.settings.lease_seconds
        queue.report(self.store, self.job, self._unsaved, stage, fraction, lease)
        self._unsaved, self._has_news = [], False

    def conclude(self, outcome: Outcome) -> None:
        match outcome:
            case Trained(document, summary, training_rows):
                queue.succeed(self.store, self.job, self._unsaved, document, summary, training_rows)
            case Failed(code, detail):
                queue.fail(self.store, self.job, self._unsaved, code, detail)
            case Crashed(code, reason):
                queue.crash(self.store, self.job, code, reason)
            case Postponed(code, detail):
                queue.postpone(self.store, self.job, code, detail)
            case Interrupted():
                queue.hand_back(self.store, self.job)

    def _assignment(self, scratch: Path) -> Assignment:
        def source(dataset_id: str) -> Source:
            dataset = datasets.get(self.store, dataset_id)
            stored = CheckedFiles(self.store.files, dataset_id, dataset.checksums)
            return Source(dataset_id, dataset.info, stored)

        job = self.job
        validation = source(job.validation_dataset_id) if job.validation_dataset_id else None
        training = source(job.dataset_id)
        return Assignment(
            job.id, job.spec, training, validation, self.store.files, scratch, self._lineage()
        )

    def _lineage(self) -> Lineage | None:
        """Follows each spec's `origin`, from the job's own back to the first version."""

        def version(model_id: str) -> Version:
            record, spec = models.get(self.store, model_id), models.spec(self.store, model_id)
            document = models.document(self.store, model_id)
            rows = models.training_rows(self.store, model_id)
            return Version(f"{record.name}@{record.version}", document, spec or {}, rows)

        if (model_id := self.job.spec.get("origin")) is None:
            return None
        try:
            parent = version(model_id)
        except NotFoundError:
            return None
        choosers = []
        with suppress(NotFoundError):
            while model_id and (spec := models.spec(self.store, model_id)) is not None:
                if not spec.get("refit"):
                    choosers.append(version(model_id))
                model_id = spec.get("origin")
        return Lineage(parent, tuple(choosers), is_whole=model_id is None)

    def _follow(self, trainer: Trainer, carry_on: Callable[[], bool]) -> Outcome:
        deadline = time.monotonic() + self.settings.max_job_seconds
        while (outcome := self._listen(trainer)) is None:
            if time.monotonic() > deadline:
                return self._out_of_time()
            if not carry_on():
                return Interrupted()
            # Training goes on through an outage, and the history catches up afterwards.
            with suppress(UnavailableError):
                if not queue.is_held(self.store, self.job):
                    return Interrupted()
                if self._has_news:
                    self.report()
        return outcome

    def _listen(self, trainer: Trainer) -> Outcome | None:
        for message in trainer.listen(REPORT_SECONDS):
            if isinstance(message, StageReached):
                self._progress = message
            elif isinstance(message, dict):
                self._unsaved.append(message)
            else:
                return message
            self._has_news = True
        return None

    def _out_of_time(self) -> Failed:
        return Failed(
            "time_limit",
            f"The job ran past its limit of {self.settings.max_job_seconds:g} seconds. Ask for "
            "fewer iterations, folds or features, or raise SLOPEWISE_MAX_JOB_SECONDS.",
        )
