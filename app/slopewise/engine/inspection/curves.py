"""The curves of an evaluation, from the rows that its tally kept."""

import numpy as np

from slopewise.documents import Document
from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.families.calibration import in_equal_bins, probabilities_of
from slopewise.engine.families.metrics import ScoredRows
from slopewise.engine.model import Model
from slopewise.engine.spec import Label

CURVE_POINTS = 200
SCATTER_POINTS = 2_000
LIFT_POINTS = 100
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
    """Rows grouped by the class's probability, in up to ten groups of equal counts."""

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


class Lift(Document):
    """The share of the outcome that is found in the rows with the highest predicted rates."""

    share_of_rows: tuple[float, ...]
    """From 0 to 1. Rows count by their weight and their exposure."""
    share_of_outcome: tuple[float, ...]
    lift: tuple[float | None, ...]
    """The second over the first."""


class ActualAgainstExpected(Document):
    """Means, per unit of any exposure, in each tenth of the rows from the lowest predicted up."""

    expected: tuple[float, ...]
    actual: tuple[float, ...]
    rows: tuple[int, ...]
    exposure: tuple[float, ...]
    """Their total weight times exposure."""


class Curves(Document):
    """Those that suit the task. Two classes have one curve of each kind, more have one a class."""

    roc: tuple[Roc, ...] | None = None
    precision_recall: tuple[PrecisionRecall, ...] | None = None
    calibration: tuple[Calibration, ...] | None = None
    residuals: Residuals | None = None
    predicted_vs_actual: PredictedAgainstActual | None = None
    lift: Lift | None = None
    """For two classes, or a target that is never negative."""
    actual_vs_expected: ActualAgainstExpected | None = None
    """For two classes or a regression."""


def draw_curves(model: Model, kept: ScoredRows) -> Curves:
    if model.classes is None:
        rates = _rate_curves(kept.scores[0], kept.targets, kept)
        return _regression_curves(kept.scores[0], kept.targets).model_copy(update=rates)
    two = len(model.classes) == 2
    drawn = [model.classes.index(model.positive_class)] if two else range(len(model.classes))
    roc, precision_recall, calibration = [], [], []
    for index, scores, chances in zip(drawn, kept.scores, probabilities_of(kept), strict=True):
        label, is_member = model.classes[index], kept.targets == index
        calibration.append(_calibration(label, chances, is_member, kept.row_weights))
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
    rates = _rate_curves(chances, is_member * 1.0, kept) if two else {}
    return Curves(roc=roc, precision_recall=precision_recall, calibration=calibration, **rates)


def _sweep(scores: Floats, is_member: Mask) -> tuple[Codes, Codes, Codes]:
    """Returns the rows that serve as thresholds, and the members and others at or above each."""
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


def _calibration(
    label: Label, chances: Floats, is_member: Mask, row_weights: Floats
) -> Calibration:
    bins = in_equal_bins(chances, is_member.astype(np.float64), row_weights)
    return Calibration(
        label=label,
        predicted=bins.predicted.tolist(),
        observed=bins.observed.tolist(),
        rows=bins.rows.tolist(),
    )


def _rate_curves(predicted: Floats, actual: Floats, kept: ScoredRows) -> dict[str, Document | None]:
    """Rows are ranked by their rate, so that a long exposure does not pass for a high risk."""
    exposures = np.ones(len(actual)) if kept.exposures is None else kept.exposures
    # Dividing by the exposure leaves equal rates unequal in their last digits.
    rates = predicted if kept.exposures is None else _rounded(predicted / exposures)
    at_risk = kept.row_weights * exposures
    bins = in_equal_bins(rates, actual / exposures, at_risk)
    deciles = ActualAgainstExpected(
        expected=bins.predicted.tolist(),
        actual=bins.observed.tolist(),
        rows=bins.rows.tolist(),
        exposure=bins.weights.tolist(),
    )
    has_lift = actual.min() >= 0 < actual.max()
    lift = _lift(rates, actual * kept.row_weights, at_risk) if has_lift else None
    return {"actual_vs_expected": deciles, "lift": lift}


def _rounded(values: Floats) -> Floats:
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.round(12), exponents)


def _lift(rates: Floats, outcomes: Floats, at_risk: Floats) -> Lift:
    """Rows with equal rates share their outcome evenly."""
    _, places = np.unique(-rates, return_inverse=True)
    reached, found = (np.r_[0, np.bincount(places, x).cumsum()] for x in (at_risk, outcomes))
    shares = np.linspace(0, 1, LIFT_POINTS + 1)
    caught = np.interp(shares, reached / reached[-1], found / found[-1])
    return Lift(
        share_of_rows=shares.tolist(),
        share_of_outcome=caught.tolist(),
        lift=(None, *(caught[1:] / shares[1:]).tolist()),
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
