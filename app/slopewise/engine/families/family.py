"""What every family supplies. Scores are outputs × rows, and a family never sees the features."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.metrics import Metrics, ScoredRows, Tally

Link = Literal["identity", "log", "logit", "softmax", "one_vs_rest"]


class Family(ABC):
    name: ClassVar[str]
    link: ClassVar[Link]
    """How raw scores become a mean. The exports translate it."""
    is_quadratic: ClassVar[bool] = False
    """Whether the curvature is 1 everywhere, so that sums of products can stand for the rows."""
    couples_outputs: ClassVar[bool] = False
    """Whether a row's Hessian is diag(μ) − μμᵀ, so that a common shift changes nothing."""
    has_dispersion: ClassVar[bool] = False
    """Whether the size of the noise is estimated from the residuals, and not fixed by the mean."""
    starts_at_constant: ClassVar[bool] = False
    """Whether the curvature at a score of zero says nothing of that near the optimum."""

    @property
    def outputs(self) -> int:
        """Raw scores per row."""
        return 1

    @abstractmethod
    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        """Returns ℓ(z, y) by row, and ∂ℓ/∂z by output and row."""

    @abstractmethod
    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        """Returns ∂²ℓ/∂z² by output and row: the diagonal of each row's Hessian."""

    def information(self, scores: Floats, targets: Targets) -> Floats:
        """Returns Fisher's information: the curvature that the model expects, whatever y is."""
        return self.curvature(scores, targets)

    def curvature_along(self, scores: Floats, targets: Targets, direction: Floats) -> Floats:
        """Returns dᵀ(∂²ℓ/∂z²)d by row, for a direction d shaped as the scores are."""
        along: Floats = (self.curvature(scores, targets) * np.square(direction)).sum(axis=0)
        return along

    @abstractmethod
    def curvature_scale(self, target_mean: float) -> float:
        """Returns a bound on the curvature or, if there is none, its size at the constant fit."""

    def score_scale(self, target_square: float) -> float:
        """Returns the unit of a raw score, given a mean square of the target."""
        return (target_square**0.5 or 1) if self.link == "identity" else 1

    def loss_scale(self, target_mean: float, target_variance: float) -> float:
        """Returns the unit of the loss per squared unit of the score, which is a ridge's unit."""
        return 1

    def slope_scale(self, cost: float, target_mean: float, target_variance: float) -> float:
        """Returns the size of a typical row's ∂ℓ/∂z at this cost: for least squares, a residual."""
        unit = self.loss_scale(target_mean, target_variance)
        negligible = 1e-6 * unit * self.score_scale(target_variance) ** 2
        return float(np.sqrt(2 * unit * max(cost, negligible)))

    @abstractmethod
    def constant(self, baseline: Floats) -> Floats:
        """Returns the scores that predict `baseline`: the target's mean, or each class's share."""

    @abstractmethod
    def mean(self, scores: Floats) -> Floats:
        """Returns μ, the inverse link: 1 × rows of numbers, or classes × rows of probabilities."""

    @abstractmethod
    def answer(self, scores: Floats) -> Targets:
        """Returns each row's prediction, in the form that targets have."""

    @abstractmethod
    def metric_sums(self, block: ScoredRows, baseline: Floats) -> tuple[Floats, Floats]:
        """Returns a block's sums, and its raw scores in the form that a tally keeps."""

    @abstractmethod
    def metrics(self, total: Tally) -> Metrics: ...

    @abstractmethod
    def baseline_metrics(self, total: Tally, baseline: Floats) -> Metrics:
        """Returns what predicting `baseline` would have scored on the same rows."""

    def tally(self, block: ScoredRows, baseline: Floats, all_rows: int) -> Tally:
        with np.errstate(over="ignore", invalid="ignore"):
            sums, scores = self.metric_sums(block, baseline)
        return Tally.of(sums, replace(block, scores=scores), all_rows)
