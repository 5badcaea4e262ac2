"""How sure a fit is: standard errors of its weights, and the spread of its predictions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.family import Family
from slopewise.engine.model import ExactSpread, Inference
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.objective import Objective, Point

# A model stores the square of its width in numbers for exact intervals, so only up to here.
_EXACT_SPREAD_WIDTH = 300


@dataclass(frozen=True)
class Covariance:
    """Of the weights of an unpenalised fit with one output: sigma² · factor · factorᵀ."""

    design: Design
    factor: Floats
    sigma: float
    degrees_of_freedom: float | None
    aliased: Mask
    """The terms whose weights the rows do not determine."""

    @property
    def is_defined(self) -> bool:
        return self.degrees_of_freedom is None or self.degrees_of_freedom > 0

    def std_errors(self) -> list[float | None]:
        errors = self.sigma * np.linalg.norm(self.factor, axis=1)
        known = self.design.layout.free & ~self.aliased
        return [float(error) if ok else None for error, ok in zip(errors, known, strict=True)]

    def summary(self) -> Inference:
        layout, error = self.design.layout, None
        if layout.intercept and not self.aliased.any():
            # The intercept that users see has every term's centre folded into it.
            centres = np.array([1, *(-group.center for group in layout.numeric)])
            error = self.sigma * float(np.linalg.norm(centres @ self.factor[: len(centres)]))
        return Inference(intercept_std_error=error, degrees_of_freedom=self.degrees_of_freedom)

    def spread(self) -> ExactSpread | None:
        layout = self.design.layout
        if not self.degrees_of_freedom or layout.width > _EXACT_SPREAD_WIDTH:
            return None
        order = np.r_[(0, *(group.positions for group in layout.groups))]
        factor = tuple(map(tuple, self.factor[order].tolist()))
        return ExactSpread(
            sigma=self.sigma, degrees_of_freedom=self.degrees_of_freedom, factor=factor
        )


def estimate_covariance(objective: Objective, point: Point, weight_kind: str) -> Covariance:
    """Cov(θ) = φ(m·E∇²L)⁻¹: the inverse of Fisher's information, times the dispersion φ.

    Relative weights are scaled to add up to the rows. Poisson's are taken as they stand, since a
    rate's weight is its exposure and no dispersion could make up for scaling it.
    """
    design, free, family = objective.design, objective.free, objective.loss.family
    as_given = weight_kind == "frequency" or (family.link == "log" and not family.has_dispersion)
    count = float(design.totals.sum()) if as_given else design.rows
    norms, sizes, directions, floor = objective.loss.spectrum(point.coef, free)
    determined = sizes > floor * sizes.max(initial=0)
    factor, aliased = np.zeros((len(free), determined.sum())), np.zeros_like(free)
    factor[free] = directions[determined].T / sizes[determined] / norms[:, None] / count**0.5
    aliased[free] = np.linalg.norm(directions[~determined], axis=0) > 1e-3
    if not family.has_dispersion:
        return Covariance(design, factor, 1, None, aliased)
    freedom, pearson = float(count - determined.sum()), 2 * point.cost
    if not family.is_quadratic:
        pearson = design.reduce(partial(_pearson, family, point.coef)) / design.totals.sum()
    sigma = (pearson * count / freedom) ** 0.5 if freedom > 0 else 0
    return Covariance(design, factor, sigma, max(freedom, 0), aliased)


def _pearson(family: Family, coef: Floats, block: Block) -> float:
    """Σw(y − μ)²/V(μ), which is Σw(∂ℓ/∂z)² over the information."""
    scores = block.matrix.scores(coef)
    _, slopes = family.loss(scores, block.targets)
    [squares] = slopes**2 / family.information(scores, block.targets).clip(min=1e-300)
    return float(squares @ block.row_weights_or_ones)
