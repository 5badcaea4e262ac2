"""Metrics from sums that merge over blocks: `tally` each block, add them up, then `measure`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from slopewise.engine.cost.losses import Logistic, Softmax, Targets
from slopewise.engine.model import Metrics
from slopewise.engine.sampling import chances
from slopewise.engine.spec import Multiclass
from slopewise.engine.table import EXACT_INTEGERS, Codes, Floats

# Rank statistics need the scores themselves. Beyond this many, they use a sample of rows.
KEPT_SCORES = 250_000


@dataclass(frozen=True)
class Scoring:
    """How raw scores are judged."""

    constant: tuple[float, ...]
    """The baseline's prediction: the target's mean, or each class's share."""
    rows: int
    """About how many rows will be tallied in all."""
    positive: int | None = None
    """The index of the positive one of two classes."""
    threshold: float = 0.5
    multiclass: Multiclass | None = None

    @property
    def classes(self) -> int:
        """0 for regression."""
        return len(self.constant) if len(self.constant) > 1 else 0


@dataclass(frozen=True)
class Kept:
    """Some rows' targets and weights, with their scores or, for many classes, log-probabilities."""

    scores: Floats
    targets: Targets
    weights: Floats


@dataclass(frozen=True)
class Tally:
    rows: int
    sums: Floats
    """Regression: the weighted sums of 1, e², |e|, d, d² and |d|, where e is the error and d the
    baseline's. Classes: the summed log loss, and then the confusion matrix row by row."""
    parts: tuple[Kept, ...]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.sums + other.sums, self.parts + other.parts)

    def kept(self) -> Kept:
        return Kept(
            np.concatenate([part.scores for part in self.parts], axis=1),
            np.concatenate([part.targets for part in self.parts]),
            np.concatenate([part.weights for part in self.parts]),
        )


def tally(scoring: Scoring, scores: Floats, targets: Targets, weights: Floats | None) -> Tally:
    """One block's sums. `scores` is outputs × rows."""
    rows = len(targets)
    weights = np.ones(rows) if weights is None else weights
    if scoring.classes:
        losses, predicted, scores = _classify(scoring, scores, targets)
        cells = np.bincount(targets * scoring.classes + predicted, weights, scoring.classes**2)
        sums = np.concatenate([[losses @ weights], cells])
    else:
        error, offset = scores[0] - targets, targets - scoring.constant[0]
        terms = (error**2, np.abs(error), offset, offset**2, np.abs(offset))
        sums = np.array([weights.sum(), *(term @ weights for term in terms)])
    share = KEPT_SCORES / max(scoring.rows * len(scores), 1)
    keep = np.flatnonzero(chances(0, rows, seed=0) < share) if share < 1 else slice(None)
    return Tally(rows, sums, (Kept(scores[:, keep], targets[keep], weights[keep]),))


def _classify(scoring: Scoring, scores: Floats, targets: Targets) -> tuple[Floats, Codes, Floats]:
    """Each row's log loss and predicted class, and values that rank rows as probabilities do."""
    if scoring.positive is not None:
        losses, _ = Logistic((scoring.positive,)).evaluate(scores, targets)
        chosen = expit(scores[0]) >= scoring.threshold
        return losses, np.where(chosen, scoring.positive, 1 - scoring.positive), scores
    logits = log_expit(scores) if scoring.multiclass == "one_vs_rest" else scores
    losses, _ = Softmax(scoring.classes).evaluate(logits, targets)
    log_totals = losses + logits[targets, np.arange(len(targets))]
    return losses, scores.argmax(axis=0), logits - log_totals


def measure(scoring: Scoring, total: Tally) -> Metrics:
    if not total.rows:
        return Metrics(rows=0)
    if not scoring.classes:
        return _regression(total, squared=total.sums[1], absolute=total.sums[2])
    confusion = total.sums[1:].reshape(scoring.classes, -1)
    return _classification(scoring, total, confusion, total.sums[0], _roc_auc(scoring, total))


def measure_baseline(scoring: Scoring, total: Tally) -> Metrics:
    """The metrics that `scoring.constant` would have had on the same rows."""
    if not total.rows:
        return Metrics(rows=0)
    if not scoring.classes:
        return _regression(total, squared=total.sums[4], absolute=total.sums[5])
    shares = np.array(scoring.constant)
    actual = total.sums[1:].reshape(scoring.classes, -1).sum(axis=1)
    choice = int(shares.argmax())
    if scoring.positive is not None:
        chosen = shares[scoring.positive] >= scoring.threshold
        choice = scoring.positive if chosen else 1 - scoring.positive
    confusion = np.outer(actual, np.arange(scoring.classes) == choice)
    loss = -actual @ np.log(shares.clip(min=1e-15))
    auc = 0.5 if np.count_nonzero(actual) > 1 else None
    return _classification(scoring, total, confusion, loss, auc)


def _regression(total: Tally, squared: float, absolute: float) -> Metrics:
    weight, _, _, offset, offset_squared, _ = total.sums
    spread = offset_squared - offset**2 / weight
    return Metrics(
        rows=total.rows,
        rmse=_finite(np.sqrt(squared / weight)),
        mae=_finite(absolute / weight),
        r2=_finite(1 - squared / spread) if spread > 1e-14 * offset_squared else None,
    )


def _classification(
    scoring: Scoring, total: Tally, confusion: Floats, loss: float, auc: float | None
) -> Metrics:
    right, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    whole = bool((confusion == confusion.round()).all() and confusion.max() < EXACT_INTEGERS)

    def rate(numerators: Floats, denominators: Floats) -> float | None:
        if scoring.positive is not None:
            denominator = denominators[scoring.positive]
            return float(numerators[scoring.positive] / denominator) if denominator else None
        rates = numerators / np.where(denominators > 0, denominators, 1)
        return float(rates[actual + predicted > 0].mean())

    return Metrics(
        rows=total.rows,
        log_loss=_finite(loss / actual.sum()),
        accuracy=float(right.sum() / actual.sum()),
        precision=rate(right, predicted),
        recall=rate(right, actual),
        f1=rate(2 * right, actual + predicted),
        roc_auc=auc,
        confusion=(confusion.astype(np.int64) if whole else confusion).tolist(),
    )


def _roc_auc(scoring: Scoring, total: Tally) -> float | None:
    """With many classes, the plain mean of each one's area against the rest."""
    kept = total.kept()
    positives = range(scoring.classes) if scoring.positive is None else [scoring.positive]
    areas = [
        _area(scores, kept.targets == positive, kept.weights)
        for scores, positive in zip(kept.scores, positives, strict=True)
    ]
    defined = [area for area in areas if area is not None]
    return float(np.mean(defined)) if defined else None


def _area(scores: Floats, is_positive: Any, weights: Floats) -> float | None:
    """The chance that a positive row outscores a negative one, counting a tie as half."""
    if is_positive.all() or not is_positive.any():
        return None
    positives, positive_weights = sort_with_weights(scores[is_positive], weights[is_positive])
    negatives, negative_weights = sort_with_weights(scores[~is_positive], weights[~is_positive])
    below = np.concatenate([[0], np.cumsum(negative_weights)])
    beaten = below[negatives.searchsorted(positives, "left")]
    beaten_or_tied = below[negatives.searchsorted(positives, "right")]
    pairs = positive_weights.sum() * below[-1]
    return _finite((beaten + beaten_or_tied) @ positive_weights / (2 * pairs))


def sort_with_weights(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    # Sorting alone is several times quicker than finding the order.
    if (weights == weights[:1]).all():
        return np.sort(values), weights
    order = np.argsort(values)
    return values[order], weights[order]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
