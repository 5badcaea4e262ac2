"""How sure a fit is: standard errors of its weights, and the spread of its predictions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtri

from slopewise.documents import Finding
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.family import Family
from slopewise.engine.model import ExactSpread, Inference
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.objective import Objective, Point

# A model stores the square of its width in numbers for exact intervals, so only up to here.
_EXACT_SPREAD_WIDTH = 300
# Counts are overdispersed from this many times Poisson's variance, if chance cannot explain it.
_OVERDISPERSED, _CHANCE = 1.5, 1e-3


@dataclass(frozen=True)
class Covariance:
    """Of the weights of an unpenalised fit with one output: sigma² · factor · factorᵀ."""

    design: Design
    factor: Floats
    sigma: float
    degrees_of_freedom: float | None
    aliased: Mask
    """The terms whose weights the rows do not determine."""
    noise: float = 1
    """A new row's variance, in units of sigma²."""
    is_overdispersed: bool = False

    def findings(self, target: str) -> list[Finding]:
        message = (
            f"{target!r} varies {self.sigma**2:.3g} times as much as Poisson's law allows, so the "
            f"standard errors were made {self.sigma:.3g} times as large. The weights are unchanged."
        )
        finding = Finding(code="overdispersed", message=message, columns=(target,))
        return [finding] if self.is_overdispersed else []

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
        # σ²(noise + leverage) is stored in the form σ²(1 + leverage).
        root = self.noise**0.5
        factor = tuple(map(tuple, (self.factor[order] / root).tolist()))
        return ExactSpread(
            sigma=self.sigma * root, degrees_of_freedom=self.degrees_of_freedom, factor=factor
        )


def estimate_covariance(objective: Objective, point: Point, weight_kind: str) -> Covariance:
    """Cov(θ) = φ(m·E∇²L)⁻¹: the inverse of Fisher's information, times the dispersion φ.

    Relative weights are scaled to add up to the rows. Poisson's are taken as they stand, since a
    rate's weight is its exposure and no dispersion could make up for scaling it.
    """
    design, free, family = objective.design, objective.free, objective.loss.family
    as_given = weight_kind == "frequency" or (family.link == "log" and not family.has_dispersion)
    count = float(design.totals.sum()) if as_given else design.rows
    spectrum = objective.loss.spectrum(point.coef, free)
    determined = spectrum.sizes > spectrum.floor * spectrum.sizes.max(initial=0)
    factor, aliased = np.zeros((len(free), determined.sum())), np.zeros_like(free)
    factor[free] = spectrum.whitening(determined) / count**0.5
    aliased[free] = np.linalg.norm(spectrum.directions[~determined], axis=0) > 1e-3
    if not family.has_dispersion:
        exact = Covariance(design, factor, 1, None, aliased)
        is_poisson, is_counted = family.link == "log", weight_kind == "frequency"
        return _as_dispersed(exact, family, point.coef, is_counted) if is_poisson else exact
    freedom, pearson = float(count - determined.sum()), 2 * point.cost
    if not family.is_quadratic:
        pearson = design.reduce(partial(_pearson, family, point.coef)) / design.totals.sum()
    sigma = (pearson * count / freedom) ** 0.5 if freedom > 0 else 0
    noise = _noise(design, point.coef) if family.is_quadratic and not as_given else 1
    return Covariance(design, factor, sigma, max(freedom, 0), aliased, noise)


def _as_dispersed(exact: Covariance, family: Family, coef: Floats, is_counted: bool) -> Covariance:
    """Returns quasi-Poisson errors, by Pearson's dispersion, if the counts vary far too much."""
    design = exact.design
    freedom = float(design.totals.sum() if is_counted else design.rows) - exact.factor.shape[1]
    if freedom < 1:
        return exact
    are_rates = not is_counted and bool((design.sample.targets % 1).any())
    pearson, squares, means = design.reduce(partial(_count_sums, family, coef, are_rates))
    # A few events at tiny exposures inflate Pearson's figure alone, so the pooled one must agree.
    is_large = min(pearson / freedom, squares / means) > _OVERDISPERSED
    if not is_large or pearson < chdtri(freedom, _CHANCE):
        return exact
    sigma = (pearson / freedom) ** 0.5
    return replace(exact, sigma=sigma, degrees_of_freedom=freedom, is_overdispersed=True)


def _count_sums(
    family: Family, coef: Floats, are_rates: bool, block: Block
) -> tuple[float, float, float]:
    """Returns Pearson's sum, and the counts' squared errors and means. A count is w × its rate."""
    [means], row_weights = family.mean(block.matrix.scores(coef)), block.row_weights_or_ones
    squares = (block.targets - means) ** 2 * (row_weights if are_rates else 1)
    return _pearson(family, coef, block), float(squares @ row_weights), float(means @ row_weights)


def _noise(design: Design, coef: Floats) -> float:
    """Returns a new row's variance over σ², which is w̄/w if the weights are precisions."""
    block = design.sample_block
    if block.row_weights is None:
        return 1
    light = light_weight(block.matrix.scores(coef)[0] - block.targets, block.row_weights)
    return 1 if light is None else float(block.row_weights.mean()) / light


def light_weight(errors: Floats, weights: Floats) -> float | None:
    """Returns the weight of the row that limits are for, or None if weights are no precisions.

    A new row comes without a weight. It is taken to have 1, as in R, unless 1 is below every weight
    or above their lowest tenth. Likelihood tells whether the variance is constant or goes as 1/w.
    """
    squares = np.square(errors)
    if np.mean(squares * weights) >= (1 - 1e-9) * squares.mean() * np.exp(np.log(weights).mean()):
        return None
    return float(np.clip(1, weights.min(), np.quantile(weights, 0.1)))


def _pearson(family: Family, coef: Floats, block: Block) -> float:
    """Returns Σw(y − μ)²/V(μ), which is Σw(∂ℓ/∂z)² over the information."""
    scores = block.matrix.scores(coef)
    _, slopes = family.loss(scores, block.targets)
    [squares] = slopes**2 / family.information(scores, block.targets).clip(min=1e-300)
    return float(squares @ block.row_weights_or_ones)
