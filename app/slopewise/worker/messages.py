"""What a worker and its trainer say to each other. Plain data, so the worker needs no numpy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slopewise.errors import SlopewiseError
from slopewise.store.checksums import CheckedFiles
from slopewise.store.files import Files


@dataclass(frozen=True)
class Source:
    dataset_id: str
    info: dict[str, Any]
    stored: CheckedFiles


@dataclass(frozen=True)
class Version:
    """A stored model."""

    ref: str
    document: str
    spec: dict[str, Any]
    training_rows: bytes | None


@dataclass(frozen=True)
class Lineage:
    parent: Version
    """The version whose steps a job keeps."""
    choosers: tuple[Version, ...]
    """Those that were no refits, and so may have chosen some of the steps."""
    is_whole: bool
    """False if one of the earlier versions is no longer stored."""


@dataclass(frozen=True)
class Assignment:
    job_id: str
    spec: dict[str, Any]
    training: Source
    validation: Source | None
    files: Files
    scratch: Path
    lineage: Lineage | None = None


@dataclass(frozen=True)
class StageReached:
    stage: str
    fraction: float


@dataclass(frozen=True)
class MemoryAdvice:
    """What to tell the user if this job runs out of memory, which may leave no chance to ask."""

    text: str = "Use fewer columns or rows, or give the worker more memory."


@dataclass(frozen=True)
class Trained:
    document: str
    summary: dict[str, Any]
    training_rows: bytes | None


@dataclass(frozen=True)
class Failed:
    """Another attempt would fail in the same way."""

    code: str
    detail: str


@dataclass(frozen=True)
class Crashed:
    """Another attempt might succeed."""

    code: str
    reason: str


class CrashError(SlopewiseError):
    """Raised in a trainer, to end the attempt as Crashed."""


@dataclass(frozen=True)
class Postponed:
    """The database, the storage or the cluster is out of service."""

    code: str
    detail: str


@dataclass(frozen=True)
class Interrupted:
    """Stopped from outside: by a shutdown, or because the job is no longer this worker's."""


Outcome = Trained | Failed | Crashed | Postponed | Interrupted
HistoryEntry = dict[str, Any]
Message = StageReached | HistoryEntry | Outcome
