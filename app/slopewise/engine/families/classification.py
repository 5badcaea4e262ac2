"""Families that predict a class. Targets and answers are indices into the sorted classes."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit, softmax

from slopewise.engine.data.table import EXACT_INTEGERS, Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import Metrics, ScoredRows, Tally, finite, roc_auc

_LEAST_SHARE = 1e-12


@dataclass(frozen=True)
class Classification(Family):
    """Metrics from the summed log loss, and then the confusion matrix row by row."""

    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def positives(self) -> tuple[int, ...]:
        """The class that each output speaks for."""
        return tuple(range(self.classes))

    def answer(self, scores: Floats) -> Targets:
        return np.asarray(scores.argmax(axis=0))

    @abstractmethod
    def log_loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        """Returns −log P(y) by row, and scores that rank the rows as their probabilities do."""

    def metric_sums(self, block: ScoredRows, baseline: Floats) -> tuple[Floats, Floats]:
        losses, ranking = self.log_loss(block.scores, block.targets)
        cells = block.targets * self.classes + self.answer(block.scores)
        confusion = np.bincount(cells, block.row_weights, self.classes**2)
        return np.concatenate([[losses @ block.row_weights], confusion]), ranking

    def metrics(self, total: Tally) -> Metrics:
        """With many classes, the ROC area is the mean of each one's against the rest."""
        kept = total.kept()
        areas = [
            roc_auc(scores, kept.targets == positive, kept.row_weights)
            for scores, positive in zip(kept.scores, self.positives, strict=True)
        ]
        defined = [area for area in areas if area is not None]
        auc = float(np.mean(defined)) if defined else None
        return self._rates(total.rows, total.sums[1:].reshape(self.classes, -1), total.sums[0], auc)

    def baseline_metrics(self, total: Tally, baseline: Floats) -> Metrics:
        actual = total.sums[1:].reshape(self.classes, -1).sum(axis=1)
        confusion = np.outer(actual, np.arange(self.classes) == self.choice(baseline))
        loss = -actual @ np.log(baseline.clip(min=1e-15))
        auc = 0.5 if np.count_nonzero(actual) > 1 else None
        return self._rates(total.rows, confusion, loss, auc)

    def choice(self, probabilities: Floats) -> int:
        """Returns the class to predict, given one row's probabilities."""
        return int(probabilities.argmax())

    def _rates(self, rows: int, confusion: Floats, loss: float, auc: float | None) -> Metrics:
        if not rows:
            return Metrics(rows=0)
        right, actual, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        whole = bool((confusion == confusion.round()).all() and confusion.max() < EXACT_INTEGERS)

        def rate(numerators: Floats, denominators: Floats) -> float | None:
            if self.outputs == 1:
                [positive] = self.positives
                denominator = denominators[positive]
                return float(numerators[positive] / denominator) if denominator else None
            rates = numerators / np.where(denominators > 0, denominators, 1)
            return float(rates[actual + predicted > 0].mean())

        return Metrics(
            rows=rows,
            log_loss=finite(loss / actual.sum()),
            accuracy=float(right.sum() / actual.sum()),
            precision=rate(right, predicted),
            recall=rate(right, actual),
            f1=rate(2 * right, actual + predicted),
            roc_auc=auc,
            confusion=(confusion.astype(np.int64) if whole else confusion).tolist(),
        )


class _Logistic(Classification):
    """ℓ = −y log σ(z) − (1 − y) log(1 − σ(z)) and ∂ℓ/∂z = σ(z) − y, summed over outputs."""

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        signs = (targets == np.array(self.positives)[:, None]) * 2.0 - 1.0
        margins = signs * scores
        # log(1 + e^−m), in a form that neither overflows nor rounds a small loss to zero.
        losses = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)
        # The right answer has probability e^−loss, so this is p − y without a subtraction.
        return losses.sum(axis=0), signs * np.expm1(-losses)

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        unlikely = expit(-np.abs(scores))
        return unlikely * (1 - unlikely)

    def curvature_scale(self, target_mean: float) -> float:
        return 0.25

    def constant(self, baseline: Floats) -> Floats:
        return logit(baseline[list(self.positives)].clip(_LEAST_SHARE, 1 - _LEAST_SHARE))


@dataclass(frozen=True)
class Binomial(_Logistic):
    """Logistic regression. Its one score is the positive class's log-odds."""

    name = "binomial"
    link = "logit"
    classes: int = 2
    positive: int = 1
    threshold: float = 0.5

    @property
    def outputs(self) -> int:
        return 1

    @property
    def positives(self) -> tuple[int, ...]:
        return (self.positive,)

    def mean(self, scores: Floats) -> Floats:
        return expit(scores * ([[-1], [1]] if self.positive else [[1], [-1]]))

    def answer(self, scores: Floats) -> Targets:
        return np.asarray((expit(scores[0]) >= self.threshold) == bool(self.positive), np.intp)

    def choice(self, probabilities: Floats) -> int:
        return int((probabilities[self.positive] >= self.threshold) == bool(self.positive))

    def log_loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        return self.loss(scores, targets)[0], scores


@dataclass(frozen=True)
class OneVsRest(_Logistic):
    """One logistic regression per class. P(k) = σ(zₖ) / Σⱼ σ(zⱼ)."""

    name = "binomial"
    link = "one_vs_rest"

    def mean(self, scores: Floats) -> Floats:
        return Multinomial(self.classes).mean(log_expit(scores))

    def log_loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        return Multinomial(self.classes).log_loss(log_expit(scores), targets)


@dataclass(frozen=True)
class Multinomial(Classification):
    """ℓ = log Σₖ exp(zₖ) − z_y and ∂ℓ/∂z = softmax(z) − onehot(y): softmax regression."""

    name = "multinomial"
    link = "softmax"
    couples_outputs = True

    def loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        actual = targets, np.arange(len(targets))
        shifted = scores - scores.max(axis=0)
        slopes = np.exp(shifted)
        totals = slopes.sum(axis=0)
        slopes /= totals
        slopes[actual] -= 1
        return np.log(totals) - shifted[actual], slopes

    def curvature(self, scores: Floats, targets: Targets) -> Floats:
        probabilities = self.mean(scores)
        return probabilities * (1 - probabilities)

    def curvature_along(self, scores: Floats, targets: Targets, direction: Floats) -> Floats:
        shares = self.mean(scores)
        centred = direction - (shares * direction).sum(axis=0)
        along: Floats = (shares * np.square(centred)).sum(axis=0)
        return along

    def curvature_scale(self, target_mean: float) -> float:
        return 0.5

    def constant(self, baseline: Floats) -> Floats:
        return np.log(np.maximum(baseline, _LEAST_SHARE))

    def mean(self, scores: Floats) -> Floats:
        return softmax(scores, axis=0)

    def log_loss(self, scores: Floats, targets: Targets) -> tuple[Floats, Floats]:
        losses, _ = self.loss(scores, targets)
        return losses, scores - (losses + scores[targets, np.arange(len(targets))])
