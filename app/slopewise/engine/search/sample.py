"""The rows that the search sees, and how its units relate to those of the objective J."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from slopewise.engine.data.splits import Folds, Split
from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.families.choice import choose_class_weights, choose_family
from slopewise.engine.fitting.problem import Job
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.scaling import origin_and_unit
from slopewise.engine.search.working_fit import Likelihood
from slopewise.engine.spec import Penalty, Spec
from slopewise.engine.terms.groups import Summary

# More rows than this seldom change which steps are found. Many columns or classes get fewer.
_MOST_ROWS, _LEAST_ROWS = 125_000, 15_000
_MOST_VALUES, _MOST_SCORES = 8_000_000, 300_000


@dataclass(frozen=True)
class Units:
    """The search sums a log-likelihood of the standardised target; J is a mean loss."""

    penalty: Penalty
    rows: float
    """Effective rows in the final fit. With more of them, the same prior is a weaker penalty."""
    target_deviation: float

    def per_row(self, variance: float) -> float:
        """What turns one of the search's quadratic penalties into J's."""
        return variance / self.rows

    def fixed_ridge(self, variance: float) -> float | None:
        """The ridge that acts most like the user's own strength, if they gave one."""
        if self.penalty.strength == "auto":
            return None
        l1, l2 = self._parts(self.penalty.strength, self.penalty.l1_ratio, variance)
        return l2 + l1**2 / 2

    def chosen(self, ridge: float, variance: float) -> FittedPenalty:
        """The user's own penalty, or the one that acts most like this ridge."""
        ratio = self.penalty.l1_ratio
        if self.penalty.strength != "auto":
            return FittedPenalty(strength=self.penalty.strength, l1_ratio=ratio)
        mix = ratio * self.target_deviation + 1 - ratio
        unit = FittedPenalty(strength=mix, l1_ratio=min(ratio * self.target_deviation / mix, 1))
        return unit.model_copy(update={"strength": mix * self.factor(ridge, unit, variance)})

    def factor(self, ridge: float, penalty: FittedPenalty, variance: float) -> float:
        """The penalty factor under which weights spread as they do under this ridge."""
        if not penalty.strength:
            return 1
        l1, l2 = self._parts(penalty.strength, penalty.l1_ratio, variance)
        # A Laplace prior of rate √(2a) has the variance of a Gaussian one of precision a.
        return 1 / (l2 / ridge + l1 / sqrt(2 * ridge))

    def _parts(self, strength: float, l1_ratio: float, variance: float) -> tuple[float, float]:
        total = strength / self.per_row(variance)
        return total * l1_ratio / self.target_deviation, total * (1 - l1_ratio)


@dataclass(frozen=True)
class Sample:
    """In a seeded random order, so that the first rows are a sample too."""

    spec: Spec
    frame: Frame
    folds: Folds
    likelihood: Likelihood
    units: Units

    @classmethod
    def of(cls, job: Job, split: Split) -> "Sample":
        spec, target = job.spec, job.plan.roles.target
        assert target is not None
        fitting = min(_MOST_VALUES // job.plan.row_size, _MOST_SCORES // (len(target.classes) or 1))
        wanted = min(max(fitting, _LEAST_ROWS), _MOST_ROWS)
        batch = job.rows(split).sample([column.name for column in job.plan.roles.inputs], wanted)
        batch = batch.take(np.argsort(batch.uniforms, kind="stable"))
        row_weights = np.ones(batch.rows) if batch.row_weights is None else batch.row_weights
        targets, deviation = batch.targets, 1.0
        totals = (
            np.bincount(targets, row_weights, len(target.classes))
            if target.classes
            else row_weights
        )
        family = choose_family(spec, target, totals.astype(np.float64))
        if (
            class_weights := choose_class_weights(spec, target, totals.astype(np.float64))
        ) is not None:
            row_weights = row_weights * class_weights[targets]
        row_weights = _effective(row_weights)
        if not target.classes:
            targets = targets - spec.intercept * np.average(targets, weights=row_weights)
            deviation = sqrt(np.average(np.square(targets), weights=row_weights)) or 1
            targets = targets / deviation
        has_ridge = spec.penalty.strength != 0
        likelihood = Likelihood(family, targets, row_weights, spec.intercept, has_ridge)
        rows = row_weights.sum() * job.table.rows / batch.rows
        return cls(
            spec, batch.frame, batch.folds, likelihood, Units(spec.penalty, float(rows), deviation)
        )

    def deviation(self, values: Floats) -> float:
        return sqrt(
            np.average(np.square(self.centred(values)), weights=self.likelihood.row_weights)
        )

    def centred(self, values: Floats) -> Floats:
        centred: Floats = values - np.average(values, weights=self.likelihood.row_weights)
        return centred

    def unit(self, values: Floats) -> float:
        """What the spec's scaling divides these values by."""
        summary = Summary(min=float(values.min()), max=float(values.max()))
        _, unit = origin_and_unit(summary, self.deviation(values), self.spec.features.scaling)
        return 1 if summary.is_constant else unit or 1

    def scaled(self, values: Floats) -> Floats:
        return (self.centred(values) if self.spec.intercept else values) / self.unit(values)


def _effective(row_weights: Floats) -> Floats:
    """Scaled to add up to Kish's effective number of rows: large weights are not more evidence."""
    row_weights = row_weights / row_weights.max()
    effective: Floats = row_weights * (row_weights.sum() / np.square(row_weights).sum())
    return effective
