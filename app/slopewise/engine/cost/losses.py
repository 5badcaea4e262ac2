"""Losses see raw scores (outputs × rows) and targets, never the features."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, softmax

from slopewise.engine.table import Floats

# A number per row for regression; otherwise each row's index into the sorted classes.
Targets = NDArray[Any]

_LEAST_SHARE = 1e-12


@dataclass(frozen=True)
class Squared:
    """½(z − y)²."""

    outputs: ClassVar[int] = 1
    curvature_bound: ClassVar[float] = 1.0

    def evaluate(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        """The loss by row, and its derivative by output and row."""
        residuals = scores - targets
        return 0.5 * residuals[0] ** 2, residuals

    def curvature(self, scores: Floats) -> Floats:
        """The second derivative by output and row."""
        return np.ones_like(scores)

    def constant(self, mean: float, shares: Floats) -> Floats:
        """The best scores that ignore the features, given the target's mean or class shares."""
        return np.array([mean])


@dataclass(frozen=True)
class Logistic:
    """Cross-entropy of each class in `positives` against the rest, summed."""

    positives: tuple[int, ...]
    curvature_bound: ClassVar[float] = 0.25

    @property
    def outputs(self) -> int:
        return len(self.positives)

    def evaluate(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        signs = (targets == np.array(self.positives)[:, None]) * 2.0 - 1.0
        margins = signs * scores
        # log(1 + e^−m), in a form that neither overflows nor rounds a small loss to zero.
        losses = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)
        # The right answer has probability e^−loss, so this is p − y without a subtraction.
        return losses.sum(axis=0), signs * np.expm1(-losses)

    def curvature(self, scores: Floats) -> Floats:
        unlikely = expit(-np.abs(scores))
        return unlikely * (1 - unlikely)

    def constant(self, mean: float, shares: Floats) -> Floats:
        return logit(shares[list(self.positives)].clip(_LEAST_SHARE, 1 - _LEAST_SHARE))


@dataclass(frozen=True)
class Softmax:
    """Cross-entropy over all classes at once. A row's Hessian is diag(p) − ppᵀ."""

    outputs: int
    curvature_bound: ClassVar[float] = 0.5

    def evaluate(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        actual = targets, np.arange(len(targets))
        shifted = scores - scores.max(axis=0)
        slopes = np.exp(shifted)
        totals = slopes.sum(axis=0)
        slopes /= totals
        slopes[actual] -= 1
        return np.log(totals) - shifted[actual], slopes

    def curvature(self, scores: Floats) -> Floats:
        """The diagonal of each row's Hessian."""
        probabilities = softmax(scores, axis=0)
        return probabilities * (1 - probabilities)

    def constant(self, mean: float, shares: Floats) -> Floats:
        return np.log(np.maximum(shares, _LEAST_SHARE))


Loss = Squared | Logistic | Softmax
