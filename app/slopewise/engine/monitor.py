"""How a run reports its progress."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from slopewise.documents import Document

Stage = Literal["preparing", "searching", "validating", "fitting", "scoring"]
"""`validating` is the tuning of the penalty. The outer folds are validated under `scoring`."""
StepKind = Literal["start", "warm_start", "descent", "exact"]
Report = Callable[[float], None]
"""Is told how far through its stage some work is, from 0 to 1. A fraction that is no further says
only that the work goes on."""

# Work of unknown length moves the bar once it has stood still this long, and takes it halfway to
# the end of its stage in that long. It has at least this share of what is left of the job to use.
_QUIET_SECONDS, _HALFWAY_SECONDS, _LEAST_ROOM = 0.5, 20, 0.03


def part_of(report: Report, start: float, stop: float) -> Report:
    """Returns the report of the work between two fractions of a stage."""
    return lambda fraction: report(start + (stop - start) * fraction)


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
        """Takes one more entry in the history of the fit that produces the model."""


@dataclass
class _Bar:
    """What a monitor was last told. All the parts of a job's progress share one."""

    stage: Stage = "preparing"
    fraction: float = 0
    stage_end: float = 0
    entered: float = field(default_factory=time.perf_counter)
    moved: float = field(default_factory=time.perf_counter)
    thread: int = field(default_factory=threading.get_ident)


@dataclass(frozen=True)
class Progress:
    """Turns how far a stage has come into how far the job has."""

    monitor: Monitor
    span: tuple[float, float] = (0, 1)
    """The part of the job that these stages cover."""
    within: Stage | None = None
    """The stage to report in place of any other, for work that repeats earlier stages."""
    started: float = field(default_factory=time.perf_counter)
    bar: _Bar = field(default_factory=_Bar)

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
        bar = self.bar
        bar.stage, bar.stage_end, bar.entered = self.within or stage, last, time.perf_counter()

        def report(fraction: float) -> None:
            reached = min(first + (last - first) * fraction, last)
            if reached > bar.fraction:
                self._show(reached)
            else:
                self.advance()

        self._show(first)
        return report

    def advance(self) -> None:
        """Notes that some work is done, where nothing knows how much of the stage is left.

        The bar then moves toward the stage's end, ever more slowly, and never reaches it.
        """
        bar, now = self.bar, time.perf_counter()
        if now - bar.moved > _QUIET_SECONDS and threading.get_ident() == bar.thread:
            room = max(bar.stage_end - bar.fraction, _LEAST_ROOM * (1 - bar.fraction))
            share = (now - max(bar.moved, bar.entered)) / (now - bar.entered + _HALFWAY_SECONDS)
            self._show(bar.fraction + room * share)

    def _show(self, fraction: float) -> None:
        bar = self.bar
        if fraction > bar.fraction:
            bar.fraction, bar.moved = fraction, time.perf_counter()
        self.monitor.progress(bar.stage, bar.fraction)


SILENT = Progress(Monitor())
