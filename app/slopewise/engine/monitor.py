"""How a run reports its progress."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from slopewise.documents import Document

Stage = Literal["preparing", "searching", "validating", "fitting", "scoring"]
StepKind = Literal["start", "warm_start", "descent", "exact"]
Report = Callable[[float], None]
"""Is told how far through its stage some work is, from 0 to 1."""


class Iteration(Document):
    """The state of a fit after `iteration` updates."""

    iteration: int
    kind: StepKind
    """`start` is zero weights, `warm_start` a fit to a sample, `exact` a direct solve."""
    cost: float
    validation_cost: float | None = None
    gradient_norm: float | None = None
    learning_rate: float | None = None
    seconds: float


class Monitor:
    """Ignores everything; subclass it to listen. Any method may raise to abandon the run."""

    def progress(self, stage: Stage, fraction: float) -> None:
        """`fraction` is of the whole run, from 0 to 1."""

    def record(self, iteration: Iteration) -> None:
        """One more entry in the history of the fit that produces the model."""


@dataclass(frozen=True)
class Progress:
    """Turns how far a stage has come into how far the job has."""

    monitor: Monitor
    span: tuple[float, float] = (0, 1)
    """The part of the job that these stages cover."""
    within: Stage | None = None
    """The stage to report in place of any other, for work that repeats earlier stages."""
    started: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def part(self, start: float, stop: float, within: Stage | None = None) -> "Progress":
        """Returns the progress of the work between two fractions of this span."""
        first, last = self.span
        span = first + (last - first) * start, first + (last - first) * stop
        return replace(self, span=span, within=self.within or within)

    def stage(self, stage: Stage, start: float, stop: float) -> Report:
        """Enters a stage that lies between two fractions of this span."""
        first, last = self.part(start, stop).span
        furthest = 0.0

        def report(fraction: float) -> None:
            nonlocal furthest
            furthest = min(max(furthest, fraction), 1)
            self.monitor.progress(
                self.within or stage, min(first + (last - first) * furthest, last)
            )

        report(0)
        return report


SILENT = Progress(Monitor())
