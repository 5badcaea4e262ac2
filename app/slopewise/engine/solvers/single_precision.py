"""The whole Hessian of wide least squares, in single precision.

Crosses that overlap leave valleys that only the penalty slopes, and descent that takes terms as
uncorrelated needs a thousand steps to cross them. A rough factor of the true Hessian needs a few.
"""

from functools import partial

import numpy as np
from scipy.linalg.lapack import spotrf, spotrs
from scipy.sparse import csr_array, diags_array, hstack

from slopewise.engine.cost.objective import Objective
from slopewise.engine.cost.row_loss import RowLoss, Weighing
from slopewise.engine.design import Block
from slopewise.engine.table import Floats

# The factor of this many weights takes 200 MB and about as long as 400 passes.
_WIDEST = 7_000
_MOST_TERMS_IN_A_ROW = 150


class SingleCurvature:
    def __init__(self, objective: Objective) -> None:
        data, self._free = objective.data, objective.free
        assert isinstance(data, RowLoss)
        hessian = data.design.reduce(partial(_gram, data.weighing)) / data.total
        hessian = (hessian + objective.penalty.sparse_hessian)[self._free][:, self._free]
        self._scales = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1) ** -0.5
        scaling = diags_array(self._scales)
        scaled = (scaling @ hessian @ scaling).astype(np.float32)
        for nudge in (1e-5, 1e-3, 1):
            matrix = scaled.toarray()
            np.fill_diagonal(matrix, 1 + nudge)
            self._factor, failed = spotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
            if not failed:
                return

    @staticmethod
    def suits(objective: Objective) -> bool:
        recipe, penalty = objective.recipe, objective.penalty
        small = recipe.width <= _WIDEST and len(recipe.parts) <= _MOST_TERMS_IN_A_ROW
        smoothed = penalty.differences is not None and not penalty.has_l1
        return objective.is_quadratic and isinstance(objective.data, RowLoss) and small and smoothed

    def solve(self, gradient: Floats) -> Floats:
        scaled = gradient[0, self._free] * self._scales
        size = np.abs(scaled).max() or 1  # Single precision has a narrow range.
        solution = spotrs(self._factor, (scaled / size).astype(np.float32), lower=True)[0]
        direction = np.zeros_like(gradient)
        direction[0, self._free] = solution * (self._scales * size)
        return direction


def _gram(weighing: Weighing, block: Block) -> csr_array:
    matrix, weights = block.matrix, weighing.of(block)
    dense = csr_array(np.vstack([np.ones(matrix.rows), matrix.numeric]).T)
    terms = hstack([dense, matrix.keyed], format="csr")
    return csr_array(terms.T.tocsr() @ (terms if weights is None else diags_array(weights) @ terms))
