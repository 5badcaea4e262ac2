"""Least squares with its rows compressed away. After one pass, an iteration costs d², not n·d."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg.lapack import dpstrf

from slopewise.engine.cost.losses import Squared
from slopewise.engine.design import Block, Design
from slopewise.engine.table import Floats, Mask


@dataclass(frozen=True)
class SquaresLoss:
    """The mean squared loss, from sums of products of the terms and the centred target."""

    design: Design
    grams: Floats
    """One matrix of sums per fold, or a single one for all rows."""
    exact_factor: Floats | None = None

    loss = Squared()

    @classmethod
    def of(cls, design: Design) -> "SquaresLoss":
        return cls(design, design.reduce(partial(_grams, design.folds, design.target_mean)))

    @property
    def sampled(self) -> "SquaresLoss":
        return self

    def within(self, folds: Mask) -> "SquaresLoss":
        return SquaresLoss(self.design, self.grams[folds])

    def by_qr(self) -> "SquaresLoss":
        """One more pass, for terms so nearly dependent that their products lose too many digits."""
        design = self.design
        triangle = design.reduce(partial(_triangle, design.target_mean), _stacked)
        return replace(self, exact_factor=triangle / np.sqrt(design.totals.sum()))

    @cached_property
    def gram(self) -> Floats:
        """Mean products. The centred target comes after the last term."""
        total: Floats = self.grams.sum(axis=0)
        return total / float(total[0, 0])

    @cached_property
    def factor(self) -> Floats:
        """A few rows that stand for all: factorᵀ·factor = gram."""
        if self.exact_factor is not None:
            return self.exact_factor
        norms = np.sqrt(self.gram.diagonal())
        norms[norms == 0] = 1
        triangle, pivots, rank, _ = dpstrf(self.gram / np.outer(norms, norms), tol=1e-15)
        factor: Floats = np.triu(triangle[:rank])[:, np.argsort(pivots)] * norms
        return factor

    def with_target(self, weights: Floats) -> Floats:
        """Coefficients that turn the terms and the centred target into residuals."""
        coefficients = np.empty((len(weights), weights.shape[1] + 1))
        coefficients[:, :-1], coefficients[:, -1] = weights, -1
        coefficients[:, 0] -= self.design.target_mean
        return coefficients

    def cost(self, weights: Floats) -> float:
        [coefficients] = self.with_target(weights)
        return max(0.5 * float(coefficients @ self.gram @ coefficients), 0)

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        # A sum of squares stays smooth near a perfect fit, where the quadratic form is noise.
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = self.with_target(weights) @ self.factor.T
            return 0.5 * float(np.vdot(residuals, residuals)), (residuals @ self.factor)[:, :-1]

    def hessian(self, weights: Floats, *, rough: bool = False) -> Floats:
        return self.gram[:-1, :-1]

    def curved_moments(self, weights: Floats) -> tuple[Floats, Floats]:
        return self.gram[:1, :-1], self.gram.diagonal()[None, :-1]

    def gram_times(self, vector: Floats) -> Floats:
        return vector @ self.gram[:-1, :-1]


def _grams(folds: int, center: float, block: Block) -> Floats:
    size = block.matrix.width + 1
    grams = np.zeros((folds + 1, size, size))
    present = np.unique(block.folds)
    for fold in present:
        rows = block if len(present) == 1 else block.take(np.flatnonzero(block.folds == fold))
        grams[fold] = rows.matrix.gram(rows.weights, rows.targets - center)
    return grams


def _triangle(center: float, block: Block) -> Floats:
    size, roots, targets = (
        block.matrix.width + 1,
        np.sqrt(block.row_weights),
        block.targets - center,
    )
    triangle, step = np.zeros((0, size)), max(4 * size, 2_000)
    for start in range(0, block.matrix.rows, step):
        rows = slice(start, start + step)
        triangle = _stacked(triangle, (block.matrix.expand(rows, targets) * roots[rows]).T)
    return triangle


def _stacked(upper: Floats, lower: Floats) -> Floats:
    rows = np.vstack([upper, lower])
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) else rows
