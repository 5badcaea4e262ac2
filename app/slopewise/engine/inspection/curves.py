"""The curves of an evaluation, from the rows that its tally kept."""

import numpy as np
from scipy.special import expit

from slopewise.documents import Document
from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.families.metrics import Kept
from slopewise.engine.model import Model
from slopewise.engine.spec import Label

CURVE_POINTS = 200
SCATTER_POINTS = 2_000
CALIBRATION_BINS = 10
HISTOGRAM_BINS = 40


class Roc(Document):
    """Of one class against the rest, as the threshold on its probability falls."""

    label: Label
    thresholds: tuple[float | None, ...]
    """The first is null: no row is predicted to be in the class."""
    false_positive_rate: tuple[float, ...]
    true_positive_rate: tuple[float, ...]


class PrecisionRecall(Document):
    label: Label
    thresholds: tuple[float, ...]
    recall: tuple[float, ...]
    precision: tuple[float, ...]


class Calibration(Document):
    """Rows grouped by the class's probability, in tenths. Empty groups are left out."""

    label: Label
    predicted: tuple[float, ...]
    observed: tuple[float, ...]
    rows: tuple[int, ...]


class Residuals(Document):
    """A histogram of actual − predicted."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class PredictedAgainstActual(Document):
    """Every row of a small table, or a sample of a large one."""

    predicted: tuple[float, ...]
    actual: tuple[float, ...]


class Curves(Document):
    """Those that suit the task. Two classes have one curve of each kind, more have one a class."""

    roc: tuple[Roc, ...] | None = None
    precision_recall: tuple[PrecisionRecall, ...] | None = None
    calibration: tuple[Calibration, ...] | None = None
    residuals: Residuals | None = None
    predicted_vs_actual: PredictedAgainstActual | None = None


def draw_curves(model: Model, kept: Kept) -> Curves:
    if model.classes is None:
        return _regression_curves(kept.scores[0], kept.targets)
    two = len(model.classes) == 2
    drawn = [model.classes.index(model.positive_class)] if two else range(len(model.classes))
    roc, precision_recall, calibration = [], [], []
    for index, scores in zip(drawn, kept.scores, strict=True):
        label, is_member = model.classes[index], kept.targets == index
        chances = expit(scores) if two else np.exp(scores).clip(max=1)
        calibration.append(_calibration(label, chances, is_member))
        if not is_member.any():
            continue
        rows, hits, misses = _sweep(scores, is_member)
        thresholds, recall = chances[rows].tolist(), (hits / hits[-1]).tolist()
        precision = (hits / (hits + misses)).tolist()
        precision_recall.append(
            PrecisionRecall(label=label, thresholds=thresholds, recall=recall, precision=precision)
        )
        if misses[-1]:
            roc.append(
                Roc(
                    label=label,
                    thresholds=(None, *thresholds),
                    false_positive_rate=(0, *(misses / misses[-1]).tolist()),
                    true_positive_rate=(0, *recall),
                )
            )
    return Curves(roc=roc, precision_recall=precision_recall, calibration=calibration)


def _sweep(scores: Floats, is_member: Mask) -> tuple[Codes, Codes, Codes]:
    """Rows whose scores serve as thresholds, with the members and others at or above each."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    hits = is_member[order].cumsum()[ends]
    misses = ends + 1 - hits
    if len(ends) > CURVE_POINTS:
        # Spaced evenly along the curve, so that a rare class is drawn as finely as a common one.
        along = hits / hits[-1] + misses / max(misses[-1], 1)
        shown = np.unique(along.searchsorted(np.linspace(0, along[-1], CURVE_POINTS)))
        ends, hits, misses = ends[shown], hits[shown], misses[shown]
    return order[ends], hits, misses


def _calibration(label: Label, chances: Floats, is_member: Mask) -> Calibration:
    bins = np.minimum((chances * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    rows = np.bincount(bins)
    filled = rows > 0
    predicted, observed = (
        np.bincount(bins, x)[filled] / rows[filled] for x in (chances, is_member)
    )
    return Calibration(
        label=label,
        predicted=predicted.tolist(),
        observed=observed.tolist(),
        rows=rows[filled].tolist(),
    )


def _regression_curves(predicted: Floats, actual: Floats) -> Curves:
    residuals = actual - predicted
    low, high = residuals.min(), residuals.max()
    edges = (
        np.unique(np.linspace(low, high, HISTOGRAM_BINS + 1)) if low < high else np.r_[low, high]
    )
    counts, _ = np.histogram(residuals, edges)
    shown = np.sort(np.random.default_rng(0).permutation(len(actual))[:SCATTER_POINTS])
    return Curves(
        residuals=Residuals(edges=edges.tolist(), counts=counts.tolist()),
        predicted_vs_actual=PredictedAgainstActual(
            predicted=predicted[shown].tolist(), actual=actual[shown].tolist()
        ),
    )
