"""Whether predictions are right on average: over all rows, and among rows predicted alike."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.family import Family
from slopewise.engine.families.metrics import ScoredRows
from slopewise.engine.families.regression import Quantile
from slopewise.wording import figure

BINS = 10
# A gap has to be beyond chance at this level, and large enough to act on.
_SIGNIFICANCE = 1e-4
_LEAST_RATIO, _LEAST_SHARE_RATIO = 0.1, 0.2
_LEAST_GAP, _LEAST_MEAN_GAP = 0.01, 0.05
_FEWEST_ROWS = 30


class Binned(NamedTuple):
    """Weighted means of the rows in each bin, from the lowest predictions up."""

    predicted: Floats
    observed: Floats
    rows: Codes
    weights: Floats


def in_equal_bins(predicted: Floats, observed: Floats, row_weights: Floats) -> Binned:
    """Averages in bins of equal counts, except that equal predictions stay together."""
    edges = np.quantile(predicted, np.arange(1, BINS) / BINS)
    bins = edges.searchsorted(predicted)
    rows = np.bincount(bins)
    sums = cell_sums(bins, (x * row_weights for x in (1, predicted, observed)), len(rows))
    filled = sums[0] > 0
    weights, expected, actual = sums[:, filled]
    return Binned(expected / weights, actual / weights, rows[filled], weights)


def probabilities_of(kept: ScoredRows) -> Floats:
    """Returns outputs × rows, from the log-odds or log-probabilities that a tally keeps."""
    return expit(kept.scores) if len(kept.scores) == 1 else np.exp(kept.scores).clip(max=1)


def miscalibration(family: Family, kept: ScoredRows, labels: tuple[str, ...] = ()) -> str | None:
    """Says in a sentence how predictions are clearly off, if they are. `labels` names classes."""
    if len(kept.targets) < _FEWEST_ROWS:
        return None
    if isinstance(family, Quantile):
        return _quantile_off(family.quantile, kept)
    if not isinstance(family, Classification):
        return _totals_off(kept)
    found = (
        _chances_off(labels[index], chances, (kept.targets == index) * 1.0, kept.row_weights)
        for index, chances in zip(family.positives, probabilities_of(kept), strict=True)
    )
    return next(filter(None, found), None)


def _quantile_off(quantile: float, kept: ScoredRows) -> str | None:
    """Outcomes that tie with their predictions count on whichever side is kinder."""
    residuals = kept.targets - kept.scores[0]
    tie = 0.01 * np.abs(residuals).mean()
    low, high = (np.average(residuals <= x, weights=kept.row_weights) for x in (-tie, tie))
    share = float(np.clip(quantile, low, high))
    chance = (chdtri(1, _SIGNIFICANCE) * quantile * (1 - quantile) / len(residuals)) ** 0.5
    if abs(share - quantile) <= max(chance, _LEAST_MEAN_GAP):
        return None
    return f"{share:.0%} of the outcomes are below their predictions, in place of {quantile:.0%}."


def _totals_off(kept: ScoredRows) -> str | None:
    predicted, actual, row_weights = kept.scores[0], kept.targets, kept.row_weights
    errors = (predicted - actual) * row_weights
    is_real = errors.sum() ** 2 > chdtri(1, _SIGNIFICANCE) * errors.var() * len(errors)
    if not is_real or abs(errors.sum()) < _LEAST_RATIO * (np.abs(actual) @ row_weights):
        return None
    expected, observed = (np.average(x, weights=row_weights) for x in (predicted, actual))
    return (
        f"The predictions average {figure(expected)}, but the outcomes average {figure(observed)}."
    )


def _chances_off(label: str, chances: Floats, happened: Floats, row_weights: Floats) -> str | None:
    """Runs Hosmer and Lemeshow's test, after the same test on all the rows as one bin."""
    bins = in_equal_bins(chances, happened, row_weights)
    shares, gaps = bins.weights / bins.weights.sum(), bins.predicted - bins.observed
    # Kish's effective rows: large weights are not more evidence.
    rows = row_weights.sum() ** 2 / (row_weights @ row_weights)
    # One more event in each variance, so that a single surprise in a sure bin proves nothing.
    variances = shares * rows * bins.predicted * (1 - bins.predicted) + 1
    excess = gaps * shares * rows
    expected, observed = shares @ bins.predicted, shares @ bins.observed
    matters = max(_LEAST_GAP, _LEAST_SHARE_RATIO * min(observed, 1 - observed))
    if (
        abs(expected - observed) > matters
        and excess.sum() ** 2 > chdtri(1, _SIGNIFICANCE) * variances.sum()
    ):
        return (
            f"The probability of {label!r} averages {expected:.3g}, but its share of the rows "
            f"is {observed:.3g}."
        )
    is_real = (excess**2 / variances).sum() > chdtri(len(gaps), _SIGNIFICANCE)
    if not is_real or shares @ np.abs(gaps) < _LEAST_MEAN_GAP:
        return None
    worst = np.argmax(shares * np.abs(gaps))
    return (
        f"Where the probability of {label!r} is about {bins.predicted[worst]:.2g}, its share of "
        f"the rows is {bins.observed[worst]:.2g}."
    )
