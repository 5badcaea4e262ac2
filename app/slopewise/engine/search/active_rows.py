"""An importance sample of a working fit's rows, which makes a round cheap once most fit well.

A row that is predicted surely and rightly has almost no curvature or residual. So each row is taken
with a probability p that grows with those, and then counts 1 / p times.
"""

from dataclasses import dataclass

import numpy as np

from slopewise.engine.data.table import Codes
from slopewise.engine.search.scaled_scores import Derivatives, Singles

# A row with at least this share of the typical curvature is always taken.
_FULL_CURVATURE = 0.7
_ROWS_PER_TERM = 4
_LEAST_ROWS = 1_000


@dataclass(frozen=True)
class ActiveRows:
    rows: Codes | slice
    derivatives: Derivatives
    """Those of the sampled rows, divided by p."""
    roots: Singles | None
    """The root of each row's weight in the Gram matrix, or None where all are 1."""

    @classmethod
    def every(cls, derivatives: Derivatives) -> "ActiveRows":
        curvature = _shared_curvature(derivatives)
        roots = None if np.allclose(curvature, 1) else np.sqrt(curvature)
        return cls(slice(len(curvature)), derivatives, roots)

    @classmethod
    def drawn(
        cls, derivatives: Derivatives, terms: int, random: np.random.Generator
    ) -> "ActiveRows":
        """Draws enough rows to estimate that many terms."""
        residual, curvature = derivatives
        shared, repeats = _shared_curvature(derivatives), min(len(curvature), 2)
        influence = shared + np.square(residual).sum(axis=0) / (repeats * derivatives.dispersion)
        typical = _FULL_CURVATURE * float(shared @ shared / shared.sum())
        enough = max(_ROWS_PER_TERM * terms, _LEAST_ROWS)
        chances = np.minimum(influence * max(1 / typical, enough / float(influence.sum())), 1)
        rows = np.flatnonzero(random.random(len(chances), np.float32) < chances)
        weights = 1 / chances[rows]
        sampled = Derivatives(residual.take(rows, 1) * weights, curvature.take(rows, 1) * weights)
        return cls(rows, sampled, np.sqrt(shared[rows] * weights))

    @property
    def count(self) -> int:
        return int(self.derivatives.residual.shape[1])

    def of(self, values: Singles) -> Singles:
        """Returns terms × these rows. Unlike indexing, `take` keeps each term's values together."""
        return values[:, self.rows] if isinstance(self.rows, slice) else values.take(self.rows, 1)

    def weighted(self, values: Singles) -> Singles:
        return values if self.roots is None else values * self.roots


def _shared_curvature(derivatives: Derivatives) -> Singles:
    """Returns one curvature for all of a row's outputs. A score for each class counts it twice."""
    curvature = derivatives.curvature
    shared: Singles = curvature.sum(axis=0) / min(len(curvature), 2) + np.float32(1e-12)
    return shared
