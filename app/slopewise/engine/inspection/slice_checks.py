"""Actual against predicted outcomes in a slice, and whether the slice stands out beyond chance.

With a residual d = y − μ for each row, a slice has two ratios of weighted sums:

    bias  = Σwd / Σws    where s = ∂μ/∂z, so that it is about the shift that its raw scores need
    error = Σwd² / Σwv   where v is the variance that the family expects of such a prediction

Dividing by s and v keeps a group from standing out merely because it is riskier than the rest.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.metrics import ScoredRows, finite
from slopewise.engine.families.regression import Quantile
from slopewise.engine.inspection.comparison import Estimate, Mean
from slopewise.engine.model import Model

Flag = Literal["worse", "too_high", "too_low"]

# The chance that any slice of a sound model is flagged. It is shared among three tests of each.
_FALSE_ALARMS = 0.01
# In a large table any difference is beyond chance, so errors must also be this many times larger.
_CLEARLY_WORSE = 1.2
_ROUNDING = 1e-9


@dataclass
class Outcomes:
    """Sums over the labelled rows of a slice, or of the whole table."""

    totals: Floats = field(default_factory=lambda: np.zeros(4))
    """Weighted sums of the exposure, the outcome, the prediction and the positive decisions."""
    bias: Mean = field(default_factory=Mean)
    error: Mean = field(default_factory=Mean)

    def add(self, model: Model, rows: ScoredRows, clusters: Codes | None) -> None:
        family, weights = model.response, rows.row_weights
        if len(model.base) > 1:
            # Of many classes, d² is the Brier score, which has the expectation 1 − Σp².
            shares = family.mean(rows.scores)
            expected = 1 - np.square(shares).sum(axis=0)
            squares = 2 - expected - 2 * shares[rows.targets, np.arange(len(weights))]
            _add_ratio(self.error, squares, expected, weights, clusters)
            return
        actual, predicted = rows.targets, family.answer(rows.scores)
        decisions, slopes = np.zeros(len(weights)), np.ones(len(weights))
        variances = slopes
        if isinstance(family, Binomial):
            actual, decisions = actual == family.positive, predicted == family.positive
            predicted = family.mean(rows.scores)[family.positive]
            slopes = variances = predicted * (1 - predicted)
        elif family.link == "log":
            slopes = predicted
            variances = slopes**2 / family.information(rows.scores, actual)[0].clip(min=1e-300)
        exposures = np.ones(len(weights)) if rows.exposures is None else rows.exposures
        self.totals += np.array([exposures, actual, predicted, decisions]) @ weights
        residuals = actual - predicted
        residuals[np.isclose(actual, predicted, rtol=_ROUNDING, atol=0)] = 0
        squares = np.square(residuals)
        if isinstance(family, Quantile):
            # A quantile is not meant to match the mean, but to have its share of rows below it.
            squares = family.pinball(residuals)
            residuals = np.where(residuals, family.quantile - (residuals < 0), 0)
        _add_ratio(self.bias, residuals, slopes, weights, clusters)
        _add_ratio(self.error, squares, variances, weights, clusters)

    def means(self, model: Model) -> dict[str, float | None]:
        """Returns `actual`, `predicted` and `positive_rate`, each None where it has no meaning."""
        actual, predicted, positives = map(finite, self.totals[1:] / self.totals[0])
        positive_rate = None if model.positive_class is None else positives
        return {"actual": actual, "predicted": predicted, "positive_rate": positive_rate}

    def flags(self, whole: "Outcomes", slices: int) -> tuple[Flag, ...]:
        confidence, flags = 1 - _FALSE_ALARMS / (3 * slices), list[Flag]()
        own, rest = _beside_the_rest(self.error, whole.error)
        if own.mean > _CLEARLY_WORSE * rest.mean and _side(_difference(own, rest), confidence) > 0:
            flags.append("worse")
        own, rest = _beside_the_rest(self.bias, whole.bias)
        # A sound slice differs from a rest that is off, so it must also differ from zero.
        if (side := _side(own, confidence)) and side == _side(_difference(own, rest), confidence):
            flags.append("too_low" if side > 0 else "too_high")
        return tuple(flags)


def _add_ratio(
    mean: Mean, numerators: Floats, denominators: Floats, weights: Floats, clusters: Codes | None
) -> None:
    """Σwa / Σwb is the mean of a/b under the weights wb."""
    denominators = denominators.clip(min=1e-100)
    mean.add(numerators / denominators, weights * denominators, clusters)


def _beside_the_rest(part: Mean, whole: Mean) -> tuple[Estimate, Estimate]:
    """Estimates both. Neither is taken to vary less than so many of the table's rows would.

    A few rows that happen to hold no claim would otherwise seem to have no variance at all.
    """
    rest = Mean(whole.rows - part.rows, whole.sums - part.sums, whole.by_cluster - part.by_cluster)
    rest.by_cluster[:, rest.by_cluster[0] <= _ROUNDING * whole.by_cluster[0]] = 0
    pooled = Mean(whole.rows, whole.sums).estimate().std_error

    def estimate(mean: Mean) -> Estimate:
        found, least = mean.estimate(), pooled * np.sqrt(whole.sums[0] / mean.sums[0])
        return found._replace(std_error=np.maximum(found.std_error, least))

    return estimate(part), estimate(rest)


def _difference(own: Estimate, rest: Estimate) -> Estimate:
    freedom = min(own.degrees_of_freedom, rest.degrees_of_freedom)
    return Estimate(own.mean - rest.mean, np.hypot(own.std_error, rest.std_error), freedom)


def _side(estimate: Estimate, confidence: float) -> int:
    """Returns 1 if it is surely above zero, −1 if below, and otherwise 0."""
    is_sure = abs(estimate.mean) > estimate.margin(confidence)
    return int(np.sign(estimate.mean)) if is_sure else 0
