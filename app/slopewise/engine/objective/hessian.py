"""A dense Hessian H over the free coefficients, and solves of Hx = g by Cholesky factors."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from slopewise.engine.data.table import Floats, Mask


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
class DenseHessian:
    """Of the smooth part of J."""

    matrix: Floats
    free: Mask
    """Outputs × terms."""
    _last: dict[bytes, Cholesky] = field(default_factory=dict)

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
