"""The search's working model: the user's own terms, and the tables found so far.

Its cost is a log-likelihood summed over the rows, so that evidence has one scale on every table.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopewise.engine.cost.losses import Loss, Squared, Targets
from slopewise.engine.search.evidence import Histogram, Prior, Residuals
from slopewise.engine.search.grids import Grid
from slopewise.engine.table import Floats

# A row that is confidently wrong has almost no curvature, and would ask for a huge Newton step.
_LEAST_CURVATURE_PER_PULL = 0.2
_HALVINGS = 8
# Beyond this many numbers, their correlations cost more to find than they save.
_CORRELATED_NUMBERS = 1_500


@dataclass(frozen=True)
class Task:
    loss: Loss
    targets: Targets
    weights: Floats
    """They add up to the effective number of rows."""
    has_intercept: bool
    has_ridge: bool
    checkpoint: Callable[[], None]

    @property
    def rows(self) -> int:
        return len(self.targets)

    @property
    def is_regression(self) -> bool:
        return isinstance(self.loss, Squared)


@dataclass(frozen=True)
class Numbers:
    """The plain numeric terms, centred and scaled."""

    values: Floats
    """Terms × rows."""
    penalty_factors: Floats

    @cached_property
    def spectrum(self) -> tuple[Floats, Floats | None]:
        """Eigenvalues and eigenvectors of their mean products. None stands for the identity."""
        count, rows = self.values.shape
        if not 0 < count <= _CORRELATED_NUMBERS:
            return np.einsum("ij,ij->i", self.values, self.values) / rows, None
        variances, directions = np.linalg.eigh(self.values @ self.values.T / rows)
        return variances.clip(min=0), directions


@dataclass(frozen=True)
class Table:
    grid: Grid
    ridge: float
    smoothing: float
    weights: Floats

    @property
    def penalty(self) -> float:
        return self.grid.penalty(self.weights, self.ridge, self.smoothing)


@dataclass(frozen=True)
class Fit:
    task: Task
    numbers: Numbers
    strength: float
    """The ridge on a term whose penalty factor is 1."""
    coefficients: Floats
    """Outputs × the intercept and the numbers."""
    tables: dict[Grid, Table]
    scores: Floats
    variance: float = 1
    """Of a regression's noise."""

    @cached_property
    def row_weights(self) -> Floats:
        return self.task.weights / self.variance

    @cached_property
    def losses(self) -> tuple[Floats, Floats]:
        return self.task.loss.evaluate(self.scores, self.task.targets)

    @cached_property
    def cost(self) -> float:
        """Without the penalties."""
        return float(self.losses[0] @ self.row_weights)

    @cached_property
    def pull(self) -> Floats:
        return self.losses[1] * -self.row_weights

    @cached_property
    def residuals(self) -> Residuals:
        curvature = self.task.loss.curvature(self.scores) * self.row_weights
        if self.task.is_regression:
            return Residuals(self.pull, curvature, np.square(self.pull))
        curvature = np.maximum(curvature, _LEAST_CURVATURE_PER_PULL * np.abs(self.pull))
        alike = (self.task.weights == 1).all()
        return Residuals(self.pull, curvature, curvature if alike else curvature * self.row_weights)

    def histogram(self, grid: Grid) -> Histogram:
        own = self.tables[grid].weights if grid in self.tables else None
        return Histogram.of(grid, self.residuals, own)

    def including(self, histogram: Histogram, prior: Prior) -> "Fit":
        """Add a table, or change its prior, with one Newton step on its weights alone."""
        grid, weights = histogram.grid, histogram.weights(prior)
        old = self.tables[grid].weights if grid in self.tables else np.zeros_like(weights)
        before = self.cost + grid.penalty(old, prior.ridge, prior.smoothing)
        for _ in range(_HALVINGS):
            table = Table(grid, prior.ridge, prior.smoothing, weights)
            scores = self.scores + grid.scores(weights - old)
            moved = replace(self, tables=self.tables | {grid: table}, scores=scores)
            if moved.cost + table.penalty <= before:
                break
            weights = (weights + old) / 2
        return moved

    def excluding(self, grid: Grid) -> "Fit":
        tables = {other: table for other, table in self.tables.items() if other is not grid}
        scores = self.scores - grid.scores(self.tables[grid].weights)
        return replace(self, tables=tables, scores=scores)
