"""Restates the plain model's terms for the working fit, and finds the limits that clip them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.matrix import Matrix
from slopewise.engine.objective.penalty import PenaltyShape
from slopewise.engine.objective.scaling import fit_scaler
from slopewise.engine.search.scaled_scores import Likelihood
from slopewise.engine.search.working_fit import PINNED, PlainTerms, WorkingFit
from slopewise.engine.spec import Scaling
from slopewise.engine.terms.layout import Layout

# Terms beyond these stay sparse, where the preconditioner does not know how they correlate.
DENSE_NUMBERS = 500
_DENSE_CELLS = 260
# Outliers are found and judged on this many rows.
_CLIPPING_ROWS = 20_000
# Outliers must bear out a number's line by this much log-likelihood, to be left unclipped.
_LINEAR_TAIL = 2.0


@dataclass(frozen=True)
class Bounds:
    """The limits within which a number's linear term is read."""

    low: float
    high: float
    cuts_outliers: bool = False
    drifts: bool = False
    """Whether the number moves with time, and so has limits beyond its range."""


@dataclass(frozen=True)
class EncodedTerms:
    """A recipe's terms on the search's rows. A number is known by its place among `numeric`."""

    layout: Layout
    matrix: Matrix
    likelihood: Likelihood
    scaling: Scaling
    per_ridge: float
    """J's quadratic penalty for a ridge of 1."""

    def plain_terms(self, bounds: Mapping[int, Bounds]) -> PlainTerms:
        """Clips those numbers and divides each term by its size, so that float32 can hold it.

        Each term's ridge is restated to match, so the penalty is the one that training applies.
        """
        layout, matrix = self.layout, self._clipped(bounds)
        shares = self.likelihood.row_weights
        [mean], [square] = matrix.sums_and_squares(shares[None] / shares.sum())
        scale = fit_scaler(layout, mean, square, self.scaling).scale
        sizes, signs = np.ones(layout.width), np.zeros(layout.width)
        for group in layout.groups:
            if group.value is not None:
                sizes[group.positions] = sqrt(square[group.positions].sum()) or 1
            if group.is_number:
                signs[group.start] = group.slope_sign

        first, is_dense = matrix.first_keyed, _dense_positions(layout)
        sparse_positions = np.flatnonzero(layout.free & ~is_dense)
        numeric = np.divide(matrix.numeric, sizes[1:first, None], out=matrix.numeric)
        keyed = csr_array(matrix.keyed @ diags_array(1 / sizes[first:]), dtype=np.float32)
        cells = keyed[:, np.flatnonzero(is_dense[first:])].T.toarray()
        dense = np.vstack([np.ones(matrix.rows), numeric[:DENSE_NUMBERS], cells], dtype=np.float32)
        other_numbers = csr_array(numeric[DENSE_NUMBERS:].T.astype(np.float32))
        other_cells = keyed[:, sparse_positions[sparse_positions >= first] - first]
        sparse = csr_array(hstack([other_numbers, other_cells], "csr"))

        shape, smoothing = PenaltyShape.of(layout, scale), None
        factors = shape.factors * (scale / sizes) ** 2
        factors[0] = 0 if layout.intercept else PINNED
        if shape.differences is not None:
            differences = (shape.differences @ diags_array(1 / sizes))[:, sparse_positions]
            smoothing = csr_array(differences.T @ differences / self.per_ridge)
        order = np.r_[sparse_positions, np.flatnonzero(is_dense)]
        return PlainTerms(sparse, dense, factors[order], signs[order], smoothing)

    def bounds(self, numbers: Mapping[int, Floats]) -> dict[int, Bounds]:
        """Bounds each number by its inliers or, if its outliers follow its line, by its range."""
        ranges, inliers = {}, {}
        for place, values in numbers.items():
            ranges[place] = Bounds(float(values.min()), float(values.max()))
            low, high = _fences(np.unique(values[:_CLIPPING_ROWS]))
            if low > ranges[place].low or high < ranges[place].high:
                near = values[(values >= low) & (values <= high)]
                inliers[place] = Bounds(float(near.min()), float(near.max()), cuts_outliers=True)
        return ranges | self._off_the_line(inliers, numbers) if inliers else ranges

    def _off_the_line(
        self, inliers: Mapping[int, Bounds], numbers: Mapping[int, Floats]
    ) -> dict[int, Bounds]:
        """Fits with every number clipped, and keeps the clips that freeing would not improve on."""
        rows = np.arange(min(self.matrix.rows, _CLIPPING_ROWS))
        terms = self.plain_terms(inliers).take(rows)
        fit = WorkingFit(terms, self.likelihood.take(rows), len(rows), room=0, seed=(0,))
        fit.solve(rounds=2, iterations=4)
        kept, margin = {}, _LINEAR_TAIL * fit.derivatives.dispersion
        for place, limits in inliers.items():
            values = numbers[place][rows]
            clipped = values.clip(limits.low, limits.high)
            beyond = np.flatnonzero(clipped != values)
            to_term = np.ptp(terms.dense[1 + place]) / (np.ptp(clipped) or 1)
            excess = ((values - clipped)[beyond] * to_term).clip(-1e15, 1e15)
            change = (fit.coef[:, fit.first_dense + 1 + place, None] * excess).astype("f4")
            outliers, scores = fit.train.take(beyond), fit.scores[:, beyond]
            if not (outliers.at(scores)[0] - outliers.at(scores + change)[0]).sum() > margin:
                kept[place] = limits
        return kept

    def _clipped(self, bounds: Mapping[int, Bounds]) -> Matrix:
        numeric = self.matrix.numeric.copy()
        for place, limits in bounds.items():
            row, center = numeric[place], self.layout.numeric[place].center
            row.clip(limits.low - center, limits.high - center, out=row)
            row -= row.mean() * self.layout.intercept
        return replace(self.matrix, numeric=numeric)


def _dense_positions(layout: Layout) -> Mask:
    """Marks the constant, the first numbers, and the smallest tables that have no smoothing."""
    is_dense, cells = np.arange(layout.width) <= min(len(layout.numeric), DENSE_NUMBERS), 0
    for group in sorted(layout.keyed, key=lambda group: len(group.cells)):
        if not group.smoothing and (cells := cells + len(group.cells)) <= _DENSE_CELLS:
            is_dense[group.positions] = layout.free[group.positions]
    return is_dense


def _fences(distinct: Floats) -> tuple[float, float]:
    """Returns the limits for outliers: as far beyond the middle 90% as that range is wide.

    Repeats count once, or a column that is nearly all zeros would have no other inlier.
    """
    tail = len(distinct) // 20
    low, high = distinct[tail], distinct[-1 - tail]
    return low - (high - low), high + (high - low)
