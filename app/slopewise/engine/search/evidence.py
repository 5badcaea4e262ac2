"""How much a table would explain, and under which penalties.

A penalty is a Gaussian prior on the table's weights, with precision P. Given each cell's sum of
residuals G and of curvatures H, the log of the Bayes factor for having the table at all is

    ½ Gᵀ(H + P)⁻¹G − ½ log(|H + P| / |P|)

which is what the best weights gain, less what any weights would gain on noise. That needs no
rows held out and no second pass, and it weighs a fine, smooth table against a coarse one fairly.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.shapes import Grid, Shape, Variable

# The share of a penalty that is ridge, by smoothness. The rest is smoothing.
_RIDGE_SHARES = (1, 0.5, 0.12, 0.025, 0.004, 0.0004)
# At the lowest level, a weight is expected to be 4: in log-odds, or in the target's deviations.
_LEVELS = range(-4, 30)
_WORTH_A_MOVE = 0.1
# Priors tried in a rough score, as a weight's variance over that of its cell's mean residual.
_SIGNAL_TO_NOISE = (0.1, 0.5, 3.0)


class Prior(NamedTuple):
    level: int
    """The base-2 logarithm of the whole penalty."""
    smoothness: int

    @property
    def ridge(self) -> float:
        return 2.0**self.level * _RIDGE_SHARES[self.smoothness]

    @property
    def smoothing(self) -> float:
        return 2.0**self.level * (1 - _RIDGE_SHARES[self.smoothness]) / 2


@dataclass(frozen=True)
class Derivatives:
    """What a fit has left to explain, by output: by row, or summed by cell."""

    residual: Floats
    """The loss's derivative, negated."""
    curvature: Floats
    noise: Floats
    """The residual's variance. It is the curvature if rows are alike in weight and in spread."""


@dataclass(frozen=True)
class CellSums:
    grid: Grid
    sums: Derivatives

    @classmethod
    def of(cls, grid: Grid, rows: Derivatives, own: Floats | None = None) -> "CellSums":
        """`own` are weights that the grid already has in the fit, which are put back."""
        residual, curvature = grid.sums(rows.residual), grid.sums(rows.curvature, 2)
        noise = curvature if rows.noise is rows.curvature else grid.sums(rows.noise, 2)
        residual = residual if own is None else residual + curvature * own
        return cls(grid, Derivatives(residual, curvature, noise))

    def coef(self, prior: Prior) -> Floats:
        factor = self.grid.factor(self.sums.curvature, prior.ridge, prior.smoothing)
        return factor.solve(self.sums.residual)

    def evidence(self, prior: Prior) -> float:
        grid, sums = self.grid, self.sums
        factor = grid.factor(sums.curvature, prior.ridge, prior.smoothing)
        unfitted = len(sums.residual) * grid.log_determinant(prior.ridge, prior.smoothing)
        cost = (factor.log_determinant - unfitted) * self._excess_noise(prior)
        return float(np.vdot(sums.residual, factor.solve(sums.residual)) - cost) / 2

    def best_prior(self, start: Prior | None, *, has_ridge: bool) -> tuple[Prior, float]:
        """Climb to the prior with the most evidence. Without a ridge, only smoothing is chosen."""
        smoothest = len(_RIDGE_SHARES) - 1 if self.grid.can_smooth else 0
        if not has_ridge and not smoothest:
            return Prior(0, 0), self.evidence(Prior(0, 0))
        allowed = range(0 if has_ridge else smoothest, smoothest + 1)
        level, smoothness = start or self._guess()
        best, previous = Prior(level, min(max(smoothness, allowed[0]), smoothest)), None
        evidence = cache(self.evidence)
        while best != previous:
            previous = best
            for up, across in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                while (
                    (near := Prior(best.level + up, best.smoothness + across)).level in _LEVELS
                    and near.smoothness in allowed
                    and evidence(near) > evidence(best) + _WORTH_A_MOVE
                ):
                    best = near
        return best, evidence(best)

    def _guess(self) -> Prior:
        """Starting from too strong a penalty, the evidence would be too flat to climb."""
        ridges = 2.0 ** np.array(_LEVELS[::2])[:, None, None]
        scores = cell_evidence(self.sums.residual, self.sums.curvature, ridges).sum(axis=(1, 2))
        typical = int(np.log2(self.sums.curvature.mean() + 1))
        return Prior(min(_LEVELS[2 * int(scores.argmax())], typical + 3) + 1, 2)

    def _excess_noise(self, prior: Prior) -> float:
        """Where the freest cells hold the noisiest rows, noise alone would gain that much more."""
        sums = self.sums
        freedom = 1 / (sums.curvature + (prior.ridge + prior.smoothing / 2 * self.grid.degrees))
        expected = np.vdot(sums.curvature, freedom)
        return max(float(np.vdot(sums.noise, freedom) / expected), 1) if expected else 1


def cell_evidence(residual: Floats, curvature: Floats, ridge: Floats | float) -> Floats:
    """Without smoothing, cells are independent and each has its own evidence."""
    evidence: Floats = (residual * residual / (curvature + ridge) - np.log1p(curvature / ridge)) / 2
    return evidence


def rough_evidence(residual: Floats, curvature: Floats, starts: Codes) -> Floats:
    """Unsmoothed, for many tables at once. Each is the rows of the sums from one of `starts`."""
    residual, curvature = residual.astype(np.float32), curvature.astype(np.float32)
    filled = np.add.reduceat(np.count_nonzero(curvature, axis=1), starts).clip(min=1)
    means = np.add.reduceat(curvature.sum(axis=1), starts) / filled + 1e-9
    typical = means.astype(np.float32).repeat(np.diff(starts, append=len(residual)))[:, None]
    by_prior = [
        np.add.reduceat(cell_evidence(residual, curvature, typical / ratio).sum(axis=1), starts)
        for ratio in _SIGNAL_TO_NOISE
    ]
    best: Floats = np.max(by_prior, axis=0)
    return best


@dataclass(frozen=True)
class Find:
    shape: Shape
    grid: Grid
    prior: Prior
    evidence: float


def binned_variables(finds: Iterable[Find]) -> set[Variable]:
    """Those with a curve of their own."""
    return {find.shape.variables[0] for find in finds if find.shape.order == 1}


def is_usable(shape: Shape, binned: Collection[Variable]) -> bool:
    """Only a number can be binned. A ratio is crossed once its bins have replaced its term."""
    if len(shape.variables) == 1:
        return shape.slope is None and shape.variables[0].is_divisible
    return all(variable in binned for variable in shape.variables if variable.ratio_of)
