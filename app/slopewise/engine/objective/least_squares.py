"""L(θ) = ½ cᵀGc with c = (θ, −1) and G = [X y]ᵀW[X y]/Σw: least squares from its Gram matrix.

G is (terms + 1) square, with y centred. After the one pass that forms it, an iteration costs
terms² and not rows × terms. `plain_loss_and_gradient` is the same thing written on the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lstsq
from scipy.linalg.lapack import dpocon, dpotrf, dpstrf

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.family import Family
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.loss import DEPENDENT, MeanLoss, RowLoss, RowWeighting, Spectrum
from slopewise.engine.objective.penalty import Regulariser

# A solve from sums of products loses as many digits as their condition number has. A penalised
# fit can spare more: what it loses lies in directions that change no prediction.
_WORST_UNPENALISED = 1e6
_WORST_PENALISED = 1e11


@dataclass(frozen=True)
class GramLoss(MeanLoss):
    design: Design
    family: Family
    grams: Floats
    """Sums of products, fold by fold."""
    folds: Mask | None = None
    qr_factor: Floats | None = None

    @classmethod
    def of(cls, design: Design, family: Family) -> "GramLoss":
        return cls(design, family, design.reduce(partial(_grams, design.folds, design.target_mean)))

    def within(self, folds: Mask) -> "GramLoss":
        return GramLoss(self.design, self.family, self.grams, folds)

    @property
    def by_rows(self) -> RowLoss:
        return RowLoss(self.design, self.family, RowWeighting(folds=self.folds))

    @cached_property
    def gram(self) -> Floats:
        """G."""
        total: Floats = (self.grams if self.folds is None else self.grams[self.folds]).sum(axis=0)
        return total / float(total[0, 0])

    @property
    def gram_at_hand(self) -> Floats:
        return self.gram[:-1, :-1]

    @cached_property
    def factor(self) -> Floats:
        """F with FᵀF = G, by pivoted Cholesky: a few rows that stand for all."""
        if self.qr_factor is not None:
            return self.qr_factor
        norms = np.sqrt(self.gram.diagonal())
        norms[norms == 0] = 1
        triangle, pivots, rank, _ = dpstrf(self.gram / np.outer(norms, norms), tol=1e-15)
        factor: Floats = np.triu(triangle[:rank])[:, np.argsort(pivots)] * norms
        return factor

    def value(self, coef: Floats) -> float:
        [extended] = self._extended(coef)
        return max(0.5 * float(extended @ self.gram @ extended), 0)

    def value_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        # ½|Fc|² stays smooth near a perfect fit, where the quadratic form is noise.
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = self._extended(coef) @ self.factor.T
            return 0.5 * float(np.vdot(residuals, residuals)), (residuals @ self.factor)[:, :-1]

    def gradient(self, coef: Floats) -> Floats:
        return (self._extended(coef) @ self.gram)[:, :-1]

    def values(self, candidates: Floats) -> Floats:
        values: Floats = 0.5 * np.square(self._extended(candidates) @ self.factor.T).sum(axis=1)
        return values

    def hessian(self, coef: Floats, *, rough: bool = False) -> Floats:
        return self.gram[:-1, :-1]

    def hessian_edges(self, coef: Floats) -> tuple[Floats, Floats]:
        return self.gram[:1, :-1], self.gram.diagonal()[None, :-1]

    def gram_times(self, vector: Floats) -> Floats:
        return vector @ self.gram[:-1, :-1]

    def spectrum(self, coef: Floats, free: Mask) -> Spectrum:
        """Takes it from F's singular values, which keep twice the digits of G's eigenvalues."""
        norms = np.sqrt(self.gram.diagonal()[:-1][free].clip(min=1e-300))
        _, sizes, directions = np.linalg.svd(self.factor[:, :-1][:, free] / norms)
        return Spectrum(norms, np.pad(sizes, (0, len(norms) - len(sizes))), directions, DEPENDENT)

    def conditioned(self, penalty: Regulariser) -> "GramLoss":
        """Makes one more pass, for F by QR, if the terms are too nearly dependent for G."""
        if not penalty.is_smooth or self.folds is not None:
            return self
        design, matrix = self.design, self.gram.copy()
        matrix[:-1, :-1] += penalty.dense_hessian()
        # Unpenalised, the target counts too: a near-perfect fit needs QR for its tiny residual.
        used = np.append(design.layout.free, penalty.is_zero) & (matrix.diagonal() > 0)
        worst = _WORST_UNPENALISED if penalty.is_zero else _WORST_PENALISED
        if _condition(matrix[np.ix_(used, used)]) < worst:
            return self
        triangle = design.reduce(partial(_triangle, design.target_mean), _stacked)
        return replace(self, qr_factor=triangle / np.sqrt(design.totals.sum()))

    def solve_by_qr(self, penalty: Regulariser) -> Floats | None:
        """Solves by QR, for the smallest of any equally good coefficients on standardised terms."""
        if (factor := self.qr_factor) is None:
            return None
        layout, mean = self.design.layout, self.design.target_mean
        roots = [np.diag(np.sqrt(penalty.l2))] if penalty.l2.any() else []
        roots += [] if penalty.differences is None else [penalty.differences.toarray()]
        rows = np.vstack([factor[:, :-1], *roots])[:, layout.free]
        targets, coef = np.zeros(len(rows)), np.zeros((1, layout.width))
        targets[: len(factor)] = factor[:, -1]
        if layout.intercept:
            coef[0, 0] = mean
        else:
            targets[: len(factor)] += mean * factor[:, 0]
        norms = np.linalg.norm(rows, axis=0)
        norms[norms == 0] = 1
        rows /= norms
        solution = np.zeros(len(norms))
        for _ in range(2):
            solution += lstsq(rows, targets - rows @ solution, DEPENDENT, lapack_driver="gelsy")[0]
        coef[0, layout.free] += solution / norms
        return coef

    def _extended(self, coef: Floats) -> Floats:
        """Returns c, which turns the terms and the centred target into residuals."""
        extended = np.empty((len(coef), coef.shape[1] + 1))
        extended[:, :-1], extended[:, -1] = coef, -1
        extended[:, 0] -= self.design.target_mean
        return extended


def _grams(folds: int, center: float, block: Block) -> Floats:
    size = block.matrix.width + 1
    grams = np.zeros((folds + 1, size, size))
    for fold, rows in block.by_fold():
        grams[fold] = rows.matrix.gram(rows.row_weights, _left_to_fit(rows, center))
    return grams


def _left_to_fit(block: Block, center: float) -> Floats:
    """Returns the centred target, less what any fixed weights already add to each score."""
    centred: Floats = block.targets - center
    return centred if block.matrix.offsets is None else centred - block.matrix.offsets


def _triangle(center: float, block: Block) -> Floats:
    size, roots, targets = (
        block.matrix.width + 1,
        np.sqrt(block.row_weights_or_ones),
        _left_to_fit(block, center),
    )
    triangle, step = np.zeros((0, size)), max(4 * size, 2_000)
    for start in range(0, block.matrix.rows, step):
        rows = slice(start, start + step)
        triangle = _stacked(triangle, (block.matrix.expand(rows, targets) * roots[rows]).T)
    return triangle


def _stacked(upper: Floats, lower: Floats) -> Floats:
    rows = np.vstack([upper, lower])
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) else rows


def _condition(matrix: Floats) -> float:
    if not len(matrix):
        return 1
    norms = np.sqrt(matrix.diagonal())
    standard = matrix / np.outer(norms, norms)
    factor, failed = dpotrf(standard)
    reciprocal = 0 if failed else dpocon(factor, np.abs(standard).sum(axis=0).max())[0]
    return float(1 / reciprocal) if reciprocal else np.inf
