"""The constant fit: the best prediction that reads no input."""

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Floats
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Regression


def constant_prediction(
    family: Family, totals: Floats, target_mean: float, exposure_mean: float, sample: Batch
) -> Floats:
    """Returns each class's share of `totals`, or one number per unit of exposure.

    That number is Σwy / Σwe for a mean, and is taken from `sample` for a quantile.
    """
    if not isinstance(family, Regression):
        shares: Floats = totals / totals.sum()
        return shares
    rate = target_mean / exposure_mean
    return np.array([family.best_constant(rate, sample.targets, sample.row_weights)])


def intercept_only(family: Family, baseline: Floats, width: int) -> Floats:
    """Returns the weights that predict `baseline` for every row: outputs × terms."""
    coef = np.zeros((family.outputs, width))
    coef[:, 0] = family.constant(baseline)
    return coef


def class_totals(rows: Batch, classes: int) -> Floats:
    """Returns the weight of each class. A regression has no classes, and gets one total."""
    labels = rows.targets if classes else np.zeros(rows.rows, np.intp)
    return np.bincount(labels, rows.row_weights, classes).astype(np.float64)


def constant_on(
    family: Family, rows: Batch, totals: Floats, log_exposures: Floats | None
) -> Floats:
    """Returns `constant_prediction` for rows that are in memory."""
    exposures = np.ones(rows.rows) if log_exposures is None else np.exp(log_exposures)
    means = (float(np.average(x, weights=rows.row_weights)) for x in (rows.targets, exposures))
    return constant_prediction(family, totals, next(means), next(means), rows)
