"""Metrics, and the sums behind them. Sums merge over blocks, so a table is scored in one pass."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from slopewise.documents import Document
from slopewise.engine.data.distribution import sort_with_weights
from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.table import Codes, Floats, Mask, joined
from slopewise.engine.data.target import Targets

# Rank statistics need the scores themselves. Beyond this many, they use a sample of rows.
_KEPT_SCORES = 250_000


LOSS_LABELS = {
    "log_loss": "log loss",
    "deviance": "deviance",
    "pinball": "pinball loss",
    "rmse": "RMSE",
}
"""The metrics that can state a loss. The first that a family has is its own."""


class Metrics(Document):
    """Those that suit the task. An undefined figure is null."""

    method: Literal["forward", "cv", "holdout", "dataset"] | None = None
    folds: int | None = None
    order_by: str | None = None
    group_by: str | None = None
    summary: str | None = None
    rows: int | None = None
    rmse: float | None = None
    mae: float | None = None
    r2: float | None = None
    deviance: float | None = None
    d2: float | None = None
    pinball: float | None = None
    log_loss: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    """Of the positive class or, with more than two, the plain mean over classes."""
    recall: float | None = None
    f1: float | None = None
    roc_auc: float | None = None
    confusion: tuple[tuple[int | float, ...], ...] | None = None
    """Actual class by row and predicted class by column, in the order of `classes`."""
    inertia: float | None = None
    silhouette: float | None = None

    @property
    def mean_loss(self) -> float | None:
        """The mean of the family's loss ℓ, worked back from the metric that states it."""
        if self.pinball is not None:
            return self.pinball
        if self.deviance is not None:
            return self.deviance / 2
        return self.log_loss if self.rmse is None else self.rmse**2 / 2


@dataclass(frozen=True)
class ScoredRows:
    """Some rows, for the figures that no sum gives."""

    scores: Floats
    """Outputs × rows: predictions, log-odds or, for many classes, log-probabilities."""
    targets: Targets
    row_weights: Floats
    exposures: Floats | None = None

    def take(self, rows: Codes | slice) -> "ScoredRows":
        exposures = None if self.exposures is None else self.exposures[rows]
        return ScoredRows(
            self.scores[:, rows], self.targets[rows], self.row_weights[rows], exposures
        )


@dataclass(frozen=True)
class Tally:
    rows: int
    sums: Floats
    """What they mean is up to the family that made them."""
    parts: tuple[ScoredRows, ...]

    @classmethod
    def of(cls, sums: Floats, block: ScoredRows, all_rows: int) -> "Tally":
        """`all_rows` is about how many rows will be tallied, over every block."""
        rows, share = len(block.targets), _KEPT_SCORES / max(all_rows * len(block.scores), 1)
        keep = np.flatnonzero(row_uniforms(0, rows, seed=0) < share) if share < 1 else slice(None)
        return cls(rows, sums, (block.take(keep),))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.sums + other.sums, self.parts + other.parts)

    def kept(self) -> ScoredRows:
        return ScoredRows(
            np.concatenate([part.scores for part in self.parts], axis=1),
            np.concatenate([part.targets for part in self.parts]),
            np.concatenate([part.row_weights for part in self.parts]),
            joined([part.exposures for part in self.parts]),
        )


def roc_auc(scores: Floats, is_positive: Mask, row_weights: Floats) -> float | None:
    """Returns Mann and Whitney's P(a positive row outscores a negative one). A tie is half."""
    if is_positive.all() or not is_positive.any():
        return None
    positives, positive_weights = sort_with_weights(scores[is_positive], row_weights[is_positive])
    negatives, negative_weights = sort_with_weights(scores[~is_positive], row_weights[~is_positive])
    below = np.concatenate([[0], np.cumsum(negative_weights)])
    beaten = below[negatives.searchsorted(positives, "left")]
    beaten_or_tied = below[negatives.searchsorted(positives, "right")]
    pairs = positive_weights.sum() * below[-1]
    return finite((beaten + beaten_or_tied) @ positive_weights / (2 * pairs))


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
