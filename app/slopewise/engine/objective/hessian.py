"""A dense Hessian H over the free coefficients, and solves of Hx = g by Cholesky factors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dtrsv, strsv
from scipy.linalg.lapack import dpotrf, dpotrs, spotrf, spotrs

from slopewise.engine.data.table import Floats, Mask

_ROUTINES: dict[str, Any] = {
    "float32": (spotrf, spotrs, strsv),
    "float64": (dpotrf, dpotrs, dtrsv),
}


class Cholesky:
    """LLᵀ = A + j · diag(A), for a positive semi-definite A in single or double precision.

    The jitter j starts at `jitter`, and grows until the factor exists.
    """

    def __init__(self, matrix: NDArray[Any], jitter: float = 1e-12) -> None:
        factorise, self._solve, self._substitute = _ROUTINES[matrix.dtype.name]
        diagonal = np.where(matrix.diagonal() > 0, matrix.diagonal(), 1)
        while True:
            jittered = matrix.copy()
            jittered.flat[:: len(matrix) + 1] = diagonal * (1 + jitter)
            # Transposed, it is the same matrix in the order that LAPACK can work on in place.
            self.factor, failed = factorise(jittered.T, lower=True, overwrite_a=True, clean=False)
            if not failed or jitter >= 1:
                return
            jitter = min(1_000 * jitter, 1)

    def solve(self, vector: NDArray[Any]) -> NDArray[Any]:
        """Solves for one vector, or for each column of a matrix."""
        if not len(vector):
            return vector
        if vector.size != len(vector):
            return np.asarray(self._solve(self.factor, vector, lower=True)[0])
        # LAPACK's solve copies the factor as it goes, which takes most of the time for one vector.
        half = self._substitute(self.factor, vector.ravel(), lower=True)
        return np.reshape(self._substitute(self.factor, half, lower=True, trans=1), vector.shape)


def among(matrix: Floats, chosen: Mask) -> Floats:
    """Returns the chosen rows and columns. This is several times as quick as indexing by both."""
    return matrix.compress(chosen, 0).compress(chosen, 1)


@dataclass(frozen=True)
class DenseHessian:
    """The Hessian of the smooth part of J, among the free weights."""

    matrix: Floats
    free: Mask
    """Outputs × terms."""
    _last: dict[bytes, Cholesky] = field(default_factory=dict)

    def solve(self, gradient: Floats) -> Floats:
        direction = np.zeros_like(gradient)
        direction[self.free] = self._cholesky.solve(gradient[self.free])
        return direction

    def factor_among(self, chosen: Mask) -> Cholesky:
        """Factors H among some free weights. The last is kept, as it is often asked for again."""
        key = chosen.tobytes()
        if key not in self._last:
            self._last.clear()
            self._last[key] = Cholesky(among(self.matrix, chosen))
        return self._last[key]

    @cached_property
    def _cholesky(self) -> Cholesky:
        return Cholesky(self.matrix)
