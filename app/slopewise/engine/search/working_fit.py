"""The search's working model: the user's own terms, and the tables found so far.

Its cost is a log-likelihood summed over the rows, so that evidence has one scale on every table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Targets
from slopewise.engine.families.family import Family
from slopewise.engine.objective.matrix import Matrix, fixed_width_rows
from slopewise.engine.objective.penalty import Regulariser, difference_matrix
from slopewise.engine.search.evidence import CellSums, Derivatives, Prior
from slopewise.engine.search.shapes import Grid

# A row that is confidently wrong has almost no curvature, and would ask for a huge Newton step.
_LEAST_CURVATURE_PER_RESIDUAL = 0.2
_TABLE_HALVINGS = 8
# Beyond this many numbers, their correlations cost more to find than they save.
_CORRELATED_NUMBERS = 1_500
# An iteration that expects to gain less log-likelihood than this is not made.
_SETTLED = 1e-3
_HALVINGS = 12
# A classifier's curvature is measured again after this many iterations.
_RENEWAL = 8

BlockSolve = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Likelihood:
    family: Family
    targets: Targets
    row_weights: Floats
    """They add up to the effective number of rows."""
    has_intercept: bool
    has_ridge: bool

    @property
    def rows(self) -> int:
        return len(self.targets)

    @property
    def is_quadratic(self) -> bool:
        return self.family.is_quadratic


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
class CellTable:
    grid: Grid
    ridge: float
    smoothing: float
    coef: Floats

    @property
    def penalty(self) -> float:
        return self.grid.penalty(self.coef, self.ridge, self.smoothing)


@dataclass(frozen=True)
class WorkingFit:
    likelihood: Likelihood
    numbers: Numbers
    strength: float
    """The ridge on a term whose penalty factor is 1."""
    coef: Floats
    """Outputs × the intercept and the numbers."""
    tables: dict[Grid, CellTable]
    scores: Floats
    variance: float = 1
    """Of a regression's noise."""

    @cached_property
    def row_weights(self) -> Floats:
        return self.likelihood.row_weights / self.variance

    @cached_property
    def losses(self) -> tuple[Floats, Floats]:
        return self.likelihood.family.loss(self.scores, self.likelihood.targets)

    @cached_property
    def cost(self) -> float:
        """Without the penalties."""
        return float(self.losses[0] @ self.row_weights)

    @cached_property
    def residual(self) -> Floats:
        return self.losses[1] * -self.row_weights

    @cached_property
    def derivatives(self) -> Derivatives:
        curvature = (
            self.likelihood.family.curvature(self.scores, self.likelihood.targets)
            * self.row_weights
        )
        if self.likelihood.is_quadratic:
            return Derivatives(self.residual, curvature, np.square(self.residual))
        curvature = np.maximum(curvature, _LEAST_CURVATURE_PER_RESIDUAL * np.abs(self.residual))
        alike = (self.likelihood.row_weights == 1).all()
        return Derivatives(
            self.residual, curvature, curvature if alike else curvature * self.row_weights
        )

    def cell_sums(self, grid: Grid) -> CellSums:
        own = self.tables[grid].coef if grid in self.tables else None
        return CellSums.of(grid, self.derivatives, own)

    def including(self, cell_sums: CellSums, prior: Prior) -> "WorkingFit":
        """Add a table, or change its prior, with one Newton step on its weights alone."""
        grid, coef = cell_sums.grid, cell_sums.coef(prior)
        old = self.tables[grid].coef if grid in self.tables else np.zeros_like(coef)
        before = self.cost + grid.penalty(old, prior.ridge, prior.smoothing)
        for _ in range(_TABLE_HALVINGS):
            table = CellTable(grid, prior.ridge, prior.smoothing, coef)
            scores = self.scores + grid.scores(coef - old)
            moved = replace(self, tables=self.tables | {grid: table}, scores=scores)
            if moved.cost + table.penalty <= before:
                break
            coef = (coef + old) / 2
        return moved

    def excluding(self, grid: Grid) -> "WorkingFit":
        tables = {other: table for other, table in self.tables.items() if other is not grid}
        scores = self.scores - grid.scores(self.tables[grid].coef)
        return replace(self, tables=tables, scores=scores)


def refit(fit: WorkingFit, iterations: int) -> WorkingFit:
    """Nonlinear conjugate gradients (Polak and Ribière) on all coefficients, from where they are.

    Each table's own Hessian is its preconditioner. Overlapping tables must share what they explain,
    which takes a few warm iterations after each change, and not an optimum.
    """
    tables = list(fit.tables.values())
    bounds = np.cumsum([0, fit.coef.shape[1], *(table.grid.size for table in tables)])
    blocks = [slice(start, stop) for start, stop in pairwise(bounds)]
    coef = np.hstack([fit.coef, *(table.coef for table in tables)])
    matrix, penalty = _matrix(fit, tables, blocks[1:]), _penalty(fit, tables, blocks[1:])
    fit, coef = _descend(fit, coef, matrix, penalty, blocks, iterations)
    moved = {
        table.grid: replace(table, coef=coef[:, block])
        for table, block in zip(tables, blocks[1:], strict=True)
    }
    return replace(fit, coef=coef[:, blocks[0]], tables=moved)


def _descend(
    fit: WorkingFit,
    coef: Floats,
    matrix: Matrix,
    penalty: Regulariser,
    blocks: Sequence[slice],
    iterations: int,
) -> tuple[WorkingFit, Floats]:
    for iteration in range(iterations):
        if iteration == 0 or (iteration % _RENEWAL == 0 and not fit.likelihood.is_quadratic):
            solvers = _solvers(fit)
            direction, last_downhill, last_gain = np.zeros_like(coef), 0 * coef, np.inf
        penalty_gradient = penalty.gradient(coef)
        downhill = matrix.sums(fit.residual) - penalty_gradient
        steps = zip(solvers, blocks, strict=True)
        steepest = np.hstack([solve(downhill[:, block]) for solve, block in steps])
        if (gain := float(np.vdot(downhill, steepest))) < _SETTLED:
            break
        momentum = max((gain - np.vdot(last_downhill, steepest)) / last_gain, 0)
        direction, last_downhill, last_gain = steepest + momentum * direction, downhill, gain
        change = matrix.scores(direction)
        slope, curvature = (
            np.vdot(direction, penalty_gradient),
            np.vdot(direction, penalty.gradient(direction)),
        )
        rate = np.vdot(downhill, direction) / (_curvature_along(fit, change) + curvature)
        for _ in range(_HALVINGS):
            moved = replace(fit, scores=fit.scores + rate * change)
            if moved.cost + rate * slope + rate**2 / 2 * curvature <= fit.cost:
                fit, coef = moved, coef + rate * direction
                break
            rate /= 2
    return fit, coef


def _curvature_along(fit: WorkingFit, change: Floats) -> float:
    by_row = fit.likelihood.family.curvature_along(fit.scores, fit.likelihood.targets, change)
    return float(by_row @ fit.row_weights) + 1e-300


def _matrix(fit: WorkingFit, tables: Sequence[CellTable], blocks: Sequence[slice]) -> Matrix:
    shape, first = (len(tables), fit.likelihood.rows), fit.coef.shape[1]
    positions, values = np.empty(shape, np.int32), np.ones(shape)
    for index, (table, block) in enumerate(zip(tables, blocks, strict=True)):
        positions[index] = table.grid.cells + (block.start - first)
        if table.grid.values is not None:
            values[index] = table.grid.values
    width = sum(table.grid.size for table in tables)
    return Matrix(fit.numbers.values, fixed_width_rows(positions.T, values.T, width))


def _penalty(fit: WorkingFit, tables: Sequence[CellTable], blocks: Sequence[slice]) -> Regulariser:
    ridges = [np.zeros(1), fit.strength * fit.numbers.penalty_factors]
    ridges += [np.full(table.grid.size, table.ridge) for table in tables]
    l2 = np.concatenate(ridges)
    smoothed = [
        (table.grid.pairs + block.start, table.smoothing)
        for table, block in zip(tables, blocks, strict=True)
    ]
    return Regulariser(np.zeros_like(l2), l2, difference_matrix(smoothed, np.ones_like(l2)))


def _solvers(fit: WorkingFit) -> list[BlockSolve]:
    curvature = fit.derivatives.curvature
    totals = curvature.sum(axis=1, keepdims=True) + 1e-9
    variances, directions = fit.numbers.spectrum
    factors = fit.numbers.penalty_factors
    ridges = fit.strength * (factors if directions is None else factors @ np.square(directions))
    stiffness = totals * (variances + 1e-12) + ridges

    def solve_numbers(sums: Floats) -> Floats:
        if directions is None:
            solved = sums[:, 1:] / stiffness
        else:
            solved = (sums[:, 1:] @ directions / stiffness) @ directions.T
        return np.hstack([sums[:, :1] / totals * fit.likelihood.has_intercept, solved])

    factored = (
        table.grid.factor(table.grid.sums(curvature, 2), table.ridge + 1e-9, table.smoothing)
        for table in fit.tables.values()
    )
    return [solve_numbers, *(factor.solve for factor in factored)]
