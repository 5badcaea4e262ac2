"""How a run reports its progress, and how it is told to stop."""

from typing import Literal

from slopewise.documents import Document

Stage = Literal["preparing", "searching", "validating", "fitting", "scoring"]
StepKind = Literal["start", "warm_start", "descent", "exact"]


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

    def checkpoint(self) -> None:
        """Called often during long work."""
