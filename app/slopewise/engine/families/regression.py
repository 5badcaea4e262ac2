"""Families that predict a number."""

from dataclasses import dataclass

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Kept, Metrics, Tally, finite


class Regression(Family):
    """The metrics that they share, which compare answers and so hold under any link."""

    def answer(self, scores: Floats) -> Targets:
        answers: Floats = self.mean(scores)[0]
        return answers

    def metric_sums(self, block: Kept, baseline: Floats) -> tuple[Floats, Floats]:
        """The weighted sums of 1, e², |e|, d, d² and |d|, for the error e and the baseline's d."""
        predicted, row_weights = self.answer(block.scores), block.row_weights
        error, offset = predicted - block.targets, block.targets - baseline[0]
        terms = (error**2, np.abs(error), offset, offset**2, np.abs(offset))
        sums = np.array([row_weights.sum(), *(term @ row_weights for term in terms)])
        return sums, predicted[None]

    def metrics(self, total: Tally) -> Metrics:
        return _errors(total, squared=total.sums[1], absolute=total.sums[2])

    def baseline_metrics(self, total: Tally, baseline: Floats) -> Metrics:
        return _errors(total, squared=total.sums[4], absolute=total.sums[5])


@dataclass(frozen=True)
class Gaussian(Regression):
    """ℓ = ½(z − y)² with z = Xθ: least squares, whose mean gradient is Xᵀ(Xθ − y)/m."""

    link = "identity"
    is_quadratic = True
    has_dispersion = True

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        residuals = scores - targets
        return 0.5 * residuals[0] ** 2, residuals

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        return np.ones_like(scores)

    def curvature_scale(self, target_mean: float) -> float:
        return 1

    def constant(self, baseline: Floats) -> Floats:
        return baseline

    def mean(self, scores: Floats) -> Floats:
        return scores


def _errors(total: Tally, squared: float, absolute: float) -> Metrics:
    if not total.rows:
        return Metrics(rows=0)
    weight, _, _, offset, offset_squared, _ = total.sums
    spread = offset_squared - offset**2 / weight
    return Metrics(
        rows=total.rows,
        rmse=finite(np.sqrt(squared / weight)),
        mae=finite(absolute / weight),
        r2=finite(1 - squared / spread) if spread > 1e-14 * offset_squared else None,
    )
