"""The rows that the search sees, and how its units relate to those of the objective J.

The search works on scaled scores s, where the raw score is z = constant + unit · s, and sums a
loss that is divided by the constant fit's dispersion. So its penalties mean the same in any family
and in any units.
"""

from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.choice import choose_class_weights, choose_family
from slopewise.engine.families.constant import class_totals, constant_on
from slopewise.engine.families.family import Family
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.spec import Penalty

Singles = NDArray[np.float32]
"""Matrix products are twice as fast in single precision, and the search only compares them."""

# A sample has at most this many values, unless that would leave too few rows.
_MOST_VALUES = 40_000_000
_LEAST_ROWS = 15_000
# A table that is too large for memory gets this share of that.
_STREAMED_SHARE = 0.25
# Each class adds about this many values to a row, for its scores and their derivatives.
_VALUES_PER_CLASS = 4


class Derivatives(NamedTuple):
    """The loss's derivatives, multiplied by the rows' weights. Both are outputs × rows."""

    residual: Singles
    """−∂ℓ/∂s."""
    curvature: Singles

    @property
    def dispersion(self) -> float:
        """The residuals' variance, per unit of curvature."""
        squares = float(np.square(self.residual).sum(dtype=np.float64))
        return squares / (float(self.curvature.sum(dtype=np.float64)) + 1e-30) + 1e-9


@dataclass(frozen=True)
class Likelihood:
    """The weighted loss of some rows, as a function of their scaled scores (outputs × rows)."""

    family: Family
    targets: Targets
    row_weights: Floats
    """The rows' weights, already divided by the dispersion."""
    offsets: Floats
    """The raw scores where s is zero: outputs × rows."""
    unit: float = 1
    """It is `Units.unit`, except that least squares scales its targets instead and has 1 here."""

    def take(self, rows: Codes | slice) -> "Likelihood":
        parts = self.targets[rows], self.row_weights[rows], self.offsets[:, rows]
        return Likelihood(self.family, *parts, self.unit)

    def at(self, scores: Singles) -> tuple[Floats, Singles]:
        """Returns each row's weighted loss, and the residuals −∂ℓ/∂s (outputs × rows)."""
        with np.errstate(over="ignore", invalid="ignore"):
            losses, slopes = self.family.loss(self.raw(scores), self.targets)
            residual = slopes * (self.row_weights * -self.unit)
            return losses * self.row_weights, residual.astype(np.float32)

    def curvature(self, scores: Singles) -> Singles:
        curvature = self.family.curvature(self.raw(scores), self.targets)
        return (curvature * (self.row_weights * self.unit**2)).astype(np.float32)

    def curvature_along(self, scores: Singles, change: Singles) -> float:
        direction = change * np.float64(self.unit)
        by_row = self.family.curvature_along(self.raw(scores), self.targets, direction)
        return float(by_row @ self.row_weights)

    def raw(self, scores: Singles) -> Floats:
        return self.offsets + scores * np.float64(self.unit)


@dataclass(frozen=True)
class Units:
    """Turns the search's ridges, which are priors on scaled scores, into penalties of J."""

    penalty: Penalty
    per_ridge: float
    """J's quadratic penalty for a ridge of 1. More rows make the same prior a weaker penalty."""
    unit: float
    """The change in a raw score for one scaled score."""
    constant: Floats
    """By output: the raw score at which the scaled score is zero, before any offset."""

    @property
    def fixed_ridge(self) -> float | None:
        """The ridge that acts most like the user's own strength, if they gave one."""
        if self.penalty.strength == "auto":
            return None
        l1, l2 = self._parts(self.penalty.strength, self.penalty.l1_ratio)
        return l2 + l1**2 / 2

    def chosen(self, ridge: float) -> FittedPenalty:
        """Returns the user's own penalty, or else the one that acts most like this ridge."""
        ratio = self.penalty.l1_ratio
        if self.penalty.strength != "auto":
            return FittedPenalty(strength=self.penalty.strength, l1_ratio=ratio)
        mix = ratio * self.unit + 1 - ratio
        mixed = FittedPenalty(strength=mix, l1_ratio=min(ratio * self.unit / mix, 1))
        return mixed.model_copy(update={"strength": mix * self.factor(ridge, mixed)})

    def factor(self, ridge: float, penalty: FittedPenalty) -> float:
        """Returns the penalty factor under which weights spread as they do under this ridge."""
        if not penalty.strength:
            return 1
        l1, l2 = self._parts(penalty.strength, penalty.l1_ratio)
        # A Laplace prior of rate √(2a) has the variance of a Gaussian one of precision a.
        return 1 / (l2 / ridge + l1 / sqrt(2 * ridge))

    def _parts(self, strength: float, l1_ratio: float) -> tuple[float, float]:
        """Returns a penalty's l1 and ridge, on scaled scores."""
        total = strength / self.per_ridge
        return total * l1_ratio / self.unit, total * (1 - l1_ratio)


def read_sample(recipe: Recipe, most_rows: float = inf) -> tuple[Batch, float]:
    """Returns training rows in a seeded order, and how many rows of the table each stands for."""
    job = recipe.job
    room = _MOST_VALUES * (1 if job.executor.name == "memory" else _STREAMED_SHARE)
    target = job.plan.roles.target
    row_size = recipe.rows.row_size + _VALUES_PER_CLASS * len(target.classes if target else ())
    wanted = int(min(max(room // row_size, _LEAST_ROWS), most_rows))
    batch = recipe.rows.sample([column.name for column in job.plan.roles.inputs], wanted)
    return batch.take(np.argsort(batch.uniforms, kind="stable")), max(job.table.rows / wanted, 1)


def standardise(
    recipe: Recipe, batch: Batch, log_exposures: Floats | None, stands_for: float
) -> tuple[Likelihood, Units]:
    """Returns these rows' loss in scaled scores, and the way back to the objective's units."""
    spec, target, targets = recipe.spec, recipe.job.plan.roles.target, batch.targets
    assert target is not None
    row_weights = np.ones(batch.rows) if batch.row_weights is None else batch.row_weights
    totals = class_totals(batch, len(target.classes))
    family = choose_family(spec, target, totals)
    if (class_weights := choose_class_weights(spec, target, totals)) is not None:
        row_weights, totals = row_weights * class_weights[targets], totals * class_weights
    row_weights = _effective(row_weights)

    baseline, unit = constant_on(family, batch, totals, log_exposures), 1.0
    if not target.classes:
        mean = float(np.average(targets, weights=row_weights))
        squares = np.square(targets - mean * spec.intercept)
        unit = family.score_scale(float(np.average(squares, weights=row_weights)))
    constant, loss_unit = family.constant(baseline) * spec.intercept, unit
    if family.is_quadratic:
        # Rounded once, so that the target's units leave no trace in sums of single precision.
        standard = ((targets - baseline * spec.intercept) / unit).astype(np.float32)
        targets, baseline, loss_unit = standard.astype(np.float64), np.zeros(1), 1.0

    offsets = family.constant(baseline)[:, None] * spec.intercept
    offsets = offsets + (np.zeros(batch.rows) if log_exposures is None else log_exposures)
    # The dispersion is Σ w (∂ℓ/∂z)² / Σ w ∂²ℓ/∂z², at the constant fit.
    squares = np.square(family.loss(offsets, targets)[1]) @ row_weights
    curvature = family.curvature(offsets, targets) @ row_weights
    dispersion = float(squares.sum() / curvature.sum()) or 1
    per_ridge = dispersion / loss_unit**2 / (float(row_weights.sum()) * stands_for)
    likelihood = Likelihood(family, targets, row_weights / dispersion, offsets, loss_unit)
    return likelihood, Units(spec.penalty, per_ridge, unit, constant)


def _effective(row_weights: Floats) -> Floats:
    """Scales weights to sum to Kish's effective rows, (Σw)² / Σw², so their size is no evidence."""
    row_weights = row_weights / row_weights.max()
    effective: Floats = row_weights * (row_weights.sum() / np.square(row_weights).sum())
    return effective
