"""Approximations of J's second derivatives, which turn a gradient into a good direction."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.sparse import coo_array, csc_array, diags_array
from scipy.sparse.linalg import splu

from slopewise.engine.cost.losses import Softmax
from slopewise.engine.cost.objective import Objective
from slopewise.engine.table import Floats, Mask

# Up to this many numeric terms, a wide model's curvature still knows how they correlate.
_CORRELATED_TERMS = 400


class Curvature(Protocol):
    def solve(self, gradient: Floats) -> Floats:
        """About the inverse of J's Hessian, times a gradient."""


class Cholesky:
    """Solves with a positive semi-definite matrix, nudged just enough to be definite."""

    def __init__(self, matrix: Floats) -> None:
        diagonal = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1)
        for nudge in (1e-12, 1e-9, 1e-6, 1e-3, 1):
            nudged = matrix.copy()
            nudged.flat[:: len(matrix) + 1] = diagonal * (1 + nudge)
            # Transposed, it is the same matrix in the order that LAPACK can work on in place.
            self.factor, failed = dpotrf(nudged.T, lower=True, overwrite_a=True, clean=False)
            if not failed:
                return

    def solve(self, vector: Floats) -> Floats:
        solution: Floats = dpotrs(self.factor, vector, lower=True)[0] if len(vector) else vector
        return solution


@dataclass(frozen=True)
class FullCurvature:
    """The whole Hessian of the smooth part of J, over the free weights."""

    matrix: Floats
    free: Mask
    """Outputs × terms."""
    _last: dict[bytes, Cholesky] = field(default_factory=dict)

    @classmethod
    def of(cls, objective: Objective, weights: Floats, *, sampled: bool) -> "FullCurvature":
        data = objective.data.sampled if sampled else objective.data
        hessian = data.hessian(weights, rough=sampled and not objective.penalty.is_zero).copy()
        width, penalty = weights.shape[1], objective.penalty.dense_hessian()
        moments = objective.data.design.moments
        for start in range(0, len(hessian), width):
            block = hessian[start : start + width, start : start + width]
            # A sample can miss a rare level, which would then seem to cost nothing to move.
            unsampled = (block.diagonal() == 0) * (data is not objective.data)
            block += penalty + np.diag(moments.square * (unsampled * block[0, 0] + 1e-14))
        free = np.tile(objective.free, (len(weights), 1))
        return cls(hessian if free.all() else hessian[np.ix_(free.ravel(), free.ravel())], free)

    def solve(self, gradient: Floats) -> Floats:
        direction = np.zeros_like(gradient)
        direction[self.free] = self._cholesky.solve(gradient[self.free])
        return direction

    def among(self, chosen: Mask) -> Cholesky:
        """The factor for some of the free weights. The last is kept, as it is often asked again."""
        key = chosen.tobytes()
        if key not in self._last:
            self._last.clear()
            self._last[key] = Cholesky(self.matrix.compress(chosen, 0).compress(chosen, 1))
        return self._last[key]

    @cached_property
    def _cholesky(self) -> Cholesky:
        return Cholesky(self.matrix)


class LightCurvature:
    """Centred terms taken as uncorrelated, with the penalty exact: cheap at any width."""

    def __init__(self, objective: Objective, weights: Floats, *, correlated: bool) -> None:
        recipe, penalty = objective.recipe, objective.penalty
        sums, squares = objective.data.curved_moments(weights)
        self._free, self._totals = recipe.free, sums[:, :1].clip(min=1e-14)
        self._means = sums / self._totals * recipe.intercept * recipe.free
        self._means[:, 0] = 0
        floor = 1e-10 * objective.data.design.moments.square
        variances = np.maximum(squares - self._totals * self._means**2, floor)
        self._diagonals = np.where(variances + penalty.l2 > 0, variances + penalty.l2, 1)
        correlation = _correlation(objective) if correlated else None
        self._factors = None
        if correlation is not None or penalty.differences is not None:
            self._factors = [splu(self._matrix(objective, v, correlation)) for v in variances]
        self._sums_to_zero = not penalty.has_l1 and isinstance(objective.data.loss, Softmax)
        self._objective = objective

    def solve(self, gradient: Floats) -> Floats:
        # Adding a constant to all of a group's cells, or to all classes, changes no prediction, and
        # at the optimum those weights sum to zero. Steps stay in that plane, off the slow valleys.
        gradient = gradient - gradient.mean(axis=0) * self._sums_to_zero
        for cells in self._objective.floating_groups:
            excess = gradient[:, cells].sum(axis=1, keepdims=True) - gradient[:, :1]
            gradient[:, cells] -= excess / (cells.stop - cells.start)
        direction = self._solve_centred(gradient - gradient[:, :1] * self._means) * self._free
        direction[:, 0] -= (direction * self._means).sum(axis=1)
        direction = self._objective.levelled(direction)
        centred: Floats = direction - direction.mean(axis=0) * self._sums_to_zero
        return centred

    def _solve_centred(self, gradient: Floats) -> Floats:
        if self._factors is None:
            return gradient / self._diagonals
        return np.array([lu.solve(row) for lu, row in zip(self._factors, gradient, strict=True)])

    def _matrix(
        self, objective: Objective, variances: Floats, correlation: coo_array | None
    ) -> csc_array:
        free, deviations = diags_array(self._free * 1.0), diags_array(np.sqrt(variances))
        matrix = (
            diags_array(np.where(variances > 0, variances, 0)) + objective.penalty.sparse_hessian
        )
        if correlation is not None:
            matrix = matrix + deviations @ correlation @ deviations
        matrix = free @ matrix @ free
        diagonal = matrix.diagonal()
        return csc_array(matrix + diags_array(np.where(diagonal > 0, 1e-10 * diagonal, 1)))


def _correlation(objective: Objective) -> coo_array | None:
    """Between different numeric terms, in the sample, and shrunk a little for safety."""
    recipe = objective.recipe
    if not 1 < len(recipe.numeric) <= _CORRELATED_TERMS:
        return None
    products = objective.data.design.numeric_gram[1:, 1:]
    norms = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlation = 0.999 * products / np.outer(norms, norms)
    np.fill_diagonal(correlation, 0)
    rows, columns = np.nonzero(correlation)
    return coo_array((correlation[rows, columns], (rows + 1, columns + 1)), (recipe.width,) * 2)
