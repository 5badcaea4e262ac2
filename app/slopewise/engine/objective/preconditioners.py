"""P ≈ (∇²J)⁻¹, which turns a gradient (outputs × terms) into a good direction.

A preconditioner is made in two stages. Measuring the curvature reads rows, and does not depend on
the penalty's strength. Factoring it does, and reads no row. So one measurement serves many
strengths. There are two kinds: the whole Hessian, here, and the sparse one in `schur`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.hessian import DenseHessian, among
from slopewise.engine.objective.loss import MeanLoss
from slopewise.engine.objective.penalty import Regulariser


class Preconditioner(Protocol):
    def solve(self, gradient: Floats) -> Floats:
        """Returns P times a gradient."""


class Curvature(Protocol):
    """What was measured of the Hessian at some weights."""

    def factored(self, penalty: Regulariser) -> Preconditioner:
        """Returns the preconditioner under a penalty of any strength."""


@dataclass(frozen=True)
class DenseCurvature:
    """The whole of ∇²L, over the weights flattened output by output."""

    matrix: Floats
    free: Mask
    """Outputs × terms."""
    floors: Floats
    """These are added to the diagonal: outputs × terms."""

    @classmethod
    def of(cls, loss: MeanLoss, coef: Floats, *, sampled: bool, rough: bool) -> "DenseCurvature":
        """Measures it on every row, or on the sample. A rough one is in single precision."""
        source, design = loss.sampled if sampled else loss, loss.design
        matrix = source.hessian(coef, rough=rough)
        diagonal = matrix.diagonal().reshape(coef.shape)
        # A sample can miss a rare level, which would then seem to cost nothing to move.
        unsampled = (diagonal == 0) * (source is not loss)
        floors = design.moments.square * (unsampled * diagonal[:, :1] + 1e-14)
        return cls(matrix, np.tile(design.layout.free, (len(coef), 1)), floors)

    def factored(self, penalty: Regulariser) -> DenseHessian:
        hessian, width = self.matrix.copy(), self.free.shape[1]
        hessian.flat[:: len(hessian) + 1] += (self.floors + penalty.l2).ravel()
        if penalty.coupling is not None:
            coupling = penalty.coupling.toarray()
            for start in range(0, len(hessian), width):
                hessian[start : start + width, start : start + width] += coupling
        return DenseHessian(among(hessian, self.free.ravel()), self.free)
