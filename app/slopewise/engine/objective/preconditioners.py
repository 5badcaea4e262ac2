"""P ≈ (∇²J)⁻¹, which turns a gradient (outputs × terms) into a good direction."""

from functools import partial
from typing import Protocol

import numpy as np
from scipy.sparse import coo_array, csc_array, csr_array, diags_array, hstack
from scipy.sparse.linalg import splu

from slopewise.engine.data.table import Floats
from slopewise.engine.families.family import Family
from slopewise.engine.objective.design import Block
from slopewise.engine.objective.hessian import Cholesky, DenseHessian
from slopewise.engine.objective.loss import MeanLoss, RowLoss, RowWeighting
from slopewise.engine.objective.penalty import Regulariser, levelled
from slopewise.engine.terms.expressions import conditions

# Up to this many numeric terms, a wide model's preconditioner still knows how they correlate.
_CORRELATED_TERMS = 400
# Beyond this many, rules get a block for each output, up to this many numbers in all.
_MANY_TERMS, _BLOCK_SIZE = 50, 40_000_000
# A block's correlations come from this many draws a term, and are shrunk to this share.
_DRAWS_PER_TERM, _TRUST = 3, 0.998
# The single-precision factor of this many terms takes 200 MB and about as long as 400 passes.
_WIDEST = 7_000
_MOST_TERMS_IN_A_ROW = 150
_HESSIAN_ROWS_PER_TERM = 40
# Up to this many coefficients, the couplings are worth measuring however many classes there are.
_CHEAP_DENSE = 700
_MANY_CLASSES, _WIDEST_BLOCK, _ROWS_PER_TERM, _BLOCK_FLOOR = 8, 200, 100, 1e-3


class Preconditioner(Protocol):
    def solve(self, gradient: Floats) -> Floats:
        """P times a gradient."""


def dense_hessian(
    loss: MeanLoss, penalty: Regulariser, coef: Floats, *, sampled: bool
) -> DenseHessian:
    """∇²J itself, from every row or from the sample."""
    source = loss.sampled if sampled else loss
    hessian = source.hessian(coef, rough=sampled and not penalty.is_zero).copy()
    width, ridge, design = coef.shape[1], penalty.dense_hessian(), loss.design
    for start in range(0, len(hessian), width):
        block = hessian[start : start + width, start : start + width]
        # A sample can miss a rare level, which would then seem to cost nothing to move.
        unsampled = (block.diagonal() == 0) * (source is not loss)
        block += ridge + np.diag(design.moments.square * (unsampled * block[0, 0] + 1e-14))
    free = np.tile(design.layout.free, (len(coef), 1))
    return DenseHessian(
        hessian if free.all() else hessian[np.ix_(free.ravel(), free.ravel())], free
    )


class SparsePreconditioner:
    """Jacobi on centred terms, with the penalty exact: cheap at any width.

    With `correlated`, it also knows how the numeric terms correlate.
    """

    def __init__(
        self, loss: MeanLoss, penalty: Regulariser, coef: Floats, *, correlated: bool
    ) -> None:
        layout = loss.design.layout
        sums, squares = loss.hessian_edges(coef)
        self._free, self._totals = layout.free, sums[:, :1].clip(min=1e-14)
        self._means = sums / self._totals * layout.intercept * layout.free
        self._means[:, 0] = 0
        floor = 1e-10 * loss.design.moments.square
        variances = np.maximum(squares - self._totals * self._means**2, floor)
        self._diagonals = np.where(variances + penalty.l2 > 0, variances + penalty.l2, 1)
        self._numeric, self._blocks = slice(1, 1 + len(layout.numeric)), None
        if correlated and _MANY_TERMS < len(layout.numeric) <= (_BLOCK_SIZE / len(coef)) ** 0.5:
            own = variances[:, self._numeric], penalty.diagonal[self._numeric]
            self._blocks = (
                _numeric_blocks(loss, coef, *own)
                if any(conditions(g.value) for g in layout.numeric)
                else None
            )
        correlation = _correlation(loss) if correlated and self._blocks is None else None
        self._factors = None
        if correlation is not None or penalty.differences is not None:
            self._factors = [splu(self._matrix(penalty, v, correlation)) for v in variances]
        self._sums_to_zero = penalty.is_smooth and loss.family.couples_outputs
        self._floating = penalty.floating_groups(layout)

    def solve(self, gradient: Floats) -> Floats:
        # Adding a constant to all of a group's cells, or to all classes, changes no prediction, and
        # at the optimum those weights sum to zero. Steps stay in that plane, off the slow valleys.
        gradient = gradient - (gradient.mean(axis=0) if self._sums_to_zero else 0)
        for cells in self._floating:
            excess = gradient[:, cells].sum(axis=1, keepdims=True) - gradient[:, :1]
            gradient[:, cells] -= excess / (cells.stop - cells.start)
        direction = self._solve_centred(gradient - gradient[:, :1] * self._means) * self._free
        direction[:, 0] -= (direction * self._means).sum(axis=1)
        direction = levelled(direction, self._floating)
        return direction - direction.mean(axis=0) if self._sums_to_zero else direction

    def _solve_centred(self, gradient: Floats) -> Floats:
        if self._factors is None:
            solved = gradient / self._diagonals
        else:
            solved = np.array([lu.solve(g) for lu, g in zip(self._factors, gradient, strict=True)])
        for output, (factor, scales) in enumerate(self._blocks or ()):
            own = output, self._numeric
            solved[own] = factor.solve(gradient[own] * scales) * scales
        return solved

    def _matrix(
        self, penalty: Regulariser, variances: Floats, correlation: coo_array | None
    ) -> csc_array:
        free, deviations = diags_array(self._free * 1.0), diags_array(np.sqrt(variances))
        matrix = diags_array(np.where(variances > 0, variances, 0)) + penalty.sparse_hessian
        if correlation is not None:
            matrix = matrix + deviations @ correlation @ deviations
        matrix = free @ matrix @ free
        diagonal = matrix.diagonal()
        return csc_array(matrix + diags_array(np.where(diagonal > 0, 1e-10 * diagonal, 1)))


def _numeric_blocks(
    loss: MeanLoss, coef: Floats, variances: Floats, ridges: Floats
) -> list[tuple[Cholesky, Floats]]:
    """By output: a Cholesky factor of the numeric terms' scaled Hessian, and the scales.

    Rules overlap, and overlap differently among the rows where each class is in doubt. So their
    correlations come from rows of the sample that are taken in proportion to their curvature.
    """
    block, blocks = loss.design.sample_block, []
    numeric, row_weights = block.matrix.numeric, loss.by_rows.weighting.of(block)
    curvatures = loss.family.curvature(block.matrix.scores(coef), block.targets)
    curvatures = curvatures * (1 if row_weights is None else row_weights) + 1e-300
    sizes = np.sqrt(loss.design.moments.square[1 : 1 + len(numeric)]) + 1e-300
    terms = np.ascontiguousarray((numeric / sizes[:, None]).T, np.float32)
    marks = (np.arange(_DRAWS_PER_TERM * len(numeric)) + 0.5) / (_DRAWS_PER_TERM * len(numeric))
    for curvature, variance in zip(curvatures, variances, strict=True):
        running = curvature.cumsum()
        rows, counts = np.unique(running.searchsorted(marks * running[-1]), return_counts=True)
        shares, taken = (counts / counts.sum()).astype(np.float32), terms[rows]
        taken -= shares @ taken
        taken *= np.sqrt(shares)[:, None]
        products = (taken.T @ taken).astype(np.float64)
        scales = (variance + ridges + 1e-300) ** -0.5
        lengths = np.sqrt(_TRUST * variance / (products.diagonal() + 1e-6)) * scales
        products *= lengths * lengths[:, None]
        np.fill_diagonal(products, 1)
        blocks.append((Cholesky(products), scales))
    return blocks


def _correlation(loss: MeanLoss) -> coo_array | None:
    """Between different numeric terms, in the sample, and shrunk a little for safety."""
    layout = loss.design.layout
    if not 1 < len(layout.numeric) <= _CORRELATED_TERMS:
        return None
    products = loss.design.numeric_gram[1:, 1:]
    norms = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    correlation = 0.999 * products / np.outer(norms, norms)
    np.fill_diagonal(correlation, 0)
    rows, columns = np.nonzero(correlation)
    return coo_array((correlation[rows, columns], (rows + 1, columns + 1)), (layout.width,) * 2)


class BlockJacobi:
    """Each output's own Hessian, from the sample: outputs × terms × terms.

    Among many classes each probability is small, so the couplings, which cost as many times more
    to measure as there are classes, add little.
    """

    def __init__(self, loss: MeanLoss, penalty: Regulariser, coef: Floats) -> None:
        sampled, design = loss.sampled.by_rows, loss.design
        self._free, self._floating = design.layout.free, penalty.floating_groups(design.layout)
        sizes = np.sqrt(np.where(design.moments.square > 0, design.moments.square, 1))
        work = partial(_own_hessians, sampled.family, sampled.weighting, coef, sizes)
        hessians = sampled.design.reduce(work) / sampled.total * np.outer(sizes, sizes)
        # A sample can miss a rare level, which would then seem to cost nothing to move.
        floor = np.diag(design.moments.square) * hessians[:, :1, :1] * _BLOCK_FLOOR
        free = np.ix_(self._free, self._free)
        self._factors = [
            Cholesky(each[free]) for each in hessians + floor + penalty.dense_hessian()
        ]

    @staticmethod
    def suits(loss: MeanLoss, penalty: Regulariser) -> bool:
        family, design = loss.family, loss.design
        many = family.couples_outputs and family.outputs >= _MANY_CLASSES and penalty.is_smooth
        width = design.layout.width
        return (
            many
            and _CHEAP_DENSE / family.outputs < width <= _WIDEST_BLOCK
            and design.rows > _ROWS_PER_TERM * width
        )

    def solve(self, gradient: Floats) -> Floats:
        direction, centred = np.zeros_like(gradient), gradient - gradient.mean(axis=0)
        for row, factor, own in zip(direction, self._factors, centred, strict=True):
            row[self._free] = factor.solve(own[self._free])
        return levelled(direction - direction.mean(axis=0), self._floating)


class Float32Cholesky:
    """The whole Hessian of wide least squares, factored in single precision.

    Crosses that overlap leave valleys that only the penalty slopes, and descent that takes terms
    as uncorrelated needs a thousand steps to cross them. A rough factor of the Hessian needs a few.
    """

    def __init__(self, loss: RowLoss, penalty: Regulariser) -> None:
        self._free = loss.design.layout.free
        hessian = loss.design.reduce(partial(_sparse_gram, loss.weighting)) / loss.total
        hessian = (hessian + penalty.sparse_hessian)[self._free][:, self._free]
        self._scales = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1) ** -0.5
        scaling = diags_array(self._scales)
        scaled = (scaling @ hessian @ scaling).astype(np.float32)
        self._factor = Cholesky(scaled.toarray(), jitter=1e-5)

    @staticmethod
    def suits(loss: MeanLoss, penalty: Regulariser) -> bool:
        layout = loss.design.layout
        small = layout.width <= _WIDEST and len(layout.groups) <= _MOST_TERMS_IN_A_ROW
        smoothed = penalty.differences is not None and penalty.is_smooth
        return loss.family.is_quadratic and loss.gram_at_hand is None and small and smoothed

    def solve(self, gradient: Floats) -> Floats:
        scaled = gradient[0, self._free] * self._scales
        size = np.abs(scaled).max() or 1  # Single precision has a narrow range.
        solution = self._factor.solve((scaled / size).astype(np.float32))
        direction = np.zeros_like(gradient)
        direction[0, self._free] = solution * (self._scales * size)
        return direction


def _sparse_gram(weighting: RowWeighting, block: Block) -> csr_array:
    matrix, row_weights = block.matrix.plain, weighting.of(block)
    dense = csr_array(np.vstack([np.ones(matrix.rows), matrix.numeric]).T)
    terms = hstack([dense, matrix.keyed], format="csr")
    weighted = terms if row_weights is None else diags_array(row_weights) @ terms
    return csr_array(terms.T.tocsr() @ weighted)


def _own_hessians(
    family: Family, weighting: RowWeighting, coef: Floats, sizes: Floats, block: Block
) -> Floats:
    """Xᵀ diag(w · ∂²ℓ/∂zₖ²) X for each output k, with each term divided by its size."""
    stride = max(block.matrix.rows // (_HESSIAN_ROWS_PER_TERM * block.matrix.width), 1)
    block = block.take(np.arange(0, block.matrix.rows, stride))
    matrix, row_weights = block.matrix, weighting.of(block)
    curvatures = family.curvature(matrix.scores(coef), block.targets).clip(min=1e-12)
    scale = 1 if row_weights is None else row_weights.max(initial=0) or 1
    roots = np.sqrt(curvatures if row_weights is None else curvatures * (row_weights / scale))
    hessians = np.zeros((len(coef), matrix.width, matrix.width))
    for rows in matrix.tiles(2 * matrix.width):
        terms = (matrix.expand(rows) / sizes[:, None]).astype(np.float32)
        for hessian, root in zip(hessians, roots[:, rows].astype(np.float32), strict=True):
            tile = terms * root
            hessian += tile @ tile.T
    return hessians * (scale * stride)
